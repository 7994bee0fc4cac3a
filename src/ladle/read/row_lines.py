"""Writes a program's rows as JSON Lines, and gives the columns their types back once that text is parsed.

The text is the same for the same rows however they were batched, so they are known by content as a file is.
"""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from types import NoneType
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ladle.errors import BadFile, UsageError
from ladle.formats.arrow_values import plain, to_json
from ladle.formats.flattening import Flattening, Path
from ladle.formats.parquet.flatten import column_names, leaves, no_rows
from ladle.messages import Value, Way
from ladle.read.frames import Columns, frame_parts, is_frame
from ladle.read.given import is_arrow
from ladle.schema.arrow_types import kind_of
from ladle.schema.cells import keep, may_hold, per_distinct, text_of, try_cast
from ladle.schema.columns import NUMBERS, Column
from ladle.schema.convert import as_strings
from ladle.schema.names import MAX_COLUMNS, fold, header_names
from ladle.schema.numbers import MAX_EXPONENT
from ladle.schema.origin import Origin
from ladle.units import KB, MB

_BLOCK_BYTES, _SLICE_BYTES = 256 * KB, 2 * MB
_FIRST_SLICE_ROWS, _MAX_SLICE_ROWS = 64, 16_384
_AS_IN_JSON = frozenset((str, int, bool, NoneType))
_WHOLE_DECIMAL = pa.decimal128(38, 0)
_ANY_MOMENT = pa.date64()
"""Stands for Python's dates and datetimes, whose ISO text tells their type."""
_NAN = pa.list_(pa.null())
"""Stands for a float that is NaN, with which pandas marks a missing value of any type."""
_encode = msgspec.json.Encoder().encode


