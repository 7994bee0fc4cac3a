"""The stored form of `_ladle_loads` and `_ladle_rejects`, in every version that a release has written."""

import json
import struct
from base64 import b64decode, b64encode
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import msgspec
import pyarrow as pa

from ladle.checkpoints import Sample, digest_of
from ladle.checkpoints.checkpoint import Checkpoint, Status, name_of, timestamp
from ladle.destinations.base import TableName
from ladle.destinations.sql.dialect import SqlDialect, Target
from ladle.errors import Refused
from ladle.schema.columns import Column, Kind
from ladle.sources.naming import base_name

FORMAT = 2
RENAMING = "renaming"
"""The status of an open checkpoint whose stage may have become the table."""

_COUNTS = ("inserted", "updated", "unchanged", "deleted", "extra_rows")
_COLUMNS_SINCE = {
    1: (
        *("id", "format", "target", "head", "serial", "step", "updated_at", "position", "written", "rejected"),
        *("skipped", "offered", "source", "place", "stamp", "size", "run", "route", "status", "detail"),
    ),
    2: ("name", "listing", "storage", "owner", "due", "sample", *_COUNTS),
}
"""A version only adds columns that may be NULL, so an upgrade can stop anywhere and be run again. Rows keep theirs."""
COLUMNS = tuple(name for names in _COLUMNS_SINCE.values() for name in names)
DETAIL = COLUMNS.index("detail")
REJECT_COLUMNS = ("load_id", "target", "source", "line", "reason", "raw")
FIX_COLUMNS = ("fixed_by", "retried_by", "retry_of")
"""What version 2 adds to `_ladle_rejects`: the loads that took or rejected the record since, and its first reject."""
_NUMBERS = {"format", "serial", "step", "written", "rejected", "skipped", "offered", "size", "line", "due", *_COUNTS}
_INDEXED = {"id", "target", "head", "place", "load_id", *FIX_COLUMNS}
_INDEXES = {
    "latest": "(target, updated_at)",
    "name": "(target, name)",
    "size": "(target, size)",
    "run": "(run)",
    "owner": "(owner) where owner is not null",
    "open": "(target, id) where status = 'open'",
    "unplaced": "(target) where storage is null",
}
"""They keep a load from reading all earlier ones. A ledger without them gives the same answers."""
_STORED_NAMES = {"version": "stamp", "submitted": "offered", "has_full_head": "long"}
"""For the fields of a checkpoint that are stored under another name. One with no column is a key in `detail`."""
_FIELD_NAMES = {stored: field for field, stored in _STORED_NAMES.items()}


def column(name: str) -> Column:
    return Column(name, Kind.INTEGER if name in _NUMBERS else Kind.TEXT)


def create_statements(dialect: SqlDialect, loads: TableName, rejects: TableName) -> list[str]:
    return [
        f"create table if not exists {dialect.quote(loads)} ({_definitions(dialect, COLUMNS)},"
        " primary key (id), unique (target, head, serial), unique (target, place, id))",
        f"create table if not exists {dialect.quote(rejects)} (id {dialect.serial_type},"
        f" {_definitions(dialect, [*REJECT_COLUMNS, *FIX_COLUMNS])}, unique (load_id, id))",
    ]


def upgrade_statements(
    dialect: SqlDialect, table: TableName, present: Collection[str], wanted: Sequence[str] = COLUMNS
) -> list[str]:
    missing = (name for name in wanted if name not in present)
    return [f"alter table {dialect.quote(table)} add column {_definitions(dialect, [name])}" for name in missing]


def index_statements(dialect: SqlDialect, loads: TableName) -> list[str]:
    return [
        f"create index if not exists {dialect.quote(f'{loads.name}_{name}')} on {dialect.quote(loads)} {definition}"
        for name, definition in _INDEXES.items()
        if dialect.has_partial_indexes
    ]


def _definitions(dialect: SqlDialect, names: Sequence[str]) -> str:
    columns = (replace(column(name), declared=dialect.key_type) if name in _INDEXED else column(name) for name in names)
    return ", ".join(map(dialect.definition, columns))


