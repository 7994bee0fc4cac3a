"""The decision whether a file is the same load, with no file and no database."""

from dataclasses import replace

import pytest

from ladle.checkpoints.checkpoint import LOST, Checkpoint, Match, Route, Status, Survey
from ladle.checkpoints.position import Position
from ladle.checkpoints.sample import Recipe, Sample
from ladle.errors import Refused
from ladle.formats.base import CUT, UNENDED, Cursor
from ladle.load.identity import Candidate, Contents, Done, Resume, Start, decide, expects_line_break
from ladle.options import Options
from ladle.report import Counts

SAME, LONGER, DIFFERENT = Match.SAME, Match.LONGER, Match.DIFFERENT
UPSERT = {"mode": "upsert", "key": "id"}


def sample(keys, columns=("id", "name")):
    names = frozenset(columns)
    return Sample(Recipe((), names), len(keys), dict.fromkeys(keys, 1), names, names, hits=dict.fromkeys(keys, 1))


def at(offset, state="", body=None):
    return Position(Cursor(offset, 9, state), body=body)


FILE = Candidate(source="/in/a.csv", name="a", version="new", head="head", table="t", run="now")
LOADED = Checkpoint(
    id="id",
    target="t",
    source=FILE.source,
    version="old",
    size=90,
    head="head",
    serial=1,
    run="then",
    route=Route.DIRECT,
    settings="",
    part="",
    has_full_head=True,
    start=at(0),
    position=at(90),
    survey=Survey(at(90)),
    status=Status.FINISHED,
    counts=Counts(written=100),
    name="a",
    sample=sample(range(100)),
    dialect={"separator": ","},
)
UNFINISHED, EMPTIED = replace(LOADED, status=Status.OPEN), replace(LOADED, storage=LOST)
OTHER = replace(LOADED, id="other", source="/in/b.csv", name="b")
UNRELATED = replace(OTHER, head="another")
WAS_CUT = replace(LOADED, position=at(90, CUT, body=at(80)))
LISTED = {"listed": True, "alone": False, "forceable": False}


def outcome(earlier, file=(), **options):
    """The verdict's kind, or the ways on that the refusal names."""
    try:
        verdict = decide(FILE._replace(**dict(file)), earlier, Options.parse(options))
    except Refused as refusal:
        return " ".join(f"{way.name}={way.value}".removesuffix("=True").removesuffix("=None") for way in refusal.ways)
    return "tail" if isinstance(verdict, Start) and verdict.after else type(verdict)


@pytest.mark.parametrize(
    ("checkpoint", "match", "file", "options", "expected"),
    [
        (UNFINISHED, LONGER, {}, {}, Resume),
        (UNFINISHED, LONGER, {}, {"again": True}, Resume),
        (UNFINISHED, DIFFERENT, {}, {}, "mode=add-missing mode=upsert within"),
        (UNFINISHED, LONGER, {"settings": "other"}, {}, "resume_changed again"),
        (replace(UNFINISHED, storage=LOST), LONGER, {}, {}, "again drained"),
        (LOADED, SAME, {}, {}, Done),
        (LOADED, LONGER, {}, {}, "tail"),
        (LOADED, DIFFERENT, {}, {}, "mode=add-missing mode=upsert within again"),
        (LOADED, SAME, {}, {"again": True}, Start),
        (LOADED, SAME, LISTED, {"again": True}, Done),
        (replace(LOADED, owner="flow"), SAME, {"owner": "flow"}, {"again": True}, Done),
        (OTHER, SAME, {}, {}, Done),
        (OTHER, SAME, {}, {"identity": "name"}, Start),
        (OTHER, SAME, {}, {"file_column": "f"}, "identity=name identity=content"),
        (OTHER, LONGER, {}, {"file_column": "f"}, "identity=name identity=content"),
        (OTHER, SAME, {}, {"file_column": "f", "identity": "content"}, Done),
        (replace(OTHER, name="a"), SAME, {}, {"file_column": "f"}, Done),
        (EMPTIED, SAME, {}, {}, "again drained"),
        (EMPTIED, LONGER, {}, {}, "again drained"),
        (EMPTIED, DIFFERENT, {}, {}, Start),
        (EMPTIED, LONGER, LISTED, {"again": True}, Start),
        (EMPTIED, SAME, LISTED, UPSERT, Start),
        (LOADED, SAME, LISTED, UPSERT, Done),
        (OTHER, SAME, LISTED, UPSERT, Start),
        (LOADED, SAME, {}, UPSERT, Start),
        (WAS_CUT, SAME, {}, {}, Done),
        (WAS_CUT, SAME, {}, {"last_line": "whole"}, "tail"),
    ],
)
def test_by_the_bytes(checkpoint, match, file, options, expected):
    assert outcome([(checkpoint, match)], file, **options) == expected


@pytest.mark.parametrize(
    ("contents", "options", "expected"),
    [
        (Contents(sample(range(100, 200)), [UNRELATED]), {}, Start),
        (Contents(sample(range(70, 170)), [UNRELATED]), {}, "mode=add-missing mode=upsert within identity=name again"),
        (Contents(sample(range(70, 170)), [UNRELATED]), {"identity": "name"}, Start),
        (Contents(sample(range(70, 170)), [UNRELATED]), {"again": True}, Start),
        (Contents(sample(range(70, 170)), [UNRELATED]), UPSERT, Start),
        (Contents(sample(range(70, 170)), [replace(UNRELATED, storage=LOST)]), {}, Start),
        (Contents(sample(range(70, 170)), [replace(UNRELATED, status=Status.REPLACED)]), {}, Start),
        (Contents(sample(range(70, 170)), [replace(UNRELATED, sample=None)]), {}, Start),
        (Contents(sample([500]), [UNRELATED], ["name"]), {}, "rename missing_columns=allow"),
        (Contents(sample([500]), [UNRELATED], ["name"]), {"mode": "replace"}, "rename missing_columns=allow"),
        (Contents(sample([500]), [UNRELATED], ["name"]), {"missing_columns": "allow"}, Start),
        (Contents(sample([500]), [UNRELATED], ["name"]), UPSERT, Start),
        (Contents(sample([500]), [UNRELATED], ["never_filled"]), {}, Start),
    ],
)
def test_by_the_records(contents, options, expected):
    assert outcome([], {"contents": contents}, **options) == expected


def test_bringing_lost_rows_back_repeats_no_other_file():
    contents = Contents(sample(range(70, 170)), [UNRELATED])
    assert (
        outcome([(EMPTIED, SAME)], {"contents": contents}, again=True)
        == "mode=add-missing mode=upsert within identity=name"
    )


def test_a_json_key_that_only_some_records_had_may_be_missing():
    every = replace(UNRELATED, keyed=True)
    some = replace(every, sample=replace(every.sample, always_filled=frozenset(["id"])))
    verdicts = [
        outcome([], {"contents": Contents(sample([500]), loads, ["name"])}) for loads in ([every], [every, some])
    ]
    assert verdicts == ["rename missing_columns=allow", Start]


def test_an_end_is_doubted_only_where_all_earlier_files_had_a_line_break():
    unended = replace(LOADED, position=at(90, UNENDED))
    histories = [[], [LOADED], [LOADED, unended], [WAS_CUT, LOADED], [replace(unended, end_vouched=True), LOADED]]
    assert [expects_line_break(recent, Options()) for recent in histories] == [False, True, False, True, True]
