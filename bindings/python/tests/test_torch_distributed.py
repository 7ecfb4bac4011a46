"""Replicated and sharded tables on gloo, whose local ranks share the CPU or one GPU."""

import os
import subprocess
import sys

import pytest
from conftest import need

pytest.importorskip("torch")
torch_ranks = pytest.importorskip("torch_ranks")


@pytest.fixture(scope="module", params=["2-cpu", "3-cpu", "2-cuda", "3-cuda"])
def finished(request, tmp_path_factory):
    """Starting PyTorch takes longer than a scenario, so one set of ranks runs them all."""
    ranks, device = request.param.split("-")
    need(gpu=device == "cuda")
    root, loopback = tmp_path_factory.mktemp("ranks"), os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, torch_ranks.__file__]
    processes = [
        subprocess.Popen([*command, str(rank), ranks, device, root], env=loopback)
        for rank in range(int(ranks))
    ]
    for each in processes:
        each.wait()
    return root, int(ranks)


@pytest.mark.parametrize("name", torch_ranks.SCENARIOS)
def test_a_scenario(finished, name):
    root, ranks = finished
    reports = [path.read_text() for path in root.glob(f"{name}.*")]
    assert reports == ["passed"] * ranks, "\n".join(reports) or "an earlier scenario failed"
