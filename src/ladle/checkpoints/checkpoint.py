"""A checkpoint is the record of one file's load into one table, and the only truth about its progress."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from enum import Enum, IntEnum, StrEnum, auto
from typing import Any

from ladle.checkpoints.excess import Excess
from ladle.checkpoints.position import Position, digest_of
from ladle.checkpoints.sample import Sample
from ladle.formats.base import CUT, UNENDED, Reject
from ladle.report import Counts
from ladle.schema.evidence import Evidence
from ladle.schema.names import loosely

HEAD_RECORDS = 100
"""Two files that share so many first records are versions of one export."""
LOST = "lost"
"""The `storage` of a checkpoint whose table was found empty. Where only a search misses its rows, it is not stored."""
UNSURE = "unsure"
"""The `storage`, never stored, of a checkpoint whose rows a search of the table could neither find nor rule out."""


class Match(Enum):
    """How an input compares with what a checkpoint has written."""

    DIFFERENT = auto()
    SAME = auto()
    LONGER = auto()
    LAST_RECORD_GREW = auto()


class Status(StrEnum):
    OPEN = "open"
    FINISHED = "finished"
    ABANDONED = "abandoned"
    REPLACED = "replaced"
    """A later `replace` took its rows away."""
    UNDOING = "undoing"
    """`ladle undo` has begun to take its rows out."""
    UNDONE = "undone"


class Route(StrEnum):
    DIRECT = "direct"
    """Batch by batch into the table."""
    CREATE = "create"
    """Into a staging table that becomes the table."""
    MERGE = "merge"
    """Into a staging table, and from there into the table in one transaction."""
    GROUP = "group"
    """Stands for no file. It stays open while several are upserted again, so that a rerun knows which are done."""


class Due(IntEnum):
    """What a finished checkpoint with an owner waits for."""

    OTHER_FILES = 0
    SQL = 1
    MOVES = 2


@dataclass(frozen=True)
class Survey:
    """What a first reading of the input, which writes no rows, has found up to `position`."""

    position: Position
    evidence: Evidence = field(default_factory=dict)
    rows: int = 0
    """The records that are well-formed and fit their columns. The table may still reject some."""
    bad_records: int = 0
    first_reject: str = ""
    done: bool = False
    sample: Sample | None = field(default_factory=Sample)
    """None where the survey takes none, since it misses the first records."""
    rejects: Sequence[Reject] = ()
    """The first few of the bad records."""

    @property
    def records(self) -> int | None:
        """How many the input has, once that is known."""
        return self.rows + self.bad_records if self.done else None


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    id: str
    target: str
    source: str
    version: str = ""
    """The source's version when it was loaded."""
    size: int | None = None
    head: str
    """A digest of the first records."""
    serial: int
    """Numbers the checkpoints with this target and head. It is unique, so one of two racing loads fails."""
    run: str
    """The latest run to work on it, or on the steps after it."""
    writer: str = ""
    """The latest run to write under it. The first release did not keep this."""
    runs: Sequence[str] = ()
    """The runs that worked on it before, latest first. Its rejects are theirs too."""
    excess: Excess | None = None
    """The rejects that stopped its latest run."""
    route: Route
    settings: str
    """A digest of the options that bear on the result."""
    part: str = ""
    """Which of the file's tables: a member, a sheet or a key."""
    has_full_head: bool = False
    """`head` covers all of `HEAD_RECORDS`."""
    start: Position
    """Past the beginning where the file has grown since an earlier load."""
    position: Position
    survey: Survey
    group: str = ""
    status: Status = Status.OPEN
    step: int = 0
    """Goes up with every change, which is made only if it is still what the writer last saw."""
    counts: Counts = field(default_factory=Counts)
    submitted: int = 0
    """The rows handed to the database, whether or not it took them."""
    plan: Sequence[Sequence[str]] = ()
    stage: str = ""
    """A digest of all that the staged rows depend on."""
    header: str = ""
    dialect: Mapping[str, Any] = field(default_factory=dict)
    updated_at: str = ""
    name: str = ""
    """See `name_of`."""
    partition: str = ""
    listing: str = ""
    """A digest of the folder or glob that found the file."""
    newest: str = ""
    """The name that sorts last among that listing's files so far."""
    storage: str | None = None
    """The table's storage when the rows went in, if it is known."""
    sample: Sample | None = None
    scope: Sequence[int] | None = None
    """Hashes of the file's values in the columns of `--within`, or None if they are unknown or too many."""
    keyed: bool = False
    """Each record has keys of its own, as in JSON."""
    end_vouched: bool = False
    """An option said that the last line is whole."""
    supersedes: Sequence[str] = ()
    """The unfinished checkpoints that are given up once this file is found sound."""
    owner: str = ""
    """The flow or command whose run has yet to be told of this load."""
    due: int = Due.OTHER_FILES
    retry_of: str = ""
    """An earlier load of the same records, all of which were rejected. Only one of the two is kept."""
    removed: int = 0
    """The rows that `ladle undo` has taken out, of this load and of those that it undid at the same time."""

    @property
    def date(self) -> str:
        return self.updated_at.partition("T")[0]

    @property
    def is_lost(self) -> bool:
        return self.storage == LOST

    @property
    def is_unsure(self) -> bool:
        return self.storage == UNSURE

    @property
    def is_cut(self) -> bool:
        return self.position.cursor.state == CUT

    @property
    def ends_with_break(self) -> bool | None:
        """Whether the file ended with a line break, or None where it says nothing of its sender's habit."""
        is_whole = self.status is Status.FINISHED or (self.status is Status.REPLACED and self.counts.read > 0)
        if not (self.dialect and self.sample and self.sample.records and is_whole) or self.is_cut:
            return None
        return True if self.position.cursor.state != UNENDED else None if self.end_vouched else False

    @property
    def columns(self) -> Collection[str]:
        """The file's columns, named as in a sample."""
        return self.sample.recipe.columns if self.sample else [loosely(column) for _, column, _, _ in self.plan]

    @property
    def filled(self) -> Collection[str]:
        """The columns that the file gave values to; of JSON, those that every record did."""
        if self.sample:
            return self.sample.always_filled if self.keyed else self.sample.sometimes_filled
        return () if self.keyed else self.columns

    @property
    def has_rows(self) -> bool:
        """Whether it wrote rows that readers saw, or passed over rows that the table had."""
        merged = self.route is Route.MERGE and self.status is Status.FINISHED
        return self.visible_rows > 0 or (merged and self.submitted > self.counts.rejected)

    @property
    def is_all_rejected(self) -> bool:
        """Whether it finished with rejects and no row. A last record that may be cut is no fault of the table's."""
        return self.status is Status.FINISHED and not self.has_rows and self.counts.rejected > (1 if self.is_cut else 0)

    @property
    def is_vain_retry(self) -> bool:
        """Whether a folder tried the file again and had all of it rejected again, which is no news."""
        return bool(self.retry_of and self.listing) and self.is_all_rejected

    @property
    def is_in_table(self) -> bool:
        """Whether its rows are in the table, or on their way there."""
        is_admitted = self.status is Status.OPEN and self.route is Route.DIRECT and bool(self.plan)
        return (self.has_rows or is_admitted) and self.status is not Status.REPLACED and not self.is_lost

    @property
    def has_progress(self) -> bool:
        return self.position.offset > self.start.offset

    @property
    def has_survey_gap(self) -> bool:
        """Whether the survey has passed over rows that were staged by a plan from the first ones."""
        return self.route is Route.CREATE and self.survey.sample is None and not self.survey.done

    @property
    def visible_rows(self) -> int:
        is_shown = self.route is Route.DIRECT or self.status in (Status.FINISHED, Status.UNDOING)
        return self.counts.written if is_shown and self.status is not Status.UNDONE else 0

    def ended(self, status: Status) -> "Checkpoint":
        """Return it with that status, and without what only a running load needs."""
        survey = replace(self.survey, evidence={}, first_reject="", sample=None, rejects=())
        is_compared = status is Status.FINISHED or replace(self, status=status).visible_rows
        sample = replace(self.sample, hits={}, probed=()) if self.sample and is_compared else None
        return replace(self, status=status, survey=survey, sample=sample, excess=None)

    def rewound(self) -> "Checkpoint":
        """Return it as it was before any row was written."""
        sample = self.sample if self.survey.done else Sample()  # or else it is taken as the rows are written
        return replace(self, position=self.start, counts=Counts(), submitted=0, stage="", sample=sample)


def name_of(base_name: str, partition: str) -> str:
    """Return what `--identity name` goes by. It is a digest, since a URL's last part may be a secret."""
    return digest_of(base_name, partition)


def timestamp(moment: datetime) -> str:
    """Return a time as `updated_at` has it."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds")
