# export REDIS_PASSWORD=$(openssl rand -hex 16) COMPACTD_TOKEN=$(openssl rand -hex 16)
# docker compose --file ops/compose.yaml up --build --detach
name: compactd

x-url: &url redis://:${REDIS_PASSWORD:?set it to letters and digits}@redis:6379

x-role: &role
  build:
    context: ..
    dockerfile: ops/Dockerfile
  depends_on:
    redis:
      condition: service_healthy
  restart: unless-stopped
  stop_grace_period: 30s # a worker takes up to 25 to finish its jobs
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  redis:
    image: redis:7.4
    command:
      - redis-server
      - --requirepass
      - ${REDIS_PASSWORD:?set it to letters and digits}
      - --appendonly
      - "yes"
      - --maxmemory
      - ${REDIS_MAXMEMORY:-2gb}
      - --maxmemory-policy
      - noeviction
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it to letters and digits}
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      start_period: 2m
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    restart: unless-stopped

  replica:
    <<: *role
    command: [serve]
    deploy:
      replicas: 2
    environment:
      COMPACTD_URL: *url
      COMPACTD_RETENTION_DAYS:

  worker:
    <<: *role
    command: [worker]
    environment: # those with no value are passed on if they are set
      COMPACTD_URL: *url
      COMPACTD_SUMMARIZER:
      COMPACTD_DAILY_USD:
      ANTHROPIC_API_KEY:
      ANTHROPIC_BASE_URL:
      OPENAI_API_KEY:
      OPENAI_BASE_URL:

  dashboard:
    <<: *role
    command: [dashboard, --host, 0.0.0.0]
    environment:
      COMPACTD_URL: *url
      COMPACTD_TOKEN: ${COMPACTD_TOKEN:?set it to 16 characters or more}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8377/healthz')"]
    ports: ["127.0.0.1:8377:8377"]

volumes:
  redis:
