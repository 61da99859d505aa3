import math

from hypothesis import given
from hypothesis import strategies as st

from hushcube.tiling.windows import Window, even_size, spans


@given(st.integers(1, 999), st.integers(1, 60), st.sampled_from([1, 4, 8]))
def test_even_runs_cover_an_axis_once_and_are_the_fewest(length, count, multiple):
    most = count * multiple
    size = even_size(length, most, multiple)
    runs = [range(length)[span] for span in spans(length, size)]
    assert [place for run in runs for place in run] == list(range(length))
    assert len(runs) == math.ceil(length / most)
    assert size % multiple == 0
    assert (size - multiple) * len(runs) < length


def test_the_centre_stays_within_its_window():
    assert Window(10, 21, 4, 7).centre(4) == Window(13, 17, 4, 7)
