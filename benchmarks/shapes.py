"""The files that the benchmarks load, and the totals that a table holds once one is in it.

A file is a block of seeded random rows, repeated under rising ids, so 20 GB are written at the disk's speed.
"""

import datetime as dt
import itertools
import json
import math
import random
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import xlsxwriter

GIVEN = "Aiko Björn Cleo Dev Éloi Femi Greta Hugo Inès Jun Kofi Lena Mateo Nia Otto Renée".split()  # noqa: SIM905
FAMILY = "Ali Berg Chávez D'Arcy Eze Fischer Gupta Horvat Ito Jäger Khan Lind Moreau Núñez Rossi Sato".split()  # noqa: SIM905
WORDS = "ring the bell twice parcel for neighbour handle with care deliver after six receipt inside box".split()  # noqa: SIM905
COUNTRIES = ("AU", "CH", "CN", "DK", "IT", "KE", "MX", "NL", "NO", "PL")
NEW_YEAR = dt.datetime(2025, 1, 1)
PRIME = 1_000_003

# For each type: a total in SQL that every database takes, and what one value adds to it.
TOTALS = {
    "bigint": ("sum({})", lambda number: number or 0),
    "numeric(12,2)": ("sum({})", float),
    "double precision": ("sum({})", float),
    "text": ("sum(length({}))", lambda text: len(text or "")),
    "boolean": ("count(case when cast({} as char) in ('t', 'true', '1') then 1 end)", int),
    "timestamp": ("count(case when {} >= '2025-01-01' then 1 end)", lambda moment: moment >= NEW_YEAR),
}
ID_TOTALS = ("count(*)", "sum(id)", f"sum(id * id % {PRIME})")


def order(rng):
    note = " ".join(rng.choices(WORDS, k=rng.randint(2, 9)))
    if rng.random() < 0.02:
        note += ', marked "this way up"\nsee over'
    return (
        f"{rng.choice(GIVEN)} {rng.choice(FAMILY)}",
        f"shop{rng.getrandbits(24)}@example.org",
        rng.choice(COUNTRIES),
        rng.randint(1, 20),
        rng.randrange(500_000) / 100,
        rng.random() < 0.75,
        NEW_YEAR + dt.timedelta(seconds=rng.randint(-31_500_000, 31_500_000)),
        note if rng.random() < 0.9 else None,
    )


def readings(rng):
    """Integers of up to 7 digits, decimals rounded to 1 to 6 places, and floats in full."""
    return (
        *(rng.randrange(10 ** (1 + i % 7)) for i in range(99)),
        *(round(rng.uniform(-0.1, 1) * 10 ** (i % 5), 1 + i % 6) for i in range(90)),
        *(rng.random() * 10 ** (i % 3) for i in range(10)),
    )


def event(rng):
    details = json.dumps({"page": rng.choice(WORDS), "seconds": rng.randrange(600)})
    moment = NEW_YEAR + dt.timedelta(seconds=rng.randrange(31_500_000))
    return (
        str(uuid.UUID(int=rng.getrandbits(128))),
        f"{moment.isoformat()}+01:00",
        rng.randrange(500_000) / 100,
        details,
    )


def nested_order(rng):
    buyer = {"name": f"{rng.choice(GIVEN)} {rng.choice(FAMILY)}", "town": rng.choice(WORDS)}
    lines = [{"sku": f"A-{rng.getrandbits(20)}", "n": rng.randint(1, 9)} for _ in range(rng.randint(1, 5))]
    return rng.choice(COUNTRIES), buyer, lines


def attributes(rng):
    """Eight values among 200 keys."""
    present = set(rng.sample(range(200), 8))
    return [None if at not in present else rng.choice(WORDS) if at % 2 else rng.randrange(10_000) for at in range(200)]


@dataclass(frozen=True, eq=False)
class Content:
    columns: dict[str, str]
    """Their SQL types. An `id` comes before them."""
    row: Callable
    block_rows: int


ORDERS = Content(
    {
        **dict.fromkeys(("customer", "email", "country"), "text"),
        "quantity": "bigint",
        "amount": "numeric(12,2)",
        "paid": "boolean",
        "ordered_at": "timestamp",
        "note": "text",
    },
    order,
    125_000,
)
WIDE = Content({f"c{i}": "bigint" if i < 100 else "double precision" for i in range(1, 200)}, readings, 4000)
EVENTS = Content({"key": "uuid", "at": "timestamptz", "amount": "numeric(12,2)", "details": "jsonb"}, event, 125_000)
NESTED = Content({"country": "text", "buyer": "json", "lines": "json"}, nested_order, 50_000)
SPARSE = Content({f"a{at}": "text" if at % 2 else "bigint" for at in range(200)}, attributes, 10_000)
FILES_IN_MANY = 1000

SHAPES = {
    "orders": (ORDERS, "csv"),
    "wide": (WIDE, "csv"),
    "events": (EVENTS, "csv"),
    "nested": (NESTED, "nested"),
    "sparse": (SPARSE, "sparse"),
    **{form: (ORDERS, form) for form in ("european", "late_word", "many", "parquet", "xlsx")},
}
"""Each one's content, and the form that it is saved in."""


