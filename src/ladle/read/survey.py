"""Reads a file and writes no rows: is it sound, and what do its columns hold?"""

from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial

from ladle.checkpoints import Position, Sample, Survey
from ladle.checkpoints.excess import first_few
from ladle.errors import TooManyRejects
from ladle.formats.base import Records
from ladle.messages import Message, Value, Way
from ladle.options import Options
from ladle.read.batches import BatchReader
from ladle.read.examination import examine_chunk
from ladle.read.input import Input
from ladle.read.sampler import Sampler
from ladle.schema.evidence import merge
from ladle.schema.plan import Planner


def survey(
    reader: BatchReader,
    file: Input,
    state: Survey,
    planner: Planner,
    earlier: Mapping[str, Sample],
    load_id: str = "",
    *,
    one_by_one: bool = False,
    sampled: bool = True,
    also: Callable[[Records], None] = lambda records: None,
) -> Generator[Survey, None, None]:
    """Continue a survey from `state`, and yield it as it stands after each further chunk.

    `earlier` has the samples of the loads that the file may overlap, by their id. `also` sees each chunk's records.
    """
    sampler = sampled and state.sample and Sampler(partial(reader.sampled_names, planner), state.sample, earlier)

    def examine(records: Records, end: Position) -> Survey:
        also(records)
        found = examine_chunk(records, end, state.evidence, planner)
        return replace(found, sample=sampler.take(records.rows)) if sampler else found

    budget = file.budget(writers=0)
    budget = budget._replace(parsers=1) if one_by_one else budget
    with closing(reader.map(examine, file, state.position, budget, load_id)) as groups:
        for findings, _ in groups:
            for found in findings:
                state = Survey(
                    found.position,
                    merge(state.evidence, found.evidence),
                    state.rows + found.rows,
                    state.bad_records + found.bad_records,
                    state.first_reject or found.first_reject,
                    sample=state.sample and found.sample and state.sample + found.sample,
                    rejects=first_few([*state.rejects, *found.rejects]),
                )
                yield state


def check_bad_records(source: str, state: Survey, options: Options) -> None:
    if state.bad_records > options.reject_limit(state.records):
        raise TooManyRejects(
            f"{source} has more than {described_limit(options)} bad records. The first is on ",
            described_reject(state.first_reject),
            ". Fix the file or the options, or raise ",
            Way("max_rejects"),
            ".",
        ).of(source, state.bad_records, state.rejects)


def described_limit(options: Options) -> str:
    return f"{options.max_rejects:,}" if isinstance(options.max_rejects, int) else options.max_rejects


def described_reject(text: str) -> Message:
    """Mark the reason in `line N: reason` as row data: a database's or a transform's words may quote any value."""
    place, colon, reason = text.partition(": ")
    return Message(place, colon, Value(reason))
