"""The small sets that come with scikit-learn, with readable names."""

import pandas as pd

from featimp_mlflow.errors import InputError, did_you_mean

TARGETS = {
    "breast_cancer": "diagnosis",
    "diabetes": "progression",
    "digits": "digit",
    "iris": "species",
    "iris_uci": "species",
    "wine": "cultivar",
}


def load_bundled(name: str) -> pd.DataFrame:
    """Return a bundled set, with its target as the last column."""
    if name not in TARGETS:
        raise InputError(
            f"no bundled set is named {name!r}.{did_you_mean(name, TARGETS)} "
            f"Set data.name to one of {', '.join(TARGETS)}, or data.path to a file."
        )
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{name.removesuffix('_uci')}")()
    names = [str(feature).removesuffix(" (cm)") for feature in bunch.feature_names]
    if name == "digits":
        names = [f"pixel_{position}" for position in range(len(names))]
    if name.startswith("iris"):
        names = [feature.replace(" ", "_") for feature in names]
    if name == "iris_uci":
        # The UCI copy has two misprinted rows, and results published from it depend on them.
        bunch.data[[34, 37]] = [4.9, 3.1, 1.5, 0.1]
    table = pd.DataFrame(bunch.data, columns=names)
    table[TARGETS[name]] = bunch.target if name == "diabetes" else bunch.target_names[bunch.target]
    return table
