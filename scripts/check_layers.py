"""Checks that the headers' includes run one way, and that each detail header names its job."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent / "include" / "cubby"

# The other parts that a part may use. Every part may use core.
USES = {"relational": {"hash"}, "embedding": {"hash"}, "sharded": {"hash"}, "model": {"sparse"}}

# The folders of a part's detail, from the bottom up. A folder may include those before it.
LAYERS = {
    "core": ["device", "runtime", "parallel", "io"],
    "hash": ["table", "bulk", "container", "remap"],
    "relational": ["keys", "index", "group", "join"],
    "sparse": ["transpose", "merge", "terms", "spmv", "assembly", "market", "dispatch"],
    "soa": ["gather", "sort", "export"],
    "embedding": ["cache", "host", "write", "lookup", "pool", "train"],
    "model": ["solve"],
}

# The folders that NVRTC reads, and all that they may include.
DEVICE_FOLDERS = (
    "core/detail/device/",
    "hash/detail/table/",
    "hash/detail/table_ref.cuh",
    "hash/detail/combine.cuh",
)
DEVICE_HEADERS = (*DEVICE_FOLDERS, "core/space.cuh", "hash/functional.cuh")


def layer_of(header: str) -> int | None:
    steps = header.split("/")
    return LAYERS[steps[0]].index(steps[2]) if len(steps) == 4 else None


def is_interface(header: str) -> bool:
    opening = (ROOT / header).read_text()
    return header.endswith("/exported.cuh") or opening.startswith("// Interface:")


def objection(header: str, included: str) -> str | None:
    """Why `header` may not include `included`, if it may not."""
    part, other = header.split("/")[0], included.split("/")[0]
    if header.startswith(DEVICE_FOLDERS) and not included.startswith(DEVICE_HEADERS):
        return "device code cannot use the host runtime"
    if part == other:
        own, theirs = layer_of(header), layer_of(included)
        return "that layer is higher" if own is not None and theirs and theirs > own else None
    if other in ("core", "version.cuh"):
        return None
    if other not in USES.get(part, ()):
        return f"{part} does not use {other}"
    if "/detail/" in included and not is_interface(included):
        return f"that is not one of {other}'s interfaces"
    return None


def faults() -> Iterator[str]:
    for path in sorted(ROOT.glob("*/**/*.cuh")):
        header, text = path.relative_to(ROOT).as_posix(), path.read_text()
        if "/detail/" in header and not text.startswith("// "):
            yield f"{header} does not open with a line on its job"
        for included in re.findall(r"^#include <cubby/(.+)>", text, re.MULTILINE):
            if reason := objection(header, included):
                yield f"{header} includes {included}: {reason}"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
