"""Where and in what precision the networks run."""

import ctypes
import os
import platform
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass

import torch
from torch import cuda

from masksift.runtime.errors import MasksiftError
from masksift.runtime.parallel import Item, Result, chunks, core_count, parallel_map

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_KEPT_BYTES = 2**30
_GPU_BATCH = 16


@dataclass(frozen=True)
class Compute:
    device: torch.device
    dtype: torch.dtype
    int8: bool = False  # for the linear layers of frozen networks

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> "Compute":
        if torch.get_num_threads() > core_count():
            torch.set_num_threads(core_count())
        if device == "cuda" and not cuda.is_available():
            raise MasksiftError("train.device is cuda, but PyTorch finds no GPU. Check the driver, or set it to auto.")
        if device != "cpu" and cuda.is_available():
            chosen = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
            if chosen.index >= (count := cuda.device_count()):
                raise MasksiftError(f"There are more training processes than the {count} GPUs. Start one for each.")
            cuda.set_device(chosen)
            has_bf16 = cuda.is_bf16_supported(including_emulation=False)
        else:  # emulated bf16 is many times slower than float32
            chosen, has_bf16 = torch.device("cpu"), torch.cpu._is_avx512_bf16_supported()
        use_bf16 = precision == "bf16" or (precision == "auto" and has_bf16)
        has_int8 = chosen.type == "cpu" and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        return cls(
            chosen, torch.bfloat16 if use_bf16 else torch.float32, has_int8 and precision == "auto" and not use_bf16
        )

    @property
    def is_gpu(self) -> bool:
        return self.device.type != "cpu"

    @property
    def arithmetic(self) -> str:
        """What cached results of a network depend on."""
        return f"{self.device.type} {self.dtype}" + " int8" * self.int8

    def autocast(self) -> AbstractContextManager[None]:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16)

    def place(self, module: torch.nn.Module) -> None:
        """Weights stay in at least float32, with channels last in memory, where convolutions are fastest."""
        module.to(self.device, torch.promote_types(self.dtype, torch.float32)).to(memory_format=torch.channels_last)

    def map_batches(
        self, infer: Callable[[list[Item]], Iterable[Result]], items: Iterable[Item], cpu_batch: int = 1
    ) -> Iterator[Result]:
        """Run a network on the items in batches. On a CPU each core takes its own, which is a fifth faster."""
        if self.is_gpu:
            for batch in chunks(items, _GPU_BATCH):
                yield from infer(batch)
            return
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            for results in parallel_map(lambda batch: list(infer(batch)), chunks(items, cpu_batch), threads):
                yield from results
        finally:
            torch.set_num_threads(threads)

    def keep_freed_memory(self) -> None:
        """glibc hands large tensors back to the kernel, and each step then pays for their page faults again."""
        if not self.is_gpu and platform.libc_ver()[0] == "glibc":
            for threshold in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
                ctypes.CDLL(None).mallopt(threshold, _KEPT_BYTES)

    def __str__(self) -> str:
        return f"{self.device} in {str(self.dtype).removeprefix('torch.')}"
