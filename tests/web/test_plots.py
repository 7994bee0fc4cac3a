from datetime import datetime

from hypothesis import given
from hypothesis import strategies as st

from ladle.runs.history.trends import Trend
from ladle.units import DAY, MB
from ladle.web.pages import axes, plots
from tests.runs.support import a_flow

NEW_YEAR = datetime(2025, 1, 1, 12).timestamp()


def labels(axis):
    return [label for _, label in axis.ticks]


def test_ticks_are_round_in_their_unit():
    assert labels(axes.from_zero(154 * MB, axes.BYTES)) == ["0", "50 MB", "100 MB", "150 MB", "200 MB"]
    assert labels(axes.from_zero(400, axes.SECONDS, round_up=False)) == ["0", "2 min", "4 min", "6 min"]
    assert labels(axes.calendar(NEW_YEAR - 120 * DAY, NEW_YEAR + 240 * DAY)) == ["Oct", "2025", "Apr", "Jul"]


@given(st.floats(0, 1e15), st.sampled_from([axes.BYTES, axes.COUNT, axes.SECONDS]), st.booleans())
def test_an_axis_holds_its_values_with_few_distinct_labels(most, units, round_up):
    axis = axes.from_zero(most, units, round_up=round_up)
    assert 0 <= axis.percent(most) <= 100
    assert 2 <= len(set(labels(axis))) == len(axis.ticks) <= axes.MAX_STEPS + 1


@given(st.floats(0, 3650 * DAY), st.floats(0, 9.2))
def test_a_calendar_has_few_ticks_for_any_span(start, magnitude):
    axis = axes.calendar(NEW_YEAR + start, NEW_YEAR + start + 10**magnitude - 1)
    assert 1 <= len(axis.ticks) <= axes.MAX_STEPS + 1
    assert all(0 <= axis.percent(moment) <= 100 for moment, _ in axis.ticks)


def test_growth_shows_and_one_odd_file_is_none():
    trend = [Trend(f"r{day}", NEW_YEAR + day * DAY, (10 + day) * MB, 10 + day, 100 * MB) for day in range(90)]
    trend[-1] = trend[-1]._replace(size=900 * MB)
    assert plots.growth(trend) == "Since 1 Jan 2025, a typical run has gone from 13 MB in 13 s to 96 MB in 1 min 36 s."
    assert plots.growth(trend[:5]) is None
    assert [(month.name, month.largest.run) for month in plots.months(trend)] == [
        ("March 2025", "r89"),
        ("February 2025", "r58"),
        ("January 2025", "r30"),
    ]


def test_a_limit_is_on_the_axis_once_it_is_near():
    def top(size):
        trend = [Trend("r", NEW_YEAR, size, 1, 0)]
        return plots.trend_plots(a_flow(options={"max_file": "100MB"}), trend)[0].y.high

    assert top(MB) < 100 * MB <= top(40 * MB)
