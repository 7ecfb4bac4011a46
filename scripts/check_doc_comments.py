"""Lists the public names of the headers that have no doc comment, and fails if there are any.

One comment serves a name's overloads, and the declarations that follow it with no blank line.
A class's comment also serves its constructors and assignment.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

HEADERS = Path(__file__).resolve().parents[1] / "include"

SETTINGS = """
RECURSIVE = YES
FILE_PATTERNS = *.cuh
EXTENSION_MAPPING = cuh=C++
EXTRACT_ALL = YES
MACRO_EXPANSION = YES
EXPAND_ONLY_PREDEF = YES
PREDEFINED = __CUDACC__ CUBBY_HD=
GENERATE_HTML = NO
GENERATE_LATEX = NO
GENERATE_XML = YES
XML_PROGRAMLISTING = NO
QUIET = YES
WARNINGS = NO
WARN_IF_DOC_ERROR = NO
WARN_IF_INCOMPLETE_DOC = NO
"""


def public_declarations(folder: Path) -> Iterator[tuple[str, ElementTree.Element]]:
    for file in folder.glob("*cubby*.xml"):
        for scope in ElementTree.parse(file).iter("compounddef"):
            name = scope.findtext("compoundname", "").split("<")[0]
            if "detail" in name or scope.get("prot", "public") != "public":
                continue
            if scope.get("kind") in ("class", "struct"):
                yield name, scope
            for member in scope.iter("memberdef"):
                own_name = member.findtext("name", "")
                constructs = member.get("kind") == "function" and not member.findtext("type")
                constructs &= not member.findall("type/ref")
                exempt = constructs or own_name == "operator=" or member.get("kind") == "friend"
                if member.get("prot") == "public" and not exempt:
                    yield f"{name}::{own_name}", member


def has_comment(file: str, line: int) -> bool:
    before = "\n".join(Path(file).read_text().splitlines()[:line])
    return "///" in re.split(r"\n\n|public:", before)[-1]


def main() -> int:
    places: dict[str, list[tuple[str, int]]] = {}
    with tempfile.TemporaryDirectory() as folder:
        settings = f'{SETTINGS}INPUT = "{HEADERS}"\n'
        subprocess.run(["doxygen", "-"], input=settings, text=True, cwd=folder, check=True)
        for name, declaration in public_declarations(Path(folder, "xml")):
            for place in declaration.findall("location"):
                places.setdefault(name, []).append(
                    (place.attrib["file"], int(place.attrib["line"]))
                )

    missing = sorted(
        (found[0], name)
        for name, found in places.items()
        if not any(has_comment(*place) for place in found)
    )
    for (file, line), name in missing:
        print(f"{file}:{line}: {name} has no doc comment")
    return 1 if missing or not places else 0


if __name__ == "__main__":
    sys.exit(main())
