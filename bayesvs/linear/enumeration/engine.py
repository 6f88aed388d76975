"""The exact posterior, by visiting every allowed model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, tee

import numpy as np

from bayesvs.linear.enumeration.cost import model_by_model_cost, tree_cost
from bayesvs.linear.enumeration.model_by_model import sum_batch
from bayesvs.linear.enumeration.subtree import sum_subtree
from bayesvs.linear.enumeration.sums import PosteriorSums, Wanted
from bayesvs.linear.enumeration.tree_tasks import FEW_MODELS, TreeTasks
from bayesvs.linear.evidence import LinearEvidence
from bayesvs.linear.rounding import with_anchored_evidence, with_centred_cov
from bayesvs.linear.wide_terms import Projection, wide_choices
from bayesvs.search.batches import batches
from bayesvs.search.mixture import Moments
from bayesvs.search.posterior import SAMPLE_SIZE, Posterior, Sample
from bayesvs.search.space import NO_MODEL, ModelSpace
from bayesvs.search.workers import Workers

N_TOP = 100
#: Subtrees that together hold less than this share of the posterior may be skipped.
NEGLIGIBLE = 1e-12


def enumerate_models(
    evidence: LinearEvidence,
    space: ModelSpace,
    n_models: int,
    workers: Workers,
    n_top: int | None = None,
    joint: bool = False,
    *,
    moments: bool = True,
    sample_size: int = SAMPLE_SIZE,
) -> Posterior:
    """The posterior, with joint inclusion probabilities and the coefficients' moments if asked.

    Given `n_top`, no model is skipped, so that the list of that many best ones is complete. The
    sample has about `sample_size` models or more, each drawn with a chance of its probability over
    its weight in the sample.
    """
    if not n_models:
        raise ValueError(NO_MODEL)
    wanted = Wanted(min(n_top or N_TOP, n_models), joint, moments, sample_size)
    margin = np.inf  # A model this far below the total, in logs, may be skipped.
    with workers.bar("Enumerating") as report:
        adder = _Adder(workers, wanted, report, keeps_all=n_models < 2 * sample_size)
        if tree_cost(space) <= model_by_model_cost(evidence.design, space):
            if n_top is None and n_models > FEW_MODELS:
                margin = np.log(n_models / NEGLIGIBLE)
            sums = _sum_trees(TreeTasks(evidence, space, n_models, margin, wanted), adder)
        else:
            shared = LinearEvidence(evidence.design.regression, evidence.prior), space, wanted
            jobs = (((*shared, models), len(models)) for models in batches(space))
            sums = adder.run(sum_batch, jobs, 1 / n_models)
    if sums is None or not sums.total:
        raise ValueError(NO_MODEL)
    posterior = with_anchored_evidence(_posterior(evidence, sums, margin, wanted), evidence, space)
    return with_centred_cov(posterior, evidence, n_models) if moments else posterior


@dataclass
class _Adder:
    """Runs tasks, adds up their sums in order, and reports the share of the work that is done."""

    workers: Workers
    wanted: Wanted
    report: Callable[[float], None]
    keeps_all: bool  # whether the sample has room for every model
    done: float = 0.0
    log_known: float = -np.inf  # the posterior's total weight is at least this

    def run(
        self, function: Callable, jobs: Iterator[tuple[tuple, float]], unit: float
    ) -> PosteriorSums | None:
        """Each job is a task's arguments, and its share of the work in that `unit`."""
        sums = None
        # The first tasks hold the strong terms. Their weight tells the rest what is light.
        for wave in islice(jobs, 2), jobs:
            tasks, shares = tee(wave)
            parts = self.workers.map(function, ((*task, self.log_known) for task, _ in tasks))
            for part, (_, share) in zip(parts, shares, strict=True):
                sums, self.done = part.merged(sums, self.wanted), self.done + share * unit
                self.report(self.done)
            if sums is not None and sums.total and not self.keeps_all:
                self.log_known = max(self.log_known, sums.reference + np.log(sums.total))
        return sums


def _sum_trees(tasks: TreeTasks, adder: _Adder) -> PosteriorSums | None:
    """Walk one tree for each set of wide terms, which is mostly just the empty one."""
    evidence, choices, sums = tasks.evidence, list(wide_choices(tasks.space)), None
    for held, free in choices:
        projection = Projection(evidence.design, held, free, evidence.ridge)
        if evidence.ridge is None and projection.is_singular:
            continue
        part = adder.run(sum_subtree, tasks.under(projection), 1 / len(choices))
        if part is not None and part.total:
            if tasks.wanted.moments:
                part = _with_every_column(part, projection, evidence)
            else:
                part = part._replace(first=np.empty(0), second=np.empty(0))
            sums = part.merged(sums, tasks.wanted)
    return sums


def _with_every_column(
    sums: PosteriorSums, projection: Projection, evidence: LinearEvidence
) -> PosteriorSums:
    """Add the moments of the columns that were projected out, and zeros for those left out."""
    size, columns = evidence.design.n_columns, projection.all_columns
    own, units = np.append(evidence.units[projection.others], 1.0), evidence.units[columns]
    means, squares = projection.extended(
        sums.first / sums.total * own,
        sums.second / sums.total * np.outer(own, own),
        sums.noise / sums.total * evidence.design.null_rss,
    )
    first, second = np.zeros(size), np.zeros((size, size))
    first[columns] = means / units * sums.total
    second[np.ix_(columns, columns)] = squares / np.outer(units, units) * sums.total
    return sums._replace(first=first, second=second)


def _posterior(
    evidence: LinearEvidence, sums: PosteriorSums, margin: float, wanted: Wanted
) -> Posterior:
    log_total = np.log(sums.total)
    inclusion = np.minimum(sums.joint.diagonal() / sums.total, 1.0)
    # Below the margin the list could have gaps, where models were skipped.
    sure = sums.top_scores - sums.reference >= log_total - margin
    return Posterior(
        method="enumerate",
        inclusion=inclusion,
        size_probs=sums.by_size / sums.total,
        entropy=max(float(log_total - sums.score / sums.total), 0.0),
        log_evidence=float(sums.reference + log_total),
        top_models=sums.top_models[sure],
        top_log_probs=np.minimum(sums.top_scores[sure] - sums.reference - log_total, 0.0),
        sample=Sample.of(sums.sample_models, sums.sample_weights),
        moments=_moments(evidence, sums, inclusion) if wanted.moments else None,
        joint=np.minimum(sums.joint / sums.total, 1.0) if wanted.joint else None,
    )


def _moments(evidence: LinearEvidence, sums: PosteriorSums, inclusion: np.ndarray) -> Moments:
    design, mean, units = evidence.design, sums.first / sums.total, evidence.units
    return Moments(
        mean=mean * units,
        support=np.arange(design.n_columns),
        cov=(sums.second / sums.total - np.outer(mean, mean)) * np.outer(units, units),
        sigma2=sums.sigma2 / sums.total * design.null_rss,
        nonzero=np.repeat(inclusion, design.widths),
    )
