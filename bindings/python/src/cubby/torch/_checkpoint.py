"""A table as a folder of safetensors chunks, and the index that makes them one checkpoint."""

import fcntl
import json
import os
import re
import secrets
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from .. import _stored
from ._table import Table

_INDEX = "index.json"
# The files of one save share a random name, so that they replace none of the last one's.
_OWN_FILE = re.compile(r"cubby-[0-9a-f]{16}-(\d+\.safetensors|index\.json)")


@contextmanager
def locked(folder: Path, kind: int) -> Iterator[int]:
    """A save must not remove the files of another save, or those that are being loaded."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, kind)
        yield descriptor
    finally:
        os.close(descriptor)


def _write(path: Path, contents: bytes) -> None:
    with path.open("xb") as file:
        file.write(contents)
        file.flush()
        os.fsync(file.fileno())


def _remove_unlisted(folder: Path) -> None:
    listed = (
        {each["file"] for each in read_index(folder)["chunks"]}
        if (folder / _INDEX).exists()
        else set()
    )
    for path in folder.iterdir():
        if _OWN_FILE.fullmatch(path.name) and path.name not in listed:
            path.unlink()


def save(table: Table, folder: Path, chunk_bytes: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    stem = f"cubby-{secrets.token_hex(8)}"
    chunks: list[dict[str, Any]] = []

    def write_chunk(chunk: dict[str, Tensor]) -> None:
        name, contents = f"{stem}-{len(chunks):05}.safetensors", safetensors.torch.save(chunk)
        _write(folder / name, contents)
        chunks.append({"file": name, "bytes": len(contents), "crc32": zlib.crc32(contents)})

    with locked(folder, fcntl.LOCK_EX) as descriptor:
        # This refuses to replace an index.json of some other program.
        _remove_unlisted(folder)
        try:
            index = {**table.header(table.export(write_chunk, chunk_bytes)), "chunks": chunks}
            _write(folder / f"{stem}-{_INDEX}", json.dumps(index, indent=1).encode())
            os.fsync(descriptor)
            os.replace(folder / f"{stem}-{_INDEX}", folder / _INDEX)
            os.fsync(descriptor)
        finally:
            _remove_unlisted(folder)


def read_index(folder: Path) -> dict[str, Any]:
    path = folder / _INDEX
    try:
        index: dict[str, Any] = json.loads(path.read_bytes())
        version = index["version"]
        is_valid = version != _stored.VERSION or (
            index["chunks"]
            and all(
                _OWN_FILE.fullmatch(each["file"]) and each["bytes"] >= 0 and each["crc32"] >= 0
                for each in index["chunks"]
            )
        )
    except (ValueError, LookupError, TypeError):
        is_valid = False
    if not is_valid:
        raise ValueError(f"{path} is damaged, or is not the index of a cubby checkpoint")
    _stored.check_version(version)
    return index


def read_chunks(table: Table, folder: Path, index: dict[str, Any]) -> Iterator[dict[str, Tensor]]:
    for each in index["chunks"]:
        path = folder / each["file"]
        contents = path.read_bytes()
        if len(contents) != each["bytes"]:
            raise ValueError(
                f"{path} has {len(contents)} bytes, but was saved with {each['bytes']}"
            )
        if zlib.crc32(contents) != each["crc32"]:
            raise ValueError(f"{path} is damaged: its checksum has changed")
        chunk = safetensors.torch.load(contents)
        table.check_chunk(chunk, f"in {path}, ")
        yield chunk
