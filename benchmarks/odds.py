"""Time the default odds fit beside statsmodels' Logit, on the same table."""

import argparse
import time

import numpy as np
import pandas as pd
import statsmodels.api as sm

from featimp_mlflow.odds.fit import fit_odds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--columns", type=int, default=50)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(options.rows, options.columns))).add_prefix("x")
    y = (X.to_numpy() @ rng.normal(0, 0.3, options.columns) + rng.logistic(size=options.rows) > 0).astype(int)
    with_constant = sm.add_constant(X)

    ours, theirs = [], []
    for _ in range(options.repeats):
        start = time.perf_counter()
        record = fit_odds(X, y)
        middle = time.perf_counter()
        result = sm.Logit(y, with_constant).fit(disp=False)
        expected = np.column_stack([result.params, result.bse])
        ours.append(middle - start)
        theirs.append(time.perf_counter() - middle)

    gap = np.abs([(term.coef, term.se) for term in record.terms] - expected).max()
    print(f"{options.rows:,} rows × {options.columns} columns, best of {options.repeats}")
    print(f"fit_odds           {min(ours):.3f} s")
    print(f"statsmodels Logit  {min(theirs):.3f} s")
    print(f"time ratio         {min(ours) / min(theirs):.2f} (target: at most 1)")
    print(f"largest difference {gap:.1e} in a coefficient or standard error")


if __name__ == "__main__":
    main()
