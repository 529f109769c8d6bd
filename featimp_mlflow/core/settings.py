"""Settings as the text of a config file."""

import hashlib
from typing import Any

import yaml

from featimp_mlflow.core.fingerprints import recipe


def as_yaml(values: Any) -> str:
    """Settings in their own order, with names as they were typed."""
    return str(yaml.safe_dump(values, sort_keys=False, allow_unicode=True))


def recipe_digest(value: Any) -> str:
    """Digest a scorer or some settings."""
    return hashlib.sha256(repr(recipe(value)).encode()).hexdigest()[:32]
