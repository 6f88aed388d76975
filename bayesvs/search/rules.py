"""Which terms a kernel may add to a model or drop from it, and at what prior odds."""

from typing import NamedTuple

import numpy as np

from bayesvs.compiled.jit import helper, inlined


class Rules(NamedTuple):
    """The allowed models and their prior, as arrays. `ModelSpace` builds it.

    ``bounds[t]`` cuts three runs out of `links`: the terms that ``t`` needs, those that need it,
    and the other members of each dependent set that it is in, each set closed by -1.
    """

    starts: np.ndarray
    bounds: np.ndarray
    links: np.ndarray
    fixed: np.ndarray  # 1 for a term that is in every model, -1 for one that is in none
    max_terms: int
    max_columns: int
    log_size: np.ndarray
    log_odds: np.ndarray


@inlined
def holds(models: np.ndarray, at: int, term: int) -> bool:
    """Whether the model whose words start at `at` holds the term."""
    return (models[at + (term >> 6)] >> (term & 63)) & 1 == 1


@helper
def toggle(models: np.ndarray, at: int, term: int) -> None:
    models[at + (term >> 6)] ^= np.int64(1) << (term & 63)


@inlined
def may_add(rules: Rules, models: np.ndarray, at: int, term: int, size: int, k: int) -> bool:
    """Whether an allowed model of `size` terms and `k` columns stays allowed with the term."""
    width = rules.starts[term + 1] - rules.starts[term]
    if rules.fixed[term] < 0 or size >= rules.max_terms or k + width > rules.max_columns:
        return False
    for link in range(rules.bounds[term, 0], rules.bounds[term, 1]):
        if not holds(models, at, rules.links[link]):
            return False
    complete = True
    for link in range(rules.bounds[term, 2], rules.bounds[term, 3]):
        if rules.links[link] >= 0:
            complete &= holds(models, at, rules.links[link])
        elif complete:
            return False
        else:
            complete = True
    return True


@inlined
def may_drop(rules: Rules, model: np.ndarray, term: int) -> bool:
    for link in range(rules.bounds[term, 1], rules.bounds[term, 2]):
        if holds(model, 0, rules.links[link]):
            return False
    return rules.fixed[term] <= 0


@helper
def model_size(rules: Rules, model: np.ndarray) -> tuple[int, int]:
    """Its terms and its columns."""
    size = k = 0
    for term in range(len(rules.fixed)):
        if holds(model, 0, term):
            size, k = size + 1, k + rules.starts[term + 1] - rules.starts[term]
    return size, k


@helper
def prior_log_odds(rules: Rules, model: np.ndarray, term: int, size: int, k: int) -> float:
    """For the term being in, given the rest of the model; infinite where a rule decides."""
    if holds(model, 0, term):
        if not may_drop(rules, model, term):
            return np.inf
        size -= 1
    elif not may_add(rules, model, 0, term, size, k):
        return -np.inf
    return rules.log_size[size + 1] - rules.log_size[size] + rules.log_odds[term]


@helper
def random_swap(rules: Rules, model: np.ndarray, rng: np.random.Generator) -> tuple[int, int]:
    """A random term that is in and one that is out; or -1 twice, if they may not trade places."""
    n_terms = len(rules.fixed)
    for _ in range(4 * n_terms):
        gone, come = int(rng.random() * n_terms), int(rng.random() * n_terms)
        if holds(model, 0, gone) and not holds(model, 0, come):
            allowed = may_drop(rules, model, gone)
            toggle(model, 0, gone)
            size, k = model_size(rules, model)
            allowed &= may_add(rules, model, 0, come, size, k)
            toggle(model, 0, gone)
            return (gone, come) if allowed else (-1, -1)
    return -1, -1
