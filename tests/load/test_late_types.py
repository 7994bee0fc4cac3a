"""A value far down a file changes a type that its first rows suggested."""

from itertools import count

import pytest

from ladle.read import file
from ladle.report import Phase
from tests.support import killing
from tests.support.databases import Listener

ROWS = 20_000


def numbers(**odd):
    """CSV text whose `n` is a number, but in the rows that are named as in `r15=word`."""
    return "id,n\n" + "".join(f"{id_},{odd.get(f'r{id_}', id_)}\n" for id_ in range(ROWS))


def lines_reported(watcher, phase):
    return [progress.line for progress in watcher.seen if progress.phase is phase]


def test_the_rows_that_were_staged_are_not_surveyed(sqlite):
    sqlite.load(numbers(r15000="many"), batch_size=10_000, watcher=(watcher := Listener()))
    assert min(lines_reported(watcher, Phase.SURVEYING)) > 10_000
    assert sqlite.column("select n from t where id in (1, 15000) order by id") == ["1", "many"]


def test_values_that_change_a_type_only_together_do_so_across_the_gap(sqlite):
    text = numbers(r5000=10**18 + 1, r15000="1e300")
    sqlite.load(text, batch_size=10_000)
    sqlite.load(text, table="at_once")
    assert sqlite.sql("select * from t order by id") == sqlite.sql("select * from at_once order by id")


def test_a_look_at_the_end_spares_a_large_file_its_first_writing(sqlite, monkeypatch):
    monkeypatch.setattr(file, "_LARGE_BYTES", 100_000)
    sqlite.load(numbers(r19990="many"), batch_size=10_000, watcher=(watcher := Listener()))
    assert (lines := lines_reported(watcher, Phase.WRITING)) == sorted(lines)
    assert sqlite.column("select n from t where id in (1, 19990) order by id") == ["1", "many"]


@pytest.mark.parametrize("note", ["a,b\n" * 20_000, "1,x,y\n" * 20_000], ids=["ragged", "like records"])
def test_a_look_that_starts_inside_a_field_changes_no_type(sqlite, monkeypatch, note):
    monkeypatch.setattr(file, "_LARGE_BYTES", 100_000)
    sqlite.load(
        "id,n,note\n" + "".join(f"{n},{n},a\n" for n in range(ROWS)) + f'{ROWS},1,"x. {note}"\n', batch_size=10_000
    )
    assert sqlite.sql("select count(*), max(n) from t") == [(ROWS + 1, ROWS - 1)]


def test_each_row_lands_once_through_a_kill_at_any_step(sqlite):
    path = sqlite.file(numbers(r15000="many"))
    for step in count(1, 9):
        was_killed = killing.was_killed(sqlite, [path], step, table=f"t{step}", batch_size=60_000)
        sqlite.load_files(path, table=f"t{step}", batch_size=60_000)
        assert sqlite.sql(f"select count(distinct id), count(*), min(n) from t{step}") == [(ROWS, ROWS, "0")], step
        if not was_killed:
            break
    assert step > 20
