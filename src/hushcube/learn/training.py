"""The training loop.

Everything random in a step comes from (seed, step, process), in separate streams for the crops
and for the augmentation. So a run resumes exactly, and runs that differ only in their
augmentation see the same crops and the same noise.
"""

import logging
import math
import os
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from time import monotonic

import numpy as np
import torch
from torch import Tensor, nn

from hushcube.cube import Flags
from hushcube.errors import HushcubeError, MissingExtraError, OptionError
from hushcube.learn.augment import FlipRotate, parse_augmentation
from hushcube.learn.batch import Batch
from hushcube.learn.checkpoint import Checkpoint, fill_network, load_checkpoint
from hushcube.learn.crops import Crops
from hushcube.learn.devices import Team, find_device, half_type, join_team, place
from hushcube.learn.epochs import Epochs
from hushcube.learn.inference import predict
from hushcube.learn.memory import naming_exhaustion, require_room
from hushcube.learn.networks import build_network, network_class
from hushcube.learn.networks.base import Network
from hushcube.learn.optimizers import Optimizers
from hushcube.learn.run_folder import RUN_VERSION, Record, RunFolder
from hushcube.learn.settings import Settings
from hushcube.learn.source import Source
from hushcube.quota import granted_cores

log = logging.getLogger(__name__)

Progress = Callable[[str, int, int], None]

SAVE_SECONDS = 60
# A loss this many times the untrained network's is not coming back.
_BLOW_UP = 1e5
_CROPS, _FLIPS, _AUGMENT, _TORCH = range(4)


class DivergedError(HushcubeError, ArithmeticError):
    """The loss or the weights ran away."""


def train(
    settings: Settings,
    folder: str | os.PathLike[str],
    *,
    device: str = "auto",
    progress: Progress | None = None,
) -> Record:
    """Train a network, or resume the run in ``folder``, until the budget is spent.

    Args:
        settings: From ``make_settings``.
        folder: Receives ``best.safetensors``, ``last.safetensors``, the curves and the log.
        device: ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.
        progress: Called after each step with a description, the work done and the total.
    """
    if not find_spec("tensorboard"):
        raise MissingExtraError("training", "learn")
    run = RunFolder(Path(folder).expanduser(), settings)
    saved = run.resume()
    with join_team(find_device(device)) as team, naming_exhaustion():
        if saved is not None and saved[1].finished:
            record = saved[1]
        else:
            with torch.random.fork_rng([team.device] if team.device.type == "cuda" else []):
                record = _Trainer(settings, run, team, saved).spend_budget(progress)
        if team.leads:
            load_checkpoint(run.best, settings.network).network.export(run.path)
    return record


