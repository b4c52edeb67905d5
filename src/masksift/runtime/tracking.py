"""The one hook through which a training's curves leave the loop while it runs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TypeVar

Listener = Callable[[str, Mapping[str, float]], None]  # takes the training's name, and a point with its `step`
_Value = TypeVar("_Value")

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_training: ContextVar[str] = ContextVar("training", default="")  # baselines and helpers have no name


@contextmanager
def _set(variable: ContextVar[_Value], value: _Value) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def heard_by(listener: Listener) -> AbstractContextManager[None]:
    return _set(_listener, listener)


def training_of(name: str) -> AbstractContextManager[None]:
    return _set(_training, name)


def announce(point: Mapping[str, float]) -> None:
    if (listener := _listener.get()) and (name := _training.get()):
        listener(name, point)
