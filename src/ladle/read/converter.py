"""Types a chunk's records by the plan, and sets aside those that do not fit."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap
from operator import attrgetter
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ladle.bounded import chunks
from ladle.checkpoints import Position, Sample
from ladle.errors import BadFile
from ladle.formats.base import Records, Reject, RowLocations
from ladle.formats.tags import Tag
from ladle.read.origins import reject_row
from ladle.read.sampler import Sampler
from ladle.schema.causes import misfit_reasons
from ladle.schema.cells import matches, split_evenly
from ladle.schema.columns import DELETES, Column, Kind
from ladle.schema.convert import TRUE_WORDS, Converted, Rules, as_strings, convert
from ladle.schema.evidence import Evidence, merge, observe_new
from ladle.schema.names import fold
from ladle.schema.origin import Origin
from ladle.schema.plan import Plan, Planner

_AS_BOOLEAN = {"1": "true", "0": "false"}
_MAX_TOGETHER = 64
_type_of = attrgetter("kind", "declared", "integers", "single", "precision", "scale")
_ISO_DATETIME = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|\+00:00)?)?"
_NO_VERSION = "to tell which record is newer it needs a value, and in a text column an ISO date or a time in UTC"


class SampleMismatch(Exception):
    """A plan that was made from the first rows may not hold for these."""


class Batch(NamedTuple):
    """A chunk's rows in the types of their columns, and the records that did not become rows."""

    values: pa.RecordBatch
    rejects: Sequence[Reject]
    skipped: int
    end: Position
    locations: RowLocations
    sample: Sample
    chunk_tags: Mapping[int, Tag]
    """By the chunk's row, in an export of rejects."""
    extra_rows: int
    origins: pa.Array | None = None
    """Which of the chunk's rows each of these is, where some were set aside."""

    @property
    def tags(self) -> Mapping[int, Tag]:
        """The tags of these rows, by row."""
        if self.origins is None or not self.chunk_tags:
            return self.chunk_tags
        return {row: self.chunk_tags[at] for row, at in enumerate(self.origins.to_pylist()) if at in self.chunk_tags}

    def without(self, rows: Collection[int]) -> "Batch":
        """Return it with those rows set aside."""
        numbers = pa.arange(0, len(self.values))
        keep = pc.invert(pc.is_in(numbers, pa.array(list(rows), pa.int64())))
        origins = numbers if self.origins is None else self.origins
        return self._replace(values=self.values.filter(keep), origins=origins.filter(keep))

    def reject(self, row: int, reason: str) -> Reject:
        row = row if self.origins is None else self.origins[row].as_py()
        return reject_row(self.locations, row, reason)


