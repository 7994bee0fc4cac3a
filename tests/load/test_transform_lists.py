"""A row transform that gives several rows for a record."""

import io
import json
from itertools import count

import pytest

from ladle.cli.summary import accounting
from ladle.errors import Refused
from ladle.load import admin
from ladle.read import row_transform, transform
from tests.support.databases import numbered
from tests.support.killing import was_killed

TABLE = "create table t (id bigint, n bigint, qty bigint check (qty < 100), primary key (id, n))"


def items(order):
    return [{"id": order["id"], "n": n, "qty": qty} for n, qty in enumerate(order["items"], 1)]


def orders(*lists):
    return "".join(json.dumps({"id": id_, "items": items}) + "\n" for id_, items in enumerate(lists, 1))


def exported(db):
    admin.export_rejects(db.url, out := io.StringIO())
    return out.getvalue()


def quantities(db):
    return db.column("select qty from t order by id, n")


def test_the_counts_add_up_and_each_row_has_the_line_of_its_record(db):
    summary = db.load(orders([5, 6, 7], [], None, [8]), "in.jsonl", transform=items, line_column="line")
    assert db.sql("select id, qty, line from t order by qty") == [(1, 5, 1), (1, 6, 1), (1, 7, 1), (4, 8, 4)]
    assert accounting(summary.counts) == (
        "4 records read, and the transform made 2 extra rows of them: 4 written, 1 rejected, 1 skipped."
    )


def test_a_generator_may_yield_one_dict_again_and_its_exception_rejects_the_whole_record(sqlite):
    def letters(row):
        for letter in row["name"]:
            assert letter != "!"
            row["letter"] = letter
            yield row

    sqlite.load("id,name\n1,ab\n2,c!\n", transform=letters)
    assert sqlite.sql("select id, letter from t") == [(1, "a"), (1, "b")]
    assert [(line, raw) for line, _, raw in sqlite.rejects()] == [(3, "2,c!")]


@pytest.mark.parametrize("options", [{}, {"atomic": True}, {"mode": "upsert", "key": "id,n"}])
def test_a_bad_row_is_rejected_alone_and_its_export_adds_only_that_row(db, options):
    db.sql(TABLE)
    summary = db.load(orders([1, "x", 3, 400], [5]), "in.jsonl", transform=items, **options)
    assert (summary.read, summary.extra_rows, summary.written, summary.rejected) == (2, 3, 3, 2)
    assert sorted((line, reason[:10]) for line, reason, _ in db.rejects()) == [(1, "row 2 of 4"), (1, "row 4 of 4")]
    half = db.load(exported(db).replace('"x"', "2"), "fix.jsonl", transform=items, **options)
    assert (half.read, half.written, half.rejected, quantities(db)) == (2, 1, 1, [1, 2, 3, 5])
    db.load(exported(db).replace("400]", "4]"), "fix2.jsonl", transform=items, **options)
    assert (quantities(db), exported(db)) == ([1, 2, 3, 4, 5], "")


def test_a_fix_that_moves_the_rejected_row_is_rejected_again(sqlite):
    sqlite.sql("create table t (id bigint, n bigint, qty bigint)")
    sqlite.load(orders([1, "x", 3]), "in.jsonl", transform=items)
    sqlite.load(exported(sqlite).replace('"x", ', ""), "fix.jsonl", transform=items)
    assert quantities(sqlite) == [1, 3]
    assert "row 2 of the 3 that the transform gave, but it now gives 2 rows" in sqlite.rejects()[-1][1]


def test_a_record_of_an_export_can_itself_give_a_bad_row(sqlite):
    def split(row):
        return [{"id": row["id"], "n": n, "qty": qty} for n, qty in enumerate(row["items"].split())]

    sqlite.sql("create table t (id bigint, n bigint, qty bigint)")
    sqlite.load("id,items\n1,\n2,9\n", transform=split)
    fixed = exported(sqlite).replace(",1,\n", ",1,1 x 3\n")
    sqlite.load(fixed, "fix.csv", transform=split)
    sqlite.load(fixed + "\n", "again.csv", transform=split)
    sqlite.load(exported(sqlite).replace(" x ", " 2 "), "fix2.csv", transform=split)
    assert quantities(sqlite) == [1, 2, 3, 9]


def test_a_record_that_gives_too_much_is_rejected(sqlite, monkeypatch):
    def grow(row):
        return {"1": ({"n": n} for n in count()), "2": [{"n": 1, "text": "x" * 5000}] * 9, "3": [{"n": 3}]}[row["id"]]

    monkeypatch.setattr(row_transform, "MAX_ROWS_PER_RECORD", 1000)
    sqlite.load(numbered(1, 4), transform=grow, max_record="40kB")
    assert sqlite.column("select n from t") == [3]
    too_many, too_large = (reason for _, reason, _ in sqlite.rejects())
    assert ("1,000 rows" in too_many, "40 kB" in too_large) == (True, True)


@pytest.mark.parametrize("name", ["in.csv", "in.jsonl"])
def test_chunks_shrink_where_records_give_many_rows_and_grow_again(sqlite, monkeypatch, name):
    def grow(row):
        return [{"id": row["id"], "pad": "x" * 100}] * (200 if int(row["id"]) < 100 else 1)

    sizes, run = [], row_transform.RowTransform.run
    monkeypatch.setattr(transform, "_CHUNKS_IN_MEMORY", 2000)
    monkeypatch.setattr(row_transform.RowTransform, "run", lambda self: sizes.append(made := run(self)) or made)
    text = numbered(6000) if name == "in.csv" else "".join(f'{{"id": {id_}}}\n' for id_ in range(6000))
    assert sqlite.load(text, name, transform=grow).read == 6000
    assert sqlite.sql("select count(*), count(distinct id) from t") == [(100 * 200 + 5900, 6000)]
    assert max(made.rows.nbytes for made in sizes) < 200_000
    assert max(len(made.rows) - made.extra_rows for made in sizes) > 200


def test_a_file_that_overlaps_an_earlier_one_is_still_noticed(sqlite):
    def twice(row):
        return [{**row, "half": half} for half in "ab"]

    sqlite.load(numbered(200), transform=twice)
    with pytest.raises(Refused):
        sqlite.load(numbered(100, 300), "next.csv", transform=twice)


@pytest.mark.parametrize("options", [{}, {"mode": "upsert", "key": "id,n"}])
def test_each_row_lands_once_across_kills(sqlite, options):
    sqlite.sql(TABLE)
    path = sqlite.file(orders(*[[1, 2, 300], []] * 6), "in.jsonl")
    options |= {"transform": f"{__file__}:items", "batch_size": 200}
    for kill_at in count(20, 7):
        if not was_killed(sqlite, [path], kill_at, **options):
            break
    assert kill_at > 20
    assert (quantities(sqlite), len(sqlite.rejects())) == ([1, 2] * 6, 6)
    assert sqlite.sql("select written, rejected, skipped, extra_rows from _ladle_loads") == [(12, 6, 6, 12)]
