"""From the user's choice of split to folds, on all rows or on the training rows alone."""

import warnings
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import PredefinedSplit, TimeSeriesSplit

from featimp_mlflow.core import folds
from featimp_mlflow.core.copies import copy_units
from featimp_mlflow.core.folds import Rows, Split
from featimp_mlflow.core.inputs import Labelled, encode
from featimp_mlflow.core.labels import label_text
from featimp_mlflow.core.names import some_names
from featimp_mlflow.core.problem import Fold
from featimp_mlflow.errors import InputError


def _check_classes(train: np.ndarray, test: np.ndarray, source: str) -> None:
    """Refuse test rows that spell a class in another way. One more among many classes is just rare."""
    known, tested = ({*map(label_text, pd.unique(y).tolist())} for y in (train, test))
    if tested - known and (len(known) == 2 or known - tested):
        raise InputError(
            f"the test rows of {source} have {some_names(sorted(tested - known))} in the target, and the "
            f"training rows only {some_names(sorted(known))}. Write the classes the same way in both, "
            "or leave those rows out."
        )


@dataclass(frozen=True)
class Splitting:
    """How to split. `groups` has a label, and `moments` an integer, for each row of the whole table."""

    cv: Any = 5
    """A number of folds, or a scikit-learn splitter or list of folds."""
    repeats: int = 1
    test_size: float | None = None
    """Set for one random split in place of folds."""
    stratify: bool = True
    groups: np.ndarray | None = None
    moments: np.ndarray | None = None
    seed: int = 0

    @property
    def at_random(self) -> bool:
        """Whether the study is free to put any row in any fold."""
        return isinstance(self.cv, int | np.integer) and self.groups is None and self.moments is None

    def _rows(self, data: Labelled) -> Rows:
        strata = encode(data)[2] if data.classify and self.stratify else None
        if self.groups is not None:
            units = folds.integer_codes(self.groups, len(data.y), "groups", ordered=True)
            return Rows(len(data.y), strata, units, "groups")
        own = isinstance(self.cv, int | np.integer)
        copies = copy_units(data.X, data.y) if own else None
        return Rows(len(data.y), strata, copies, "rows" if copies is None else folds.COPIES)

    def draw(self, data: Labelled) -> Split:
        """The folds of a study."""
        if self.moments is not None:
            return folds.time_folds(self.moments, self.cv)
        rows = self._rows(data)
        if self.test_size is not None:
            return folds.holdout(rows, self.test_size, self.repeats, self.seed)
        # Splitters warn of a rare class and of groups that they ignore.
        with warnings.catch_warnings(action="ignore"):
            if isinstance(self.cv, int | np.integer):
                return folds.kfold(rows, int(self.cv), self.repeats, self.seed)
            return folds.given(self._seeded(), data.X, data.y, self.groups, rows)

    def _seeded(self) -> Any:
        """The splitter, made to give the same folds each time and to leave the user's generator unspent."""
        if isinstance(state := getattr(self.cv, "random_state", 0), int):
            return self.cv
        splitter = copy(self.cv)
        splitter.random_state = self.seed if state is None else deepcopy(state)
        return splitter

    def with_more_rows(self, total: int) -> "Splitting":
        """For a table that is followed by rows of no known group: each is a group of its own."""
        if self.groups is None:
            return Splitting()
        codes = pd.factorize(self.groups)[0]
        return Splitting(groups=np.append(codes, np.arange(len(codes), total)))

    def last_rows(self, data: Labelled, count: int, source: str) -> Split:
        """Test on rows that came separately and stand last."""
        if data.classify:
            _check_classes(data.y[:-count], data.y[-count:], source)
        return folds.last_rows(self._rows(data), count, source)

    def hold_out(self, data: Labelled, size: float, key: str) -> Split:
        """Set test rows aside, respecting classes, groups and time."""
        if not 0 < size < 1:
            raise InputError(f"{key} is {size!r}. Give a fraction below 1, or 0 to hold out nothing.")
        if self.moments is not None:
            return folds.latest(self.moments, size, key)
        if isinstance(self.cv, TimeSeriesSplit):
            split = folds.latest(np.arange(len(data.y)), size, key)
            [fold] = split.folds
            return replace(split, folds=(Fold(fold.train[: -self.cv.gap or None], fold.test),))
        split = folds.holdout(replace(self, cv=5)._rows(data), size, 1, self.seed, key)
        [fold] = split.folds
        return replace(split, folds=(Fold(np.sort(fold.train), np.sort(fold.test)),))

    def draw_within(self, data: Labelled, train: np.ndarray) -> Split:
        """The folds of the training rows, as positions among those rows."""
        groups = None if self.groups is None else self.groups[train]
        moments = None if self.moments is None else np.unique(self.moments[train], return_inverse=True)[1]
        cv = self.cv
        if isinstance(cv, PredefinedSplit) or not (hasattr(cv, "split") or isinstance(cv, int | np.integer)):
            # Fixed folds name rows of the whole table: the held-out ones leave them.
            place = np.full(len(data.y), -1)
            place[train] = np.arange(len(train))
            moved = ((place[fold.train], place[fold.test]) for fold in self.draw(data).folds)
            kept = ((fit[fit >= 0], test[test >= 0]) for fit, test in moved)
            cv = [(fit, test) for fit, test in kept if len(test)]
        return replace(self, cv=cv, groups=groups, moments=moments).draw(data.rows(train))
