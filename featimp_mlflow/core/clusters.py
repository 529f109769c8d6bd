"""Find the columns that can stand in for each other. The target is never used.

Pairs are joined by average linkage, which does not chain. Then a column that a few others predict
together is joined to them. Every link must be stronger than chance gives among so many columns.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api import types
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.linalg import lapack, solve_triangular
from scipy.spatial.distance import squareform
from scipy.special import gammaln

from featimp_mlflow.core.problem import Table, take_columns, take_rows

MAX_COLUMNS = 5000
# Shares of variance explained. A stricter one is tried when a cluster would hold every column.
_LINKS = (0.5, 0.8, 0.98)
_STRONG, _COPY = 0.8, 0.999
# Shares of variance left unexplained by several columns together.
_PREDICTED, _EXACT = 0.1, 1e-6
_MAX_PREDICTORS = 14
_SMALL_CLUSTER = 8


@dataclass(frozen=True)
class _Sample:
    """Sampled rows as vectors: first one for each column of numbers, then one for each level."""

    values: np.ndarray
    """One vector a row, with NaN for a blank."""
    ranks: np.ndarray
    """The same, with numbers ranked. Centred; a column's vectors together project onto its span."""
    owner: np.ndarray
    """For each vector, its place in `positions`."""
    positions: np.ndarray
    """The table's columns that vary."""
    entropy: np.ndarray
    """For each column, the log of the number of ways to order its values."""
    n_numbers: int


def find_clusters(X: Table, seed: int = 0) -> list[tuple[int, ...]]:
    """Return disjoint clusters of two or more column positions, ordered by their first column."""
    sample = _sample(X, seed)
    if sample is None:
        return []
    strength = _pair_strength(sample)
    for link in _LINKS:
        labels = _link_pairs(strength, link)
        if link == _LINKS[0]:
            relations = _relations(sample, labels)
        for left, members in relations:
            joined = np.isin(labels, labels[members])
            if left <= _EXACT or (
                link == _LINKS[0] and joined.sum() <= max(_SMALL_CLUSTER, len(members) + 2)
            ):
                labels[joined] = labels[members[0]]
        if len(set(labels)) > 1 or any(left <= _EXACT and len(own) == len(labels) for left, own in relations):
            break
        if link != _LINKS[0]:
            relations = []
    clusters = pd.Series(sample.positions).groupby(labels).indices.values()
    return sorted(tuple(sorted(sample.positions[own].tolist())) for own in clusters if len(own) > 1)


def copied_columns(X: Table, clusters: list[tuple[int, ...]], seed: int = 0) -> tuple[int, ...]:
    """Return the clustered columns that another repeats, perhaps in other units or labels."""
    members = np.array([column for cluster in clusters for column in cluster], dtype=int)
    sample = _sample(take_columns(X, members), seed) if clusters else None
    if sample is None:
        return ()
    # A category that merely sums up a finer one is no copy of it.
    levels = np.bincount(sample.owner)
    twins = (_pair_strength(sample) >= _COPY) & (levels == levels[:, None])
    return tuple(sorted(members[sample.positions[twins.any(axis=1)]].tolist()))


