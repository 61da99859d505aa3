"""An analyst's jobs in a browser, with what the page shows held against the cubes."""

import re

import numpy as np
import pytest
from scipy.linalg import eigh

import hushcube as hc
from hushcube import Flag
from hushcube.errors import InputError
from hushcube.report import write_report

HOSTILE = "</script><img src=x onerror=window.hit=1>{{7*7}}"
WAVELENGTHS = np.linspace(430, 650, 12)


@pytest.fixture
def report(tmp_path):
    def write(before, after, survey=None, **options):
        survey = survey or hc.survey(before, repair=False)
        path = tmp_path / "report.html"
        write_report(path, before, after, survey, method="svd", overwrite=True, **options)
        return path

    return write


@pytest.fixture
def marked(scene, report):
    """Counts with wavelengths, a bright pixel, two replaced samples and an uncertainty."""
    before, after = (cube.round().astype("i2") for cube in scene())
    before[9, 44] = after[9, 44] = after[9, 44] + 900
    flags = np.zeros(before.shape, "u1")
    flags[[9, 30], [44, 5], 4] = Flag.REPLACED
    flags[:, 20, 4] |= Flag.DESTRIPED.value
    uncertainty = np.random.default_rng(0).uniform(20, 60, before.shape).astype("f4")
    cube = hc.Cube(before, WAVELENGTHS, "Nanometers")
    return report(cube, after, flags=flags, uncertainty=uncertainty), before, after, uncertainty


def numbers(text):
    return [
        float(word) for word in re.findall(r"-?[\d.]*\d(?:e[-+]?\d+)?", text.replace("\u2212", "-"))
    ]


def reading(page):
    """Before, after and any uncertainty of the chosen sample."""
    return numbers(page.inner_text("#reading").split(": ", 1)[1])


def enter(page, **fields):
    for name, value in fields.items():
        page.fill(f"#{name}", str(value))
        page.press(f"#{name}", "Enter")


def place_of(page, shape, row, col, pane="after"):
    """Where a pixel lies in a pane that shows the whole scene."""
    box = page.locator(f"#{pane}").bounding_box()
    scale = min(box["width"] / shape[1], box["height"] / shape[0])
    x, y = (col + 0.5 - shape[1] / 2) * scale, (row + 0.5 - shape[0] / 2) * scale
    return {"x": box["width"] / 2 + x, "y": box["height"] / 2 + y}


def drawn(page, shape, pane):
    """The (rows, cols, RGBA) that such a pane shows, with the chosen pixel's frame in a corner."""
    enter(page, row=page.get_attribute("#row", "min"), col=page.get_attribute("#col", "min"))
    place = place_of(page, shape, *np.indices(shape[:2]), pane)
    script = """([pane, x, y]) => {
        const { data, width } = byId(pane).getContext("2d").getImageData(0, 0, 1000, 1000);
        return x.map((_, i) => [...data.subarray(4 * (y[i] * width + x[i])).subarray(0, 4)]);
    }"""
    places = [place[axis].astype(int).ravel().tolist() for axis in "xy"]
    return np.reshape(page.evaluate(script, [pane, *places]), (*shape[:2], 4))


def assert_grey(page, pane, values):
    black, white = numbers(page.inner_text(f"#{pane}-scale"))
    expected = np.clip((values - black) / (white - black), 0, 1) * 255
    assert drawn(page, values.shape, pane)[3:, 3:, 0] == pytest.approx(expected[3:, 3:], abs=3)


def in_sight(page, *names):
    boxes = [page.locator(name).bounding_box() for name in names]
    height = page.viewport_size["height"]
    return all(box["y"] >= 0 and box["y"] + box["height"] <= height for box in boxes)


@pytest.mark.parametrize("screen", ["desktop", "phone"])
def test_the_first_screen_gives_the_verdict_and_leads_to_the_doubtful_band(
    scene, report, visit, screen
):
    before, after = scene()
    page = visit(report(before, after), screen)
    good = page.evaluate("getComputedStyle(byId('verdict')).borderColor")
    after[..., 8] = after[..., 8].mean()
    page = visit(report(before, after, notes=["Something was done."]), screen)
    assert page.inner_text("#verdict h2") == "Look closer"
    assert page.evaluate("getComputedStyle(byId('verdict')).borderColor") != good
    assert in_sight(page, "#verdict", "#notes")
    enter(page, band=0)
    page.click("#verdict >> text=Band 8 >> nth=-1")
    assert page.inner_text("#view-name") == "Band 8"
    assert in_sight(page, "#after", "#reading", "#spectrum")
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]


