"""Settings as the text of a config file."""

from typing import Any

import yaml


def as_yaml(values: Any) -> str:
    """Settings in their own order, with names as they were typed."""
    return str(yaml.safe_dump(values, sort_keys=False, allow_unicode=True))
