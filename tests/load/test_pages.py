"""`ladle.Pages`: a paged API as a source."""

from datetime import date
from decimal import Decimal
from itertools import repeat

import pytest

import ladle
from ladle import BadFile, Oversize, Pages, Refused, Stopped, UsageError
from ladle.load.run import load
from ladle.options import Options
from ladle.report import Outcome
from tests.support import killing
from tests.support.databases import Listener


class Api:
    """Has `count` pages of ten rows. Unless it `ends`, an empty page repeats the last cursor."""

    def __init__(self, count, ends=False, fails_at=None):
        self.count, self.ends, self.fails_at, self.asked = count, ends, fails_at, []

    def __call__(self, cursor):
        self.asked.append(cursor)
        for page in range(cursor["page"] if cursor else 0, self.count):
            if page == self.fails_at:
                raise TimeoutError
            is_last = self.ends and page == self.count - 1
            yield [{"id": id_} for id_ in range(10 * page, 10 * page + 10)], None if is_last else {"page": page + 1}
        while True:
            yield [], {"page": self.count}


def run(db, api, watcher=None, **options):
    return load(Pages("crm", api), db.url, Options.parse({"table": "t", **options}), watcher or Listener())


def test_a_rerun_starts_from_the_last_cursor_after_a_failure_and_a_success(db, ladle_home):
    with pytest.raises(TimeoutError):
        run(db, Api(5, fails_at=3))
    run(db, api := Api(5))
    assert run(db, api).files[0].outcome is Outcome.ALREADY_LOADED
    api.count = 7
    assert run(db, api).counts.written == 20
    assert api.asked == [{"page": 3}, {"page": 5}, {"page": 5}]
    assert db.ids() == list(range(70))
    assert not list((ladle_home / "pages").iterdir())


def test_an_ended_feed_is_appended_only_again_and_starts_over_in_other_modes(db):
    run(db, api := Api(2, ends=True))
    with pytest.raises(Refused, match="--again"):
        run(db, api)
    run(db, api, again=True)
    assert len(db.ids()) == 40
    for api.count in (3, 4):
        run(db, api, mode="replace")
    assert (api.asked, db.ids()) == ([None] * 4, list(range(40)))


@pytest.mark.parametrize("has_table", [False, True])
def test_a_load_continues_within_a_page_without_its_spool(sqlite, ladle_home, has_table):
    if has_table:
        sqlite.sql("create table t (id integer)")
    with pytest.raises(Stopped):
        run(sqlite, Api(5), Listener(13), batch_size=60)
    for path in (ladle_home / "pages").iterdir():
        path.unlink()
    run(sqlite, api := Api(5))
    assert (api.asked, sqlite.ids()) == ([{"page": 1} if has_table else None], list(range(50)))


def test_a_kill_at_any_statement_leaves_each_row_once(sqlite):
    for count in (2, 4):
        step = 1
        while killing.call(sqlite, Pages("crm", Api(count)), sqlite.url, table="t", kill_at=step).killed:
            step += 3
        assert sqlite.ids() == list(range(10 * count))


def test_later_pages_count_for_the_types_also_after_a_failure(sqlite):
    def pages(cursor):
        if cursor is None:
            yield [{"n": 1, "day": date(2024, 1, 31), "data": b"\0"}], "second"
            raise TimeoutError
        yield [], "third"
        yield [{"n": Decimal("1.5"), "zip": "00501"}], None

    with pytest.raises(TimeoutError):
        ladle.load(Pages("crm", pages), sqlite.url, table="t")
    ladle.load(Pages("crm", pages), sqlite.url, table="t")
    assert sqlite.sql("select * from t") == [(1, "2024-01-31", b"\0", None), (1.5, None, None, "00501")]
    assert sqlite.column("select type from pragma_table_info('t')") == ["REAL", "DATE", "BLOB", "TEXT"]


def test_the_cursor_of_empty_pages_is_stored(sqlite):
    run(sqlite, Api(1))
    run(sqlite, lambda cursor: [([], {"page": 3})])
    run(sqlite, Api(4))
    assert sqlite.ids() == [*range(10), *range(30, 40)]


@pytest.mark.parametrize(
    ("pages", "error", "words"),
    [
        ([([{"id": 1}], 1), ([{"id": 2}], 1)], Refused, "had given before"),
        ([([{"id": 1}], page % 3) for page in range(20)], Refused, "had given before"),
        ([([{"id": 1}], None), ([], None), ([{"id": 2}], None)], Refused, "other rows follow"),
        ((([], page) for page in range(10**9)), Refused, "empty pages in a row"),
        ([(({"id": "x" * 1000} for _ in iter(int, 1)), 1)], BadFile, "max_page"),
        ([([{"id": 1}], date.min)], UsageError, "JSON cannot hold"),
        ([[{"id": 1}, {"id": 2}]], UsageError, "yield a pair"),
        (None, UsageError, "yield a pair"),
    ],
)
def test_a_faulty_feed_loads_nothing_and_leaves_nothing_behind(sqlite, pages, error, words):
    with pytest.raises(error, match=words):
        ladle.load(Pages("crm", lambda cursor: pages, max_page="1MB"), sqlite.url, table="t")
    run(sqlite, Api(1))
    assert sqlite.ids() == list(range(10))


def test_max_file_limits_what_all_runs_have_fetched_and_a_higher_one_continues(sqlite):
    api = Api(20)
    for _ in range(3):
        with pytest.raises(Oversize, match="max-file"):
            run(sqlite, api, max_file=1000)
    run(sqlite, api)
    assert sqlite.ids() == list(range(200))


def test_a_single_page_loads_from_a_loop_that_would_start_over(sqlite):
    ladle.load(Pages("crm", lambda cursor: repeat(([{"id": 1}], None))), sqlite.url, table="t")
    assert sqlite.ids() == [1]


def test_a_function_that_ignores_its_cursor_is_refused_on_the_second_run(sqlite):
    def pages(cursor):
        return (([{"id": page, "fetched": next(clock)}], page + 1) for page in range(7))

    clock = iter(range(100))
    ladle.load(Pages("crm", pages), sqlite.url, table="t")
    with pytest.raises(Refused, match="had given before"):
        ladle.load(Pages("crm", pages), sqlite.url, table="t")
    assert sqlite.ids() == list(range(7))


def test_a_replace_refuses_a_feed_that_never_ends(sqlite):
    with pytest.raises(Refused, match="may not be whole"):
        run(sqlite, Api(1), mode="replace")


def test_a_rebuilt_table_is_not_checked_by_fetching_the_feed_again(postgres):
    run(postgres, api := Api(1))
    postgres.sql("vacuum full t")
    api.count = 2
    with pytest.raises(Refused, match="--drained"):
        run(postgres, api)
    run(postgres, api, drained=True)
    assert (api.asked.count(None), postgres.ids()) == (1, list(range(20)))
