"""Set up NVIDIA's Triton server from its wheel, once, in an environment of its own."""

import os
import platform
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from masksift.inference import onnx_session
from masksift.inference.onnx_session import has_gpu
from masksift.runtime.errors import MasksiftError
from masksift.runtime.parallel import core_count
from masksift.runtime.progress import say
from masksift.storage.artifacts import write_atomically
from masksift.storage.cache import cache_folder

# Under NumPy 2 this server's Python backend reports its models ready and then returns empty outputs.
# ONNX Runtime and the decoders are those of requirements.lock, so that served masks equal local ones to the pixel.
_PACKAGES = ("nvidia-pytriton==0.7.0", "numpy==1.26.4", "pillow==13.0.0", "tifffile==2026.3.3", "imagecodecs==2026.3.6")
_ONNX_RUNTIME = "1.32.0"
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


@dataclass(frozen=True)
class Installation:
    root: Path

    @property
    def home(self) -> Path:
        return self.root / "lib" / f"python{_PYTHON}" / "site-packages" / "pytriton" / "tritonserver"

    def environment(self) -> dict[str, str]:
        """The Python backend finds its interpreter on PATH, and must see none of our own packages."""
        inherited = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONHOME")}
        cuda = map(str, Path(sysconfig.get_path("purelib")).glob("nvidia/*/lib")) if has_gpu() else ()  # PyTorch's
        libraries = [sysconfig.get_config_var("LIBDIR"), *cuda, os.environ.get("LD_LIBRARY_PATH")]
        return inherited | {
            "PATH": os.pathsep.join([str(self.root / "bin"), os.environ.get("PATH", os.defpath)]),
            "LD_LIBRARY_PATH": os.pathsep.join(filter(None, libraries)),
            "OPENBLAS_NUM_THREADS": "1",
            # Otherwise glibc hands each request's arrays back to the kernel, and the next one pays for page faults.
            "MALLOC_MMAP_THRESHOLD_": str(2**25),
            "MALLOC_TRIM_THRESHOLD_": str(2**26),
            "MASKSIFT_CORES": str(core_count()),
        }


def installed_triton() -> Installation:
    _require_platform()
    packages = [*_PACKAGES, f"onnxruntime{'-gpu' * has_gpu()}=={_ONNX_RUNTIME}"]
    triton = Installation(cache_folder("triton", [packages, sys.base_prefix, _PYTHON]))
    triton.root.parent.mkdir(exist_ok=True)
    with FileLock(triton.root.with_suffix(".lock")):
        if not (finished := triton.root / "finished").exists():
            say("Setting up the Triton server. This downloads about 400 MB, once.")
            _call([sys.executable, "-m", "venv", "--clear", str(triton.root)])
            _call([str(triton.root / "bin" / "python"), "-I", "-m", "pip", "install", "--no-deps", *packages])
            stub = triton.home / "python_backend_stubs" / _PYTHON / "triton_python_backend_stub"
            shutil.copy(stub, triton.home / "backends" / "python")
            finished.touch()
    backend = {"model.py": Path(__file__).with_name("onnx_backend.py"), "onnx_session.py": Path(onnx_session.__file__)}
    for name, source in backend.items():
        write_atomically(triton.home / "backends" / "onnxruntime" / name, source.read_bytes())
    return triton


def _require_platform() -> None:
    library, version = platform.libc_ver()
    if library != "glibc" or tuple(map(int, version.split("."))) < (2, 35) or sys.version_info >= (3, 13):
        raise MasksiftError(
            "The Triton wheel needs Linux with glibc 2.35 or newer, and Python 3.11 or 3.12. "
            "Elsewhere, serve the model repository with the image of serving/Dockerfile."
        )


def _call(command: list[str]) -> None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        output = "\n".join((done.stdout + done.stderr).splitlines()[-5:])
        raise MasksiftError(f"Triton could not be set up. Check the connection and the free space.\n{output}")