def test_a_lost_patch_is_one_click_away(scene, report, visit):
    before, after = scene(120, 130)
    before[80:96, 16:32, 8:12] += 30
    page = visit(report(before, after))
    page.click("#verdict button")
    assert numbers(page.inner_text("#pixel-name")) == pytest.approx([88, 24], abs=1)
    assert page.inner_text("#view-name") == "Band 10"
    assert page.evaluate("viewer.zoom") > 1.9


def test_any_band_by_number_or_wavelength(marked, visit):
    path, before, after, _ = marked
    page = visit(path)
    assert page.inner_text("#view-name") == "Band 2 · 470 nm"
    enter(page, band=7)
    assert_grey(page, "before", before[..., 7])
    enter(page, wavelength=612)
    assert page.inner_text("#view-name") == "Band 9 · 610 nm"
    assert_grey(page, "after", after[..., 9])
    red, _, blue, _ = drawn(page, before.shape, "residual")[3:, 3:].transpose(2, 0, 1)
    residual = (before - after)[3:, 3:, 9]
    np.testing.assert_array_equal((red > blue)[abs(residual) > 9], residual[abs(residual) > 9] > 0)
    for wrong in ({"band": 12}, {"wavelength": 900}):
        enter(page, **wrong)
        assert page.inner_text("#view-name") == "Band 9 · 610 nm"
        assert page.locator(f"#{next(iter(wrong))}:invalid").count() == 1


def test_colour_a_ratio_and_the_weak_components(marked, visit):
    path, before, after, _ = marked
    page = visit(path)
    page.select_option("#view", "colour")
    assert page.inner_text("#view-name").startswith("True colour: Band 10 · 630 nm, Band 6")
    green = drawn(page, before.shape, "after")[3:, 3:, 1]
    assert np.corrcoef(green.ravel(), after[3:, 3:, 6].ravel())[0, 1] > 0.99
    page.select_option("#view", "ratio")
    enter(page, band=3, divisor=11)
    assert_grey(page, "before", before[..., 3] / before[..., 11])
    page.select_option("#view", "component")
    # The waves take two components.
    assert page.input_value("#component") == "2"
    enter(page, component=1)
    noise = np.diag(np.where(np.arange(12) == 2, 90.0, 20.0) ** 2)
    second = eigh(np.cov(before.reshape(-1, 12).T), noise)[1][:, -2]
    shown = drawn(page, before.shape, "after")[3:, 3:, 0]
    assert abs(np.corrcoef(shown.ravel(), (after @ second)[3:, 3:].ravel())[0, 1]) > 0.98


@pytest.mark.parametrize("screen", ["desktop", "phone"])
def test_a_click_gives_that_very_pixels_spectrum(marked, visit, screen):
    path, before, after, uncertainty = marked
    page = visit(path, screen)
    press = page.tap if screen == "phone" else page.click
    enter(page, band=4)
    for row, col in [(0, 0), (39, 55), (10, 44), (9, 44)]:
        press("#after", position=place_of(page, before.shape, row, col))
        assert page.inner_text("#pixel-name") == f"Spectrum at row {row}, column {col}"
        at = row, col, 4
        assert reading(page) == [before[at], after[at], pytest.approx(uncertainty[at], rel=0.06)]
    assert page.inner_text("#reading").startswith("Band 4 · 510 nm:")
    assert page.inner_text("#reading").endswith("; replaced.")
    dots, area, _, line = (
        page.get_attribute(f"#spectrum path.{kind} >> nth={nth}", "d")
        for kind, nth in [("dots", 0), ("area", 0), ("curve", 0), ("curve", 1)]
    )
    dots, area, line = (np.reshape(numbers(d)[:-1], (-1, 2)) for d in (dots, area, line))
    slope, offset = np.polyfit(after[9, 44], line[:, 1], 1)
    assert line[:, 1] == pytest.approx(slope * after[9, 44] + offset, abs=0.1)
    assert (area[:12, 1] - line[:, 1]) / slope == pytest.approx(
        1.645 * uncertainty[9, 44], rel=0.05
    )
    assert dots.tolist() == [line[4].tolist()]
    page.hover("#spectrum svg", position={"x": 1, "y": 50})
    assert page.inner_text("#spectrum .place") == "Band 0 · 430 nm"
    assert numbers(page.inner_text("#spectrum .legend"))[-2:] == [before[9, 44, 0], after[9, 44, 0]]


