"""Checked by mypy in scripts/lint.sh, and never run: a result has the kind of its argument."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from typing_extensions import assert_type

import cubby


def results(array: NDArray[np.int64], tensor: Tensor, raw: cubby.RawCSR) -> None:
    table = cubby.HashMap(torch.int64, np.float32, device=tensor.device)
    assert_type(table.lookup(tensor, 0), Tensor)
    assert_type(table.lookup(array, 0), NDArray[Any])
    assert_type(table.contains([1, 2]), NDArray[Any])
    assert_type(table[tensor], Tensor)
    assert_type(table.arrays(), tuple[NDArray[Any], NDArray[Any]])
    assert_type(table.arrays(like=tensor), tuple[Tensor, Tensor])

    assert_type(cubby.remap(tensor, {1: 2}), Tensor)
    assert_type(cubby.remap(array, (array, tensor), "keep"), NDArray[Any])
    assert_type(cubby.remap(array, table, 0, out=tensor), Tensor)
    assert_type(cubby.renumber(tensor), tuple[Tensor, Tensor])

    assert_type(cubby.factorize(tensor)[0], Tensor)
    assert_type(cubby.KeyIndex("string").insert(["a"]), NDArray[Any])
    assert_type(cubby.join(tensor, array), tuple[Tensor, Tensor])
    assert_type(cubby.join((tensor, tensor), (array, array), "semi"), Tensor)
    assert_type(cubby.join(tensor, array, "outer"), tuple[Tensor, Tensor])
    assert_type(cubby.isin(array, {1, 2}), NDArray[Any])

    assert_type(cubby.geam(1, raw, 2, raw), cubby.RawCSR)
    assert_type(cubby.LinearCombinationPlan([tensor]).run([1], [array]), Tensor)
    assert_type(cubby.spmv(raw, tensor), Tensor)

    assert_type(cubby.EmbeddingStore(4, 1 << 20).lookup(tensor), Tensor)
    assert_type(cubby.solve("", tensor, [1]).outputs, Tensor)
    assert_type(cubby.solve("", None, [1]).status, NDArray[Any])

    cubby.HashMap(device=0)  # type: ignore[arg-type]
    table.erase({1: 2})  # type: ignore[arg-type]
