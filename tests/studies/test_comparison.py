import csv
import json
import re

import numpy as np
import pytest
from PIL import Image
from planted import scene, with_noise
from scipy import stats

import hushcube as hc
from hushcube.errors import InputError, OptionError, OutputError
from hushcube.studies.comparison import compare, figures
from hushcube.studies.comparison import paper as comparison_paper
from hushcube.studies.comparison.album import Album
from hushcube.studies.comparison.contenders import as_contenders, split_methods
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
    assert kinds == [
        "images",
        "colour",
        "spectra",
        "residuals",
        "rows",
        "columns",
        "bands",
        "ranks",
    ]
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
    assert len(list(tmp_path.glob("figures/*.png"))) == 6


def test_the_rank_surface_is_what_the_method_gives():
    surface = rank_surface(NOISY, CLEAN)
    for row, column in [(0, 1), (6, 0)]:
        result = hc.denoise(NOISY, "pca-cp", ranks=(PRINCIPAL_RANKS[row], MINOR_RANKS[column]))
        assert surface[row, column] == pytest.approx(hc.metrics.mpsnr(result, CLEAN), abs=0.1)


def test_icvl_turns_crops_and_scales_the_cube_and_clips_the_estimate():
    counts = np.random.default_rng(0).integers(100, 4000, (515, 517, 1)).astype("u2")
    counts[0, 0] = 60_000
    seen = []

    def overshoots(noisy):
        seen.append(noisy)
        return noisy + 2

    found = compare([counts], [overshoots], "gaussian:0", protocol="icvl")
    # MATLAB's rot90, and then the start of QRNN3D's crop: half the side less half the crop.
    part = counts.transpose(1, 0, 2)[::-1][2:514, 1:513].astype(float)
    truth = (part - part.min()) / np.ptp(part)
    np.testing.assert_allclose(seen[0], truth, atol=1e-6)
    assert found.mean("overshoots") == pytest.approx(-10 * np.log10(np.mean((1 - truth) ** 2)))


def test_icvl_has_nine_noise_cases_but_leaves_stored_pairs_as_they_are():
    found = compare([CLEAN], [np.copy], protocol="icvl")
    levels = {t.noise: t.values["mpsnr"] for t in found.trials if t.method == "noisy"}
    assert list(levels)[3:] == ["blind", "case1", "case2", "case3", "case4", "case5"]
    # 20 log10(255 / sigma).
    assert list(levels.values())[:3] == pytest.approx([18.59, 14.15, 11.23], abs=0.3)
    unit, seen = (CLEAN - CLEAN.min()) / np.ptp(CLEAN), []
    compare([unit], [lambda noisy: seen.append(noisy) or noisy], noisy=[NOISY], protocol="icvl")
    np.testing.assert_array_equal(seen, [NOISY])


def test_differences_are_paired_by_cube_with_the_seeds_averaged():
    scores = np.random.default_rng(0).normal(0, 0.3, (2, 4, 3)) + np.arange(30, 38, 2)[:, None]
    trials = [
        Trial(f"cube{cube}", "case1", seed, "ab"[method], {"mpsnr": value})
        for (method, cube, seed), value in np.ndenumerate(scores)
    ]
    found = Comparison([], trials, {trial.cube: {} for trial in trials}, against="b")
    low, high = stats.ttest_rel(*scores.mean(2)).confidence_interval()
    gap = found.difference("a", "b")
    assert (gap.mean - gap.margin, gap.mean + gap.margin) == pytest.approx((low, high))
    ahead = (scores[0].mean(1) > scores[1].mean(1)).sum()
    (row,) = re.findall(r"\| a - b .*", found.summary())
    assert f"({low:+.2f} to {high:+.2f})" in row
    assert f"{ahead} of 4" in row


def test_latex_bolds_the_best_as_printed_and_keeps_labels_text():
    rows = {
        "noisy": (99, 0.0, 0),
        r"[a_b]&\input{x}%": (30.004, 0.2, 1),
        "b": (29.996, 0.1, 2),
        "c": (29.9, 0.3, 3),
    }
    trials = [
        Trial("x", "case1", 0, label, dict(zip(("mpsnr", "sam", "seconds"), row, strict=True)))
        for label, row in rows.items()
    ]
    trials.append(Trial("x", "case1", 0, "d", error="failed", repair=True))
    lines = Comparison([], trials).as_latex().split("\\midrule\n")[1].splitlines()[:5]
    assert lines == [
        r"noisy & 99.00 & 0.0000 & 0.00 \\",
        r"{[}a\_b]\&\textbackslash{}input\{x\}\% & \textbf{30.00} & 0.2000 & 1.00 \\",
        r"b & \textbf{30.00} & \textbf{0.1000} & 2.00 \\",
        r"c & 29.90 & 0.3000 & 3.00 \\",
        r"d $^\dagger$ & - & - & - \\",
    ]


def test_tables_say_who_had_the_repair_stage_and_can_give_both_ways():
    usual = as_contenders(["auto", "svd", "auto:repair=no", halfway])
    assert [contender.repairs for contender in usual] == [True, False, False, False]
    clean = scene()
    noisy = with_noise(clean)
    noisy[:, 5::7, 3] = 0
    found = compare([clean], {"SVD": "svd", "same": np.copy}, noisy=[noisy], peak=1, repair="both")
    for label, repair in (("SVD, no repair", False), ("SVD, repair", True)):
        expected = hc.metrics.mpsnr(hc.denoise(noisy, "svd", repair=repair), clean, 1)
        assert found.mean(label) == pytest.approx(expected)
    assert found.mean("SVD, repair") > found.mean("SVD, no repair")
    assert re.findall(r" (yes|no) \|$", found.summary(), re.M) == ["no", "no", "yes", "no"]


