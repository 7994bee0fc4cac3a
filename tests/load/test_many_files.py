import pytest

from ladle.errors import BadFile, Refused, Stopped, UsageError
from tests.support.databases import Listener, numbered


def outcomes(summary):
    return [file.outcome for file in summary.files]


def test_all_files_decide_a_new_tables_types(db):
    db.file("id,zip\n1,48210\n", "in/a.csv")
    db.file("ZIP;id;extra\n00501;2;x\n", "in/b.csv")
    db.load_files(db.folder / "in", file_column="file", line_column="line", load_column="load")
    assert db.sql("select id, zip, extra, line from t order by id") == [(1, "48210", None, 2), (2, "00501", "x", 2)]
    assert db.sql("select file, load from t order by 1") == db.sql("select source, id from _ladle_loads order by 1")


@pytest.mark.parametrize("exists", [False, True])
def test_one_bad_file_keeps_the_others_results(db, exists):
    if exists:
        db.sql("create table t (id bigint, name text)")
    files = [numbered(2), numbered(2, 4).encode() + b"4,\xe9\n", numbered(2), numbered(100, 200), numbered(5, 6)]
    for number, content in enumerate(files):
        db.file(content, f"in/{number}.csv")
    summary = db.load_files(db.folder / "in", max_file=500)
    assert outcomes(summary) == ["loaded", "failed", "already loaded", "skipped", "loaded"]
    assert ("--encoding" in summary.files[1].reason, "--max-file" in summary.files[3].reason) == (True, True)
    assert db.ids() == [0, 1, 5]
    db.file(numbered(2, 5), "in/1.csv")
    assert db.load_files(db.folder / "in", max_file=500).written == 3


@pytest.mark.parametrize("options", [{"mode": "replace"}, {"atomic": True}])
def test_one_bad_file_stops_a_load_that_is_all_or_nothing(db, options):
    db.load(numbered(1))
    db.file(numbered(5, 6), "in/a.csv")
    db.file(b"id,name\n4,\xe9\n", "in/b.csv")
    with pytest.raises(BadFile):
        db.load_files(db.folder / "in", **options)
    assert db.ids() == [0]


@pytest.mark.parametrize("options", [{"mode": "upsert", "key": "id"}, {}])
def test_a_staged_file_never_puts_null_in_place_of_a_kept_value_or_a_default(db, options):
    db.sql("create table t (id bigint primary key, name text default 'd')")
    db.file("id,name\n5,a\n", "in/a.csv")
    db.file("id\n9\n", "in/b.csv")
    with pytest.raises(BadFile, match=r"b\.csv .* the column name"):
        db.load_files(db.folder / "in", atomic=True, **options)
    db.load_files(db.folder / "in", missing_columns="allow", **options)
    assert db.column("select name from t order by id") == ["a", "d"]


def test_an_overlap_within_one_load_is_not_said_to_be_in_the_table(sqlite):
    sqlite.file(numbered(200), "in/a.csv")
    sqlite.file(numbered(100, 300), "in/b.csv")
    with pytest.raises(Refused, match=r"a\.csv, which comes before it in this load"):
        sqlite.load_files(sqlite.folder / "in", atomic=True)


def test_replace_takes_a_folder_as_one_input(db):
    db.file(numbered(2), "in/a.csv")
    db.file(numbered(2, 4), "in/b.csv")
    assert db.load_files(db.folder / "in", mode="replace").written == 4
    assert outcomes(db.load_files(db.folder / "in", mode="replace")) == ["already loaded"] * 2
    db.file(numbered(7, 8), "in/b.csv")
    db.load_files(db.folder / "in", mode="replace")
    assert db.ids() == [0, 1, 7]
    (db.folder / "in/b.csv").unlink()
    db.load_files(db.folder / "in", mode="replace")
    assert db.ids() == [0, 1]
    db.sql("delete from t")
    assert db.load_files(db.folder / "in", mode="replace").written == 2


def test_upsert_passes_over_listed_files_and_always_runs_named_ones(db):
    first = db.file("id,name\n1,a\n", "in/a.csv")
    db.file("id,name\n1,b\n", "in/b.csv")
    upsert = {"mode": "upsert", "key": "id"}
    db.load_files(db.folder / "in", **upsert)
    assert outcomes(db.load_files(db.folder / "in", **upsert)) == ["already loaded"] * 2
    assert db.column("select name from t") == ["b"]
    db.load_files(first, **upsert)
    assert db.column("select name from t") == ["a"]


def test_a_staged_tail_is_loaded_whole_once_its_first_part_is_gone(db):
    first = db.file(numbered(130), "in/a.csv")
    db.file(numbered(400), "in/b.csv")
    with pytest.raises(Stopped):
        db.load_files(db.folder / "in", watcher=Listener(stop_at=150), batch_size=500)
    first.unlink()
    db.load_files(db.folder / "in")
    assert db.ids() == list(range(400))


def test_an_upsert_that_another_has_overtaken_starts_over(db):
    db.sql("create table t (id bigint primary key, name text)")
    upsert, old = {"mode": "upsert", "key": "id"}, db.file(numbered(300, name="old"), "old.csv")
    with pytest.raises(Stopped):
        db.load_files(old, watcher=Listener(stop_at=20), batch_size=500, **upsert)
    db.load(numbered(300, name="new"), **upsert)
    db.load_files(old, **upsert)
    assert db.column("select distinct name from t") == ["old"]


def test_the_table_is_named_for_the_file_or_the_folder(sqlite):
    path = sqlite.file(numbered(1), "orders/Day 1.csv")
    assert [sqlite.load_files(source, table=None).table for source in (path, path.parent)] == ["Day 1", "orders"]
    with pytest.raises(UsageError, match="--table"):
        sqlite.load_files(path.parent / "*.csv", table=None)
    with pytest.raises(UsageError, match="only placeholder"):
        sqlite.load_files(path.parent, table="{file}")
