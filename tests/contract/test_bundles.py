"""Small files share batches and commits, and still end as each would alone."""

import gzip
import random
from itertools import count

import pytest

from ladle.errors import LadleError
from tests.support import killing
from tests.support.databases import numbered

ALONE = {"batch_size": "20MB"}
"""With a batch size, each file has commits of its own."""
TABLE = "(id bigint primary key, name varchar(20) check (name <> 'bad'), day date, amount decimal(12, 3))"
MODES = {
    "create": (False, {}),
    "create by key": (False, {"mode": "upsert", "key": "id"}),
    "append": (True, {}),
    "atomic": (True, {"atomic": True}),
    "replace": (True, {"mode": "replace", "allow_rejects": True}),
    "add-missing": (True, {"mode": "add-missing", "key": "id"}),
    "upsert": (True, {"mode": "upsert", "key": "id"}),
}
ODDITIES = ("misfit", "wide", "refused", "copy", "longer", "overlap", "unended", "empty", "packed", "dmy", "comma")


def odd_file(chance, first_id, earlier, oddity):
    """Return the text of a file that is odd in that way."""
    rows = [
        [f"{first_id + n}", f"n{chance.randrange(10**6)}", "2024-01-02", "1.5"] for n in range(chance.randrange(2, 130))
    ]
    some = chance.choice(rows[1:])
    match oddity:
        case "misfit":
            some[3] = "much"
        case "wide":
            some.append("more")
        case "refused":
            some[1] = "bad"
        case "dmy":
            some[2] = chance.choice(["13/01/2024", "02/01/2024"])
        case "comma":
            some[3] = chance.choice(['"1,5"', "1.250"])
        case "empty":
            rows = []
    lines = "".join(",".join(row) + "\n" for row in rows)
    if earlier and oddity in ("copy", "longer", "overlap"):
        header, *old = chance.choice(earlier).splitlines(keepends=True)
        old = [line.rstrip("\n") + "\n" for line in old]
        return header + {"copy": "".join(old), "longer": "".join(old) + lines, "overlap": "".join(old[::-1])}[oddity]
    return "id,name,day,amount\n" + (lines.rstrip("\n") if oddity == "unended" else lines)


def outcome(db, table, options):
    try:
        summary = db.load_files(db.folder / "in", table=table, **options)
    except LadleError as error:
        return type(error)
    rejects = db.sql(f"select source, line, raw from _ladle_rejects where target like '%{table}'")
    rows = db.sql(f"select * from {table} order by 1, 2")
    # Which of two files with one key counts as its insert depends on where a batch ends.
    counts = [(file.outcome, file.counts.written, file.counts.rejected, file.counts.skipped) for file in summary.files]
    return counts, sorted(rejects), rows


@pytest.mark.parametrize("mode", MODES)
def test_a_folder_ends_as_if_each_file_came_alone(db, mode, request):
    chance, texts = random.Random(request.node.name), []
    exists, options = MODES[mode]
    for table in ("alone", "bundled") if exists else ():
        db.sql(f"create table {table} {TABLE}", f"insert into {table} (id) values (-1)")
    for _night in range(2):
        for _ in range(14):
            oddity = chance.choice(ODDITIES) if chance.random() < 0.3 else None
            texts.append(text := odd_file(chance, 1000 * len(texts), texts, oddity))
            name = f"in/part{len(texts):03}.csv"
            db.file(gzip.compress(text.encode()), f"{name}.gz") if oddity == "packed" else db.file(text, name)
        assert outcome(db, "bundled", options) == outcome(db, "alone", options | ALONE)


@pytest.mark.parametrize("mode", ["create", "append", "replace", "upsert"])
def test_after_a_kill_at_any_step_each_row_lands_once(db, mode):
    exists, options = MODES[mode]
    for number in range(11):
        db.file(numbered(10 * number, 10 * number + 10) + "too,many,fields\n" * (number in (3, 9)), f"in/{number}.csv")
    db.load("id\n1\n", "other.csv", table="other")
    for step in count(1, 3):
        if exists:
            db.sql(f"create table t{step} (id bigint{' primary key' * (mode == 'upsert')}, name text)")
        was_killed = killing.was_killed(db, [db.folder / "in"], step, table=f"t{step}", **options)
        db.load_files(db.folder / "in", table=f"t{step}", **options)
        assert db.column(f"select id from t{step} order by id") == list(range(110)), step
        assert db.column(f"select line from _ladle_rejects where target like '%t{step}'") == [12, 12], step
        if not was_killed:
            break
    assert step > 4


@pytest.mark.parametrize("mode", ["create", "append", "replace", "upsert"])
def test_statements_do_not_grow_with_the_files(postgres, monkeypatch, mode):
    exists, options = MODES[mode]
    if exists:
        postgres.sql("create table t (id bigint primary key, name text)")
    for number in range(300):
        postgres.file(numbered(10 * number, 10 * number + 10), f"in/{number}.csv")
    steps = count()
    killing.before_each_step(steps.__next__, postgres.url, patch=monkeypatch.setattr)
    assert postgres.load_files(postgres.folder / "in", **options).written == 3000
    assert next(steps) < 100


def test_a_copy_in_other_spellings_is_refused_beside_its_original(sqlite):
    sqlite.sql("create table t (id bigint, amount decimal(12, 2))", "insert into t values (-1, 0)")
    sqlite.file("id,amount\n" + "".join(f"{n},{n}.50\n" for n in range(40)), "in/a.csv")
    sqlite.file("id,amount\n" + "".join(f"{n},{n}.5\n" for n in range(40)), "in/b.csv")
    assert [file.outcome for file in sqlite.load_files(sqlite.folder / "in").files] == ["loaded", "failed"]


def test_a_late_type_restages_the_files_before_it(sqlite):
    for number in range(30):
        sqlite.file(numbered(number, number + 1, name="007" if number == 25 else "+7"), f"in/{number}.csv")
    sqlite.load_files(sqlite.folder / "in")
    assert sqlite.column("select name from t order by id") == [*["+7"] * 25, "007", *["+7"] * 4]
