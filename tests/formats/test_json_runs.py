"""Sparse and dense records are decoded in different ways, and must read alike."""

import json
import random

import pyarrow as pa
import pytest

from ladle.errors import BadFile
from ladle.formats.json.syntax import MAX_DEPTH
from ladle.schema.origin import Origin
from tests.formats.reading import read

VALUES = [[1, -5], ["", 'é"\n', "null"], [True, False], [{"a": [1, "x, y"]}, [], {}], [2.5, "word", [1]]]


def spelled(value):
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


@pytest.mark.parametrize("seed", range(4))
def test_records_of_changing_density_are_read_back(tmp_path, seed):
    rng = random.Random(seed)
    pools = {f"k{number}": [*rng.choice(VALUES), None] for number in range(40)}
    records = [
        {key: rng.choice(pools[key]) for key in rng.sample(list(pools), rng.randrange(most + 1))}
        for most in (3, 40, 40, 2)
        for _ in range(300)
    ]
    (path := tmp_path / "a.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    result = read(path, 100_000, resuming=seed == 0)
    filled = [record for record in records if record]
    assert result.rows == [{key: spelled(value) for key, value in row.items() if value is not None} for row in filled]
    assert (result.raws, result.skipped) == (list(map(json.dumps, filled)), len(records) - len(filled))


def test_a_deep_value_of_a_rare_key_is_named_by_its_line(tmp_path):
    lines = ['{"a": 1, "b": []}', *['{"a": 1}'] * 5, f'{{"b": {"[" * (MAX_DEPTH + 1)}{"]" * (MAX_DEPTH + 1)}}}']
    (path := tmp_path / "a.jsonl").write_text("\n".join(lines) + "\n")
    with pytest.raises(BadFile, match="line 7"):
        read(path)


@pytest.mark.parametrize(
    "odd",
    [
        ['{"a": [{}', "{}]}", '{"a": []}, {"a": []}'],
        ['{"a": [], "a": [1]}'],
        ['{"\\u0061": [], "a": [1]}'],
        ["7"],
    ],
)
def test_odd_lines_in_a_long_regular_run_are_rejected(tmp_path, odd):
    regular = ['{"a": [1, 2], "é": "%s"}' % ("x" * 50)] * 2000
    (path := tmp_path / "a.jsonl").write_text("\n".join([*regular, *odd, *regular]) + "\n", encoding="utf-8")
    result = read(path)
    assert [(reject.line, reject.raw) for reject in result.rejects] == list(enumerate(odd, 2001))
    assert (result.column("a"), result.lines[-1]) == (["[1,2]"] * 4000, 4000 + len(odd))


def test_a_sparse_column_is_typed_apart_from_those_beside_it(tmp_path):
    (path := tmp_path / "a.jsonl").write_text('{"a": 1}\n{"b": 1e5}\n{"c": 1.5}\n{"d": [NaN]}\n{"e": []}\n')
    kinds = (pa.int64(), Origin.CANONICAL, Origin.CANONICAL, Origin.LITERAL, Origin.JSON)
    assert read(path).kinds == {name: {kind} for name, kind in zip("abcde", kinds, strict=True)}
