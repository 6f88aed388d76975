"""Work out cases/, panel/ and glm/ again, one model at a time and without bayesvs.

    python tests/reference/recompute.py [FILE ...]

For each file it prints the largest gap to the stored inclusion probabilities, and to the stored
means and sds, in sds. All of them take some minutes. docs/mathematics.md has the formulas.
"""

import itertools
import json
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import linalg, optimize, special, stats

HERE = Path(__file__).parent


# Priors


def g_nodes(prior, n, k, k0):
    """Values of g and their log prior weights: the trapezoid rule in the log of g's excess."""
    name, given = prior
    if name == "GPrior":
        return np.array([n if given["g"] == "n" else given["g"]], float), np.zeros(1)
    excess, a = np.exp(np.arange(-60, 70, 0.1)), given.get("a", 3)
    lower = {"Robust": (n + 1) / (k + k0) - 1, "Intrinsic": n / (k + 2)}.get(name, 0.0)
    g = lower + excess
    log_density = {
        "Robust": lambda: np.log(np.sqrt(lower + 1) / 2) - 1.5 * np.log1p(g),
        "Intrinsic": lambda: np.log(np.sqrt(lower / excess) / (np.pi * g)),
        "ZellnerSiow": lambda: stats.invgamma.logpdf(g, 0.5, scale=n / 2),
        "HyperG": lambda: np.log(a / 2 - 1) - a / 2 * np.log1p(g),
        "HyperGN": lambda: np.log((a / 2 - 1) / n) - a / 2 * np.log1p(g / n),
    }[name]()
    return g, log_density + np.log(0.1 * excess)


def weigh(prior, n, k, k0, log_bayes_factor, statistic, best_g):
    """A model's log evidence, and values of s = g/(1 + g) with their posterior probabilities."""
    if k == 0 or prior[0] in ("BIC", "AIC"):
        penalty = np.log(n) if prior[0] == "BIC" else 2
        s = g_nodes(prior, n, 1, k0)[0] if prior[0] == "GPrior" else np.array([1e300])
        return (statistic - penalty * k) / 2, s / (1 + s), np.ones(1)
    is_local = prior[0] == "EmpiricalBayes"
    g, logs = (np.array([max(best_g, 0)]), 0.0) if is_local else g_nodes(prior, n, k, k0)
    logs = logs + log_bayes_factor(g)
    return special.logsumexp(logs), g / (1 + g), special.softmax(logs)


def log_model_prior(model_prior, size, count, rows):
    name, given = model_prior
    if name == "BetaBinomial":
        return special.betaln(given.get("a", 1) + size, given.get("b", 1) + count - size)
    if name == "Parsimonious":
        w = min(0.5, rows / (count * np.log(count)))
        return sum(np.log(min((j + 1) / (count - j), w / (1 - w))) for j in range(size))
    return size * special.logit(given["w"]) if name == "Bernoulli" else 0.0


def average(case, terms, n_flat, rows, one_model):
    """`one_model` takes a mask of the columns, and gives the log evidence, means and variances."""
    models = np.array(list(itertools.product([False, True], repeat=len(terms))))
    widths, logs, means, variances = [len(columns) for columns in terms.values()], [], [], []
    for model in models:
        log, mean, variance = one_model(np.append([True] * n_flat, np.repeat(model, widths)) > 0)
        logs.append(log + log_model_prior(case["model_prior"], model.sum(), len(terms), rows))
        means.append(mean)
        variances.append(variance)
    probs = special.softmax(logs)
    mean = probs @ means
    sd = np.sqrt(probs @ (variances + (means - mean) ** 2))
    return special.logsumexp(logs), dict(zip(terms, probs @ models, strict=True)), mean, sd


# The linear model, from the full model's estimate b with covariance V on v degrees of freedom


