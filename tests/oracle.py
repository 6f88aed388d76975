"""The posterior by brute force: least squares for each model, and adaptive quadrature over g.

It takes only the raw columns and the priors' parameters from the package, and none of its
arithmetic. The usual call is ``assert_agrees(results)``; `solve` gives the numbers themselves.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special

from bayesvs import priors


@dataclass
class Truth:
    """Named as on the results. `models` has a row for each model that the prior allows."""

    models: pd.DataFrame
    inclusion_probs: pd.Series
    prior_inclusion_probs: pd.Series
    joint_inclusion_probs: pd.DataFrame
    size_probs: np.ndarray
    prior_size_probs: np.ndarray
    entropy: float
    params: pd.Series
    cov_params: pd.DataFrame
    scale: float

    @property
    def bse(self):
        return pd.Series(np.sqrt(np.diag(self.cov_params)), self.params.index)


class Regression:
    """A model's weighted columns, with the flat ones projected out."""

    def __init__(self, model):
        variables = model.design.variables
        self.names, self.candidates = variables.column_names, [t.name for t in variables.terms]
        self.n = len(variables.endog)
        self.weights = np.ones(self.n) if variables.weights is None else variables.weights
        self.raw = np.column_stack([variables.exog, variables.endog]) * self.weights[:, None] ** 0.5
        self.flat = self.independent(range(variables.n_flat), [])
        self.m = self.n - len(self.flat)
        self.flat_inverse = np.linalg.pinv(self.raw[:, self.flat])
        self.loadings = self.flat_inverse @ self.raw
        self.x = self.raw - self.raw[:, self.flat] @ self.loadings
        self.y = self.x[:, -1]
        self.null_rss = self.y @ self.y

        # A term keeps the columns that add to its parents; with none, it is no candidate.
        self.columns, own = {}, {term.name: term.columns for term in variables.terms}
        for term in variables.terms:
            family = self.independent([c for p in term.parents for c in own[p]], self.flat)
            if kept := self.independent(term.columns, self.flat + family):
                self.columns[term.name] = kept
        self.terms = list(self.columns)
        self.parents = {t.name: set(t.parents) & set(self.terms) for t in variables.terms}

    def has_full_rank(self, columns):
        matrix = self.raw[:, columns]
        norms = np.linalg.norm(matrix, axis=0)
        return norms.all() and np.linalg.matrix_rank(matrix / norms, tol=1e-11) == len(columns)

    def independent(self, columns, given):
        kept = []
        for column in columns:
            if self.has_full_rank([*given, *kept, column]):
                kept.append(column)
        return kept

    def columns_of(self, terms):
        return [column for term in terms for column in self.columns[term]]

    def allowed(self, spare_dof=2, max_size=None):
        for size in range(min(len(self.terms), self.n if max_size is None else max_size) + 1):
            for terms in combinations(self.terms, size):
                columns = self.columns_of(terms)
                if len(columns) > self.m - spare_dof:
                    continue
                has_parents = all(self.parents[term] <= set(terms) for term in terms)
                if has_parents and (not terms or self.has_full_rank(self.flat + columns)):
                    yield terms

    def least_squares(self, columns):
        """The coefficients, the inverse of X'X, and the residual sum of squares."""
        x = self.x[:, columns]
        norms = np.linalg.norm(x, axis=0)
        inverse = np.linalg.pinv(x / norms, rcond=1e-15) / norms[:, None]
        b = np.linalg.lstsq(x / norms, self.y, rcond=1e-15)[0] / norms
        return b, inverse @ inverse.T, float(np.sum((self.y - x @ b) ** 2))

    def term_gram(self, terms):
        """X'X / n with every entry between two different terms set to zero."""
        owner = np.repeat(np.arange(len(terms)), [len(self.columns[term]) for term in terms])
        x = self.x[:, self.columns_of(terms)]
        return x.T @ x / self.n * (owner[:, None] == owner)

    def by_column(self, value, terms):
        by_term = value if isinstance(value, Mapping) else dict.fromkeys(terms, value)
        return np.array([by_term[term] for term in terms for _ in self.columns[term]], dtype=float)


def fits(model, spare_dof=2, max_size=None):
    """The terms, size, columns, RSS, AIC and BIC of every model that the design allows."""
    data = Regression(model)
    table = pd.DataFrame({"terms": list(data.allowed(spare_dof, max_size))})
    table["size"] = table["terms"].map(len)
    table["k"] = [len(data.columns_of(terms)) for terms in table["terms"]]
    table["rss"] = [data.least_squares(data.columns_of(terms))[2] for terms in table["terms"]]
    deviance = data.n * (np.log(2 * np.pi * table["rss"] / data.n) + 1) - np.log(data.weights).sum()
    table["aic"] = deviance + 2 * (table["k"] + len(data.flat))
    table["bic"] = deviance + math.log(data.n) * (table["k"] + len(data.flat))
    return table


