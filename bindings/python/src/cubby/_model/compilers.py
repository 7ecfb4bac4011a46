"""Compiles a translated model's solver, by NVRTC or the host compiler, and keeps it on disk."""

import contextlib
import functools
import hashlib
import os
import platform
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from cuda import pathfinder

from .. import _core
from .._arrays import HOST
from .._core import Context
from . import nvrtc

_HEADERS = Path(_core.__file__).parent / "include"

# The cache key of a compiler and its target, and a function from source to a binary.
Compiler = tuple[str, Callable[[str], bytes]]


# Below this, an absolute tolerance asks for more than the rounding of Rodas's linear solves leaves.
REFINED_BELOW = 1e-20

_REFINED = """
template <class T>
struct refined_model : model<T> {
  using translated_type = refined_model;
  static constexpr bool iterative_refinement = true;
};
"""


@dataclass(frozen=True)
class Variant:
    """What a solver is compiled for, beside its model."""

    dtype: str
    method: str
    scheduled: bool = False
    refined: bool = False
    sensitivities: bool = False


def solver_source(header: str, variant: Variant) -> str:
    scalar = "float" if variant.dtype == "float32" else "double"
    definition, name = (_REFINED, "refined_model") if variant.refined else ("", "model")
    return (
        "#include <cubby/model/export_solver.cuh>\n"
        + header.replace("#pragma once\n", "")
        + f"{definition}CUBBY_EXPORT_SOLVER_WITH({name}<{scalar}>, "
        + f"cubby::solve_method::{variant.method}, "
        + f"{int(variant.scheduled)}, {int(variant.sensitivities)})\n"
    )


@functools.cache
def options() -> list[str]:
    """Of NVIDIA's headers, a solver needs only CCCL."""
    cccl = pathfinder.find_nvidia_header_directory("cccl")
    if cccl is None:
        raise RuntimeError("solving needs CCCL's headers; install cubby-cuda[solve]")
    return ["-std=c++17", f"-I{_HEADERS}", f"-I{cccl}"]


def device_compiler(architecture: int) -> Compiler:
    target = nvrtc.target_for(architecture)
    identity = f"NVRTC {nvrtc.version()} {options()} {target}"
    return identity, lambda source: nvrtc.build(source, options(), target)


def _run(command: list[str], source: str = "") -> str:
    try:
        done = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    except OSError as failure:
        raise RuntimeError(f"solving on the CPU needs a C++ compiler; set CXX: {failure}") from None
    if done.returncode != 0:
        raise RuntimeError(f"{shlex.join(command)} failed:\n{done.stderr}")
    return done.stdout


def _host_compiler() -> Compiler:
    program = shlex.split(os.environ.get("CXX") or "c++")
    command = [*program, *options(), "-shared", "-fPIC", "-fvisibility=hidden", "-xc++", "-"]

    def build(source: str) -> bytes:
        # With 500 states, -O2 takes five times as long and gains nothing.
        level = "-O2" if source.count("\n") < 1500 else "-O1"
        with tempfile.TemporaryDirectory() as folder:
            _run([*command, level, "-o", f"{folder}/solver"], source)
            return Path(folder, "solver").read_bytes()

    return f"{_run([*program, '--version'])} {platform.machine()} {command}", build


@functools.cache
def _headers_digest() -> bytes:
    contents = (path.read_bytes() for path in sorted(_HEADERS.glob("cubby/**/*.cuh")))
    return hashlib.sha256(b"".join(contents)).digest()


def _write_cache(path: Path, code: bytes) -> None:
    """Atomically, since other processes may be reading or writing the same file."""
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        Path(folder, "new").write_bytes(hashlib.sha256(code).digest() + code)
        os.replace(Path(folder, "new"), path)


def _cached(compiler: Compiler, source: str) -> bytes:
    identity, build = compiler
    key = hashlib.sha256(_headers_digest() + (identity + source).encode()).hexdigest()
    path = Path(os.environ.get("CUBBY_CACHE_DIR") or platformdirs.user_cache_dir("cubby"), key)
    # The cache only saves time, so neither a damaged file nor a read-only folder is an error.
    with contextlib.suppress(OSError):
        cached = path.read_bytes()
        if hashlib.sha256(cached[32:]).digest() == cached[:32]:
            return cached[32:]
    code = build(source)
    with contextlib.suppress(OSError):
        _write_cache(path, code)
    return code


@functools.lru_cache(maxsize=64)
def load_solver(header: str, variant: Variant, device: int) -> _core.Solver:
    compiler = _host_compiler() if device == HOST else device_compiler(_core.architecture(device))
    code = _cached(compiler, solver_source(header, variant))
    # The loader knows a library by its path, so no two may share one.
    with tempfile.NamedTemporaryFile(suffix=hashlib.sha256(code).hexdigest()) as file:
        file.write(code)
        file.flush()
        return _core.Solver.load(file.name, variant.dtype, Context(device))
