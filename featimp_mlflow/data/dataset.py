"""From the `data.*` settings to a table, a target and a task."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from featimp_mlflow.core.names import plain_name, some_names
from featimp_mlflow.core.problem import Task
from featimp_mlflow.data.bundled import TARGETS, load_bundled
from featimp_mlflow.data.files import Reading, find_file, read_tables
from featimp_mlflow.data.options import ReadOptions
from featimp_mlflow.data.rereading import Rereading
from featimp_mlflow.data.roles import chosen_columns
from featimp_mlflow.data.spec import DataSpec
from featimp_mlflow.data.target import read_target, target_rows
from featimp_mlflow.data.weights import read_weights
from featimp_mlflow.errors import InputError, did_you_mean


@dataclass(frozen=True)
class Dataset:
    """The rows of a study, before any choice among their columns."""

    name: str
    target: str
    X: pd.DataFrame
    """Every column but the target, the weights and the split column."""
    header: tuple[str, ...]
    """The names of every column but the target."""
    y: np.ndarray
    task: Task
    weights: np.ndarray | None
    split_values: np.ndarray | None
    n_test: int
    """How many of the last rows come from a separate test file."""
    notes: tuple[str, ...]
    rereading: Rereading | None
    """How the cells were read, unless they came typed or stayed as pandas reads them."""


def load_dataset(
    spec: DataSpec,
    *,
    split_column: str | None = None,
    test_path: str | None = None,
    inputs: Sequence[str] | None = None,
    verbatim: bool = True,
    text_columns: Sequence[str] = (),
) -> Dataset:
    """Read the table that `spec` names and find its target.

    `inputs` are the columns of a trained model, and X is then those. With `verbatim`, their text is
    spelled as `pandas.read_csv` gave it to that model, which takes `text_columns` as text even where
    they hold numbers such as 5% or 02134.
    """
    raw_columns = inputs if inputs and verbatim else ()
    name, reading = _read(spec, test_path, raw_columns, text_columns if verbatim else ())
    table, notes = reading.table, list(reading.notes)
    wanted = TARGETS[name] if spec.target is None and spec.path is None else spec.target
    if wanted is None:
        raise InputError(
            f"data.target is not set. Set it to the column of {name} to predict: "
            f"one of {some_names(table.columns, 30)}."
        )
    target = _column(wanted, table, name, "data.target")
    weight = None if spec.weight is None else _column(spec.weight, table, name, "data.weight")
    split = None if split_column is None else _column(split_column, table, name, "split.column")
    if target in (weight, split):
        key = "data.weight" if target == weight else "split.column"
        raise InputError(f"{key} is {target!r}, which is the target. Set it to another column.")
    reading.check([target, weight, split])

    keep = target_rows(table[target], spec, notes)
    n_test = int(keep[reading.n_first :].sum())
    if test_path is not None and n_test in (0, keep.sum()):
        raise InputError(
            f"{name if n_test else test_path} has no row with a value of {target!r} to use. "
            "Both it and the other file need the target; or leave split.test_path out."
        )
    if not keep.all():
        table = table[keep].reset_index(drop=True)
    y, task = read_target(table[target], spec, notes)
    if inputs is None:
        X = table.drop(columns=[column for column in (target, weight, split) if column is not None])
        _check_candidates(X, spec, name, split)
        reading.check(chosen_columns(X.columns, spec) if reading.doubts else ())
    else:
        X = _model_inputs(table, inputs, name, target)
        reading.check(map(plain_name, inputs))
    weights = None if weight is None else read_weights(table[weight])
    split_values = None if split is None else table[split].to_numpy(copy=True)
    rereading = None if raw_columns or spec.path is None else Rereading(reading.ways)
    header = tuple(table.columns.drop(target))
    return Dataset(name, target, X, header, y, task, weights, split_values, n_test, tuple(notes), rereading)


def _read(
    spec: DataSpec, test_path: str | None, raw_columns: Sequence[str], text_columns: Sequence[str]
) -> tuple[str, Reading]:
    if spec.path is None:
        if spec.name is None or test_path is not None:
            needs = "a study" if test_path is None else "split.test_path"
            raise InputError(f"{needs} needs a file of training rows. Set data.path and data.target.")
        table = load_bundled(spec.name)
        return spec.name, Reading(table, len(table), (), {}, {})
    files = [find_file(spec.path, "data.path")]
    if test_path is not None:
        files.append(find_file(test_path, "split.test_path"))
        if files[0].samefile(files[1]):
            raise InputError(f"split.test_path is the training file, {spec.path!r}. Set it to other rows.")
    options = ReadOptions(**{option.name: getattr(spec, option.name) for option in fields(ReadOptions)})
    versions = tuple((file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files)
    verbatim, text = frozenset(map(plain_name, raw_columns)), frozenset(map(plain_name, text_columns))
    return files[0].name, _read_once(tuple(files), versions, options, verbatim, text)


@lru_cache(maxsize=2)
def _read_once(
    files: tuple[Path, ...],
    versions: object,
    options: ReadOptions,
    verbatim: frozenset[str],
    text: frozenset[str],
) -> Reading:
    """Spare each job of a sweep the reading. `versions` is only there to notice a changed file."""
    return read_tables(files, options, verbatim, text)


def _column(wanted: str, table: pd.DataFrame, source: str, key: str) -> str:
    if (name := plain_name(wanted)) in table.columns:
        return name
    if len(alike := [column for column in table.columns if column.casefold() == name.casefold()]) == 1:
        return alike[0]
    way_out = f"Set {key} to one of its {table.shape[1]:,} columns: {some_names(table.columns)}."
    if table.shape[1] == 1:
        way_out = f"Its only column is {some_names(table.columns)}; set data.separator if it has more."
    raise InputError(
        f"no column named {wanted!r} in {source}.{did_you_mean(wanted, table.columns)} {way_out}"
    )


def _check_candidates(X: pd.DataFrame, spec: DataSpec, source: str, split: str | None) -> None:
    if X.shape[1] == 0:
        raise InputError(f"{source} has no column left to be a feature. Give a file with more columns.")
    for key in ("features", "exclude", "include", "categorical"):
        if split in [plain_name(name) for name in getattr(spec, key) or ()]:
            raise InputError(
                f"data.{key} has {split!r}, which is split.column and so never a feature. "
                f"Take it out of data.{key}."
            )


def _model_inputs(table: pd.DataFrame, inputs: Sequence[str], source: str, target: str) -> pd.DataFrame:
    names = [plain_name(name) for name in inputs]
    if missing := [name for name in names if name not in table.columns]:
        raise InputError(
            f"the model takes {some_names(missing)}, which {source} lacks."
            f"{did_you_mean(missing[0], table.columns)} Set data.path to a file with all the model's columns."
        )
    if target in names:
        raise InputError(
            f"data.target is {target!r}, an input of the model. Set it to what the model predicts."
        )
    return table[names].set_axis(list(inputs), axis="columns")