@dataclass(frozen=True)
class File:
    path: Path
    form: str
    columns: dict[str, str]
    rows: int
    totals: dict[str, float]

    def create_table(self, *constraints):
        parts = ["id bigint", *(f"{name} {kind}" for name, kind in self.columns.items()), *constraints]
        return f"create table if not exists t ({', '.join(parts)})"

    def by_ids(self):
        """Return it as a file of which only the ids are checked."""
        return replace(self, totals={total: self.totals[total] for total in ID_TOTALS})

    def fault(self, db):
        """How the table differs from the file, or nothing."""
        if not (totals := self.totals):
            return ""
        try:
            found = db.query(f"select {', '.join(totals)} from t")
        except db.Error as error:
            return f"wrong: {str(error).splitlines()[0]}"
        for total, value in zip(totals, found, strict=True):
            expected = self.totals[total]
            close = isinstance(expected, float) and math.isclose(value or 0, expected, rel_tol=1e-11)
            if value != expected and not close:
                return f"wrong: {total} is {value}, not {expected}"
        return ""


def write(shape, megabytes, folder):
    """The size is that of the text; for Parquet and a workbook, of the same rows as CSV."""
    content, form = SHAPES[shape]
    lines = _lines(content, form)
    count = int(megabytes * 1e6 / (lines.nbytes / len(lines) + 3))  # an id has 3 bytes more than Arrow's offset
    suffix = {"parquet": ".parquet", "xlsx": ".xlsx", "nested": ".jsonl", "sparse": ".jsonl", "many": ""}.get(
        form, ".csv"
    )
    path = folder / f"{shape}-{count}{suffix}"
    file = File(path, form, content.columns, count, _totals(content, count))
    match form:
        case "parquet":
            _write_parquet(path, content, count)
        case "xlsx":
            _write_workbook(path, content, count)
        case "many":
            path.mkdir()
            for number, ids in enumerate(_ids(count, -(-count // FILES_IN_MANY))):
                _write_text(path / f"part-{number}.csv", content, form, [ids])
        case "late_word":
            _write_text(path, content, form, _ids(count - 1, len(lines)))
            with path.open("a") as text:
                text.write(f"{count},Ann Ito,ann@example.org,NO,a few,1.00,true,2024-01-01 00:00:00,\n")
            return file.by_ids()
        case _:
            _write_text(path, content, form, _ids(count, len(lines)))
    return file


def _write_text(path, content, form, runs_of_ids):
    lines, opening = _lines(content, form), '{"id":' if path.suffix == ".jsonl" else ""
    with path.open("wb") as file:
        if not opening:
            file.write((";" if form == "european" else ",").join(["id", *content.columns]).encode() + b"\n")
        for ids in runs_of_ids:
            rest = lines.take(pc.modulo(pc.subtract(ids, 1), len(lines)))
            whole = pc.binary_join_element_wise(opening, ids.cast(pa.string()), rest, "")
            file.write(whole.buffers()[2][: pc.sum(pc.binary_length(whole)).as_py()])


def _write_parquet(path, content, count):
    block = pa.table(dict(zip(content.columns, zip(*_block(content), strict=True), strict=True)))
    with pq.ParquetWriter(path, block.schema.insert(0, pa.field("id", pa.int64()))) as parquet:
        for ids in _ids(count, len(block)):
            parquet.write_table(block.slice(0, len(ids)).add_column(0, "id", ids))


def _write_workbook(path, content, count):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm:ss"}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["id", *content.columns])
        for number, row in enumerate(itertools.islice(itertools.cycle(_block(content)), count), 1):
            sheet.write_row(number, 0, [number, *row])


@cache
def _block(content):
    rng = random.Random(1)
    return [content.row(rng) for _ in range(content.block_rows)]


@cache
def _lines(content, form):
    """Each row's line, from the separator after its id."""
    if form in ("nested", "sparse"):
        encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
        pairs = (zip(content.columns, row, strict=True) for row in _block(content))
        return pa.array(f",{encode({key: value for key, value in row if value is not None})[1:]}\n" for row in pairs)
    separator, spell = (";", _european_field) if form == "european" else (",", _field)
    fields = (map(spell, row, content.columns.values()) for row in _block(content))
    return pa.array(separator.join(["", *row]) + "\n" for row in fields)


def _field(value, kind):
    if isinstance(value, str | None):
        needs_quotes = value and ("," in value or '"' in value or "\n" in value)
        return '"' + value.replace('"', '""') + '"' if needs_quotes else value or ""
    return f"{value:.2f}" if kind == "numeric(12,2)" else str(value).lower()


def _european_field(value, kind):
    if kind == "timestamp":
        return f"{value:%d.%m.%Y %H:%M:%S}"
    return _field(value, kind).replace(".", ",") if kind == "numeric(12,2)" else _field(value, kind)


def _ids(count, at_once):
    return (pa.arange(first, min(first + at_once, count + 1)) for first in range(1, count + 1, at_once))


def _totals(content, count):
    def repeated(values):
        blocks, rest = divmod(count, len(values))
        return blocks * sum(values) + sum(itertools.islice(values, rest))

    squares = [n * n % PRIME for n in range(1, min(count, PRIME) + 1)]
    totals = dict(zip(ID_TOTALS, (count, count * (count + 1) // 2, repeated(squares)), strict=True))
    for (name, kind), values in zip(content.columns.items(), zip(*_block(content), strict=True), strict=True):
        if kind in TOTALS:
            sql, share = TOTALS[kind]
            totals[sql.format(name)] = repeated(list(map(share, values)))
    return totals
