"""How well the uncertainty covers the true error, and what it costs.

python benchmarks/uncertainty.py [SUITE ...]
"""

import sys

import numpy as np
from common import best_time
from suites import cases

import hushcube as hc


def figures(clean, noisy):
    seconds, result = best_time(lambda: hc.restore(noisy), 1)
    more, deviation = best_time(lambda: result.uncertainty, 1)
    error = np.abs(result.denoised - clean)
    covered, (least, most) = error < 1.645 * deviation, np.quantile(deviation, [0.1, 0.9])
    shares = covered, covered[deviation <= least], covered[deviation >= most]
    excess = 10 * np.log10(np.mean(deviation**2) / np.mean(error**2))
    return *(100 * share.mean() for share in shares), excess, more / seconds


if __name__ == "__main__":
    print("| Suite | All, % | Surest tenth, % | Least sure tenth, % | Mean square, dB | Time |")
    for suite in sys.argv[1:] or ["cave-50", "air-0.02", "air-0.1", "air-0.2", "camera"]:
        means = np.mean([figures(clean, noisy) for _, clean, noisy in cases(suite)], axis=0)
        print("| `{}` | {:.0f} | {:.0f} | {:.0f} | {:+.1f} | {:.2f} |".format(suite, *means))
