"""Parquet and JSON Lines files as destinations."""

import io
import itertools
import json
import multiprocessing
import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ladle
from ladle.destinations.file.jsonl import JsonLines
from ladle.destinations.file.parquet import Parquet
from ladle.load import admin
from ladle.load.inspect import inspect
from ladle.load.run import load
from ladle.options import Options
from ladle.report import Phase, Watcher
from ladle.sources.content import Content
from ladle.sources.finding import find_sources
from tests.destinations.file_support import load_until_killed, small_groups
from tests.support.databases import numbered

FORMS = ["out.parquet", "out.jsonl.gz"]


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, text):
    Path(name).write_text(text)
    return name


def run(sources, dest, watcher=None, **options):
    return load([sources] if isinstance(sources, str) else sources, dest, Options.parse(options), watcher or Watcher())


def rows_of(name):
    if name.endswith(".parquet"):
        return pq.read_table(name).to_pylist()
    with find_sources([name], Options()) as [source], Content(source, Options()).text() as text:
        return [json.loads(line, parse_float=Decimal) for line in text.read().splitlines()]


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def ids_of(name):
    return [row["id"] for row in rows_of(name)]


TYPED = (
    "n,price,ratio,ok,zip,day,at,zoned,more\n"
    '1,0.10,1.0e5,true,00501,2024-01-31,2024-01-31 10:00:00,2024-01-01T02:00:00+02:00,"{""a"":\n 1.10}"\n'
    f'2,-12345678901234567890.5{"0" * 30},nan,,"é ""\\\n",,,,\n'
)


def test_parquet_has_real_types():
    run(write("in.csv", TYPED), "out.parquet", type={"more": "json"})
    first, second = rows_of("out.parquet")
    assert list(first.values()) == [
        *(1, Decimal("0.1"), 1e5, True, "00501", date(2024, 1, 31), datetime(2024, 1, 31, 10)),
        *(datetime(2024, 1, 1, tzinfo=UTC), '{"a":\n 1.10}'),
    ]
    assert (second["price"], second["zip"]) == (Decimal("-12345678901234567890.5"), 'é "\\\n')
    types = [row[1] for row in duckdb.sql("describe from 'out.parquet'").fetchall()]
    assert types[:3] + types[-2:] == ["BIGINT", "DECIMAL(29,9)", "DOUBLE", "TIMESTAMP WITH TIME ZONE", "JSON"]


@pytest.mark.parametrize("name", ["out.jsonl", "OUT.NDJSON.GZ", "a.b.jsonl.zst", "out.jsonl.bz2", "out.jsonl.xz"])
def test_json_lines_keep_each_digit_and_have_a_record_on_each_line(name, monkeypatch):
    monkeypatch.setattr(JsonLines, "group_bytes", lambda self, memory: 1)
    run(write("in.csv", TYPED), name, type={"more": "json"}, batch_size=1)
    first, second = rows_of(name)
    assert [str(first[key]) for key in ("price", "ratio", "zip", "zoned")] == [
        *("0.10", "100000.0", "00501", "2024-01-01T00:00:00.000000Z")
    ]
    assert (first["more"], second["ratio"], second["zip"], second["day"]) == (
        {"a": Decimal("1.10")},
        "NaN",
        'é "\\\n',
        None,
    )


@pytest.mark.parametrize("groups", [14, 15, 130])
def test_the_footer_lists_any_number_of_row_groups(groups, monkeypatch):
    monkeypatch.setattr(Parquet, "group_bytes", lambda self, memory: 1)
    run(write("in.csv", numbered(groups)), "out.parquet", batch_size=1)
    assert (pq.read_metadata("out.parquet").num_row_groups, ids_of("out.parquet")) == (groups, list(range(groups)))
    assert duckdb.sql(f"select count(*) from 'out.parquet' where id >= {groups - 1}").fetchall() == [(1,)]


