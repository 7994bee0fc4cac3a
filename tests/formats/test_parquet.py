import json
import random
import struct
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ladle.errors import BadFile
from ladle.formats import open_reader
from ladle.formats.arrow_values import spell_intervals
from ladle.formats.base import Cursor
from ladle.formats.parquet import column_groups
from ladle.options import Options
from ladle.schema.origin import Origin
from ladle.sources.content import Content
from ladle.sources.local import LocalFile
from ladle.units import KB, MB
from tests.formats.reading import read, read_every_way


@pytest.fixture
def save(tmp_path):
    def save(columns, **settings):
        pq.write_table(pa.table(columns), tmp_path / "a.parquet", **settings)
        return tmp_path / "a.parquet"

    return save


def test_native_types_pass_and_strings_stay_text(save):
    moment = datetime(2024, 1, 31, 9, 30, tzinfo=UTC)
    columns = {
        "price": pa.array([Decimal("1.50"), None], pa.decimal128(9, 2)),
        "at": pa.array([moment, None], pa.timestamp("ns", "Europe/Oslo")),
        "code": pa.array(["007", None], pa.large_string()),
        "kind": pa.array(["NA", None]).dictionary_encode(),
        "id": pa.array([uuid.UUID(int=1).bytes, None], pa.uuid()),
        "doc": pa.array(['{"a": 1}', None], pa.json_()),
        "half": pa.array([1.5, None], pa.float32()).cast(pa.float16()),
        "took": pa.array([timedelta(seconds=-90.5), None]),
        "hash": pa.array([b"ab", None], pa.binary(2)),
    }
    result = read_every_way(save(columns))
    assert list(result.rows[0].values()) == [
        *(Decimal("1.50"), moment, "007", "NA", str(uuid.UUID(int=1)), '{"a": 1}', 1.5, "PT-90.5S", b"ab")
    ]
    assert (result.rows[1], result.lines) == ({}, [1, 2])
    assert [result.kinds[name] for name in ("code", "kind", "doc")] == [{Origin.LITERAL}] * 2 + [{Origin.JSON}]
    assert json.loads(result.raws[0], parse_float=Decimal)["price"] == Decimal("1.50")


def test_old_style_timestamps_reach_the_year_9999(save):
    moments = [datetime(9999, 12, 31, 23, 59, 59, 999999), datetime(1, 1, 1)]
    assert read(save({"at": moments}, use_deprecated_int96_timestamps=True, store_schema=False)).column("at") == moments


def test_old_style_timestamps_keep_their_nanoseconds(save):
    nanos = pa.array([1000, 2000, 3001, None], pa.timestamp("ns"))
    path = save({"at": nanos}, use_deprecated_int96_timestamps=True, store_schema=False, row_group_size=2)
    content = Content(LocalFile(path), Options())
    chunks = open_reader(content, Options()).chunks(content.file(), Cursor(), MB)
    assert pa.concat_arrays(chunk.parse().rows["at"].cast(nanos.type) for chunk in chunks) == nanos


def test_infinite_dates_are_spelled_and_impossible_ones_refused(save):
    days = pa.array([2**31 - 1, 0, -(2**31) + 1, None], pa.date32())
    result = read(save({"day": days, "at": pa.array([[2**63 - 1]] * 4, pa.list_(pa.timestamp("us")))}))
    assert result.column("day") == ["infinity", "1970-01-01", "-infinity", None]
    assert result.column("at")[0] == '["infinity"]'
    with pytest.raises(BadFile, match="30,000 years"):
        read(save({"at": pa.array([2**62], pa.timestamp("ms"))}))


def test_intervals_are_spelled():
    packed = pa.array([struct.pack("<III", 14, 2, 3500), None], pa.binary(12))
    assert spell_intervals(packed).to_pylist() == ["P14M2DT3.5S", None]


def test_a_variant_is_refused_unless_it_is_left_out(save):
    path = save({"id": [1], "v": [{"metadata": b"\x01", "value": b"\x00"}]})
    with pytest.raises(BadFile, match=r"“v” .* VARIANT"):
        read(path)
    assert read(path, exclude="v").column("id") == ["1"]


def test_nested_values_become_json(save):
    inner = {"n": Decimal("0.10"), "day": date(2024, 1, 31), "at": datetime(2024, 1, 31, 9, tzinfo=UTC), "b": b"hi"}
    columns = {
        "struct": [inner | {"t": time(9, 30)}, None],
        "floats": [[0.1, float("nan"), None, float("-inf")], []],
        "map": pa.array([[(1, ["a"]), (2, None)], None], pa.map_(pa.int8(), pa.list_(pa.string()))),
        "pair": pa.array([[1, 2], [3, None]], pa.list_(pa.int8(), 2)),
    }
    result = read_every_way(save(columns))
    assert result.rows == [
        {
            "struct": '{"n":0.10,"day":"2024-01-31","at":"2024-01-31T09:00:00.000000Z",'
            '"b":"aGk=","t":"09:30:00.000000"}',
            "floats": '[0.1,"NaN",null,"-Infinity"]',
            "map": '{"1":["a"],"2":null}',
            "pair": "[1,2]",
        },
        {"floats": "[]", "pair": "[3,null]"},
    ]
    assert set.union(*result.kinds.values()) == {Origin.JSON}


