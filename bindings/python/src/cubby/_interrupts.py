"""Lets Ctrl-C end a long call on the CPU, by running signal handlers between pieces of its work.

The pieces are the library's tasks or, in a call on a container, slices of its keys.
"""

import functools
import inspect
from collections.abc import Callable
from typing import TypeVar, cast

from . import _core

Function = TypeVar("Function", bound=Callable[..., object])


def interruptible(function: Function) -> Function:
    """Runs a function in a `cubby::interrupt_scope`.

    A call that is given `out`, `y` or `Y` runs to its end, so that none is left half written.
    """
    names = list(inspect.signature(function).parameters)
    outputs = [(names.index(name), name) for name in ("out", "y", "Y") if name in names]

    @functools.wraps(function)
    def call(*args: object, **kwargs: object) -> object:
        for position, name in outputs:
            if (args[position] if position < len(args) else kwargs.get(name)) is not None:
                return function(*args, **kwargs)
        return _core.call_interruptibly(lambda: function(*args, **kwargs))

    return cast(Function, call)
