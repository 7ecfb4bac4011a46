"""Prints a header as Doxygen should see it. docs/Doxyfile runs this on each one."""

import re
import sys
from pathlib import Path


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
    text = re.sub(r"^ private:\n.*?^(?=\};)", "", text, flags=re.M | re.S)
    print(with_shared_comments(text))


if __name__ == "__main__":
    main()
