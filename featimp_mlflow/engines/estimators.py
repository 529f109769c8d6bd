"""A user's model as a study runs it: seeded, quiet, on one thread, and never the user's own object."""

import threading
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import has_fit_parameter

from featimp_mlflow.core.parts import parts
from featimp_mlflow.core.problem import Predictions, Response, Table
from featimp_mlflow.engines.anatomy import SEARCHES, kind, wrapped
from featimp_mlflow.engines.retraining import inner_folds, thawed
from featimp_mlflow.errors import InputError, one_line
from featimp_mlflow.models.steps import NumberedClasses

_RESPONSES: tuple[Response, ...] = ("predict", "predict_proba", "decision_function")
_PREDICT_THE_LIKELIEST = {
    *("RandomForestClassifier", "ExtraTreesClassifier", "HistGradientBoostingClassifier"),
    *("KNeighborsClassifier", "LGBMClassifier"),
}
_PASS_WEIGHTS_ON = {
    *("VotingClassifier", "VotingRegressor", "StackingClassifier", "StackingRegressor"),
    *("CalibratedClassifierCV", "FixedThresholdClassifier", "TunedThresholdClassifierCV"),
    *("OneVsRestClassifier", "RFE"),
}


_quiet_lock = threading.Lock()
_quiet_users: list[None] = []
_quiet_stack = ExitStack()


@contextmanager
def quiet() -> Iterator[None]:
    """Hide library warnings. Threads share one filter, since each restoring its own would mix them up."""
    with _quiet_lock:
        if not _quiet_users:
            _quiet_stack.enter_context(warnings.catch_warnings(action="ignore"))
            # The study collects this one for its notes.
            warnings.simplefilter("default", ConvergenceWarning)
        _quiet_users.append(None)
    try:
        yield
    finally:
        with _quiet_lock:
            _quiet_users.pop()
            if not _quiet_users:
                _quiet_stack.close()


@quiet()
def prepared(model: Any, seed: int) -> Any:
    """Return a clone that gives the same fit every time, on one thread, and prints nothing."""
    if isinstance(model, type):
        raise InputError(f"the model is the class {model.__name__}. Pass an instance: {model.__name__}().")
    if not (hasattr(model, "get_params") and hasattr(model, "fit") and "predict" in responses(model)):
        raise InputError(
            f"the model is a {type(model).__name__}, which lacks get_params, fit or predict. "
            "Pass a scikit-learn classifier or regressor, or a Pipeline that ends in one."
        )
    try:
        copy = thawed(clone(model))
    except (TypeError, RuntimeError, AttributeError) as error:
        raise InputError(
            f"the {type(model).__name__} cannot be cloned, and ablation must retrain it ({one_line(error)}). "
            "Make sklearn.base.clone(model) work."
        ) from error
    shared = {id(part) for part in parts(model)}  # a frozen step is its own clone
    seen: Counter[type] = Counter()
    for part in parts(copy):
        if id(part) not in shared:
            # Twins in an ensemble get different seeds, or they would be one model.
            _settle(part, (seed + seen[type(part)]) % 2**32)
            seen[type(part)] += 1
    return copy


def _settle(part: Any, seed: int) -> None:
    if not hasattr(part, "get_params"):  # a splitter
        if getattr(part, "shuffle", True) and hasattr(part, "random_state"):
            part.random_state = _seed(part.random_state, seed)
        return
    params, name = part.get_params(deep=False), kind(part)
    wanted: dict[str, Any] = {"n_jobs": 1, "num_threads": 1, "nthread": 1}
    if name:
        wanted |= {"warm_start": False, "copy": True, "copy_X": True, "memory": None, "verbosity": 0}
        wanted["verbose"] = False if isinstance(params.get("verbose"), bool) else 0
    if name == "LogisticRegression":
        wanted["n_jobs"] = None  # it warns of any other value
    if "seed" not in params or not name:
        wanted["random_state"] = _seed(params.get("random_state"), seed)
    changes = {key: value for key, value in wanted.items() if key in params and params[key] != value}
    if name.startswith("LGBM"):
        changes |= {"verbosity": -1, "verbose": -1} if "verbosity" in params else {"verbose": -1}
    if name == "TargetEncoder" and params.get("random_state") == "deprecated":
        changes["random_state"] = seed  # nothing else seeds the shuffled folds of an integer cv
    if name == "TargetEncoder" and params.get("shuffle") is False:
        changes.pop("random_state", None)  # folds in order refuse a seed
    if changes:
        part.set_params(**changes)
    # scikit-learn's settings belong to a thread, so a worker would not see this one.
    output = get_config()["transform_output"]
    if output != "default" and hasattr(part, "set_output") and name != "Pipeline":
        vars(part).setdefault("_sklearn_output_config", {"transform": output})


def _seed(state: Any, seed: int) -> Any:
    if isinstance(state, np.random.RandomState):
        return int(state.randint(2**31))
    if isinstance(state, np.random.Generator):
        return int(state.integers(2**31))
    return seed if state is None else state


def final_estimator(model: Any) -> Any:
    """Return the estimator inside any Pipelines, target transformations and searches."""
    while (inner := wrapped(model)) is not None:
        model = inner
    return model


def check_weights(model: Any) -> None:
    """Refuse a model that cannot be fitted with sample weights."""
    for taker in _weight_takers(model):
        if kind(taker) not in _PASS_WEIGHTS_ON and not has_fit_parameter(taker, "sample_weight"):
            raise InputError(
                f"{type(taker).__name__} cannot be fitted with sample weights. "
                "Choose a model that can, or leave out data.weight (sample_weight in Python)."
            )


