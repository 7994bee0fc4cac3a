import pytest

from ladle.report import Counts, Phase, Progress
from ladle.runs.supervisor.heartbeat import Series
from tests.support.databases import Listener, numbered


@pytest.mark.parametrize("files", [1, 3])
@pytest.mark.parametrize("has_table", [False, True])
def test_the_share_covers_all_files_and_phases(sqlite, files, has_table):
    if has_table:
        sqlite.sql("create table t (id integer, name text)")
    paths = [sqlite.file(numbered(1000 * number, 1000 * number + 999), f"{number}.csv") for number in range(files)]
    sqlite.load_files(*paths, watcher=(watcher := Listener()), batch_size="1kB")
    shares = [each.share for each in watcher.seen if each.share is not None]
    assert shares == sorted(shares) and shares[-1] == pytest.approx(1)
    assert all(each.share < 0.9 for each in watcher.seen if each.phase is Phase.SURVEYING)
    writing = [each for each in watcher.seen if each.phase is Phase.WRITING]
    assert all(each.staged == (0 if has_table else each.counts.written) for each in writing)
    assert (watcher.seen[-1].counts.written, watcher.seen[-1].staged) == (999 * files, 0)


def test_the_rate_has_no_spike_at_a_resume_or_a_kill():
    series = Series(0, 1)
    series.add_progress(Progress(Phase.COMPARING, "a", Counts(), 0, 0, None))
    for rows, now in ((1_000_000, 0.5), (1_000_100, 1), (1_000_200, 2), (1_000_220, 2.001)):
        series.add_progress(Progress(Phase.WRITING, "a", Counts(rows), 0, 0, None))
        series.sample(now, force=now > 2)
    assert [round(sample.rows_per_second) for sample in series.samples] == [100, 120]


@pytest.mark.parametrize("has_table", [False, True])
def test_the_rate_counts_the_rows_of_small_files(sqlite, has_table):
    if has_table:
        sqlite.sql("create table t (id integer, name text)")
    paths = [sqlite.file(numbered(10 * number, 10 * number + 10), f"{number}.csv") for number in range(30)]
    sqlite.load_files(*paths, watcher=(watcher := Listener()))
    for earlier_rows in (0, 200):
        series = Series(0, 1, earlier_rows)
        for progress in watcher.seen:
            series.add_progress(progress)
        series.sample(1)
        assert series.samples[0].rows_per_second == 300 - earlier_rows
