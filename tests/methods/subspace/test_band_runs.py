import numpy as np

from hushcube.methods.subspace.band_runs import loud_runs


def noise(cells):
    return np.random.default_rng(0).normal(0, 0.8, (cells, 120)).astype(np.float32)


def test_a_ripple_that_no_band_shows_alone_is_found_in_its_bands():
    cells = noise(100)
    cells[7, 60:80] += 1.9 * (-1) ** np.arange(20)
    loud, weights = loud_runs(cells, np.full(100, 1e-4))
    assert loud.tolist() == [7]
    assert weights[0, 60:80].min() == 1
    assert not weights[0, :35].any()


def test_noise_is_loud_about_as_rarely_as_asked():
    loud, _ = loud_runs(noise(4000), np.full(4000, 0.005))
    assert 4 <= len(loud) <= 50


def test_a_run_at_either_end_of_the_spectrum_comes_back_whole():
    cells = noise(100)
    cells[3, :22] = cells[4, -22:] = 3
    loud, weights = loud_runs(cells, np.full(100, 1e-4))
    assert loud.tolist() == [3, 4]
    assert weights[0, :22].min() == weights[1, -22:].min() == 1
