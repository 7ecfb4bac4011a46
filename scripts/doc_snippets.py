"""Makes programs of the snippets in the README and the docs, and checks what they print.

A snippet with a `main` begins a program. The page's later snippets continue it: their includes,
types and kernels go above `main`, and their statements go at its end. A `text` block after a
snippet is what that snippet prints. tests/release has the snippets of the last release's pages.
"""

import argparse
import difflib
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RELEASED = ROOT / "tests/release"
SKIPPED = 4  # As in tests/programs.cmake.
NO_GPU = "cubby: no usable GPU or driver"
LANGUAGES = ("cpp", "c", "python", "text", "sh", "cmake")
DECLARATION = re.compile(r"(__global__|struct|class|template|using) ")
OPTIONAL_HEADERS = ("mpi.h", "arrow/")

PROLOGUE = """\
#include <cstdio>
#include <string>
#include <cubby/core.cuh>
{includes}
#undef NDEBUG
#include <cassert>
#pragma nv_diag_suppress declared_but_not_referenced, set_but_not_used
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-variable"
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"
"""

EPILOGUE = """\
#include "mixed/kernels.cu"

int main(int argc, char** argv) try {{
  const std::string name = argc == 2 ? argv[1] : "";
{calls}
  std::fputs("Name one of the manual's programs.\\n", stderr);
  return 2;
}} catch (const std::exception& error) {{
  std::fprintf(stderr, "%s\\n", error.what());
  return 1;
}}
"""


@dataclass
class Block:
    language: str
    line: int
    text: str


@dataclass
class Program:
    """Each line of code has its number in the page."""

    page: Path
    name: str
    includes: list[str] = field(default_factory=list)
    above: list[tuple[int, str]] = field(default_factory=list)
    body: list[tuple[int, str]] = field(default_factory=list)
    output: str = ""

    def add(self, block: Block) -> None:
        before_main = "\nint main(" in f"\n{block.text}"
        in_declaration, depth = False, 0
        for number, line in enumerate(block.text.splitlines(), block.line):
            before_main &= not line.startswith("int main(")
            if line.startswith("#include"):
                self.includes.append(line)
            elif before_main or in_declaration or DECLARATION.match(line):
                self.above.append((number, line))
                depth += line.count("{") - line.count("}")
                in_declaration = depth > 0 or not line.split("//")[0].rstrip().endswith((";", "}"))
                in_declaration &= not before_main
            else:
                self.body.append((number, line))

    def code(self) -> str:
        """All but the includes. In a namespace, `main` does not return 0 by itself."""
        lines = self.above + self.body
        if not self.body[-1][1].startswith("  return "):
            lines.append((self.body[-1][0], "  return 0;"))
        text, expected = "", 0
        for number, line in lines:
            if number != expected:
                text += f'#line {number} "{self.page}"\n'
            text += f"{line}\n"
            expected = number + 1
        return text + "}\n"

    def source(self) -> str:
        return "\n".join([*self.includes, self.code()])


def blocks_of(page: Path) -> list[Block]:
    text = page.read_text()
    blocks = []
    for found in re.finditer(r"^( *```.*)\n((?s:.*?))^ *```$", text, re.MULTILINE):
        block = Block(found[1][3:], text.count("\n", 0, found.start()) + 2, found[2])
        if block.language not in LANGUAGES:
            sys.exit(f"{page}:{block.line - 1}: a fence is unindented and one of {LANGUAGES}")
        blocks.append(block)
    return blocks


def programs_of(page: Path, language: str) -> list[Program]:
    programs: list[Program] = []
    latest = ""
    for block in blocks_of(page):
        if block.language in ("cpp", "c", "python"):
            latest = block.language
        if block.language == "text" and latest == language:
            programs[-1].output += block.text
        if block.language != language:
            continue
        if re.search(r"^int main\(", block.text, re.MULTILINE):
            prefix = "released_" if page.resolve().parent == RELEASED else ""
            programs.append(Program(page, f"{prefix}{page.stem}_md_{len(programs) + 1}"))
            block.text = block.text.removesuffix("}\n")
        elif not programs:
            sys.exit(f"{page}:{block.line}: a page's first snippet must be a whole program")
        programs[-1].add(block)
    return programs


def optional_header(include: str) -> str | None:
    header = include.removeprefix("#include ")
    return header if header[1:].startswith(OPTIONAL_HEADERS) else None


