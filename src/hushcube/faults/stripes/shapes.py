"""Which part of the lines' profile is the detector's, and which the scene's.

A detector's pattern holds along the whole line over changing ground. It has many spectral shapes,
or is a flat gain. Crop rows, roads and layers have a few smooth shapes of their own.
"""

import numpy as np
from scipy import linalg, ndimage

from hushcube.cube import Flags, Floats
from hushcube.faults.stripes.lines import BLOCKS
from hushcube.faults.stripes.profile import DETAIL_GAIN, SCATTER_FREEDOM, Profile
from hushcube.stats.covariance import of_rows, strong_axes
from hushcube.stats.factors import FactorModel
from hushcube.stats.limits import ratio_limit, spread
from hushcube.stats.moments import Moments
from hushcube.stats.noise_level import noise_edge

# With fewer bands, a few materials pass for many shapes.
FEWEST_BANDS = 6
# Stripes of less than this share of the noise's variance vanish in the filter anyway.
LEAST_POWER = 0.004
# So many shapes that the ground along the lines lacks are a detector's.
_MANY_SHAPES, _LEAST_STRENGTH = 4, 1.25
# A single shape is worth a note from this strength on.
_DOUBTFUL_STRENGTH = 2.5
# Shapes are sought in so many sums of adjacent bands: among more, chance would hide them.
_BROAD_BANDS = 16
# A shape this much stronger than all that is surely the detector's is the scene's.
STRONGEST_SHAPE = 2
# In a band of its own, a profile must have this many times the power that its scatter explains.
_LEAST_RATIO = 4
# Sparse stripes are about so much stronger than their mean power says.
_SPARSE_POWER = 20
# The scatter's strongest axes, which hold nearly all of the scene's share.
_LEADING = 8
# Differences of lines are related, so chance reaches as far as in this share of their freedom.
_EDGE_FREEDOM = 0.72


