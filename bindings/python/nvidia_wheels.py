"""Adds NVIDIA's wheels to the extra `solve`, as the package is built.

They are of the building toolkit's major version, since a driver cannot load a later one's code.
"""

import os
import shutil
import subprocess
from collections.abc import Mapping
from typing import Any


def _builds_with_cuda_12() -> bool:
    """Looks for nvcc where CMake does."""
    roots = (os.environ.get(name) for name in ("CUDAToolkit_ROOT", "CUDA_PATH"))
    folders = [
        *(f"{root}/bin" for root in roots if root),
        *os.get_exec_path(),
        "/usr/local/cuda/bin",
    ]
    nvcc = shutil.which(os.environ.get("CUDACXX", "nvcc"), path=os.pathsep.join(folders))
    return nvcc is not None and b"release 12." in subprocess.check_output([nvcc, "--version"])


def dynamic_metadata(settings: Mapping[str, Any], project: Mapping[str, Any]) -> dict[str, Any]:
    version = "-cu12>=12.6" if _builds_with_cuda_12() else "==13.*"
    wheels = [f"nvidia-cuda-{name}{version}" for name in ("cccl", "nvrtc")]
    return {"optional-dependencies": {"solve": wheels}}


def dynamic_wheel(settings: Mapping[str, Any]) -> dict[str, bool]:
    return {"optional-dependencies": True}
