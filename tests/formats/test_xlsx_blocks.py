"""A sheet reads the same whether Arrow cuts its blocks or expat parses them."""

import random
import re

import pytest

from ladle.errors import BadFile
from ladle.formats.xlsx.markup import Block
from ladle.formats.xlsx.plain import cut_rows
from tests.formats.reading import read
from tests.formats.workbooks import inline, write_parts

FORMATS = ["General", "yyyy-mm-dd", "yyyy-mm-dd hh:mm", "hh:mm", "[h]:mm", "00000", "000-00"]
NUMBERS = [
    "0",
    "-0",
    "007",
    " 12 ",
    "60",
    "59.5",
    "-1.25",
    "1E-7",
    "1.5e12",
    "1e22",
    "2958466",
    "9" * 25,
    "NaN",
    "1e999",
]
TEXTS = [
    *("", " ", "\xa0", "bolt", "48210", " (1,5) ", "TRUE", "31.01.2024", "٣", "é😀", "a\r\nb", 'r="B9"', "1" * 100),
    *("&lt;c&gt; &amp;amp;", "&#233;&#x1F600;&#13;", "_x000D_", "_x005F_x0041_", "_xD83D_"),
]
HEADER = f"<row>{inline('a')}{inline('b')}</row>"
FILLER = ["<row><c><v>1</v></c></row>"] * 1000


def random_cell(rng, place, strings):
    text = rng.choice(TEXTS)
    number = rng.choice([rng.choice(NUMBERS), rng.randrange(70_000), rng.uniform(-2, 2), f"{rng.uniform(0, 5e4):.17g}"])
    formula = rng.choice(["", "", "<f>A1&amp;B1</f>", '<f t="shared" si="0"/>'])
    kind, content = rng.choice(
        [
            ("", f"{formula}<v>{number}</v>"),
            ("n", f"<v>{number}</v>"),
            ("s", f"<v>{rng.randrange(strings)}</v>"),
            ("b", f"<v>{rng.choice(['0', '1', 'True'])}</v>"),
            ("d", f"<v>2024-01-31T0{rng.randrange(2)}:00:00</v>"),
            ("str", f"{formula}<v>{text}</v>"),
            ("e", "<v>#N/A</v>"),
            ("inlineStr", f"<is><t>{text}</t></is>"),
            ("inlineStr", f'\n<is> <t xml:space="preserve">{text}</t></is>'),
            (rng.choice(["", "str"]), formula * (rng.random() < 0.1) + rng.choice(["", "<v/>", "<v />", "<v></v>"])),
        ]
    )
    attributes = [f' t="{kind}"' if kind else "", rng.choice(["", f' s="{rng.randrange(len(FORMATS))}"'])]
    opening = f"<c{place}{''.join(rng.sample(attributes, 2))}"
    return f"{opening}>{content}</c>" if content else f"{opening}/>"


def random_rows(rng, count, strings):
    number, stated = 1, rng.choice([0, 0.5, 1, 1])
    for _ in range(count):
        is_stated = rng.random() < stated
        number += rng.choice([1, 1, 1, 3]) if is_stated else 1
        place = f' r="{number}"' if is_stated else ""
        letters = "ABCDE"[: rng.randrange(6)]
        places = [f' r="{letter}{number}"' if rng.random() < stated else "" for letter in letters]
        if rng.random() < 0.01:
            places.append(f' r="{rng.choice(["Z", "AB", "XFD"])}{number}"')
        cells = "".join(random_cell(rng, place, strings) for place in places)
        opening = f"<row{place}" + rng.choice(["", ' spans="1:5"', ' ht="15.5" x14ac:dyDescent="0.25"'])
        yield (f"{opening}>{cells}</row>" if cells else f"{opening}/>") + rng.choice(["", "", "\n  "])


def prefixed(parts, prefix):
    return [re.sub(r"<(/?)(?=\w)", rf"<\1{prefix}", part) for part in parts]


