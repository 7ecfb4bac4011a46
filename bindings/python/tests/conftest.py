import importlib
import os
import signal
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest

import cubby


def pytest_configure(config):
    config.addinivalue_line("markers", "whole_gpu: fills the GPU's memory for a moment")


def pytest_runtest_setup(item):
    if item.get_closest_marker("whole_gpu") and "PYTEST_XDIST_WORKER" in os.environ:
        pytest.skip("needs the GPU to itself: run `pytest -m whole_gpu`")


def need(module=None, gpu=False):
    """Skips without the module or a GPU, or fails if CUBBY_REQUIRE_GPU=1."""
    give_up = pytest.fail if os.environ.get("CUBBY_REQUIRE_GPU") == "1" else pytest.skip
    if gpu and not cubby.gpu_available():
        give_up("no GPU")
    try:
        return module and importlib.import_module(module)
    except ImportError:
        give_up(f"needs {module}")


def include_folders(*libraries):
    find = need("cuda.pathfinder").find_nvidia_header_directory
    return [cubby.get_include(), *map(find, libraries)]


@dataclass
class Library:
    """Moves NumPy arrays into one array library, and back."""

    name: str
    device: str
    module: Any

    def put(self, array):
        array = np.array(array)
        if self.name == "torch":
            return self.module.from_numpy(array).to(self.device)
        return self.module.asarray(array)

    def get(self, array):
        model = self.put([0])
        assert type(array) is type(model)
        assert array.__dlpack_device__() == model.__dlpack_device__()
        if self.name == "torch":
            return array.cpu().numpy()
        return array.get() if self.name == "cupy" else array


@pytest.fixture(params=["numpy-cpu", "numpy-cuda", "cupy-cuda", "torch-cpu", "torch-cuda"])
def xp(request):
    """A library, and the device on which cubby is to work on its arrays."""
    name, device = request.param.split("-")
    return Library(name, device, need(name, gpu=device == "cuda"))


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """PyTorch's default device, with its generator seeded."""
    torch = need("torch", gpu=request.param == "cuda")
    torch.manual_seed(1)
    with torch.device(request.param):
        yield request.param


@pytest.fixture(scope="session")
def own_cache(tmp_path_factory):
    """Keeps compiled solvers out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUBBY_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def ctrl_c():
    """A function that presses it. A shell's background job starts with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: os.kill(os.getpid(), signal.SIGINT)
    signal.signal(signal.SIGINT, before)
