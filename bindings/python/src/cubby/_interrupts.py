"""Lets Ctrl-C end a long call on the CPU."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from . import _core

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def interruptible(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a function that changes nothing but its parameter `out` or `y`.

    A call that is given such an array runs to its end, so that it is not left half written.
    """
    names = list(inspect.signature(function).parameters)
    outputs = [(names.index(name), name) for name in ("out", "y") if name in names]

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        for place, name in outputs:
            if (args[place] if place < len(args) else kwargs.get(name)) is not None:
                return function(*args, **kwargs)
        return _core.checking_signals(lambda: function(*args, **kwargs))

    return call
