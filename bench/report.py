"""Turns the benchmarks' results into the tables of the docs and the README's chart.

usage: report.py RESULTS DOCS_FOLDER

RESULTS is cubby_bench's JSON, in a file named *.json, or what a Python benchmark printed.
"""

import json
import re
import sys
from collections.abc import Callable
from pathlib import Path

from pages import cells_of, markdown, read_blocks, rewrite
from summary import summarise

Case = dict[str, float]
Column = tuple[str, Callable[[Case], str]]
Printed = list[list[str]]
"""The cells of a Markdown table, with its header and its rule."""


def cuco(case: Case, suffix: str = "") -> float:
    return min(case[f"cuco_linear{suffix}"], case[f"cuco_double{suffix}"])


def time(key: str, scale: float = 1) -> Callable[[Case], str]:
    return lambda case: (
        f"{case[key] * scale:.3g}" if case[key] * scale < 999 else f"{case[key] * scale:.0f}"
    )


def rate(key: str) -> Callable[[Case], str]:
    return lambda case: f"{case['items'] / case[key] / 1e6:.3g}"


def nanoseconds(key: str) -> Callable[[Case], str]:
    return lambda case: f"{case[key] / case['items'] * 1e6:.1f}"


def ratio(above: str, below: str) -> Callable[[Case], str]:
    return lambda case: f"{case[above] / case[below]:.2f}"


MAP: list[Column] = [
    ("cubby", rate("cubby")),
    ("cuco, linear", rate("cuco_linear")),
    ("cuco, double hashing", rate("cuco_double")),
    ("Speed-up on the better", lambda case: f"{cuco(case) / case['cubby']:.2f}"),
]
AGAINST_CUCO: list[Column] = [
    ("cubby, ms", time("cubby")),
    ("cuco, ms", lambda case: f"{cuco(case):.3g}"),
    ("Speed-up", lambda case: f"{cuco(case) / case['cubby']:.2f}"),
]
LOOKUP: list[Column] = [*MAP, ("Random reads", rate("limit"))]


OVER_FLOOR: Column = ("Over the floor", ratio("cubby", "limit"))
PLAN_SPEEDUP: Column = ("The plan's speed-up", ratio("cusparse", "plan"))


def against(peer: str, title: str, unit: str = "ms", scale: float = 1) -> list[Column]:
    return [
        (f"cubby, {unit}", time("cubby", scale)),
        (f"{title}, {unit}", time(peer, scale)),
        ("Speed-up", ratio(peer, "cubby")),
    ]


def against_cusparse(unit: str, scale: float) -> list[Column]:
    return against("cusparse", "cuSPARSE", unit, scale)


def beside_short_strings(call: str, title: str) -> list[Column]:
    return [(f"{title}, ms", time(call)), ("Over short strings", ratio(call, f"ordinary_{call}"))]


