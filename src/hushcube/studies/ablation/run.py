"""Train every arm of a study with every seed, and compare each with no augmentation."""

import hashlib
import json
import logging
import re
from dataclasses import asdict, replace
from pathlib import Path

from hushcube.errors import OutputError
from hushcube.learn import Settings, train
from hushcube.learn.devices import find_device, join_team
from hushcube.learn.training import Progress
from hushcube.noise import parse_noise
from hushcube.studies.ablation.results import Histories, write_results
from hushcube.studies.ablation.study import Study

log = logging.getLogger(__name__)


def run_study(
    study: Study, folder: Path, *, device: str = "auto", progress: Progress | None = None
) -> str | None:
    """Run what ``folder`` lacks, and write the tables and the plot there.

    Returns:
        The table as Markdown; None in processes that torchrun started beside the first.
    """
    if folder.exists() and not folder.is_dir():
        raise OutputError(f"{folder} is a file: name a folder for the results")
    histories: Histories = {arm: {} for arm in study.arms}
    meanings: dict[str, object] = {}
    total, table = len(study.seeds) * len(study.arms), None
    with join_team(find_device(device)) as team:
        # Seed by seed, so that a study that is stopped has whole pairs to show.
        for seed in study.seeds:
            for arm in study.arms:
                settings = replace(arm.settings, seed=seed)
                name = run_name(settings)
                if team.leads:
                    log.info("run %d of %d: %s", sum(map(len, histories.values())) + 1, total, name)
                record = train(settings, folder / "runs" / name, device=device, progress=progress)
                histories[arm][seed] = record.history
                noise = parse_noise(record.as_begun(settings).noise).terms
                if meanings.setdefault(settings.noise, noise) != noise:
                    raise OutputError(
                        f"{folder} holds runs from before {settings.noise} was clipped, which "
                        "cannot be paired with new ones: choose another folder"
                    )
            if team.leads:
                table = write_results(study, histories, folder)
    return table


def run_name(settings: Settings) -> str:
    """Equal settings have equal names, so studies in one folder share the runs they both need."""
    # Defaults are left out, so that a new option does not rename finished runs.
    chosen = {key: v for key, v in asdict(settings).items() if v != getattr(Settings, key, None)}
    digest = hashlib.sha256(json.dumps(chosen, sort_keys=True).encode()).hexdigest()[:8]
    words = re.sub(r"[^\w.]+", "-", f"{settings.network}-{settings.augment}", flags=re.ASCII)
    return f"{words[:60]}-seed{settings.seed}-{digest}"
