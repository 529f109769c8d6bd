"""A fold's rows, left in the user's table until an engine asks for some of them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from featimp_mlflow.core.algebra import row_chunks
from featimp_mlflow.core.problem import Table

LEAST_ROWS = 2048
"""Gathering costs a call for each column, which fewer rows than this do not repay."""


@dataclass(frozen=True)
class Deferred:
    """Stands for `(table[rows][:, columns] - mean) / scale`. A slice of its rows is a new float64 array."""

    table: np.ndarray | list[np.ndarray]
    """An array or, for a DataFrame that is not one, each column on its own."""
    rows: np.ndarray
    columns: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    averages: np.ndarray | None = None
    """The mean of each column that it stands for, where that is known without a pass."""

    @classmethod
    def of(cls, X: Table, rows: np.ndarray, columns: np.ndarray) -> "Deferred":
        """Stand for these cells, as they are, of an array or a DataFrame. They must be plain numbers."""
        # pandas gives a view of the whole table just where it gives one of its first rows.
        if hasattr(X, "iloc") and np.may_share_memory(X.iloc[:2].to_numpy(), X.iloc[:2, 0].to_numpy()):
            X = X.to_numpy()
        elif hasattr(X, "iloc"):
            X, columns = [X.iloc[:, j].to_numpy() for j in columns], np.arange(len(columns))
        return cls(X, rows, columns, np.zeros(len(columns)), np.ones(len(columns)))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    @property
    def scattered(self) -> bool:
        """Whether the table can be read in order neither by rows nor by columns, so that a pass is slow."""
        return isinstance(self.table, list) and not all(column.flags.contiguous for column in self.table)

    def part(self, rows: slice = slice(None), places: np.ndarray | slice = slice(None)) -> "Deferred":
        """Stand for these of its rows and columns."""
        return Deferred(
            self.table, self.rows[rows], self.columns[places], self.mean[places], self.scale[places]
        )

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.convert(self._gathered(self.rows[rows]))

    def convert(self, values: np.ndarray) -> np.ndarray:
        """Centre and scale, in place, rows as the table has them."""
        values -= self.mean
        if (self.scale != 1).any():
            values /= self.scale
        return values

    def average(self, weights: np.ndarray | None) -> np.ndarray:
        """Return each column's weighted mean."""
        if weights is None and self.averages is not None:
            return self.averages
        weights = np.ones(len(self.rows)) if weights is None else weights
        total = np.zeros(len(self.columns))
        for rows, places, values in self.tiles():
            total[places] += weights[rows] @ values
        return total / weights.sum()

    def tiles(self) -> Iterator[tuple[slice, slice, np.ndarray]]:
        """Yield every cell once, a few at a time and in the table's own order: rows, columns and values."""
        height, width = self.shape
        if self._column(0).flags.contiguous:
            # A few columns together repay a tile's calls, and are still a small share of the table.
            for places in row_chunks(width, height, least=max(1, width // 25)):
                yield slice(None), places, self.part(places=places)[:]
        else:
            for rows in row_chunks(height, width):
                yield rows, slice(None), self[rows]

    def fill(self, out: np.ndarray) -> np.ndarray:
        """Write every cell into an array of any order and precision."""
        for rows, places, values in self.tiles():
            out[rows, places] = values
        return out

    def _column(self, j: int) -> np.ndarray:
        return self.table[j] if isinstance(self.table, list) else self.table[:, j]

    def _gathered(self, rows: np.ndarray) -> np.ndarray:
        table, columns = self.table, self.columns
        span = slice(columns[0], columns[-1] + 1) if len(columns) else slice(0)
        adjacent = bool((np.diff(columns) == 1).all())
        if isinstance(table, np.ndarray) and not self._column(0).flags.contiguous:
            values = np.empty((len(rows), len(columns)))
            for chunk in row_chunks(len(rows), table.shape[1]):
                values[chunk] = table[rows[chunk], span] if adjacent else table[rows[chunk]][:, columns]
            return values
        # `take` is faster than indexing, but would first copy whatever is not contiguous.
        if isinstance(table, np.ndarray) and adjacent and table.flags.f_contiguous and table.dtype == float:
            return table.T[span].take(rows, axis=1, mode="wrap").T
        values = np.empty((len(columns), len(rows)))
        for out, column in zip(values, map(self._column, columns.tolist()), strict=True):
            if column.flags.contiguous and column.dtype == float:
                column.take(rows, out=out, mode="wrap")  # the default mode goes through a buffer
            else:
                out[:] = column[rows]
        return values.T