def log_model_prior(model_prior, terms, all_terms, dof):
    size, count = len(terms), len(all_terms)
    match model_prior:
        case None | priors.Uniform():
            return 0.0
        case priors.Bernoulli(w=w):
            w = w if isinstance(w, Mapping) else dict.fromkeys(all_terms, w)
            return special.xlogy(1, [w[t] if t in terms else 1 - w[t] for t in all_terms]).sum()
        case priors.BetaBinomial(a=a, b=b, mean_size=mean):
            b = b if mean is None else (count - mean) / mean
            return special.betaln(a + size, b + count - size)
        case priors.Parsimonious():
            w = min(0.5, dof / (count * np.log(count))) if count > 1 else 0.5
            return sum(np.log(min((j + 1) / (count - j), w / (1 - w))) for j in range(size))
        case priors.BySize(probs=probs):
            return special.xlogy(1, probs[size] / math.comb(count, size))
    return model_prior(terms)


def fixed_g(g, m, k, q):
    """The log Bayes factor, then s, 1 - s and their product, for the shrinkage s = g/(1 + g)."""
    s, rest = g / (1 + g), 1 / (1 + g)
    return (m - k) / 2 * math.log1p(g) - m / 2 * math.log1p(g * q), s, rest, s * rest


def g_density(prior, n, k, k0):
    """The least g, and the log density of g as a function of its excess over that."""
    match prior:
        case priors.HyperGN(a=a):
            return 0.0, lambda g: math.log((a - 2) / (2 * n)) - a / 2 * math.log1p(g / n)
        case priors.HyperG(a=a):
            return 0.0, lambda g: math.log((a - 2) / 2) - a / 2 * math.log1p(g)
        case priors.ZellnerSiow():
            return 0.0, lambda g: math.log(n / 2 / math.pi) / 2 - 1.5 * math.log(g) - n / 2 / g
        case priors.Robust():
            r = (n + 1) / (k + k0)
            return r - 1, lambda e: math.log(r / 4) / 2 - 1.5 * math.log(r + e)
        case priors.Intrinsic():
            c = n / (k + 2)  # u = asin(sqrt(c / g)), whose derivative gives the density
            return c, lambda e: math.log(math.sqrt(c / e) / (c + e) / math.pi)
    raise TypeError(f"The oracle does not know {prior!r}.")


def mixed_g(lower, log_density, m, k, q):
    """What `fixed_g` gives, averaged over g."""

    def log_integrand(t):
        return fixed_g(lower + math.exp(t), m, k, q)[0] + log_density(math.exp(t)) + t

    grid = np.arange(-80.0, 180.0, 2.0)
    start = max(grid, key=log_integrand)
    peak = optimize.minimize_scalar(lambda t: -log_integrand(t), bounds=(start - 2, start + 2)).x
    level = log_integrand(peak)

    def integrand(t, moment):
        moments = (1.0, *fixed_g(lower + math.exp(t), m, k, q)[1:])
        return math.exp(log_integrand(t) - level) * moments[moment]

    # Rounding in the integrand grows with the rows, and more must not be asked than it allows.
    options = {"epsabs": 0, "epsrel": max(1e-11, 1e-14 * m), "limit": 200}
    cuts = peak + np.array([-20, -4, -0.5, 0.5, 4, 20])
    total, *moments = (
        integrate.quad(integrand, -110, 220, (moment,), points=cuts, **options)[0]
        for moment in range(4)
    )
    return level + math.log(total), *np.divide(moments, total)


def g_family(data, prior, k, q):
    if k == 0:
        return 0.0, 0.0, 1.0, 0.0
    match prior:
        case priors.GPrior(g=g):
            square = len(data.columns_of(data.terms)) ** 2
            g = {"n": data.n, "ric": square, "bric": max(data.n, square)}.get(g, g)
            return fixed_g(g, data.m, k, q)
        case priors.EmpiricalBayes():
            f_statistic = (1 - q) / k / (q / (data.m - k))
            return fixed_g(max(f_statistic - 1, 0), data.m, k, q)
        case priors.GMixture():
            return mixed_g(*g_density(prior, data.n, k, len(data.flat)), data.m, k, q)
    return prior(data.n, data.m, k, q)


