# From the repository's root: docker build --file ops/Dockerfile --tag compactd .
# TIKTOKEN_CACHE_DIR is a folder, though the linter takes it for a secret.
# hadolint global ignore=DL3064
FROM python:3.13-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/compactd && /opt/compactd/bin/pip install --no-cache-dir ".[server]"
# Built in, so that a container counts tokens exactly with no way out to the internet.
ENV TIKTOKEN_CACHE_DIR=/opt/compactd/vocabulary
RUN /opt/compactd/bin/python -c "import tiktoken; tiktoken.get_encoding('o200k_base')"

FROM python:3.13-slim
COPY --from=build /opt/compactd /opt/compactd
ENV PATH=/opt/compactd/bin:$PATH TIKTOKEN_CACHE_DIR=/opt/compactd/vocabulary
USER 10001:10001
EXPOSE 8377
ENTRYPOINT ["compactd"]
CMD ["serve"]
