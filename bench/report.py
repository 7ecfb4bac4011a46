"""Turns the benchmarks' results into the tables of the docs and the README's figures.

usage: report.py RESULTS DOCS_FOLDER

RESULTS is cubby_bench's JSON, in a file named *.json, or the output of python_relational.py.
"""

import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean

Case = dict[str, float]
Column = tuple[str, Callable[[Case], str]]
Printed = list[list[str]]
"""The cells of a Markdown table, with its header and its rule."""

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


def markdown(header: list[str], rows: list[list[str]]) -> str:
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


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
    ids = cases["key_index/4-byte keys, 10000000 distinct"]
    bars["Dense ids, 10 million keys (CUB)"] = ids["peer"] / ids["cubby"]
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


def rewrite(docs: Path, blocks: dict[str, str]) -> None:
    for page in docs / "performance.md", docs / "reliability.md", docs.parent / "README.md":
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


def printed_tables(output: str, title: str) -> list[Printed]:
    """Those with this title, which come one for each size, from the largest down."""
    found = re.findall(rf"^\| {re.escape(title)}.*\n(?:\|.*\n?)+", output, re.MULTILINE)
    return [[line[2:-2].split(" | ") for line in each.splitlines()] for each in found]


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


def python_headline(tables: dict[str, list[Printed]]) -> str:
    def spread(*markers: str) -> str:
        ratios = [float(row[-1]) for each in markers for row in tables[each][0][2:]]
        return f"{min(ratios):.1f} to {max(ratios):.1f}"

    rows = [
        [
            "Six of db-benchmark's group-bys, geometric mean",
            f"{float(tables['python_db_benchmark'][0][-1][-1]):.1f}",
        ],
        ["Group-bys, worst to best", spread("python_db_benchmark", "python_group_by")],
        ["Medians and distinct counts", spread("python_order_statistics")],
        ["Joins and `isin`", spread("python_join")],
    ]
    size = row_count(tables["python_join"][0])
    return markdown([f"From Python, {size} rows", "Speed-up on cuDF"], rows)


def report_python(output: str, docs: Path) -> None:
    if "FAILED" in output:
        sys.exit("Some cases failed, so nothing was written.")
    tables = {
        marker: sizes
        for marker, title in PYTHON_TABLES.items()
        if (sizes := printed_tables(output, title))
    }
    if not tables:
        sys.exit("The file has no table of python_relational.py, so nothing was written.")
    blocks = {marker: merged_table(sizes) for marker, sizes in tables.items()}
    if {"python_group_by", "python_order_statistics", "python_join"} <= tables.keys():
        blocks["python_headline"] = python_headline(tables)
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
    if "geam" in groups:
        mean = mean_geam_speedup(cases)
        blocks["geam_mean"] = f"Geometric mean speed-up, first seven shapes, double: {mean:.1f}."
    rewrite(docs, blocks)
    if {"insert", "key_index", "geam", "linear_combination", "transfer", "embedding"} <= groups:
        draw_chart(headlines(cases), gpu, docs / "speedups.svg")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    results_file, docs_folder = Path(sys.argv[1]), Path(sys.argv[2]).resolve()
    if results_file.suffix == ".json":
        report_cpp(results_file, docs_folder)
    else:
        report_python(results_file.read_text(), docs_folder)
