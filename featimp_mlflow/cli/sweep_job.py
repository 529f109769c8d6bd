"""One job of a sweep, in whichever process Hydra's launcher runs it."""

import json
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig

from featimp_mlflow.api.jobs import Job
from featimp_mlflow.api.results import Study
from featimp_mlflow.cli import printing, requests
from featimp_mlflow.cli.composing import typed
from featimp_mlflow.cli.overrides import key_of
from featimp_mlflow.cli.schema import Config, TrackingConfig
from featimp_mlflow.core.secrets import HIDDEN, is_secret, redact
from featimp_mlflow.core.settings import as_yaml
from featimp_mlflow.errors import InputError, StoppedError, one_line
from featimp_mlflow.execution.processes import end_with

_WITHOUT_PROBABILITIES = ("roc_auc", "accuracy", "r2")


@dataclass
class Outcome:
    """How a job ended."""

    label: str
    score: float = -math.inf
    metric: str | None = None
    error: str | None = None
    bad_input: bool = False

    def take(self, study: Study, metric: str | None = None) -> None:
        """Note a study's base score, by default on its first metric."""
        scores = study.scores.set_index("metric")["base_score"]
        self.metric = metric or scores.index[0]
        self.score = float(scores[self.metric])


@contextmanager
def attempt(outcome: Outcome, place: str) -> Iterator[None]:
    """Run one job and say how it did. No error leaves here: it would end the sweep."""
    try:
        with printing.quiet_libraries():
            yield
    except Exception as error:
        outcome.error = redact(
            str(error) if isinstance(error, InputError | StoppedError) else one_line(error)
        )
        outcome.bad_input = isinstance(error, InputError)
    else:
        printing.say(f"{place}{outcome.label}: {outcome.metric} {outcome.score:.4g}")


@dataclass(frozen=True)
class Jobs:
    """What every job of a sweep knows. A job leaves its outcome in `scratch`, as no sweeper returns it."""

    tracking: TrackingConfig
    swept: tuple[str, ...]
    fixed: tuple[str, ...]
    """The words of the command line that repeat one study, but for the swept keys."""
    optimising: bool
    scratch: Path
    driver: int
    """The process that began the sweep."""
    run_id: str | None = None
    count: int | None = None

    def describe(self, composed: DictConfig) -> Job:
        """A job as it is stored."""
        job = self._named(composed.hydra.overrides.task)
        try:
            return replace(job, config=as_yaml(redact(requests.to_store(self._config(composed)))))
        except InputError as error:
            return replace(job, error=redact(str(error)))

    def __call__(self, composed: DictConfig) -> float:
        """Run one study, and return its base score."""
        if os.getpid() != self.driver:
            # A launcher's worker would outlive a killed driver, and run jobs that a resume also runs.
            end_with(self.driver)
        hydra = HydraConfig.get()
        # A search's copy of the config holds any credentials, and would outlive a killed sweep.
        Path(hydra.sweep.dir, "multirun.yaml").unlink(missing_ok=True)
        job, number = self._named(hydra.overrides.task), hydra.job.num
        outcome = Outcome(job.label)
        label = job.label if self.swept else None
        with attempt(outcome, f"[{number + 1}/{self.count}] " if self.count else ""):
            config = self._config(composed)
            study = requests.study(config, requests.Invocation(job.command, None, self.run_id, label, number))
            outcome.take(study, self._objective(config, study) if self.optimising else None)
        (self.scratch / f"{number:06}.outcome").write_text(json.dumps(asdict(outcome)))
        return outcome.score

    def outcomes(self) -> list[Outcome]:
        """How each job that ran has ended."""
        return [Outcome(**json.loads(file.read_text())) for file in sorted(self.scratch.glob("*.outcome"))]

    def _named(self, overrides: Sequence[str]) -> Job:
        varied = [word.lstrip("+") for word in overrides if key_of(word) in self.swept]
        return Job(
            " ".join(map(_label, varied)) or "the study", printing.command_line([*self.fixed, *varied])
        )

    def _config(self, composed: DictConfig) -> Config:
        config, sweep = typed(composed), self.tracking
        name = None if config.tracking.run_name == sweep.run_name else config.tracking.run_name
        tracking = replace(config.tracking, uri=sweep.uri, experiment=sweep.experiment, run_name=name)
        return replace(config, tracking=tracking, output=None)

    def _objective(self, config: Config, study: Study) -> str:
        """The metric of the first job to finish, so that a search never weighs unlike scores."""
        metrics = study.scores["metric"].tolist()
        proposed = metrics[0]
        if config.metrics is None and any(map(_changes_the_model, self.swept)):
            proposed = next((each for each in _WITHOUT_PROBABILITIES if each in metrics), proposed)
        draft, agreed = self.scratch / f"{os.getpid()}.metric", self.scratch / "objective"
        draft.write_text(proposed)
        with suppress(FileExistsError):
            os.link(draft, agreed)
        draft.unlink()
        if (metric := agreed.read_text()) not in metrics:
            raise InputError(
                f"the search raises {metric}, which this study lacks. "
                "Set metrics to one that every study has."
            )
        return metric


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
