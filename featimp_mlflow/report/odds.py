"""Odds ratios as a forest plot, a table and sentences, and where they disagree with ablation."""

import math
from collections import defaultdict
from typing import NamedTuple

import pandas as pd

from featimp_mlflow.core.records import OddsTerm
from featimp_mlflow.core.results import StudyResult
from featimp_mlflow.report.findings import rows_for
from featimp_mlflow.report.views import Axis, Cell, Part, Point, Row, Table
from featimp_mlflow.report.wording import Metric, counted, number, p_value, quoted, short

_LIMIT = math.log(1000)
_SIZEABLE = math.log(1.25)


class Effect(NamedTuple):
    """A term with its log odds ratio: per SD for a number, or for one level or value against another."""

    term: OddsTerm
    rank: int | None
    point: Point

    @property
    def name(self) -> str:
        term = self.term
        return term.feature if term.level is None else f"{term.feature} = {term.level}"

    @property
    def pair(self) -> list[str]:
        """The higher and the lower value of a number that has just two."""
        return [f"{value:.{15 if value % 1 == 0 else 7}g}" for value in reversed(self.term.two_values)]

    @property
    def unit(self) -> str:
        if self.pair:
            return " against ".join(self.pair)
        if self.term.level is None:
            return f"per SD ({short(self.term.sd)})" if self.term.sd else "per SD"
        return f"vs {'the rest' if self.term.reference is None else self.term.reference}"

    @property
    def stable(self) -> bool:
        return not self.term.note and math.isfinite(self.point.value)


def effects(result: StudyResult) -> list[Effect]:
    """Return every term but the intercepts, in rank order."""
    if result.odds is None or result.odds_ratios is None:
        return []
    table = result.odds_ratios
    ranks = {
        (feature, level if isinstance(level, str) else "", outcome): int(rank)
        for feature, level, outcome, rank in zip(
            table["feature"], table["level"], table["outcome"], table["rank"], strict=True
        )
        if not pd.isna(rank)
    }
    found = []
    # From the terms, on the log scale: a ratio per tiny unit overflows in the table.
    for term in result.odds.terms:
        rank = ranks.get((term.feature, term.level or "", term.outcome))
        if term.feature != "(intercept)" or term.sd is not None:
            ends = (_or_nan(end) * _step(term) for end in (term.coef, term.low, term.high))
            found.append(Effect(term, rank, Point(*ends)))
    return sorted(found, key=lambda effect: effect.rank or math.inf)


def ratio(log: float) -> str:
    """Return an odds ratio from its logarithm. Beyond a thousandfold, digits mean nothing."""
    if math.isnan(log):
        return "–"
    if abs(log) > _LIMIT:
        return ">1,000" if log > 0 else "<0.001"
    value = math.exp(log)
    return number(value, 3 if value < 0.1 else 2 if value < 10 else 1 if value < 100 else 0)


def reading(result: StudyResult) -> str:
    """Return the top stable row read aloud, or the reason that there is none."""
    if result.odds is None or result.odds_ratios is None:
        if result.odds is not None and result.odds.error:
            return "There are no odds ratios: their fit failed."
        return result.manifest.odds_skipped or "There are no odds ratios: their run is missing."
    top = next((effect for effect in effects(result) if effect.stable), None)
    if top is None:
        return f"No odds ratio against {quoted(result.odds.reference_class)} is stable enough to quote."
    term, point = top.term, top.point
    if top.pair:
        change = f"{quoted(term.feature)} being {' rather than '.join(top.pair)}"
    elif term.level is None:
        change = f"each rise of one standard deviation ({short(_or_nan(term.sd))}) in {quoted(term.feature)}"
    else:
        other = "" if term.reference is None else f" rather than {quoted(term.reference)}"
        change = f"{quoted(term.feature)} being {quoted(term.level)}{other}"
    value, ends = _cells(point)
    factor = value.text.replace(">", "more than ").replace("<", "less than ")
    span = "" if math.isnan(point.low) else f" (95% interval {ends.text})"
    doubt = " That cannot be told from no effect." if point.low <= 0 <= point.high else ""
    return (
        f"With the other features fixed, {change} multiplies the odds of "
        f"{_contest(result, term.outcome)} by {factor}{span}.{doubt}"
    )


def forest(result: StudyResult) -> Table:
    """Return the forest plot: stable terms by outcome, the strongest first, then the unstable ones."""
    found = effects(result)
    outcomes = list(dict.fromkeys(term.outcome for term in result.odds.terms)) if result.odds else []
    several = len(outcomes) > 1
    stable: dict[str, list[Row]] = defaultdict(list)
    unstable = []
    for effect in found:
        point, term = effect.point, effect.term
        cells = _cells(point)
        if effect.stable:
            style = "raises" if point.value > 0 else "lowers"
            style = "unclear" if point.low <= 0 <= point.high else style
            stable[term.outcome].append(Row(effect.name, (*cells, Cell(effect.unit)), style, point))
        else:
            name = f"{effect.name} → {term.outcome}" if several else effect.name
            why = term.note if term.coef is None else f"{effect.unit}; {term.note}"
            unstable.append(Row(name, (*cells, Cell(why)), "unstable", point))
    parts = [
        Part(f"Odds of {_contest(result, outcome)}" if several else "", rows)
        for outcome, rows in stable.items()
    ]
    if unstable:
        parts.append(Part("Unstable or inestimable: do not rely on these", unstable, minor=True))
    contest = _contest(result, outcomes[0] if len(outcomes) == 1 else None)
    caption = "Ordered by the effect of one standard deviation (SD), so a rare level does not lead."
    if any(not math.isnan(effect.point.low) for effect in found):
        caption += " Lines are 95% intervals; a hollow circle’s includes 1."
    return Table(
        f"Odds of {contest}",
        ("Term", "Odds ratio", "95% interval", "Unit"),
        tuple(parts),
        Axis("Odds ratio, log scale (left of 1: lower odds; right: higher)", log=True),
        caption + " These are associations, not causes.",
    )


