"""The files of a training run."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from torch import Tensor

from hushcube.errors import InputError, OutputError
from hushcube.formats.atomic import atomic_path
from hushcube.learn.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from hushcube.learn.settings import PATHS, Settings

RUN_VERSION = 2


@dataclass
class Record:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0.0
    # The share of the budget that is spent.
    progress: float = 0.0
    # One row for each validation: step, seconds, rate, mean training loss, and the scores.
    history: list[dict[str, float]] = field(default_factory=list)
    first_loss: float = 0.0
    loss_sum: float = 0.0
    # Runs of version 1 did not record it.
    version: int = 1

    @property
    def finished(self) -> bool:
        return self.progress >= 1

    @property
    def best(self) -> dict[str, float]:
        return max(self.history, key=lambda row: row["psnr"])

    def as_begun(self, settings: Settings) -> Settings:
        """The settings as the run first read them: in version 1, cases 4 and 5 did not clip."""
        if self.version > 1:
            return settings
        noise = settings.noise.lower().replace("case4", "case1+impulses").replace("case5", "mixed")
        return replace(settings, noise=noise)


class RunFolder:
    def __init__(self, path: Path, settings: Settings) -> None:
        self.path, self.settings = path, settings
        self.last, self.best = path / "last.safetensors", path / "best.safetensors"
        self.curves, self.table = path / "curves.png", path / "history.csv"
        self.events = path / "tensorboard"
        if path.exists() and not path.is_dir():
            raise OutputError(f"{path} is a file: name a folder for the run")

    def resume(self) -> tuple[Checkpoint, Record] | None:
        """The saved state, if this same run was started here before."""
        if not self.last.exists():
            if self.best.exists():
                raise OutputError(
                    f"{self.best} exists without the last.safetensors that a run resumes from: "
                    "choose another folder, and give it as init to train it further"
                )
            return None
        checkpoint = load_checkpoint(self.last, self.settings.network)
        try:
            before, record = checkpoint.notes["settings"], Record(**checkpoint.notes["record"])
        except (KeyError, TypeError):
            raise InputError(f"{self.last} does not hold the state of a run") from None
        if record.version > RUN_VERSION:
            raise InputError(f"{self.path} has run format {record.version}: upgrade hushcube")
        if not record.step:
            # Nothing was learnt yet, so the options are free to change.
            return None
        for name, now in self._described().items():
            # An option that did not exist yet had its default.
            was = before.get(name, getattr(Settings, name, None))
            if was != now:
                raise OutputError(
                    f"{self.path} holds a run with {name}={was}, not {now}: repeat its options "
                    "to resume it, or choose another folder (init carries the weights over)"
                )
        return checkpoint, record

    def save(self, model: Checkpoint, record: Record, state: dict[str, Tensor]) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        notes = {"settings": self._described(), "record": asdict(record)}
        save_checkpoint(self.last, replace(model, notes=notes, state=state))

    def save_best(self, model: Checkpoint, row: dict[str, float]) -> None:
        # People pass this file on, so it does not say where their data lies.
        recipe = {key: value for key, value in self._described().items() if key not in PATHS}
        save_checkpoint(self.best, replace(model, notes={"settings": recipe, "validation": row}))

    def report(self, history: list[dict[str, float]]) -> None:
        """Bring the table, the curves and the TensorBoard log up to the latest validation."""
        columns = list(history[0])
        lines = [columns, *([f"{row[key]:.9g}" for key in columns] for row in history)]
        with atomic_path(self.table, overwrite=True) as draft:
            draft.write_text("".join(",".join(line) + "\n" for line in lines))
        _draw_curves(self.curves, history)

    def open_log(self, step: int) -> Any:
        from torch.utils.tensorboard import SummaryWriter

        # Earlier events from this step on belong to work that a kill threw away.
        return SummaryWriter(str(self.events), purge_step=step, flush_secs=20)

    def _described(self) -> dict[str, Any]:
        described: dict[str, Any] = json.loads(json.dumps(asdict(self.settings)))
        return described


def _draw_curves(path: Path, history: list[dict[str, float]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    panels = {"loss": "Training loss", "psnr": "Validation PSNR (dB)"}
    for axes, (key, label) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        values = [row[key] for row in history]
        axes.plot([row["step"] for row in history], values, ".-")
        scale = "log" if key == "loss" and min(values) > 0 else "linear"
        axes.set(xlabel="Step", ylabel=label, yscale=scale)
        axes.grid(alpha=0.3)
    with atomic_path(path, overwrite=True) as draft:
        figure.savefig(draft, format="png", dpi=110)