def test_names_are_made_distinct(save):
    table = pa.table([[1], [2], [3], [4], [{"b": 5}]], names=["a", "A", "", "a.b", "a"])
    assert read(save(table)).rows == [{"a": "1", "A_2": "2", "column_3": "3", "a.b": "4", "a_3": '{"b":5}'}]


def test_a_file_without_rows_has_its_columns(save):
    result = read_every_way(save({"a": pa.array([], pa.int8()), "b": pa.array([], pa.list_(pa.string()))}))
    assert (result.columns, result.rows) == (["a", "b"], [])


LONG = "x" * (100 * KB)


@pytest.mark.parametrize(
    ("values", "settings"),
    [
        (["a"] * 5000 + [LONG] * 100, {}),
        (pa.array(["a"] * 5000 + [LONG] * 100).dictionary_encode(), {}),
        ([*map(str, range(5000)), *[LONG] * 100], {}),
        (["a"] * 5000 + [LONG] * 100, {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}),
        (
            [None] * 5000 + [LONG] * 100,
            {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY", "data_page_version": "2.0"},
        ),
        ([[]] * 5000 + [[0] * 30_000] * 100, {}),
        ([[]] * 5000 + [[[0, 1]] * 10_000] * 100, {"data_page_version": "2.0"}),
        ([{"a": ["a"]}] * 5000 + [{"a": [LONG]}] * 100, {"compression": "lz4"}),
    ],
    ids=[
        "dictionary",
        "categories",
        "many entries",
        "prefixes",
        "prefixes in v2",
        "lists",
        "lists of lists",
        "nested strings",
    ],
)
def test_chunks_are_sized_by_what_they_decode_to(save, values, settings):
    result = read(save({"a": values}, **{"compression": "zstd"} | settings), MB, places=False)
    assert len(result.rows) == 5100
    assert result.largest_chunk <= 2 * MB


def test_small_pages_are_not_kept_once_read(save):
    path = save(
        {"a": pc.random(1_000_000, initializer=1)}, use_dictionary=False, data_page_size=4 * KB, write_batch_size=64
    )
    content, before = Content(LocalFile(path), Options()), pa.total_allocated_bytes()
    with content.file() as file:
        chunks = open_reader(content, Options()).chunks(file, Cursor(), 100 * KB)
        held = [pa.total_allocated_bytes() - before for _ in chunks]
    assert len(held) > 50 and max(held) < MB


@pytest.mark.parametrize("page_bytes", [100, 5 * KB, 16 * KB, 20 * KB, 100 * KB])
def test_pages_of_any_size_read_right(save, page_bytes):
    rng = random.Random(page_bytes)
    columns = {name: [rng.randbytes(rng.choice((0, 9, 900))) for _ in range(2000)] for name in "ab"}
    result = read(
        save(
            columns, use_dictionary=["a"], dictionary_pagesize_limit=KB, data_page_size=page_bytes, write_batch_size=3
        ),
        50 * KB,
        places=False,
    )
    assert {name: result.column(name) for name in "ab"} == columns


def test_columns_that_do_not_fit_side_by_side_go_by_way_of_the_disk(save, monkeypatch, ladle_home):
    spools, spool = [], column_groups.spool
    monkeypatch.setattr(column_groups, "spool", lambda: spools.append(spool()) or spools[-1])
    columns = {f"c{number}": range(number, number + 3000) for number in range(12)}
    path = save(columns | {"last": [{"x": 1, "y": "z"}] * 3000})
    whole = read(path, places=False)
    assert not spools
    assert read(path, 100_000, resuming=True, places=False, memory="2MB") == whole
    assert spools and all(file.closed for file in spools)
    assert not list((ladle_home / "spool").iterdir())


@pytest.mark.parametrize(
    ("values", "settings"),
    [
        (["x" * (2 * MB)], {}),
        (["x" * (2 * MB)], {"use_dictionary": False}),
        (["a"] * 100 + ["x" * (2 * MB)], {"use_dictionary": False}),
        ([[]] * 5000 + [[0] * 500_000], {}),
    ],
    ids=["dictionary", "plain", "among small ones", "list"],
)
def test_a_row_past_the_limit_is_refused(save, values, settings):
    with pytest.raises(BadFile, match="--max-record"):
        read(save({"a": values}, **settings), places=False, max_record="1MB")


def test_what_cannot_fit_names_the_memory_that_it_needs(save):
    path = save({"a": range(500_000)}, use_dictionary=False, data_page_size=8 * MB, max_rows_per_page=10**6)
    with pytest.raises(BadFile, match=r"Column “a” .* --memory \d+MB"):
        read(path, memory="8MB")
    with pytest.raises(BadFile, match=r"so many row groups .* --memory \d+MB"):
        read(save({"a": range(3000)}, row_group_size=1), memory="8MB")
    with pytest.raises(BadFile, match="2,001 columns"):
        read(save({f"c{number}": [1] for number in range(2001)}))


def test_strings_that_are_not_utf8_are_refused(save):
    with pytest.raises(BadFile, match="UTF8"):
        read(save({"a": pa.array([b"caf\xe9"]).view(pa.string())}))


def test_a_file_cut_short_is_refused(save):
    path = save({"a": range(100)})
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(BadFile, match="cut short"):
        read(path)


def test_damage_to_the_pages_is_refused_or_harmless(save):
    columns = {"a": [f"v{number % 9}" for number in range(60)], "b": [[number] * 3 for number in range(60)]}
    path = save(columns, write_page_checksum=True)
    sound, rows, rng, refusals = path.read_bytes(), read(path).rows, random.Random(1), 0
    pages_end = len(sound) - 8 - int.from_bytes(sound[-8:-4], "little")
    for _ in range(150):
        at = rng.randrange(5, pages_end)
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 1 << rng.randrange(8)]) + sound[at + 1 :])
        try:
            assert read(path, places=False).rows == rows
        except BadFile:
            refusals += 1
    assert refusals > 75


