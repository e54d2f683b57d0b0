# One image for every node. From the repository's root:
#   docker build -f cluster/Dockerfile -t REGISTRY/earvox:0.1.0 .
# The CUDA release is torch's. It is the devel image because vLLM and DeepSpeed compile kernels.
FROM nvidia/cuda:13.0.2-devel-ubuntu24.04

# ffmpeg and libnuma are for vLLM, Perl for OmniSTEval, and ssh and rsync for the cluster launcher.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates ffmpeg libnuma1 openssh-client perl pipx rsync \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o ubuntu -g ubuntu /opt/earvox /home/ubuntu/.ray

# The base image's `ubuntu`, by number so that Kubernetes can tell that it is not root.
USER 1000
WORKDIR /opt/earvox
# The cluster launcher mounts Ray's token under the image's HOME.
ENV HOME=/home/ubuntu \
    PATH=/opt/earvox/.venv/bin:$PATH \
    RAY_USAGE_STATS_ENABLED=0 \
    VLLM_NO_USAGE_STATS=1

COPY --chown=1000 pyproject.toml README.md LICENSE ./
RUN pipx run uv sync --no-cache --python 3.11 --extra vllm --extra deepspeed --no-install-project

COPY --chown=1000 platform platform
COPY --chown=1000 jobs jobs
COPY --chown=1000 serve serve
RUN pipx run uv sync --no-cache --frozen --extra vllm --extra deepspeed
