import gzip
import hashlib
import zipfile

import pytest

from ladle.errors import BadFile
from ladle.sources.zip import MAX_DIRECTORY_BYTES
from ladle.units import MB
from tests.sources.packing import content_of, csv_bytes, text_of, zipped

DATA = csv_bytes(20_000)
WORKBOOK = zipped({"[Content_Types].xml": "<Types/>", "xl/workbook.xml": "<workbook/>"})
TWO = zipped({"export/Orders.csv": b"orders\n", "export/parts.tsv": b"parts\n", "README.txt": b"hello\n"})


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
@pytest.mark.parametrize("data", [DATA, b"", b"x" * MB], ids=["rows", "empty", "whole blocks"])
def test_each_method(tmp_path, method, data):
    content = content_of(tmp_path, zipped({"a.csv": data}, method))
    assert (text_of(content), text_of(content, 300_000)) == (data, data[300_000:])


def test_litter_is_ignored(tmp_path):
    litter = ["__MACOSX/x/._a.tsv", "x/", "x/.DS_Store", "x\\Thumbs.db", "README.md", "LICENSE", "~$a.xlsx", "a.md5"]
    content = content_of(tmp_path, zipped({**dict.fromkeys(litter, b""), "x/A.TSV": DATA}), "export.zip")
    assert (text_of(content), content.stem, content.suffix, content.member) == (DATA, "export", ".tsv", "x/A.TSV")


def test_one_pass_gives_the_hash_of_the_archive(tmp_path):
    stored = zipped({"README": DATA[:9000], "a.csv": DATA, "LICENSE": DATA[:9000]})
    content = content_of(tmp_path, stored)
    assert (text_of(content), content.source.sha256) == (DATA, hashlib.sha256(stored).hexdigest())


def test_several_data_files_are_listed(tmp_path):
    with pytest.raises(BadFile, match=r"2 data files.*--member: 'export/Orders.csv', 'export/parts.tsv'\.$"):
        content_of(tmp_path, TWO)
    with pytest.raises(BadFile, match=r"no data file named 'x.csv'.*'export/Orders.csv'"):
        content_of(tmp_path, TWO, member="x.csv")
    with pytest.raises(BadFile, match=r"'19.csv' and 80 more\.$"):
        content_of(tmp_path, zipped({f"{number}.csv": b"" for number in range(100)}))


@pytest.mark.parametrize("member", ["export/Orders.csv", "orders.csv", "*.csv"])
def test_member_by_path_name_or_glob(tmp_path, member):
    content = content_of(tmp_path, TWO, "all.zip", member=member)
    assert (text_of(content), content.stem, content.member) == (b"orders\n", "Orders", "export/Orders.csv")


def test_litter_can_be_asked_for(tmp_path):
    assert text_of(content_of(tmp_path, TWO, member="README.txt")) == b"hello\n"


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("a.xlsx", WORKBOOK),
        ("download", WORKBOOK),
        ("a.zip", WORKBOOK),
        ("a.xlsx.gz", gzip.compress(WORKBOOK)),
        ("b.zip", zipped({"a.xlsx": WORKBOOK})),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_workbook_passes_through(tmp_path, name, stored):
    content = content_of(tmp_path, stored, name)
    with content.file() as file:
        assert (file.read(), content.peek(4), content.suffix) == (WORKBOOK, b"PK\3\4", ".xlsx")
    content.close()


def with_directory_byte(stored, offset, value):
    place = stored.rindex(b"PK\1\2") + offset
    return stored[:place] + bytes([value]) + stored[place + 1 :]


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        (zipped({}), "no file in it"),
        (zipped({"mimetype": "", "content.xml": ""}), "OpenDocument"),
        (with_directory_byte(zipped({"a.csv": "a"}), 8, 1), "password"),
        (with_directory_byte(zipped({"a.csv": "a"}), 10, 9), "Deflate64.*unzip -p"),
        (with_directory_byte(zipped({"a.csv": "a"}), 16, 0), "fails its checksum"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(tmp_path, stored, message):
    with pytest.raises(BadFile, match=message):
        text_of(content_of(tmp_path, stored))


def test_a_huge_directory_is_not_read(tmp_path):
    names = [f"{number}{'x' * 60_000}" for number in range(MAX_DIRECTORY_BYTES // 60_000 + 1)]
    with pytest.raises(BadFile, match="too many files"):
        content_of(tmp_path, zipped(dict.fromkeys(names, b"")))


@pytest.mark.parametrize("first", [zipped({"a.csv": DATA}), zipped({}), WORKBOOK], ids=["data", "empty", "workbook"])
def test_joined_archives_are_not_read_as_the_last_one(tmp_path, first):
    with pytest.raises(BadFile, match="several zip archives"):
        content_of(tmp_path, first + zipped({"b.csv": DATA}))
