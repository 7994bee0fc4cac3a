from datetime import date, datetime, time
from decimal import Decimal
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ladle
from ladle.errors import BadFile, Refused, Stopped, TooManyRejects, UsageError
from ladle.formats.base import Records
from ladle.read import python_rows
from ladle.read.row_transform import Limits
from ladle.read.transform import Transform
from tests.support.databases import Listener, numbered


def test_a_row_is_changed_skipped_or_rejected_and_typed_afterwards(db):
    def tidy(row):
        return None if row["id"] == "2" else {"id": row["id"], "price": row["price"].strip("$").replace(",", "")}

    summary = db.load('id,price\n1,"$1,200"\n2,$5\n3,\n4,$7\n', transform=tidy, line_column="line")
    assert (summary.read, summary.written, summary.rejected, summary.skipped) == (4, 2, 1, 1)
    assert db.sql("select * from t order by id") == [(1, 1200, 2), (4, 7, 5)]
    [(line, reason, raw)] = db.rejects()
    assert (line, raw) == (4, "3,")
    assert "AttributeError" in reason
    assert "no attribute 'strip'" in reason


def test_python_values_keep_their_types(postgres):
    values = {"n": 1, "d": Decimal("0.10"), "b": True, "day": date(2024, 1, 31), "j": {"a": [1]}, "raw": b"\0"}
    postgres.load(numbered(1), transform=lambda row: values)
    assert postgres.sql("select * from t") == [tuple(values.values())]


@pytest.mark.parametrize(
    ("odd", "kind"), [("0E-10", Decimal), ("0E-30", Decimal), ("1E-7", Decimal), ("1E+2", Decimal), ("6.02E+23", float)]
)
def test_a_decimal_that_prints_with_an_exponent_stays_a_decimal_if_it_fits_one(sqlite, odd, kind):
    values = {"0": Decimal("1.5"), "1": Decimal(odd)}
    [batch] = ladle.read(sqlite.file(numbered(2)), transform=lambda row: {"d": values[row["id"]]})
    assert [(type(row["d"]), row["d"]) for row in batch.rows] == [(kind, kind(value)) for value in values.values()]


def test_other_formats_give_their_own_types(sqlite):
    seen = []
    sqlite.load(
        '{"n": 1, "d": 1.50, "s": "007", "o": {"a": true}}\n', "in.jsonl", transform=lambda row: seen.append(row) or row
    )
    assert seen[0] == {"n": 1, "d": Decimal("1.50"), "s": "007", "o": {"a": True}}
    assert sqlite.sql("select * from t") == [(1, 1.5, "007", '{"a":true}')]


@pytest.mark.parametrize(
    ("value", "kind", "expected"),
    [
        (1, pa.date32(), date(1970, 1, 2)),
        (3_000_000, pa.date32(), "10183-09-21"),
        (1000, pa.timestamp("ns"), datetime(1970, 1, 1, microsecond=1)),
        (1001, pa.timestamp("ns"), "1970-01-01 00:00:00.000001001"),
        (5, pa.timestamp("ms", "Europe/Berlin"), datetime(1970, 1, 1, 1, 0, 0, 5000, ZoneInfo("Europe/Berlin"))),
        (253402300799, pa.timestamp("s", "+02:00"), "9999-12-31 23:59:59Z"),
        (1000, pa.time64("ns"), time(microsecond=1)),
        (1001, pa.time64("ns"), "00:00:00.000001001"),
        (0.1, pa.float32(), 0.1),
    ],
)
def test_a_typed_value_comes_unchanged_or_else_as_text(value, kind, expected):
    [given] = python_rows.slices(pa.record_batch({"at": pa.array([value, None], kind)}))
    assert repr(given.values["at"]) == repr([expected, None])


def test_a_column_that_a_late_row_adds_is_kept(db):
    db.load(numbered(60), batch_size=200, transform=lambda row: {**row, "late": 5} if row["id"] == "59" else row)
    assert db.sql("select count(*), sum(late) from t") == [(60, 5)]


