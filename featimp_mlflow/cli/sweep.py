"""A sweep: one run around Hydra's jobs, whichever launcher and sweeper run them."""

import json
import logging
import math
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from featimp_mlflow.api import sweeps
from featimp_mlflow.api.request import Tracking
from featimp_mlflow.cli import printing, requests
from featimp_mlflow.cli.composing import TOP, hydra_for, typed
from featimp_mlflow.cli.schema import TrackingConfig, validated
from featimp_mlflow.core.secrets import redact
from featimp_mlflow.errors import InputError, StoppedError, one_line

_SWEEP = "sweep.json"
"""In the sweep's scratch folder, where jobs in any process find it and leave their outcomes."""


class _Refused(BaseException):
    """Carries an error past Hydra, which turns a callback's exceptions into warnings."""


class OpenSweep(Callback):
    """Creates the sweep's run before the first job."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        sweeper, swept = config.hydra.sweeper, [each.lstrip("+") for each in config.hydra.overrides.task]
        if "optuna" in sweeper._target_:
            # Every score is one to raise.
            sweeper.direction = "maximize"
            if sweeper.sampler.get("seed", 0) is None:
                sweeper.sampler.seed = config.seed
            logging.disable(logging.WARNING)
        keys = [each.partition("=")[0] for each in swept if "," in each.partition("=")[2].strip("[]")]
        keys += list(sweeper.get("params") or ())
        try:
            own = validated({"tracking": OmegaConf.to_container(config.tracking, resolve=True)}).tracking
            tracking = Tracking(own.uri, own.experiment, own.run_name, own.tags)
            tracking = replace(tracking, adopted_id=os.environ.get("MLFLOW_RUN_ID"))
            run_id = sweeps.open_sweep(tracking, f"sweep over {', '.join(keys)}" if keys else "sweep")
        except Exception as error:
            raise _Refused(error) from error
        state = {"run_id": run_id, "uri": own.uri, "experiment": own.experiment, "output": config.output}
        Path(config.hydra.sweep.dir, _SWEEP).write_text(
            json.dumps(state | {"keys": keys, "name": own.run_name})
        )


def _job(command: Sequence[str], composed: DictConfig) -> float:
    """Run one study, and return its base score. No error leaves here: it would end the sweep."""
    hydra = HydraConfig.get()
    folder = Path(hydra.sweep.dir)
    sweep = json.loads((folder / _SWEEP).read_text())
    chosen = [each.lstrip("+") for each in hydra.overrides.task]
    varied = [each for each in chosen if each.partition("=")[0] in [key.lstrip("+") for key in sweep["keys"]]]
    label = redact(" ".join(varied or chosen).replace("'", "")) or "the study"
    outcome: dict[str, Any] = {"label": label}
    score = -math.inf
    try:
        with printing.quiet_libraries():
            config = typed(composed)
            name = config.tracking.run_name if config.tracking.run_name != sweep["name"] else None
            own = TrackingConfig(
                sweep["uri"], sweep["experiment"], config.tracking.models, name, config.tracking.tags
            )
            alone = [word for word in command if word.lstrip("+").partition("=")[0] not in sweep["keys"]]
            said = printing.command_line([*alone, *varied])
            invocation = requests.Invocation(said, sweep_id=sweep["run_id"], label=label)
            study = requests.study(replace(config, tracking=own, output=None), invocation)
        metric, score = study.scores.loc[0, ["metric", "base_score"]]
        outcome |= {"run_id": study.run_id, "complete": study.complete}
        printing.say(f"{label}: {metric} {score:.4g}")
    except Exception as error:
        known = isinstance(error, InputError | StoppedError)
        outcome |= {
            "error": redact(str(error) if known else one_line(error)),
            "input": isinstance(error, InputError),
        }
    (folder / f"{hydra.job.num:06}.outcome").write_text(json.dumps(outcome))
    return float(score)


def run_sweep(
    arguments: Sequence[str], folder: Path | None, own: Mapping[str, Any], words: Sequence[str]
) -> int:
    """Run every job, then compare. `words` is the command line as typed."""
    single = [
        word
        for word in words
        if word not in ("-m", "--multirun") and not word.lstrip("+").startswith("hydra")
    ]
    with tempfile.TemporaryDirectory(prefix="featimp-") as scratch:
        state = Path(scratch, _SWEEP)
        try:
            with hydra_for(arguments, True, folder, own) as (hydra, overrides):
                hydra.multirun(TOP, partial(_job, single), [*overrides, f"hydra.sweep.dir={scratch!r}"])
        except _Refused as refused:
            raise refused.args[0] from None
        except BaseException as error:
            if state.exists():
                sweep = json.loads(state.read_text())
                if isinstance(error, Exception):
                    sweeps.close_sweep(sweep["uri"], sweep["run_id"], [("the sweep", one_line(error))], None)
                else:
                    sweeps.kill_sweep(sweep["uri"], sweep["run_id"])
            raise
        sweep = json.loads(state.read_text())
        outcomes = [json.loads(file.read_text()) for file in sorted(Path(scratch).glob("*.outcome"))]
    failures = [(each["label"], each["error"]) for each in outcomes if "error" in each]
    found = sweeps.close_sweep(sweep["uri"], sweep["run_id"], failures, printing.command_line(words))
    if found is None:
        raise (InputError if outcomes[0]["input"] else StoppedError)(failures[0][1])
    printing.present(found, sweep["uri"], sweep["output"])
    return 0 if all(each.get("complete") for each in outcomes) else 1
