"""A second device that computes on the CPU, and objects to misplaced tensors as CUDA does.

Each storage is marked with where it is supposed to be. A function mode moves tensors and answers for `.device`, and a
dispatch mode checks every operation, those of backward passes and optimisers included. Kernels, streams and memory
are the CPU's, so this shows nothing about them.
"""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda", 0)
# ANYWHERE is for what torch makes inside an operation, on the device of its inputs, which it takes for the CPU.
GPU, HOST, ANYWHERE = "gpu", "host", "anywhere"

_aten = torch.ops.aten
_CROSS_DEVICES = {_aten.copy_, _aten.set_}
_TAKE_HOST_INDICES = {_aten.index, _aten.index_put, _aten.index_put_, _aten._index_put_impl_}


def _place(tensor):
    return getattr(tensor.untyped_storage(), "place", HOST)


def _mark(result, place):
    for tensor in _tensors(result):
        tensor.untyped_storage().place = place
    return result


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor) and not leaf._is_zerotensor()]


class _Checks(TorchDispatchMode):
    operations = 0  # on the GPU

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        inputs = _tensors([args, kwargs])
        if func.overloadpacket in _CROSS_DEVICES:
            return func(*args, **kwargs or {})
        places = {_place(tensor) for tensor in inputs}
        if GPU in places:
            self.operations += 1
            indexes_gpu = func.overloadpacket in _TAKE_HOST_INDICES and _place(args[0]) != HOST
            for tensor in _tensors([args[0], args[2:]]) if indexes_gpu else inputs:
                is_scalar = not tensor.ndim and not (func._schema.is_mutable and tensor is args[0])
                if _place(tensor) == HOST and not is_scalar:
                    raise RuntimeError(f"Expected all tensors to be on the same device, in {func}")
        return _mark(func(*args, **kwargs or {}), GPU if GPU in places else HOST if HOST in places else ANYWHERE)


class _Moves(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if func in (torch.device, torch._C._nn._parse_to):
            return func(*args, **kwargs)
        if func == torch.Tensor.device.__get__ and _place(args[0]) != HOST:
            return CUDA
        if name in ("numpy", "__array__") and _place(args[0]) == GPU:
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if func is torch.Tensor.cpu:
            return self._moved(args[0], args[0], HOST)
        if func is torch.Tensor.to:
            copy = kwargs.pop("copy", False)
            device, dtype, _, layout = torch._C._nn._parse_to(*args[1:], **kwargs)
            like = next(iter(_tensors(args[1:])), args[0] if device is None else None)
            converted = args[0].to(dtype or args[0].dtype, copy=copy, memory_format=layout or torch.preserve_format)
            return self._moved(args[0], converted, _of(device) if like is None else _place(like))
        if (device := kwargs.get("device")) is not None and torch.device(device).type != "meta":
            result = func(*args, **kwargs | {"device": "cpu"})
            shared = any(result is given for given in args)
            return self._moved(result, result, _of(device)) if shared else _mark(result, _of(device))
        result = func(*args, **kwargs)
        if name in ("new_tensor", "__deepcopy__"):
            return _mark(result, _place(args[0]))
        if all(_place(tensor) == HOST for tensor in _tensors([args, kwargs])):
            _mark([tensor for tensor in _tensors(result) if _place(tensor) == ANYWHERE], HOST)
        return result

    @staticmethod
    def _moved(source, converted, place):
        return converted if _place(source) == place else _mark(converted.clone(), place)


def _of(device):
    return GPU if torch.device(device).type == "cuda" else HOST


class _Autocast(torch.autocast):
    def __init__(self, device_type, *arguments, **options):
        super().__init__("cpu" if device_type == "cuda" else device_type, *arguments, **options)


@contextmanager
def gpu_in_sight():
    """masksift finds a GPU, and plans for it."""
    cuda = SimpleNamespace(
        is_available=lambda: True,
        device_count=lambda: 1,
        set_device=lambda device: None,
        is_bf16_supported=lambda including_emulation: torch.cpu._is_avx512_bf16_supported(),
    )
    with mock.patch("masksift.networks.device.cuda", cuda):
        yield


@contextmanager
def simulated_gpu():
    """Yields an object whose `operations` counts those that ran on the GPU."""
    with gpu_in_sight(), mock.patch("torch.autocast", _Autocast), _Checks() as checks, _Moves():
        yield checks
