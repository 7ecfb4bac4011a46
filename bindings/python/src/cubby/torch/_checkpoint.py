"""Tables as a folder of safetensors chunks, and the index that makes them one checkpoint.

A lock on the folder may not reach other hosts, so saves are safe without it. The files of a save
share a random stem, and its first file is the one that it will rename to the index. Whoever removes
that file knows that the save can no longer end, and may then remove its chunks.
"""

import fcntl
import json
import os
import re
import secrets
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import safetensors.torch

from . import _format
from ._shards import ShardedStore
from ._store import Chunk, Store
from ._trainer import Trainer

T = TypeVar("T")

_INDEX = "index.json"
_OWN_FILE = re.compile(r"(cubby-[0-9a-f]{16})-(?:(?:\d+-)?(\d+)\.safetensors|index\.json)")


def save(store: Store, folder: Path, chunk_bytes: int) -> None:
    with ExitStack() as lock:
        with store.together():
            if store.rank == 0:
                folder.mkdir(parents=True, exist_ok=True)
                lock.enter_context(_locked(folder, fcntl.LOCK_EX))
                _listed_stems(folder)  # This refuses to replace another program's index.json.
        while not _try_to_save(store, folder, chunk_bytes):
            pass


def load(trainer: Trainer, folder: Path, serves: bool) -> None:
    store_rank, ranks = trainer.store.rank, trainer.store.ranks
    with ExitStack() as lock:
        with trainer.store.together():
            lock.enter_context(_locked(folder, fcntl.LOCK_SH))
            index = _read_index(folder)
            _check_whole(folder, index)
        if len({each["chunks"][0]["file"] for each in _gather(trainer.store, index)}) != 1:
            raise ValueError(f"the ranks have found different checkpoints in {folder}")
        has_own_chunks = index["ranks"] == ranks
        chunks = (
            (each["table"], f"in {folder / each['file']}, ", _read_chunk(folder, each))
            for each in index["chunks"]
            if not has_own_chunks or each["rank"] == store_rank
        )
        sizes: Counter[str] = Counter()
        for each in index["chunks"]:
            sizes[each["table"]] += each["rows"]
        shares = {name: -(-rows // ranks) for name, rows in sizes.items()}
        _format.restore(trainer, index, chunks, shares, serves)


def _gather(store: Store, own: T) -> list[T]:
    return store.group.gather_objects(own) if isinstance(store, ShardedStore) else [own]


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _locked(folder: Path, kind: int) -> Iterator[None]:
    """Has this host's saves and loads take turns."""
    with _opened(folder) as descriptor:
        fcntl.flock(descriptor, kind)
        yield


def _write(path: Path, mode: str, contents: bytes) -> None:
    with path.open(mode) as file:
        file.write(contents)
        file.flush()
        os.fsync(file.fileno())


def _try_to_save(store: Store, folder: Path, chunk_bytes: int) -> bool:
    """Returns False if another save has ended meanwhile, and has removed this one's files."""
    stem = _gather(store, f"cubby-{secrets.token_hex(8)}")[0]
    chunks: list[dict[str, Any]] = []

    def write_chunk(table: int, chunk: Chunk) -> None:
        name = f"{stem}-{store.rank}-{len(chunks):05}.safetensors"
        contents = safetensors.torch.save(dict(chunk))
        _write(folder / name, "xb", contents)
        where = {"file": name, "table": store.settings.tables[table].name, "rank": store.rank}
        chunks.append(
            where
            | {"rows": len(chunk["keys"]), "bytes": len(contents), "crc32": zlib.crc32(contents)}
        )

    has_ended = False
    try:
        with store.together():
            if store.rank == 0:
                _write(folder / f"{stem}-{_INDEX}", "xb", b"")
        with store.together():
            steps = store.export(write_chunk, chunk_bytes)
        listed = [each for part in _gather(store, chunks) for each in part]
        index = {"ranks": store.ranks, "chunk_count": len(listed), "chunks": listed}
        with store.together():
            if store.rank == 0:
                has_ended = _commit(folder, stem, _format.header_of(store, steps) | index)
    finally:
        if store.rank == 0 and folder.is_dir():
            _remove_unlisted(folder, _stems_in(folder) if has_ended else {stem})
    return _gather(store, has_ended)[0]


def _commit(folder: Path, stem: str, index: dict[str, Any]) -> bool:
    pending = folder / f"{stem}-{_INDEX}"
    with _opened(folder) as descriptor:
        present = set(os.listdir(descriptor))
        try:
            _write(pending, "r+b", json.dumps(index, indent=1).encode())
            if missing := [each for each in index["chunks"] if each["file"] not in present]:
                raise ValueError(
                    f"what rank {missing[0]['rank']} has written is not in {folder} for rank 0; "
                    "every rank must save to one shared folder"
                )
            os.fsync(descriptor)
            os.replace(pending, folder / _INDEX)
        except FileNotFoundError:
            return False
        os.fsync(descriptor)
    return True


def _stem_of(name: str) -> str | None:
    match = _OWN_FILE.fullmatch(name)
    return match[1] if match else None


def _stems_in(folder: Path) -> set[str]:
    return {stem for name in os.listdir(folder) if (stem := _stem_of(name))}


def _listed_stems(folder: Path) -> set[str | None]:
    if not (folder / _INDEX).exists():
        return set()
    return {_stem_of(each["file"]) for each in _read_index(folder)["chunks"]}


def _remove_unlisted(folder: Path, stems: set[str]) -> None:
    for stem in stems:
        (folder / f"{stem}-{_INDEX}").unlink(missing_ok=True)
    unlisted = stems - _listed_stems(folder)
    for path in folder.iterdir():
        if _stem_of(path.name) in unlisted:
            path.unlink(missing_ok=True)


def _read_index(folder: Path) -> dict[str, Any]:
    path = folder / _INDEX
    damaged = ValueError(f"{path} is damaged, or is not the index of a cubby checkpoint")
    try:
        saved = json.loads(path.read_bytes())
        version = saved["version"]
    except (ValueError, LookupError, TypeError):
        raise damaged from None
    index = dict(_format.upgraded(saved))
    try:
        if version == 1:
            index["chunks"] = [
                {**each, "table": "", "rank": 0, "rows": 0} for each in index["chunks"]
            ]
            index |= {"ranks": 1, "chunk_count": None}
        is_valid = index["chunks"] and all(
            _stem_of(each["file"])
            and each["table"] in index["tables"]
            and each["rank"] in range(index["ranks"])
            and each["rows"] in range(each["bytes"])
            and each["crc32"] >= 0
            for each in index["chunks"]
        )
    except (LookupError, TypeError):
        raise damaged from None
    if not is_valid:
        raise damaged
    return index


def _check_whole(folder: Path, index: dict[str, Any]) -> None:
    """An index of format 1 has no count, but its chunks are numbered, and share a stem."""
    names = {each["file"] for each in index["chunks"]}
    expected = index.get("chunk_count", 0)
    if expected is None:
        stem = _stem_of(min(names))
        numbers = [
            int(match[2])
            for name in {*names, *os.listdir(folder)}
            if (match := _OWN_FILE.fullmatch(name)) and match[1] == stem and match[2]
        ]
        expected = max(numbers, default=0) + 1
    if not len(names) == len(index["chunks"]) == expected:
        raise ValueError(f"{folder / _INDEX} lists {len(names)} of the {expected} chunks")


def _read_chunk(folder: Path, listed: dict[str, Any]) -> Chunk:
    path = folder / listed["file"]
    try:
        contents = path.read_bytes()
    except FileNotFoundError:
        raise ValueError(f"{path} is missing") from None
    if len(contents) != listed["bytes"]:
        raise ValueError(f"{path} has {len(contents)} bytes, but was saved with {listed['bytes']}")
    if zlib.crc32(contents) != listed["crc32"]:
        raise ValueError(f"{path} is damaged: its checksum has changed")
    return safetensors.torch.load(contents)
