"""Sphinx's settings for the reference. docs/python.md has the command."""

project = "cubby"
extensions = ["sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "code"
smartquotes = False
html_theme = "nature"

autodoc_default_options = {
    "members": True,
    "undoc-members": True,
    # From cubby's private bases, but not from these.
    "inherited-members": "BaseException, Module, Optimizer, int, tuple",
    "exclude-members": "extra_repr, register_parameter, trainer, training",
}
autodoc_member_order = "groupwise"
# PyTorch's docstrings for `forward` and the like address the author of a subclass.
autodoc_inherit_docstrings = False
# Expanded, an alias such as ArrayLike takes several lines for each parameter.
autodoc_typehints = "none"
