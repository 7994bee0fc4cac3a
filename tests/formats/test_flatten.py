import io
import json
import random
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ladle.errors import BadFile
from ladle.formats.flattening import MAX_LEVELS
from ladle.load import admin
from tests.formats.reading import read, read_every_way
from tests.rehearse.test_growth import grow


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture(params=["a.jsonl", "a.json", "a.parquet"])
def save(request, tmp_path):
    def save(*records):
        path = tmp_path / request.param
        if path.suffix == ".parquet":
            pq.write_table(pa.Table.from_struct_array(pa.array(records)), path)
        else:
            path.write_text(lines(*records) if path.suffix == ".jsonl" else json.dumps(records, indent=1))
        return path

    return save


def test_each_path_is_a_column_and_lists_stay_whole(save):
    full = {"id": 1, "who": {"name": "Ana", "home": {"zip": "00501"}, "tags": [{"a": 1}]}}
    result = read_every_way(save(full, {"id": 2, "who": None}, {"id": 3, "who": {"home": {}}}), flatten=True)
    first = {"id": "1", "who_name": "Ana", "who_home_zip": "00501", "who_tags": '[{"a":1}]'}
    assert result.rows == [first, {"id": "2"}, {"id": "3"}]


@pytest.mark.parametrize("other", [{"a_b": 2}, {"A_B": 2}, {"a": {"B": 2, "b": 3}}])
def test_two_paths_that_give_one_name_are_refused_and_the_way_on_works(save, other):
    path = save(*[{"a": {"b": 1}}] * 30, other)
    for batch_bytes, resuming in ((1 << 20, False), (100, True)):
        with pytest.raises(BadFile, match=r"“a\.b”.*--type a=json"):
            read(path, batch_bytes, resuming, flatten=True)
    assert "a" in read(path, flatten=True, type={"a": "json"}).columns


def test_an_object_below_the_deepest_level_stays_json(save):
    record = {"z": 1}
    for _ in range(MAX_LEVELS):
        record = {"a": record}
    assert read(save(record), flatten=True).rows == [{"_".join("a" * MAX_LEVELS): '{"z":1}'}]


def test_too_many_paths_are_refused_unless_their_object_is_left_out(save):
    path = save({"id": 1, **{half: {f"k{number}": 1 for number in range(1001)} for half in "ab"}})
    with pytest.raises(BadFile, match=r"2,000 paths.*--type"):
        read(path, flatten=True)
    assert len(read(path, flatten=True, exclude="a").columns) == 1003


def test_a_rehearsal_gives_a_nested_key_new_values(save):
    path = save(*({"who": {"code": code, "tags": [{"code": 1}]}} for code in (1, 2)))
    path.write_bytes(grow(path.name, path.read_bytes(), 3, [["who_code"]], flatten=True))
    result = read(path, flatten=True)
    assert (result.column("who_code"), set(result.column("who_tags"))) == (list("123456"), {'[{"code":1}]'})


def test_a_key_that_repeats_inside_an_object_rejects_its_record(tmp_path):
    (path := tmp_path / "a.jsonl").write_text('{"a":{"b":1}}\n' * 9 + '{"a":{"b":1,"b":2}}\n{"a":{"b":NaN}}\n')
    result = read_every_way(path, flatten=True)
    assert ([reject.line for reject in result.rejects], result.column("a_b")[-1]) == ([10], "NaN")


keys = st.sampled_from("abé")
trees = st.recursive(st.none() | st.integers() | st.text("a{\n"), lambda inner: st.dictionaries(keys, inner))


@settings(max_examples=100)
@given(st.lists(st.dictionaries(keys, trees, min_size=1), min_size=1, max_size=8), st.integers(1, 900))
def test_no_value_is_lost_whatever_its_parents_are_elsewhere(tmp_path, records, batch_bytes):
    def leaves(value, name):
        if not isinstance(value, dict):
            return {} if value is None else {name[1:]: str(value)}
        return {path: leaf for key in value for path, leaf in leaves(value[key], f"{name}_{key}").items()}

    (path := tmp_path / "a.jsonl").write_text(lines(*records))
    assert read(path, batch_bytes, True, flatten=True).rows == [leaves(record, "") for record in records]


@pytest.mark.parametrize("batch_size", [None, 60])
def test_a_null_parent_is_no_column_but_one_with_a_value_is(db, batch_size):
    empty = [{"id": id_, "who": None, "at": {}, "note": None} for id_ in range(5)]
    last = [{"id": 5, "who": {"name": "Ana"}, "at": {"day": 3}}, {"id": 6, "at": "noon"}]
    db.load(lines(*empty, *last), "in.jsonl", flatten=True, batch_size=batch_size)
    assert db.sql("select * from t where id > 4 order by id") == [
        (5, None, None, "Ana", 3),
        (6, "noon", None, None, None),
    ]


def test_in_an_upsert_a_null_parent_clears_its_columns(db):
    options = {"flatten": True, "mode": "upsert", "key": "id"}
    db.load(lines({"id": 1, "who": {"name": "Ana", "home": {"zip": "1"}}}), "in.jsonl", **options)
    db.load(lines({"id": 1, "who": None}), "next.jsonl", **options)
    assert db.sql("select * from t") == [(1, None, None)]


@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
def test_rejects_are_exported_and_load_with_the_same_options(postgres, kind):
    postgres.sql("create table t (who_age bigint check (who_age > 0), who_born date, who_tags jsonb)")
    who = pa.struct([("age", pa.int64()), ("born", pa.date32()), ("tags", pa.map_(pa.string(), pa.int64()))])
    path, options = postgres.folder / f"in.{kind}", {"flatten": True}
    if kind == "parquet":
        pq.write_table(pa.table({"who": pa.array([(-7, date(2020, 1, 2), [("k", 1)])], who)}), path)
    else:
        path.write_text(lines({"who": {"age": -7, "born": "2020-01-02", "tags": {"k": 1}}}))
        options["type"] = {"who_tags": "json"}
    assert postgres.load_files(path, **options).rejected == 1
    admin.export_rejects(postgres.url, out := io.StringIO())
    postgres.load(out.getvalue().replace("-7,", "7,"), "fixed.jsonl", **options)
    assert postgres.sql("select * from t") == [(7, date(2020, 1, 2), {"k": 1})]


def test_a_night_on_which_an_object_is_always_null_lacks_no_column(sqlite):
    sqlite.load('{"id": 1, "who": {"name": "Ann"}}\n', "a.jsonl", flatten=True)
    sqlite.load('{"id": 2, "who": null}\n', "b.jsonl", flatten=True)
    assert sqlite.sql("select * from t") == [(1, "Ann"), (2, None)]


@pytest.mark.parametrize("odd", [None, {}, "Ann", {"name": {"first": "A"}}, {"home": None}, {"home": {}}, {"new": 1}])
@pytest.mark.parametrize("options", [{}, {"type": {"who_home": "json"}}])
def test_long_runs_give_what_single_records_do(tmp_path, odd, options):
    rng = random.Random(str(odd))
    records = [{"id": number, "who": {"name": "Bo", "home": {"zip": "1", "at": [{}]}}} for number in range(400)]
    for record in rng.sample(records[200:], 4):
        record["who"] = odd
    del records[300]["who"]
    (path := tmp_path / "a.jsonl").write_text(lines(*records))
    assert read(path, flatten=True, **options) == read(path, 1, flatten=True, **options)
