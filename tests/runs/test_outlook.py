import pytest

from ladle.report import Counts, FileSummary, Outcome, Summary
from ladle.runs import submit
from ladle.runs.history.outbox import recent_alerts
from ladle.runs.outlook import seconds_until
from ladle.runs.supervisor.endings import Ending
from ladle.runs.supervisor.lifecycle import begin_attempt, end_attempt
from ladle.units import DAY, HOUR, KB
from tests.runs.support import a_flow


def nights(history, flow, sizes=(), rows=(), seconds=()):
    """Run the flow once a day, and return the titles of its alerts."""
    for night in range(max(map(len, (sizes, rows, seconds)))):
        for table, columns in (("runs", ("ended",)), ("attempts", ("started", "ended"))):
            history.change(f"update {table} set {', '.join(f'{name} = {name} - {DAY}' for name in columns)}")
        run = begin_attempt(history, submit(history, flow).id)
        history.change(
            "update attempts set started = started - ? where run = ?", seconds[night] if seconds else 1, run.id
        )
        file = FileSummary(
            "in.csv", Outcome.LOADED, Counts(rows[night] if rows else 100), size=sizes[night] if sizes else 1
        )
        end_attempt(history, run.id, 1, Ending.of_summary(Summary("out.db", "t", [file], 1)))
    return [alert.title.removeprefix("ladle: orders ") for alert in recent_alerts(history)]


def test_growing_files_and_runs_are_announced_once_and_ahead(any_history, inbox):
    flow = a_flow(options={"max_file": "100kB"}, schedule="0 * * * *", schedule_zone="UTC")
    sizes, seconds = [(80 + night) * KB for night in range(12)], [HOUR * (0.8 + night / 100) for night in range(12)]
    assert sorted(nights(any_history, flow, sizes, seconds=seconds)) == [
        "is outgrowing its schedule",
        "is outgrowing max_file",
    ]


@pytest.mark.parametrize(
    ("rows", "alerts"),
    [
        ([1000, 1100, 900, 1000, 950, 1000, 200], 1),
        ([1000, 1100, 900, 1000, 950, 1000, 200, 150], 2),
        ([100, 120, 1000, 1100, 900, 1000, 950, 110, 90], 0),
        ([1000, 1000, 10], 0),
        ([9, 8, 9, 9, 8, 9, 1], 0),
    ],
)
def test_far_fewer_rows_than_usual_are_announced(history, inbox, rows, alerts):
    assert nights(history, a_flow(), rows=rows) == ["loaded far fewer rows than usual"] * alerts


@pytest.mark.parametrize(
    ("values", "days"),
    [
        (range(70, 90), 11),
        ([90] * 20, None),
        ([50] * 19 + [500], None),
        ([50] * 18 + [500] * 2, 0),
        (range(10, 30), None),
        (range(120, 80, -2), None),
        ([97, 98, 99], None),
    ],
)
def test_only_a_steady_course_to_the_limit_counts(values, days):
    points = [(day * DAY, value) for day, value in enumerate(values)]
    assert seconds_until(points, 100, points[-1][0]) == (days and days * DAY)
