"""Do the default Poisson and the clustered logit keep noise out, and do their intervals cover?

There are eight candidates, of which three are real. The counts have a gamma-distributed rate with
variance alpha. The logit has 40 clusters of 25 rows, each with a random effect; its treatment and
candidates vary by cluster only, and the treatment has no effect.
"""

import argparse

import numpy as np
import pandas as pd

from bayesvs import BayesVarSel

SLOPES = np.array([0.4, -0.3, 0.2, 0, 0, 0, 0, 0])
COUNT_MODELS = {
    "Poisson, dispersion=1": {"family": "poisson", "dispersion": 1},
    "Poisson": {"family": "poisson"},
    "Negative binomial": {"family": "negative_binomial"},
}


def noise_in_counts(alpha, rng):
    x = rng.normal(size=(500, len(SLOPES)))
    y = rng.poisson(np.exp(1 + x @ SLOPES) * (rng.gamma(1 / alpha, alpha, 500) if alpha else 1))
    fits = {name: BayesVarSel(y, x, **given).fit(n_jobs=1) for name, given in COUNT_MODELS.items()}
    return {name: (fit.inclusion_probs[SLOPES == 0] > 0.5).mean() for name, fit in fits.items()}


def clustered_logit(rng):
    codes = np.arange(1000) // 25
    data = pd.DataFrame(rng.normal(size=(40, len(SLOPES)))[codes]).add_prefix("x")
    latent = 2 * data @ SLOPES + rng.normal(size=40)[codes] + rng.logistic(size=1000)
    data = data.assign(y=1 * (latent > 0), d=(rng.permutation(40) % 2)[codes], group=codes)
    model = BayesVarSel.from_formula("y ~ .", data, family="logit", treatment="d", cluster="group")
    for cov_type in "nonrobust", "cluster":
        results = model.fit(cov_type=cov_type, n_jobs=1)
        low, high = results.conf_int().loc["d"]
        noise = results.inclusion_probs[SLOPES == 0]
        yield cov_type, low < 0 < high, (noise > 0.5).mean(), (noise > 0.95).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=200)
    runs, rng = range(parser.parse_args().replications), np.random.default_rng(0)
    shares = {
        f"alpha {alpha}": pd.DataFrame([noise_in_counts(alpha, rng) for _ in runs]).mean()
        for alpha in (0, 0.5, 2)
    }
    print("Counts: noise terms above one half")
    print(pd.DataFrame(shares).map("{:.1%}".format))
    columns = ["errors", "95% covers", "noise > 0.5", "noise > 0.95"]
    rows = pd.DataFrame([row for _ in runs for row in clustered_logit(rng)], columns=columns)
    print("\nLogit with regressors that vary by cluster")
    print(rows.groupby("errors", sort=False).mean().rename_axis(None).map("{:.1%}".format))


if __name__ == "__main__":
    main()
