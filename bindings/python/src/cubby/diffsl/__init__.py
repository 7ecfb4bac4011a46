"""Translates DiffSL source into a C++ struct that `cubby::solve` takes.

`python -m cubby.diffsl model.ds model.cuh` does so for a file.

It takes inputs, labels, dense, sparse and diagonal tensors, ranges, slices, broadcasting and
contractions, `M`, `out`, `stop`, `reset`, `t` and `N`. Its functions are `pow`, `sqrt`, `exp`,
`log`, `log10`, `sin`, `cos`, `tan`, `sinh`, `cosh`, `tanh`, `arcsinh`, `arccosh`, `abs`, `min`,
`max`, `copysign`, `sigmoid`, `heaviside`, `piecewise` and `interp1d`.

Anything else is a DiffSLError. That includes `read`, a tensor whose name is taken, elements that
overlap (a matrix's may cover earlier zeros), a division by an entry that a sparse tensor lacks, and
an `M` that is not linear in `dudt`. Tensors are written out as single numbers, so a model may have
at most 20,000 operations and 500,000 entries, and its source 2^21 characters and 200,000 operands.
Of the source's text, only the labels of inputs and states appear in the C++, as string literals.

- `N` starts at 0, and becomes the number of the stop that caused the last reset.
- The jumps are those of `heaviside`, `piecewise`, `copysign` and each knot of `interp1d`, and the
  corners of `abs`, `min` and `max` where they depend on t but not on the states. Hundreds of states
  that each have a jump can take minutes to compile.
- A model of five states or more gets sparse LU factors, unless its derivatives take over 40,000
  operations, its factors have over 100,000 entries, or it has at most 64 states and its factors
  fill over 60% of the matrix.
- A label may reuse a name. As in the DiffSL compiler, the name then has the shape of its last
  definition, and the values of the one that comes last in this order: labels of `F`, `M`, `out`,
  `stop` and `reset`; states; `dudt`; constants; inputs; and tensors that depend on the inputs, on
  `t` or `N`, and on the states. So an input hides a state of the same name. A label that would
  change a name's values after its use is an error.
- Zero times a NaN or an infinity is NaN, but `t`, the inputs, the states and their polynomials are
  taken to be finite. An entry that a sparse tensor lacks stays zero in every product, and so does a
  literal 0 in a matrix.
- As in DiffSL, a contraction sums the whole expression. So `F_i { A_ij * u_j + b_i }` adds `b` once
  for each column, and the product needs a tensor of its own.
- `A_ji` is always the transpose, although the compiler in pydiffsol 0.6.2 ignores that for some
  sparse matrices. That compiler also multiplies wrongly by a 2 by 2 matrix that is written as three
  diagonals.
"""

from ._cpp import header, names_and_defaults
from ._errors import DiffSLError
from ._model import read_model
from ._sparse import sparse_system

__all__ = ["DiffSLError", "translate"]


def translate(source: str, name: str = "model") -> str:
    """A header that defines `template <class T> struct <name>`, for CUDA or plain C++.

    Raises DiffSLError, with the line and the column, for what is wrong or is not supported.
    """
    model = read_model(source)
    return header(model, sparse_system(model), name, names_and_defaults(model))
