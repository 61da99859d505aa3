import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hushcube as hc
from hushcube.errors import OptionError
from hushcube.run import Recipe, prepare
from hushcube.tiling.engine import run_tiles
from hushcube.tiling.layout import BASE_BYTES, Layout, lay_out, memory_budget

sides = st.integers(1, 900)


@given(
    sides,
    sides,
    st.integers(8000, 400_000),
    st.sampled_from([None, 0, 16]),
    st.sampled_from([1, 8]),
)
def test_tiles_cover_the_scene_once_within_the_budget(rows, cols, pixels, halo, align):
    budget = BASE_BYTES + 1000 * pixels
    layout = lay_out((rows, cols, 9), budget=budget, pixel_bytes=1000, halo=halo, align=align)
    covered = np.zeros((rows, cols), int)
    for window in layout.windows:
        covered[window.slices] += 1
        context = layout.context(window)
        assert np.prod(context.shape) * layout.workers <= pixels
        assert context.top % align == context.left % align == 0
    assert (covered == 1).all()


@given(st.integers(1, 70), st.integers(1, 70), st.booleans())
def test_tiles_of_a_ramp_join_into_the_ramp(rows, cols, blends):
    ramp = np.arange(rows * cols * 2.0).reshape(rows, cols, 2)
    layout, joined = Layout(ramp.shape, 16, 12, 6, blends, 2), np.zeros_like(ramp)

    def work(window):
        return ramp[(layout.context(window) if blends else window).slices]

    def emit(window, block):
        joined[window.slices] += block

    run_tiles(layout, work, lambda a, b, weight: a + weight * (b - a), emit)
    np.testing.assert_array_equal(joined, ramp)


def test_tiles_that_disagree_fade_evenly():
    layout, joined = Layout((4, 32, 1), 4, 16, 4, True, 1), np.zeros((4, 32, 1))
    run_tiles(
        layout,
        lambda window: np.full((*layout.context(window).shape, 1), float(window.left)),
        lambda a, b, weight: a + weight * (b - a),
        lambda window, block: joined.__setitem__(window.slices, block),
    )
    assert joined[0, 11:21, 0].tolist() == [0, 1, 3, 5, 7, 9, 11, 13, 15, 16]


@pytest.mark.parametrize(
    ("text", "size"), [("1GB", 10**9), ("1.5 gb", 15 * 10**8), ("512MiB", 2**29), ("2G", 2 * 10**9)]
)
def test_memory_as_people_type_it(text, size):
    assert memory_budget(text) == size


@pytest.mark.parametrize("text", ["lots", "", "1", "-1GB", "1,5GB", "nanGB", "1e999GB"])
def test_bad_memory_is_refused(text):
    with pytest.raises(OptionError, match="MB"):
        memory_budget(text)


def test_ample_memory_does_not_make_tiles_of_many_bands_huge():
    layout = lay_out((2000, 2000, 400), budget=10**11, pixel_bytes=10_000, halo=8, align=8)
    assert layout.height * layout.width * 400 < 12_000_000
    assert layout.width > layout.height > 8 * layout.halo


def test_an_uncertainty_gets_its_memory_from_smaller_tiles():
    cube = hc.Cube(np.random.default_rng(0).normal(size=(300, 300, 40)).astype(np.float32))
    recipe = Recipe("svd", memory="340MB")
    plain, uncertain = (prepare(cube, recipe, uncertain=flag).job.layout for flag in (False, True))
    assert len(uncertain.windows) > len(plain.windows)