# Each table's marker in the page, the group of benchmarks that it shows, and its columns.
TABLES: dict[str, tuple[str, list[Column]]] = {
    "insert": ("insert", MAP),
    "hit": ("hit", LOOKUP),
    "miss": ("miss", LOOKUP),
    "erase": ("erase", MAP),
    "graph": (
        "graph",
        [
            ("Replayed, ms", time("cubby")),
            ("Over the uncaptured time", ratio("cubby", "uncaptured")),
        ],
    ),
    "grow": (
        "grow",
        [
            *AGAINST_CUCO,
            ("On cuco, queued", lambda case: f"{cuco(case, '_queued') / case['cubby']:.2f}"),
        ],
    ),
    "sum": (
        "sum",
        [
            *AGAINST_CUCO,
            ("Over reading the rows", ratio("cubby", "limit")),
            ("Floats", time("float")),
            ("From empty", time("growing")),
        ],
    ),
    "retrieve": (
        "retrieve",
        [("ms", time("cubby")), OVER_FLOOR, ("`retrieve_all`, ms", time("all"))],
    ),
    "neighbours": (
        "neighbours",
        [
            *AGAINST_CUCO,
            ("With a mutable view", lambda case: f"{cuco(case) / case['mutable']:.2f}"),
        ],
    ),
    "view_insert": ("view_insert", AGAINST_CUCO),
    "view_calls": (
        "view_calls",
        [
            *((f"{call}, ms", time(call)) for call in ("find", "insert", "sum", "erase")),
            ("Inserting beside erasing, ms", time("cubby")),
        ],
    ),
    "view_update": ("view_update", [("ms", time("cubby"))]),
    "host_map": (
        "host_map",
        [
            ("cubby", nanoseconds("cubby")),
            ("Abseil", nanoseconds("abseil")),
            ("Speed-up", ratio("abseil", "cubby")),
        ],
    ),
    "churn": ("churn", [("Fresh", rate("fresh")), ("After churn", rate("cubby"))]),
    "remap": (
        "remap",
        [
            ("G labels/s", rate("cubby")),
            ("Share of a copy's rate", ratio("limit", "cubby")),
            ("With a `remap_table`", ratio("limit", "prepared")),
        ],
    ),
    "remap_host": (
        "remap_host",
        [
            ("ms", time("cubby")),
            ("Share of the one-way link", ratio("limit", "cubby")),
            ("Share of copying both ways at once", ratio("both_ways", "cubby")),
        ],
    ),
    "geam": (
        "geam",
        [
            *against_cusparse("ms", 1),
            ("Floor, ms", time("limit")),
            OVER_FLOOR,
            ("`geam_async` over the floor", ratio("async", "limit")),
            ("Plan over its floor", ratio("plan", "plan_limit")),
        ],
    ),
    "geam_small": ("geam_small", against_cusparse("µs", 1000)),
    "linear_combination": (
        "linear_combination",
        [
            *against("chained", "Chained `geam`"),
            OVER_FLOOR,
            ("Plan, ms", time("plan")),
            ("Plan over its floor", ratio("plan", "plan_limit")),
        ],
    ),
    "assembly": (
        "assembly",
        [
            ("A run, ms", time("cubby")),
            OVER_FLOOR,
            ("Making the plan, ms", time("analysis")),
            ("`from_triplets`, ms", time("from_triplets")),
        ],
    ),
    "spmv": ("spmv", [*against_cusparse("ms", 1), PLAN_SPEEDUP]),
    "spmv_small": ("spmv_small", [*against_cusparse("µs", 1000), PLAN_SPEEDUP]),
    "spmm": ("spmm", [*against_cusparse("ms", 1), OVER_FLOOR]),
    "spgemm": (
        "spgemm",
        [*against_cusparse("ms", 1), ("Scratch", time("scratch")), ("Plan, ms", time("plan"))],
    ),
    "spgemm_small": (
        "spgemm_small",
        [*against_cusparse("µs", 1000), ("Plan, µs", time("plan", 1000))],
    ),
    "transpose": (
        "transpose",
        [*against_cusparse("ms", 1), OVER_FLOOR, ("A + A', ms", time("sum"))],
    ),
    "transpose_small": (
        "transpose_small",
        [*against_cusparse("µs", 1000), ("A + A', µs", time("sum", 1000))],
    ),
    "join": ("join", [*against("peer", "cuco"), ("Probing alone, ms", time("probe"))]),
    "join_columns": ("join_columns", [("ms", time("cubby")), ("G rows/s", rate("cubby"))]),
    "group_by": (
        "group_by",
        [
            *against("peer", "CUB"),
            ("Over reading the input", ratio("cubby", "limit")),
            ("`reproducible`, ms", time("reproducible")),
        ],
    ),
    "key_index": (
        "key_index",
        [
            *against("peer", "CUB"),
            ("From empty, ms", time("growing")),
            ("`first_appearance`, ms", time("in_order")),
        ],
    ),
    "strings": (
        "strings",
        [
            ("Strings, ms", time("cubby")),
            ("8-byte keys, ms", time("numbers")),
            ("Ratio", ratio("cubby", "numbers")),
        ],
    ),
    "strings_long": (
        "strings_long",
        [
            *beside_short_strings("cubby", "Insert"),
            *beside_short_strings("lookup", "Lookup"),
            *beside_short_strings("join", "Join"),
            *beside_short_strings("group_by", "`group_by`"),
        ],
    ),
    "read": (
        "read",
        [
            ("cubby, ms", time("cubby")),
            ("SciPy, ms", time("scipy")),
            ("Speed-up", ratio("scipy", "cubby")),
        ],
    ),
    "transfer": (
        "transfer",
        [
            ("cubby, µs", time("cubby", 1000)),
            ("Count, then columns, µs", time("two_trips", 1000)),
            ("Speed-up", ratio("two_trips", "cubby")),
            ("Share of one pinned copy's rate", ratio("limit", "cubby")),
        ],
    ),
    "event": (
        "event",
        [
            ("A graph, µs", time("cubby", 1000)),
            ("By hand after a graph, µs", time("by_hand_replayed", 1000)),
            ("Speed-up", ratio("by_hand_replayed", "cubby")),
            ("Separate calls, µs", time("calls", 1000)),
            ("By hand after those, µs", time("by_hand", 1000)),
            ("Issuing those, µs", time("issue", 1000)),
        ],
    ),
    "reorder": (
        "reorder",
        [
            ("`sort_by`, µs", time("cubby", 1000)),
            ("Replayed from a graph, µs", time("replayed", 1000)),
            ("`filter`, µs", time("filter", 1000)),
            ("An empty kernel, µs", time("limit", 1000)),
        ],
    ),
    "solve": (
        "solve",
        [*against("cpu", "CPU threads"), ("Steps a member", time("steps"))],
    ),
    "view": (
        "view",
        [("View, µs", time("cubby", 1000)), ("Restrict pointers, µs", time("limit", 1000))],
    ),
    "model": (
        "model",
        [
            ("GPU, µs", time("cubby", 1000)),
            ("Floor, µs", time("limit", 1000)),
            OVER_FLOOR,
            ("CPU threads, µs", time("cpu", 1000)),
        ],
    ),
    "scale": (
        "scale",
        [
            ("ms", time("usual")),
            ("Ten times the size, ms", time("cubby")),
            ("Growth in time", ratio("cubby", "usual")),
            ("Growth in memory", ratio("bytes", "usual_bytes")),
        ],
    ),
    "owners": ("owners", [("ms", time("cubby")), ("Over a copy's time", ratio("cubby", "limit"))]),
    "embedding": (
        "embedding",
        [
            ("cubby, µs", time("cubby", 1000)),
            ("Direct, µs", time("direct", 1000)),
            ("Speed-up", ratio("direct", "cubby")),
        ],
    ),
    "embedding_one_thread": (
        "embedding_one_thread",
        [(f"{count:,} keys", time(str(count))) for count in (1 << 10, 1 << 18, 1 << 21)],
    ),
    "embedding_pooled": (
        "embedding_pooled",
        [("ms", time("cubby")), ("Over an unpooled lookup", ratio("cubby", "unpooled"))],
    ),
    "embedding_beside_write": (
        "embedding_beside_write",
        [("µs", time("cubby", 1000)), ("Over a lookup alone", ratio("cubby", "alone"))],
    ),
    "embedding_step": (
        "embedding_step",
        [("Step, µs", time("cubby", 1000)), ("Over the lookup", ratio("cubby", "lookup"))],
    ),
    "embedding_training": (
        "embedding_training",
        [
            ("Step, ms", time("cubby")),
            ("Its forward pass", time("forward")),
            ("Replayed", time("graph")),
            ("With a plain step", time("plain")),
            ("Summed and measured first", time("clipped")),
            ("All ids new, over a step", ratio("all_new", "cubby")),
            ("Beside a prefetch", time("prefetched")),
            ("Hit rate, %", time("hit_rate", 100)),
        ],
    ),
    "embedding_first_write": (
        "embedding_first_write",
        [
            ("Slowest lookup, ms", time("cubby")),
            ("A lookup alone, ms", time("alone")),
            ("The write, ms", time("write")),
        ],
    ),
    "embedding_hits": (
        "embedding_hits",
        [
            ("cubby, µs", time("cubby", 1000)),
            ("Share of a plain gather's rate", ratio("limit", "cubby")),
        ],
    ),
    "embedding_warm": (
        "embedding_warm",
        [
            ("Hit rate, %", time("hit_rate", 100)),
            ("Ideal, %", time("ideal", 100)),
            ("CPU threads", time("threads")),
            ("Rows on the GPU, MB", time("cache_bytes", 1e-6)),
            ("Index, MB", time("index_bytes", 1e-6)),
        ],
    ),
}

