"""Drawing the folds that the base and every subset share."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn import model_selection

from featimp_mlflow.core.problem import Fold, Table
from featimp_mlflow.core.records import Sampling
from featimp_mlflow.errors import InputError, one_line

FOLDS_KEY = "split.folds (cv in Python)"
COPIES = "sets of identical rows"
_BALANCED_GROUPS = 2000
"""Past this many groups chance balances the folds, and scikit-learn's search for balance is slow."""


@dataclass(frozen=True)
class Split:
    """Folds, with what makes rows depend on each other."""

    folds: tuple[Fold, ...]
    description: str
    units: np.ndarray | None = None
    unit: str = "rows"

    @property
    def straddling(self) -> int:
        """The most test rows of a fold whose unit also has rows to train on."""
        if (units := self.units) is None:
            return 0
        return max(int(np.isin(units[fold.test], units[fold.train]).sum()) for fold in self.folds)

    @property
    def sampling(self) -> Sampling:
        """What an interval needs to know about these folds."""
        tests = [fold.test for fold in self.folds]
        scored = np.flatnonzero(np.bincount(np.concatenate(tests)))
        units = self.units
        return Sampling(
            units=tuple(len(rows if units is None else np.unique(units[rows])) for rows in tests),
            distinct_units=len(scored if units is None else np.unique(units[scored])),
            test_rows=len(scored),
            test_to_train=float(np.mean([len(fold.test) / len(fold.train) for fold in self.folds])),
            unit=self.unit,
        )


@dataclass(frozen=True)
class Rows:
    """What a split must respect."""

    count: int
    strata: np.ndarray | None = None
    units: np.ndarray | None = None
    """Rows that share an integer stay together."""
    unit: str = "rows"


def _fold(train: np.ndarray, test: np.ndarray) -> Fold:
    return Fold(np.asarray(train, dtype=np.int32), np.asarray(test, dtype=np.int32))


def _by_unit(rows: Rows) -> tuple[int, np.ndarray | None]:
    """The number of units, and the class of each one's first row."""
    if rows.units is None:
        return rows.count, rows.strata
    first = np.unique(rows.units, return_index=True)[1]
    return len(first), None if rows.strata is None else rows.strata[first]


def _spread(rows: Rows, train: np.ndarray, test: np.ndarray) -> Fold:
    """Turn a fold of units into a fold of rows."""
    if rows.units is None:
        return _fold(train, test)
    tested = np.isin(np.unique(rows.units, return_inverse=True)[1], test)
    return _fold(np.flatnonzero(~tested), np.flatnonzero(tested))


def _manner(rows: Rows) -> str:
    together = "" if rows.units is None else f", keeping {rows.unit} together"
    return ("shuffled" if rows.strata is None else "shuffled and stratified") + together


def kfold(rows: Rows, folds: int, repeats: int, seed: int) -> Split:
    """Shuffled k-fold cross-validation."""
    count, strata = _by_unit(rows)
    if not 2 <= folds <= count:
        raise InputError(f"{folds} folds cannot be drawn from {count} {rows.unit}. Set {FOLDS_KEY} to "
                         f"between 2 and {max(count, 2)}.")  # fmt: skip
    if repeats < 1:
        raise InputError(f"split.repeats is {repeats}. Set it to 1 or more.")
    balanced = rows.unit == "groups" and count <= _BALANCED_GROUPS
    labels = rows.strata if balanced else strata
    largest = count if labels is None else int(np.bincount(labels).max())
    if largest < folds:
        raise InputError(
            f"no class has as many rows as the {folds} folds (the largest has {largest}). "
            f"Lower {FOLDS_KEY}; or, if the target is a quantity, set data.task=regression."
        )
    random, drawn = np.random.RandomState(seed), []
    for _ in range(repeats):
        if balanced:
            kind = model_selection.GroupKFold if strata is None else model_selection.StratifiedGroupKFold
            splits = kind(folds, shuffle=True, random_state=random).split(rows.units, rows.strata, rows.units)
            drawn += [_fold(*split) for split in splits]
        else:
            kind = model_selection.KFold if strata is None else model_selection.StratifiedKFold
            splits = kind(folds, shuffle=True, random_state=random).split(np.empty(count), strata)
            drawn += [_spread(rows, *split) for split in splits]
    if not all(len(fold.test) for fold in drawn):
        raise InputError(
            f"{count} {rows.unit} leave one of {folds} stratified folds empty. Lower {FOLDS_KEY}."
        )
    again = f", repeated {repeats} times" if repeats > 1 else ""
    return Split(
        tuple(drawn), f"{folds}-fold cross-validation, {_manner(rows)}{again}", rows.units, rows.unit
    )


def _test_count(size: float, count: int, unit: str, key: str) -> int:
    tested = math.ceil(size * count) if size < 1 else int(size)
    if not 0 < tested < count or size == 1 or size > tested:
        raise InputError(
            f"{key} is {size:g}, for {count} {unit}. Set it to a fraction between 0 and 1, "
            f"or a whole number of {unit}."
        )
    return tested


