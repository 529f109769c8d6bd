"""The `odds_ratios` table, from a stored record."""

import numpy as np
import pandas as pd

from featimp_mlflow.core.records import OddsRecord

_CAPPED = "capped at a trillion to one"
_LARGEST = np.log(1e12)


def odds_table(record: OddsRecord) -> pd.DataFrame:
    """Return one row for each term and outcome: in rank order, then inestimable terms, then intercepts."""

    def numbers(field: str) -> np.ndarray:
        return np.array([getattr(term, field) for term in record.terms], dtype=float)

    def texts(field: str) -> pd.Series:
        return pd.Series([getattr(term, field) for term in record.terms], dtype="str")

    coef, sd = numbers("coef"), numbers("sd")
    intercept = (texts("feature") == "(intercept)").to_numpy() & np.isnan(sd)
    # Dividing the columns by their SDs leaves the intercept as it is.
    per_sd = np.where(intercept, coef, coef * sd)
    ranked = ~intercept & ~np.isnan(per_sd)
    # Rounded, so that effects which differ only by arithmetic keep their column order.
    order = np.lexsort((np.where(ranked, -np.abs(per_sd).round(10), 0), ~ranked, intercept))
    capped = (np.abs([coef, numbers("low"), numbers("high"), per_sd]) > _LARGEST).any(axis=0)
    graded = np.array([term.level is None and not term.two_values for term in record.terms], dtype=bool)
    readable = ranked & (sd < 0.5) & (np.abs(per_sd) <= _LARGEST) & graded
    caps = np.where(capped, np.where(readable, f"{_CAPPED}: read it per SD", _CAPPED), "")
    notes = ["; ".join(filter(None, (term.note, cap))) for term, cap in zip(record.terms, caps, strict=True)]
    table = pd.DataFrame(
        {
            **{field: texts(field) for field in ("feature", "level", "reference", "outcome")},
            "coef": coef,
            "se": numbers("se"),
            "odds_ratio": _ratio(coef),
            "ci_low": _ratio(numbers("low")),
            "ci_high": _ratio(numbers("high")),
            "odds_ratio_per_sd": _ratio(per_sd),
            "p_value": numbers("p_value"),
            "vif": numbers("vif"),
            "rank": pd.Series(np.argsort(order) + 1, dtype="Int64").where(ranked),
            "method": record.method,
            "note": pd.Series(notes, dtype="str"),
        }
    )
    return table.iloc[order].reset_index(drop=True)


def _ratio(log_odds: np.ndarray) -> np.ndarray:
    return np.exp(log_odds.clip(-_LARGEST, _LARGEST))
