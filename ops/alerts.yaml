# Prometheus rules for a scrape job named compactd. Every dashboard on one Redis reports the same figures.
groups:
  - name: compactd
    rules:
      - alert: CompactdNotScraped
        expr: absent(up{job="compactd"} == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No dashboard answers, so the other alerts are blind. Check it, and the scrape's token.

      - alert: CompactdRedisDown
        expr: compactd_redis_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Redis does not answer, so agents are degraded. Run `compactd doctor`.

      - alert: CompactdNoReplica
        expr: compactd_members{role="replica", state="alive"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No replica is alive, so agents are degraded. Start one, or see whether Redis is full.

      - alert: CompactdRedisCannotSave
        expr: compactd_redis_saves_fail == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Redis cannot write to its disk. Free some space, and read its log.

      - alert: CompactdRedisNearlyFull
        expr: compactd_redis_used_bytes / (compactd_redis_max_bytes > 0) > 0.85
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Redis is at {{ $value | humanizePercentage }} of maxmemory. Raise it, or set a retention.

      - alert: CompactdRedisEvicts
        expr: compactd_redis_evicts == 1 and compactd_redis_max_bytes > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A full Redis would drop sessions or jobs. Set maxmemory-policy noeviction.

      - alert: CompactdRequestsFail
        expr: rate(compactd_requests_failed_total[5m]) > 0.01 * rate(compactd_call_seconds_count[5m])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of requests fail or are answered too late. Read the replicas' logs, or add replicas.

      - alert: CompactdCallsSlow
        expr: histogram_quantile(0.99, rate(compactd_call_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One call in a hundred takes over {{ $value | humanizeDuration }}. Add replicas.

      - alert: CompactdNoWorker
        expr: compactd_members{role="worker", state="alive"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No worker is alive, so rewrites use digests. Start one.

      - alert: CompactdWorkersBehind
        expr: compactd_queue_oldest_seconds{queue="live"} > 60 and compactd_queue_paused == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A live job has waited {{ $value | humanizeDuration }}. Add workers, or raise their --jobs.

      - alert: CompactdQueueLeftPaused
        expr: compactd_queue_paused == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.queue }} queue has been paused for an hour. Resume it in the dashboard.

      - alert: CompactdSummariesFail
        expr: >
          rate(compactd_job_attempts_total{outcome="failed"}[15m])
          > ignoring(outcome) 0.25 * rate(compactd_job_attempts_total{outcome="done"}[15m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of jobs fall back to digests. Read their errors under Jobs in the dashboard.

      - alert: CompactdBreakerOpen
        expr: compactd_breakers_open > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The summarizer keeps failing. Run `compactd doctor --summarizer NAME` on a worker's host.
