"""Checks that every include runs downward, and that each detail header names its job."""

import argparse
import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# The other parts that a part may use. Every part may use core.
USES = {"relational": {"hash"}, "embedding": {"hash"}, "sharded": {"hash"}, "model": {"sparse"}}

# Each part's layers, from the bottom up. A name is a header of detail/, a folder there if it ends
# in a slash, or a public header if it starts with a caret. The other public headers are on top.
LAYERS = {
    "core": """device/ tuning stream_ref ^error ^space device_iterator ^span ^iterator_range
        ^memory_resource runtime/ ^resource ^buffer ^transfer memory/ parallel/ io/""",
    "hash": """key_traits operators ^functional ^missing tuning table/ combining_queue combine
        table_ref table_layout block_index bulk/ bulk_calls cardinality table_owner container/
        remap/""",
    "relational": """trivial_tuple string_bytes ^keys ^columns ^any_column ^aggregates
        ^groups ^row_pairs tuning keys/ index/ group/ join/""",
    "sparse": """arithmetic ^view ^error ^matrix_market_format tuning scalar scalar_argument arrays
        pattern error_flag entries validate fast_path row_starts segmented_sum transpose/ merge/
        terms/ spmv/ assembly/ product/ market/ plan_scratch dispatch/""",
    "soa": """field_traits ^layout tuning row_counters storage append ^view storage_of even_share
        batched_copy transfer struct_copy gather/ sort/ export/ row_operation segment_finder""",
    "embedding": """^pooling bag_spec random ^bags ^chunk ^initializer ^optimizer ^reports
        ^strided_rows tuning arguments rows/ tiers/ lookup/ write/ train/ engine batch_lookup
        staged_batch settings training operations""",
    "model": """^dimensions ^dual ^functions ^solve_status ^solution tuning traits symbols module
        workspace call_sequences matrix_values coloring batch_kernels batch_engine name_lookup
        solve/""",
    "sharded": """^exchange tuning mpi_exchange nccl_exchange rank_group partitioner rounds
        operations map_impl""",
}

# What NVRTC reads has no host runtime, so it may include only its like.
DEVICE_CODE = (
    "core/detail/device/",
    "hash/detail/table/",
    "hash/detail/table_ref.cuh",
    "hash/detail/combine.cuh",
    "hash/detail/combining_queue.cuh",
    "hash/detail/key_traits.cuh",
    "hash/detail/operators.cuh",
)
DEVICE_HEADERS = (*DEVICE_CODE, "core/space.cuh", "hash/functional.cuh")


def part_of(header: str) -> str:
    """The header `hash_map.cuh` gathers the folder `hash`, and the others that of their name."""
    return header.split("/")[0].removesuffix(".cuh").removesuffix("_map")


def layer_of(header: str) -> int | None:
    """None for a detail header that LAYERS lacks."""
    layers = LAYERS[part_of(header)].split()
    match header.removesuffix(".cuh").split("/"):
        case [_]:
            return len(layers) + 1
        case [_, public]:
            return layers.index(f"^{public}") if f"^{public}" in layers else len(layers)
        case [_, "detail", first, *rest]:
            name = f"{first}/" if rest else first
            return layers.index(name) if name in layers else None
    return None


def objection(header: str, included: str, texts: dict[str, str]) -> str | None:
    """Why `header` may not include `included`, if it may not."""
    part, other = part_of(header), part_of(included)
    if part == "cubby" or other == "version":
        return None
    if header.startswith(DEVICE_CODE) and not included.startswith(DEVICE_HEADERS):
        return "device code cannot use the host runtime"
    if part == other:
        return "that runs upward" if (layer_of(included) or 0) > (layer_of(header) or 0) else None
    if other == "core":
        return None
    if other not in USES.get(part, ()):
        return f"{part} does not use {other}"
    if "/detail/" in included and not texts[included].startswith("// Interface:"):
        return f"that is not one of {other}'s interfaces"
    return None


def header_faults(folder: Path) -> Iterator[str]:
    texts = {
        path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*.cuh")
    }
    includes = {
        header: re.findall(r"^#include <cubby/(.+)>", text, re.MULTILINE)
        for header, text in sorted(texts.items())
    }
    for header, its_includes in includes.items():
        if "/detail/" in header and not texts[header].startswith("// "):
            yield f"{header} does not open with a line on its job"
        if "/detail/" in header and layer_of(header) is None:
            yield f"{header} has no place in LAYERS"
            continue
        for included in its_includes:
            if reason := objection(header, included, texts):
                yield f"{header} includes {included}: {reason}"
    try:
        graphlib.TopologicalSorter(includes).prepare()
    except graphlib.CycleError as cycle:
        yield f"these include each other: {', '.join(cycle.args[1])}"


def user_faults(root: Path) -> Iterator[str]:
    for path in sorted([*root.glob("bindings/**/*.[ch]*"), *root.glob("examples/**/*.[ch]*")]):
        if path.suffix in (".cu", ".cuh", ".cpp", ".hpp") and re.search(
            r"cubby::detail|<cubby/.*/detail/", path.read_text()
        ):
            yield f"{path.relative_to(root)} uses a private name of cubby's"


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=ROOT, help="the project's folder")
    root = parser.parse_args().root
    return "\n".join([*header_faults(root / "include/cubby"), *user_faults(root)]) or None


if __name__ == "__main__":
    sys.exit(main())