def test_a_noise_case_that_was_not_run_has_no_mean_and_no_difference():
    found = compare([CLEAN], {"a": halfway}, "gaussian:0.1")
    assert np.isnan(found.mean("a", noise="case1"))
    assert np.isnan(found.difference("a", "noisy", noise="case1").mean)


def test_a_users_function_takes_options_and_a_label(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rate=0.1").mkdir()
    (tmp_path / "rate=0.1/mine.py").write_text(
        "def f(x, K, mode='a', **more): return K, mode, more"
    )
    text = (
        "Ours=rate=0.1/mine.py:f:K=3:mode=no:w=0.5,-1e-3:on=true:norm=l1, rate=0.1/mine.py:f:k=1/4"
    )
    first, second = as_contenders(text)
    assert (first.label, second.label) == ("Ours", "rate=0.1/mine.py:f:k=1/4")
    assert repr(first.method(0)) == "(3, 'no', {'w': (0.5, -0.001), 'on': True, 'norm': 'l1'})"
    assert second.method(0) == (0.25, "a", {})
    (third,) = as_contenders("rate=0.1/mine.py:f:k=auto:w=none")
    assert third.method(0) == ("auto", "a", {"w": None})


@pytest.mark.parametrize("suffix", ["npy", "mat", "tif"])
def test_saved_estimates_give_the_scores_again(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(Album, "draw", lambda *_: [])
    methods = {"../a": halfway, "a": np.copy}
    options = {"seeds": [0, 1], "estimates": suffix, "output": tmp_path}
    found = compare({"x": CLEAN}, methods, "gaussian:0.1", **options)
    assert len({trial.file for trial in found.trials}) == 6
    for trial in found.trials:
        path = tmp_path / trial.file
        assert path.parent == tmp_path / f"estimates/x_gaussian-0.1/seed{trial.seed}"
        saved = [hc.read(file) for file in (path, path.with_stem("clean"))]
        assert hc.metrics.mpsnr(*saved, 1) == pytest.approx(trial.values["mpsnr"])
    with pytest.raises(OutputError, match="change the input"):
        compare([path], methods, "gaussian:0.1", overwrite=True, **options)


@pytest.mark.parametrize(("suffix", "start"), [("pdf", b"%PDF"), ("svg", b"<?xml")])
def test_vector_figures_hold_the_chosen_spectra_and_colours(tmp_path, monkeypatch, suffix, start):
    drawn = {}
    for name in ("draw_images", "draw_profiles", "draw_residuals", "draw_band_scores"):
        monkeypatch.setattr(figures, name, lambda path, *given: drawn.update({path.stem: given}))
    spectra = figures.draw_spectra
    monkeypatch.setattr(
        figures, "draw_spectra", lambda *given: drawn.update(of=given) or spectra(*given)
    )
    cube = hc.Cube(CLEAN, np.arange(400, 800, 50), "nm", good_bands=np.arange(8) != 1)
    choices = {"rgb": (7, 4, 0), "pixels": [(3, 20)], "figures": suffix}
    compare([cube], [np.copy], noisy=[NOISY], output=tmp_path, **choices)
    assert (tmp_path / f"figures/cube_stored_spectra.{suffix}").read_bytes().startswith(start)
    np.testing.assert_array_equal(drawn["of"][-1]["copy"], [np.delete(NOISY[3, 20], 1)])
    picture = drawn["cube_stored_colour"][1]["clean"]
    for channel, band in enumerate(choices["rgb"]):
        assert np.corrcoef(picture[..., channel].ravel(), CLEAN[..., band].ravel())[0, 1] > 0.999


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
        ({"noisy": [CLEAN.copy()]}, InputError, "clean cube itself"),
        ({"methods": "a=svd,a=mnf"}, OptionError, "label 'a' is taken"),
        ({"methods": "noisy=svd"}, OptionError, "is taken"),
        ({"methods": "numpy:flipud:axis=1"}, OptionError, "cannot be called"),
        ({"protocol": "cave"}, OptionError, "choose icvl"),
        ({"repair": "some"}, OptionError, "usual or all"),
        ({"against": "mnf"}, OptionError, "choose from svd"),
        ({"figures": "jpg"}, OptionError, "png or pdf"),
        ({"estimates": "hdr"}, OptionError, "npy or mat"),
        ({"estimates": "npy", "output": None}, OptionError, "need -o"),
        ({"rgb": (1, 2)}, OptionError, "three bands"),
        ({"rgb": (1, 2, 8)}, OptionError, "0 to 7"),
        ({"pixels": [(24, 0)]}, OptionError, "23,27"),
        (
            {"cubes": [CLEAN, CLEAN * np.nan], "estimates": "npy", "output": "r"},
            InputError,
            "valid",
        ),
        ({"seeds": [-1]}, OptionError, "from 0"),
        ({"scale": "bands", "peak": 2}, OptionError, "scale"),
    ],
)
def test_mistakes_are_refused_and_leave_nothing(tmp_path, monkeypatch, given, error, words):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Album, "draw", lambda *_: [])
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
