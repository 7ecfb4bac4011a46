import os
import subprocess

import pytest


def run_checked(command, status, folder=None):
    result = subprocess.run(command, capture_output=True, cwd=folder, timeout=120)
    assert result.returncode == status, result.stderr
    if status == 0 and os.environ.get("CUBBY_REQUIRE_GPU") == "1":
        assert b"on the GPU" in result.stderr
    return result


@pytest.fixture
def example():
    """Runs the program that CUBBY_PROGRAM names, and returns its messages."""

    def run(*arguments, status=0):
        command = [os.environ["CUBBY_PROGRAM"], *map(str, arguments)]
        return run_checked(command, status).stderr.decode()

    return run


@pytest.fixture
def shell(tmp_path):
    """Runs a bash script in which `example` is that program, and returns its output."""

    def run(script):
        prelude = 'set -eo pipefail; example() { "$CUBBY_PROGRAM" "$@"; }; '
        return run_checked(["bash", "-c", prelude + script], 0, tmp_path).stdout

    return run