def _weight_takers(model: Any) -> list[Any]:
    final = final_estimator(model)
    return [final, *(taker for member in _members(final) for taker in _weight_takers(member))]


def _members(model: Any) -> list[Any]:
    if kind(model) not in _PASS_WEIGHTS_ON:
        return []
    members = [member for _, member in getattr(model, "estimators", [])]
    members += [getattr(model, name, None) for name in ("estimator", "final_estimator")]
    return [member for member in members if hasattr(member, "fit")]


@quiet()
def fit_model(
    model: Any, X: Table, y: np.ndarray, weights: np.ndarray | None, groups: np.ndarray | None = None
) -> Any:
    """Return a fitted clone. The weights go to the final estimator, not to the steps before it."""
    return fit_in_place(clone(model), X, y, weights, groups)


def fit_in_place(
    model: Any, X: Table, y: np.ndarray, weights: np.ndarray | None, groups: np.ndarray | None
) -> Any:
    """Fit a clone that the caller has made, and return what predicts."""
    if _needs_numbered_classes(final_estimator(model)):
        classes, codes = np.unique(y, return_inverse=True)
        if classes.dtype.kind not in "iu" or classes[0] != 0 or classes[-1] != len(classes) - 1:
            numbered = NumberedClasses(clone(model))
            numbered.classes_, numbered.estimator_ = classes, fit_in_place(model, X, codes, weights, groups)
            return numbered
    # Only metadata routing carries weights into a Pipeline that is a member of an ensemble.
    routed = weights is not None and any(
        kind(taker) == "OneVsRestClassifier" or any(wrapped(member) is not None for member in _members(taker))
        for taker in _weight_takers(model)
    )
    with quiet(), config_context(enable_metadata_routing=routed), inner_folds(model, y, groups):
        if routed:
            _request_weights(model)
        params = {} if weights is None else {"sample_weight" if routed else _weight_key(model): weights}
        model.fit(_expendable(X), y, **params)
    return model


def _needs_numbered_classes(final: Any) -> bool:
    if kind(final) in _PASS_WEIGHTS_ON and hasattr(final, "estimator"):
        return _needs_numbered_classes(final_estimator(final.estimator))
    return kind(final) == "XGBClassifier"


def _weight_key(model: Any) -> str:
    inner = wrapped(model)
    if inner is None:
        return "sample_weight"
    return (f"{model.steps[-1][0]}__" if hasattr(model, "steps") else "") + _weight_key(inner)


def _request_weights(model: Any) -> None:
    takers = {id(taker) for taker in _weight_takers(model)}
    for part in parts(model):
        if hasattr(part, "set_fit_request") and has_fit_parameter(part, "sample_weight"):
            part.set_fit_request(sample_weight=id(part) in takers)
        if hasattr(part, "set_score_request"):
            part.set_score_request(sample_weight=True)


def _expendable(X: Table) -> Table:
    """A custom step may write into its input. pandas copies on write, so a frame costs nothing."""
    return X.copy(deep=False) if hasattr(X, "iloc") else X.copy()


def responses(model: Any) -> frozenset[Response]:
    """Return the kinds of prediction that the model offers."""
    final = final_estimator(model)
    if kind(final).startswith("Stacking") and final.final_estimator is None:  # it shows none until fitted
        return frozenset(_RESPONSES if kind(final) == "StackingClassifier" else _RESPONSES[:1])
    return frozenset(name for name in _RESPONSES if hasattr(model, name))


def respond(fitted: Any, X: Table, needs: frozenset[Response], classes: np.ndarray) -> Predictions:
    """Return one subset's predictions over all of `classes`, which is empty for regression."""
    derived = {"predict", "predict_proba"} <= needs and _predicts_the_likeliest(fitted)
    with quiet():
        raw = {
            name: np.asarray(getattr(fitted, name)(_expendable(X)))
            for name in _RESPONSES
            if name in needs and not (derived and name == "predict")
        }
    if not len(classes):
        return {name: values.astype(float).reshape(1, X.shape[0]) for name, values in raw.items()}
    known = np.asarray(getattr(fitted, "classes_", classes))
    if derived:
        raw["predict"] = known[raw["predict_proba"].argmax(axis=1)]
    scores: Predictions = {
        name: values.astype(float)[None] for name, values in raw.items() if name != "predict"
    }
    predictions = widened(scores, _positions(known, classes), len(classes))
    if "predict" in raw:
        predictions["predict"] = _positions(raw["predict"].reshape(1, X.shape[0]), classes)
    return predictions


def _predicts_the_likeliest(model: Any) -> bool:
    while kind(model) == "Pipeline":
        model = wrapped(model)
    if kind(model) in SEARCHES:
        return _predicts_the_likeliest(model.best_estimator_)
    return kind(model) in _PREDICT_THE_LIKELIEST


def _positions(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    positions = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
    if (strange := labels[classes[positions] != labels]).size:
        raise ValueError(f"the model predicted {strange.tolist()[0]!r}, which is not a class of the target")
    return positions


def widened(predictions: Predictions, known: np.ndarray, n_classes: int) -> Predictions:
    """Spread predictions over every class, given the positions of those that the model saw."""
    if np.array_equal(known, np.arange(n_classes)):
        return predictions
    wide: Predictions = {}
    for name, values in predictions.items():
        if name == "predict":
            wide[name] = known[values]
        elif values.ndim == 2 and n_classes == 2:
            wide[name] = values
        else:
            values = np.stack([-values, values], axis=2) if values.ndim == 2 else values
            wide[name] = np.zeros((*values.shape[:2], n_classes))
            if name == "decision_function":  # an unseen class comes last in every row
                wide[name] += values.min(axis=2, keepdims=True) - 1
            wide[name][:, :, known] = values[:, :, : len(known)]
    return wide
