"""The embedding_redis example, against the test's own server on a socket in a temporary folder."""

import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

if shutil.which("redis-server") is None:
    pytest.skip("needs redis-server", allow_module_level=True)


class Server:
    """It listens on no port, and its log of writes outlives a kill."""

    def __init__(self, folder):
        self.folder = folder
        self.socket = str(folder / "redis.sock")
        self.start()

    def start(self):
        self.process = subprocess.Popen(
            ["redis-server", "--port", "0", "--unixsocket", self.socket, "--dir", self.folder]
            + ["--save", "", "--appendonly", "yes", "--appendfsync", "always"],
            stdout=subprocess.DEVNULL,
        )
        deadline = time.monotonic() + 30
        while self.ask("PING") != "+PONG":
            assert time.monotonic() < deadline and self.process.poll() is None
            time.sleep(0.02)

    def ask(self, command):
        with socket.socket(socket.AF_UNIX) as client:
            if client.connect_ex(self.socket) != 0:
                return None
            client.sendall(f"{command}\r\n".encode())
            return client.recv(4096).decode().strip()

    def kill(self):
        self.process.kill()
        self.process.wait()


class Program:
    def __init__(self, server, *arguments):
        self.process = subprocess.Popen(
            [os.environ["CUBBY_PROGRAM"], "--socket", server.socket, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def tell(self, command):
        print(command, file=self.process.stdin, flush=True)

    def answer(self):
        return self.process.stdout.readline()

    def ask(self, command):
        self.tell(command)
        return self.answer()

    def finish(self):
        self.process.communicate(timeout=60)
        return self.process.returncode


def rows_from_redis(answer):
    found = re.fullmatch(r"All \d+ rows agree, and (\d+) came from Redis.\n", answer)
    assert found, answer
    return int(found[1])


@pytest.fixture
def server():
    # pytest's own folders can be too long for a socket's name.
    with tempfile.TemporaryDirectory() as folder:
        started = Server(Path(folder))
        yield started
        started.kill()


def test_rows_and_their_state_come_back(server):
    program = Program(server)
    for _ in range(3):
        held, trained = map(int, re.findall(r"(\d+) of (\d+)", program.ask("train"))[0])
        assert held <= 5000 < trained
        assert rows_from_redis(program.ask("check")) == trained - held
    assert program.finish() == 0


@pytest.mark.parametrize("command", ["check", "train"])
def test_a_server_dies_in_a_call_and_starts_again(server, command):
    program = Program(server, "--timeout", "60000")
    program.ask("train")
    held = program.ask("check-held")
    server.process.send_signal(signal.SIGSTOP)
    program.tell(command)
    time.sleep(0.5)
    server.kill()
    assert program.answer().startswith(f"error: Redis at {server.socket}: ")
    assert program.ask("check").startswith("error: ")
    assert program.ask("check-held") == held and rows_from_redis(held) == 0

    server.start()
    assert program.ask("train").startswith("After 40 steps")
    assert rows_from_redis(program.ask("check")) > 0
    assert program.finish() == 0


def test_a_server_that_hangs_times_out(server):
    program = Program(server, "--timeout", "1500")
    program.ask("train")
    server.process.send_signal(signal.SIGSTOP)
    assert "no answer within 1500 ms" in program.ask("check")
    server.process.send_signal(signal.SIGCONT)
    assert rows_from_redis(program.ask("check")) > 0
    assert program.finish() == 0


def test_a_full_server_loses_no_row(server):
    program = Program(server)
    program.ask("train")
    assert server.ask("CONFIG SET maxmemory 1") == "+OK"
    assert "OOM" in program.ask("train")
    assert rows_from_redis(program.ask("check")) > 0
    assert program.finish() == 0


def test_erased_rows_stay_erased_and_other_keys_stay(server):
    assert server.ask("MSET mine:1:7 x m*e:1:5:1:7 x") == "+OK"
    program = Program(server, "--prefix", "m*e")
    program.ask("train")
    erased, expected = map(int, re.findall(r"\d+", program.ask("erase")))
    assert erased == expected > 5000
    assert rows_from_redis(program.ask("check")) > 0
    program.ask("train")
    assert rows_from_redis(program.ask("check")) > 0
    program.ask("clear")
    assert program.ask("check").startswith("All 0 rows")
    assert server.ask("DBSIZE") == ":3"  # With the count of writes.
    assert program.finish() == 0


@pytest.mark.parametrize("steps_before", [0, 1])
def test_a_server_that_may_evict_is_refused(server, steps_before):
    program = Program(server)
    for _ in range(steps_before):
        program.ask("train")
    keys = server.ask("DBSIZE")
    assert server.ask("CONFIG SET maxmemory-policy allkeys-lru") == "+OK"
    assert "maxmemory-policy of 'allkeys-lru'" in program.ask("train")
    assert server.ask("DBSIZE") == keys

    assert server.ask("CONFIG SET maxmemory-policy volatile-lru") == "+OK"
    assert program.ask("train").startswith("After")
    assert program.finish() == 0


@pytest.mark.parametrize("loss", ["emptied", "restarted empty", "restarted from a backup"])
def test_a_server_that_has_lost_rows_is_noticed(server, loss, tmp_path):
    program = Program(server)
    program.ask("train")
    shutil.copytree(server.folder, tmp_path / "backup", ignore=shutil.ignore_patterns("*.sock"))
    program.ask("train")
    if loss == "emptied":
        assert server.ask("FLUSHALL") == "+OK"
    else:
        server.kill()
        shutil.rmtree(server.folder)
        server.folder.mkdir()
        if loss == "restarted from a backup":
            shutil.copytree(tmp_path / "backup", server.folder, dirs_exist_ok=True)
        server.start()
        assert program.ask("train").startswith("error: ")  # The old connection has closed.
    for command in "train", "check", "erase", "train":
        assert "it has lost rows" in program.ask(command)
    assert program.finish() == 1


def test_a_value_of_another_size_is_named(server):
    assert server.ask("SET mine:1:0 short") == "+OK"
    program = Program(server, "--prefix", "mine")
    assert "mine:1:0 has 5 bytes, but a row and its state have 128" in program.ask("train")
    assert program.finish() == 1


def test_a_server_must_be_named(example):
    assert "--socket" in example(status=2)
