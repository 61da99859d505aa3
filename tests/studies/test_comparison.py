import csv
import json

import numpy as np
import pytest
from PIL import Image

import hushcube as hc
from hushcube.errors import InputError, OptionError, OutputError
from hushcube.studies.comparison import compare
from hushcube.studies.comparison import paper as comparison_paper
from hushcube.studies.comparison.contenders import split_methods
from hushcube.studies.comparison.ranks import MINOR_RANKS, PRINCIPAL_RANKS, rank_surface
from hushcube.studies.comparison.results import Comparison, Trial

_i, _j, _b = np.ogrid[:24, :28, :8]
CLEAN = np.float32(0.5 + 0.2 * np.sin(_i / 3) * np.cos(_b / 3) + 0.2 * np.cos(_j / 4 + _b / 9))
NOISY = CLEAN + np.random.default_rng(0).normal(0, 0.1, CLEAN.shape).astype("f4")


def halfway(noisy):
    return (noisy + CLEAN) / 2


def test_a_function_that_halves_the_noise_gains_6_db_for_every_noise_and_seed():
    found = compare([CLEAN], [halfway], ["gaussian:0.1", "gaussian:0.2"], seeds=[0, 1])
    for noise, level in (("gaussian:0.1", 20), ("gaussian:0.2", 13.98)):
        noisy = found.mean("noisy", noise=noise)
        assert noisy == pytest.approx(level, abs=0.2)
        assert found.mean("halfway", noise=noise) - noisy == pytest.approx(6.0206, abs=1e-3)
    assert len({trial.values["mpsnr"] for trial in found.trials}) == 8
    assert "±" in found.summary()


def test_noise_depends_on_neither_the_other_cubes_nor_a_function_that_writes_to_its_input():
    def scribble(noisy):
        noisy[:] = 0.5
        return noisy

    alone = compare({"b": CLEAN}, [halfway], "case5")
    together = compare({"a": CLEAN, "b": CLEAN}, [scribble, halfway], "case5")
    assert together.trials[-1].values["mpsnr"] == alone.mean("halfway")


def test_failures_are_recorded_and_the_rest_carries_on():
    def crashes(noisy):
        raise RuntimeError("out of\nluck")

    def gives_up(noisy):
        return np.where(np.abs(noisy - CLEAN) < 0.01, noisy, np.nan)

    methods = [crashes, gives_up, lambda noisy: None, lambda noisy: noisy[0], "svd:rank=99", "svd"]
    found = compare([CLEAN], methods, noisy=[NOISY])
    errors = {trial.method: trial.error for trial in found.trials}
    assert errors["crashes"] == "RuntimeError: out of luck"
    assert "NaN" in errors["gives_up"]
    assert "returned None" in errors["<lambda>"]
    assert "shape (28, 8)" in errors["<lambda>-2"]
    assert "rank" in errors["svd:rank=99"]
    assert np.isnan(found.mean("crashes"))
    assert found.mean("svd") == pytest.approx(hc.metrics.mpsnr(hc.denoise(NOISY, "svd"), CLEAN))


@pytest.mark.parametrize("scale", ["peak", "bands"])
def test_counts_are_scaled_around_what_is_missing(scale):
    counts = (CLEAN * 4000).astype("i2")
    counts[:3] = -9999
    seen = []
    cube = hc.Cube(counts, nodata=-9999, good_bands=np.arange(8) != 1)
    found = compare([cube], [lambda noisy: seen.append(noisy) or noisy], "gaussian:0", scale=scale)
    valid = np.delete(counts[3:], 1, 2).astype(float)
    spans = (valid - valid.min((0, 1))) / np.ptp(valid, (0, 1))
    assert np.isnan(seen[0][:3]).all()
    assert seen[0][3:] == pytest.approx(valid / valid.max() if scale == "peak" else spans, abs=1e-6)
    assert found.cubes["cube"]["bands"] == [0, 2, 3, 4, 5, 6, 7]


