"""Translates DiffSL source into a C++ struct that `cubby::solve` takes.

`python -m cubby.diffsl model.ds model.cuh` does so for a file.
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
