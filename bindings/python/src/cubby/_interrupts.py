"""Lets Ctrl-C end a long call on the CPU, by running signal handlers between pieces of its work.

The pieces are the library's tasks, except in a call on a container. That holds the container's
lock, which a handler may need, and a rehash cannot stop halfway. So its pieces are whole calls.
"""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar, cast

from . import _core
from ._arrays import HOST, flat_slice
from ._core import Array

Function = TypeVar("Function", bound=Callable[..., object])

BATCH_SIZE = 1 << 23


def interruptible(function: Function) -> Function:
    """Runs a function in a `cubby::interrupt_scope`. It may change nothing but `out` or `y`.

    A call that is given such an array runs to its end, so that it is not left half written.
    """
    names = list(inspect.signature(function).parameters)
    outputs = [(names.index(name), name) for name in ("out", "y") if name in names]

    @functools.wraps(function)
    def call(*args: object, **kwargs: object) -> object:
        for position, name in outputs:
            if (args[position] if position < len(args) else kwargs.get(name)) is not None:
                return function(*args, **kwargs)
        return _core.call_interruptibly(lambda: function(*args, **kwargs))

    return cast(Function, call)


def batches(device: int, keys: Array, *others: Array) -> Iterable[Sequence[Array]]:
    """Splits the arrays of a call on a container. The `others` have a row for each key."""
    if device != HOST or keys.size <= BATCH_SIZE:
        return [(keys, *others)]
    widths = [(each, each.size // keys.size) for each in (keys, *others)]
    return (
        [flat_slice(each, first * width, BATCH_SIZE * width) for each, width in widths]
        for first in range(0, keys.size, BATCH_SIZE)
    )
