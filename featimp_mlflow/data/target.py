"""Which rows have a target, and whether it is classes or a quantity."""

import numpy as np
import pandas as pd

from featimp_mlflow.core.labels import find_label, label_text
from featimp_mlflow.core.names import some_names
from featimp_mlflow.core.problem import Task
from featimp_mlflow.data.numbers import bare_numbers, is_number
from featimp_mlflow.data.spec import DataSpec
from featimp_mlflow.data.spellings import NO_VALUE
from featimp_mlflow.data.strays import stray_cell
from featimp_mlflow.errors import InputError, did_you_mean

_TASKS = ("classification", "binary", "multiclass", "regression")
_MOST_NUMBERED_CLASSES = 10


def target_rows(target: pd.Series, spec: DataSpec, notes: list[str]) -> np.ndarray:
    """Return which rows have a target, and one of the wanted classes."""
    blank = target.isna()
    spelled = ""
    if target.dtype == "str" and not spec.classes:
        # R writes NA for no value. Beside EU and SA it is a place.
        absent = target.str.fullmatch(NO_VALUE)
        if absent.any() and not target[~absent & ~blank].str.fullmatch("[A-Z]{2}").all():
            blank |= absent
            spelled = f" ({some_names(target[absent].unique())} is no class, unless data.classes lists it)"
    if blank.all():
        raise InputError(
            f"the target {target.name!r} is blank in every row. Set data.target to another column."
        )
    if blank.any():
        notes.append(
            f"Dropped {blank.sum():,} of {len(target):,} rows that have no {target.name!r}{spelled}."
        )
    if not spec.classes:
        return ~blank.to_numpy()
    labels = sorted(target[~blank].unique().tolist())
    keep = target.isin([labels[find_label(wanted, labels, "data.classes")] for wanted in spec.classes])
    notes.append(f"Kept the {keep.sum():,} rows of {some_names(list(spec.classes))}.")
    return keep.to_numpy()


def read_target(target: pd.Series, spec: DataSpec, notes: list[str]) -> tuple[np.ndarray, Task]:
    """Return the values and the task of a target without blanks."""
    if spec.task not in (None, *_TASKS):
        raise InputError(
            f"data.task is {spec.task!r}.{did_you_mean(spec.task, _TASKS)} "
            f"Set it to one of {', '.join(_TASKS)}."
        )
    name, count = target.name, target.nunique()
    if count == 1:
        raise InputError(
            f"the target {name!r} has only one class, {label_text(target.iloc[0])!r}, and a model needs two "
            "values or more. Set data.target to another column, or add rows with another value."
        )
    if target.dtype.kind == "M":
        raise InputError(
            f"the target {name!r} holds dates. Set data.target to a column of classes or numbers."
        )
    numeric = target.dtype.kind in "iufb"
    if not numeric and spec.task in (None, "regression"):
        _check_text(target, spec)
    whole = numeric and bool(((target % 1 == 0) & (target.abs() < 2**53)).all())
    few = count == 2 or (whole and count <= _MOST_NUMBERED_CLASSES)
    if spec.task == "regression" or (spec.task is None and numeric and not few and not spec.classes):
        hint = "; data.task=classification treats them as classes" if whole and count <= 100 else ""
        why = "" if spec.task else f", as {name!r} has {count:,} different numbers{hint}"
        notes.append(f"Task: regression{why}.")
        _check_transform(target, "regression", spec)
        return target.to_numpy(np.float64, copy=True), "regression"

    task: Task = "binary" if count == 2 else "multiclass"
    if spec.task == "binary" and count > 2:
        raise InputError(
            f"data.task is binary, but {name!r} has {count:,} classes. "
            "Choose two with data.classes, or set data.task=multiclass."
        )
    if count > 20 and 2 * count > len(target):
        remedy = "data.task=regression" if numeric else "data.target to another column"
        raise InputError(
            f"the target {name!r} has {count:,} different values in {len(target):,} rows, "
            f"too many for classes. Set {remedy}."
        )
    _check_transform(target, task, spec)
    unsure = numeric and count > 2 and spec.task is None and spec.path is not None
    hint = "; data.task=regression treats them as a quantity" if unsure else ""
    notes.append(f"Task: {task} classification, as {name!r} has {count:,} values{hint}.")
    if whole:
        return target.to_numpy(bool if target.dtype == bool else np.int64, copy=True), task
    # scikit-learn takes no fractions as classes.
    return (target.map(label_text) if numeric else target).to_numpy(object, copy=True), task


def _check_text(target: pd.Series, spec: DataSpec) -> None:
    """Refuse text where the target is, or is said to be, a quantity."""
    if spec.task == "regression":
        cell = target.iloc[is_number(bare_numbers(target)).argmin()]
        raise InputError(
            f"the target {target.name!r} holds {cell[:60]!r}, and regression needs a number in every row. "
            "Correct or empty such cells, or set data.task=classification and use a classifier."
        )
    if stray := stray_cell(target.value_counts(), target.name):
        raise InputError(
            f"the target {target.name!r} holds {stray[0]}, but also {stray[1][:60]!r}. Correct or empty "
            "such cells, or set data.task=classification if each value is a class."
        )


def _check_transform(target: pd.Series, task: Task, spec: DataSpec) -> None:
    if spec.target_transform is None:
        return
    if spec.target_transform != "log":
        raise InputError(
            f"data.target_transform is {spec.target_transform!r}. Set it to log, or leave it out."
        )
    if task != "regression":
        raise InputError(
            f"data.target_transform=log needs a quantity, and {target.name!r} is read as classes. "
            "Leave it out, or set data.task=regression."
        )
    if (target <= 0).any():
        raise InputError(
            f"data.target_transform=log needs values above 0, and {target.name!r} goes down to "
            f"{label_text(target.min())}. Leave it out, or remove those rows ({(target <= 0).sum():,})."
        )
