import dataclasses

import matplotlib
import numpy as np
import pandas as pd
import pytest

from bayesvs.report.content import FitContent

matplotlib.use("Agg")

BODYFAT = "age weight height neck chest abdomen hip thigh knee ankle biceps forearm wrist"


def _content(names=None, extra_columns=(), **changes):
    """A made-up fit. `extra_columns` are (name, term, role)."""
    names = list(names or BODYFAT.split())
    rng = np.random.default_rng(0)
    columns = [("Intercept", "Intercept", "intercept"), *extra_columns]
    columns += [(name, name, "candidate") for name in names]
    table = pd.DataFrame(columns, columns=["name", "term", "role"]).set_index("name")
    is_candidate = table["role"] == "candidate"
    probs = {term: rng.uniform() for term in table["term"]}
    table["prior_prob"] = np.where(is_candidate, 0.5, np.nan)
    table["inclusion_prob"] = table["term"].map(probs).where(is_candidate)
    table["mean"] = rng.normal(size=len(table))
    table["sd"] = rng.uniform(0.02, 1, len(table))
    table["ci_lower"] = table["mean"] - 2 * table["sd"]
    table["ci_upper"] = table["mean"] + 2 * table["sd"]
    table["sign_prob"] = rng.uniform(size=len(table))
    k = len(names)

    def models(members, **more):
        terms = [tuple(member) for member in members]
        return pd.DataFrame({"terms": terms, "size": [len(t) for t in terms], **more})

    core = names[: k // 6 + 1]
    selected = models(
        [core, names[: k // 6 + 2], names[: k // 2 + 1], core + names[-1:]],
        prob=[0.2134, 0.15, 1.234e-7, 0.04],
        rsquared=0.7312,
        aic=1421.37,
        bic=1435.52,
        exact=True,
    ).set_axis(["HPM", "Median", "AIC", "BIC"])
    top = models(
        [core + names[k - i :] for i in range(5)],
        prob=[0.2134, 0.15, 0.04, 0.03, 0.02],
        log_bayes_factor=151.234,
        rsquared=0.7312,
    )
    content = FitContent(
        facts={
            "Dep. Variable": "bodyfat",
            "No. Observations": "251",
            "Rows dropped": "0",
            "Method": "enumerate",
            "No. Models": "8,192",
            "Expected size": "3.52",
        },
        long_facts={"Coefficient prior": "Robust()", "Model prior": "BetaBinomial(a=1, b=1)"},
        coefficients=table,
        alpha=0.05,
        effect=None,
        selected=selected,
        top=top,
        notes=(),
    )
    return dataclasses.replace(content, **changes)


@pytest.fixture
def make_content():
    return _content
