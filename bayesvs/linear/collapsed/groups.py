"""Find columns that explain the response together, though each does little alone.

Such columns must be correlated, or their effects would simply add up. So it is enough to try each
column with its nearest neighbours, which needs no fit of the full model.
"""

import numpy as np

from bayesvs.linear.collapsed.basis import Columns

_NEIGHBOURS = 12
_CHUNK = 256
# What a column adds to a chi-square by chance, generously.
_CHANCE = 4.0


class Neighbourhoods:
    """For each column: itself, then the others from the most correlated down."""

    def __init__(self, columns: Columns) -> None:
        self.x, self.y = columns.data[:-1], columns.data[-1]
        count, rough = min(_NEIGHBOURS + 1, len(self.x)), self.x.astype(np.float32)
        members, grams = [], []
        for rows in np.array_split(np.arange(len(rough)), 1 + len(rough) // _CHUNK):
            distances = -np.abs(
                columns.gram[rows, :-1] if len(columns.gram) else rough[rows] @ rough.T
            )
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
        is_taken, scores = np.zeros(len(along), dtype=bool), excess.max(axis=1)
        for column in np.argsort(-scores, kind="stable")[: np.sum(scores > -_CHANCE)]:
            size = excess[column].argmax() + 1
            group = self.members[column, :size][in_turn[column, :size] > 0]
            if len(found) < most and len(group) and not is_taken[group[0]]:
                found.append(group)
                is_taken[group] = True
        return found


def _inverse(pivots: np.ndarray) -> np.ndarray:
    """Zero for a column that others span, so that it adds nothing."""
    return 1 / np.where(pivots > 1e-13, pivots, np.inf)
