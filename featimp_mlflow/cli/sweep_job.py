"""One job of a sweep, in whichever process Hydra's launcher runs it."""

import json
import math
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig

from featimp_mlflow.cli import printing, requests
from featimp_mlflow.cli.composing import typed
from featimp_mlflow.cli.overrides import key_of
from featimp_mlflow.cli.schema import TrackingConfig
from featimp_mlflow.core.secrets import HIDDEN, is_secret, redact
from featimp_mlflow.errors import InputError, StoppedError, one_line

_WITHOUT_PROBABILITIES = ("roc_auc", "accuracy", "r2")


@dataclass
class Outcome:
    """How a job ended."""

    label: str
    score: float = -math.inf
    metric: str | None = None
    complete: bool = False
    error: str | None = None
    bad_input: bool = False


@dataclass(frozen=True)
class Jobs:
    """What every job of a sweep knows. A job leaves its outcome in `scratch`, as no sweeper returns it."""

    run_id: str
    tracking: TrackingConfig
    swept: tuple[str, ...]
    fixed: tuple[str, ...]
    """The words of the command line that repeat one study, but for the swept keys."""
    optimising: bool
    scratch: Path

    def __call__(self, composed: DictConfig) -> float:
        """Run one study, and return its base score. No error leaves here: it would end the sweep."""
        hydra = HydraConfig.get()
        # The sweeper's copy of the config holds any credentials, and would outlive a killed sweep.
        Path(hydra.sweep.dir, "multirun.yaml").unlink(missing_ok=True)
        varied = [word.lstrip("+") for word in hydra.overrides.task if key_of(word) in self.swept]
        outcome = Outcome(" ".join(map(_label, varied)) or "the study")
        try:
            with printing.quiet_libraries():
                self._study(composed, varied, outcome)
        except Exception as error:
            outcome.error = redact(
                str(error) if isinstance(error, InputError | StoppedError) else one_line(error)
            )
            outcome.bad_input = isinstance(error, InputError)
        (self.scratch / f"{hydra.job.num:06}.outcome").write_text(json.dumps(asdict(outcome)))
        return outcome.score

    def outcomes(self) -> list[Outcome]:
        """How each job that ran has ended."""
        return [Outcome(**json.loads(file.read_text())) for file in sorted(self.scratch.glob("*.outcome"))]

    def _study(self, composed: DictConfig, varied: list[str], outcome: Outcome) -> None:
        config, sweep = typed(composed), self.tracking
        name = None if config.tracking.run_name == sweep.run_name else config.tracking.run_name
        tracking = replace(config.tracking, uri=sweep.uri, experiment=sweep.experiment, run_name=name)
        command = printing.command_line([*self.fixed, *varied])
        invocation = requests.Invocation(
            command, sweep_id=self.run_id, label=outcome.label if varied else None
        )
        study = requests.study(replace(config, tracking=tracking, output=None), invocation)
        scores = dict(zip(study.scores["metric"], study.scores["base_score"], strict=True))
        metric = next(iter(scores))
        if self.optimising:
            if config.metrics is None and any(map(_changes_the_model, self.swept)):
                metric = next((each for each in _WITHOUT_PROBABILITIES if each in scores), metric)
            metric = self._objective(metric)
            if metric not in scores:
                raise InputError(
                    f"the search raises {metric}, which this study lacks. "
                    "Set metrics to one that every study has."
                )
        outcome.metric, outcome.score, outcome.complete = metric, float(scores[metric]), study.complete
        printing.say(f"{outcome.label}: {metric} {outcome.score:.4g}")

    def _objective(self, proposed: str) -> str:
        """The metric of the first job to finish, so that a search never weighs unlike scores."""
        draft, agreed = self.scratch / f"{os.getpid()}.metric", self.scratch / "objective"
        draft.write_text(proposed)
        with suppress(FileExistsError):
            os.link(draft, agreed)
        draft.unlink()
        return agreed.read_text()


def _changes_the_model(key: str) -> bool:
    """Whether sweeping this key may give one model probabilities and another none."""
    name = key.replace("__", ".").rpartition(".")[2]
    return key in ("model", "model.name", "model._target_", "model.uri", "experiment") or name in (
        "probability",
        "loss",
    )


def _label(word: str) -> str:
    key, value = key_of(word), OverridesParser.create().parse_override(word).value()
    shown = f"[{','.join(map(str, value))}]" if isinstance(value, list) else str(redact(value))
    return f"{key}={HIDDEN if is_secret(key) else shown}".replace("\\${", "${")
