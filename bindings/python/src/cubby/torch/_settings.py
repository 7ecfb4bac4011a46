"""What a module's tables are made with."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import torch
from torch import Tensor

from .. import _core
from .._arrays.dtypes import check_count

Mode = Literal["sum", "mean", "max"]
RuleName = Literal["sgd", "adagrad", "rowwise_adagrad", "adam"]

DTYPES = ("float32", "float16", "bfloat16")
# PyTorch's learning rate and epsilon.
DEFAULTS = {
    "sgd": (1e-3, 0.0),
    "adagrad": (1e-2, 1e-10),
    "rowwise_adagrad": (1e-2, 1e-10),
    "adam": (1e-3, 1e-8),
}


def check_size(number: float | Tensor, what: str) -> float:
    if not 0 <= number < 1e38:
        raise ValueError(f"{what} must be finite and not negative, not {number}")
    return float(number)


def check_seed(seed: int | None) -> int:
    return (
        int(torch.randint(2**62, (), device="cpu")) if seed is None else check_count(seed, "seed")
    )


@dataclass(frozen=True)
class Rule:
    """An optimiser, without its learning rate."""

    name: str
    eps: float = 0
    betas: tuple[float, float] = (0.9, 0.999)
    initial_accumulator_value: float = 0
    weight_decay: float = 0
    decoupled_weight_decay: bool = False
    stochastic_rounding: bool = False
    checks_finite: bool = False

    @classmethod
    def of(cls, name: object, given: Mapping[str, Any]) -> "Rule":
        """Checks the settings among `given`. One that is None has its default."""
        if name not in tuple(DEFAULTS):
            raise ValueError(f"optimizer must be one of {tuple(DEFAULTS)}, not {name!r}")
        chosen: dict[str, Any] = {"eps": DEFAULTS[str(name)][1]} | {
            key: each for key, each in given.items() if each is not None
        }
        betas = tuple(map(float, chosen.get("betas", cls.betas)))
        if len(betas) != 2 or not all(0 <= each < 1 for each in betas):
            raise ValueError(f"betas must be two numbers from 0 up to 1, not {betas}")
        sizes = ("eps", "initial_accumulator_value", "weight_decay")
        flags = ("decoupled_weight_decay", "stochastic_rounding", "checks_finite")
        checked: dict[str, Any] = {key: check_size(chosen.get(key, 0), key) for key in sizes}
        checked |= {key: bool(chosen.get(key)) for key in flags}
        return cls(str(name), betas=(betas[0], betas[1]), **checked)

    def native(self, seed: int = 0) -> _core.Optimizer:
        return _core.Optimizer(
            _core.Rule[self.name],
            self.eps,
            self.initial_accumulator_value,
            *self.betas,
            self.weight_decay,
            self.decoupled_weight_decay,
            self.stochastic_rounding,
            seed,
            self.checks_finite,
        )


def state_width(rule: Rule | None, width: int) -> int:
    """The floats of optimiser state beside a row."""
    return rule.native().state_width(width) if rule else 0


@dataclass(frozen=True)
class Table:
    name: str
    """It is empty for the table of an `Embedding` or an `EmbeddingBag`."""
    width: int
    mode: str
    expected_rows: int
    max_rows: int | None
    init_std: float
    seed: int

    @classmethod
    def of(
        cls,
        name: str,
        width: int,
        mode: str,
        expected_rows: int,
        max_rows: int | None,
        init_std: float,
        seed: int,
    ) -> "Table":
        what = f"the width of {name!r}" if name else "embedding_dim"
        if not 1 <= check_count(width, what) <= 65536:
            raise ValueError(f"{what} must be from 1 to 65536, not {width}")
        limit = math.inf if max_rows is None else check_count(max_rows, "max_rows")
        if limit == 0:
            raise ValueError("max_rows must be positive, or None for no limit")
        return cls(
            name,
            int(width),
            check_mode(mode),
            check_count(expected_rows, "expected_rows"),
            None if max_rows is None else int(max_rows),
            check_size(init_std, "init_std"),
            seed,
        )

    def expecting(self, rows: int) -> "Table":
        """Tables are filled one after another, and the first must leave room for the rest."""
        return replace(
            self, expected_rows=max(self.expected_rows, min(rows, self.max_rows or rows))
        )


def check_mode(mode: str) -> str:
    if mode not in get_args(Mode):
        raise ValueError(f'mode must be "sum", "mean" or "max", not {mode!r}')
    return mode


@dataclass(frozen=True)
class Settings:
    tables: tuple[Table, ...]
    features: tuple[int, ...]
    """The index of each one's table."""
    device_bytes: int
    reserve_bytes: int | None
    threads: int
    dtype: str
    rule: Rule | None
    """The optimiser whose state the rows have."""

    @classmethod
    def from_dict(cls, given: Mapping[str, Any]) -> "Settings":
        tables = tuple(Table(**each) for each in given["tables"])
        return cls(**{**given, "tables": tables, "rule": given["rule"] and Rule(**given["rule"])})
