"""What becomes of a file that has been seen before."""

import gzip
import os

import pytest

from ladle.errors import BadFile, Refused, SourceError, Stopped
from ladle.load.admin import abandon
from tests.support.databases import Listener, numbered


def unfinished(db, text, exists=True, **options):
    """Leaves a load stopped near the start of the file, and gives the number of rows that are visible."""
    if exists:
        db.sql("create table t (id bigint, name text)")
    with pytest.raises(Stopped):
        db.load(text, watcher=Listener(stop_at=120), batch_size=1000, **options)
    return len(db.ids() or ())


def outcome(summary):
    return summary.files[0].outcome


def test_a_repeat_does_nothing_under_any_name_or_packing(db):
    db.load(numbered(3))
    for content, name in [
        (numbered(3), "in.csv"),
        (numbered(3), "b.csv"),
        (gzip.compress(numbered(3).encode()), "c.gz"),
    ]:
        summary = db.load(content, name)
        assert (outcome(summary), summary.read) == ("already loaded", 0)
    assert db.ids() == [0, 1, 2]
    assert db.load(numbered(3), again=True).written == 3


def test_another_attempt_of_a_finished_run_reports_it_and_does_nothing(db):
    path = db.file(numbered(3))
    assert [db.load_files(path, again=True, run="r").written for _ in range(2)] == [3, 3]
    assert db.ids() == [0, 1, 2]


@pytest.mark.parametrize(("rows", "name"), [(2, "in.csv"), (100, "moved.csv"), (60_000, "in.csv")])
def test_a_grown_file_loads_its_tail(db, rows, name):
    db.load(numbered(rows))
    assert db.load(numbered(rows + 2) + "ragged\n", name).written == 2
    assert db.ids() == list(range(rows + 2))
    assert [line for line, *_ in db.rejects()] == [rows + 4]
    assert outcome(db.load(numbered(rows))) == "already loaded"


@pytest.mark.parametrize("rows", [2, 150])
@pytest.mark.parametrize(("end", "options"), [("\n\n", {}), ("that is all\n", {"skip_footer": 1})])
def test_a_file_grows_above_its_footer(db, rows, end, options):
    for count in (rows, rows + 2, rows + 2, rows + 3):
        db.load(numbered(count) + end, **options)
    assert db.ids() == list(range(rows + 3))


def test_a_short_file_that_is_only_saved_anew_is_not_loaded_twice(db):
    for text in (numbered(2), numbered(2).replace("\n", "\r\n"), numbered(2).strip()):
        db.load(text)
    assert db.ids() == [0, 1]


def test_another_array_of_the_same_document_is_another_load(sqlite):
    for key in "ab":
        sqlite.load('{"a": [{"id": 1}], "b": [{"id": 2}]}', f"{key}.json", json_key=key)
    assert sqlite.ids() == [1, 2]


def test_a_short_file_that_starts_like_another_is_no_tail_of_it(db):
    db.load(numbered(2))
    with pytest.raises(Refused, match="--identity name"):
        db.load(numbered(3), "other.csv")
    assert db.load(numbered(3), "other.csv", identity="name").written == 3


def test_a_last_record_with_no_line_break_may_be_followed_but_not_lengthened(db):
    db.load("id,name\n1,a")
    db.load("id,name\n1,a\n2,b")
    with pytest.raises(Refused, match="line 3"):
        db.load("id,name\n1,a\n2,bc\n")
    assert db.ids() == [1, 2]


@pytest.mark.parametrize("rows", [1, 99, 150])
@pytest.mark.parametrize(
    ("cut", "rest", "options"),
    [
        ('900,"a\n', '901,b"\n', {}),
        ('900,"a', '\n901,b"\n', {}),
        ('900,"a\r', '\n901,b"\r\n', {}),
        ('900,"a\n\n', '901,b"\n', {}),
        ('900,"a\n901,b\n', '902,c"\n', {}),
        ("900,a\\\n", "901,b\n", {"escape": "\\"}),
        ("900,a", "b\n", {}),
    ],
)
def test_the_rest_of_a_cut_record_is_no_row(sqlite, rows, cut, rest, options):
    sqlite.load(numbered(rows) + cut, **options)
    before = sqlite.ids()
    with pytest.raises(Refused, match="middle of a record"):
        sqlite.load(numbered(rows) + cut + rest + "903,d\n", **options)
    assert sqlite.ids() == before


def test_a_quote_that_stays_open_does_not_keep_a_file_from_growing(sqlite):
    text = numbered(2) + '9,"oops\n'
    for more in ("", "2,b", "\r", '\n3,"c\nd"\n', "4,e\n"):
        sqlite.load(text := text + more, last_line="whole")
    assert (sqlite.ids(), len(sqlite.rejects())) == ([0, 1, 2, 3, 4], 1)


def test_a_quote_that_closes_two_loads_later_is_noticed(sqlite):
    sqlite.load(text := numbered(2) + '2,"a\n')
    sqlite.load(text := text + "3,b\n")
    with pytest.raises(Refused, match="middle of a record"):
        sqlite.load(text + '4,c"\n')


def test_a_staged_load_starts_over_once_a_quote_in_its_written_part_closes(sqlite):
    text = numbered(2) + '2,"a\n' + numbered(3, 900).partition("\n")[2]
    unfinished(sqlite, text, exists=False)
    sqlite.load(text + '900,y,z"\n')  # a whole record here would show the quotes to be stray
    assert (sqlite.ids(), sqlite.rejects()) == ([0, 1, 2], [])


