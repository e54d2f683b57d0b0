"""Loss curves, through Ray's logger callbacks."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from earvox import storage, uris

CALLBACKS = {
    "tensorboard": "ray.tune.logger:TBXLoggerCallback",
    "csv": "ray.tune.logger:CSVLoggerCallback",
    "json": "ray.tune.logger:JsonLoggerCallback",
    "mlflow": "ray.air.integrations.mlflow:MLflowLoggerCallback",
    "wandb": "ray.air.integrations.wandb:WandbLoggerCallback",
}


@dataclass(eq=False)
class _Trial:
    """What the callbacks read of a Ray Tune trial. Ray Train no longer makes one."""

    trial_id: str
    local_path: str
    config: dict[str, Any]
    experiment_dir_name: str = "earvox"
    evaluated_params: dict[str, Any] = field(default_factory=dict)
    storage: None = None

    def __str__(self) -> str:
        return self.trial_id

    def init_local_path(self) -> None:
        Path(self.local_path).mkdir(parents=True, exist_ok=True)


@contextmanager
def opened(
    names: Sequence[str], folder: str, run: str, config: dict[str, Any]
) -> Iterator[Callable[[int, dict[str, Any]], None]]:
    """A function that logs an update's figures. Files for S3 are uploaded at the end."""
    remote = folder.startswith(uris.S3)
    with tempfile.TemporaryDirectory() as scratch:
        trial = _Trial(run, scratch if remote else folder, config)
        callbacks = [resolve_name(CALLBACKS[name])() for name in names]
        trial.init_local_path()
        for uri in storage.files(folder, recursive=False) if remote else ():
            Path(scratch, uris.name(uri)).write_bytes(storage.read(uri))  # to append to
        for callback in callbacks:
            callback._restore_from_remote = lambda *_: None
            callback.setup()
            callback.log_trial_start(trial)

        def write(update: int, figures: dict[str, Any]) -> None:
            for callback in callbacks:
                callback.log_trial_result(update, trial, {"training_iteration": update} | figures)

        try:
            yield write
        finally:
            for callback in callbacks:
                callback.log_trial_end(trial)
                callback.on_experiment_end([trial])
            for file in (file for file in Path(scratch).iterdir() if file.is_file()):
                storage.write(uris.join(folder, file.name), file.read_bytes())