def joined(programs: list[Program]) -> str:
    """One file, since each would take most of its time to compile the same kernels."""
    includes, namespaces, calls = [], [], []
    for include in dict.fromkeys(line for program in programs for line in program.includes):
        header = optional_header(include)
        includes.append(f"#if __has_include({header})\n{include}\n#endif" if header else include)
    for program in programs:
        needs = list(filter(None, map(optional_header, program.includes)))
        condition = " && ".join(f"__has_include({header})" for header in needs) or "1"
        namespaces.append(
            f"namespace {program.name} {{\n#if {condition}\n{program.code()}#else\n"
            f'int main() {{ return std::fputs("Needs {" ".join(needs)}\\n", stderr), {SKIPPED}; }}'
            "\n#endif\n}\n"
        )
        calls.append(f'  if (name == "{program.name}") return {program.name}::main();')
    return (
        PROLOGUE.format(includes="\n".join(includes))
        + "".join(namespaces)
        + EPILOGUE.format(calls="\n".join(calls))
    )


def manual() -> list[Path]:
    return [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def write(folder: Path) -> int:
    pages = [*manual(), *sorted(RELEASED.glob("*.md"))]
    cpp = [program for page in pages for program in programs_of(page, "cpp")]
    c = [program for page in pages for program in programs_of(page, "c")]
    sources = {"snippets.cu": joined(cpp)} | {f"{each.name}.c": each.source() for each in c}
    for name, text in sources.items():
        path = folder / name
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
    print(";".join(dict.fromkeys(str(program.page) for program in cpp)), end="")
    return 0


def freeze() -> int:
    """Replaces the last release's snippets by the manual's."""
    for page in RELEASED.glob("*.md"):
        page.unlink()
    for page in manual():
        blocks = [each for each in blocks_of(page) if each.language not in ("sh", "cmake")]
        if any(each.language != "text" for each in blocks):
            fenced = (f"```{each.language}\n{each.text}```\n" for each in blocks)
            (RELEASED / page.name).write_text("\n".join(fenced))
    return 0


def check(program: Program, command: list[str], folder: str) -> int:
    """Without a GPU, a program must still be right as far as it gets."""
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    print(done.stderr, end="")
    no_gpu = done.returncode != 0 and NO_GPU in done.stderr
    skipped = done.returncode == SKIPPED or (no_gpu and os.environ.get("CUBBY_REQUIRE_GPU") != "1")
    if skipped and program.output.startswith(done.stdout):
        print(f"{program.name} is skipped")
        return SKIPPED
    if done.returncode == 0 and done.stdout == program.output:
        print(f"{program.name} passed")
        return 0
    print(f"{program.name} failed, with status {done.returncode}")
    expected, printed = program.output.splitlines(True), done.stdout.splitlines(True)
    sys.stdout.writelines(difflib.unified_diff(expected, printed, str(program.page), "printed"))
    return 1


def run(page: Path, command: list[str], files: list[list[str]]) -> int:
    programs = programs_of(page, "cpp") + programs_of(page, "c")
    with tempfile.TemporaryDirectory() as folder:
        for name, target in files:
            Path(folder, name).symlink_to(target)
        results = [check(program, [*command, program.name], folder) for program in programs]
    return 1 if 1 in results else max(results)


def follow_tutorial() -> int:
    """Its last command runs the program, and the others build it."""
    page = ROOT / "docs/tutorial.md"
    (program,) = programs_of(page, "cpp")
    (project,) = (block.text for block in blocks_of(page) if block.language == "cmake")
    script = "".join(block.text for block in blocks_of(page) if block.language == "sh")
    *build, start = script.splitlines()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "CMakeLists.txt").write_text(project)
        Path(folder, "main.cu").write_text(program.source())
        environment = {**os.environ, "CUBBY": str(ROOT)}
        subprocess.run(["sh", "-euc", "\n".join(build)], cwd=folder, env=environment, check=True)
        return check(program, [start], folder)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    actions = parser.add_subparsers(dest="action", required=True)
    writing = actions.add_parser("write", help="write the sources, and list the C++ pages")
    writing.add_argument("folder", type=Path)
    running = actions.add_parser("run", help="run a page's programs, and compare their output")
    running.add_argument("--file", nargs=2, action="append", default=[], metavar=("NAME", "PATH"))
    running.add_argument("page", type=Path)
    running.add_argument("command", nargs=argparse.REMAINDER)
    actions.add_parser("tutorial", help="follow the tutorial in an empty folder")
    actions.add_parser("freeze", help="keep the manual's snippets as those of the last release")
    given = parser.parse_args()
    if given.action == "write":
        return write(given.folder)
    if given.action == "run":
        return run(given.page, given.command, given.file)
    return freeze() if given.action == "freeze" else follow_tutorial()


if __name__ == "__main__":
    sys.exit(main())
