"""Bands that hold no scene, such as those where a product clips its division by water vapour."""

import numpy as np

from hushcube.cube import Array
from hushcube.faults.evidence import Evidence
from hushcube.stats.limits import normal_limit

_LEAST_PILE = 0.05
# The share of a band's variance that the scene must explain, however many pixels show it.
_MOST_EXPLAINED = 0.1


def hopeless_bands(evidence: Evidence) -> Array:
    """Those piled at a limit whose other samples show nothing of what most bands plainly do."""
    values = evidence.values
    piled = values.piled > _LEAST_PILE
    if not piled.any() or piled.mean() > 0.25:
        return np.zeros(0, np.intp)
    model, read = evidence.model, evidence.pick([tile.values for tile in evidence.tiles], 50_000)
    clear = model.sigma < 0.2 * read.std(axis=0)
    bands = np.flatnonzero(piled & ~values.coarse(model.sigma))
    if clear.mean() < 0.5 or not len(bands):
        return bands[:0]
    scores, hopeless = model.scores(read)[:, :3], []
    for band in bands:
        inside = (read[:, band] > values.floor[band]) & (read[:, band] < values.ceiling[band])
        table = np.column_stack([read[inside, band], scores[inside]])
        if inside.sum() > 10 and table.std(axis=0).all():
            explained = float(np.sum(np.corrcoef(table.T)[0, 1:] ** 2))
            if explained < max(_MOST_EXPLAINED, normal_limit(1) ** 2 / inside.sum()):
                hopeless.append(band)
    return np.array(hopeless, np.intp)
