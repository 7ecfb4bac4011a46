"""Condenses the tables of benchmarks.md into those of performance.md and the README's chart."""

import re
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from pages import cells_of, markdown, read_blocks, rewrite


@dataclass(frozen=True)
class Line:
    """Some speed-ups of the full tables. Each pattern must match from the start of a name."""

    label: str
    markers: str
    # A column of speed-ups, or the peer's times over cubby's, as "theirs / ours".
    columns: str = "Speed-up"
    cases: str = ""
    # The label of its bar, if it has one.
    bar: str = ""

    def speedups(self, blocks: dict[str, str]) -> list[float]:
        found = []
        above, _, below = self.columns.partition(" / ")
        for marker in self.markers.split():
            header, _, *rows = cells_of(blocks[marker])
            chosen = [i for i, title in enumerate(header) if re.match(above, title)]
            found += [
                float(row[i]) / (float(row[header.index(below)]) if below else 1)
                for row in rows
                for i in chosen
                if row[i] and re.match(self.cases, row[0]) and row[0] != "Geometric mean"
            ]
        return found


SMALL, LARGE = r"\d+ keys", r"(?!\d+ keys)"
GROUP_BYS = "python_db_benchmark python_group_by"
FITS, CACHED = "(?!10M)", "10M"

# Each table's marker in performance.md, with its peer and interface, and its lines.
PARTS: dict[tuple[str, str], list[Line]] = {
    ("map", "cuCollections, from C++"): [
        Line("Insertion, 100 million keys", "insert", cases=LARGE, bar="Inserting 100M keys"),
        Line("Insertion, 1,000 to 10 million keys", "insert", cases=SMALL),
        Line("Insertion in 100 batches, against a peer told the size", "grow", cases=".*100 b"),
        Line("Lookup, 100 million keys", "hit miss", cases=LARGE, bar="Looking up 100M keys"),
        Line("Lookup, 1,000 to 10 million keys", "hit", cases=SMALL),
        Line("Erasure, 100 million keys", "erase"),
        Line("Sums by key, 100 million rows", "sum"),
        Line("`find` in a kernel, 2 million voxels", "neighbours"),
        Line("`insert` in a kernel", "view_insert"),
    ],
    ("relational", "cuDF, from Python"): [
        Line("Group-bys, 100 million rows", GROUP_BYS, bar="Grouping 100M rows"),
        Line("Group-bys, 10,000 and a million rows", GROUP_BYS, "At "),
        Line("Medians and distinct counts, 100 million rows", "python_order_statistics"),
        Line("Joins and `isin`, 100 million rows", "python_join", bar="Joining 100M rows"),
        Line("Joins and `isin`, 10,000 and a million rows", "python_join", "At "),
        Line("String keys in host memory, 10 million rows", "python_strings"),
    ],
    ("sparse", "cuSPARSE, from C++"): [
        Line("`geam`, millions of entries", "geam", bar="Sparse sums, millions of entries"),
        Line("`geam`, small and real matrices", "geam_small"),
        Line("`spgemm`", "spgemm", bar="Sparse products, 4,096 to 4M rows"),
        Line("`spgemm`, small real matrices", "spgemm_small"),
        Line("`spmm`, 8 to 256 columns", "spmm"),
        Line("`spmv_plan`, large and small", "spmv spmv_small", "The plan's"),
        Line("`transpose`, large and small", "transpose transpose_small"),
    ],
    ("soa", "copies by hand, from C++"): [
        Line("1,000 to 200,000 rows to the host", "transfer"),
        Line("An event of 5,000 rows, as a graph", "event"),
    ],
    ("embedding", "FBGEMM, from PyTorch"): [
        Line(
            "Inference",
            "pytorch",
            "FBGEMM's inference / Inference",
            bar="Embedding lookups, 8,192 to 65,536 bags",
        ),
        Line(
            "A training step, while the tables fit",
            "pytorch",
            "FBGEMM's step / Own step",
            FITS,
            bar="A training step on those bags",
        ),
        Line("The same with a tenth on the GPU", "pytorch", "FBGEMM's step / Own step", CACHED),
        Line("A step with an optimiser object", "pytorch", "FBGEMM's step / With an optimiser"),
    ],
    ("solve", "GRADSOLVE, from Python"): [
        Line(
            "Lorenz by Tsit5, a million members",
            "lorenz",
            "GRADSOLVE / cubby, tsit5",
            "an error",
            bar="Solving 1M Lorenz systems",
        ),
        Line(
            "Lorenz's gradient, 32,768 members",
            "gradients",
            "Error",
            "Lorenz, speed-up of cubby$",
            bar="Gradients of 32,768 of them",
        ),
        Line(
            "The same through PyTorch's autograd", "gradients", "Error", "Lorenz, speed.*autograd"
        ),
        Line(
            "Stiff gradients, against the better of it and diffrax",
            "gradients",
            "Error",
            "(?!Lorenz).*speed-up",
        ),
        Line("Stiff solves, against diffrax", "robertson hires", "diffrax / cubby", "an error"),
    ],
}


def spread(speedups: list[float]) -> tuple[float, float, float]:
    return min(speedups), geometric_mean(speedups), max(speedups)


def shown(speedup: float) -> str:
    return f"{speedup:.{2 if speedup < 2 else 1 if speedup < 20 else 0}f}"


def draw_chart(bars: dict[str, tuple[float, float, float]], machine: str, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "cubby"})
    figure = Figure(figsize=(9, 0.42 * len(bars) + 0.9), layout="constrained")
    axes = figure.subplots()
    for label, (worst, mean, best) in bars.items():
        axes.barh(label, mean - 1, left=1, color="#2a7f62" if mean >= 1 else "#b5533c")
        axes.plot([worst, best], [label, label], "|-", color="black", linewidth=0.8)
        axes.annotate(f"{shown(mean)}x", (max(best, 1) * 1.12, label), va="center")
    axes.axvline(1, color="grey", linewidth=0.8)
    caption = "Speed-up: the geometric mean, and a line from the worst case to the best."
    axes.set(xscale="log", xlabel=f"{caption}\n{machine}")
    axes.set_xticks([1, 2, 10, 100], ["1x", "2x", "10x", "100x"])
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    # The margin leaves room for a viewer's wider font.
    figure.savefig(path, metadata={"Date": None}, bbox_inches="tight", pad_inches=0.3)


def summarise(docs: Path) -> None:
    blocks = read_blocks(docs / "benchmarks.md") | read_blocks(docs / "performance.md")
    tables, bars = {}, {}
    for (part, peer), lines in PARTS.items():
        rows = []
        for line in lines:
            figures = spread(line.speedups(blocks))
            rows.append([line.label, *map(shown, figures)])
            if line.bar:
                bars[f"{line.bar}\nagainst {peer}"] = figures
        tables[f"{part}_summary"] = markdown([f"Against {peer}", "Worst", "Mean", "Best"], rows)
    rewrite(docs, tables)
    draw_chart(bars, blocks["machine"], docs / "speedups.svg")
