# NVIDIA's Triton, whose ONNX Runtime backend has the CUDA and TensorRT providers. Each model's config picks one.
ARG BASE=nvcr.io/nvidia/tritonserver:26.09-py3
FROM ${BASE}

# The `segment` model decodes images with the libraries that the gate used.
RUN python3 -m pip install --no-cache-dir --no-deps pillow==13.0.0 tifffile==2026.3.3 imagecodecs==2026.3.6

ENV ORT_DISABLE_TELEMETRY=1 OPENBLAS_NUM_THREADS=1 MODEL_REPOSITORY=/models
COPY --chmod=755 start.sh /usr/local/bin/masksift-triton
COPY --chmod=755 await.sh /usr/local/bin/masksift-await-repository
USER 10001
EXPOSE 8000 8001 8002
CMD ["masksift-triton"]
