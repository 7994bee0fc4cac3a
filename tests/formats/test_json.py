import gzip
import json
import re

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ladle.errors import BadFile
from ladle.formats.json.syntax import MAX_DEPTH
from ladle.formats.json.uniform import Template
from ladle.schema.origin import Origin
from tests.formats.reading import read, read_every_way


@pytest.fixture
def save(tmp_path):
    def save(text, name="a.jsonl"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


def test_numbers_keep_their_spelling(save):
    spellings = ["1.50", "0.10", "1E5", "-0", "1e999", "18446744073709551617", "NaN", "-Infinity", "7"]
    result = read_every_way(save("".join(f'{{"n": {n}}}\n' for n in spellings)))
    assert result.column("n") == spellings
    assert result.kinds["n"] == {Origin.CANONICAL}


def test_each_kind_of_value_gives_its_column_a_type(save):
    result = read(
        save(
            '{"i":9007199254740993,"b":true,"s":"12","j":{"a": [1.0, "x y"]},"mixed":"x","odd":[NaN],"none":null}\n'
            '{"i":null,"b":false,"s":"","j":[],"mixed":[ 1.50 ],"odd":[1]}\n'
        )
    )
    assert result.kinds == {
        "i": {pa.int64()},
        "b": {pa.bool_()},
        "s": {Origin.LITERAL},
        "j": {Origin.JSON},
        "mixed": {Origin.LITERAL},
        "odd": {Origin.LITERAL},
    }
    assert result.column("j") == ['{"a":[1.0,"x y"]}', "[]"]
    assert result.column("mixed") == ["x", "[1.50]"]
    assert result.columns[-1] == "none"


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_line_ends_blank_lines_and_empty_objects(save, end):
    result = read_every_way(save(end.join(['{"a":1}', "", "  ", "{ }", '\ufeff{"a":2}', '{"a":null}', '{"a":3}'])))
    assert (result.column("a"), result.lines, result.skipped) == (["1", "2", None, "3"], [1, 5, 6, 7], 3)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ('{"a":2,"b":"was', "ends too early"),
        ('{"a":2}{"a":3}', "trailing characters"),
        ('{"a":01}', "not valid JSON"),
        ('{"a":1NaN}', "not valid JSON"),
        ('{"a":"tab\there"}', "not valid JSON"),
        ("[1,2]", "an array"),
        ("null", "null"),
        ("7", "a number"),
        ('{"a":2,"a":3}', "twice"),
        ('{"new":1,"a":2,"\\u0061":3}', "twice"),
        ('{"a":"\\ud83d!"}', "\\ud83d is half of a character"),
        ('{"a":["\\ud83d\\ude00\\udc00"]}', "\\udc00 is half of a character"),
    ],
)
def test_a_bad_line_is_rejected_whole_and_adds_no_column(save, line, reason):
    result = read_every_way(save(f'{{"a":1}}\n{line}\n{{"a":4}}\n'))
    [reject] = result.rejects
    assert (result.columns, result.column("a"), reject.line, reject.raw) == (["a"], ["1", "4"], 2, line)
    assert reason in reject.reason


def test_a_repeated_key_is_noticed_beside_an_absent_one(save):
    result = read(save('{"a":1,"b":1}\n' + " " * 70_000 + '\n{"a":1,"a":2}\n{"a":3,"a":3}\n'))
    assert ([reject.line for reject in result.rejects], result.column("a")) == ([3], ["1", "3"])


def test_keys_that_differ_in_case_share_a_column_unless_they_come_together(save):
    result = read_every_way(save('{"id":1,"t":2,"T":3}\n{"T":4,"ID":5}\n{"T":6,"t":7}\n{"id":8,"ID":9}\n'))
    assert result.rows == [{"id": "1", "t": "2", "T_2": "3"}, {"id": "5", "T_2": "4"}, {"t": "7", "T_2": "6"}]
    assert [reject.line for reject in result.rejects] == [4]


def test_odd_keys_get_names(save):
    line = json.dumps({"": 1, ' say "hi"\n': 2, "a\\b": 3, "column_1": 4, ":": 5}) + "\n"
    result = read_every_way(save(line * 40))
    assert result.rows == [{"column_1": "1", 'say "hi"': "2", "a\\b": "3", "column_1_2": "4", ":": "5"}] * 40