def test_a_row_group_stays_within_a_sixteenth_of_the_memory():
    run(write("in.csv", "id,text\n" + "".join(f"{n},{n:x<92}\n" for n in range(400_000))), "out.parquet")
    found = pq.read_metadata("out.parquet")
    largest = max(found.row_group(at).num_rows for at in range(found.num_row_groups)) * (8 + 4 + 92)
    assert Options().memory // 64 < largest <= Options().memory // 16


@pytest.mark.parametrize("batch_size", [50, None])
def test_small_files_and_batches_share_a_row_group(batch_size):
    names = [write(f"{n}.csv", numbered(n * 20, n * 20 + 20)) for n in range(5)]
    run(names, "out.parquet", batch_size=batch_size)
    assert (pq.read_metadata("out.parquet").num_row_groups, ids_of("out.parquet")) == (1, list(range(100)))


@pytest.mark.parametrize("name", [*FORMS, "out.jsonl.zst"])
def test_a_header_alone_gives_a_file_with_no_rows(name):
    run(write("in.csv", "id,name\n"), name)
    assert rows_of(name) == []


@pytest.mark.parametrize("name", FORMS)
def test_late_types_and_late_columns(name, monkeypatch):
    small_groups(monkeypatch.setattr)
    lines = [*({"id": n, "code": n} for n in range(300)), {"id": 300, "code": "x", "late": 1}]
    run(write("in.jsonl", "\n".join(map(json.dumps, lines))), name, batch_size=500)
    assert rows_of(name) == [{"late": None, **row, "code": str(row["code"])} for row in lines]
    run(["in.jsonl", write("more.csv", "id,code,other\n301,y,2\n")], name, mode="replace", missing_columns="allow")
    assert rows_of(name)[-1] == {"id": 301, "code": "y", "late": None, "other": 2}


