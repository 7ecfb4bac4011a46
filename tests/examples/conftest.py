import os
import subprocess

import pytest


@pytest.fixture
def example():
    """Runs the program that CUBBY_PROGRAM names, and returns its messages."""

    def run(*arguments, succeeds=True):
        command = [os.environ["CUBBY_PROGRAM"], *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert result.returncode in ((0,) if succeeds else (1, 2)), result.stderr
        if succeeds and os.environ.get("CUBBY_REQUIRE_GPU") == "1":
            assert "on the GPU" in result.stderr
        return result.stderr

    return run
