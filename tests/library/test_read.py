"""`ladle.read`: its batches, their types, and its cursor."""

import gzip
import json
import shutil
import threading
from datetime import date
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ladle
from ladle.read import reading


def write(name, ids, ending="\n"):
    Path(name).write_text("id,name\n" + "\n".join(f"{id_},n{id_}" for id_ in ids) + ending)
    return name


def ids_of(batches):
    return [row["id"] for batch in batches for row in batch.rows]


def first_cursor(source, **options):
    return next(ladle.read(source, batch_size=10, **options)).cursor


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(reading, "_MAX_CHUNK_BYTES", 300)


def test_rows_and_arrow_have_real_types():
    Path("a.csv").write_text("id,zip,amount,day,paid\n1,00501,19.95,31/01/2024,true\n2,10001,,01/02/2024,false\n")
    [batch] = ladle.read("a.csv")
    assert batch.arrow.schema.types == [pa.int64(), pa.string(), pa.decimal128(38, 2), pa.date32(), pa.bool_()]
    assert batch.rows == batch.arrow.to_pylist()
    assert batch.rows[0] == {
        "id": 1,
        "zip": "00501",
        "amount": Decimal("19.95"),
        "day": date(2024, 1, 31),
        "paid": True,
    }
    assert (len(batch), batch.source) == (2, str(Path("a.csv").absolute()))


@pytest.mark.parametrize(
    ("usual", "last", "kind"),
    [
        ("1", "n/k", pa.string()),
        ("1", "0.125", pa.decimal128(38, 3)),
        ("", "0.5", pa.decimal128(38, 1)),
        ("1.5", "0.00001", pa.decimal128(38, 5)),
        ("1.5", f"{'9' * 30}.{'1' * 20}", pa.decimal256(76, 20)),
        ("1.5", f"0.{'1' * 50}", pa.string()),
    ],
)
def test_the_last_row_has_a_say_in_the_first_batch(usual, last, kind):
    Path("a.csv").write_text("id,value\n" + f"{'1' * 15},{usual}\n" * 60_000 + f"2,{last}\n")
    options = {"batch_size": 25_000, "memory": "115MB"}
    first, *later = ladle.read("a.csv", **options)
    resumed = list(ladle.read("a.csv", after=first.cursor, **options))
    assert {batch.arrow["value"].type for batch in (first, *later, *resumed)} == {kind}
    assert resumed[-1].arrow["value"][-1].as_py() == (last if kind == pa.string() else Decimal(last))


def test_stated_spellings_give_decimals_too():
    Path("a.csv").write_text('price,share,day\n"$1,250.50",12.5%,31.01.24\n')
    [batch] = ladle.read("a.csv", type={"price": "decimal:money", "share": "decimal:percent", "day": "date:%d.%m.%y"})
    assert batch.arrow.schema.types == [pa.decimal128(38, 2), pa.decimal128(38, 3), pa.date32()]
    assert batch.rows == [{"price": Decimal("1250.50"), "share": Decimal("0.125"), "day": date(2024, 1, 31)}]


def test_a_key_of_the_last_record_is_in_every_batch():
    Path("a.jsonl").write_text('{"id": 1}\n{"id": 2, "tags": [0.1]}\n')
    first, second = ladle.read("a.jsonl", batch_size=1)
    assert first.rows + second.rows == [{"id": 1, "tags": None}, {"id": 2, "tags": [Decimal("0.1")]}]
    assert first.arrow.schema == second.arrow.schema == pa.schema({"id": pa.int64(), "tags": pa.json_()})


def in_each_format(suffix, rows):
    path = Path(f"a.{suffix}")
    if suffix == "csv.gz":
        path.write_bytes(gzip.compress(Path(write("plain.csv", [row["id"] for row in rows])).read_bytes()))
    elif suffix == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=17)
    elif suffix == "xlsx":
        book = openpyxl.Workbook()
        for cells in (rows[0], *map(dict.values, rows)):
            book.active.append(list(cells))
        book.save(path)
    else:
        path.write_text(json.dumps(rows) if suffix == "json" else "\n".join(map(json.dumps, rows)))
    return path


