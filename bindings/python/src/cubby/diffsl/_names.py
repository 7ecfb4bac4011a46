"""What each name means. A label may reuse a name, and the DiffSL compiler's choice then holds."""

import enum
from dataclasses import dataclass

from ._errors import Invalid
from ._scalars import Scalar
from ._tensors import Tensor


class Rank(enum.IntEnum):
    """The order in which the DiffSL compiler binds names. Within a rank, it is the source's."""

    RESULT = enum.auto()
    STATE = enum.auto()
    RATE = enum.auto()
    CONSTANT = enum.auto()
    INPUT = enum.auto()
    FROM_INPUTS = enum.auto()
    FROM_TIME = enum.auto()
    FROM_STATES = enum.auto()
    FROM_RATES = enum.auto()


@dataclass(slots=True)
class _Meaning:
    """`stored` has the values in row-major order. `tensor` is None if they are too few for it."""

    tensor: Tensor | None
    stored: list[Scalar]
    rank: Rank
    is_used: bool = False


class Names:
    """The last definition of a name gives its shape, and the one of highest rank its values."""

    def __init__(self, built_in: dict[str, Tensor]) -> None:
        self._built_in = built_in
        self._meanings: dict[str, _Meaning] = {}

    def define(self, name: str, tensor: Tensor, rank: Rank) -> None:
        if name in self._meanings or name in self._built_in:
            raise Invalid(f"{name} is already defined")
        self._set(name, tensor, rank)

    def label(self, name: str, block: Tensor, rank: Rank) -> None:
        if "_" in name or name in self._built_in:
            raise Invalid(f"{name} cannot be a label")
        earlier = self._meanings.get(name)
        if earlier and rank < earlier.rank:
            entries = dict(zip(sorted(block.entries), earlier.stored, strict=False))
            fits = len(entries) == len(block.entries)
            earlier.tensor = Tensor(block.shape, entries) if fits else None
        elif earlier and earlier.is_used:
            # The DiffSL compiler takes the new values there too, often before it has computed them.
            raise Invalid(f"{name} is used before this, so this label needs another name")
        else:
            self._set(name, block, rank)

    def find(self, name: str) -> Tensor:
        if name in self._built_in:
            return self._built_in[name]
        meaning = self._meanings.get(name)
        if meaning is None:
            raise Invalid(f"{name} is not defined above this")
        if meaning.tensor is None:
            raise Invalid(f"{name} is defined twice above this, with different sizes")
        meaning.is_used = True
        return meaning.tensor

    def _set(self, name: str, tensor: Tensor, rank: Rank) -> None:
        stored = [tensor.entries[index] for index in sorted(tensor.entries)]
        self._meanings[name] = _Meaning(tensor, stored, rank)
