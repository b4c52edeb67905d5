"""A checkpoint from which an interrupted training goes on exactly where it was."""

import io
import pickle
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from masksift.networks.segnet import SegNet
from masksift.runtime.progress import say
from masksift.storage.cache import read_sealed, write_sealed
from masksift.storage.migrations import FORMAT_VERSION, migrated
from masksift.training.methods.method import Method

Curves = list[dict[str, float]]


def save_checkpoint(file: Path, method: Method, steps_done: int, curves: Curves) -> None:
    state = {
        "format_version": FORMAT_VERSION,
        "steps_done": steps_done,
        "curves": curves,
        "modules": [_changing_part(module).state_dict() for module in method.modules],
        "optimizers": [optimizer.state_dict() for optimizer in method.optimizers],
    }
    torch.save(state, buffer := io.BytesIO())
    write_sealed(file, buffer.getvalue())


class Checkpoint(NamedTuple):
    steps_done: int
    curves: Curves
    modules: list[dict[str, Any]]
    optimizers: list[dict[str, Any]]

    def restore(self, method: Method) -> None:
        for module, weights in zip(method.modules, self.modules, strict=True):
            _changing_part(module).load_state_dict(weights)
        for optimizer, moments in zip(method.optimizers, self.optimizers, strict=True):
            optimizer.load_state_dict(moments)
        say(f"Resuming after step {self.steps_done}.")


def read_checkpoint(file: Path) -> Checkpoint | None:
    """`file` must be named after the data and settings."""
    if not file.exists():
        return None
    try:
        state = torch.load(io.BytesIO(read_sealed(file) or b""), "cpu", weights_only=True)
    except (EOFError, pickle.UnpicklingError):  # its checksum is wrong, or it holds more than tensors
        say(f"{file}: this checkpoint is damaged, so training starts again.")
        return None
    return Checkpoint(**migrated(state, "Checkpoint", file))


def explain_other_checkpoints(own: Path) -> None:
    """A checkpoint is named after all that decides the model, so another one cannot lead to this model."""
    if not own.exists() and (others := sorted(own.parent.glob("*.pt"))):
        say(
            f"{others[0]} is from other data, other settings or a release that trains differently, "
            "so training starts again. Delete it unless you will go back to those."
        )


def _changing_part(module: nn.Module) -> nn.Module:
    return module.learning_part if isinstance(module, SegNet) else module
