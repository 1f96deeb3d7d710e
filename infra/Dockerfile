# Build from the repository's root, with --target cpu, cuda or servers. See docs/infra.md.
FROM nvidia/cuda:13.0.2-devel-ubuntu22.04 AS toolkit

FROM python:3.11-slim-bookworm AS base
ARG UID=1000
RUN useradd --create-home --no-log-init --uid "$UID" diagtree
ENV DO_NOT_TRACK=1 \
    DVC_NO_ANALYTICS=1 \
    MLFLOW_DISABLE_TELEMETRY=true \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    RAY_USAGE_STATS_ENABLED=0 \
    PIP_DISABLE_PIP_VERSION_CHECK=1 \
    PYTHONUNBUFFERED=1 \
    UV_COMPILE_BYTECODE=1 \
    UV_NO_CACHE=1 \
    UV_SYSTEM_PYTHON=1
COPY requirements/constraints.txt /opt/pins.txt
RUN pip install --no-cache-dir -c /opt/pins.txt uv

# Prefect and MLflow for compose.yaml, at their clients' versions and with their stores' drivers.
FROM base AS servers
RUN uv pip install -c /opt/pins.txt boto3 mlflow prefect psycopg2-binary
USER $UID
WORKDIR /home/diagtree

FROM base AS tools
# torch and vLLM compile kernels as they run.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ git \
    && rm -rf /var/lib/apt/lists/*
# Without this file a Ray head asks cloud metadata addresses, even with its usage statistics off.
RUN touch /home/diagtree/ray_bootstrap_config.yaml \
    && install -d -o diagtree -g diagtree /project
WORKDIR /project
CMD ["diagtree", "run"]

# Both installs are editable, so the code that runs is the code that DVC hashes.
FROM tools AS cuda
# torch brings CUDA's libraries, but not its compiler. Some clusters mount the driver's in nvidia/.
COPY --from=toolkit /usr/local/cuda-13.0 /usr/local/cuda
ENV CUDA_HOME=/usr/local/cuda \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    PATH=$PATH:/usr/local/cuda/bin:/usr/local/nvidia/bin
COPY pyproject.toml /opt/
RUN uv pip install -c /opt/pins.txt -r /opt/pyproject.toml --extra ray --extra s3 --extra vllm
COPY --chown=diagtree:diagtree . .
RUN uv pip install --no-deps -e .
USER $UID
RUN git init --quiet

FROM tools AS cpu
COPY pyproject.toml /opt/
RUN uv pip install -c /opt/pins.txt -r /opt/pyproject.toml --extra ray --extra s3 --torch-backend cpu
COPY --chown=diagtree:diagtree . .
RUN uv pip install --no-deps -e .
USER $UID
RUN git init --quiet
