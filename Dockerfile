# It needs BuildKit. For a driver before 580: docker build --build-arg CUDA_EXTRA=cuda12 .
ARG CUDA_EXTRA=cuda

# The base flavour is enough: NVRTC, its headers, cuBLAS and one known cuDNN come as pinned wheels.
FROM nvidia/cuda:13.0.2-base-ubuntu24.04 AS base-cuda
FROM nvidia/cuda:12.9.1-base-ubuntu24.04 AS base-cuda12

# hadolint ignore=DL3006
FROM base-${CUDA_EXTRA} AS runtime
RUN apt-get update \
    && apt-get install --yes --no-install-recommends 'python3=3.12.*' \
    && rm -rf /var/lib/apt/lists/*

FROM runtime AS build
RUN apt-get update \
    && apt-get install --yes --no-install-recommends 'python3-venv=3.12.*' \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY service service
ARG CUDA_EXTRA
RUN --mount=type=cache,target=/root/.cache/pip \
    python3 -m venv /opt/bf16check \
    && /opt/bf16check/bin/pip install --constraint constraints.txt ".[${CUDA_EXTRA},fleet]"

FROM runtime
RUN useradd --uid 10001 --user-group --home-dir /data --no-create-home bf16check \
    && install --directory --owner bf16check --group bf16check /data
COPY --from=build /opt/bf16check /opt/bf16check
ENV PATH=/opt/bf16check/bin:$PATH \
    BF16CHECK_DATA_DIR=/data \
    XDG_CACHE_HOME=/data/cache \
    CUPY_CACHE_DIR=/data/cache/cupy
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=30s --timeout=5s --start-period=30s \
    CMD ["python3", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["bf16check"]
CMD ["serve", "--host", "0.0.0.0"]