def test_tables_and_every_figure_are_saved_with_names_as_text(tmp_path):
    name = "=cmd|<b>$x^$ ../é"
    found = compare({name: CLEAN}, "pca-cp:ranks=10,4", noisy=[NOISY], output=tmp_path / "a/b")
    folder = tmp_path / "a/b"
    stored = json.loads((folder / "results.json").read_text())
    rows = list(csv.DictReader((folder / "results.csv").read_text("utf-8").splitlines()))
    assert stored["format"] == 1
    assert stored["trials"][1]["mpsnr"] == float(rows[1]["mpsnr"]) == found.mean(rows[1]["method"])
    assert np.mean(stored["trials"][1]["psnr"]) == pytest.approx(stored["trials"][1]["mpsnr"])
    assert (rows[0]["cube"], stored["trials"][0]["cube"]) == (f"'{name}", name)
    assert r"=cmd\|\<b\>\$x^\$" in (folder / "results.md").read_text("utf-8")
    kinds = [figure.rsplit("_")[-1].removesuffix(".png") for figure in stored["figures"]]
    assert kinds == ["images", "residuals", "rows", "columns", "bands", "ranks"]
    assert all(np.std(Image.open(folder / figure)) > 10 for figure in stored["figures"])
    with pytest.raises(OutputError, match="--overwrite"):
        compare([CLEAN], [lambda noisy: pytest.fail("ran")], "gaussian:0.1", output=folder)


def test_without_a_reference_the_residual_is_measured(tmp_path):
    found = compare([NOISY], [lambda noisy: CLEAN, lambda noisy: noisy * 0 + 0.5], output=tmp_path)
    exact, flat = (trial.values for trial in found.trials)
    assert (exact["removed"], exact["correlation"]) == pytest.approx((1, 0), abs=0.1)
    assert flat["removed"] > 1.5
    assert flat["correlation"] > 0.5
    assert "MPSNR" not in found.summary()
    assert len(list(tmp_path.glob("figures/*.png"))) == 4


def test_the_rank_surface_is_what_the_method_gives():
    surface = rank_surface(NOISY, CLEAN)
    for row, column in [(0, 1), (6, 0)]:
        result = hc.denoise(NOISY, "pca-cp", ranks=(PRINCIPAL_RANKS[row], MINOR_RANKS[column]))
        assert surface[row, column] == pytest.approx(hc.metrics.mpsnr(result, CLEAN), abs=0.1)


def test_commas_part_methods_but_not_numbers():
    text = "auto, pca-cp:ranks=240, 22:components=3,2d.py:f,tucker:ranks=9,9,3,"
    expected = ["auto", "pca-cp:ranks=240, 22:components=3", "2d.py:f", "tucker:ranks=9,9,3"]
    assert split_methods(text) == expected


@pytest.mark.parametrize(
    ("given", "error", "words"),
    [
        ({"methods": "svd,nope"}, OptionError, "unknown method"),
        ({"methods": "svd:rnak=3"}, OptionError, "no option"),
        ({"methods": "svd:3"}, OptionError, "option=value"),
        ({"methods": "svd:repair=maybe"}, OptionError, "true or false"),
        ({"methods": "mine.py"}, OptionError, "name the function"),
        ({"methods": "math:pi"}, OptionError, "no function"),
        ({"methods": ""}, OptionError, "no method"),
        ({"cubes": CLEAN}, OptionError, "in a list"),
        ({"cubes": [CLEAN * np.nan]}, InputError, "no valid sample"),
        ({"cubes": [np.broadcast_to(1.0, (10**5, 10**5, 200))]}, InputError, "--window"),
        ({"noisy": [NOISY[1:]]}, InputError, "its own noisy one"),
        ({"band": 8}, OptionError, "0 to 7"),
        ({"seeds": [-1]}, OptionError, "from 0"),
        ({"scale": "bands", "peak": 2}, OptionError, "scale"),
    ],
)
def test_mistakes_are_refused_and_leave_nothing(tmp_path, given, error, words):
    usual = {"cubes": [CLEAN], "methods": "svd", "noise": "gaussian:0.1", "output": tmp_path / "r"}
    with pytest.raises(error, match=words):
        compare(**usual | given)
    assert not list(tmp_path.iterdir())


def test_the_papers_order_is_judged_from_our_own_means():
    labels = {getattr(method, "label", method) for method in comparison_paper.METHODS}
    scores = dict.fromkeys(labels, 30.0) | {
        "pca-cp": 33.5,
        "lrta": 32,
        "pca-cp, published ranks": 31,
    }
    trials = [Trial("a", "gaussian:0.1", 0, name, {"mpsnr": db}) for name, db in scores.items()]
    text = comparison_paper.beside_the_paper(Comparison([], trials))
    assert "31.00 (35.82)" in text
    assert "published ranks, pca-cp is behind lrta: the paper's order does not hold" in text
    assert "leads every baseline by 1.50 dB" in text
    assert "cannot be ranked" in text