@pytest.mark.parametrize("template", ['{"a":"%b"}\n', '{"%b":1}\n', "%b\n"])
def test_bytes_that_are_not_utf8_refuse_the_file(save, template):
    path = save(b'{"a":"x"}\n' * 50 + template.encode() % b"caf\xe9" + b'{"a":"x"}\n' * 50)
    for batch_bytes in (1, 400, 1 << 20):
        with pytest.raises(BadFile, match=r"line 51.* --encoding"):
            read(path, batch_bytes)


def test_other_encodings(save):
    assert read(save('{"a":"café"}'.encode("cp1252")), encoding="cp1252").column("a") == ["café"]
    assert read(save('[{"a":"café"}]'.encode("utf-16"), "a.json")).column("a") == ["café"]


ROWS = [{"id": 1, "tags": [{"k": "]},{"}]}, {"id": 2, "tags": None}]


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("a.json", json.dumps(ROWS), {}),
        ("a.json", json.dumps(ROWS, indent=2), {}),
        ("a.json", json.dumps(ROWS)[:-1] + ",]", {}),
        ("a.json", "\n".join(json.dumps([row]) for row in ROWS), {}),
        ("a.json", "\n".join(map(json.dumps, ROWS)), {}),
        ("a.json", "".join(map(json.dumps, ROWS)), {}),
        ("a.json", "\n".join(json.dumps(row, indent=2) for row in ROWS), {}),
        ("a.json", json.dumps({"n": 2, "ids": [1, [2]], "result": {"no": {}, "rows": ROWS}, "errors": []}), {}),
        ("a.json", json.dumps({"links": [{"x": 1}], "a": {"b": ROWS}, "b": [{}]}, indent=1), {"json_key": "a.b"}),
        ("a.jsonl", "\n".join(json.dumps({"page": [row]}) for row in ROWS), {"json_key": "page"}),
        ("a.jsonl", json.dumps(ROWS, indent=2), {}),
        ("a.jsonl", "\n".join(json.dumps(row, indent=2) for row in ROWS), {}),
        ("export", "\n".join(map(json.dumps, ROWS)), {}),
        ("export.txt", json.dumps(ROWS, indent=2), {}),
    ],
)
def test_every_layout_gives_the_same_rows(save, name, text, options):
    result = read_every_way(save(text, name), **options)
    assert result.rows == [{"id": "1", "tags": '[{"k":"]},{"}]'}, {"id": "2"}]
    assert [json.loads(raw) for raw in result.raws] == ROWS


def test_lines_named_json_survive_a_broken_first_line(save):
    result = read(save('{"a":"x\n{"a":2}\n{"a":3}\n', "a.json"))
    assert (result.reader.name, result.column("a"), len(result.rejects)) == ("jsonl", ["2", "3"], 1)


@pytest.mark.parametrize("indent", [None, 2])
def test_a_lone_object_is_a_row(save, indent):
    assert read(save(json.dumps({"a": 1, "b": [2]}, indent=indent), "a.json")).rows == [{"a": "1", "b": "[2]"}]


@pytest.mark.parametrize("indent", [None, 2])
def test_the_option_that_a_doubtful_document_names_settles_it(save, indent):
    def document(value):
        return save(json.dumps(value, indent=indent), "a.json")

    assert read(document({"a": {"b": 1}, "c": [2]}), format="jsonl").rows == [{"a": '{"b":1}', "c": "[2]"}]
    assert read(document({"errors": [{"a": 1}], "extent": [[0, 1]]}), json_key="errors").rows == [{"a": "1"}]


def test_an_empty_object_and_one_with_a_grid_deep_inside_are_records(save):
    assert read(save("{}", "a.json")).skipped == 1
    assert read(save('{"id":1,"shape":{"points":[[0,1]]}}', "a.json")).column("id") == ["1"]


def test_an_empty_array_has_no_rows(save):
    assert read(save("[ ]\n", "a.json")).rows == []
    assert read(save('{"rows": []}', "a.json"), json_key="rows").rows == []


