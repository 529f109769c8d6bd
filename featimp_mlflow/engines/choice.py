"""Which engine runs a study, and why."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Protocol, cast

from featimp_mlflow.core.problem import Columns, Predictions, Problem, Response, Table
from featimp_mlflow.engines.acceptance import checked_solver
from featimp_mlflow.engines.anatomy import kind
from featimp_mlflow.engines.estimators import final_estimator, quiet
from featimp_mlflow.engines.interface import Shortcut
from featimp_mlflow.engines.recipe import Recipe, cut, fit_head, is_target_step
from featimp_mlflow.engines.refit import Refit
from featimp_mlflow.engines.removal import FORESTS
from featimp_mlflow.engines.shortcut import Solved, Trail, design_of
from featimp_mlflow.errors import InputError

_FAMILIES = {
    **dict.fromkeys(("LinearRegression", "Ridge", "RidgeClassifier"), "linear"),
    "LogisticRegression": "logistic",
    **dict.fromkeys(("SVC", "SVR"), "kernel"),
    **dict.fromkeys(FORESTS, "forest"),
}
_METHODS = {
    "linear": "Every subset follows exactly from the base fit of {}",
    "logistic": "Every subset of {} is solved from the base fit by Newton's method",
    "kernel": "Every subset of {} is solved on a kernel derived from the base's",
    "forest": "Only the branches of {} that used a feature are grown again",
}


class FoldFit(Protocol):
    """One fold, ready to answer for subsets. Several threads may call it at once."""

    @property
    def nbytes(self) -> int:
        """The memory that it keeps alive."""

    def predict(
        self, subsets: Sequence[Columns], needs: frozenset[Response], gone: Columns = ()
    ) -> Predictions:
        """Predict the test rows once for each subset; `gone` are features that were eliminated before."""

    def fitted(self, subset: Columns) -> tuple[Any, Table]:
        """Return the model fitted without a subset, and the test rows to give a scorer with it."""


@dataclass(frozen=True)
class Engine:
    """A model and the way in which its subsets are fitted."""

    name: str
    reason: str
    recipe: Recipe
    batch: int = 1
    """The most subsets worth giving to one `predict` call."""
    trail: Trail = field(default_factory=dict, compare=False, repr=False)
    """What outlives folds that are too large to keep, so that none is solved twice."""

    @property
    def threads(self) -> bool:
        """Whether its work releases the interpreter's lock, so that threads serve better than processes."""
        return self.name != "refit"

    @property
    def carries(self) -> bool:
        """Whether `predict` really removes the features in `gone`."""
        return self.recipe.removes

    @property
    def removal(self) -> str:
        """How a feature is taken away, in a sentence."""
        once = any(not is_target_step(step) for _, step in self.recipe.head)
        subject = (
            "Preprocessing is fitted once per fold, and a feature's columns are" if once else "A feature is"
        )
        if self.recipe.removes:
            return f"{subject} removed."
        return (
            f"{subject} held at one training value, "
            "since the model may address columns by name, position or count."
        )

    def start(self, problem: Problem, fold: int) -> FoldFit:
        """Do a fold's shared work. A fold that the shortcut refuses is refitted, base and subsets alike."""
        if self.name == "refit":
            return Refit(self.recipe, problem, fold, fit_head(self.recipe, problem, fold))
        if fold in self.trail:
            return Solved.resumed(self.recipe, problem, fold, self.trail)
        return _attempt(self.name, self.recipe, problem, fold, self.trail, verify=False)[0]


@quiet()
def choose_engine(
    model: Any,
    problem: Problem,
    needs: frozenset[Response],
    *,
    engine: str = "auto",
    needs_model: bool = False,
) -> tuple[Engine, FoldFit]:
    """Return the fastest engine that is safe for a prepared model, and its first fold."""
    if engine not in ("auto", "refit"):
        raise InputError(
            f"there is no engine setting {engine!r}. "
            "Set ablation.engine (engine in Python) to 'auto' or 'refit'."
        )
    recipe = cut(model)
    family, title = _FAMILIES.get(kind(recipe.rest)), type(final_estimator(recipe.rest)).__name__
    if engine == "refit":
        reason = "Refitting was asked for."
    elif needs_model:
        reason = "A scorer needs the fitted model, which only a refit gives."
    elif family is None:
        reason = f"No shortcut engine takes {_obstacle(recipe.rest)}."
    elif family != "forest" and not recipe.removes:
        reason = f"The {family} engine removes columns, and this {title} has settings that address them."
    else:
        trail: Trail = {}
        fit, objection = _attempt(family, recipe, problem, 0, trail, verify=True)
        if objection is not None:
            return Engine("refit", f"The {family} engine was passed over: {objection}.", recipe), fit
        return Engine(family, _METHODS[family].format(title) + ".", recipe, _module(family).BATCH, trail), fit
    chosen = Engine("refit", reason, recipe)
    return chosen, chosen.start(problem, 0)


def _obstacle(rest: Any) -> str:
    if kind(rest) == "Pipeline":
        return f"a Pipeline whose {type(rest.steps[0][1]).__name__} step may mix columns"
    return type(rest.estimator if kind(rest) == "NumberedClasses" else rest).__name__


def _module(family: str) -> Shortcut:
    return cast(Shortcut, import_module(f"featimp_mlflow.engines.{family}"))


def _attempt(
    family: str, recipe: Recipe, problem: Problem, fold: int, trail: Trail, *, verify: bool
) -> tuple[FoldFit, str | None]:
    """Return the fold solved by a shortcut, or ready to refit along with the objection to the shortcut."""
    shortcut, estimator = _module(family), recipe.rest
    # A forest's base must be the user's own to the bit, and the lean path agrees only to rounding.
    data = fit_head(recipe, problem, fold, lean=family != "forest", defer=family in ("linear", "logistic"))
    with quiet():
        design = design_of(data, problem.seed, fold)
        objection = (
            "the model's input is not all numbers" if design is None else shortcut.refusal(estimator, design)
        )
        if design is not None and objection is None:
            if verify and family != "forest":
                solver, objection = checked_solver(shortcut, estimator, design)
            else:
                solver = shortcut.solver(estimator, design)
                # A forest's solver starts from the estimator's own fit, so it needs no second one.
                objection = shortcut.disagreement(solver, None, design) if verify else None
            if objection is None:
                solved = Solved(recipe, problem, fold, data.layout, solver)
                solved.leave(trail)
                return solved, None
    return Refit(recipe, problem, fold, fit_head(recipe, problem, fold) if data.lean else data), objection
