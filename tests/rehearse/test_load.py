"""`ladle rehearse SOURCE DEST` and `ladle rehearse FLOW`, with the real engine."""

import socket
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

import ladle
from ladle.flows.flow import Flow
from ladle.rehearse import rehearsal
from ladle.rehearse.subjects import Load
from ladle.rehearse.verdict import Curve, Trial
from ladle.units import MB
from tests.support.databases import numbered


def test_a_load_is_flat_survives_its_kills_and_leaves_the_database_alone(rehearse, orders):
    with closing(sqlite3.connect("shop.db")) as connection:
        connection.execute("create table orders (id integer primary key, email text unique, note text)")
    before = Path("shop.db").read_bytes()
    ran = rehearse("--json", orders, "shop.db", "--batch-size", "256kB")
    assert (ran.status, ran.report["flat"], ran.report["notes"]) == (0, True, [])
    assert [(kill["rows"], kill["fault"]) for kill in ran.report["kills"]] == [(100, None), (1000, None)]
    assert 0 < ran.report["kills"][1]["killed_at"] < 1000
    assert (Path("shop.db").read_bytes(), sorted(map(str, Path().iterdir()))) == (before, ["orders.csv", "shop.db"])


def test_a_flow_with_a_hoarding_transform_grows_and_does_nothing_else(rehearse, orders, postgres_url, monkeypatch):
    monkeypatch.setenv("DATABASE", postgres_url)
    Path("tidy.py").write_text("seen = []\ndef tidy(row):\n    seen.append(row['note'] * 20)\n    return row\n")
    with socket.create_server(("127.0.0.1", 0)) as alerts, psycopg.connect(postgres_url, autocommit=True) as database:
        Path("ladle.toml").write_text(f"""
            [flows.nightly]
            source = "*.csv"
            destination = "${{DATABASE}}"
            table = "orders"
            mode = "upsert"
            key = "email"
            transform = "tidy.py:tidy"
            after_sql = "create table done ()"
            move_to = "done"
            alert = "json://127.0.0.1:{alerts.getsockname()[1]}"
            """)
        database.execute("create table orders (n serial, id bigint, email text unique, note text)")
        ran = rehearse("--json", "nightly")
        assert (ran.status, ran.report["flat"]) == (1, False)
        assert [kill["rows"] for kill in ran.report["kills"]] == [100, 1000]
        tables = "select relname from pg_stat_user_tables union all select last_value::text from pg_sequences"
        assert database.execute(tables).fetchall() == [("orders",), (None,)]
        alerts.setblocking(False)
        with pytest.raises(BlockingIOError):
            alerts.accept()
    assert (Path(orders).exists(), Path("done").exists()) == (True, False)


def load_once(folder, file, dest="new.db", **options):
    """One size of a rehearsal, with its kill."""
    flow = Flow(folder=str(folder), destination=dest, options=options)
    load = Load(flow, None if flow.has_sink else "orders", 10, folder)
    assert load.run(folder / file, 10, file_rows=98).finished
    return load


def test_counts_that_differ_after_the_kill_are_a_fault(tmp_path, orders):
    (tmp_path / "tidy.py").write_text(
        "import os\nlater = os.path.exists('ran')\nopen('ran', 'w')\n"
        "def tidy(row):\n    return None if later and row['id'] == '7' else row\n"
    )
    [kill] = load_once(tmp_path, orders, transform="tidy.py:tidy").kills
    assert "1 skipped, 99 in the table; without the kill, 100 written" in kill.fault


def test_limits_that_the_larger_file_would_pass_are_told(tmp_path, orders):
    (tmp_path / orders).write_text((tmp_path / orders).read_text().replace("\n5,", "\n5,6,").replace("\n7,", "\n7,8,"))
    notes = " ".join(load_once(tmp_path, orders, max_rejects=1, max_file="50kB").notes)
    assert "2 rejects would stop the load" in notes
    assert "--max-file is 50 kB" in notes


def test_a_load_that_cannot_work_says_why(rehearse, orders):
    Path("sales").mkdir()  # a folder gives the table its name
    Path(orders).rename(Path("sales", orders))
    with closing(sqlite3.connect("shop.db")) as connection:
        connection.execute("create table sales (id integer)")
    ran = rehearse("sales", "shop.db")
    assert (ran.status, ran.out) == (1, "")
    assert "--new-columns" in ran.err


