"""Measure the results for one case: against its reference, or failing that, by the residual."""

import logging
from dataclasses import replace

import numpy as np

from hushcube import metrics
from hushcube.cube import Cube, Floats
from hushcube.errors import InputError
from hushcube.pipeline import survey
from hushcube.report.change import Change
from hushcube.report.residual import measure_residual
from hushcube.studies.comparison.album import Album, Choices
from hushcube.studies.comparison.cases import Case
from hushcube.studies.comparison.contenders import Contender
from hushcube.studies.comparison.output import EstimateFolder
from hushcube.studies.comparison.own import describe_failure
from hushcube.studies.comparison.results import CLEAN, NOISY, Trial

log = logging.getLogger(__name__)


class Judge:
    def __init__(
        self, case: Case, choices: Choices, clips: bool, folder: EstimateFolder | None
    ) -> None:
        self._case, self._clips, self._folder = case, clips, folder
        self._blank = Trial(case.name, case.noise, case.seed, NOISY)
        noisy, self.baseline = np.asarray(case.noisy.data), list[Trial]()
        if case.clean is None:
            self._survey = survey(case.noisy, repair=False)
            if not self._survey.sigma.any():
                raise InputError(f"no band of {case.name} varies: there is nothing to compare on")
            self.album = Album(case, choices, self._survey.sigma)
            self._keep(self._blank, noisy)
        else:
            scores = metrics.score(noisy, case.clean, 1)
            self.album = Album(case, choices, 10 ** (-scores.psnr / 20))
            trial = replace(self._blank, values=scores.summary(), scores=scores)
            if folder:
                folder.save(CLEAN, replace(case.noisy, data=case.clean))
            self.baseline.append(self._keep(trial, noisy))

    def run(self, contender: Contender, warm_up: bool) -> Trial:
        case = self._case
        trial = replace(self._blank, method=contender.label, repair=contender.repairs)
        if warm_up:
            contender.warm_up(case.noisy)
        try:
            estimate, seconds, settings = contender.run(case.noisy)
        except (Exception, SystemExit) as error:
            log.warning("%s failed on %s: %s", contender.label, case.name, describe_failure(error))
            return replace(trial, error=describe_failure(error))
        if self._clips:
            estimate = estimate.clip(0, 1)
        scores = None if case.clean is None else metrics.score(estimate, case.clean, 1)
        values = self._residual_values(estimate) if scores is None else scores.summary()
        values |= {"seconds": seconds}
        return self._keep(replace(trial, values=values, scores=scores, settings=settings), estimate)

    def _keep(self, trial: Trial, estimate: Floats) -> Trial:
        self.album.add(trial.marked, estimate, trial.scores)
        if self._folder is None:
            return trial
        saved = self._folder.save(trial.method, replace(self._case.noisy, data=estimate))
        return replace(trial, file=saved)

    def _residual_values(self, estimate: Floats) -> dict[str, float]:
        change = Change(self._case.noisy, Cube(estimate), self._survey.validity)
        residual = measure_residual(change)
        removed = residual.size * change.span / self._survey.sigma[change.numbers]
        return {
            "removed": float(np.median(removed)),
            "correlation": float(np.median(residual.neighbours.mean(0))),
        }
