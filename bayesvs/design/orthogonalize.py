"""Replace the candidates by orthogonal columns with the same span."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from bayesvs.design.design import Design
from bayesvs.exceptions import DataError, quoted

METHODS = ("gram-schmidt", "symmetric", "pca")


def orthogonalized(design: Design, method: str) -> Design:
    """The design with each orthogonal column as a term of its own."""
    columns, response = design.factor[:, :-1], design.factor[:, -1]
    candidates = design.variables.column_names[design.variables.n_flat :]
    names = design.column_names
    if method == "gram-schmidt":
        kept = design.independent()
        basis, upper = np.linalg.qr(columns[:, kept])
        signs = np.sign(upper.diagonal())
        rotation = np.zeros((design.n_columns, len(kept)))
        basis, rotation[kept] = basis * signs, np.linalg.inv(upper) * signs
        names = tuple(names[c] for c in kept)
    else:
        left, values, right = np.linalg.svd(columns, full_matrices=False)
        left, values, right = left[:, : design.rank], values[: design.rank], right[: design.rank]
        if method == "symmetric":
            _require_full_rank(design)
            basis, rotation = left @ right, right.T / values @ right
        else:
            # Each component points the way of its first large loading.
            large = np.abs(right) > 0.999 * np.abs(right).max(axis=1, keepdims=True)
            signs = np.sign(right[np.arange(len(right)), large.argmax(axis=1)])
            basis, rotation = left * signs, right.T / values * signs
            candidates = names = tuple(f"PC{number + 1}" for number in range(len(values)))

    width, root_n = len(names), np.sqrt(design.nobs)
    rotation *= root_n
    factor = np.zeros((width + 1, width + 1))
    np.fill_diagonal(factor, root_n)
    factor[:, -1] = np.append(response @ basis, np.sqrt(design.full_rss))
    loadings = design.flat.loadings
    return replace(
        design,
        candidates=candidates,
        terms=names,
        column_names=names,
        starts=np.arange(width + 1),
        parents=((),) * width,
        conflicts=(),
        factor=factor,
        tolerance=np.append(np.full(width, design.tolerance[:-1].min()), design.tolerance[-1]),
        rank=width,
        transform=sparse.csr_array(design.transform @ rotation),
        flat=design.flat._replace(
            loadings=np.column_stack([loadings[:, :-1] @ rotation, loadings[:, -1]])
        ),
        orthogonalize=method,
    )


def _require_full_rank(design: Design) -> None:
    if design.rank < design.n_columns:
        culprits = design.conflicts[0] if design.conflicts else range(len(design.terms))
        raise DataError(
            "orthogonalize='symmetric' needs linearly independent candidates, and "
            f"{quoted(design.terms[t] for t in culprits)} are not. Remove one, or use "
            "'gram-schmidt' or 'pca'."
        )
