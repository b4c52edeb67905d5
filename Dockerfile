# The image that the Kubeflow components run in. PyTorch's wheels bring CUDA, so the node needs only its driver.
ARG BASE=docker.io/library/python:3.11.13-slim-bookworm
FROM ${BASE}

# torch.compile needs the C compiler. git reads its credentials from .netrc, which leads to where the pipeline mounts
# that Secret. It has to trust other owners too: network volumes often show every file as somebody else's.
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates g++ git \
    && rm -r /var/lib/apt/lists \
    && git config --system safe.directory '*' \
    && useradd --uid 10001 --create-home masksift \
    && ln -s /var/run/masksift-git/netrc /home/masksift/.netrc

# The libraries get a layer of their own, so that a change to the code pushes only a few megabytes.
WORKDIR /opt/masksift
COPY pyproject.toml requirements.lock ./
RUN mkdir -p src/masksift && touch README.md src/masksift/__init__.py \
    && python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir --constraint requirements.lock ".[dvc,kubeflow,tracking]"
COPY README.md LICENSE ./
COPY src src
RUN /opt/venv/bin/pip install --no-cache-dir --no-deps --force-reinstall .

# /masksift is the pipeline's volume, so pseudo-labels and weights outlive a pod. GKE mounts the driver in nvidia/.
ENV PATH=/opt/venv/bin:/usr/local/nvidia/bin:$PATH \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    HOME=/home/masksift \
    MASKSIFT_CACHE=/masksift/cache \
    HF_HOME=/masksift/cache/huggingface \
    DVC_NO_ANALYTICS=1
USER 10001
WORKDIR /home/masksift
CMD ["masksift", "--help"]