@pytest.mark.parametrize(("cut", "rest"), [("2,a\n", ""), ("2,", "a\n"), ('2,"a\n', '9,b"\n')])
def test_a_record_that_was_taken_for_the_footer_is_loaded_with_the_rest(sqlite, cut, rest):
    sqlite.load(numbered(2) + cut, skip_footer=1)
    sqlite.load(numbered(2) + cut + rest + "3,a\nthat is all\n", skip_footer=1)
    assert sqlite.ids() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "later",
    [numbered(300).replace("\n250,a", "\n250,b"), numbered(250), numbered(300).replace("\n", "\r\n")],
    ids=["corrected", "shortened", "saved anew"],
)
def test_another_version_of_an_export_is_refused(db, later):
    db.load(numbered(200))
    db.load(numbered(300))
    with pytest.raises(Refused, match=r"add-missing.*upsert"):
        db.load(later, "v2.csv")
    assert len(db.ids()) == 300


def test_an_emptied_table_needs_a_decision_and_a_dropped_one_does_not(db):
    db.load(numbered(2) + "ragged\n")
    db.sql("delete from t")
    with pytest.raises(Refused, match="--again"):
        db.load(numbered(2) + "ragged\n")
    db.sql("drop table t")
    assert db.load(numbered(2)).written == 2
    assert db.rejects() == []


def test_a_load_that_rejected_everything_runs_again_with_other_options(db):
    db.sql("create table t (id bigint, name text)")
    assert db.load("id,name\n-,a\n").rejected == 1
    assert db.load("id,name\n-,a\n", null_words="-").written == 1


@pytest.mark.parametrize("exists", [False, True])
def test_an_unfinished_load_resumes_when_moved_and_its_tail_mended(db, exists):
    unfinished(db, numbered(900) + "ragged\n", exists)
    summary = db.load(numbered(901), "moved.csv", watcher=(listener := Listener()))
    assert "Resuming" in listener.notices[0]
    assert (summary.written, summary.rejected, db.ids()) == (901, 0, list(range(901)))


def test_a_changed_file_starts_over_while_nothing_is_visible(db):
    unfinished(db, numbered(900), exists=False)
    db.load(numbered(900, name="b"))
    assert db.sql("select count(*), min(name) from t") == [(900, "b")]


def test_a_changed_file_is_refused_once_rows_are_in(db):
    rows = unfinished(db, numbered(900))
    with pytest.raises(Refused, match=rf"changed since .* {rows} rows.*add-missing.*abandon"):
        db.load(numbered(900, name="b"))
    [given_up] = abandon(db.url, "t")
    assert given_up.visible_rows == rows
    assert db.load(numbered(900, name="b")).written == 900


def test_again_resumes_an_unfinished_load(db):
    unfinished(db, numbered(900), again=True)
    db.load(numbered(900), again=True)
    assert db.ids() == list(range(900))


def test_an_unfinished_load_into_an_emptied_table_does_not_skip_its_first_rows(db):
    unfinished(db, numbered(900))
    db.sql("delete from t")
    with pytest.raises(Refused, match="--again"):
        db.load(numbered(900))
    db.load(numbered(900), again=True)
    assert db.ids() == list(range(900))


def test_abandoning_a_staged_load_leaves_nothing(db):
    unfinished(db, "id,name\nragged\n" + numbered(900).partition("\n")[2], exists=False)
    assert [checkpoint.visible_rows for checkpoint in abandon(db.url, "t")] == [0]
    assert (sorted(db.tables()), db.rejects()) == (["_ladle_loads", "_ladle_rejects"], [])


def test_a_table_that_someone_made_meanwhile_gets_the_whole_file(db):
    unfinished(db, numbered(900), exists=False)
    db.sql("create table t (id bigint, name text)")
    db.load(numbered(900))
    assert (db.ids(), len(db.tables())) == (list(range(900)), 3)


def test_changed_options_never_mix_silently(db):
    rows = unfinished(db, numbered(900))
    with pytest.raises(Refused, match="--resume-changed"):
        db.load(numbered(900), null_words="a")
    db.load(numbered(900), null_words="a", resume_changed=True, memory="300MB")
    assert db.sql("select count(*), count(name) from t") == [(900, rows)]


def test_changed_options_start_a_staged_load_over(db):
    unfinished(db, numbered(900), exists=False)
    db.load(numbered(900), null_words="a", type={"name": "text"})
    assert db.sql("select count(*), count(name) from t") == [(900, 0)]


@pytest.mark.parametrize("exists", [False, True])
def test_a_file_that_changes_under_the_load_stops_it(db, exists):
    if exists:
        db.sql("create table t (id bigint, name text)")
    path = db.file(numbered(900))

    class Meddler(Listener):
        def progress(self, progress):
            if progress.counts.written:
                os.utime(path, ns=(0, 0))

    with pytest.raises(SourceError, match="changed while"):
        db.load_files(path, watcher=Meddler(), batch_size=1000)
    assert db.load_files(path).written == 900
    assert db.ids() == list(range(900))


def test_a_damaged_file_touches_nothing(db):
    db.sql("create table t (id bigint, name text)")
    for table in ("t", "new"):
        with pytest.raises(BadFile):
            db.load(gzip.compress(numbered(60_000).encode())[:-4], "in.csv.gz", table=table, batch_size=100_000)
    assert (db.ids(), sorted(db.tables())) == ([], ["_ladle_loads", "_ladle_rejects", "t"])


def test_a_replaced_file_can_be_appended_again(db):
    db.load(numbered(2))
    db.load(numbered(5, 7), "b.csv", mode="replace")
    db.load(numbered(2))
    assert db.ids() == [0, 1, 5, 6]


def test_a_record_of_a_newer_ladle_is_refused(db):
    db.load(numbered(2))
    db.sql("update _ladle_loads set format = format + 1")
    with pytest.raises(Refused, match="Upgrade"):
        db.load(numbered(2))
