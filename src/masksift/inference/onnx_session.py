"""Open an ONNX file. `serve` copies this module beside its backend, so it imports only ONNX Runtime."""

import ctypes
from pathlib import Path
from typing import Any


def has_gpu() -> bool:
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


def open_session(file: Path, gpu: bool, gpu_index: int = 0, threads: int = 0) -> Any:
    """With `gpu`, on CUDA if that works. Ask `device_of` what came of it."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # failures are raised
    # Idle threads would otherwise spin on the cores that decode the next image.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers: list[Any] = ["CPUExecutionProvider"]
    if gpu and has_gpu() and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        onnxruntime.preload_dlls()  # CUDA and cuDNN come from PyTorch's wheels
        providers.insert(0, ("CUDAExecutionProvider", {"device_id": gpu_index, "cudnn_conv_algo_search": "HEURISTIC"}))
    return onnxruntime.InferenceSession(file, options, providers=providers)


def device_of(session: Any) -> str:
    """The GPU wheel lists CUDA as available even where it falls back to the CPU, so the session is asked."""
    return "GPU" if "CUDAExecutionProvider" in session.get_providers() else "CPU"
