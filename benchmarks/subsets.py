"""Best subsets by branch and bound, beside R's leaps."""

import numpy as np

from bayesvs import BayesVarSel, datasets
from benchmarks.measure import in_r, report, timed

# leaps' own running RSS gathers rounding error over its search, so R refits its models.
LEAPS = """
time <- system.time(fit <- regsubsets(y ~ ., d, nvmax=ncol(d) - 1, really.big=TRUE))[3]
X <- model.matrix(y ~ ., d)
rss <- apply(summary(fit)$which, 1, function(held) sum(lm.fit(X[, held], d$y)$residuals^2))
cat(time, format(rss, digits=17))
"""


def search(data):
    # A new model each time, since the fits of one model share their search.
    results = BayesVarSel.from_formula("y ~ .", data).fit(mcse=0.1, rng=0)
    return timed(results.best_subsets)


def run(data_folder):
    for width in 35, 41:
        data = datasets.load_fls().iloc[:, : width + 1]
        elapsed, table = sorted((search(data) for _ in range(3)), key=lambda run: run[0])[1]
        report(f"fls, K = {width}, proven: {table.attrs['exact']}", elapsed, "s")
        if (peer := in_r("leaps", LEAPS, data)) is not None:
            report("  leaps' time over ours", peer[0] / elapsed, "x", at_least=20)
            gap = np.abs(table["rss"] / peer[1:] - 1).max()
            report("  largest relative difference in RSS", gap, at_most=1e-9)
