"""Whether the result can be trusted, in words, with the places to look at."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from hushcube.cube import Array, Flags, Floats
from hushcube.report.evidence import Evidence
from hushcube.report.known import KnownFaults
from hushcube.report.spectra import Spectra
from hushcube.scene.naming import BandNames

# The limits are in units of the measured noise, which is itself good to about 15 %.
# A residual of 1.41 holds as much signal as noise: the band is then no better than before.
_RUINED, _TOO_MUCH, _TOO_LITTLE = 1.6, 1.3, 0.3
# A result with this share of ruined bands is of no use.
_RUINED_SHARE = 0.2
# White noise has no correlation between neighbours; the edges of a scene give 0.3 and more.
_PATTERN = 0.3
# Fainter stripes hardly show, even once the noise is gone.
_FAINT_STRIPES = 0.3
# In degrees.
_NEARLY_ALONG = 10
_MOST_LINKS, _MOST_PATCHES = 4, 2


class Level(IntEnum):
    GOOD = 0
    LOOK_CLOSER = 1
    DO_NOT_USE = 2

    @property
    def words(self) -> str:
        return self.name.replace("_", " ").capitalize()


@dataclass(frozen=True)
class Finding:
    level: Level
    text: str
    # The bands in which it shows best, and the (row, column) if it has one.
    bands: tuple[int, ...] = ()
    pixel: tuple[int, int] | None = None
    # All the bands that ``{bands}`` in the text stands for.
    among: tuple[int, ...] = ()

    def words(self, names: BandNames) -> str:
        return self.text.replace("{bands}", names(self.among)) if self.among else self.text


def judge(
    evidence: Evidence, spectra: Spectra, faults: KnownFaults, gain: float | None
) -> list[Finding]:
    """The findings, gravest first. The first one is the verdict."""
    bands = spectra.bands
    findings = [
        *_too_much(evidence, spectra, faults),
        *_too_little(evidence),
        *_patches(evidence, bands),
        *_stripes(evidence, bands),
    ]
    if ruined := [finding for finding in findings if finding.level == Level.DO_NOT_USE]:
        return ruined
    if gain is not None and gain < 0:
        text = "In a typical band, the result's estimated error is larger than the noise was."
        findings.insert(0, Finding(Level.LOOK_CLOSER, text))
    if all(finding.level == Level.GOOD for finding in findings):
        return [Finding(Level.GOOD, "What was removed shows no trace of the scene."), *findings]
    return findings


def estimate_gain(
    evidence: Evidence, spectra: Spectra, faults: KnownFaults, variance: Floats | None
) -> float | None:
    """The median gain in SNR, in dB. ``variance`` is that which the result's uncertainty claims.

    An uncertainty knows nothing of over-smoothing, where the residual tells the error instead.
    """
    smoothed = (_share_taken(evidence, spectra, faults) > _TOO_MUCH) & ~evidence.destriped
    lost = np.where(smoothed, evidence.removed**2 - 1, 0)
    error = np.median(lost if variance is None else np.maximum(lost, variance))
    # Rounded as it is shown, or a cube that was left as it was would seem to have got worse.
    return round(float(-10 * np.log10(error)), 1) + 0.0 if error > 0 else None


def _share_taken(evidence: Evidence, spectra: Spectra, faults: KnownFaults) -> Floats:
    """Of what may go: the noise, or from a repaired band all that the others do not predict."""
    return evidence.rest / np.where(faults.any_kind, np.maximum(spectra.own_size, 1), 1)


def _too_much(evidence: Evidence, spectra: Spectra, faults: KnownFaults) -> Iterator[Finding]:
    bands, chance = spectra.bands, 3 / np.sqrt(np.maximum(evidence.samples, 1))
    share = _share_taken(evidence, spectra, faults)
    large = share > _TOO_MUCH + chance

    def times(chosen: Flags) -> str:
        return f"{np.median(evidence.removed[chosen]):.1f} times the measured noise"

    if (smoothed := large & ~evidence.destriped).any():
        ruined = np.mean(smoothed & (share > _RUINED + chance)) >= _RUINED_SHARE
        text = f"Over-smoothed: {times(smoothed)} was taken from {{bands}}, and signal with it."
        level = Level.DO_NOT_USE if ruined else Level.LOOK_CLOSER
        yield _about(level, text, bands, smoothed, share)
    # Oblique stripes waver and break off, so no measure here sets them apart from the scene.
    if (destriped := large & evidence.destriped).any():
        text = f"Destriping took {times(destriped)} from {{bands}}: see that it took only stripes."
        yield _about(Level.LOOK_CLOSER, text, bands, destriped, share)
    # A trace of the scene far below the noise is harmless, whatever its shape.
    pattern = (evidence.neighbours.min(0) - faults.correlation) * share**2
    if (patchy := (pattern > _PATTERN + chance) & ~large & ~evidence.destriped).any():
        text = "The residual forms patches in {bands}. If they follow the scene, detail was lost."
        yield _about(Level.LOOK_CLOSER, text, bands, patchy, pattern)


def _too_little(evidence: Evidence) -> Iterator[Finding]:
    if not evidence.removed.any():
        yield Finding(Level.LOOK_CLOSER, "Nothing was removed.")
    elif (share := np.median(evidence.removed)) < _TOO_LITTLE:
        text = f"Little was removed: {share:.0%} of the measured noise in a typical band."
        yield Finding(Level.LOOK_CLOSER, text)


def _patches(evidence: Evidence, bands: Array) -> Iterator[Finding]:
    patches = sorted((piece.patch for piece in evidence.pieces if piece.patch), reverse=True)
    for patch in patches[:_MOST_PATCHES]:
        run = bands[patch.bands[0] : patch.bands[1] + 1]
        text = (
            f"Weak signal may be lost: over {patch.pixels:,} pixels of {{bands}}, "
            f"the residual keeps one sign, at {patch.size:.1f} times the noise."
        )
        middle = (int(run[len(run) // 2]),)
        yield Finding(Level.LOOK_CLOSER, text, middle, (patch.row, patch.col), tuple(run.tolist()))


def _stripes(evidence: Evidence, bands: Array) -> Iterator[Finding]:
    found = np.array([piece.stripes for piece in evidence.pieces if piece.stripes])
    if not len(found):
        return
    before, after, slant = found.transpose(1, 0, 2)
    left = np.where(after > np.maximum(_FAINT_STRIPES, before / 3), after, 0)
    slant, before, left = slant[left.argmax(0), range(len(bands))], before.max(0), left.max(0)
    kinds = {
        "Stripes along the columns": slant <= _NEARLY_ALONG,
        "Stripes along the rows": slant >= 90 - _NEARLY_ALONG,
        "Oblique stripes": np.abs(slant - 45) < 45 - _NEARLY_ALONG,
    }
    for kind, such in kinds.items():
        if (remain := such & (left > 0)).any():
            text = kind + " remain in {bands}, unless they are lines of the scene."
            yield _about(Level.LOOK_CLOSER, text, bands, remain, left)
    if (gone := (before > _FAINT_STRIPES) & (left == 0)).any():
        yield _about(Level.GOOD, "Stripes are gone from {bands}.", bands, gone, before)


def _about(level: Level, text: str, bands: Array, chosen: Flags, strength: Floats) -> Finding:
    worst = bands[chosen][np.argsort(-strength[chosen], kind="stable")[:_MOST_LINKS]]
    return Finding(level, text, tuple(worst.tolist()), among=tuple(bands[chosen].tolist()))