def test_a_transform_that_always_fails_says_why(db):
    with pytest.raises(BadFile, match=r"line 2: the transform raised KeyError.*nmae"):
        db.load(numbered(3), transform=lambda row: row["nmae"])
    with pytest.raises(TooManyRejects, match="KeyError"):
        db.load(numbered(30), transform=lambda row: row["nmae"], max_rejects=5)
    with pytest.raises(UsageError, match="list of dicts or None"):
        db.load(numbered(3), transform=lambda row: [row, 7])


def test_a_batch_transform_may_filter_and_its_rejects_keep_their_lines(db):
    def odd_ones(batch):
        ids = batch["id"].cast(pa.int64())
        return batch.set_column(0, "id", ids).filter(pc.equal(pc.bit_wise_and(ids, 1), 1))

    db.sql("create table t (id bigint check (id <> 5), name text)")
    summary = db.load(numbered(8) + "x,a\n9,a\n", batch_transform=odd_ones)
    assert (db.ids(), summary.skipped) == ([1, 3, 7, 9], 4)
    assert [(line, raw) for line, _, raw in db.rejects()] == [(7, "5,a"), (10, "x,a")]


@pytest.mark.parametrize("exists", [False, True])
def test_a_mended_transform_never_mixes_silently(db, exists):
    def load(name, **options):
        code = db.file(f"def tidy(row):\n    return {{**row, 'name': '{name}'}}\n", "tidy.py")
        return db.load(numbered(300), transform=f"{code}:tidy", batch_size=500, **options)

    if exists:
        db.sql("create table t (id bigint, name text)")
    with pytest.raises(Stopped):
        load("old", watcher=Listener(stop_at=50))
    kept = len(db.ids() or ())
    if exists:
        with pytest.raises(Refused, match=r"transform changed.*--resume-changed"):
            load("new")
    load("new", resume_changed=exists)
    assert db.column("select name from t order by id") == ["old"] * kept + ["new"] * (300 - kept)


@pytest.mark.parametrize(
    ("code", "name", "message"),
    [
        ("", "t.py", "FILE.py:FUNCTION"),
        ("", "no.py:f", "Cannot read"),
        ("", "t.py:f", "no function f"),
        ("1/0", "t.py:f", "Zero"),
    ],
)
def test_a_transform_that_cannot_be_had_is_named(sqlite, code, name, message):
    sqlite.file(code, "t.py")
    with pytest.raises(UsageError, match=message):
        sqlite.load(numbered(1), transform=f"{sqlite.folder}/{name}")


EDITS = {
    "keep": lambda row: row,
    "skip": lambda row: None,
    "fail": lambda row: row["missing"],
    "change": lambda row: row | {"name": "changed"},
    "add": lambda row: row | {"extra": "new"},
    "remove": lambda row: {"id": row["id"]},
}


@settings(max_examples=200)
@given(st.lists(st.sampled_from(["keep"] * 10 + list(EDITS)), max_size=12), st.integers(1, 4))
def test_rows_come_back_the_same_however_a_batch_is_sliced(edits, slice_rows):
    rows = [{"id": str(number), "name": None if number % 3 else "a"} for number in range(len(edits))]
    batch = pa.RecordBatch.from_pylist(rows, pa.schema([("id", pa.string()), ("name", pa.string())]))
    transform = Transform(lambda row: EDITS[edits[int(row["id"])]](row), "", False, Limits(100, 2**20, 2**20))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(python_rows, "_CELLS_AT_A_TIME", 0)
        patch.setattr(python_rows, "_MIN_ROWS", slice_rows)
        result = transform.apply(Records(batch, SimpleNamespace(line=int, raw=str)))
    kept = [number for number, edit in enumerate(edits) if edit not in ("skip", "fail")]
    expected = [EDITS[edits[number]](rows[number]) for number in kept]
    gaps = dict.fromkeys(name for row in expected for name in row)
    assert result.rows.to_pylist() == [gaps | row for row in expected]
    assert list(map(result.locations.line, range(len(kept)))) == kept
    assert [reject.line for reject in result.rejects] == [at for at, edit in enumerate(edits) if edit == "fail"]
    assert result.skipped == edits.count("skip")