@pytest.mark.parametrize("suffix", ["csv.gz", "jsonl", "json", "parquet", "xlsx"])
def test_each_cursor_continues_with_the_next_row(suffix, small_chunks):
    path = in_each_format(suffix, [{"id": id_, "name": f"n{id_}"} for id_ in range(100)])
    batches = list(ladle.read(path, batch_size=15))
    assert list(map(len, batches)) == [15] * 6 + [10]
    for number, batch in enumerate(batches, 1):
        assert ids_of(ladle.read(path, after=batch.cursor)) == list(range(100))[15 * number :]


def by_kind(row):
    if row["kind"] == "raises":
        raise ValueError("no")
    return {"skipped": None, "twice": [row, row]}.get(row["kind"], row)


@settings(max_examples=25)
@given(
    st.lists(st.sampled_from(["good", "good", "malformed", "misfit", "raises", "skipped", "twice"]), max_size=40),
    st.sampled_from(["a.jsonl", "a.json"]),
    st.lists(st.tuples(st.integers(1, 9), st.integers(1, 600)), min_size=1, max_size=3),
)
def test_each_row_and_reject_comes_once_however_it_is_resumed(kinds, name, sizes):
    kinds = ["good", *kinds]
    records = [
        at if kind == "malformed" else {"id": f"x{at}" if kind == "misfit" else at, "kind": kind}
        for at, kind in enumerate(kinds)
    ]
    Path(name).write_text(json.dumps(records) if name == "a.json" else "\n".join(map(json.dumps, records)))
    ids, rejects, cursor = [], [], None
    with pytest.MonkeyPatch.context() as patch:
        for batch_size, chunk_bytes in [*sizes, *sizes, *sizes, (1000, 2**20)]:
            patch.setattr(reading, "_MAX_CHUNK_BYTES", chunk_bytes)
            batches = ladle.read(name, batch_size=batch_size, after=cursor, type={"id": "integer"}, transform=by_kind)
            if (batch := next(batches, None)) is not None:
                ids, rejects, cursor = ids + ids_of([batch]), rejects + batch.rejects, batch.cursor
    assert ids == [at for at, kind in enumerate(kinds) for _ in range({"good": 1, "twice": 2}.get(kind, 0))]
    bad = [record for record, kind in zip(records, kinds, strict=True) if kind in ("malformed", "misfit", "raises")]
    assert sorted(reject.raw for reject in rejects) == sorted(map(json.dumps, bad))


def test_a_reject_comes_with_the_rows_around_it():
    Path("a.csv").write_text("id,name\n1,a\n2,b\n3,c\n4,d,e\n5,f\n")
    assert [[(each.line, each.raw) for each in batch.rejects] for batch in ladle.read("a.csv", batch_size=2)] == [
        [],
        [(5, "4,d,e")],
    ]


def test_too_many_rejects_stop_it_until_the_limit_is_raised(small_chunks):
    write("a.csv", [*range(100), *(f"x{id_}" for id_ in range(5)), 100])
    batches = []
    with pytest.raises(ladle.BadFile, match="max_rejects"):
        batches.extend(ladle.read("a.csv", batch_size=10, type={"id": "integer"}, max_rejects=2))
    batches += ladle.read("a.csv", after=batches[-1].cursor, type={"id": "integer"})
    assert (ids_of(batches), sum(len(batch.rejects) for batch in batches)) == (list(range(101)), 5)


def test_a_bad_file_gives_no_batch():
    Path("a.csv").write_bytes(Path(write("a.csv", range(50_000))).read_bytes() + b"1,\xe9\n")
    with pytest.raises(ladle.BadFile, match=r'^a\.csv, line 50002.*encoding="cp1252"'):
        next(ladle.read("a.csv"))


def test_a_resume_does_not_read_the_earlier_records(small_chunks):
    seen = []

    def noting(row):
        seen.append(int(row["id"]))
        return row

    cursor, _ = (each.cursor for each in ladle.read(write("a.csv", range(1000)), batch_size=900, transform=noting))
    seen.clear()
    assert ids_of(ladle.read("a.csv", after=cursor, transform=noting)) == list(range(900, 1000))
    assert min(seen) > 800
    assert len(cursor) < 400