def _sample(X: Table, seed: int) -> _Sample | None:
    n_rows = min(X.shape[0], int(np.clip(2_000_000 // max(X.shape[1], 1), 500, 2000)))
    if n_rows < 4:
        return None
    if sparse.issparse(X):
        X = sparse.csr_array(X)
    X = take_rows(X, np.sort(np.random.default_rng(seed).choice(X.shape[0], n_rows, replace=False)))
    kept = np.arange(min(X.shape[1], MAX_COLUMNS))
    if sparse.issparse(X):
        kept = np.sort(np.argsort(-X.count_nonzero(axis=0), kind="stable")[:MAX_COLUMNS])
    table = take_columns(X, kept)
    frame = pd.DataFrame(table.toarray() if sparse.issparse(table) else table)
    max_levels = int(np.clip(1500 // max(len(frame.select_dtypes(exclude="number").columns), 1), 3, 60))

    numbers, categories = [], []
    for position, (_, series) in zip(kept, frame.items(), strict=True):
        values = _read(series, max_levels)
        present = np.isfinite(values)
        _, codes, counts = np.unique(values[present], return_inverse=True, return_counts=True)
        if len(counts) < 2:
            continue
        entropy = gammaln(len(codes) + 1) - gammaln(counts[counts > 1] + 1).sum()
        if values.dtype.kind == "i" and len(counts) > 2:
            levels = (codes == np.arange(len(counts))[:, None]) / np.sqrt(counts)[:, None]
            categories.append((position, entropy, levels, levels - levels.mean(axis=1, keepdims=True)))
        else:
            ranks = np.zeros(n_rows)
            ranks[present] = (np.cumsum(counts) - counts / 2 - len(codes) / 2)[codes]
            values = np.where(present, values, np.nan)
            numbers.append((position, entropy, values[None], ranks[None] / np.linalg.norm(ranks)))
    if len(numbers) + len(categories) < 2:
        return None
    positions, entropies, vectors, ranked = zip(*numbers, *categories, strict=True)
    owner = np.repeat(np.arange(len(vectors)), [len(own) for own in vectors])
    all_ranks = np.concatenate(ranked, dtype=np.float32)
    return _Sample(
        np.vstack(vectors), all_ranks, owner, np.array(positions), np.array(entropies), len(numbers)
    )


def _read(series: pd.Series, max_levels: int) -> np.ndarray:
    """Return numbers as floats, and categories as integer codes with the rare levels pooled."""
    if series.dtype == object:
        kind = types.infer_dtype(series, skipna=True)
        if kind in ("integer", "floating", "mixed-integer-float", "decimal"):
            series = pd.to_numeric(series)
        elif kind in ("date", "datetime"):
            series = pd.to_datetime(series, utc=True)
        elif kind != "string":
            series = series.map(repr, na_action="ignore")
    if series.dtype.kind == "M":
        series = pd.to_datetime(series, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    if series.dtype.kind == "m":
        series = series.dt.total_seconds()
    if series.dtype.kind in "biuf":
        return series.to_numpy(dtype=float, na_value=np.nan)
    codes = pd.factorize(series, use_na_sentinel=False)[0]
    counts = np.bincount(codes)
    common = np.argsort(-counts, kind="stable")[: min(max_levels, (counts > 1).sum())]
    return np.where(np.isin(codes, common), codes, -1)


def _pair_strength(sample: _Sample) -> np.ndarray:
    """Return Spearman's r², the correlation ratio or Cramér's V² by pair; 0 where chance could give it."""
    n_rows, n_columns = sample.ranks.shape[1], len(sample.positions)
    starts = np.searchsorted(sample.owner, np.arange(n_columns))
    shared = np.square(sample.ranks @ sample.ranks.T)
    # How many rows carry each product: all for ranks, a few for a rare level.
    reach = 1 / np.abs(sample.ranks).max(axis=1)
    carried = shared * np.minimum(3 * np.outer(reach, reach), n_rows)
    if sample.n_numbers < n_columns:
        shared, carried = (
            np.add.reduceat(np.add.reduceat(m, starts), starts, axis=1) for m in (shared, carried)
        )
    freedom = np.maximum(np.bincount(sample.owner) - 1, 1)
    a, b = np.nonzero(shared > 0.1)
    a, b = a[a < b], b[a < b]
    fewer, more = np.minimum(freedom[a], freedom[b]), np.maximum(freedom[a], freedom[b])
    # Many levels explain some of anything; that share is taken off.
    chance = np.minimum(more / (n_rows - 1), 0.99)
    explained = ((shared[a, b] / fewer - chance) / (1 - chance)).clip(0, 1)

    rows = np.minimum(n_rows - 1 - more, carried[a, b] / shared[a, b])
    evidence = np.minimum(
        _evidence(1 - explained, rows), 0.8 * np.minimum(sample.entropy[a], sample.entropy[b])
    )
    # Blanks hide a copy, so numbers are judged on the rows that both have, down to half of them.
    blank = np.isnan(sample.values[: sample.n_numbers])
    gaps = np.flatnonzero(blank.any(axis=1))
    if len(gaps):
        seen = np.ones_like(shared)
        seen[: sample.n_numbers, gaps] -= sample.ranks[: sample.n_numbers] ** 2 @ blank[gaps].T.astype(
            np.float32
        )
        explained = np.minimum(explained / (seen[a, b].clip(0.5) * seen[b, a].clip(0.5)), 1)
    strength = np.zeros_like(shared)
    strength[a, b] = strength[b, a] = np.where(evidence > _needed(2, n_columns), explained, 0)
    return strength


def _evidence(left: np.ndarray | float, rows: np.ndarray | float) -> np.ndarray:
    """Return about minus the log of the chance that unrelated columns leave so little unexplained.

    `rows` counts those that carry the variance, so that a few outliers that coincide prove nothing.
    """
    return -rows / 2 * np.log(np.maximum(left, 1e-12))


def _needed(members: int, n_columns: int) -> float:
    """Return the evidence that one table in hundreds gives by chance, over every choice of members."""
    return members * np.log(n_columns) + 4


def _link_pairs(strength: np.ndarray, link: float) -> np.ndarray:
    labels = np.arange(len(strength))
    best = strength.max(axis=1)
    linked = np.flatnonzero(best >= link)
    if len(linked):
        tree = linkage(squareform(1 - strength[np.ix_(linked, linked)], checks=False), "average")
        labels[linked] = len(labels) + fcluster(tree, 1 - link, "distance")
    alone = np.bincount(labels)[labels] == 1
    for column in np.flatnonzero(alone & (best >= max(link, _STRONG))):
        labels[column] = labels[strength[column].argmax()]
    return labels


def _relations(sample: _Sample, labels: np.ndarray) -> list[tuple[float, np.ndarray]]:
    """Return the share left unexplained and the members of each linear relation, the tightest first."""
    vectors = _standardised(sample.values)
    gram = vectors @ vectors.T
    n_rows, n_columns = vectors.shape[1], len(labels)
    targets = np.flatnonzero(gram.diagonal()[: sample.n_numbers] > 0.5)
    found = []
    if 0 < len(targets) <= min(n_rows / 2, 1000):
        for own in _dependent_sets(gram[np.ix_(targets, targets)]):
            if sample.entropy[targets[own]].max() > _needed(2, n_columns):
                found.append((0.0, targets[own]))
    for target in targets.tolist():
        left, used = _predictors(gram, target, n_rows)
        if left > _PREDICTED:
            continue
        members = np.unique(sample.owner[[target, *used]])
        rows = min(n_rows - 1, 3 / np.square(vectors[target]).max()) - len(used)
        evidence = min(float(_evidence(left, rows)), 0.8 * sample.entropy[target])
        if len(members) < 3 or evidence < _needed(len(used) + 1, len(gram)):
            continue
        # A column that its own cluster already explains about as well needs no more company.
        mates = np.flatnonzero((labels[sample.owner] == labels[target]) & (sample.owner != target))
        if left <= _EXACT or 5 * left < _left(
            gram, target, mates[np.argsort(-np.abs(gram[target, mates]))[:20]]
        ):
            found.append((left, members))
    return sorted(found, key=lambda relation: relation[0])


def _standardised(values: np.ndarray) -> np.ndarray:
    """Return centred vectors of length one, on rows without blanks as far as half the rows allow."""
    blank = np.isnan(values)
    lost = np.zeros(values.shape[1], dtype=bool)
    counts = blank.sum(axis=1)
    for vector in np.argsort(counts, kind="stable")[(counts == 0).sum() :]:
        if (lost | blank[vector]).mean() > 0.5:
            break
        lost |= blank[vector]
    values, blank = values[:, ~lost], blank[:, ~lost]
    values -= values[np.arange(len(values)), blank.argmin(axis=1)][:, None]
    values[blank] = 0
    values /= np.abs(values).max(axis=1, keepdims=True).clip(1e-300)
    values -= (values.sum(axis=1) / (~blank).sum(axis=1).clip(1))[:, None]
    values[blank] = 0
    return values / np.linalg.norm(values, axis=1, keepdims=True).clip(1e-300)


def _dependent_sets(gram: np.ndarray) -> list[np.ndarray]:
    """Return sets of exactly dependent vectors, such as the dummies of one category."""
    factor, order, rank, _ = lapack.dpstrf(gram, tol=1e-10)
    order = order - 1
    weights = solve_triangular(factor[:rank, :rank], factor[:rank, rank:])
    return [
        np.append(order[:rank][np.abs(own) > 1e-4], last)
        for own, last in zip(weights.T, order[rank:], strict=True)
    ]


def _predictors(gram: np.ndarray, target: int, n_rows: int) -> tuple[float, list[int]]:
    """Return the share of a vector that forward selection leaves unexplained, and the vectors it needs."""
    factor = np.empty((_MAX_PREDICTORS, len(gram)))
    shared, spare = gram[target].copy(), gram.diagonal().copy()
    spare[target] = 0
    worthwhile = max(0.08, min(0.5, 2 * (np.log(len(gram)) + 1) / n_rows))
    left = 1.0
    used: list[int] = []
    while len(used) < _MAX_PREDICTORS and left > _EXACT / 1000:
        gains = shared**2 / np.where(spare > 1e-9, spare, np.inf)
        best, step = int(gains.argmax()), len(used)
        if gains[best] < worthwhile * left:
            break
        factor[step] = (gram[best] - factor[:step, best] @ factor[:step]) / np.sqrt(spare[best])
        left -= gains[best]
        shared -= factor[step] * factor[step, target]
        spare -= factor[step] ** 2
        used.append(best)
    # An early choice may be needless once the true parts are in.
    while left <= _PREDICTED and len(used) > 1:
        inverse = np.linalg.inv(gram[np.ix_(used, used)])
        losses = (inverse @ gram[target, used]) ** 2 / inverse.diagonal()
        if losses.min() > max(0.2 * left, 1e-10):
            break
        left += losses.min()
        del used[losses.argmin()]
    return left, used


def _left(gram: np.ndarray, target: int, used: np.ndarray) -> float:
    ridge = gram[np.ix_(used, used)] + 1e-9 * np.eye(len(used))
    return 1 - gram[target, used] @ np.linalg.solve(ridge, gram[target, used])
