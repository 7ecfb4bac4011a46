"""Turns cubby_bench's JSON into the tables of the docs and the README's chart.

usage: report.py RESULTS.json DOCS_FOLDER
"""

import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean

Case = dict[str, float]
Column = tuple[str, Callable[[Case], str]]

NOT_IN_MEAN = ("99%", "7-point", "27-point", "R-MAT")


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


def against(peer: str, title: str, unit: str = "ms", scale: float = 1) -> list[Column]:
    return [
        (f"cubby, {unit}", time("cubby", scale)),
        (f"{title}, {unit}", time(peer, scale)),
        ("Speed-up", ratio(peer, "cubby")),
    ]


def against_cusparse(unit: str, scale: float) -> list[Column]:
    return against("cusparse", "cuSPARSE", unit, scale)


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
            ("With no scratch reserved", ratio("no_scratch", "uncaptured")),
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
    "spmv": ("spmv", against_cusparse("ms", 1)),
    "spmv_small": ("spmv_small", against_cusparse("µs", 1000)),
    "transpose": (
        "transpose",
        [*against_cusparse("ms", 1), OVER_FLOOR, ("A + A', ms", time("sum"))],
    ),
    "transpose_small": (
        "transpose_small",
        [*against_cusparse("µs", 1000), ("A + A', µs", time("sum", 1000))],
    ),
    "join": ("join", [*against("peer", "cuco"), ("Probing alone, ms", time("probe"))]),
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
            ("Cache, MB", time("cache_bytes", 1e-6)),
            ("Index, MB", time("index_bytes", 1e-6)),
        ],
    ),
}


def cell(show: Callable[[Case], str], case: Case) -> str:
    try:
        return show(case)
    except KeyError:
        return ""


def table(cases: dict[str, Case], group: str, columns: list[Column]) -> str:
    rows = [["Case", *(title for title, _ in columns)], ["---", *["---:"] * len(columns)]]
    for name, case in cases.items():
        if name.startswith(f"{group}/"):
            label = name.removeprefix(f"{group}/").replace("/", "; ")
            rows.append([label, *(cell(show, case) for _, show in columns)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def sweep_table(cases: dict[str, Case]) -> str:
    worst: dict[str, Case] = {}
    for name, case in cases.items():
        if found := re.fullmatch("sweep/(.+)/(.+)/.+", name):
            row = worst.setdefault(f"worst/{found[1]}", {})
            row[found[2]] = max(row.get(found[2], 0), case["ratio"])
    operations = dict.fromkeys(operation for row in worst.values() for operation in row)
    return table(worst, "worst", [(name, time(name)) for name in operations])


def mean_geam_speedup(cases: dict[str, Case]) -> float:
    return geometric_mean(
        case["cusparse"] / case["cubby"]
        for name, case in cases.items()
        if re.fullmatch("geam/.*/double", name) and not name[5:].startswith(NOT_IN_MEAN)
    )


def headlines(cases: dict[str, Case]) -> dict[str, float]:
    bars = {}
    for title, name in [
        ("Insert, load 0.5", "insert/4-byte pairs, load 0.5"),
        ("Hit lookup, load 0.5", "hit/4-byte pairs, load 0.5"),
        ("Miss lookup, load 0.9", "miss/4-byte pairs, load 0.9"),
    ]:
        if "cuco_linear" in cases[name]:
            bars[f"{title} (cuCollections)"] = cuco(cases[name]) / cases[name]["cubby"]
    for title, name in [
        ("Join on unique keys (cuCollections)", "join/4-byte keys, unique"),
        ("Group-by, a million groups (CUB)", "group_by/4-byte keys, 1000000 groups"),
        ("Dense ids, 10 million keys (CUB)", "key_index/4-byte keys, 10000000 distinct"),
    ]:
        if "peer" in cases[name]:
            bars[title] = cases[name]["peer"] / cases[name]["cubby"]
    band = cases["geam/band of 27, twice/double"]
    bars["geam, its closest large shape (cuSPARSE)"] = band["cusparse"] / band["cubby"]
    bars["geam, mean of seven shapes (cuSPARSE)"] = mean_geam_speedup(cases)
    terms = cases["linear_combination/random, 16 a row/16 terms"]
    bars["A sum of 16 matrices (chained geam)"] = terms["chained"] / terms["cubby"]
    rows = cases["transfer/20000 live rows"]
    bars["20,000 rows to the host (count, then copy)"] = rows["two_trips"] / rows["cubby"]
    for rows_name in "128-byte rows, 1% cache", "512-byte rows, 10% cache":
        batch = cases[f"embedding/{rows_name}/2097152 keys"]
        bars[f"Embeddings, {rows_name} (direct reads)"] = batch["direct"] / batch["cubby"]
    return bars


def draw_chart(bars: dict[str, float], gpu: str, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "cubby"})
    figure = Figure(figsize=(8, 0.32 * len(bars) + 0.9), layout="constrained")
    axes = figure.subplots()
    speedups = list(bars.values())
    drawn = axes.barh(list(bars), [speedup - 1 for speedup in speedups], left=1, color="#2a7f62")
    axes.bar_label(drawn, [f"{speedup:.1f}x" for speedup in speedups], padding=4)
    axes.set(xscale="log", xlim=(1, 45), xlabel=f"Speed-up on the peer in brackets\n{gpu}")
    axes.set_xticks([1, 2, 5, 10, 20], ["1x", "2x", "5x", "10x", "20x"])
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    # The margin leaves room for a viewer's wider font.
    figure.savefig(path, metadata={"Date": None}, bbox_inches="tight", pad_inches=0.3)


def main(results_path: Path, docs: Path) -> None:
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
    if "geam" in groups:
        mean = mean_geam_speedup(cases)
        blocks["geam_mean"] = f"Geometric mean speed-up, first seven shapes, double: {mean:.1f}."
    for page in docs / "performance.md", docs / "reliability.md":
        page.write_text(
            re.sub(
                r"<!-- (\w+) -->\n.*?<!-- end -->",
                lambda found: (
                    f"<!-- {found[1]} -->\n{blocks[found[1]]}\n<!-- end -->"
                    if found[1] in blocks
                    else found[0]
                ),
                page.read_text(),
                flags=re.DOTALL,
            )
        )
    if {"insert", "join", "geam", "linear_combination", "transfer", "embedding"} <= groups:
        draw_chart(headlines(cases), gpu, docs / "speedups.svg")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
