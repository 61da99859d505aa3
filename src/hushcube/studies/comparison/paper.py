"""The experiment of Wu et al. (2022, Table 1), and its published figures beside ours."""

import math

from hushcube.metrics.scores import COLUMNS
from hushcube.studies.comparison.contenders import Contender
from hushcube.studies.comparison.results import NOISY, Comparison, spell_value
from hushcube.studies.tables import markdown_table

NOISES = ("gaussian:0.1", "gaussian:0.2")
_RANKS = ((240, 22), (180, 4))
_METRICS = ("mpsnr", "mssim", "mfsim", "ergas_paper")
_AS_PUBLISHED, _SELF_TUNED = "pca-cp, published ranks", "pca-cp"

# For Washington DC Mall: the four metrics at each noise level.
_PUBLISHED = {
    NOISY: ((20.00, 0.432, 0.732, 422.499), (13.98, 0.191, 0.560, 844.942)),
    "tucker": ((32.83, 0.920, 0.953, 93.569), (29.47, 0.877, 0.929, 139.550)),
    "anlm3d": ((27.95, 0.740, 0.838, 162.521), (25.78, 0.630, 0.781, 208.236)),
    "lrta": ((33.62, 0.929, 0.959, 85.635), (30.05, 0.858, 0.919, 128.480)),
    "tsvd:form=nonlocal": ((26.03, 0.690, 0.867, 209.735), (21.36, 0.461, 0.764, 359.067)),
    "parafac": ((31.59, 0.902, 0.942, 108.098), (30.43, 0.875, 0.929, 123.041)),
    _AS_PUBLISHED: ((35.82, 0.953, 0.975, 67.887), (32.14, 0.879, 0.940, 115.865)),
}
# The paper does not say which of the last three its "tSVD" is; its scores suggest the non-local.
_BASELINES = ("tucker", "anlm3d", "lrta", "parafac", "tsvd", "tsvd:form=nonlocal", "svd")

METHODS: tuple[str | Contender, ...] = (
    *_BASELINES,
    *(
        Contender(_AS_PUBLISHED, "pca-cp", {"ranks": ranks}, only_for=noise)
        for noise, ranks in zip(NOISES, _RANKS, strict=True)
    ),
    _SELF_TUNED,
)


def beside_the_paper(comparison: Comparison) -> str:
    """Markdown: our means with the published ones in brackets, and whether their order holds."""
    parts = []
    for level, noise in enumerate(NOISES):
        rows = []
        for method in (NOISY, *_BASELINES, _AS_PUBLISHED, _SELF_TUNED):
            cells = [spell_value(comparison.mean(method, name, noise), name) for name in _METRICS]
            for place, value in enumerate(
                _PUBLISHED[method][level] if method in _PUBLISHED else ()
            ):
                cells[place] += f" ({value:.{(2, 3, 3, 1)[place]}f})"
            rows.append([method, *cells])
        parts += [
            f"## Beside Wu et al. (2022): {noise}",
            "In brackets are the paper's figures, which are for Washington DC Mall. "
            "The order is judged by MPSNR.",
            markdown_table(["Method", *(COLUMNS[name][0] for name in _METRICS)], rows),
            " ".join(_order(comparison, ours, noise) for ours in (_AS_PUBLISHED, _SELF_TUNED)),
        ]
    return "\n\n".join(parts)


def _order(comparison: Comparison, ours: str, noise: str) -> str:
    means = {method: comparison.mean(method, noise=noise) for method in (ours, *_BASELINES)}
    subject = "With the published ranks" if ours == _AS_PUBLISHED else "Tuning itself"
    if any(map(math.isnan, means.values())):
        return f"{subject}, pca-cp cannot be ranked, as a method failed."
    own = means.pop(ours)
    if ahead := [method for method, mean in means.items() if mean >= own]:
        return f"{subject}, pca-cp is behind {', '.join(ahead)}: the paper's order does not hold."
    return f"{subject}, pca-cp leads every baseline by {own - max(means.values()):.2f} dB or more."
