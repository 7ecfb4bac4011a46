"""Reads and rewrites the docs' generated blocks, which lie between two HTML comments."""

import re
from pathlib import Path

BLOCK = re.compile(r"<!-- (\w+) -->\n(.*?)<!-- end -->", re.DOTALL)


def markdown(header: list[str], rows: list[list[str]]) -> str:
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def cells_of(table: str) -> list[list[str]]:
    """With the header and the rule."""
    return [[cell.strip() for cell in line[1:-1].split("|")] for line in table.splitlines()]


def read_blocks(page: Path) -> dict[str, str]:
    return {marker: text.strip() for marker, text in BLOCK.findall(page.read_text())}


def rewrite(docs: Path, blocks: dict[str, str]) -> None:
    def replacement(found: re.Match[str]) -> str:
        if found[1] not in blocks:
            return found[0]
        return f"<!-- {found[1]} -->\n{blocks[found[1]]}\n<!-- end -->"

    for page in docs / "benchmarks.md", docs / "performance.md", docs / "reliability.md":
        page.write_text(BLOCK.sub(replacement, page.read_text()))
