"""Least squares and ridge on a compressed table, and the same fit with columns removed."""

from dataclasses import dataclass

import numpy as np

_MAX_INFLATION = 1e12
"""The variance inflation past which a downdate would lose more than six digits."""


@dataclass(frozen=True)
class LeastSquares:
    """The shortest `coef` that minimises |table @ coef - targets|² + alpha |coef|²."""

    table: np.ndarray
    targets: np.ndarray
    alpha: float
    cutoff: float
    """Singular values below this share of the largest count as zero, as in scikit-learn."""
    coef: np.ndarray
    root: np.ndarray
    """`root @ root.T` inverts the penalised Gram matrix, within the table's row space."""
    basis: np.ndarray | None
    """Orthonormal columns that span the row space, or None when it is the whole space."""
    singular: np.ndarray
    """With a basis, the penalised singular values: `root` is `basis / singular`."""
    headroom: float
    """The factor by which the smallest singular value may shrink. Below 1, no downdate is safe."""

    def keeping(self, columns: np.ndarray) -> "LeastSquares":
        """Solve afresh on these columns."""
        return solve(self.table[:, columns], self.targets, self.alpha, self.cutoff)

    def downdate(self, drop: np.ndarray) -> np.ndarray | None:
        """Return u, or None if in doubt. Outside `drop`, `coef - root @ u` is the fit without it."""
        if self.headroom < 1:
            return None
        root, coef = self.root[drop], self.coef[drop]
        if self.basis is None:
            return _shortest(root, coef)

        # The columns that stay can stand in for whatever part of `drop` lies in the null space.
        basis = self.basis[drop]
        shares, directions = np.linalg.eigh(np.eye(len(drop)) - basis @ basis.T)
        covered = shares > 1e-13
        if (shares[covered] < max(1e-6, self.headroom**-2)).any() or (self.alpha and not covered.all()):
            return None
        to_root = (basis * self.singular).T
        if self.alpha:
            null = (directions * shares) @ directions.T
            force = np.linalg.solve(root @ root.T + null / self.alpha, coef)
            return (root.T - to_root / self.alpha) @ force
        lost, spare = directions[:, ~covered].T, directions[:, covered]
        u = _shortest(lost @ root, lost @ coef)
        return u - to_root @ (spare / shares[covered]) @ (spare.T @ (coef - root @ u))


def solve(table: np.ndarray, targets: np.ndarray, alpha: float, cutoff: float) -> LeastSquares:
    """Fit all columns. With no `alpha` and no `cutoff`, the table must have full column rank."""
    width = table.shape[1]
    if not width or not (alpha or cutoff):
        # A triangular factor, unlike an SVD, is as accurate whatever the columns' scales.
        factor = np.asarray(np.linalg.qr(np.hstack([table, targets]), mode="r"))[:width]
        table, targets = factor[:, :width], factor[:, width:]
        root = np.linalg.inv(table)
        headroom = _MAX_INFLATION / inflation(table, root)
        return LeastSquares(table, targets, alpha, cutoff, root @ targets, root, None, np.empty(0), headroom)

    basis, singular, left = np.linalg.svd(table.T, full_matrices=False)
    headroom = np.inf
    if not alpha:
        rank = np.count_nonzero(singular > cutoff * singular[0])
        # Which real directions the cutoff discards depends on the columns present.
        truncated = rank == 0 or (singular[rank:] > 1e-13 * singular[0]).any()
        headroom = 0.0 if truncated else singular[rank - 1] / (1.01 * cutoff * singular[0])
        basis, singular, left = basis[:, :rank], singular[:rank], left[:rank]
    damped = np.sqrt(singular**2 + alpha)
    root = basis / damped
    coef = root @ ((singular / damped)[:, None] * (left @ targets))
    row_space = basis if len(singular) < width else None
    return LeastSquares(table, targets, alpha, cutoff, coef, root, row_space, damped, headroom)


def inflation(factor: np.ndarray, inverse: np.ndarray) -> float:
    """Return the largest variance inflation factor: a condition number that ignores scale."""
    return float(np.max((factor**2).sum(axis=0) * (inverse**2).sum(axis=1), initial=1.0))


def _shortest(rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the shortest u with `rows @ u == values`, for independent rows."""
    if len(rows) == 1:
        return rows.T @ (values / (rows @ rows.T))
    q, r = np.linalg.qr(rows.T)
    return q @ np.linalg.solve(r.T, values)