def linear(case, names, n_flat, b, V, C, v, n, k0):
    candidates, m = np.arange(len(b)) >= n_flat, v + len(b) - n_flat

    def wald_and_projection(out):
        projection = np.eye(len(b))
        projection[:, out] -= C[:, out] @ np.linalg.inv(C[np.ix_(out, out)])
        return b[out] @ np.linalg.solve(V[np.ix_(out, out)], b[out]), projection

    W0, P0 = wald_and_projection(candidates)
    exponent = (
        n if case.get("cov_type", "nonrobust") == "nonrobust" and "instruments" not in case else m
    )

    def solve(prior):
        def one_model(held):
            (W, P), k = wald_and_projection(~held), held.sum() - n_flat
            Q, D = (v + W) / (v + W0), P - P0
            log, s, probs = weigh(
                *(prior, n, k, k0),
                lambda g: (m - k) / 2 * np.log1p(g) - m / 2 * np.log1p(g * Q),
                -exponent * np.log(Q),
                (1 / Q - 1) * (m - k) / max(k, 1) - 1,
            )
            scales = probs * (1 - s + s * Q) * (v + W0) / (m - 2 - k * (prior[0] in ("BIC", "AIC")))
            parts = [np.diag(A @ V @ B.T) for A, B in [(P0, P0), (2 * P0, D), (D, D)]]
            variance = sum(
                scales @ s**power * part for power, part in zip((0, 0.5, 1), parts, strict=True)
            )
            return (
                log,
                (P0 + probs @ s * D) @ b,
                variance + probs @ (s - probs @ s) ** 2 * (D @ b) ** 2,
            )

        return average(case, {name: [name] for name in names[n_flat:]}, n_flat, n - k0, one_model)

    if case["prior"] != ["EmpiricalBayes", {"scope": "global"}]:
        return names, *solve(case["prior"])[1:]
    best = optimize.minimize_scalar(
        lambda t: -solve(["GPrior", {"g": np.exp(t)}])[0], (3, 5), tol=1e-7
    )
    return names, *solve(["GPrior", {"g": np.exp(best.x)}])[1:]


def dummies(data, factors):
    return np.hstack(
        [np.empty((len(data), 0)), *(pd.get_dummies(data[f], dtype=float) for f in factors)]
    )


def jackknife(Z, e, groups):
    """By refitting without each cluster."""
    labels = pd.factorize(groups)[0]
    moves = np.array(
        [np.linalg.lstsq(Z[labels != g], e[labels != g], 1e-5)[0] for g in set(labels)]
    )
    return moves.T @ moves * (1 - 1 / len(moves))


def meat(case, data, Z, e, a):
    (N, p), kind = Z.shape, case["cov_type"]
    if kind == "cluster":
        ways = [data[name].astype(str) for name in case["cluster"]]
        M = sum(jackknife(Z, e, way) for way in ways)
        M = M - (jackknife(Z, e, ways[0] + " " + ways[1]) if len(ways) == 2 else 0)
        return M, min(way.nunique() for way in ways) - 1
    if kind == "HAC":
        L = case.get("maxlags", int(1.3 * np.sqrt(N)))
        bartlett = linalg.toeplitz(np.maximum(1 - np.arange(N) / (L + 1), 0))
        return Z.T * e @ bartlett @ (Z.T * e).T * N / (N - p), min(N - p - a, 1.5 * N / (L + 1))
    left = 1 - np.sum(Z**2, axis=1)
    times = {"HC0": 1, "HC1": N / (N - p), "HC2": 1 / left, "HC3": 1 / left**2}[kind]
    return Z.T * (e**2 * times) @ Z, N - p - a


def robust_cov(case, data, Z, e, R, a, s2):
    (N, p), clusters = Z.shape, case.get("cluster", [])
    nested = [
        f
        for f in case.get("absorb", [])
        if any(data.groupby(f)[c].nunique().max() == 1 for c in clusters)
    ]
    M, v = meat(case, data, Z, e, a)
    M = M * (N - p) / (N - p - a + (np.linalg.matrix_rank(dummies(data, nested)) if nested else 0))
    values, vectors = np.linalg.eigh(M)
    floored = M = vectors * np.maximum(values, s2) @ vectors.T
    for u in np.linalg.inv(R)[(a == 0) :] if clusters else []:
        u = u / np.linalg.norm(u)
        sums = [pd.Series((Z @ u) ** 2).groupby(data[c].to_numpy()).sum() for c in clusters]
        effective = min(1 / (c @ c) for c in sums)
        f = max(1, stats.t.ppf(0.975, max(effective - 1, 1)) / stats.t.ppf(0.975, v)) ** 2
        M = M + (f - 1) * (u @ floored @ u) * np.outer(u, u)
    return M, v


def linear_case(case, data):
    absorb = case.get("absorb", [])
    while not (kept := np.all([data.groupby(f)[f].transform("size") > 1 for f in absorb], 0)).all():
        data = data[kept]
    weights = case.get("weights") or np.ones(len(data))
    roots = np.sqrt(np.asarray(data[weights] if isinstance(weights, str) else weights))[:, None]
    effects = linalg.orth(dummies(data, absorb) * roots) if absorb else roots[:, :0]

    def within(columns):
        values = data.assign(Intercept=1.0)[columns].to_numpy(float) * roots
        return values - effects @ (effects.T @ values)

    flat = ["Intercept"] * (not absorb) + case["always"]
    names, a = flat + case["candidates"], effects.shape[1]
    X, y = within(names), within([case["response"]])[:, 0]
    fitted = X
    if "instruments" in case:
        basis = linalg.orth(
            within([n for n in names if n not in case["always"]] + case["instruments"])
        )
        fitted = basis @ (basis.T @ X)
    (Z, R), (N, p) = np.linalg.qr(fitted), X.shape
    inverse = np.linalg.inv(R)
    b = inverse @ Z.T @ y
    e, v = y - X @ b, N - p - a
    M = e @ e / v * np.eye(p)
    if case.get("cov_type", "nonrobust") != "nonrobust":
        M, v = robust_cov(case, data, Z, e, R, a, e @ e / v)
    n, k0 = (N - a + 1, len(flat) + 1) if absorb else (N, len(flat))
    return linear(case, names, len(flat), b, inverse @ M @ inverse.T, inverse @ inverse.T, v, n, k0)


