"""The types in the package's signatures.

A parameter of type `ArrayT | HostData` gives a result of type `ArrayT`: the argument's own type for
an array of PyTorch, CuPy or another library with DLPack, and a NumPy array for host data.
"""

import datetime
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt
from numpy.typing import NDArray


class DLPackArray(Protocol):
    """An array of NumPy, CuPy, PyTorch or any other library with DLPack."""

    def __dlpack__(self, *args: Any, **kwargs: Any) -> object: ...


class DataFrameColumn(Protocol):
    """A column or a frame of pandas, Arrow or Polars."""

    def to_numpy(self) -> object: ...


class ArrowArray(Protocol):
    def __arrow_c_array__(self) -> object: ...


class ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> object: ...


class TorchDevice(Protocol):
    @property
    def type(self) -> str: ...
    @property
    def index(self) -> int | None: ...


class TorchDType(Protocol):
    @property
    def is_floating_point(self) -> bool: ...


Scalar: TypeAlias = complex | np.generic | datetime.date | datetime.timedelta
HostColumn: TypeAlias = NDArray[Any] | list[Any] | DataFrameColumn | ArrowArray | ArrowStream
HostData: TypeAlias = HostColumn | Scalar | Sequence[Any]
ArrayLike: TypeAlias = DLPackArray | HostData
DTypeLike: TypeAlias = npt.DTypeLike | TorchDType
# "cpu", "cuda", "cuda:1" or a `torch.device`. None leaves the choice to cubby.
Device: TypeAlias = str | TorchDevice | None

if TYPE_CHECKING:  # A TypeVar takes a default only from Python 3.13 on.
    import typing_extensions

    ArrayT = typing_extensions.TypeVar("ArrayT", bound=DLPackArray, default=NDArray[Any])
    # The type of `out`, or without one that of a new result.
    OutT = typing_extensions.TypeVar("OutT", bound=DLPackArray, default=ArrayT)
else:
    ArrayT = TypeVar("ArrayT", bound=DLPackArray)
    OutT = TypeVar("OutT", bound=DLPackArray)
