"""Which subsets a study takes away."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from featimp_mlflow.core.names import match_names
from featimp_mlflow.core.problem import Columns
from featimp_mlflow.core.records import Subset
from featimp_mlflow.errors import InputError

GROUPS_KEY = "ablation.groups (feature_groups in Python)"


def named_features(given: Any, features: Sequence[str], key: str) -> tuple[str, ...]:
    """Resolve a name, a glob or a list of those. An integer that is no name is a position."""

    def pattern(each: Any) -> str:
        text = str(each)
        is_position = hasattr(each, "__index__") and text.isdigit() and text not in features
        return features[each] if is_position and each < len(features) else text

    listed = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    return tuple(match_names([pattern(each) for each in listed], features, key))


def named_groups(groups: Any, features: Sequence[str]) -> list[Subset]:
    """Resolve the user's groups."""
    if groups is None:
        return []
    if not isinstance(groups, Mapping):
        raise InputError(
            f"{GROUPS_KEY} is {groups!r}. Give each group a name, as in {{size: [height, width]}}."
        )
    subsets = [
        Subset(str(name), "group", named_features(members, features, f"the group {str(name)!r}"))
        for name, members in groups.items()
    ]
    for subset in subsets:
        if not subset.members:
            raise InputError(f"the group {subset.name!r} is empty. List its columns, or leave it out.")
        if subset.name in features and subset.members != (subset.name,):
            raise InputError(f"the group {subset.name!r} has the name of a column. Give it another.")
    return subsets


def study_subsets(
    features: Sequence[str], groups: Sequence[Subset], clusters: Sequence[Columns], copied: Columns
) -> tuple[Subset, ...]:
    """Every feature alone, then the groups, then the clusters."""
    found = []
    for columns in clusters:
        members = tuple(features[column] for column in columns)
        named = members if len(members) <= 3 else (*members[:2], f"{len(members) - 2} more")
        found.append(Subset(" + ".join(named), "cluster", members))
    alone = (Subset(name, "feature", (name,), column in copied) for column, name in enumerate(features))
    return (*alone, *groups, *found)


def columns_of(subsets: Sequence[Subset], features: Sequence[str]) -> list[Columns]:
    """Each subset's positions among the features."""
    positions = {name: position for position, name in enumerate(features)}
    return [tuple(positions[name] for name in subset.members) for subset in subsets]