def test_zoom_and_pan_are_shared_by_the_panes(marked, visit):
    path, before, *_ = marked
    page = visit(path)
    page.click("#before", position=place_of(page, before.shape, 20, 30))
    page.mouse.wheel(0, -5000)
    page.wait_for_function("viewer.scale > 63.9")
    box = page.locator("#before").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.click(x, y)
    row, col = numbers(page.inner_text("#pixel-name"))
    assert (row, col) == pytest.approx((20, 30), abs=1)
    page.mouse.down()
    page.mouse.move(x - 128, y + 64, steps=3)
    page.mouse.up()
    for pane in ("before", "after", "residual"):
        page.click(f"#{pane}")
        assert numbers(page.inner_text("#pixel-name")) == [row - 1, col + 2]


def test_two_fingers_zoom(marked, visit):
    page = visit(marked[0], "phone")
    page.locator("#after").scroll_into_view_if_needed()
    box = page.locator("#after").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    touch = page.context.new_cdp_session(page)
    for kind, reach in [("touchStart", 30), ("touchMove", 60), ("touchMove", 90)]:
        fingers = [{"x": x + side * reach, "y": y} for side in (-1, 1)]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    assert page.evaluate("viewer.zoom") == pytest.approx(3)
    page.click("#pane-switch >> text=Residual")
    assert (page.is_visible("#residual"), page.is_visible("#after")) == (True, False)


def test_the_keyboard_alone_does_each_job(marked, visit):
    path, before, after, _ = marked
    page = visit(path)

    def tab_to(name, *keys):
        for _ in range(30):
            if page.evaluate("document.activeElement.id") != name:
                page.keyboard.press("Tab")
        assert page.evaluate("document.activeElement.id") == name
        for key in keys:
            page.keyboard.press(key)

    tab_to("band", "5", "Enter")
    tab_to("overlay", "Space")
    moves = ["Shift+ArrowUp", "ArrowUp", "Shift+ArrowRight", *["ArrowRight"] * 6]
    tab_to("before", "+", "+", "PageUp", *moves)
    assert page.inner_text("#pixel-name") == "Spectrum at row 9, column 44"
    assert reading(page)[:2] == [before[9, 44, 4], after[9, 44, 4]]
    assert "2 replaced" in page.inner_text("#flag-counts")
    (top, left), (bottom, right) = page.evaluate("[[0, 0], viewer.room].map(p => viewer.toCube(p))")
    assert (top < 9 < bottom, left < 44 < right, right - left < 16) == (True, True, True)


def test_flags_are_an_overlay_with_counts(marked, visit):
    path, before, *_ = marked
    page = visit(path)
    enter(page, band=4)
    page.check("#overlay")
    assert re.findall(r"\d+ [a-z]{3,}", page.inner_text("#flag-counts")) == [
        "2 replaced",
        "40 destriped",
    ]
    red, _, blue, _ = drawn(page, before.shape, "after")[3:, 3:].transpose(2, 0, 1)
    assert (np.argwhere(red > blue) + 3).tolist() == [[9, 44], [30, 5]]
    assert set(np.nonzero(red < blue)[1] + 3) == {20}
    enter(page, band=5)
    assert "0 replaced" in page.inner_text("#flag-counts")


@pytest.mark.parametrize("fill", [False, True])
def test_a_bad_band_is_shown_as_what_it_is(tmp_path, scene, command, visit, fill):
    before = scene()[0].round().astype("i2")
    before[..., 6] = -32768
    hc.write("a.hdr", before)
    assert command("denoise a.hdr --method svd --report a.html" + " --fill" * fill)[0] == 0
    page, after = visit(tmp_path / "a.html"), hc.read("a_denoised.hdr").data
    enter(page, band=6, row=7, col=8)
    said = (page.inner_text("#notes") + page.inner_text("#view-name")).lower()
    assert (said.count("rebuilt"), said.count("left unchanged")) == (2 * fill, 2 * (not fill))
    assert reading(page)[:2] == [-32768, after[7, 8, 6]]
    if fill:
        assert_grey(page, "after", after[..., 6])


