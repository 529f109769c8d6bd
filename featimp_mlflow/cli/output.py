"""The `output` folder, which may already hold the user's files or an earlier run's."""

import json
import os
from contextlib import suppress
from pathlib import Path

from featimp_mlflow.errors import InputError

_RESULTS = (
    *("importance.csv", "importance.png", "odds_ratios.csv", "odds_ratios.png", "study.json"),
    *("path.csv", "path.png", "selected.csv", "selected.yaml", "held_out.json"),
    *("comparison.csv", "comparison.png", "comparison.json", "sweep.json"),
)


def check_output(output: str | None) -> None:
    """Refuse, before any work, a folder that could not be written."""
    if output is None:
        return
    folder = Path(output).expanduser().absolute()
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(
            f"output is {output!r}, and {existing} is not a folder that can be written. Choose another."
        )


def copy_out(run_id: str, uri: str | None, output: str) -> list[tuple[str, str]]:
    """Copy a parent's artifacts, and return labelled lines on what the folder now holds."""
    from featimp_mlflow.api.stored import copy_artifacts

    folder, lines = Path(output).expanduser(), [("Files", output)]
    spared = {"config.yaml"} if _has_users_config(folder) else set()
    names = copy_artifacts(run_id, uri, folder, spared)
    if spared & names:
        lines.append(("Not replaced", "your config.yaml; this run's is among its artifacts"))
    if stale := [name for name in _RESULTS if name not in names and (folder / name).exists()]:
        lines.append(("Other runs'", ", ".join(stale)))
    return lines


def _has_users_config(folder: Path) -> bool:
    """Whether there is a config.yaml that is not, letter for letter, that of the study.json beside it."""
    from featimp_mlflow.core.fingerprints import recipe_digest

    with suppress(OSError, ValueError, LookupError, TypeError):
        copied = json.loads((folder / "study.json").read_bytes())["fingerprints"]["config"]
        return bool(copied != recipe_digest((folder / "config.yaml").read_text(encoding="utf-8")))
    return (folder / "config.yaml").exists()