class _Objective(nn.Module):
    """DistributedDataParallel only watches ``forward``, so the loss has to be one."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: Batch) -> Tensor:
        return self.network.loss(batch)


class _Trainer:
    def __init__(
        self,
        settings: Settings,
        run: RunFolder,
        team: Team,
        saved: tuple[Checkpoint, Record] | None,
    ) -> None:
        if settings.batch % team.size:
            raise OptionError(f"batch={settings.batch} does not divide among {team.size} processes")
        self.record = saved[1] if saved else Record(version=RUN_VERSION)
        settings = self.record.as_begun(settings)
        self.settings, self.run, self.team = settings, run, team
        self.source = network_class(settings.network).source(settings) or Crops(settings)
        self.model = saved[0] if saved else _start(settings, self.source)
        self.network = place(self.model.network, team.device)
        if isinstance(self.source, Crops) and not self.network.any_bands:
            self.source.require_one_band_count()
        self.policy = parse_augmentation(settings.augment)
        self.epochs, self.steps = None, settings.steps
        if settings.fixed_crops is not None:
            if not isinstance(self.source, Crops):
                raise OptionError(f"{settings.network} makes its own data: leave fixed_crops out")
            added = self.policy.augmentation.p if self.policy and self.policy.adds else 0.0
            self.epochs = Epochs(settings.fixed_crops, added, settings.batch, settings.seed)
            self.steps = self.epochs.steps(settings.epochs) if settings.epochs else settings.steps
        self.half = half_type(settings.precision, team.device)
        self.optimizers = Optimizers(self.network, settings.optimizer, settings.rate, self.half)
        self.optimizers.restore(self.model.state)
        if isinstance(self.source, Crops) and team.device.type == "cpu":
            trial = self.source.batch(self._rng(0, _CROPS), 1).input
            require_room(
                self.network, trial.expand(settings.batch // team.size, -1, -1, -1), self.half
            )
        self.objective: nn.Module = _Objective(self.network)
        if team.size > 1:
            self.objective = nn.parallel.DistributedDataParallel(self.objective)

    def spend_budget(self, progress: Progress | None) -> Record:
        record, team = self.record, self.team
        if record.step and team.leads:
            log.info("resuming %s after step %d", self.run.path, record.step)
        with ExitStack() as stack:
            batches = stack.enter_context(closing(self._batches()))
            events = None
            saved_at = record.seconds
            if team.leads and not record.step:
                self._save()
            while not record.finished:
                start = monotonic()
                rate = self.optimizers.anneal(record.progress)
                loss = self._step(*next(batches))
                # Only the leader's clock counts: the others also wait while it validates.
                self._count(*team.total(loss / team.size, (monotonic() - start) * team.leads))
                if not team.leads:
                    continue
                events = events or stack.enter_context(self.run.open_log(record.step))
                events.add_scalar("training/loss", loss, record.step)
                due = self._validation_is_due()
                if due:
                    for key, value in self._validate(rate).items():
                        events.add_scalar(f"validation/{key}", value, record.step)
                # Saved after the validation's files, so that a kill in between repeats them.
                if due or record.seconds - saved_at > SAVE_SECONDS:
                    self._save()
                    saved_at = record.seconds
                if progress:
                    stage = f"Step {record.step}, loss {loss:.3g}"
                    progress(stage, int(1000 * record.progress), 1000)
        return record

    def _step(self, batch: Batch, added: Flags | None) -> float:
        step = self.record.step
        self._seed_torch(step)
        batch = batch.to(self.team.device)
        if self.settings.flips and isinstance(self.source, Crops):
            batch = FlipRotate()(*batch[:2], batch.sigma, rng=self._rng(step, _FLIPS))
        if self.policy is not None:
            rng, chosen = self._rng(step, _AUGMENT), added if self.policy.adds else None
            batch = self.policy.augmentation(*batch[:2], batch.sigma, rng=rng, chosen=chosen)
        self.network.train()
        if self.record.progress >= self.settings.freeze_norm:
            for module in self.network.modules():
                if isinstance(module, nn.modules.batchnorm._BatchNorm):
                    module.eval()
        with torch.autocast(self.team.device.type, self.half, enabled=self.half is not None):
            loss = self.objective(batch)
        self.optimizers.descend(loss)
        return float(loss.detach())

    def _count(self, loss: float, seconds: float) -> None:
        record, settings = self.record, self.settings
        record.step += 1
        record.first_loss = record.first_loss or loss
        if not math.isfinite(loss) or abs(loss) > _BLOW_UP * max(abs(record.first_loss), 1e-3):
            raise self._diverged(f"the loss is {loss:.3g}")
        record.loss_sum += loss
        record.seconds += seconds
        by_steps = record.step / (self.steps or math.inf)
        by_time = record.seconds / 60 / (settings.minutes or math.inf)
        record.progress = min(max(by_steps, by_time), 1.0)

    def _validation_is_due(self) -> bool:
        record, times = self.record, self.settings.validations
        before = record.history[-1]["progress"] if record.history else 0.0
        return int(record.progress * times + 1e-9) > int(before * times + 1e-9)

    def _validate(self, rate: float) -> dict[str, float]:
        record = self.record
        self._require_finite_weights()
        self.network.eval()
        with torch.no_grad():
            scores = self.source.validate(self._predict)
        if not scores["psnr"] > -math.inf:
            raise self._diverged("the network's output is not finite")
        steps = record.step - (record.history[-1]["step"] if record.history else 0)
        row = {"step": record.step, "progress": record.progress, "seconds": record.seconds}
        row |= {"rate": rate, "loss": record.loss_sum / steps, **scores}
        record.history.append(row)
        record.loss_sum = 0.0
        if record.best is row:
            self.run.save_best(self.model, row)
        self.run.report(record.history)
        log.info("step %d: loss %.3g, validation %.2f dB", record.step, row["loss"], row["psnr"])
        return scores

    def _predict(self, noisy: Tensor) -> Tensor:
        if not isinstance(self.source, Crops):
            estimate: Tensor = self.network(noisy.to(self.team.device))
            return estimate.float().cpu()
        # In pieces, as users will run it, because a cube of many bands would not fit whole.
        images = [predict(self.network, image.numpy()) for image in noisy.permute(0, 2, 3, 1)]
        return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2)

    def _require_finite_weights(self) -> None:
        if not all(value.isfinite().all() for value in self.network.state_dict().values()):
            raise self._diverged("the weights are not finite")

    def _save(self) -> None:
        self._require_finite_weights()
        self.run.save(self.model, self.record, self.optimizers.state())

    def _diverged(self, sign: str) -> DivergedError:
        kept = [path for path in (self.run.best, self.run.last) if path.exists()]
        return DivergedError(
            f"training diverged at step {self.record.step} ({sign}): start again in another folder "
            f"with a rate below {self.settings.rate:g}"
            + (f"; {kept[0]} holds the last good weights" if kept else "")
        )

    def _batches(self) -> Generator[tuple[Batch, Flags | None], None, None]:
        """Batches in step order, cut ahead of time by threads."""
        workers = 1 if self.team.device.type == "cpu" else min(8, granted_cores())
        ahead: deque[Future[tuple[Batch, Flags | None]]] = deque()
        with ThreadPoolExecutor(workers) as pool:
            for step in count(self.record.step):
                ahead.append(pool.submit(self._cut, step))
                if len(ahead) > workers:
                    yield ahead.popleft().result()

    def _cut(self, step: int) -> tuple[Batch, Flags | None]:
        """This process's part of a step's batch and, of a fixed set, which samples are added."""
        rng, team = self._rng(step, _CROPS), self.team
        if self.epochs is None or not isinstance(self.source, Crops):
            return self.source.batch(rng, self.settings.batch // team.size), None
        numbers, added = (whole[team.rank :: team.size] for whole in self.epochs.at(step))
        return self.source.fixed_batch(rng, numbers), added

    def _rng(self, step: int, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, step, self.team.rank, stream])

    def _seed_torch(self, step: int) -> None:
        """For dropout and the like in a user's network."""
        seed = int(self._rng(step, _TORCH).integers(2**63))
        torch.default_generator.manual_seed(seed)
        if self.team.device.type == "cuda":
            torch.cuda.manual_seed(seed)


def _start(settings: Settings, source: Source) -> Checkpoint:
    """A new network, or one with the weights that ``init`` names."""
    name, width, weights = settings.network, settings.width, None
    if settings.init is not None:
        path = network_class(name).shipped if settings.init == "shipped" else settings.init
        if path is None:
            raise OptionError(f"no weights are shipped for {name}: give init a checkpoint")
        earlier = load_checkpoint(path, name)
        if earlier.name != name:
            raise OptionError(f"{path} holds {earlier.name}, not {name}: set network to match")
        width, weights = width or earlier.width, earlier.network.state_dict()
    torch.default_generator.manual_seed(settings.seed)
    network = build_network(name, source.bands, width)
    if weights is not None:
        fill_network(network, weights, f"{settings.init} does not fit {source.bands}-band {name}")
    elif settings.quiet_start:
        network.quieten()
    if not any(weight.requires_grad for weight in network.parameters()):
        raise OptionError(f"{name} has no weights to train")
    return Checkpoint(network, name, source.bands, width, source.calibration)
