"""A small table with every type of column that people bring."""

import numpy as np
import pandas as pd

TASKS = ["binary", "multiclass", "regression"]


def awkward_table(task, rows=160):
    """Return X and y. The last row alone has a blank `late_blank` and the level "new"."""
    rng = np.random.default_rng(0)

    def some_blank(values, dtype=None):
        return pd.Series(values, dtype=dtype).mask(rng.random(rows) < 0.1)

    def pick(*levels):
        return [levels[i] for i in rng.integers(len(levels), size=rows)]

    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=rows), unit="D")
    X = pd.DataFrame(
        {
            "size [m², net]": some_blank(rng.normal(size=rows)),
            "late_blank": [*rng.normal(size=rows - 1), np.nan],
            "empty_in_training": [np.nan] * (rows - 1) + [1.0],
            "count": rng.integers(9, size=rows),
            "small": rng.normal(size=rows).astype("float32"),
            "flag": pick(True, False),
            "nullable_int": some_blank(rng.integers(9, size=rows), "Int64"),
            "nullable_flag": some_blank(pick(True, False), "boolean"),
            "city": some_blank(pick("Oslo", "Lima", "Pune"), "str"),
            "late_level": [*pick("a", "b")[1:], "new"],
            "late_blank_text": pd.Series([*pick("a", "b")[1:], None], dtype="str"),
            "empty_text": pd.Series([None] * (rows - 1) + ["a"], dtype="str"),
            "nullable_text": some_blank(pick("a", "b"), "string"),
            "objects": pd.Series(pick("a", 1, None, np.nan, pd.NA), dtype=object),
            "grade": some_blank(pick("low", "high"), "category"),
            "code": pd.Series([*pick(10, 20, 30)[1:], None], dtype=pd.CategoricalDtype([10, 20, 30])),
            "band": pd.cut(rng.normal(size=rows), 3),
            "joined": some_blank(days),
            "seen": some_blank(days.tz_localize("Asia/Tokyo")),
            "ends": pd.Series(pick("2021-05-01", "9999-12-31")).astype("datetime64[s]"),
            "born": [day.date() for day in days],
            "wait": some_blank(days - days.min()),
        }
    )
    signal = 4.0 * (X["city"] == "Oslo") + 2.0 * X["flag"] + rng.normal(scale=0.1, size=rows)
    if task == "regression":
        return X, 1e5 + 1e4 * signal.to_numpy()
    labels = np.array(["no", "yes", "maybe"])
    return X, labels[np.digitize(signal, [3] if task == "binary" else [1, 3])]
