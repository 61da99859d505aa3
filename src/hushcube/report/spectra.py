"""What the scene's spectra have in common, with each band in units of its measured noise."""

from dataclasses import dataclass

import numpy as np

from hushcube.cube import Array, Flags, Floats
from hushcube.report.change import Samples

_MOST_PIXELS = 12_000
# No direction is taken to be much quieter than the noise, however few the pixels.
_LEAST_VARIANCE = 0.1
# In standard deviations of a band's own part.
_OWN_REACH = 2.5


@dataclass(frozen=True, eq=False)
class Spectra:
    """Per usable band. ``origin`` and ``noise`` are in the cube's units."""

    bands: Array
    origin: Floats
    noise: Floats
    # The minimum noise fraction (MNF) components as columns, strongest first, and their variances.
    components: Floats
    variances: Floats
    # A spectrum times this gives the part of each band that the other bands do not predict.
    own_part: Floats
    # The standard deviation of that part: the noise, and any fault of that band alone.
    own_size: Floats

    @property
    def contrast(self) -> Floats:
        """The standard deviation of each band."""
        return np.sqrt(self.components**2 @ self.variances)

    def own_parts(self, scaled: Floats, complete: Flags) -> Floats:
        """Each band less what the others predict, and 0 at pixels that are not ``complete``."""
        own = scaled.reshape(-1, len(self.bands)) @ self.own_part.astype(np.float32)
        own -= own[complete.ravel()].mean(0)
        own[~complete.ravel()] = 0
        # A few long, bright objects would otherwise pass for stripes.
        own.clip(-_OWN_REACH * self.own_size, _OWN_REACH * self.own_size, out=own)
        return own.reshape(scaled.shape)

    def scaled(self, samples: Samples) -> tuple[Floats, Floats]:
        return samples.scaled(self.bands, self.origin, self.noise)


def thinned(samples: Samples, pixels: int) -> Samples:
    """One row of at most this many pixels that have data, drawn from all over."""
    rows, cols = np.nonzero(samples.state.min(2) == 0)
    picks = np.sort(np.random.default_rng(0).permutation(len(rows))[:pixels])
    return samples.cut(rows[picks][None], cols[picks][None])


def learn_spectra(samples: Samples, bands: Array, origin: Floats, noise: Floats) -> Spectra:
    spectra = thinned(samples, _MOST_PIXELS).scaled(bands, origin, noise)[0][0].astype(float)
    complete = ~np.isnan(spectra).any(1)
    enough = complete.sum() > 2 * len(bands)
    spectra = spectra[complete] if enough else np.nan_to_num(spectra)
    spectra -= spectra.sum(0) / max(len(spectra), 1)
    variances, components = np.linalg.eigh(spectra.T @ spectra / max(len(spectra), 1))
    variances, components = np.maximum(variances[::-1], _LEAST_VARIANCE), components[:, ::-1]
    precision = (components / variances) @ components.T
    # A regression on many bands also fits some of the noise.
    freedom = 1 - len(bands) / len(spectra) if enough else 1
    own_size = np.maximum(np.diag(precision) * freedom, 0) ** -0.5
    return Spectra(
        bands, origin, noise, components, variances, precision / np.diag(precision), own_size
    )