def test_it_goes_by_the_day_order_that_the_table_remembers(db, tmp_path):
    (first := tmp_path / "sales-01.csv").write_text("id,day\n1,31/01/2024\n")
    (tmp_path / "sales-02.csv").write_text("id,day\n" + "".join(f"{n},01/02/2024\n" for n in range(2, 100)))
    ladle.load(first, db.url, table="orders")
    assert load_once(tmp_path, "sales-02.csv", db.url).kills[0].rows == 98
    other = (tmp_path / "sales-02.csv").rename(tmp_path / "refunds.csv")
    with pytest.raises(ladle.BadFile, match="day or the month"):
        ladle.load(other, db.url, table="orders")
    load = Load(Flow(folder=str(tmp_path), destination=db.url), "orders", 10, tmp_path)
    assert "day or the month" in load.run(other, 1, file_rows=98).failure


@pytest.mark.parametrize("dest", ["new.db", "new.parquet", "new.jsonl.gz", "sink.py:Out"])
def test_the_kill_falls_inside_the_load(tmp_path, dest):
    (tmp_path / "sink.py").write_text("import ladle\nclass Out(ladle.Sink):\n    concurrency = 3\n")
    (tmp_path / "orders.csv").write_text(numbered(8000))
    [kill] = load_once(tmp_path, "orders.csv", dest).kills
    assert (2000 < kill.killed_at < 6000, kill.rows, kill.fault) == (True, 8000, None)
    assert not (tmp_path / dest).exists()


def test_a_load_of_one_row_is_not_said_to_have_been_killed(tmp_path):
    (tmp_path / "one.csv").write_text("id\n1\n")
    load = Load(Flow(folder=str(tmp_path), destination="new.db"), "one", 10, tmp_path)
    assert load.run(tmp_path / "one.csv", 1, file_rows=1).finished
    assert not load.kills
    assert "could not be killed" in load.notes[0]


def test_a_file_in_a_tar_archive_grows_and_keeps_its_partition(tmp_path, orders, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Curve, "next_times", lambda self: None)
    Path("sales/day=7").mkdir(parents=True)
    with tarfile.open("sales/day=7/part.tar.gz", "w:gz") as archive:
        archive.add(orders)
    with closing(sqlite3.connect("shop.db")) as connection:
        connection.execute("create table orders (id int check (id > 10), email text, note text, day int not null)")
    flow = Flow(source=["sales/**"], destination="shop.db", options={"table": "{name}"})
    report = rehearsal.rehearse(rehearsal.Plan(flow, times=2), print)
    assert [(kill.rows, kill.fault) for kill in report.kills] == [(90, None), (190, None)]


@pytest.mark.parametrize(("dest", "option"), [("sink.py:Out", {"table": "t"}), ("new.parquet", {"widen": True})])
def test_an_option_that_the_destination_does_not_take_is_wrong_usage(tmp_path, dest, option):
    (orders := tmp_path / "orders.csv").write_text(numbered(3))
    with pytest.raises(ladle.UsageError, match="Leave out"):
        rehearsal.rehearse(rehearsal.Plan(Flow(source=[str(orders)], destination=dest, options=option)), print)


def test_a_table_as_the_source_is_told_what_to_do(rehearse):
    ran = rehearse("shop.db", "copy.db", "--from-table", "orders")
    assert (ran.status, "first load the table into a .parquet file" in ran.err) == (2, True)


def test_a_file_of_tiny_rows_is_tried_at_a_million_rows(tmp_path, monkeypatch):
    sizes = []
    monkeypatch.setattr(rehearsal.Sample, "write", lambda self, times, path: sizes.append(times) or path.touch())
    monkeypatch.setattr(Load, "run", lambda self, file, times, rows: Trial(times, 100 * MB))
    (tmp_path / "two.csv").write_text("id,v\n1,2\n3,4,5\n")
    flow = Flow(source=[str(tmp_path / "two.csv")], destination=str(tmp_path / "new.db"))
    assert rehearsal.rehearse(rehearsal.Plan(flow), print).flat
    assert sizes == [1, 10, 2**20]
