import re
from pathlib import Path

import pytest
from conftest import need

DOCS = Path(__file__).resolve().parents[3] / "docs"


@pytest.mark.parametrize(
    ("page", "module"), [("python.md", "scipy"), ("pytorch.md", "torch"), ("solve.md", "lark")]
)
def test_the_manuals_snippets_run_and_their_assertions_hold(page, module, tmp_path, monkeypatch):
    need(module)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUBBY_CACHE_DIR", str(tmp_path))
    program = "\n".join(re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL))
    assert "assert " in program
    exec(program, {})
