"""Write a fitted estimator as an MLflow model folder that loads without this package."""

import platform
import sys
import threading
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import yaml
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, Schema, TensorSpec
from mlflow.types.schema import AnyType
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

import featimp_mlflow
from featimp_mlflow.models.recipes import learned_levels
from featimp_mlflow.models.steps import Reader, Readers

RESTORE_STEP = "featimp_restore_dtypes"
"""The step in front of a logged model that gives columns the types and spellings which it learned."""

_ALWAYS_REQUIRED = {
    "mlflow": "mlflow",
    "cloudpickle": "cloudpickle",
    "numpy": "numpy",
    "pandas": "pandas",
    "pyarrow": "pyarrow",
    "sklearn": "scikit-learn",
    "scipy": "scipy",
}
COLUMN_TYPES = {"b": "boolean", "i": "long", "u": "long", "f": "double", "M": "datetime", "O": "string"}
_BY_VALUE = threading.Lock()


def save_model(folder: Path, fitted: Any, X: Any, description: Model, rereading: Readers | None) -> None:
    """Write the sklearn and pyfunc flavours, with a signature and pinned requirements.

    `mlflow.sklearn.save_model` would log warnings, and cannot carry our own steps along.
    """
    readers = rereading(X, learned_levels(fitted)) if rereading else {}
    inputs = _input_schema(X, readers)
    description.signature = ModelSignature(inputs, _output_schema(fitted))
    modules = _dump(_behind_restore_step(fitted, X, inputs, readers), folder / "model.pkl")
    python = platform.python_version()
    description.model_size_bytes = (folder / "model.pkl").stat().st_size
    description.add_flavor(
        "sklearn",
        pickled_model="model.pkl",
        serialization_format="cloudpickle",
        sklearn_version=sys.modules["sklearn"].__version__,
    )
    description.add_flavor(
        "python_function",
        loader_module="mlflow.sklearn",
        model_path="model.pkl",
        predict_fn="predict",
        python_version=python,
        env={"conda": "conda.yaml", "virtualenv": "python_env.yaml"},
    )
    description.save(folder / "MLmodel")
    pins = _requirements(modules)
    conda = {"channels": ["conda-forge"], "dependencies": [f"python={python}", "pip", {"pip": pins}]}
    virtualenv = {"python": python, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]}
    (folder / "requirements.txt").write_text("\n".join(pins) + "\n")
    (folder / "conda.yaml").write_text(yaml.safe_dump(conda))
    (folder / "python_env.yaml").write_text(yaml.safe_dump(virtualenv))


def without_restore_step(model: Any) -> tuple[Any, Callable[[pd.DataFrame], pd.DataFrame] | None]:
    """Return a loaded model as it was fitted, and what respells its table if that came from a file."""
    if not (isinstance(model, Pipeline) and model.steps[0][0] == RESTORE_STEP):
        return model, None
    fitted = model[1:] if len(model) > 2 else model[1]
    return fitted, model[0].transform if model[0].kw_args["readers"] else None


def _input_schema(X: Any, readers: dict[str, Reader]) -> Schema:
    if not isinstance(X, pd.DataFrame):
        if X.dtype.kind != "O":
            return Schema([TensorSpec(np.dtype(X.dtype.type), (-1, X.shape[1]))])
        return Schema([ColSpec(AnyType()) for _ in range(X.shape[1])])
    if X.columns.inferred_type != "string":
        return Schema([ColSpec(_column_type(column)) for _, column in X.items()])
    untyped = {name for name, reader in readers.items() if not reader.keeps_type}
    return Schema(
        [
            ColSpec(AnyType() if name in untyped else _column_type(column), name, not column.hasnans)
            for name, column in X.items()
        ]
    )


def _column_type(column: pd.Series) -> Any:
    """Return the narrowest MLflow type that lets this very column through."""
    dtype = column.dtype
    if isinstance(dtype, pd.StringDtype):
        return "string"
    if not isinstance(dtype, np.dtype) or dtype == np.uint64:
        return AnyType()
    # MLflow counts dates in nanoseconds, which cannot reach the 9999-12-31 of many exports.
    if dtype.kind == "M" and not column.dropna().between(pd.Timestamp.min, pd.Timestamp.max).all():
        return AnyType()
    return COLUMN_TYPES.get(dtype.kind, AnyType())


def _output_schema(fitted: Any) -> Schema:
    kind = np.asarray(getattr(fitted, "classes_", 0.0)).dtype.kind
    return Schema([ColSpec(COLUMN_TYPES.get(kind, "string"))])


def _behind_restore_step(fitted: Any, X: Any, inputs: Schema, readers: dict[str, Reader]) -> Any:
    if not isinstance(X, pd.DataFrame):
        return fitted
    # MLflow rebuilds an untyped column from a list. A blank in a served request is None, which
    # encoders would take for another level than the NaN that they were fitted on.
    dtypes = {
        name: column.dtype
        for (name, column), spec in zip(X.items(), inputs.inputs, strict=True)
        if name not in readers
        and (isinstance(spec.type, AnyType) or (isinstance(column.dtype, pd.StringDtype) and column.hasnans))
    }
    if not dtypes and not readers:
        return fitted
    reads = {name: reader.read for name, reader in readers.items()}
    restore = FunctionTransformer(_restore, kw_args={"dtypes": dtypes, "readers": reads}).fit(X.iloc[:0])
    steps = fitted.steps if type(fitted) is Pipeline else [("model", fitted)]
    return Pipeline([(RESTORE_STEP, restore), *steps])


def _restore(X: pd.DataFrame, dtypes: dict[Any, Any], readers: dict[str, Any]) -> pd.DataFrame:
    X = X.copy(deep=False)
    for name, read in readers.items():
        X[name] = read(X[name])
    for name, dtype in dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype):
            # New levels go last: known ones keep their codes, and new ones do not turn into blanks.
            levels = pd.Index(X[name].dropna().astype(object).unique())
            new = levels[~levels.isin(dtype.categories)]
            if len(new):
                dtype = pd.CategoricalDtype([*dtype.categories, *new], dtype.ordered)
        X[name] = X[name].astype(dtype)
    return X


def _dump(model: Any, path: Path) -> set[str]:
    """Pickle the model, with a copy of any code of ours in it, and return the packages that it names."""
    modules = set()

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, obj: Any) -> Any:
            if callable(obj):
                modules.add(str(getattr(obj, "__module__", "")).partition(".")[0])
            return super().reducer_override(obj)

    with _BY_VALUE, path.open("wb") as file:
        cloudpickle.register_pickle_by_value(featimp_mlflow)
        try:
            Pickler(file).dump(model)
        finally:
            cloudpickle.unregister_pickle_by_value(featimp_mlflow)
    return modules


def _requirements(modules: set[str]) -> list[str]:
    names = list(_ALWAYS_REQUIRED.values())
    others = modules - {*_ALWAYS_REQUIRED, *sys.stdlib_module_names, "featimp_mlflow", "__main__", "", "None"}
    if others:
        # Only now, since it reads the file list of every installed package.
        providers = metadata.packages_distributions()
        names += sorted({name for module in others for name in providers.get(module, ())})
    return [f"{name}=={metadata.version(name)}" for name in names]
