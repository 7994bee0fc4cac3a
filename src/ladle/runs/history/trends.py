"""The figures of a flow's runs over time."""

from typing import NamedTuple

from ladle.runs.history.database import History

MAX_TREND_RUNS = 2000


class Trend(NamedTuple):
    """One run of a flow that loaded a file, or skipped one for its size."""

    run: str
    at: float
    size: int | None
    """Of its largest file. The first release did not keep this for a run that loaded several."""
    seconds: float | None
    """None, as is the memory, if it loaded nothing."""
    peak_memory: int | None


def trend_of(history: History, flow: str, since: float = 0) -> list[Trend]:
    """Return the flow's runs, oldest first, or the one with the largest file of each day if there are too many."""
    runs = "from runs where flow_name = ? and ended > ? and coalesce(largest_file, loaded_bytes) is not null"
    crowded = history.value(f"select count(*) from (select 1 {runs} limit ?) as few", flow, since, MAX_TREND_RUNS + 1)
    period = "cast(ended / 86400 as integer)" if crowded > MAX_TREND_RUNS else "seq"
    attempts = "from attempts where run = ranked.id and ranked.loaded_bytes is not null"
    rows = history.rows(
        f"""select id, ended, largest_file,
                (select sum(ended - started) {attempts}) as seconds,
                (select max(peak_memory) {attempts}) as peak_memory
            from (select id, ended, largest_file, loaded_bytes,
                    row_number() over (partition by {period} order by coalesce(largest_file, 0) desc) as place
                  {runs}) as ranked
            where place = 1 order by ended desc limit ?""",
        *(flow, since, MAX_TREND_RUNS),
    )
    return [Trend(*row.values()) for row in reversed(rows)]


def latest_row_counts(history: History, flow: str, since: float, limit: int) -> list[tuple[str, int]]:
    """Return the latest runs that loaded a file, newest first, each with the records of its smallest load."""
    sql = "select id, fewest_rows from runs where flow_name = ? and ended > ? and fewest_rows is not null"
    rows = history.rows(f"{sql} order by ended desc limit ?", flow, since, limit)
    return [(row["id"], row["fewest_rows"]) for row in rows]
