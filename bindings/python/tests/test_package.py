"""The package's structure: its generated stub and reference, and imports that run one way."""

import ast
import importlib.util
import inspect
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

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


def test_the_reference_describes_every_public_name(tmp_path):
    need("sphinx")
    need("torch")
    source = Path(__file__).parents[1] / "reference"
    subprocess.run([sys.executable, "-m", "sphinx", "-qWb", "xml", source, tmp_path], check=True)
    described = set()
    for entry in ElementTree.parse(tmp_path / "index.xml").iter("desc"):
        signature = entry.find("desc_signature")
        if entry.find("desc_content/paragraph") is not None:
            described.add(f"{signature.get('module')}.{signature.get('fullname')}")

    public = set()
    as_in_pytorch = {"extra_repr", "forward", "register_parameter", "step", "zero_grad"}
    for module in cubby, cubby.diffsl, cubby.torch:
        for name in module.__all__:
            public.add(f"{module.__name__}.{name}")
            for method, function in inspect.getmembers(getattr(module, name), inspect.isroutine):
                is_ours = str(getattr(function, "__module__", "")).startswith("cubby")
                if is_ours and not method.startswith("_") and method not in as_in_pytorch:
                    public.add(f"{module.__name__}.{name}.{method}")
    assert public - described == set()


def test_a_part_imports_only_the_layers_below_it():
    root = Path(cubby.__file__).parent
    shared = {"_core", "_arrays", "_interrupts", "_stored"}
    below = {"_arrays": {"_core"}, "_model": shared | {"diffsl"}, "diffsl": set()}
    for path in root.glob("*/*.py"):
        part = path.parent.name
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                module = "." * node.level + (node.module or "")
                source = importlib.util.resolve_name(module, f"cubby.{part}")
                used = {f"{source}.{alias.name}".split(".")[1] for alias in node.names}
                assert used <= below.get(part, shared) | {part}, path
