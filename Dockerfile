# The image that the Kubeflow components run in. PyTorch's wheels bring CUDA, so the node needs only its driver.
ARG BASE=docker.io/library/python:3.11.13-slim-bookworm
FROM ${BASE}

WORKDIR /opt/masksift
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY src src
# git reads its credentials from .netrc, which leads to where the pipeline mounts that Secret.
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates git \
    && rm -r /var/lib/apt/lists \
    && python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir --constraint requirements.lock ".[dvc,kubeflow]" \
    && useradd --uid 10001 --create-home masksift \
    && ln -s /var/run/masksift-git/netrc /home/masksift/.netrc

# /masksift is the pipeline's volume, so pseudo-labels and weights outlive a pod.
ENV PATH=/opt/venv/bin:$PATH \
    HOME=/home/masksift \
    MASKSIFT_CACHE=/masksift/cache \
    HF_HOME=/masksift/cache/huggingface \
    DVC_NO_ANALYTICS=1
USER 10001
WORKDIR /home/masksift
CMD ["masksift", "--help"]