@pytest.mark.parametrize("name", FORMS)
def test_the_same_command_again_does_nothing_and_any_other_is_refused(name):
    sources = [write("a.csv", numbered(10)), write("b.csv", numbered(10, 20))]
    run(sources, name)
    before = Path(name).stat()
    assert [file.outcome.name for file in run(sources, name).files] == ["ALREADY_LOADED"] * 2
    assert next(inspect("?.csv", name, Options(), Watcher())).would.startswith("do nothing")
    others = [("a.csv", {}), ([*sources, write("c.csv", numbered(20, 30))], {}), (sources, {"exclude": "name"})]
    for other, options in [*others, (sources, {"again": True})]:
        with pytest.raises(ladle.Refused, match="--mode replace"):
            run(other, name, **options)
    write("b.csv", numbered(10, 21))
    with pytest.raises(ladle.Refused, match="--mode replace"):
        run(sources, name)
    assert (Path(name).stat().st_ino, Path(name).stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    Path(name).unlink()
    run(sources, name)
    assert ids_of(name) == list(range(21))


def test_a_file_that_another_program_wrote_is_only_overwritten_on_request():
    source = write("in.csv", numbered(10))
    write("out.jsonl", "precious\n")
    with pytest.raises(ladle.Refused, match="--mode replace"):
        run(source, "out.jsonl")
    assert names_in(".") == ["in.csv", "out.jsonl"]
    Path("out.jsonl").chmod(0o600)
    Path("link.jsonl").symlink_to("out.jsonl")
    run(source, "link.jsonl", mode="replace")
    assert (ids_of("out.jsonl"), Path("out.jsonl").stat().st_mode & 0o777) == (list(range(10)), 0o600)
    run(source, "edited.jsonl")
    write("edited.jsonl", "precious\n")
    with pytest.raises(ladle.Refused, match="--mode replace"):
        run(source, "edited.jsonl")


def test_a_file_that_appears_during_the_load_is_not_overwritten():
    class Rival(Watcher):
        def progress(self, progress):
            if progress.phase is Phase.PUBLISHING:
                write("out.jsonl", "precious\n")

    with pytest.raises(ladle.Refused, match="--mode replace"):
        run(write("in.csv", numbered(10)), "out.jsonl", Rival())
    assert Path("out.jsonl").read_text() == "precious\n"
    Path("out.jsonl").unlink()
    run("in.csv", "out.jsonl")
    assert ids_of("out.jsonl") == list(range(10))


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize(
    ("text", "way"),
    [("id,name\n", "allow_empty"), (numbered(10), "allow_shrink"), (numbered(1500) + "x\n", "allow_rejects")],
)
def test_a_replace_has_the_guards_that_a_table_has(name, text, way):
    run(write("old.csv", numbered(1500)), name)
    with pytest.raises(ladle.Refused) as refusal:
        run(write("new.csv", text), name, mode="replace")
    assert ([each.name for each in refusal.value.ways], len(rows_of(name))) == ([way], 1500)
    assert run("new.csv", name, mode="replace", **{way: True}).written == len(rows_of(name))


@pytest.mark.parametrize("name", FORMS)
def test_rejects_are_kept_and_invalid_json_is_one(name):
    padding = "".join(f"{n},[{n}{' ' * 1000}]\n" for n in range(3, 3000))  # enough to be streamed
    run(write("in.csv", f"id,more\n0,[]\nragged\n1,{{oops\n2,\n{padding}"), name, type={"more": "json"})
    assert ids_of(name) == [0, *range(2, 3000)]
    assert sorted((reject.line, reject.raw) for reject in admin.rejects(name)) == [(3, "ragged"), (4, "1,{oops")]


@pytest.mark.parametrize("mode", ["append", "replace"])
def test_fixed_rejects_never_take_the_place_of_the_file(mode):
    run(write("in.csv", "id,name\n1,a\n2\n3,c\n"), "out.parquet")
    admin.export_rejects("out.parquet", exported := io.StringIO())
    with pytest.raises(ladle.Refused, match="holds only fixed rejects"):
        run(write("fixed.csv", exported.getvalue().rstrip() + ",b\n"), "out.parquet", mode=mode)
    run("fixed.csv", "more.parquet")
    assert (ids_of("out.parquet"), ids_of("more.parquet")) == ([1, 3], [2])


def test_one_bad_file_among_several_leaves_no_file():
    Path("b.csv").write_bytes(b"id,name\n1,\xff\n")
    with pytest.raises(ladle.BadFile, match=r"b\.csv"):
        run([write("a.csv", numbered(10)), "b.csv"], "out.parquet")
    with pytest.raises(ladle.Oversize):
        run(["a.csv", write("b.csv", numbered(10, 900))], "out.parquet", max_file="1kB")
    assert not Path("out.parquet").exists()


def test_the_file_is_never_taken_for_one_of_its_own_sources():
    pq.write_table(pa.table({"id": [1]}), "a.parquet")
    run("*.parquet", "all.parquet")
    with pytest.raises(ladle.UsageError, match="both a source and the destination"):
        run("*.parquet", "all.parquet", mode="replace")


@pytest.mark.parametrize(
    ("dest", "options", "said"),
    [
        ("out.csv", {}, r"\.parquet, or \.jsonl"),
        ("out.parquet.gz", {}, r"\.parquet, or \.jsonl"),
        ("out.parquet", {"mode": "upsert", "key": "id"}, "--mode replace"),
        ("out.parquet", {"mode": "replace", "within": "id"}, "Leave out --within"),
        ("folder.parquet", {"mode": "replace"}, "is a folder"),
    ],
)
def test_wrong_usage_is_named(dest, options, said):
    Path("folder.parquet").mkdir()
    with pytest.raises(ladle.UsageError, match=said):
        run(write("in.csv", numbered(3)), dest, **options)


def test_two_copies_at_once_write_it_once():
    source = write("in.csv", numbered(3000))
    with ThreadPoolExecutor() as pool:
        summaries = list(pool.map(lambda _: run(source, "out.parquet", batch_size=2000), range(2)))
    assert (sorted(summary.written for summary in summaries), ids_of("out.parquet")) == ([0, 3000], list(range(3000)))


@pytest.mark.parametrize(
    ("name", "options", "phase"),
    [("out.parquet", {}, Phase.WRITING), ("out.jsonl.gz", {"mode": "replace"}, Phase.PUBLISHING)],
)
def test_a_kill_at_any_step_leaves_the_old_file_or_the_whole_new_one(name, options, phase, tmp_path):
    sources = [str(tmp_path / write("a.csv", numbered(25))), str(tmp_path / write("b.csv", numbered(25, 30)))]
    whole, processes = list(range(30)), multiprocessing.get_context("forkserver")
    for step in itertools.count(1):
        dest = f"{step}-{name}"
        if options:
            run(write("old.csv", "id,name\n-1,old\n"), dest)
        arguments = sources, str(tmp_path / dest), {"batch_size": 120, **options}, phase, step
        (process := processes.Process(target=load_until_killed, args=arguments)).start()
        process.join()
        assert (ids_of(dest) if Path(dest).exists() else None) in (whole, [-1] if options else None)
        run(sources, dest, **options)
        assert (ids_of(dest), names_in(f".{dest}.ladle")) == (whole, ["ledger.db"])
        if process.exitcode != -signal.SIGKILL:
            break
    assert (process.exitcode, step > 15) == (0, True)


def test_a_stopped_load_continues_from_its_last_commit(monkeypatch):
    class Follower(Watcher):
        def __init__(self, stop_at):
            self.written, self.stop_at = [], stop_at

        def progress(self, progress):
            if progress.phase is Phase.WRITING:
                self.written.append(progress.counts.written)

        def should_stop(self):
            return max(self.written, default=0) > self.stop_at

    small_groups(monkeypatch.setattr)
    with pytest.raises(ladle.Stopped):
        run(write("in.csv", numbered(1000)), "out.parquet", Follower(500), batch_size=500)
    assert not Path("out.parquet").exists()
    run("in.csv", "out.parquet", second := Follower(1000))
    assert (500 < second.written[0] < 1000, ids_of("out.parquet")) == (True, list(range(1000)))


NARROW = {"a": pa.int8(), "b": pa.uint32(), "c": pa.float32(), "d": pa.decimal128(10, 2), "e": pa.decimal128(38, 30)}


def write_numbers(name, row, **types):
    schema = pa.schema(NARROW | types)
    pq.write_table(
        pa.table([pa.array([str(value)]).cast(kind) for value, kind in zip(row, schema.types, strict=True)], schema),
        name,
    )
    return name


def test_parquet_keeps_the_number_types_that_all_sources_declare():
    first = write_numbers("1.parquet", [-128, 2**32 - 1, 0.1, "1.50", "1e-30"])
    run(first, "one.parquet")
    assert pq.read_table("one.parquet") == pq.read_table(first)
    run([first, write_numbers("2.parquet", [300, 1, 2.5, "2", "1"], a=pa.int16())], "two.parquet")
    assert pq.read_schema("two.parquet") == pa.schema(NARROW | {"a": pa.int64()})
    run([first, write("3.csv", "a,b,c,d,e\n1,-1,1e300,0.125,2\n")], "three.parquet", exclude=["e"])
    assert [(row["b"], row["c"], row["d"]) for row in rows_of("three.parquet")] == [
        (2**32 - 1, 0.1, Decimal("1.5")),
        (-1, 1e300, Decimal("0.125")),
    ]


@pytest.mark.parametrize("rows", [0, 2])
def test_a_parquet_column_with_no_values_keeps_its_type(rows):
    types = [pa.bool_(), pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.binary(), pa.float64()]
    table = pa.table({"id": pa.arange(0, rows), **{str(kind): pa.nulls(rows, kind) for kind in types}})
    pq.write_table(table, "in.parquet")
    run("in.parquet", "out.parquet")
    assert pq.read_table("out.parquet") == table