def holdout(rows: Rows, size: float, repeats: int, seed: int, key: str = "split.test_size") -> Split:
    """Random held-out rows, as `train_test_split` draws them."""
    count, strata = _by_unit(rows)
    tested = _test_count(size, count, rows.unit, key)
    free = np.arange(count)
    if strata is not None:
        # A class of one cannot be on both sides, so it stays among the training rows.
        sizes = np.bincount(strata)
        divisible = np.flatnonzero(sizes[strata] > 1)
        if min(tested, len(divisible) - tested) >= max((sizes > 1).sum(), 1):
            free, strata = divisible, strata[divisible]
        else:
            rows, strata = replace(rows, strata=None), None
    if repeats < 1:
        raise InputError(f"split.repeats is {repeats}. Set it to 1 or more.")
    kind = model_selection.ShuffleSplit if strata is None else model_selection.StratifiedShuffleSplit
    splits = kind(repeats, test_size=tested, random_state=seed).split(free, strata)
    lone = np.setdiff1d(np.arange(count), free, assume_unique=True)
    drawn = tuple(_spread(rows, np.append(free[train], lone), free[test]) for train, test in splits)
    again = f", drawn {repeats} times" if repeats > 1 else ""
    description = f"{len(drawn[0].test):,} held-out rows, {_manner(rows)}{again}"
    return Split(drawn, description, rows.units, rows.unit)


def last_rows(rows: Rows, tested: int, source: str) -> Split:
    """The table's last rows are the test rows."""
    fold = _fold(np.arange(rows.count - tested), np.arange(rows.count - tested, rows.count))
    return Split((fold,), f"the {tested:,} test rows of {source}", rows.units, rows.unit)


def _time_blocks(moments: np.ndarray, folds: tuple[Fold, ...]) -> np.ndarray:
    """Runs of about the square root of a fold's rows, so that both their length and their number grow."""
    length = math.ceil(math.sqrt(np.mean([len(fold.test) for fold in folds])))
    sizes = np.bincount(moments)
    return ((np.cumsum(sizes) - sizes) // length)[moments]


def _in_time(moments: np.ndarray, cuts: list[tuple[int, int]], description: str) -> Split:
    order = np.argsort(moments, kind="stable")
    ends = np.concatenate([[0], np.cumsum(np.bincount(moments))])
    folds = tuple(_fold(order[: ends[start]], order[ends[start] : ends[stop]]) for start, stop in cuts)
    return Split(folds, description, _time_blocks(moments, folds), "blocks of time")


def time_folds(moments: np.ndarray, folds: int) -> Split:
    """Train on the past and test on what follows. Rows of one moment (an integer from 0) stay together."""
    count = int(moments.max()) + 1
    if not 2 <= folds < count:
        raise InputError(
            f"{folds} folds in time need {folds + 1} different times, and there are {count}. "
            f"Set {FOLDS_KEY} to 2 or more, and below the number of times."
        )
    splits = model_selection.TimeSeriesSplit(folds).split(np.empty(count))
    cuts = [(int(test[0]), int(test[-1]) + 1) for _, test in splits]
    return _in_time(moments, cuts, f"{folds} folds in time order, each trained on what came before")


def latest(moments: np.ndarray, size: float, key: str) -> Split:
    """Hold out the latest moments, as many as come nearest to this share of the rows."""
    later = len(moments) - np.cumsum(np.bincount(moments))[:-1]
    if not len(later):
        raise InputError(
            f"every row has the same time, so {key} cannot hold out the latest. Give more times."
        )
    start = 1 + int(np.abs(later - _test_count(size, len(moments), "rows", key)).argmin())
    return _in_time(moments, [(start, len(later) + 1)], "the latest rows")


def given(cv: Any, X: Table, y: np.ndarray, groups: Any, rows: Rows) -> Split:
    """A scikit-learn splitter's folds, or pairs of training and test rows."""
    positions = np.arange(rows.count)
    try:
        pairs = cv.split(X, y, groups) if hasattr(cv, "split") and not isinstance(cv, str) else cv
        folds = tuple(_fold(positions[train], positions[test]) for train, test in pairs)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise InputError(
            f"cv gave no usable folds ({one_line(error)}). Give a number of folds, a scikit-learn splitter, "
            "or pairs of training and test row positions."
        ) from error
    if not folds or not all(
        part.ndim == 1 and part.size for fold in folds for part in (fold.train, fold.test)
    ):
        raise InputError(
            "cv gave no fold, or an empty one. A generator can be used only once: make a new one."
        )
    name = type(cv).__name__ if hasattr(cv, "split") else "the caller"
    description = f"{len(folds)} fold{'s' * (len(folds) > 1)} from {name}"
    if isinstance(cv, model_selection.TimeSeriesSplit):
        return Split(folds, description, _time_blocks(positions, folds), "blocks of time")
    return Split(folds, description, rows.units, rows.unit)


def integer_codes(values: Any, count: int, key: str, ordered: bool = False) -> np.ndarray:
    """Number the groups, or the moments in time order."""
    if np.shape(values) not in ((count,), (count, 1)):
        raise InputError(
            f"{key} has the shape {np.shape(values)}. Give one value for each of the {count} rows."
        )
    codes = pd.factorize(np.ravel(values), sort=ordered)[0]
    if blank := int((codes < 0).sum()):
        raise InputError(f"{key} is blank in {blank} rows. Fill those in, or leave those rows out.")
    return codes
