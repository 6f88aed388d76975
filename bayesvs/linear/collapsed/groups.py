"""Find columns that explain the response together, though each does little alone.

Such columns must be correlated, or their effects would simply add up. So it is enough to try each
column with its nearest neighbours, which needs no fit of the full model.
"""

import numpy as np

from bayesvs.linear.collapsed.basis import Columns

_NEIGHBOURS = 12
# The columns whose last neighbour is closest are also tried with many more.
_HUBS, _HUB_NEIGHBOURS = 64, 48
_CHUNK = 256
_MAX_FACTORS = 8
# What a column adds to a chi-square by chance, generously.
_CHANCE = 4.0


class Neighbourhoods:
    """For each centre: itself, then `count` columns whose `profiles` are most like its own."""

    def __init__(
        self, columns: Columns, profiles: np.ndarray, centres: np.ndarray, count: int
    ) -> None:
        self.x, self.y = columns.data[:-1], columns.data[-1]
        count, members, grams = min(count + 1, len(self.x)), [], []
        for rows in np.array_split(centres, 1 + len(centres) // _CHUNK):
            distances = -np.abs(profiles[rows] @ profiles.T)
            distances[np.arange(len(rows)), rows] = -2.0
            near = np.argpartition(distances, count - 1)[:, :count]
            order = np.argsort(np.take_along_axis(distances, near, axis=1), kind="stable")
            members.append(near := np.take_along_axis(near, order, axis=1))
            if len(columns.gram):
                grams.append(columns.gram[near[:, :, None], near[:, None]])
            else:
                grams.append((block := self.x[near]) @ block.transpose(0, 2, 1))
        self.members, self.grams = np.vstack(members), np.vstack(grams)

    def groups(self, held: np.ndarray, dof: float, most: int) -> list[np.ndarray]:
        """The groups that add most to the columns `held`, beyond what their members add singly."""
        basis = np.linalg.qr(self.x[held].T)[0]
        residual, loadings = self.y - basis @ (self.y @ basis), self.x @ basis
        along, grams = (self.x @ residual)[self.members], self.grams.copy()
        for rows in np.array_split(np.arange(len(along)), 1 + len(along) // _CHUNK):
            grams[rows] -= (block := loadings[self.members[rows]]) @ block.transpose(0, 2, 1)
        singly = along**2 * _inverse(grams.diagonal(axis1=1, axis2=2))

        # Gaussian elimination gives what each neighbour adds to those before it.
        in_turn = np.empty_like(singly)
        for i in range(in_turn.shape[1]):
            multipliers = grams[:, i, i:] * _inverse(grams[:, i, i, None])
            in_turn[:, i] = along[:, i] ** 2 * _inverse(grams[:, i, i])
            along[:, i:] -= multipliers * along[:, i, None]
            grams[:, i:, i:] -= multipliers[:, :, None] * grams[:, None, i, i:]
        variance = max(residual @ residual, 1e-30) / dof
        excess = np.cumsum((in_turn - singly) / variance - _CHANCE, axis=1)

        found: list[np.ndarray] = []
        is_taken, scores = np.zeros(len(self.x), dtype=bool), excess.max(axis=1)
        for column in np.argsort(-scores, kind="stable")[: np.sum(scores > -_CHANCE)]:
            size = excess[column].argmax() + 1
            group = self.members[column, :size][in_turn[column, :size] > 0]
            if len(found) < most and len(group) and not is_taken[group[0]]:
                found.append(group)
                is_taken[group] = True
        return found


def neighbourhoods(columns: Columns, has_full_model: bool) -> list[Neighbourhoods]:
    """Small ones for all columns, and large ones for a few if no full model shows large groups."""
    profiles, everything = columns.data[:-1].astype(np.float32), np.arange(len(columns.data) - 1)
    if has_full_model:
        return [Neighbourhoods(columns, profiles, everything, _NEIGHBOURS)]
    profiles = _without_factors(profiles)
    small = Neighbourhoods(columns, profiles, everything, _NEIGHBOURS)
    closeness = np.abs(np.sum(profiles * profiles[small.members[:, -1]], axis=1))
    hubs = np.argsort(-closeness, kind="stable")[:_HUBS]
    return [small, Neighbourhoods(columns, profiles, hubs, _HUB_NEIGHBOURS)]


def _without_factors(x: np.ndarray) -> np.ndarray:
    """The rows at unit norm, less any strong common factors, which make all of them neighbours."""
    factors = x[:: 1 + len(x) // _MAX_FACTORS]
    for _ in range(4):
        _, variances, factors = np.linalg.svd(factors @ x.T @ x, full_matrices=False)
    # Independent rows give no principal component more than about this variance.
    by_chance = (1 + np.sqrt(len(x) / x.shape[1])) ** 2
    factors = factors[variances > 3 * by_chance]
    x = x - x @ factors.T @ factors
    return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-6)


def _inverse(pivots: np.ndarray) -> np.ndarray:
    """Zero for a column that others span, so that it adds nothing."""
    return 1 / np.where(pivots > 1e-13, pivots, np.inf)
