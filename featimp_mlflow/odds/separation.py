"""Which terms separate the classes, and how to tell the reader."""

import numpy as np

from featimp_mlflow.odds.design import Design
from featimp_mlflow.odds.newton import Separation

_MOST_NAMED = 4


def separating_terms(design: Design, codes: np.ndarray) -> np.ndarray:
    """Return, for each coefficient, whether its term alone parts the outcome from the reference class."""
    ends = np.array(
        [
            (own.min(axis=1), own.max(axis=1))
            for own in (design.matrix[:, codes == k] for k in range(codes.max() + 1))
        ]
    )
    low, high = ends[:, 0], ends[:, 1]
    apart = (high[1:] <= low[0]) | (low[1:] >= high[0])
    # The reference level has no term of its own, but shows as an empty cell for every other level.
    is_level = np.array([level is not None for _, level, _ in design.names])
    empty = ((design.fewest == 0) & is_level[:, None])[design.estimable].T
    apart |= empty[1:] | empty[0]
    apart[:, 0] = False
    return apart.ravel()


def separation_note(separation: Separation, design: Design, codes: np.ndarray, remedy: str) -> str:
    """Say whether whole classes or only some rows are separated, and by which terms."""
    ruled_out, classes = separation.ruled_out, codes.max() + 1
    alone = separating_terms(design, codes).reshape(classes - 1, -1).any(axis=0)
    terms = [design.names[term] for term in np.flatnonzero(design.estimable)[alone]]
    names = [feature if level is None else f"{feature} = {level}" for feature, level, _ in terms]
    listed = ", ".join(names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        listed += f" and {len(names) - _MOST_NAMED:,} more"
    never = np.array([ruled_out[:, codes == k].all(axis=1) for k in range(classes)])
    apart = (never & never.T).sum()
    if apart:
        which = "The classes" if apart == classes * (classes - 1) else "Some of the classes"
        note = f"{which} are separable, so a plain fit has no finite odds ratios. {remedy}"
        return note + (f" Terms that separate rows on their own: {listed}." if names else "")
    return (
        f"On {ruled_out.any(axis=0).sum():,} of {len(codes):,} rows, a class is ruled out by "
        f"{listed or 'a combination of terms'}. "
        f"A plain fit has no finite odds ratios for such terms. {remedy}"
    )