# Each table's marker in the page, and its title in the output of python_relational.py.
PYTHON_TABLES = {
    "python_db_benchmark": "db-benchmark's group-bys",
    "python_group_by": "Other group-bys",
    "python_order_statistics": "Medians and distinct counts",
    "python_join": "Joins",
    "python_strings": "String keys",
    "python_host": "In host memory",
    "python_slow_inputs": "Slow inputs",
}


def cell(show: Callable[[Case], str], case: Case) -> str:
    try:
        return show(case)
    except KeyError:
        return ""


def table(cases: dict[str, Case], group: str, columns: list[Column]) -> str:
    rows = []
    for name, case in cases.items():
        if name.startswith(f"{group}/"):
            label = name.removeprefix(f"{group}/").replace("/", "; ")
            rows.append([label, *(cell(show, case) for _, show in columns)])
    return markdown(["Case", *(title for title, _ in columns)], rows)


def sweep_table(cases: dict[str, Case]) -> str:
    worst: dict[str, Case] = {}
    for name, case in cases.items():
        if found := re.fullmatch("sweep/(.+)/(.+)/.+", name):
            row = worst.setdefault(f"worst/{found[1]}", {})
            row[found[2]] = max(row.get(found[2], 0), case["ratio"])
    operations = dict.fromkeys(operation for row in worst.values() for operation in row)
    return table(worst, "worst", [(name, time(name)) for name in operations])


