"""`Embedding` and `EmbeddingBag`."""

from typing import Any, TypeVar

import torch
from torch import Tensor

from .. import _arrays as arrays
from .._arrays.dtypes import check_count, dtype_name
from .._arrays.protocols import Device, DTypeLike
from ._base import Tables, check_padding, own_step, pretrained_settings
from ._settings import DTYPES, Mode, RuleName, Settings, Table, check_mode, check_seed
from ._store import Batch, Store

_Module = TypeVar("_Module", bound="_OneTable")


class _OneTable(Tables):
    """Rows for any int64 id, on the device while they fit `device_bytes`, and then on the host too.

    Train them with one of cubby's optimisers. Only a step stores rows. Until then an id's row is
    drawn from a normal distribution of `init_std` by the id and `seed`, which by default PyTorch's
    generator gives. `to`, `cuda` and `half` copy the rows into a new table.

    With `optimizer` or `lr`, each backward pass in training mode instead ends with one step,
    however often it has used the table. `optimizer` is "sgd", "adagrad", "rowwise_adagrad" or
    "adam", and takes `eps`, `betas` and `initial_accumulator_value`. If a gradient is not finite,
    that step is not taken, and raises `ValueError`. Within DDP's `no_sync()`, gradients accumulate.

    Args:
        device_bytes: The budget for rows and their optimiser state.
        padding_idx: An id that gives zeros, even if it has a pretrained row, and is left out of
            bags. A negative one does not count from the end.
        expected_rows: Speeds up a table that does not fit.
        max_rows: A step that would pass it first forgets the rows that have gone unused longest. A
            batch with more distinct ids raises `OverflowError`.
        reserve_bytes: Room on the host for the new rows of captured steps. One that would pass it
            is not taken, and the next call raises `OverflowError`.
        threads: 0 means a CPU thread for each core, up to 16.
        dtype: `float32`, `float16` or `bfloat16`. Results have it too, even under autocast.
        device: `None` means the GPU if there is one.

    These calls wait for their stream:

    - A step, if the GPU might lack room for all of its ids, with `max_rows`, or once a step has
      been captured.
    - A backward pass, if there is an earlier gradient, even one that the model's
      `zero_grad(set_to_none=False)` has zeroed. It also waits under DDP, and for the gradient of a
      collection's weights.
    - Every call on a sharded collection.
    """

    def __init__(
        self,
        embedding_dim: int,
        device_bytes: int,
        *,
        padding_idx: int | None = None,
        optimizer: RuleName | None = None,
        lr: float | None = None,
        eps: float | None = None,
        betas: tuple[float, float] | None = None,
        initial_accumulator_value: float | None = None,
        init_std: float = 1,
        seed: int | None = None,
        expected_rows: int = 0,
        max_rows: int | None = None,
        reserve_bytes: int | None = None,
        threads: int = 0,
        dtype: DTypeLike = "float32",
        device: Device = None,
    ) -> None:
        super().__init__()
        self.padding_idx = check_padding(padding_idx)
        rule, rate = own_step(
            optimizer, lr, eps=eps, betas=betas, initial_accumulator_value=initial_accumulator_value
        )
        table = Table.of(
            "", embedding_dim, "sum", expected_rows, max_rows, init_std, check_seed(seed)
        )
        settings = Settings(
            (table,),
            (0,),
            check_count(device_bytes, "device_bytes"),
            None if reserve_bytes is None else check_count(reserve_bytes, "reserve_bytes"),
            check_count(threads, "threads"),
            dtype_name(dtype, "dtype", DTYPES),
            rule,
        )
        self._set_up(Store(settings, arrays.device_index(device)), rule, rate)

    @classmethod
    def from_pretrained(
        cls: type[_Module],
        embeddings: Tensor,
        freeze: bool = True,
        *,
        ids: Tensor | None = None,
        **settings: Any,
    ) -> _Module:
        """Gives the rows of `embeddings` to `ids`, or else to the ids from 0 on.

        `settings` are the constructor's. By default the module has the type and the device of
        `embeddings`, and room for them there.
        """
        defaults = pretrained_settings([embeddings], freeze)
        module = cls(embeddings.shape[1], **(defaults | settings))
        module.set_rows(torch.arange(len(embeddings)) if ids is None else ids, embeddings)
        return module.requires_grad_(not freeze)

    @property
    def embedding_dim(self) -> int:
        return self._trainer.store.width

    @property
    def num_rows(self) -> int:
        """The ids that have a stored row."""
        return self._trainer.store.sizes()[0]

    def extra_repr(self) -> str:
        return f"{self.embedding_dim}, num_rows={self.num_rows}{self._describe_step()}"

    def set_rows(self, ids: Tensor, rows: Tensor) -> None:
        """Stores given rows, such as pretrained ones, and starts their optimiser state anew."""
        self._set_rows(0, ids, rows)

    def prefetch(self, input: Tensor) -> None:
        """Queues the move of these ids' rows to the device. It can run beside any other call."""
        self._check_integers(input, "input")
        self._trainer.store.prefetch(self._singles(input, None))

    def _singles(self, input: Tensor, padding: int | None) -> Batch:
        return Batch(input.reshape(-1).long(), None, None, input.numel(), 0, "sum", padding)


class Embedding(_OneTable):
    __doc__ = f"`torch.nn.Embedding`, whose `padding_idx` gives zeros.\n\n    {_OneTable.__doc__}"

    def forward(self, input: Tensor) -> Tensor:
        self._check_integers(input, "input")
        rows = self._look_up(self._singles(input, self.padding_idx), self._learns())
        return rows.view(*input.shape, self.embedding_dim)


class EmbeddingBag(_OneTable):
    """`torch.nn.EmbeddingBag` for any int64 id. Its other `settings` are those of `Embedding`."""

    def __init__(
        self,
        embedding_dim: int,
        device_bytes: int,
        *,
        mode: Mode = "mean",
        include_last_offset: bool = False,
        **settings: Any,
    ) -> None:
        check_mode(mode)
        super().__init__(embedding_dim, device_bytes, **settings)
        self.mode = mode
        self.include_last_offset = include_last_offset

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        self._check_integers(input, "input")
        mode = check_mode(self.mode)
        weights = self._weights(per_sample_weights, input, "input", mode)
        bounds = self._bounds(input, offsets)
        samples = input.shape[0] if bounds is None else bounds.shape[0] - 1
        batch = Batch(input.reshape(-1).long(), bounds, weights, samples, 0, mode, self.padding_idx)
        return self._look_up(batch, self._learns())

    def _bounds(self, input: Tensor, offsets: Tensor | None) -> Tensor | None:
        if input.dim() == 2:
            if offsets is not None:
                raise ValueError("input has two axes, so offsets must be None")
            return None
        if input.dim() != 1:
            raise ValueError(f"input must have one or two axes, not shape {tuple(input.shape)}")
        if offsets is None:
            raise ValueError("input has one axis, so offsets are needed")
        self._check_offsets(offsets, self.include_last_offset)
        if self.include_last_offset:
            return offsets
        last = offsets.new_full((1,), input.shape[0], dtype=torch.int64)
        return torch.cat([offsets, last])