def test_elements_that_are_no_records_are_rejected_with_their_lines(save):
    result = read_every_way(save('[{"a":1},\n5,\n{"a":\ntru},\n{"a":NaN}, "x"]', "a.json"))
    assert (result.column("a"), result.lines) == (["1", "NaN"], [1, 5])
    assert [(reject.line, reject.raw) for reject in result.rejects] == [(2, "5"), (3, '{"a":\ntru}'), (5, '"x"')]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "is empty"),
        ("[[1,2],[3,4]]", {}, "no JSON objects"),
        ('[{"a":1},\n{"a":2}', {}, "cut short"),
        ('[{"a":1},\n{"a":"x', {}, "cut short"),
        ('{"rows":[{"a":1}]', {}, "cut short"),
        ('[{"a":1}\n{"a":2}]', {}, "not valid JSON on line 2"),
        ('[{"a":1},,{"a":2}]', {}, "not valid JSON on line 1"),
        ('[{"a":1}]\nError 500', {}, "not valid JSON on line 2"),
        ('{"a":[{"x":1}],"b":{"c":[{"x":2}]}}', {}, "“a” and “b.c”.*--json-key"),
        ('{"rows":[{"x":1}]}', {"json_key": "data"}, "no array of objects at “data”.*“rows”"),
        ('{"rows":[],"total":0}', {}, "“rows” is empty.*--json-key"),
        ('{"id":1,"items":[{"x":"%s"}]}\n{"id":2}' % ("x" * 300_000), {}, "--format jsonl"),
        ('{"head":[{"name":"a"}],"rows":[[1],[2]]}', {}, "arrays at “rows” beside the objects at “head”"),
        ('{"r":{"rows":[[1],[2]],"head":[{"name":"a"}]}}', {}, "arrays at “r.rows” beside the objects at “r.head”"),
        ('{"data":[],"errors":[{"message":"rate limit"}]}', {}, "“errors”, which seldom holds the data"),
        ('{"part":{"0":"bolt","1":"nut"},"qty":{"0":40,"1":15}}', {}, "may hold a table"),
        ('{"part":["bolt","nut"],"qty":[40,15]}', {}, "may hold a table"),
        ('{"range":"A1:B2","values":[["part","qty"],["bolt",40]]}', {}, "may hold a table"),
    ],
    ids=range(18),
)
def test_unsound_documents_are_refused(save, text, options, message):
    for batch_bytes in (1, 1 << 20):
        with pytest.raises(BadFile, match=message):
            read(save(text, "a.json"), batch_bytes, **options)


@pytest.mark.parametrize(("name", "layout"), [("a.jsonl", "%s\n%s\n%s\n"), ("a.json", "[%s,\n%s,\n%s]")])
class TestLimits:
    @pytest.fixture
    def around(self, save, name, layout):
        return lambda record: save(layout % ('{"a":1}', record, '{"a":1}'), name)

    def test_depth(self, around):
        def nested(depth):
            return around('{"a":%s}' % ("[" * (depth - 1) + "]" * (depth - 1)))

        assert len(read_every_way(nested(MAX_DEPTH)).rows) == 3
        for depth in (MAX_DEPTH + 1, 100_000):
            for batch_bytes in (100, 1 << 20):
                with pytest.raises(BadFile, match=r"line 2 .* levels deep"):
                    read(nested(depth), batch_bytes)

    def test_record_size(self, around):
        assert len(read(around('{"a":"%s"}' % ("x" * 990)), max_record=1000).rows) == 3
        with pytest.raises(BadFile, match=r"line 2 .* --max-record"):
            read(around('{"a":"%s"}' % ("x" * 1000)), max_record=1000)

    def test_keys(self, around):
        with pytest.raises(BadFile, match=r"line 2 .* 2,000 keys"):
            read(around(json.dumps(dict.fromkeys(range(2000), 1))))
        with pytest.raises(BadFile, match=r"line 2 .* 500 characters"):
            read(around(json.dumps({"k" * 501: 1})))


def test_a_record_without_end_is_refused_before_it_is_read(save):
    bomb = gzip.compress(b'{"a":"') + gzip.compress(b"x" * 2**24) * 1000
    for name in ("a.jsonl.gz", "a.json.gz"):
        with pytest.raises(BadFile, match="--max-record"):
            read(save(bomb, name), max_record="1MB")


def test_sparse_records_make_small_chunks(save):
    path = save('{"k0":1}\n' * 3000 + "".join(f'{{"k{number % 300}":{number}}}\n' for number in range(3000)))
    result = read(path, 200_000, places=False)
    assert result.rows[3000:] == [{f"k{number % 300}": str(number)} for number in range(3000)]
    assert result.largest_chunk < 2 * 200_000  # absent integers, in place of the text that a chunk also holds


