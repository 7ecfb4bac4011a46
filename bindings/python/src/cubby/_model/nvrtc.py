"""NVIDIA's run-time compiler, from its wheel or else from a toolkit."""

import ctypes
import functools
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p

from cuda import pathfinder


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path)
    except pathfinder.DynamicLibNotFoundError as failure:
        raise RuntimeError("solving on the GPU needs NVRTC; install cubby-cuda[solve]") from failure
    library.nvrtcGetErrorString.restype = c_char_p
    return library


def _check(result: int, log: str = "") -> None:
    if result != 0:
        raise RuntimeError(f"{_library().nvrtcGetErrorString(result).decode()}\n{log}".strip())


def _fetch(program: c_void_p, product: str) -> bytes:
    size = c_size_t()
    _check(_library()[f"nvrtcGet{product}Size"](program, byref(size)))
    data = ctypes.create_string_buffer(size.value)
    _check(_library()[f"nvrtcGet{product}"](program, data))
    return data.raw


def version() -> tuple[int, int]:
    major, minor = c_int(), c_int()
    _check(_library().nvrtcVersion(byref(major), byref(minor)))
    return major.value, minor.value


def supported_architectures() -> list[int]:
    count = c_int()
    _check(_library().nvrtcGetNumSupportedArchs(byref(count)))
    architectures = (c_int * count.value)()
    _check(_library().nvrtcGetSupportedArchs(architectures))
    return list(architectures)


def target_for(architecture: int) -> str:
    """A GPU that NVRTC does not know gets PTX, which its driver then compiles."""
    nearest = max((n for n in supported_architectures() if n <= architecture), default=architecture)
    return f"sm_{nearest}" if nearest == architecture else f"compute_{nearest}"


def build(source: str, options: list[str], target: str) -> bytes:
    """Returns a cubin for a target such as sm_90, and PTX for one such as compute_90."""
    library, program = _library(), c_void_p()
    flags = [flag.encode() for flag in (*options, f"-arch={target}")]
    _check(library.nvrtcCreateProgram(byref(program), source.encode(), b"model.cu", 0, None, None))
    try:
        result = library.nvrtcCompileProgram(program, len(flags), (c_char_p * len(flags))(*flags))
        _check(result, _fetch(program, "ProgramLog").rstrip(b"\0").decode(errors="replace"))
        return _fetch(program, "CUBIN" if target.startswith("sm_") else "PTX")
    finally:
        library.nvrtcDestroyProgram(byref(program))
