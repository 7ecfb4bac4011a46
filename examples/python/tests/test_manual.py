import re
from pathlib import Path

import numpy as np
import scipy.sparse

PAGE = Path(__file__).resolve().parents[3] / "docs" / "bindings.md"


def test_the_manuals_snippet_runs():
    (snippet,) = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    names = {
        "labels": np.array([17, 42, 5]),
        "old": np.array([5]),
        "new": np.array([50]),
        "A": scipy.sparse.eye_array(2, format="csr"),
        "B": scipy.sparse.eye_array(2, format="csr"),
        "keys": np.array([7, 7, 8]),
        "ones": np.ones(3, np.int32),
        "ids": np.array([1, 2]),
        "rows": np.array([[1] * 32, [3] * 32], np.float32),
        "bags_of_ids": np.array([[1, 2]]),
    }
    exec(snippet, names)
    np.testing.assert_array_equal(names["colours"], [0.25, 0.5, np.nan])
    assert names["numbered"].tolist() == [1, 2, 3]
    assert names["C"].diagonal().tolist() == [0.5, 0.5]
    assert names["totals"].tolist() == [2, 2, 1]
    assert names["pooled"].tolist() == [[2] * 32]