def global_g(data, models, log_priors):
    """The g at which the marginal likelihood peaks: found on a grid, then by its derivative."""
    k = np.array([len(data.columns_of(terms)) for terms in models])
    q = np.array([data.least_squares(data.columns_of(t))[2] for t in models]) / data.null_rss

    def log_weights(g):
        return log_priors + (data.m - k) / 2 * np.log1p(g) - data.m / 2 * np.log1p(g * q)

    def slope(g):
        return special.softmax(log_weights(g)) @ ((data.m - k) / (1 + g) - data.m * q / (1 + g * q))

    grid = np.exp(np.arange(-12, 60, 0.05))
    best = int(np.argmax([special.logsumexp(log_weights(g)) for g in grid]))
    if best == 0 or not k.any():
        return 1e-300
    return optimize.brentq(slope, grid[best - 1], grid[best + 1], xtol=1e-300)


def one_model(data, prior, terms):
    """The log marginal likelihood, the slopes' mean and covariance, and the mean of sigma^2."""
    columns = data.columns_of(terms)
    x, k, n, m = data.x[:, columns], len(columns), data.n, data.m
    if isinstance(prior, priors.SpikeSlab):
        s2 = prior.sigma2
        if s2 is None:
            basis = data.independent(data.columns_of(data.terms), data.flat)
            s2 = data.least_squares(basis)[2] / (m - len(basis) + 1)
        gamma = data.by_column(n if prior.gamma == "n" else prior.gamma, terms)
        precision = data.term_gram(terms) / (gamma * (s2 / n if prior.rescaled else 1))
        a, c = x.T @ x / s2 + precision, x.T @ data.y / s2
        mean = np.linalg.solve(a, c)
        misfit = np.sum((data.y - x @ mean) ** 2) / s2 + mean @ precision @ mean
        log_ratio = np.linalg.slogdet(precision)[1] - np.linalg.slogdet(a)[1]
        return (log_ratio - misfit) / 2, mean, np.linalg.inv(a), s2

    b, v, rss = data.least_squares(columns)
    q = rss / data.null_rss
    match prior:
        case priors.BIC():
            evidence = -n / 2 * math.log(q) - k / 2 * math.log(n)
        case priors.AIC():
            evidence = -n / 2 * math.log(q) - k
        case priors.MitchellBeauchamp(gamma=gamma):
            left_out = data.by_column(gamma, [term for term in data.terms if term not in terms])
            log_det = np.linalg.slogdet(x.T @ x)[1] - np.linalg.slogdet(data.term_gram(terms))[1]
            evidence = np.log(left_out).sum() + k / 2 * math.log(math.pi) - log_det / 2
            evidence += special.gammaln((m - k) / 2) - (m - k) / 2 * math.log(rss)
        case _:
            evidence, s, rest, product = g_family(data, prior, k, q)
            unit = data.null_rss / (m - 2)
            cov = (product + (s - product) * q) * unit * v + (s * rest - product) * np.outer(b, b)
            return evidence, s * b, cov, unit * (rest + s * q)
    return evidence, b, rss / (m - k - 2) * v, rss / (m - k - 2)


def spare_dof(prior):
    return 3 if isinstance(prior, priors.BIC | priors.AIC | priors.MitchellBeauchamp) else 2


