import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from hushcube.errors import OptionError
from hushcube.methods.options import check_options, options_of
from hushcube.methods.table import METHODS, find_method
from hushcube.options import split_settings

PCA_CP = find_method("pca-cp")


@pytest.mark.parametrize("text", ["240,22", "240, 22", "(240, 22)", "[240 22]", "240;22"])
def test_ranks_as_people_type_them(text):
    assert check_options(PCA_CP, split_settings([f" Ranks = {text}"])) == {"ranks": (240, 22)}


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("rank=3", "no option 'rank': choose from"),
        ("ranks=240", "2 whole numbers"),
        ("components=2.5", "a whole number"),
        ("tol=nan", "a number"),
        ("ranks", "write name=value"),
    ],
)
def test_a_bad_setting_names_its_remedy(setting, message):
    with pytest.raises(OptionError, match=message):
        check_options(PCA_CP, split_settings([setting]))


def test_an_unknown_method_lists_the_known_ones():
    with pytest.raises(OptionError, match=r"'bm4d'.*auto, nonlocal"):
        find_method("bm4d")


@given(st.text(max_size=12) | st.text("0123456789,.;-e() ", max_size=8))
@example("")
@example("9" * 5000)
@example("\0")
def test_any_text_gives_a_value_or_an_option_error(text):
    for method in METHODS:
        for name in options_of(method):
            try:
                checked, refusal = check_options(method, {name: text}), ""
            except OptionError as error:
                checked, refusal = {}, str(error)
            assert name in checked or method.name in refusal
