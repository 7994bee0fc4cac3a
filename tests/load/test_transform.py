import copy
from datetime import date, datetime, time
from decimal import Decimal
from types import MappingProxyType, SimpleNamespace
from zoneinfo import ZoneInfo

import openpyxl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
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


def seen_by_a_transform(path, **options):
    seen = {}
    for _ in ladle.read(path, transform=lambda row: seen.setdefault(row["id"], row), **options):
        pass
    return [row.get("v") for row in seen.values()]


def with_types(values):
    return [(type(value), value) for value in values]


JSON_VALUES = {
    "7": 7, '"7"': "7", "1.50": Decimal("1.50"), '"n/a"': "n/a", '""': "", "true": True, '"true"': "true", "null": None,
    '"null"': "null", '{"a":0.5}': {"a": 0.5}, '"[1]"': "[1]", "[1]": [1], '"2024-01-31"': "2024-01-31", "": None,
}  # fmt: skip


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sampled_from(list(JSON_VALUES)), min_size=1, max_size=5), st.sampled_from([1, 700]))
def test_a_json_value_comes_as_what_it_is_whatever_its_column_holds(tmp_path_factory, texts, times):
    texts = texts * times
    path = tmp_path_factory.mktemp("mixed") / "in.jsonl"
    members = (text and f',"v":{text}' for text in texts)
    path.write_text("".join(f'{{"id":{at}{member}}}\n' for at, member in enumerate(members)))
    assert with_types(seen_by_a_transform(path)) == with_types(map(JSON_VALUES.get, texts))


@pytest.mark.parametrize(
    "cells",
    [[7, "007", Decimal("1.5"), None], [7, "null", "2024-01-31"], [datetime(2024, 1, 31, 10), "soon", True]],
    ids=["codes", "words", "dates"],
)
def test_a_cell_comes_as_what_it_is_whatever_its_column_holds(tmp_path, cells):
    book = openpyxl.Workbook()
    for row in [("id", "v"), *enumerate(cells)]:
        book.active.append(row)
    book.save(path := tmp_path / "in.xlsx")
    assert with_types(seen_by_a_transform(path)) == with_types(cells)


def test_a_transform_that_takes_the_words_out_leaves_a_column_of_numbers(sqlite):
    def double(row):
        return {"n": None if row["n"] == "none" else row["n"] * 2}

    sqlite.load('{"n": 7}\n{"n": "none"}\n', "in.jsonl", transform=double)
    assert sqlite.column("select n from t") == [14, None]


LONG_FRACTIONS = ["0.12345678901234567891", "0.123456789012345678912", "-122.419415500000007", "1e999", "2E-400"]


def rebuilt(row):
    return {"o": {**row["o"], "a": tuple(row["o"]["a"])}} if isinstance(row["o"], dict) else row


@pytest.mark.parametrize("other", ['{"a":[0.5]}', '{"a":[NaN]}', '"none"', "NaN"])
@pytest.mark.parametrize(
    "transform",
    [lambda row: row, copy.deepcopy, rebuilt],
    ids=["same", "copied", "rebuilt"],
)
def test_long_fractions_inside_json_keep_their_digits(sqlite, transform, other):
    nested = '{"a":[' + ",".join(LONG_FRACTIONS) + '],"é\\"":{"b":null,"c":"1.00000000000000000001","d":1.5}}'
    sqlite.load(f'{{"o":{nested}}}\n{{"o":{other}}}\n', "in.jsonl", transform=transform)
    assert sqlite.sql("select o from t")[0] == (nested,)


def test_a_long_fraction_is_a_plain_float_that_keeps_its_digits_until_it_is_changed(sqlite):
    def unnest(row):
        x = row["o"]["x"]
        return {"kept": x, "changed": {1: x + 0.0}, "kind": type(x).__name__}

    [batch] = ladle.read(sqlite.file('{"o": {"x": 0.123456789012345678}}\n', "in.jsonl"), transform=unnest)
    kept, rounded = Decimal("0.123456789012345678"), Decimal("0.12345678901234568")
    assert batch.rows == [{"kept": kept, "changed": {"1": rounded}, "kind": "float"}]


def test_a_mapping_inside_an_object_stays_an_object(sqlite):
    sqlite.load(numbered(1), transform=lambda row: {"o": [MappingProxyType({"a": 1})]})
    assert sqlite.sql("select o from t") == [('[{"a":1}]',)]


def test_a_batch_transform_may_give_an_infinite_date_but_no_other_beyond_the_calendar(postgres):
    def days(count):
        return lambda batch: pa.table({"day": pa.array([count] * len(batch), pa.date32())})

    with pytest.raises(ladle.UsageError, match=r"column day .* 30,000 years"):
        postgres.load(numbered(1), batch_transform=days(2**30))
    postgres.load(numbered(1), batch_transform=days(2**31 - 1))
    assert postgres.sql("select day::text from t") == [("infinity",)]


def test_a_column_of_floats_stays_one_while_the_transform_gives_floats(tmp_path):
    def types(transform):
        [batch] = ladle.read(tmp_path / "in.parquet", transform=transform)
        return batch.arrow.schema.types, str([row["x"] for row in batch.rows])

    pq.write_table(pa.table({"x": [1.5, float("nan"), None]}), tmp_path / "in.parquet")
    assert types(lambda row: {"x": row["x"] and row["x"] * 2}) == ([pa.float64()], "[3.0, nan, None]")
    assert types(lambda row: {"x": 1}) == ([pa.int64()], "[1, 1, 1]")


def test_floats_keep_their_text_when_a_word_comes_late_in_their_column(tmp_path):
    pq.write_table(pa.table({"x": [1.0, None, 1e16] * 5000 + [7.0]}), tmp_path / "in.parquet")
    batches = ladle.read(tmp_path / "in.parquet", transform=lambda row: {"x": "seven" if row["x"] == 7 else row["x"]})
    assert [row["x"] for batch in batches for row in batch.rows] == ["1.0", None, "1e+16"] * 5000 + ["seven"]


def test_a_number_that_is_moved_into_an_object_stays_a_number(sqlite):
    records = '{"n": 2}\n{"n": 2.50}\n{"n": 0.12345678901234567891}\n'
    sqlite.load(records, "in.jsonl", transform=lambda row: {"o": {"n": [row["n"], Decimal("NaN")]}})
    assert sqlite.column("select o from t") == [f'{{"n":[{n},"NaN"]}}' for n in ("2", "2.50", "0.12345678901234567891")]


def circular():
    values = []
    values.append(values)
    return values


@pytest.mark.parametrize("fraction", ["0.5", LONG_FRACTIONS[0]])
@pytest.mark.parametrize("value", [{(1, 2): 3}, {date(2024, 1, 31): 1}, circular()], ids=["tuple", "date", "circular"])
def test_a_value_that_json_cannot_hold_is_named(sqlite, value, fraction):
    with pytest.raises(ladle.UsageError, match="gave odd a value that JSON cannot hold"):
        sqlite.load(f'{{"o": [{fraction}]}}\n', "in.jsonl", transform=lambda row: {"odd": value})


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