def progress_row(checkpoint: Checkpoint, with_sample: bool) -> dict[str, Any]:
    """Return the columns that change with each batch."""
    return {
        "step": checkpoint.step,
        "updated_at": timestamp(datetime.now(UTC)),
        "position": json.dumps(checkpoint.position),
        **vars(checkpoint.counts),
        "offered": checkpoint.submitted,
        **({"sample": json.dumps(_packed_sample(checkpoint.sample))} if with_sample else {}),
    }


def to_row(checkpoint: Checkpoint) -> dict[str, Any]:
    survey = vars(checkpoint.survey) | {"sample": _packed_sample(checkpoint.survey.sample)}
    fields = {_STORED_NAMES.get(name, name): value for name, value in vars(checkpoint).items() if name != "counts"}
    detail = {name: value for name, value in fields.items() if name not in COLUMNS} | {"survey": survey}
    return {
        **{name: value for name, value in fields.items() if name in COLUMNS},
        **progress_row(checkpoint, with_sample=True),
        "format": FORMAT,
        "place": digest_of(checkpoint.source),
        "route": checkpoint.route.value,
        "status": checkpoint.status.value,
        "detail": json.dumps(detail),  # in ASCII, which a server of any encoding can store
    }


def to_batch(table: TableName, rows: Sequence[Mapping[str, Any]]) -> tuple[Target, pa.RecordBatch]:
    """Return the results of `to_row` as a database's writer takes them."""
    columns = {
        name: pa.array([row.get(name) for row in rows], pa.int64() if name in _NUMBERS else pa.string())
        for name in COLUMNS
    }
    return Target(table, list(map(column, COLUMNS))), pa.record_batch(columns)


def from_row(values: tuple[Any, ...]) -> Checkpoint:
    """Decode the values of `COLUMNS`."""
    is_open = values[COLUMNS.index("status")] == Status.OPEN
    return _decoded(values) if is_open else _decoded_once(values)


def _decoded(values: tuple[Any, ...]) -> Checkpoint:
    row = {name: value for name, value in zip(COLUMNS, values, strict=True) if value is not None}
    if row["format"] > FORMAT:
        raise Refused(f"A newer ladle has loaded {row['target']}. Upgrade this one.")
    detail = json.loads(row["detail"])
    fields = {"keyed": not detail["dialect"], **detail, **row} | {
        "name": row.get("name") or name_of(base_name(row["source"]), ""),
        "status": Status.OPEN if row["status"] == RENAMING else row["status"],
        "counts": row,
        "position": json.loads(row["position"]),
        "survey": detail["survey"] | {"sample": _unpacked_sample(detail["survey"].get("sample"))},
        "sample": _unpacked_sample(json.loads(row.get("sample") or "null")),
    }
    return msgspec.convert({_FIELD_NAMES.get(name, name): value for name, value in fields.items()}, Checkpoint)


# Each file of a folder is compared with much the same loads. An open checkpoint can be large, and is left out.
_decoded_once = lru_cache(maxsize=32)(_decoded)


def _packed_sample(sample: Sample | None) -> list[Any] | None:
    if not sample:
        return None
    names = (sample.recipe.columns, sample.sometimes_filled, sample.always_filled, sample.probed)
    return [sample.recipe.windows, sample.records, _packed(sample.counts), _packed(sample.hits), *map(sorted, names)]


def _unpacked_sample(stored: list[Any] | None) -> dict[str, Any] | None:
    if not stored:
        return None
    windows, records, counts, hits, columns, *names = stored
    values = ([windows, columns], records, _unpacked(counts), _unpacked(hits), *names)
    fields = ("recipe", "records", "counts", "hits", "sometimes_filled", "always_filled", "probed")
    return dict(zip(fields, values, strict=True))


def _packed(counts: Mapping[int, int]) -> str:
    return b64encode(struct.pack(f"<{len(counts)}Q", *counts) + bytes(counts.values())).decode()


def _unpacked(text: str) -> dict[int, int]:
    data = b64decode(text)
    size = len(data) // 9
    return dict(zip(struct.unpack_from(f"<{size}Q", data), data[8 * size :], strict=True))