class Shapes:
    """The spectral shapes in a profile that the scatter along its lines does not explain."""

    def __init__(self, profile: Profile, asked: bool, ground_changes: bool) -> None:
        detail, scatter = profile.detail
        bands, freedom = detail.shape[1], profile.freedom
        self.asked, self.shared, self.doubtful, self.sure = asked, asked, False, 0.0
        self.own: Flags = np.full(bands, asked)
        limit = ratio_limit(bands, freedom, SCATTER_FREEDOM * freedom)
        scatter = scatter.reshape(-1, bands) * np.sqrt(BLOCKS)
        if bands < FEWEST_BANDS:
            return
        # First against all that the scatter holds outside its few strongest axes, which assumes
        # nothing of how the bands' noise is related.
        lead = strong_axes(of_rows(scatter), np.inf, min(bands // 3, _LEADING))[1]
        power, error = (np.mean((p - p @ lead @ lead.T) ** 2, axis=0) for p in (detail, scatter))
        plain = power / (error + 1e-30)
        # Those axes were fitted to the scatter, which lifts every band's ratio a little.
        usual = max(np.median(plain), 1)
        quiet = plain.max() < limit * usual and usual < 1.3
        if quiet and _smooth_shapes(profile)[0].max() < _DOUBTFUL_STRENGTH:
            return
        noise = model_of(scatter, SCATTER_FREEDOM * freedom)
        left = residual_of(noise, detail)
        ratios = np.minimum(np.mean(left**2, axis=0), plain)
        total = model_of(detail, freedom)
        excess = (total.sigma / noise.sigma) ** 2
        material = total.sigma**2 - noise.sigma**2 > DETAIL_GAIN * LEAST_POWER
        adjacent, typical = _links(left)
        alone = np.where(excess > limit, adjacent < 0.8, np.maximum(adjacent, typical) < 0.4)
        self.own |= (ratios > max(limit, _LEAST_RATIO)) & alone & (bands >= 2 * FEWEST_BANDS)
        self.own &= asked | ((ratios - 1) * noise.residual_sigma**2 > DETAIL_GAIN * LEAST_POWER)
        dense = np.minimum(spread(residual_of(total, detail)) ** 2 * excess, spread(left) ** 2)
        # A few strong stripes raise the median too, in their own band and by echo in others.
        dense = np.minimum(dense, plain) * material * (dense > 0.3 * ratios)
        everywhere = np.quantile(dense, 0.6) > 1.2 + 2 / np.sqrt(freedom)
        own = np.maximum(total.sigma**2 - noise.sigma**2, 0)
        sparse = self.own & (ratios > 2 * dense)
        strengths, powers, alien = _smooth_shapes(profile, own * sparse)
        alien &= strengths > _LEAST_STRENGTH
        self.shared |= bool(everywhere or (ground_changes and alien.sum() >= _MANY_SHAPES))
        self.own |= self.shared
        self.doubtful = bool(strengths.max() > _DOUBTFUL_STRENGTH)
        self.sure = own.sum() + powers[alien].sum()

    @property
    def any(self) -> bool:
        return bool(self.own.any())

    def stripes(self, profile: Profile) -> tuple[Floats, float]:
        """The detector's part of ``profile``, as (bins, bands), and the variance that stays."""
        detail, scatter = profile.detail
        bands, freedom = detail.shape[1], profile.freedom
        if not self.shared:
            # A strong stripe scatters too, and its shape must not pass for the ground's.
            sizes = np.linalg.norm(scatter, axis=(0, 2))[:, None]
            scatter = scatter * np.minimum(2 * np.median(sizes) / (sizes + 1e-30), 1) ** 2
        noise = model_of(scatter.reshape(-1, bands) * np.sqrt(BLOCKS), SCATTER_FREEDOM * freedom)
        if not self.shared:
            # Each band's stripes are what the other bands do not predict of its steps.
            scene = 4 * noise.covariance - 3 * np.diag(noise.sigma**2)
            own = np.zeros(bands)
            for _ in range(3):
                precision = np.linalg.inv(scene + np.diag(own))
                alone = profile.turned(precision / np.diag(precision))
                power, error = (np.sum(part**2, axis=-2) / len(detail) for part in alone.detail)
                own = np.maximum(power - error.sum(axis=0), 0) * self.own
            sparse, few = _thinned(alone.stripes(_SPARSE_POWER * own).stripes, profile.lines.bins)
            dense, hidden = alone.stripes(own * ~few)
            found = np.where(few, sparse, dense)
            material = found.var(axis=0) > LEAST_POWER
            return found * material, float(np.sum(own * hidden * ~few * material)) / DETAIL_GAIN
        share, axes = linalg.eigh(noise.covariance, _covariance(detail, freedom, noise))
        turned, shapes = profile.turned(axes), np.linalg.inv(axes)
        power = np.maximum(1 - share, 0) * (share < 0.9)
        if not self.asked:
            power *= power * np.sum(shapes**2, axis=1) < STRONGEST_SHAPE * self.sure
        # A road or a field's edge stands out from the stripes around it.
        usual = spread(turned.steps[profile.full])
        ground = share * np.sum(shapes**2, axis=1)
        spared = (np.abs(turned.steps) > 4.5 * usual) & (ground >= np.sort(ground)[-3])
        stripes, hidden = turned.stripes(power, spared)
        return stripes @ shapes, float(power * hidden @ np.sum(shapes**2, axis=1)) / DETAIL_GAIN


def _covariance(detail: Floats, freedom: float, ground: FactorModel) -> Floats:
    """The ground's, with each band's own stripes, and the shapes that stand out from both.

    Factors fitted to ``detail`` alone would be the ground's, turned by chance towards the stripes.
    They would then differ from the ground, and take it all for stripes.
    """
    own = np.maximum(model_of(detail, freedom).sigma ** 2 - ground.sigma**2, 0)
    root = np.linalg.cholesky(ground.covariance + np.diag(own))
    white = linalg.solve_triangular(root, detail.T, lower=True).T / np.sqrt(len(detail))
    values, vectors = strong_axes(of_rows(white), noise_edge(len(own), int(1.5 * freedom)))
    # A shape within the reach of chance may be real, but what it has of the ground is not.
    unsure = values < noise_edge(len(own), int(_EDGE_FREEDOM * freedom))
    loadings = ground.axes * np.sqrt(ground.strength) * ground.sigma[:, None]
    loadings = linalg.solve_triangular(root, loadings, lower=True)
    vectors[:, unsure] -= loadings @ (loadings.T @ vectors[:, unsure])
    shapes = vectors * np.sqrt(values - 1)
    # The ground's few axes are known beforehand, so that along them a smaller excess is sure.
    lead = np.linalg.qr(loadings[:, :_LEADING])[0]
    seen, known = white @ lead, lead.T @ shapes
    known = known @ known.T + np.eye(lead.shape[1])
    ratios, axes = linalg.eigh(seen.T @ seen, known)
    sure = ratios > noise_edge(max(len(ratios), 1), int(_EDGE_FREEDOM * freedom))
    shapes = root @ np.hstack([shapes, lead @ known @ axes[:, sure] * np.sqrt(ratios[sure] - 1)])
    return np.asarray(root @ root.T + shapes @ shapes.T)


def _smooth_shapes(profile: Profile, own: Floats | float = 0.0) -> tuple[Floats, Floats, Flags]:
    """The shapes that nearby bands share, beyond the variance that is each band's ``own``.

    For each: how far it passes the most that chance gives, its power, and whether the ground along
    the lines lacks it.
    """
    bands = profile.steps.shape[1]
    count = min(bands, _BROAD_BANDS)
    broad = np.eye(count, dtype=np.float32)[np.arange(bands) * count // bands]
    broad /= np.sqrt(broad.sum(axis=0))
    detail, scatter = (part @ broad for part in profile.detail)
    scatter = scatter.reshape(-1, count)
    noise = scatter.T.astype(float) @ scatter / len(detail) + broad.T * own @ broad
    noise += (1e-9 * np.trace(noise) + 1e-30) * np.eye(count)
    strengths, axes = linalg.eigh(detail.T @ detail / len(detail), noise)
    sizes = np.sum((noise @ axes) ** 2, axis=0)
    edge = (1 + np.sqrt(count / profile.freedom)) ** 2
    dense = np.minimum(strengths, spread(detail @ axes) ** 2) / edge
    return dense, strengths * sizes, sizes < 3 * np.median(np.linalg.eigvalsh(noise))


def model_of(values: Floats, freedom: float) -> FactorModel:
    scatter = of_rows(values / np.sqrt(len(values), dtype=float))
    return FactorModel.of(Moments(int(1.5 * freedom), np.zeros(values.shape[1]), scatter))


def residual_of(model: FactorModel, values: Floats) -> Floats:
    return model.residual(values.astype(np.float32))


def sharp_part(stripes: Floats, bins: int) -> Floats:
    """How far each line stands out from the ten around it."""
    return np.asarray(stripes - ndimage.median_filter(stripes, (10 * bins + 1, 1), mode="mirror"))


def _thinned(stripes: Floats, bins: int) -> tuple[Floats, Flags]:
    """The lines that stand out, alone; and the bands in which those hold nearly everything."""
    sharp = sharp_part(stripes, bins)
    # The upper third, since the median filter leaves many zeros.
    usual = np.quantile(np.abs(sharp), 2 / 3, axis=0)
    standing = np.abs(sharp) > 2.5 * usual
    around = [
        ndimage.gaussian_filter1d(p, 2.0 * bins, 0) for p in (stripes * ~standing, ~standing * 1.0)
    ]
    thinned = (stripes - around[0] / (around[1] + 1e-9)) * standing
    return thinned, usual < 0.6 * sharp.std(axis=0)


def _links(residuals: Floats) -> tuple[Floats, Floats]:
    """How far each band's (lines, bands) residuals are those of a neighbour, and of most bands."""
    unit = residuals / (np.linalg.norm(residuals, axis=0) + 1e-30)
    links = unit.T @ unit
    adjacent = np.pad(np.diag(links, 1), 1)
    return np.maximum(adjacent[1:], adjacent[:-1]), np.median(np.abs(links), axis=0)