@pytest.mark.parametrize("ending", ["\n", "", "\n\n"])
def test_a_cursor_holds_for_a_copy_and_for_a_file_that_has_grown(ending):
    first, *_, last = (batch.cursor for batch in ladle.read(write("a.csv", range(30), ending), batch_size=10))
    assert ids_of(ladle.read(shutil.copy("a.csv", "b.csv"), after=first)) == list(range(10, 30))
    write("a.csv", range(40))
    assert ids_of(ladle.read("a.csv", after=first)) == list(range(10, 40))
    assert ids_of(ladle.read("a.csv", after=last)) == list(range(30, 40))


@pytest.mark.parametrize("ids", [range(500, 600), range(50), [*range(99), 98], [1, *range(1, 200)]])
def test_a_cursor_is_refused_for_other_content(ids, small_chunks):
    cursor = first_cursor(write("a.csv", range(100)))
    with pytest.raises(ladle.Refused, match=r"not from a\.csv"):
        next(ladle.read(write("a.csv", ids), after=cursor))


def test_a_cursor_is_refused_for_other_options():
    with pytest.raises(ladle.Refused, match="other options"):
        next(ladle.read("a.csv", after=first_cursor(write("a.csv", range(100))), exclude=["name"]))


def test_a_folder_has_one_schema_and_may_gain_later_files():
    Path("in").mkdir()
    write("in/2.csv", range(15))
    Path("in/10.csv").write_text("id,price\n15,0.5\n")
    batches = list(ladle.read("in", batch_size=10))
    assert [(len(batch), batch.arrow.schema.names) for batch in batches] == [
        (size, ["id", "name", "price"]) for size in (10, 5, 1)
    ]
    write("in/11.csv", [16])
    assert ids_of(ladle.read("in", after=batches[0].cursor)) == list(range(10, 17))
    write("in/1.csv", [-1])
    with pytest.raises(ladle.Refused):
        next(ladle.read("in", after=batches[0].cursor))


def test_a_table_continues_at_its_key_while_it_changes(db):
    db.sql("create table t (id integer primary key, price numeric)", "create table u (id integer primary key)")
    db.sql("insert into t values " + ", ".join(f"({id_}, 1.5)" for id_ in range(30)))
    cursor = first_cursor(db.url, from_table="t")
    db.sql("delete from t where id < 5", "insert into t values (30, 0.125)")
    [batch] = ladle.read(db.url, from_table="t", after=cursor)
    assert (ids_of([batch]), batch.arrow["price"][-1].as_py()) == (list(range(10, 31)), 0.125)
    assert not list(ladle.read(db.url, from_table="t", after=batch.cursor))
    with pytest.raises(ladle.Refused):
        next(ladle.read(db.url, from_table="u", after=cursor))


def test_rows_that_do_not_fit_come_in_smaller_batches():
    Path("a.csv").write_text("id,text\n" + "".join(f"{id_},{'x' * 100_000}\n" for id_ in range(200)))
    sizes = list(map(len, ladle.read("a.csv", memory="120MB")))
    assert (sum(sizes), len(sizes)) == (200, 2)


def test_leaving_early_leaves_nothing_behind(ladle_home):
    before = threading.active_count(), pa.default_memory_pool().backend_name
    for _ in ladle.read(write("a.csv", range(50_000))):
        break
    assert (threading.active_count(), pa.default_memory_pool().backend_name) == before
    assert not list(ladle_home.iterdir())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"batch_size": "1MB"}, "a number of rows"),
        ({"batch_size": 0}, "a number of rows"),
        ({"after": 500}, "a batch's cursor"),
        ({"after": "1.abc.def"}, "no whole cursor"),
        ({"mode": "replace"}, "mode is for ladle.load"),
        ({"seperator": ";"}, "Did you mean separator"),
    ],
)
def test_a_wrong_argument_is_refused_at_the_call(arguments, words):
    with pytest.raises(ladle.UsageError, match=words):
        ladle.read("a.csv", **arguments)


def test_a_cursor_that_is_cut_short_is_refused():
    with pytest.raises(ladle.UsageError, match="no whole cursor"):
        ladle.read("a.csv", after=first_cursor(write("a.csv", range(20)))[:-2])