def test_masked_pixels_are_shown_and_a_window_keeps_the_scenes_numbers(
    tmp_path, scene, command, visit
):
    before, mask = scene()[0].round().astype("i2"), np.zeros((40, 56), "u1")
    mask[20:24, 30:35], before[12, 25] = 1, -9999
    hc.write("a.hdr", hc.Cube(before, nodata=-9999))
    np.save("mask.npy", mask)
    line = "denoise a.hdr --method svd --report a.html --mask mask.npy --window 8:40,16:56"
    assert command(line)[0] == 0
    page = visit(tmp_path / "a.html")
    assert "rows 8 to 39 and columns 16 to 55" in page.inner_text("#scope")
    assert "left alone" in page.inner_text("#notes")
    assert "hold no data" not in page.inner_text("#notes")
    page.click("#after", position=place_of(page, (32, 40), 21 - 8, 31 - 16))
    assert page.inner_text("#pixel-name") == "Spectrum at row 21, column 31"
    assert reading(page)[:2] == [before[21, 31, 2]] * 2
    assert "masked and left alone" in page.inner_text("#reading")
    opacity = drawn(page, (32, 40), "after")[..., 3]
    np.testing.assert_array_equal((opacity > 0) & (opacity < 255), mask[8:, 16:])
    assert np.argwhere(opacity == 0).tolist() == [[12 - 8, 25 - 16]]
    enter(page, row=12, col=25)
    assert "before no data, after no data" in page.inner_text("#reading")


def test_the_command_shows_the_flags_and_the_uncertainty_of_its_files(
    tmp_path, scene, command, visit
):
    before = scene()[0]
    before[9, 44, 4] = 50_000
    hc.write("a.hdr", before)
    assert command("denoise a.hdr --report a.html --flags f.npy --uncertainty u.npy")[0] == 0
    page, after = visit(tmp_path / "a.html"), hc.read("a_denoised.hdr").data
    enter(page, band=4, row=9, col=44)
    expected = [pytest.approx(cube[9, 44, 4], abs=0.1) for cube in (before, after)]
    assert reading(page) == [*expected, pytest.approx(np.load("u.npy")[9, 44, 4], rel=0.08)]
    assert "replaced" in page.inner_text("#reading")
    page.check("#overlay")
    replaced = np.count_nonzero(np.load("f.npy")[..., 4] & Flag.REPLACED)
    assert f"{replaced} replaced" in page.inner_text("#flag-counts")


class Costly:
    """A layer that is computed when it is read."""

    def __init__(self, values):
        self.values, self.shape, self.dtype = values, values.shape, values.dtype
        self.reads = np.zeros(values.shape[:2], int)

    def __getitem__(self, key):
        self.reads[key] += 1
        return self.values[key]


@pytest.mark.parametrize("screen", ["desktop", "phone"])
def test_a_large_scene_has_windows_and_says_what_it_does_not_hold(
    scene, report, visit, small_page, screen
):
    before, after = scene(240, 200)
    rng = np.random.default_rng(1)
    texture = rng.normal(0, 400, (30, 30, 1))
    before[5:35, 5:35] += texture
    after[5:35, 5:35] += texture
    after[205:235, 165:195] += rng.normal(0, 40, (30, 30, 12))
    flags = np.zeros(before.shape, "u1")
    flags[125:155:3, 85:115:3, :2] = Flag.REPLACED
    survey = hc.survey(before, repair=False)
    before[flags > 0] += 1000 * rng.choice([-1, 1], 200)
    after[205:235, 165:195] = np.clip(after, before - 70, before + 70)[205:235, 165:195]
    lazy = {"flags": Costly(flags), "uncertainty": Costly(np.full(before.shape, 7, "f4"))}
    page = visit(report(before, after, survey, **lazy), screen)
    assert [(layer.reads.max(), layer.reads.mean() < 0.2) for layer in lazy.values()] == [
        (1, True)
    ] * 2
    assert "one pixel in 4 each way" in page.inner_text("#coverage")

    enter(page, band=1, row=102, col=51)
    assert page.inner_text("#reading") == "The page does not hold this pixel."
    assert not page.is_visible("#spectrum")
    page.click("#not-held")
    assert page.inner_text("#pixel-name") == "Spectrum at row 100, column 48"
    assert reading(page) == pytest.approx([before[100, 48, 1], after[100, 48, 1]], abs=0.05)
    for name, middle in {
        "Busiest": (20, 20),
        "Most changed": (220, 180),
        "Most flagged": (140, 100),
    }.items():
        page.click(f"#parts >> text={name}")
        assert numbers(page.inner_text("#pixel-name")) == pytest.approx(middle, abs=1)
        row, col = np.add(middle, 3)
        enter(page, row=row, col=col)
        assert reading(page) == pytest.approx([before[row, col, 1], after[row, col, 1], 7], abs=0.3)
    page.check("#overlay")
    assert "100 replaced" in page.inner_text("#flag-counts")


