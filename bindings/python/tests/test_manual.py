import re
from pathlib import Path

import pytest
from conftest import need

DOCS = Path(__file__).resolve().parents[3] / "docs"
RELEASED = DOCS.parent / "tests/release"
MODULES = {"python.md": "scipy", "pytorch.md": "torch", "solve.md": "torch"}


def snippets_of(page):
    """Each Python block, with the text block that directly follows it, which is what it prints."""
    pattern = r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?"
    return re.findall(pattern, page.read_text(), re.DOTALL)


@pytest.fixture(params=[DOCS, RELEASED], ids=["current", "released"])
def manual(request):
    return request.param


def run(snippets, capsys):
    names = {}
    for code, output in snippets:
        exec(code, names)
        assert capsys.readouterr().out == output


@pytest.mark.parametrize(("page", "module"), MODULES.items())
def test_the_manuals_snippets_run_and_their_assertions_hold(
    manual, page, module, tmp_path, monkeypatch, capsys
):
    need(module)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUBBY_CACHE_DIR", str(tmp_path))
    run([each for each in snippets_of(manual / page) if "import cupy" not in each[0]], capsys)


def test_the_manuals_cupy_snippets_run_too(manual, capsys):
    need("cupy", gpu=True)
    need("scipy")
    run(snippets_of(manual / "python.md"), capsys)


def test_the_readmes_snippet_runs(capsys):
    (snippet,) = snippets_of(DOCS.parent / "README.md")
    run([snippet], capsys)


def test_just_these_pages_have_python():
    assert {page.name for page in DOCS.glob("*.md") if snippets_of(page)} == set(MODULES)
