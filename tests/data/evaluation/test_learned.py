"""The saved form of what a variable learned, in this edition of the language and the first."""

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose

from bayesvs.data.columns import Factor
from bayesvs.data.evaluation.expression import evaluate
from bayesvs.data.evaluation.learned import Learned
from bayesvs.data.table import as_table
from bayesvs.formula.syntax import parse

NEW = pd.DataFrame({"k": [1, 3, 5]}, index=[7, 8, 9])
FITTED = np.arange(7.0) ** 1.5


def test_the_schema():
    learned = Learned()
    evaluate(parse("I(center(k) / unit)"), as_table(NEW, "data"), learned, {"unit": 2})
    assert learned.to_saved() == {
        "constants": {"dict": [["unit", 2]]},
        "functions": {"dict": []},
        "states": {"dict": [["center(k)", [3.0, 1.0]]]},
        "categories": {"dict": []},
        "spans_rows": False,
        "has_lags": False,
        "distances": {"dict": []},
        "adopted": {"dict": []},
        "language": 2,
    }


@pytest.mark.parametrize(
    ("text", "constants", "state", "expected"),
    [
        ("cut(k, [0, 2, 4, 6], labels=False)", {}, None, [0, 1, 2]),
        ("cut(k, [1, 3, 5], right=False, include_lowest=True)", {}, None, [0, 1, -1]),
        ("I((k > 2) + (k > 4))", {}, None, [0, 1, 2]),
        ("I(k / k[1])", {"k[1]": 2.0}, None, [0.5, 1.5, 2.5]),
        ("I(k * box.unit)", {"box.unit": 2.0}, None, [2, 6, 10]),
        ("I(k %in% (c(1, 2) + c(2, 3)))", {"c(1, 2)": [1, 2], "c(2, 3)": [2, 3]}, None, [0, 1, 1]),
        ("I(k.astype(str) == '3.0')", {}, None, [0, 1, 0]),
        ("(-k).sort_values().cumsum()", {}, None, [-1, -4, -9]),
        ("I(k.index + k)", {}, None, [1, 4, 7]),
        ("pd.cut(k, 2, labels=False)", {}, None, [0, 0, 1]),
        (
            "bs(k, df=4)",
            {},
            [{"tuple": [FITTED]}, {"dict": [["df", 4]]}],
            patsy.bs(NEW.k, knots=[FITTED[3]], lower_bound=0, upper_bound=FITTED[6]),
        ),
    ],
)
def test_format_1_keeps_its_meaning(text, constants, state, expected):
    saved = {
        "constants": {"dict": [["True", True], ["False", False], *map(list, constants.items())]},
        "functions": {"dict": []},
        "states": {"dict": [[text, state]] if state else []},
        "categories": {"dict": []},
        "spans_rows": False,
    }
    resaved = Learned.from_saved(saved).to_saved()
    values = evaluate(parse(text), as_table(NEW, "new"), Learned.from_saved(resaved))
    assert_allclose(values.codes if isinstance(values, Factor) else values, expected)