class RowLines:
    """Encodes dicts, Arrow data and DataFrames, and notes the types that JSON cannot tell."""

    def __init__(self, name: str, columns: Sequence[str] = (), flattening: Flattening | None = None) -> None:
        """`name` is for messages. `columns` name the values of rows that are tuples."""
        self._name, self._columns, self._flattening, self.count = name, columns, flattening, 0
        self.declared: dict[str, Column] = {}
        """The types of Arrow's columns that may hold no value to tell them by."""
        self.empty_schema = pa.schema([])
        """The columns of Arrow data, in case no row comes."""
        self._python_types = set[tuple[object, type]]()
        self._types = defaultdict[str, set[pa.DataType]](set)

    def blocks(self, rows: Any) -> Iterator[bytes]:
        """Yield the text in blocks of whole lines. A row is encoded as it comes, so its maker may reuse it."""
        block = bytearray()
        for row in [rows] if is_arrow(rows) else rows:
            if type(row) is not dict and is_arrow(row):
                yield bytes(block)
                block.clear()
                yield from self._arrow_blocks(row)
                continue
            block += self._line(row)
            block += b"\n"
            if len(block) >= _BLOCK_BYTES:
                self._note_python_types()
                yield bytes(block)
                block.clear()
        self._note_python_types()
        yield bytes(block)

    def restore(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """Return the parsed lines with their floats, decimals, dates and bytes typed as such."""
        if not rows.num_columns:
            return rows
        restored = [
            _restored(field, values, self._types.get(fold(field.name), set()))
            for field, values in zip(rows.schema, rows.columns, strict=True)
        ]
        return pa.record_batch([values for _, values in restored], schema=pa.schema(field for field, _ in restored))

    def _line(self, row: Any) -> bytes:
        self.count += 1
        fields = row if type(row) is dict else self._fields(row)
        types = tuple(map(type, fields.values()))
        is_plain = _AS_IN_JSON.issuperset(types)
        try:
            line = _encode(fields if is_plain else _object(fields))
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            raise BadFile(
                f"Row {self.count:,} of {self._name} cannot be stored: ",
                Value(str(error)),
                ". Give text, numbers, booleans, dates, bytes, or dicts and lists of them, under names that are text.",
            ) from None
        if not is_plain and b"NaN" in line:
            types = tuple(map(_type_of, fields.values()))
        self._python_types.update(zip(fields, types))  # noqa: B905 (strict is slower)
        if self._flattening and dict in types:
            self._python_types.update(_leaf_types(self._flattening, fields))
        return line

    def _fields(self, row: Any) -> Mapping[Any, Any]:
        if (fields := _named_fields(row)) is not None:
            return fields
        place = f"Row {self.count:,} of {self._name}"
        if not isinstance(row, tuple | list) or not self._columns:
            kind = type(row).__name__
            raise UsageError(f"{place} is of type {kind}. Give dicts, or tuples and name their ", Way("columns"), ".")
        if len(row) != len(self._columns):
            raise BadFile(f"{place} has {len(row)} values for {len(self._columns)} names. Check ", Way("columns"), ".")
        return dict(zip(self._columns, row, strict=True))

    def _note_python_types(self) -> None:
        for key, python_type in self._python_types:
            self._note(str(key), _NAN if python_type is _NaN else _spelling(python_type).type)
        self._python_types.clear()

    def _note(self, name: str, kind: pa.DataType) -> None:
        kinds = self._types[fold(header_names([name])[0])]
        if kind != pa.null():
            kinds.add(kind)
        if len(self._types) > MAX_COLUMNS:
            raise BadFile(f"{self._name} has more than {MAX_COLUMNS:,} columns. Put what varies into one of them.")

    def _arrow_blocks(self, data: Any) -> Iterator[bytes]:
        step = _FIRST_SLICE_ROWS
        for batch, noted in self._batches(data):
            names = column_names(self._flattening, batch[:0], self._name)
            columns = [values for _, values in leaves(self._flattening, batch.schema.names, batch.columns)]
            batch = pa.RecordBatch.from_arrays(columns, names) if columns else batch
            if not self.count and not batch.num_rows:
                self.empty_schema = pa.schema(zip(names, (plain(values).type for values in columns), strict=True))
            while batch.num_rows:
                some, batch = batch[:step], batch[step:]
                yield (text := self._arrow_lines(some, noted))
                self.count += len(some)
                step = max(1, min(4 * step, len(some) * _SLICE_BYTES // len(text), _MAX_SLICE_ROWS))

    def _batches(self, data: Any) -> Iterator[tuple[pa.RecordBatch, Set[str]]]:
        """Yield each batch, with the columns that were Python's values and whose types are noted already."""
        if not is_frame(data):
            with _as_unreadable(data):
                stream = data if isinstance(data, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(data)
            if not self.count:
                yield no_rows(stream.schema), set()
            yield from ((batch, set()) for batch in stream)
            return
        with _as_unreadable(data):
            for columns in frame_parts(data):
                encoded = self._json_columns(columns)
                table = pa.table(columns | encoded)
                yield from ((batch, encoded.keys()) for batch in table.to_batches() or [no_rows(table.schema)])

    def _json_columns(self, columns: Columns) -> Columns:
        """Return those that are lists as JSON, each value written as it would be in a row."""
        encoded, count = Columns(), self.count
        for name, values in columns.items():
            if isinstance(values, list):
                after_name = len(_encode(name)) + len("{:")
                texts = [self._line({name: each})[after_name:-1] for each in values]
                encoded[name], self.count = pa.array(texts, pa.string()).cast(pa.json_()), count
        self._note_python_types()
        return encoded

    def _arrow_lines(self, rows: pa.RecordBatch, noted: Set[str]) -> bytes:
        if not rows.num_columns:
            return b"{}\n" * len(rows)
        texts = []
        for name, given in zip(rows.schema.names, rows.columns, strict=True):
            if name in noted:
                texts.append(given)
                continue
            try:
                values = plain(given)
                texts.append(to_json(as_strings(values) if values.type == pa.binary() else given).cast(pa.json_()))
            except (pa.ArrowException, ValueError, AttributeError) as error:  # the last for a union
                raise BadFile(
                    f"The column {name} of {self._name} cannot be stored: ", Value(str(error)), ". Cast it or drop it."
                ) from None
            self._note(name, pa.string() if pa.types.is_nested(values.type) else values.type)
            if values.null_count == len(values) and (kind := kind_of(values.type)):
                self.declared[name] = Column(name, kind, str(values.type))
        objects = to_json(pa.StructArray.from_arrays(texts, rows.schema.names))
        if may_hold(objects, b"\n") or may_hold(objects, b"\r"):  # only between the tokens of a JSON value
            objects = pc.replace_substring_regex(objects, r"[\r\n]", " ")
        return bytes(text_of(pc.binary_join_element_wise(objects, "\n", "")))


@contextmanager
def _as_unreadable(data: object) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise UsageError(
            f"This {type(data).__name__} cannot be read as a table: ",
            Value("; ".join(map(str, error.args))),
            ". Give a table whose columns have types that Arrow knows.",
        ) from None


class _NaN:
    """The type that is noted for such a float."""


def _type_of(value: object) -> type:
    return _NaN if isinstance(value, float) and math.isnan(value) else type(value)


def _leaf_types(rules: Flattening, fields: Mapping[Any, Any], above: Path = ()) -> Iterator[tuple[str, type]]:
    """Yield the name that each value gets as a column once it is flattened, with its type."""
    for key, value in fields.items():
        path = (*above, str(key))
        if type(value) is dict and rules.opens(path):
            yield from _leaf_types(rules, value, path)
        else:
            yield "_".join(path), _type_of(value)


def _restored(field: pa.Field, values: pa.Array, kinds: Set[pa.DataType]) -> tuple[pa.Field, pa.Array]:
    if values.type == pa.null():
        return field, values
    if _NAN in kinds and not _are_floats(kinds := kinds - {_NAN}):
        values = keep(values, pc.not_equal(as_strings(values), "NaN"))
        if kinds == {pa.json_()} and values.type == pa.string():
            return Origin.JSON.field(field.name), values
    if len(kinds) == 1 and (typed := _cast_back(values, *kinds)) is not None:
        return pa.field(field.name, typed.type), typed
    if kinds and all(pa.types.is_date(kind) or pa.types.is_timestamp(kind) for kind in kinds):
        return Origin.CANONICAL.field(field.name), values
    return field, values


def _are_floats(kinds: Set[pa.DataType]) -> bool:
    """Return whether a column has floats, and nothing but numbers. Only there is NaN a value."""
    return any(map(pa.types.is_floating, kinds)) and all(kind_of(kind) in NUMBERS for kind in kinds)


def _cast_back(values: pa.Array, kind: pa.DataType) -> pa.Array | None:
    if kind == pa.binary():
        return per_distinct(values, lambda text: bytes.fromhex(text.removeprefix("\\x")), kind)
    if pa.types.is_timestamp(kind):
        return try_cast(values, pa.timestamp(kind.unit, kind.tz and "UTC"))
    if pa.types.is_floating(kind) or (pa.types.is_decimal(kind) and (kind.scale or _are_whole(values))):
        return try_cast(as_strings(values), kind)
    return None


def _are_whole(numbers: pa.Array) -> bool:
    return numbers.type != pa.string() or not may_hold(numbers, b".")


class _Spelling(NamedTuple):
    spell: Callable[[Any], Any]
    """Returns a value that msgspec writes exactly."""
    type: pa.DataType = pa.string()


@lru_cache(maxsize=256)
def _spelling(kind: type) -> _Spelling:
    """Return how values of a Python type are written. Those of numpy and pandas go by name, to import neither."""
    names = {base.__name__ for base in kind.__mro__}
    for is_it, spelling in (
        (names & {"NoneType", "NAType", "NaTType"}, _Spelling(lambda _: None, pa.null())),
        (issubclass(kind, Enum), _Spelling(lambda member: _value(member.value))),
        (issubclass(kind, str), _Spelling(str.__str__)),
        (kind is bool, _Spelling(bool)),
        (issubclass(kind, int), _Spelling(int, pa.int64())),
        (issubclass(kind, float), _Spelling(_float, pa.float64())),
        ("floating" in names, _Spelling(lambda number: _float(str(number)), pa.float64())),
        (issubclass(kind, Decimal), _Spelling(_decimal, _WHOLE_DECIMAL)),
        (issubclass(kind, date), _Spelling(_moment, _ANY_MOMENT)),
        ("datetime64" in names, _Spelling(lambda moment: str(moment) if moment == moment else None, _ANY_MOMENT)),
        (kind in (time, timedelta), _Spelling(msgspec.to_builtins)),
        (hasattr(kind, "isoformat"), _Spelling(lambda value: value.isoformat())),
        (issubclass(kind, bytes | bytearray | memoryview), _Spelling(lambda data: f"\\x{data.hex()}", pa.binary())),
        (kind is dict, _Spelling(_object, pa.json_())),
        (kind is list, _Spelling(lambda items: list(map(_value, items)), pa.json_())),
        (issubclass(kind, Set), _Spelling(lambda items: sorted(map(_value, items), key=_encode))),
        (hasattr(kind, "tolist") and "timedelta64" not in names, _Spelling(lambda value: _value(value.tolist()))),
    ):
        if is_it:
            return spelling
    return _Spelling(_other)


def _value(value: Any) -> Any:
    kind: type = type(value)
    return value if kind in _AS_IN_JSON else _spelling(kind).spell(value)


def _object(fields: Mapping[Any, Any]) -> dict[Any, Any]:
    return {key: _value(value) for key, value in fields.items()}


def _other(value: Any) -> Any:
    if (fields := _named_fields(value)) is not None:
        return _object(fields)
    if isinstance(value, Sequence):
        return list(map(_value, value))
    if not any("__str__" in vars(kind) for kind in type(value).__mro__[:-1]):  # it would give an address in memory
        raise TypeError(f"it holds a value of type {type(value).__name__}")
    return str(value)


def _named_fields(row: Any) -> Mapping[Any, Any] | None:
    """Return the fields of a mapping, a database's row, a named tuple, a dataclass or a model."""
    if hasattr(row, "_asdict"):
        return dict(row._asdict())
    if hasattr(row, "model_dump"):
        return dict(row.model_dump())
    if dataclasses.is_dataclass(type(row)):
        return {field.name: getattr(row, field.name) for field in dataclasses.fields(row)}
    return dict(row) if hasattr(row, "keys") else None


def _float(value: float | str) -> float | msgspec.Raw:
    """msgspec would write null for what is not finite."""
    number = float(value)
    return number if math.isfinite(number) else _decimal(Decimal(number))


def _decimal(number: Decimal) -> msgspec.Raw:
    if number.is_nan():
        return msgspec.Raw("NaN")
    return msgspec.Raw(f"{number:f}" if abs(number.adjusted()) <= MAX_EXPONENT else str(number))


def _moment(moment: date) -> str:
    if isinstance(moment, datetime) and (offset := moment.utcoffset()) and offset.seconds % 60:
        moment = moment.astimezone(UTC)  # an old local time, whose offset ISO 8601 cannot write
    return moment.isoformat()
