"""Which features does your model need, and how sure can you be?"""

import warnings
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from featimp_mlflow.api.comparisons import compare
    from featimp_mlflow.api.functions import ablate, eliminate, odds_ratios
    from featimp_mlflow.api.results import Comparison, Elimination, Study
    from featimp_mlflow.api.selector import AblationSelector
    from featimp_mlflow.api.stored import summarize
    from featimp_mlflow.data.files import read_table
    from featimp_mlflow.errors import InputError, StoppedError

__version__ = "0.1.0"
__all__ = [
    "AblationSelector",
    "Comparison",
    "Elimination",
    "InputError",
    "StoppedError",
    "Study",
    "ablate",
    "compare",
    "eliminate",
    "odds_ratios",
    "read_table",
    "summarize",
]

# Each name is imported on first use, so that `featimp --help` loads no heavy library.
_HOMES = {
    **dict.fromkeys(("ablate", "eliminate", "odds_ratios"), "api.functions"),
    **dict.fromkeys(("Comparison", "Elimination", "Study"), "api.results"),
    "compare": "api.comparisons",
    "summarize": "api.stored",
    **dict.fromkeys(("InputError", "StoppedError"), "errors"),
    "AblationSelector": "api.selector",
    "read_table": "data.files",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # Importing MLflow warns in a notebook that has no widgets.
    with warnings.catch_warnings(action="ignore"):
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