# Binary and count responses


def glm_case(case, data):
    left, right = case["formula"].split(" ~ ")
    terms = {term: re.findall(r"\w+", term.removeprefix("cbind")) for term in right.split(" + ")}
    flat = ["Intercept", *(case["always"] or [])]
    names = flat + [column for columns in terms.values() for column in columns]
    X, trials, y = (
        data.assign(Intercept=1.0)[names].to_numpy(float),
        np.ones(len(data)),
        data.get(left),
    )
    if y is None:
        successes, failures = map(data.eval, left.removeprefix("cbind(")[:-1].split(", "))
        trials, y = (successes + failures).to_numpy(float), successes / (successes + failures)
    n, k0, y = trials.sum(), len(flat), y.to_numpy(float)
    offset = data[case["offset"]].to_numpy() if case["offset"] else None
    kinds = sm.families
    family = {"logit": kinds.Binomial(), "probit": kinds.Binomial(kinds.links.Probit())}.get(
        case["family"], kinds.Poisson()
    )
    if case["family"] == "negative_binomial":
        full = sm.NegativeBinomial(y, X, offset=offset).fit(method="newton", disp=False)
        family = kinds.NegativeBinomial(alpha=full.params[-1])

    def fit(held):
        return sm.GLM(y, X[:, held], family, offset=offset, var_weights=trials).fit(tol=1e-12)

    if case["separated"]:
        y = (n * y + fit(np.arange(k0)).fittedvalues) / (n + 1)
    null, full, phi = fit(np.arange(k0)), fit(np.arange(len(names))), case["dispersion"] or 1.0
    if case["family"] == "poisson" and not case["dispersion"]:
        phi = max(1.0, full.pearson_chi2 / full.df_resid)

    def one_model(held):
        fitted, k = fit(held), held.sum() - k0
        z, information = (
            (null.deviance - fitted.deviance) / phi,
            -fitted.model.hessian(fitted.params, 1.0, True) / phi,
        )
        log, s, probs = weigh(
            case["prior"],
            n,
            k,
            k0,
            lambda g: z / 2 * g / (1 + g) - k / 2 * np.log1p(g),
            z,
            z / max(k, 1) - 1,
        )
        J, b, mean_s = information[:k0, :k0], fitted.params[k0:], probs @ s
        T = np.linalg.solve(J, information[:k0, k0:])
        V = mean_s * np.linalg.inv(information[k0:, k0:] - information[k0:, :k0] @ T)
        V += probs @ (s - mean_s) ** 2 * np.outer(b, b)
        mean, variance = np.zeros((2, len(names)))
        mean[held] = np.append(fitted.params[:k0] + (1 - mean_s) * T @ b, mean_s * b)
        variance[held] = np.append(np.diag(np.linalg.inv(J) + T @ V @ T.T), np.diag(V))
        return log, mean, variance

    return names, *average(case, terms, k0, n - k0, one_model)[1:]


def gaps(path):
    """The largest in a probability, and the largest in a mean or an sd, in sds."""
    case = json.loads(path.read_text())
    data = pd.read_csv(
        (HERE / "data" if path.parent.name == "cases" else path.parent) / case["data"]
    )
    names, probs, mean, sd = (glm_case if "family" in case else linear_case)(case, data)
    found = pd.DataFrame({"params": mean, "bse": sd}, names)
    stored = pd.DataFrame({key: case[key] for key in found}, case.get("columns"))
    in_probs = max(abs(prob - case["inclusion_probs"][term]) for term, prob in probs.items())
    return in_probs, (found - stored).div(stored["bse"], axis=0).abs().max(axis=None)


if __name__ == "__main__":
    every = (
        path
        for folder in ("cases", "panel", "glm")
        for path in sorted(HERE.glob(f"{folder}/*.json"))
    )
    for path in list(map(Path, sys.argv[1:])) or every:
        print("{:32} {:.1e} {:.1e}".format(path.stem, *gaps(path)), flush=True)
