"""What a stopped run's loads hold, as every database tells it."""

import pytest

from ladle.errors import Stopped, TooManyRejects
from ladle.load import admin
from tests.support.databases import Listener, numbered


def test_a_stopped_runs_rows_are_counted_and_only_its_loads_are_given_up(db):
    with pytest.raises(Stopped):
        db.load_files(db.file(numbered(3000)), watcher=Listener(stop_at=500), run="aa", batch_size="2kB")
    left = admin.left_by(db.url, "t", "aa")
    assert (left.visible, left.staged) == (0, left.unfinished[0].counts.written) and left.staged >= 500
    assert admin.abandon(db.url, left.unfinished[0].target, run="bb") == []
    assert len(admin.abandon(db.url, left.unfinished[0].target, run="aa")) == 1
    assert admin.left_by(db.url, "t", "aa") == (0, 0, [])


def test_the_sample_of_too_many_rejects_gives_way_to_the_whole_records(db):
    records = ["x,short", "y," + "é" * 3000, "z,short"]
    path, typed = db.file("\n".join(["id,name", "1,a", *records, ""])), {"id": "integer"}
    with pytest.raises(TooManyRejects):
        db.load_files(path, run="aa", type=typed, max_rejects=2)
    [(source, excess)] = admin.excess_rejects(db.url, "t", "aa", None)
    assert (source, excess.at_least, [reject.line for reject in excess.rejects]) == (str(path), 3, [3, 4, 5])
    db.load_files(path, run="bb", type=typed)
    assert admin.excess_rejects(db.url, "t", "aa", None) == []
    for run, expected in (("aa", records), ("bb", records), ("cc", [])):
        assert [reject.raw for reject in admin.whole_rejects(db.url, "t", run, 0, None)] == expected