@pytest.mark.parametrize("seed", range(6))
def test_plain_blocks_read_as_any_other(tmp_path, seed):
    rng, prefix = random.Random(seed), ["", "x:"][seed % 2]
    strings = prefixed([f"<si><t>{rng.choice(TEXTS)}{rng.choice(['', n])}</t></si>" for n in range(2000)], prefix)
    rows = prefixed([*random_rows(rng, 600, len(strings)), "<row></row>"], prefix)
    assert len(cut_rows(Block("".join(rows).encode(), prefix))) == len(rows)

    def read_with(comment):
        parts = ([part + comment for part in parts] for parts in ([HEADER, *rows], strings))
        path = write_parts(tmp_path / "a.xlsx", *parts, formats=FORMATS)
        result = read(path, 200_000, resuming=seed < 2, skip_lines=0, skip_footer=seed % 3, all_rows=True)
        return result, result.kinds

    assert read_with("") == read_with("<!---->")


@pytest.mark.parametrize(("opening", "closing"), [("<!--", "-->"), ("<?note ", "?>"), ("<a><![CDATA[", "]]></a>")])
def test_what_only_looks_like_rows_is_not_read(tmp_path, opening, closing):
    rows = [HEADER, *FILLER, opening, *FILLER * 8, closing, *FILLER]
    assert len(read(write_parts(tmp_path / "a.xlsx", rows), places=False).rows) == 2 * len(FILLER)


@pytest.mark.parametrize(
    "row",
    [
        '<row><c s="1" s="2"><v>1</v></c></row>',
        '<row ht="1" ht="2"></row>',
        '<row><c r="A1"><v>1</v></c><c r="A1"><v>1</v></c></row>',
        '<row><c t="s"><v>0</v></c></row>',
        "<row><c><v>many</v></c></row>",
        "<row><c><v>1</c></row>",
        "<row><c><f>&</f></c></row>",
        *(f"<row>{inline(text)}</row>" for text in ("&", "&nbsp;", "&#0;", "\x01", "\uffff", "]]>")),
    ],
)
def test_damage_among_plain_rows_is_refused(tmp_path, row):
    with pytest.raises(BadFile, match="damaged"):
        read(write_parts(tmp_path / "a.xlsx", [HEADER, *FILLER * 3, row, *FILLER * 6]), places=False)


@pytest.mark.parametrize("comment", ["", "<!---->"])
def test_a_row_that_claims_a_place_above_the_header_is_not_lost(tmp_path, comment):
    late = [f'<row r="{number}"><c><v>2</v></c></row>{comment}' for number in (1, 0, 5)]
    result = read(write_parts(tmp_path / "a.xlsx", [HEADER, *FILLER, *late, *FILLER * 2]), 9000, resuming=True)
    assert result.column("a").count("2") == 3 and result.lines == list(range(2, 3005))


def test_a_truth_value_is_false_only_if_it_says_so(tmp_path):
    rows = [f'<row><c t="b"><v>{value}</v></c></row>' for value in ("0", "-1", "FALSE", "no")]
    assert read(write_parts(tmp_path / "a.xlsx", [HEADER, *rows[:3]])).column("a") == ["false", "true", "false"]
    with pytest.raises(BadFile, match="damaged"):
        read(write_parts(tmp_path / "b.xlsx", [HEADER, *rows]))


def test_shared_strings_are_found_in_memory_and_in_the_spool(tmp_path, monkeypatch):
    monkeypatch.setattr("ladle.formats.xlsx.strings._MAX_FIRST_BYTES", 20_000)
    order = random.Random(1).choices(range(5000), k=3000)
    rows = [f'<row><c t="s"><v>{index}</v></c></row>' for index in order]
    path = write_parts(tmp_path / "a.xlsx", [HEADER, *rows], [f"<si><t>word {n}</t></si>" for n in range(5000)])
    assert read(path, places=False, skip_lines=0).column("a") == [f"word {index}" for index in order]
