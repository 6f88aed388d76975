"""Absorbed effects and clustered errors beside pyfixest; wide factors beside one OLS."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd

from bayesvs import BayesVarSel, priors
from benchmarks.measure import report, seconds, simulated, timed

CANDIDATES = " + ".join(f"x{j}" for j in range(15))


def with_effects(**factors):
    """Fifteen candidates, five of them real, which share the factors' effects with y."""
    rng = np.random.default_rng(0)
    effects = sum(rng.standard_normal(codes.max() + 1)[codes] for codes in factors.values())
    return simulated(len(effects), 15).add(effects, axis=0).assign(**factors)


def firms_and_years(rows):
    """Each firm is seen for ten years in a row, out of twenty."""
    firm, age = np.divmod(np.arange(rows), 10)
    entry = np.random.default_rng(1).integers(11, size=firm.max() + 1)
    return with_effects(firm=firm, year=entry[firm] + age)


def workers_and_firms(rows, reach):
    """Five workers to a firm. A tenth move each year, at most `reach` firms along a ring."""
    rng, workers = np.random.default_rng(1), rows // 10
    moves = rng.integers(-reach, reach + 1, (workers, 10)) * (rng.random((workers, 10)) < 0.1)
    firm = (np.arange(workers)[:, None] // 5 + moves.cumsum(axis=1)) % (workers // 5)
    return with_effects(worker=np.arange(rows) // 10, firm=firm.ravel())


def summary_of(data, effects, cluster):
    model = BayesVarSel.from_formula(f"y ~ {CANDIDATES} | {effects}", data, cluster=cluster)
    return str(model.fit().summary())


def in_pyfixest(data, effects, cluster, **options):
    import pyfixest

    formula = f"y ~ {CANDIDATES} | {effects}"
    return pyfixest.feols(formula, data, vcov={"CRV1": cluster}, **options)


def large_panel():
    data = firms_and_years(1_000_000)
    task = data, "firm + year", "firm"
    own, peer = seconds(partial(summary_of, *task)), seconds(partial(in_pyfixest, *task))
    report("10^6 rows, 10^5 firms, 20 years: formula to summary", own, "s")
    report("  over one regression in pyfixest", own / peer, "x", at_most=0.5)
    by_default = seconds(partial(summary_of, data, "firm + year", None))
    report("  the same, choosing the clusters itself", by_default / peer, "x", at_most=0.5)
    tracemalloc.start()
    summary_of(*task)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    report("  memory, over the data's", peak / data.memory_usage().sum(), "x", at_most=3)


def ten_million_rows():
    small = seconds(partial(summary_of, firms_and_years(10**6), "firm + year", "firm"), 1)
    large = timed(partial(summary_of, firms_and_years(10**7), "firm + year", "firm"))[0]
    report("10^7 rows: time for each row, over that at 10^6", large / small / 10, "x", at_most=1.25)


def weak_links(rows=100_000):
    """Beside pyfixest's default and its solver for hard cases. Exact slopes are by sparse LU."""
    from pyfixest import LsmrDemeaner, MapDemeaner

    for label, reach in ("anywhere", rows), ("nearby", 200):
        data = workers_and_firms(rows, reach)
        task, exact = (data, "worker + firm", "worker"), exact_slopes(data)
        own = seconds(partial(summary_of, *task))
        model = BayesVarSel.from_formula(f"y ~ {CANDIDATES} | {task[1]}", data)
        slopes = model.fit(priors.BIC(), priors.Bernoulli(1), cov_type="nonrobust").params
        error = (slopes - exact).abs().max()
        in_pyfixest(data[:2000], *task[1:])
        for name, demeaner in ("default", MapDemeaner()), ("LSMR", LsmrDemeaner()):
            peer, fitted = timed(partial(in_pyfixest, *task, demeaner=demeaner))
            report(
                f"Few moves, to firms {label}: over pyfixest's {name}", own / peer, "x", at_most=1
            )
            # Below this, the exact slopes' own rounding would decide.
            allowed = max((fitted.coef() - exact).abs().max(), 1e-13)
            report("  error in the slopes; the target is pyfixest's", error, at_most=allowed)


def exact_slopes(data):
    from scipy import sparse
    from scipy.sparse.linalg import splu

    values = data.drop(columns=["worker", "firm"]).to_numpy()
    dummies = sparse.hstack(
        [sparse.csr_array((np.ones(len(data)), (data.index, data[f]))) for f in ("worker", "firm")]
    )
    # The ridge only makes the equations regular; refinement removes its effect.
    gram = dummies.T @ dummies + 1e-9 * sparse.identity(dummies.shape[1])
    factor = splu(gram.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0)
    for _ in range(3):
        values = values - dummies @ factor.solve(dummies.T @ values)
    return pd.Series(
        np.linalg.lstsq(values[:, 1:], values[:, 0], rcond=None)[0], data.columns[1:-2]
    )


def wide_factors():
    import statsmodels.api as sm

    for levels in 700, 2000:
        data = simulated(10_000, 10, [levels])
        data["f0"] = data.f0.cat.rename_categories("level {}".format)
        own = timed(partial(BayesVarSel.from_formula, "y ~ .", data))[0]
        exog = sm.add_constant(pd.get_dummies(data.drop(columns="y"), drop_first=True, dtype=float))
        peer = timed(sm.OLS(data.y, exog).fit)[0]
        report(
            f"The design of a {levels:,}-level candidate, over one OLS", own / peer, "x", at_most=1
        )


def wide_treatment(runs=40):
    """600 controls on 300 rows. Five drive the treatment, and the response only weakly."""
    import statsmodels.api as sm

    counts = np.zeros(3)
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame(rng.standard_normal((300, 600))).add_prefix("x")
        need, other = data.iloc[:, :5].sum(axis=1), data.iloc[:, 5:10].sum(axis=1)
        treated = 0.6 * need + rng.standard_normal(300)
        response = 0.5 * treated + 0.15 * need + 0.5 * other + rng.standard_normal(300)
        results = BayesVarSel(response, data.assign(d=treated), treatment="d").fit(rng=seed)
        oracle = sm.OLS(response, sm.add_constant(data.iloc[:, :10].assign(d=treated))).fit()
        intervals = (fit.conf_int().loc["d"] for fit in (results, oracle))
        counts += [*(lower < 0.5 < upper for lower, upper in intervals), results.converged]
    covered, covered_by_oracle, converged = 100 * counts / runs
    label = f"600 controls on 300 rows, {runs} runs"
    report(f"{label}: 95% intervals that cover", covered, "%", at_least=90)
    report(f"{label}: those of the true model's OLS", covered_by_oracle, "%")
    report(f"{label}: fits that converge", converged, "%", at_least=100)


def run(_folder):
    large_panel()
    ten_million_rows()
    weak_links()
    wide_factors()
    wide_treatment()