def solve(model, prior, model_prior=None, max_size=None):
    """The posterior for a `BayesVarSel` that is not orthogonalized.

    No `model_prior` means a uniform one. For priors that the package lacks, `prior` may be a
    function from (n, m, k, q) to what `fixed_g` gives, and `model_prior` one from terms to a log.
    """
    data = Regression(model)
    weighted = {
        terms: weight
        for terms in data.allowed(spare_dof(prior), max_size)
        if (weight := log_model_prior(model_prior, terms, data.terms, data.m)) > -np.inf
    }
    models, log_priors = list(weighted), np.array(list(weighted.values()))
    if prior == priors.EmpiricalBayes("global"):
        prior = priors.GPrior(global_g(data, models, log_priors))
    evidence, means, covs, variances = zip(
        *(one_model(data, prior, t) for t in models), strict=True
    )
    probs, prior_probs = special.softmax(evidence + log_priors), special.softmax(log_priors)

    width, scale = len(data.names), probs @ variances
    slopes, cov = np.zeros((len(models), width)), np.zeros((width, width))
    for row, terms in enumerate(models):
        columns = data.columns_of(terms)
        slopes[row, columns] = means[row]
        cov[np.ix_(columns, columns)] += probs[row] * covs[row]
    mean = probs @ slopes
    cov += (slopes - mean).T * probs @ (slopes - mean)
    # Given the slopes, the flat coefficients are those of the residuals on the flat columns.
    to_all = np.eye(width)
    to_all[data.flat] = -data.loadings[:, :-1]
    mean, cov = to_all @ mean, to_all @ cov @ to_all.T
    mean[data.flat] += data.loadings[:, -1]
    cov[np.ix_(data.flat, data.flat)] += scale * data.flat_inverse @ data.flat_inverse.T

    held = np.array([[name in terms for name in data.candidates] for terms in models], dtype=float)
    sizes, n_sizes = held.sum(axis=1).astype(int), len(data.terms) + 1
    log_factors = np.array(evidence) - one_model(data, prior, ())[0]
    table = pd.DataFrame(
        {"terms": models, "prob": probs, "prior_prob": prior_probs, "log_bayes_factor": log_factors}
    )
    return Truth(
        models=table.iloc[np.argsort(-(evidence + log_priors))].reset_index(drop=True),
        inclusion_probs=pd.Series(probs @ held, data.candidates),
        prior_inclusion_probs=pd.Series(prior_probs @ held, data.candidates),
        joint_inclusion_probs=pd.DataFrame(held.T * probs @ held, data.candidates, data.candidates),
        size_probs=np.bincount(sizes, probs, n_sizes),
        prior_size_probs=np.bincount(sizes, prior_probs, n_sizes),
        entropy=float(special.entr(probs).sum()),
        params=pd.Series(mean, data.names),
        cov_params=pd.DataFrame(cov, data.names, data.names),
        scale=float(scale),
    )


def assert_agrees(results, max_size=None, truth=None, tolerance=1e-8):
    """Check all that an exact fit says. Moments, in units of the sds, get ten times the room."""
    truth = truth or solve(results.model, results.prior, results.model_prior, max_size)
    assert results.n_models == len(truth.models)
    names = ["inclusion_probs", "joint_inclusion_probs", "size_probs"]
    if results.prior.has_prior_probs:
        names += ["prior_inclusion_probs", "prior_size_probs"]
    for name in names:
        assert_allclose(getattr(results, name), getattr(truth, name), 0, tolerance, err_msg=name)
    assert_allclose(results.entropy, truth.entropy, 0, 10 * tolerance, err_msg="entropy")
    assert_allclose(results.scale, truth.scale, 10 * tolerance, err_msg="scale")

    # A coefficient that is all but surely zero is judged on the scale of its column.
    variables = results.model.design.variables
    norms = np.linalg.norm(variables.exog, axis=0)
    sds = np.maximum(truth.bse, 1e-2 * np.sqrt(truth.scale) / np.where(norms > 0, norms, 1))
    errors = (results.params - truth.params) / sds
    assert_allclose(errors, 0, 0, 10 * tolerance, err_msg="params")
    errors = (results.cov_params() - truth.cov_params) / np.outer(sds, sds)
    assert_allclose(errors, 0, 0, 20 * tolerance, err_msg="cov_params")

    top, known = results.top_models(len(truth.models) + 1), truth.models.set_index("terms")
    assert sorted(top["terms"]) == sorted(known.index)
    assert_allclose(top["prob"], known["prob"], 0, tolerance, err_msg="order of top_models")
    known = known.loc[top["terms"].tolist()]
    assert_allclose(top["prob"], known["prob"], 0, tolerance, err_msg="prob")
    assert_allclose(
        top["log_bayes_factor"], known["log_bayes_factor"], tolerance, 10 * tolerance, err_msg="BF"
    )
    assert_allclose(results.hpm.prob, known["prob"].max(), 0, tolerance, err_msg="hpm")


def assert_best_subsets(results, max_size=None, tolerance=1e-9):
    """Check the best model of each size, and those of the lowest AIC and BIC."""
    table = fits(results.model, spare_dof(results.prior), max_size)
    found, least = results.best_subsets(), table.groupby("size")["rss"].min().iloc[1:]
    assert found.attrs["exact"]
    assert found["size"].tolist() == least.index.tolist()
    assert set(found["terms"]) <= set(table["terms"])
    assert_allclose(found["rss"], least, tolerance)
    for name, chosen in ("aic", results.aic_model), ("bic", results.bic_model):
        assert chosen.exact
        assert chosen.terms in set(table["terms"])
        assert_allclose(getattr(chosen, name), table[name].min(), 0, tolerance * results.nobs)