@dataclass(frozen=True)
class BatchConverter:
    """Converts the chunks of one file by one plan, on any thread."""

    planner: Planner
    plan: Plan
    key: Sequence[str] = ()
    sample: Evidence | None = None
    """What the plan was made from, if that was less than the whole input."""
    sampler: Sampler | None = None
    """Set for a file that no survey has sampled."""
    version: str | None = None
    """The column that tells which of two records is newer."""

    @property
    def columns(self) -> list[Column]:
        """The columns of a batch's values."""
        return [*self.plan.columns, DELETES] if self.planner.rules.options.delete_when else self.plan.columns

    def batch(self, records: Records, end: Position) -> Batch:
        rows, most = self._with_planned_names(records.rows), self.planner.rules.options.reject_limit() + 1
        given = {fold(field.name): (field, values) for field, values in zip(rows.schema, rows.columns, strict=True)}
        columns, faults, unbound = [], dict[int, str](), dict(given)
        empty = pa.nulls(len(rows), pa.string())
        names = [fold(binding.source) for binding in self.plan.bindings]
        inputs = [given.get(name) or (Origin.WRITTEN.field(name), empty) for name in names]
        for binding, name, (field, values), converted in zip(
            self.plan.bindings, names, inputs, self._convert(inputs), strict=True
        ):
            column = binding.column
            if self.sample is not None and column.declared and converted.misfits is not None:
                raise SampleMismatch  # all of the file may tell another spelling, or a wider type
            columns.append(converted.values)
            if binding.settled or (converted.plain and not binding.may_be_codes):
                unbound.pop(name, None)
            room = max(0, most - len(faults))
            if misfits := [row for row in _rows_of(converted.misfits, most) if row not in faults][:room]:
                rules = self._rules_of(binding.source, field)
                reasons = misfit_reasons(values, misfits, Origin.of(field), column, binding.style, rules)
                faults.update(zip(misfits, reasons, strict=True))
            for row in _rows_of(converted.values.is_null() if column.name in self.key else None, most):
                faults.setdefault(row, f"{column.name}: a key cannot be NULL")
            for row in _rows_of(_unordered(converted.values, column) if column.name == self.version else None, most):
                faults.setdefault(row, f"{column.name}: {_NO_VERSION}")
        if self.sample is not None:
            self._check_plan_holds(self.sample, list(unbound.values()), records.locations)
        columns += [self._marked(rows, value) for value in self.planner.rules.options.delete_when.values()]
        values = pa.record_batch(columns, names=[column.name for column in self.columns])
        sample = self.sampler.take(rows) if self.sampler else Sample()
        batch = Batch(
            values, records.rejects, records.skipped, end, records.locations, sample, records.tags, records.extra_rows
        )
        if not faults:
            return batch
        rejects = [*records.rejects, *starmap(batch.reject, faults.items())]
        # Past the limit the batch is never committed, and not every misfit has been set aside.
        return batch.without(faults if len(faults) < most else range(len(rows)))._replace(rejects=rejects)

    def _with_planned_names(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """The plan has one source for a renamed column, while some files may use its old name and some its new."""
        if not self.planner.rules.options.rename:
            return rows
        planned = self.planner.wanted(binding.source for binding in self.plan.bindings)
        sources = {fold(target): source for source, target in planned.items()}
        names = {name: sources.get(fold(to), name) for name, to in self.planner.wanted(rows.schema.names).items()}
        schema = pa.schema(field.with_name(names.get(field.name, field.name)) for field in rows.schema)
        return pa.record_batch(rows.columns, schema=schema) if schema != rows.schema else rows

    def _marked(self, rows: pa.RecordBatch, value: str) -> pa.Array:
        """Return which records have the value of `--delete-when`, in any letter case."""
        if not (marker := self.planner.marker(rows.schema.names)):
            return pa.repeat(False, len(rows))
        words = pc.utf8_lower(pc.utf8_trim_whitespace(as_strings(rows[marker])))
        wanted = value.strip().lower()
        return pc.is_in(words, pa.array(TRUE_WORDS if wanted == "true" else [wanted, _AS_BOOLEAN.get(wanted, wanted)]))

    def _rules_of(self, source: str, field: pa.Field) -> Rules:
        return self._stated.get(fold(source), self.planner.rules).of(field)

    @cached_property
    def _stated(self) -> dict[str, Rules]:
        sources = [binding.source for binding in self.plan.bindings]
        return {fold(name): rules for name, rules in self.planner.stated(sources).items()}

    @cached_property
    def _alike(self) -> list[list[int]]:
        """The indexes of typed columns that differ in name alone, where there are many."""
        groups = defaultdict(list)
        for at, binding in enumerate(self.plan.bindings):
            if not binding.settled and fold(binding.source) not in self._stated:
                groups[_type_of(binding.column), binding.style].append(at)
        return [list(part) for group in groups.values() for part in chunks(group, _MAX_TOGETHER) if len(part) > 3]

    def _convert(self, inputs: Sequence[tuple[pa.Field, pa.Array]]) -> list[Converted]:
        """A wide table has few rows in a batch, so its columns are converted several at a time while all is plain."""

        def one(at: int, values: pa.Array) -> Converted:
            binding, field = self.plan.bindings[at], inputs[at][0]
            rules = self._rules_of(binding.source, field)
            return convert(values, Origin.of(field), binding.column, binding.style, rules)

        done: dict[int, Converted] = {}
        for alike in self._alike:
            groups = defaultdict(list)
            for at in alike:  # a column that the batch lacks comes as strings
                groups[inputs[at][0].type, Origin.of(inputs[at][0])].append(at)
            for group in (group for group in groups.values() if len(group) > 1):
                together = one(group[0], pa.concat_arrays([inputs[at][1] for at in group]))
                parts = split_evenly(together.values, len(group)) if together.plain else ()
                done |= {at: Converted(part, plain=True) for at, part in zip(group, parts, strict=False)}
        return [done.get(at) or one(at, values) for at, (_, values) in enumerate(inputs)]

    def _check_plan_holds(
        self, sample: Evidence, columns: list[tuple[pa.Field, pa.Array]], locations: RowLocations
    ) -> None:
        wanted = self.planner.wanted(field.name for field, _ in columns)
        found = {
            field.name: observe_new(
                values, Origin.of(field), self._rules_of(field.name, field), locations.line, sample.get(field.name)
            )
            for field, values in columns
            if field.name in wanted
        }
        if all(name in sample and facts.keys() <= sample[name].keys() for name, facts in found.items()):
            return
        try:
            plan = self.planner.plan(merge(sample, found))
        except BadFile:
            raise SampleMismatch from None
        codes = (binding.source for binding in plan.bindings if binding.may_be_codes)
        # Only a survey can tell whether 1.1 and 1.10 both occur.
        if (
            plan != self.plan
            or plan.notes != self.plan.notes
            or any(found.get(name, {}).keys() - sample.get(name, {}).keys() for name in codes)
        ):
            raise SampleMismatch


def _unordered(versions: pa.Array, column: Column) -> pa.Array:
    """Return which values cannot say what is newer. As text, 10 would come before 9."""
    if column.kind is Kind.TEXT:
        return pc.invert(matches(versions, _ISO_DATETIME)).fill_null(True)
    return versions.is_null(nan_is_null=True)


def _rows_of(mask: pa.Array | None, most: int) -> list[int]:
    return [] if mask is None else list(pc.indices_nonzero(mask)[:most].to_pylist())