def printed_tables(output: str, title: str) -> list[Printed]:
    """Those with this title, which come one for each size, from the largest down."""
    found = re.findall(rf"^\| {re.escape(title)}.*\n(?:\|.*\n?)+", output, re.MULTILINE)
    return [cells_of(each) for each in found]


def row_count(printed: Printed) -> str:
    return printed[0][0].split(" rows")[0].split()[-1]


def merged_table(sizes: list[Printed]) -> str:
    """The times at the largest size, and the ratio at each size."""
    (header, _, *rows), *smaller = sizes
    titles = [f"{side}, ms" for side in header[1:-1]]
    titles.append(f"Speed-up at {row_count(sizes[0])} rows" if smaller else "Ratio")
    for each in smaller:
        titles.append(f"At {row_count(each)}")
        rows = [[*row, other[-1]] for row, other in zip(rows, each[2:], strict=True)]
    return markdown(["Case", *titles], rows)


def report_python(output: str, docs: Path) -> None:
    if "FAILED" in output:
        sys.exit("Some cases failed, so nothing was written.")
    blocks = {
        marker: merged_table(sizes)
        for marker, title in PYTHON_TABLES.items()
        if (sizes := printed_tables(output, title))
    }
    # Any other table replaces the one that has its first heading.
    for marker, text in read_blocks(docs / "benchmarks.md").items():
        if marker not in TABLES and marker not in PYTHON_TABLES and text.startswith("|"):
            for header, _, *rows in printed_tables(output, cells_of(text)[0][0] + " |"):
                if rows:
                    blocks[marker] = markdown(header, rows)
    if not blocks:
        sys.exit("The file has none of the docs' tables, so nothing was written.")
    rewrite(docs, blocks)


def report_cpp(results_path: Path, docs: Path) -> None:
    results = json.loads(results_path.read_text())
    failed = [run["name"] for run in results["benchmarks"] if run.get("error_occurred")]
    if failed:
        sys.exit(f"These benchmarks failed, so nothing was written: {failed}")
    cases = {run["name"].split("/iterations:")[0]: run for run in results["benchmarks"]}
    context = results["context"]

    groups = {name.split("/")[0] for name in cases}
    blocks = {
        marker: table(cases, group, columns)
        for marker, (group, columns) in TABLES.items()
        if group in groups
    }
    if "sweep" in groups:
        blocks["sweep"] = sweep_table(cases)
    gpu, cuda, cores = (context[key] for key in ("gpu", "cuda", "cores"))
    blocks["machine"] = f"Measured on an {gpu} with CUDA {cuda} and {cores} CPU cores."
    rewrite(docs, blocks)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    results_file, docs_folder = Path(sys.argv[1]), Path(sys.argv[2]).resolve()
    if results_file.suffix == ".json":
        report_cpp(results_file, docs_folder)
    else:
        report_python(results_file.read_text(), docs_folder)
    summarise(docs_folder)
