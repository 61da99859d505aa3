import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hushcube.errors import OptionError
from hushcube.noise import parse_noise
from hushcube.noise.notation import KINDS, PRESETS


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        (" Gaussian : 51 / 255 \n", "gaussian:0.2"),
        ("gaussian:sigma=.1", "gaussian:0.1"),
        ("poisson:1e+3 + stripe", "poisson:1000+stripes:0.25:lines=0.05..0.15:bands=1/3"),
        ("impulse+deadline", "impulses:0.1,0.3,0.5,0.7+deadlines:0.05..0.15"),
        ("gaussian:.1...2", "gaussian:0.1..0.2"),
        ("mixed", "bandwise:10/255,30/255,50/255,70/255+stripes+deadlines+impulses"),
    ],
)
def test_spellings_of_one_model(typed, plain):
    model = parse_noise(typed)
    assert model.terms == parse_noise(plain).terms == parse_noise(str(model)).terms


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "for example gaussian:0.1"),
        ("0.1", "for example gaussian:0.1"),
        ("gaussian:0.1+", "unknown kind"),
        ("gaussian", "needs its sigma"),
        ("gaussian:50", "50/255"),
        ("gaussian:10..70/255", "50/255"),
        ("gaussian:0,1", "as in 0.1"),
        ("gaussian:0,02", "as in 0.02"),
        ("gaussian:nan", "between 0 and 2"),
        ("gaussian:-0.1", "between 0 and 2"),
        ("gaussian:1/0", "give a number"),
        ("gaussian:0.2..0.1", "backwards"),
        ("gaussian:0.1:0.2", "twice"),
        ("gaussian:0.1:width=2", "sigma, spatial, spectral"),
        ("poisson:0.01", "photons"),
        ("stripes:along=x", "columns or rows"),
        ("clip:0.2:low=0.5", "low below high"),
        ("clip:255", "50/255"),
        ("impulses:clip=maybe", "true or false"),
        ("track", "as in track:13"),
        ("uneven:0.5", "highest noise level over the lowest"),
        ("pattern:drift=2", "a share"),
        ("round:0", "1/255"),
        ("case1:0.1", "takes no value"),
        ("stripes+" * 99 + "stripes", "at most"),
    ],
)
def test_mistakes_are_named(text, words):
    with pytest.raises(OptionError, match=words):
        parse_noise(text)


_numbers = st.sampled_from(["0", "-0", "1", "0.1", "1e-45", "1e-320", "2", "1e9", "inf", "1/3", ""])
_levels = st.builds(str.join, st.sampled_from([",", "..", "/"]), st.lists(_numbers, max_size=2))
_keys = ["", "", "spatial=", "spectral=", "gain=", "lines=", "bands=", "along=", "values=", "low="]
_settings = st.builds(":{}{}".format, st.sampled_from(_keys), _levels | st.just("rows"))
_terms = st.builds(
    "{}{}".format, st.sampled_from([*KINDS, *PRESETS]), st.lists(_settings, max_size=2).map("".join)
)


@settings(max_examples=400)
@given(st.lists(_terms, min_size=1, max_size=2).map("+".join) | st.text())
def test_any_text_gives_finite_noise_or_a_one_line_message(text):
    try:
        model = parse_noise(text)
    except OptionError as error:
        message = str(error)
    else:
        message = ""
        assert np.isfinite(model.apply(np.ones((3, 2, 4)), np.random.default_rng(0)).data).all()
    assert "\n" not in message
    assert len(message) < 800
