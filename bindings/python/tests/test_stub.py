"""The committed stub is the one that nanobind generates for the built module."""

import ast
import subprocess
import sys
from pathlib import Path

from conftest import need

import cubby


def test_the_stub_is_up_to_date(tmp_path):
    """To update it, run this command with `-o bindings/python/src/cubby/_core.pyi`."""
    need("nanobind")
    stub = tmp_path / "_core.pyi"
    command = [sys.executable, "-m", "nanobind.stubgen", "-q", "-m", "cubby._core", "-o", stub]
    subprocess.run(command, check=True)
    installed = Path(cubby.__file__).with_name("_core.pyi")
    assert ast.unparse(ast.parse(installed.read_text())) == ast.unparse(ast.parse(stub.read_text()))