def page_header(*numbers, details=()):
    """Thrift for a page's kind and sizes, and for the fields of a version 2 page."""

    def field(number):
        zigzag, digits = 2 * number if number >= 0 else -2 * number - 1, []
        while zigzag > 127:
            digits.append(zigzag & 127 | 128)
            zigzag >>= 7
        return bytes([0x15, *digits, zigzag])

    return b"".join([*map(field, numbers), *([b"\x5c", *map(field, details), b"\0"] if details else []), b"\0"])


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        (page_header(3, 20, 20, details=(9, 0, 9, 0, 30, 30)), "sizes make no sense"),
        (page_header(3, 20, 20, details=(-9, 0, 9, 0, 1, 1)), "sizes make no sense"),
        (page_header(-33, 97, 2**30), "past the end of its column"),
    ],
)
def test_a_page_header_with_impossible_sizes_is_refused_before_they_are_used(save, header, cause):
    path = save({"a": [[number] * 3 for number in range(60)]}, data_page_version="2.0", use_dictionary=False)
    sound = path.read_bytes()
    path.write_bytes(sound[:4] + header + sound[4 + len(header) :])
    with pytest.raises(BadFile, match=cause):
        read(path)


texts = st.none() | st.text('a"\\\n\0é😀', max_size=4)
shapes = st.none() | st.fixed_dictionaries({"s": texts, "l": st.none() | st.lists(st.none() | st.lists(texts))})
SHAPE = pa.struct({"s": pa.string(), "l": pa.list_(pa.large_list(pa.string()))})


@settings(max_examples=60)
@given(st.lists(shapes, max_size=20), st.integers(1, 9), st.integers(1, 3000), st.sampled_from(["1.0", "2.0"]))
def test_any_row_groups_and_batch_size_give_the_same_rows(save, values, group_rows, batch_bytes, version):
    columns = {"n": pa.array(range(len(values)), pa.int32()), "v": pa.array(values, SHAPE)}
    result = read(save(columns, row_group_size=group_rows, data_page_version=version), batch_bytes, resuming=True)
    assert [text and json.loads(text) for text in result.column("v")] == values
    assert [json.loads(raw) for raw in result.raws] == [{"n": n, "v": value} for n, value in enumerate(values)]
    assert result.lines == list(range(1, len(values) + 1))


@pytest.mark.parametrize("settings", [{}, {"write_page_index": True}, {"compression": "none", "use_dictionary": False}])
@pytest.mark.parametrize("later", [[4, 5, 6], [4], list(range(99))])
def test_joined_files_are_never_read_as_one_of_them(save, settings, later):
    first = save({"a": [1, 2, 3]}, **settings).read_bytes()
    path = save({"a": later}, **settings)
    path.write_bytes(first + path.read_bytes())
    with pytest.raises(BadFile, match=r"several Parquet files|cannot be read as Parquet"):
        read(path)


@pytest.mark.parametrize("group", [0, 1, 2])
def test_a_damaged_entry_in_the_footer_is_an_error_and_no_abort(save, group):
    path = save({"a": pa.array(["x"] * 3), "b": pa.array([1] * 3)}, row_group_size=1)
    two_levels, one_level = b"\x19\x26\x00\x02\x00", b"\x19\x16\x80\x00\x00"  # a histogram, in Thrift
    parts = path.read_bytes().split(two_levels)
    assert len(parts) == 7
    at = 2 * group + 2
    path.write_bytes(two_levels.join(parts[:at]) + one_level + two_levels.join(parts[at:]))
    with pytest.raises(BadFile, match=r"cannot be read as Parquet.*histogram"):
        read(path)