def test_records_written_alike_take_the_fast_path(save, monkeypatch):
    fitted, fit = [], Template.fit
    monkeypatch.setattr(Template, "fit", lambda *arguments: fitted.append(fit(*arguments)) or fitted[-1])
    rows = [{"id": number, "at": "09:30", "note": 'é "x"\n' if number % 3 else None} for number in range(300)]
    for name, text in (("a.jsonl", "\r\n".join(map(json.dumps, rows))), ("a.json", json.dumps(rows, indent=2))):
        assert read(save(text, name), 2000).column("note") == [row["note"] for row in rows]
        assert len(fitted) > 5 and all(fitted)
        fitted.clear()


def test_space_after_a_record_is_no_part_of_it(save):
    assert set(read_every_way(save('{"a":1} \n' * 100)).raws) == {'{"a":1}'}


def test_wide_records_take_the_fast_path():
    line = json.dumps({f"k{number}": "x" if number % 2 else number for number in range(500)}).encode() + b"\n"
    fit = Template.of(line, re.compile(rb"\n")).fit(line * 100)
    assert fit.size == 99 * len(line)
    assert dict(fit.columns)["k498"].values.to_pylist() == [b"498"] * 99


@pytest.mark.parametrize(
    "value",
    [
        '"',
        '"x',
        'x"',
        '"x"y"',
        '"x\\"',
        '"\\q"',
        '"\t"',
        '"\\ud800"',
        "",
        " 1",
        "1 ",
        "01",
        "1.",
        "tru",
        "[1]",
        '1,"c":2',
    ],
)
def test_the_fast_path_leaves_all_but_sound_scalars_to_the_careful_one(value):
    sound = b'{"a":"x","b":1}\n'
    template = Template.of(sound, re.compile(rb"\n"))
    assert template.fit(sound * 5)
    for record in (f'{{"a":{value},"b":1}}\n', f'{{"a":"x","b":{value}}}\n'):
        assert not template.fit(sound * 2 + record.encode() + sound * 2)


texts = st.text('ab:,"\\{}[] \n\0\x01é😀', max_size=6)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner), max_leaves=5)
alike = st.lists(st.fixed_dictionaries({"a": scalars, "b c": scalars}), min_size=5, max_size=25)
varied = st.lists(st.dictionaries(st.sampled_from(["a", "b c", 'q"', "é"]), values, min_size=1), min_size=1)


@settings(max_examples=200)
@given(alike | varied, st.sampled_from([None, 0, 2]), st.booleans(), st.integers(1, 900), st.booleans())
def test_what_python_writes_is_read_back(tmp_path, records, indent, ascii, batch_bytes, resuming):
    def spelled(value):
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=ascii, separators=(",", ":"))

    path = tmp_path / "a.json"
    lines = "".join(json.dumps(record, ensure_ascii=ascii) + "\n" for record in records)
    document = json.dumps({"rows": records}, ensure_ascii=ascii, indent=indent)
    for text, options in ((lines, {"format": "jsonl"}), (document, {})):
        path.write_bytes(text.encode())
        result = read(path, batch_bytes, resuming, **options)
        assert result.rows == [{key: spelled(value) for key, value in r.items() if value is not None} for r in records]
        assert [json.loads(raw) for raw in result.raws] == records


@settings(max_examples=300)
@given(st.data(), st.sampled_from(["a.jsonl", "a.json"]), st.integers(1, 900))
def test_damage_reads_the_same_at_any_batch_size(tmp_path, data, name, batch_bytes):
    value = data.draw(st.sampled_from(['x"y', "x", "", True, 1.5]))
    records = [json.dumps({"a": number, "b": value, "c": None if number % 2 else "z"}) for number in range(20)]
    text = "\n".join(records) if name == "a.jsonl" else "[" + ",\n".join(records) + "]"
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(1, len(text)))
        junk = data.draw(st.sampled_from([*'"\\{}[],: \n\t0.e-\x01', "", '":', '"a":1,', "\\ud800", "NaN"]))
        text = text[:at] + junk + text[at + data.draw(st.integers(0, 2)) :]
    (tmp_path / name).write_bytes(text.encode())

    def outcome(size):
        try:
            return read(tmp_path / name, size)
        except BadFile as refusal:
            return str(refusal)

    assert outcome(batch_bytes) == outcome(1) == outcome(1 << 20)
