"""How far are screening and sampling from fitting every model, on awkward problems?

Each problem has 14 terms, one of them a factor, on 60 to 600 rows. Its columns are skewed and
correlated, or rare dummies; effects may be strong and events rare, so that many are separated.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

from bayesvs import BayesVarSel, DataWarning, priors

FAMILIES = "logit", "probit", "poisson", "negative_binomial"
PRIORS = priors.Robust(), priors.HyperG(), priors.BIC(), priors.EmpiricalBayes(), priors.GPrior()


def awkward(seed, width=11):
    rng, family = np.random.default_rng(seed), FAMILIES[seed % 4]
    n, shared = rng.choice([60, 150, 600]), rng.choice([0.0, 1.0, 3.0])
    x = (rng.normal(size=(n, width)) + shared * rng.normal(size=(n, 1))) / np.hypot(1, shared)
    x[:, 0::4] = np.exp(x[:, 0::4] * rng.choice([0.5, 1.5]))
    x[:, 1::4] = x[:, 1::4] > np.quantile(x[:, 1::4], rng.choice([0.5, 0.95]), axis=0)
    slopes = rng.normal(0, rng.choice([0.3, 1.0, 3.0]), width) * (rng.random(width) < 0.4)
    level = rng.permutation(n) % 4
    eta = (x - x.mean(axis=0)) / x.std(axis=0) @ slopes + rng.normal(0, 0.7, 4)[level]
    if family in ("logit", "probit"):
        latent = eta + rng.logistic(size=n)
        y = latent > np.quantile(latent, rng.choice([0.5, 0.93]))
    else:
        rates = np.exp(np.clip(eta / 2, -6, 6) + rng.choice([-1.5, 1.0]))
        y = rng.poisson(rates * rng.gamma(2, 0.5, n))
    data = pd.DataFrame(x).add_prefix("x").assign(f=pd.Categorical(level), y=y.astype(int))
    return BayesVarSel.from_formula("y ~ .", data, family=family)


def errors(seed, width):
    """By engine: the largest error in an inclusion probability, and the largest one reported."""
    prior, found = PRIORS[seed % 5], {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DataWarning)
        model = awkward(seed, width)
        exact = model.fit(prior, method="enumerate", n_jobs=1).inclusion_probs
        for method in "auto", "mcmc":
            results = model.fit(prior, method=method, rng=seed, n_jobs=1)
            found[results.method, "true"] = (results.inclusion_probs - exact).abs().max()
            found[results.method, "reported"] = results.inclusion_mcse.max()
    return found, any("Separation" in str(warning.message) for warning in caught)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=300)
    found, separated = zip(
        *(errors(seed, 13) for seed in range(parser.parse_args().replications)), strict=True
    )
    table = pd.DataFrame(found).quantile([0.5, 0.9, 0.99, 1.0]).T
    table.index = pd.MultiIndex.from_tuples(table.index)
    print(f"Errors on {len(found)} problems, {sum(separated)} of them separated")
    print(table.set_axis(["median", "90%", "99%", "worst"], axis=1).map("{:.1e}".format))


if __name__ == "__main__":
    main()