def held(page, band):
    script = "(band) => Object.values(readBand(data.parts[0], band)).map((values) => [...values])"
    return np.array(page.evaluate(script, band), float)


@pytest.mark.parametrize("dtype", ["u1", "i4", "f4", "f8"])
def test_every_sample_comes_back_to_within_what_the_page_states(
    scene, report, visit, monkeypatch, dtype
):
    monkeypatch.setattr("hushcube.report.encoding._STRIP_SAMPLES", 1500)
    gain, offset = {"u1": (0.1, 0), "i4": (1, 2e9), "f4": (1e-9, 0), "f8": (1, -1e12)}.get(
        dtype, (1, 0)
    )
    cubes = (np.array(scene(30, 31, 6), float) * gain + offset).astype(dtype)
    cubes[:, 3, 4, 5] = 255 if dtype == "u1" else 30_000 * gain + offset
    if cubes.dtype.kind == "f":
        cubes[:, np.random.default_rng(0).random((30, 31, 6)) < 0.05] = np.nan
    page = visit(report(*cubes))
    for band in range(6):
        enter(page, band=band)
        stated = (*numbers(page.inner_text("#precision")), 0)[1]
        assert stated <= (0.1 * gain if cubes.dtype.kind == "f" else 0)
        expected = cubes[..., band].reshape(2, -1)
        np.testing.assert_allclose(held(page, band), expected, rtol=0, atol=1.1 * stated)


def test_ten_million_samples_fit_whole_in_25_megabytes(tmp_path, scene, visit):
    before, after = scene(500, 500, 40)
    rng = np.random.default_rng(0)
    after += 0.1 * (before - after)
    layers = {
        "flags": (rng.random(before.shape, "f4") < 0.01).astype("u1"),
        "uncertainty": 5 + rng.random(before.shape, "f4"),
    }
    survey, path = hc.survey(before, repair=False), tmp_path / "report.html"
    write_report(path, before, after, survey, method="svd", **layers)
    assert path.stat().st_size < 25e6
    page = visit(path)
    enter(page, band=39, row=499, col=497)
    at = 499, 497, 39
    # A tenth of the noise.
    assert reading(page) == pytest.approx([before[at], after[at], layers["uncertainty"][at]], abs=2)


def test_names_and_header_text_stay_text(scene, report, visit):
    before, after = scene()
    cube, result = hc.Cube(before, WAVELENGTHS, HOSTILE), hc.Cube(after, history=(HOSTILE,))
    page = visit(report(cube, result, title=HOSTILE, notes=[HOSTILE]), "phone")
    assert page.inner_text("h1") == HOSTILE
    assert page.inner_text("#notes").count(HOSTILE) == 2
    assert "</script><img" in page.inner_text("#reading")
    assert page.evaluate("[window.hit, document.documentElement.scrollWidth]") == [None, 360]


@pytest.mark.parametrize(
    ("shape", "scale"),
    [((1, 30, 5), 1), ((30, 1, 2), 1e-30), ((2, 2, 300), 1e200), ((3, 900, 3), 1), ((9, 9, 4), 0)],
)
def test_odd_cubes_give_a_working_page(scene, report, visit, shape, scale):
    page = visit(report(*(cube.astype(float) * scale for cube in scene(*shape))))
    for view in ("colour", "component", "ratio") if scale else ():
        page.select_option("#view", view)
    assert not re.search(
        r"\b(nan|inf|undefined|infinity)\b", page.inner_text("body"), re.IGNORECASE
    )
    assert page.locator("svg").count() == (7 if scale else 0)


def test_layers_of_another_shape_are_refused(scene, report, tmp_path):
    with pytest.raises(InputError, match="flags has shape"):
        report(*scene(), flags=np.zeros((40, 56, 1), "u1"))
    assert not list(tmp_path.iterdir())
