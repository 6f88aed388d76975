"""Binary and count models on one thread, beside statsmodels."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

from bayesvs import BayesVarSel, datasets
from benchmarks.measure import report, seconds, timed

PEERS = {"logit": sm.Logit, "probit": sm.Probit, "poisson": sm.Poisson}


def survey(n, width, family, seed):
    """Correlated columns, a third skewed and a third dummies, with effects that fade to nothing."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, width)) + rng.normal(size=(n, 3)) @ rng.normal(0, 0.5, (3, width))
    x[:, 1::3], x[:, 2::3] = np.exp(x[:, 1::3] / 2), x[:, 2::3] > 0.7
    slopes = rng.choice([-0.6, 0.6], width) * 0.7 ** rng.permutation(width)
    eta = (x - x.mean(axis=0)) / x.std(axis=0) @ slopes - 0.5
    if family == "poisson":
        y = rng.poisson(np.exp(eta / 2))
    else:
        y = (eta + rng.logistic(size=n) > 0).astype(int)
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def one_statsmodels_fit(data, family):
    """The mean time for a random model, from arrays."""
    x, y = sm.add_constant(data.drop(columns="y").to_numpy()), data["y"].to_numpy()
    held = np.random.default_rng(0).random((30, x.shape[1])) < 0.5
    held[:, 0] = True
    return seconds(lambda: [PEERS[family](y, x[:, row]).fit(disp=0) for row in held], 1) / len(held)


def against_every_fit(n, family, seed):
    data = survey(n, 20, family, seed)
    ours = seconds(lambda: BayesVarSel.from_formula("y ~ .", data, family=family).fit(n_jobs=1))
    ratio = 2**20 * one_statsmodels_fit(data, family) / ours
    report(f"{family}, {n:,} x 20: statsmodels on every model, over ours", ratio, "x", 5000)


def coursework():
    data = datasets.load_mroz().drop(columns="wage")
    formula = f"inlf ~ {' + '.join(data.columns.drop('inlf'))} + I(exper**2)"

    def ours():
        return str(BayesVarSel.from_formula(formula, data, family="logit").fit(n_jobs=1).summary())

    theirs = seconds(lambda: str(smf.logit(formula, data).fit(disp=0).summary()), 9)
    label = "mroz, 753 x 14: fit and summary, over one Logit's"
    report(label, seconds(ours, 9) / theirs, "x", at_most=3)


def sampling(seed):
    model = BayesVarSel.from_formula("y ~ .", survey(2000, 45, "logit", seed), family="logit")
    model.fit(mcse=0.1, rng=0, n_jobs=1)
    elapsed, results = timed(lambda: model.fit(rng=1, n_jobs=1))
    label = f"logit, 2,000 x 45: to an error of {results.inclusion_mcse.max():.4f}"
    report(label, elapsed, "s", at_most=5)


def run(data_folder):
    for seed, family in enumerate(PEERS, 100):
        for n in 2_000, 20_000:
            against_every_fit(n, family, seed)
    coursework()
    sampling(100)