def table(result: StudyResult) -> Table:
    """Return every term, per unit and per SD, the unstable ones last."""
    found = effects(result)
    several = len({effect.term.outcome for effect in found}) > 1
    rows = []
    for effect in sorted(found, key=lambda effect: not effect.stable):
        term = effect.term
        unit = Point(_or_nan(term.coef), _or_nan(term.low), _or_nan(term.high))
        per_sd, p, vif = unit.value * _or_nan(term.sd), _or_nan(term.p_value), _or_nan(term.vif)
        cells = (
            *([Cell(term.outcome)] if several else []),
            *_cells(unit),
            Cell(ratio(per_sd), per_sd),
            Cell(p_value(p), p),
            Cell(">1,000" if vif > 1000 else number(vif, 1), vif),
            Cell(term.note),
        )
        name = effect.name if term.level is None else f"{effect.name} ({effect.unit})"
        rows.append(Row(name, cells))
    heads = ("Term", *["Outcome"] * several, "Per unit", "95% interval", "Per SD", "p", "VIF", "Note")
    caption = (
        "Per unit: for a rise of 1 in a number, or for a level against its reference. VIF, the variance "
        "inflation factor, grows as the other columns predict this one."
    )
    return Table("Every term", heads, (Part("", rows),), caption=caption)


def disagreements(result: StudyResult) -> list[Row]:
    """Return the features that only one method finds: the verdict, the odds ratio and a likely reason."""
    tested = [effect for effect in effects(result) if effect.term.p_value is not None]
    by_feature: dict[str, list[Effect]] = defaultdict(list)
    for effect in tested:
        by_feature[effect.term.feature].append(effect)
    metric = result.manifest.metrics[0]
    clustered = {name for s in result.manifest.subsets if s.kind == "cluster" for name in s.members}
    rows = []
    for row in rows_for(result.importance, metric.name):
        own = by_feature.get(row.feature) if row.kind == "feature" and row.verdict != "failed" else None
        if not own:
            continue
        clear = [e for e in own if e.stable and _or_nan(e.term.p_value) < 0.05 / len(tested)]
        clear = [e for e in clear if abs(e.point.value) >= _SIZEABLE]
        if row.verdict == "important" and all(_or_nan(e.term.p_value) > 0.05 for e in own):
            odds = "no clear effect"
            if note := next((e.term.note for e in own if e.term.note), ""):
                reason = f"Its odds ratio is unstable ({note})."
            elif row.feature in clustered:
                reason = "Related features share its effect, which widens each odds ratio’s interval."
            else:
                reason = "Its effect may bend or depend on other features, which one odds ratio cannot show."
        elif row.verdict != "important" and clear:
            level = clear[0].term.level
            unit = "per SD" if level is None else f"for {quoted(level)}"
            odds = f"{ratio(clear[0].point.value)} {f'for {clear[0].unit}' if clear[0].pair else unit}"
            if row.verdict == "harmful":
                reason = "The model overfits it, though the association is real."
            elif row.feature in clustered and row.verdict != "negligible":
                reason = "Related features stand in for it once the model is retrained."
            elif metric.stepwise:
                reason = f"It moves probabilities, but {Metric(metric.name).label} sees only changed classes."
            elif row.verdict == "negligible":
                reason = "The association is clear, but it adds little to this model’s score."
            else:
                reason = "A held-out score needs more rows than a coefficient does to show an effect."
        else:
            continue
        rows.append(Row(row.feature, (Cell(row.verdict, style=row.verdict), Cell(odds), Cell(reason))))
    return sorted(rows, key=lambda row: row.cells[0].style == "inconclusive")


def disagreement(result: StudyResult) -> list[str]:
    """Return the first disagreement as a sentence, unless ablation was merely inconclusive."""
    rows = disagreements(result)
    if not rows or rows[0].cells[0].style == "inconclusive":
        return []
    verdict, odds, reason = (cell.text for cell in rows[0].cells)
    among = f"{counted(len(rows), 'feature')}, such as " if len(rows) > 1 else ""
    return [
        f"Ablation and odds ratios disagree on {among}{quoted(rows[0].name)} "
        f"({verdict}; odds ratio: {odds}). Likely reason: {reason[0].lower()}{reason[1:]}"
    ]


def _step(term: OddsTerm) -> float:
    """Return the change in a term that its odds ratio is shown for."""
    if term.two_values:
        return term.two_values[1] - term.two_values[0]
    return _or_nan(term.sd) if term.level is None else 1.0


def _contest(result: StudyResult, outcome: str | None) -> str:
    reference = result.odds.reference_class if result.odds else ""
    return f"{'each class' if outcome is None else quoted(outcome)} against {quoted(reference)}"


def _cells(point: Point) -> tuple[Cell, Cell]:
    """Return an odds ratio and its interval."""
    value, low, high = map(ratio, point)
    size = max((abs(end) for end in point if not math.isnan(end)), default=0.0)
    if 1e-12 < size < 0.1:
        # Per dollar or per second, a real effect lies far behind the decimal point.
        places = min(7, 1 - math.floor(math.log10(size)))
        value, low, high = (number(math.exp(end), places) for end in point)
    return Cell(value, point.value), Cell("–" if math.isnan(point.low) else f"{low} to {high}", point.low)


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else value
