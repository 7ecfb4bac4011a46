"""Prints a header as Doxygen should see it. docs/Doxyfile runs this on each one."""

import re
import sys
from pathlib import Path

HEADERS = Path(__file__).resolve().parents[1] / "include" / "cubby"

# The internal classes whose members public classes inherit, and their headers.
BASES = {
    "planned_pattern": "sparse/detail/planned_pattern.cuh",
}

DERIVED = re.compile(r"^class (\w+)\s+: public detail::(\w+)<[^{]*\{(.*?^ public:\n)", re.M | re.S)


def members_of(base: str) -> str:
    """The public members of `base` that its derived classes show."""
    text = (HEADERS / BASES[base]).read_text()
    pattern = rf"^class {base}\b.*?^ public:\n(.*?)^ (?:protected|private):"
    members = re.findall(pattern, text, re.M | re.S)[0]
    members = re.sub(r"^#.*\n", "", members, flags=re.M)
    hidden = (f"{base}(", "set_stream(")  # Each heir has its own.
    parts = [part for part in members.split("\n\n") if not any(name in part for name in hidden)]
    return "\n\n".join(parts) + "\n"


def without_bases(text: str) -> str:
    def spliced(found: re.Match[str]) -> str:
        heir, base, opening = found.groups()
        return f"class {heir} {{{opening}{members_of(base)}"

    return re.sub(r"^  using [\w:]+::\w+;\n", "", DERIVED.sub(spliced, text), flags=re.M)


def with_shared_comments(text: str) -> str:
    """Repeats a comment for the declarations that follow its own with no blank line."""
    out: list[str] = []
    comment: list[str] = []
    previous = ""
    for line in text.splitlines():
        if line.lstrip().startswith("///"):
            comment = [*comment, line] if previous.lstrip().startswith("///") else [line]
        elif not line or line.endswith(("public:", "private:")):
            comment = []
        elif comment and re.search(r"[;}]$|^  CUBBY_DETAIL_\w+\(.*\)$", previous):
            indent = comment[0].partition("///")[0]
            if re.match(rf"{indent}(?!explicit)[\w\[]", line):
                out += comment
        out.append(line)
        previous = line
    return "\n".join(out)


def main() -> None:
    text = Path(sys.argv[1]).read_text()
    if text.startswith("///"):  # The comment that opens a header describes the header.
        text = f"/// @file\n{text}"
    text = re.sub(r"^ private:\n.*?^(?=\};)", "", without_bases(text), flags=re.M | re.S)
    print(with_shared_comments(text))


if __name__ == "__main__":
    main()
