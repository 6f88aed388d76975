"""How often does a column of pure noise reach the median model of a sound specification?"""

import argparse

import numpy as np
import pandas as pd

from bayesvs import BayesVarSel, datasets, priors

SPECIFICATIONS = {
    "mroz": "inlf ~ nwifeinc + educ + exper + I(exper^2) + age + kidslt6",
    "diabetes": "y ~ sex + bmi + bp + s3 + s5",
    "uscrime": "log(y) ~ M + Ed + Po1 + U2 + Ineq + Prob",
    "bodyfat": "bodyfat ~ .",
}
MODEL_PRIORS = {"Parsimonious": priors.Parsimonious(), "BetaBinomial": priors.BetaBinomial()}


def admissions(name, rng):
    data = getattr(datasets, f"load_{name}")()
    data["noise"] = rng.standard_normal(len(data))
    model = BayesVarSel.from_formula(SPECIFICATIONS[name] + " + noise", data)
    return [model.fit(None, each).inclusion_probs["noise"] > 0.5 for each in MODEL_PRIORS.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=400)
    runs, rng = range(parser.parse_args().replications), np.random.default_rng(0)
    shares = {name: np.mean([admissions(name, rng) for _ in runs], 0) for name in SPECIFICATIONS}
    print(pd.DataFrame(shares, list(MODEL_PRIORS)).to_string(float_format="%.3f"))


if __name__ == "__main__":
    main()
