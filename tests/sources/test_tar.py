import gzip
import subprocess
import tarfile
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ladle.errors import BadFile, Stopped
from ladle.sources import tar
from ladle.units import MB
from tests.sources.packing import COMPRESSORS, content_of, csv_bytes, tarred, text_of, zipped
from tests.support.databases import Listener

DATA = csv_bytes(20_000)
TWO = tarred({"./export/Orders.csv": b"orders\n", "./export/parts.tsv": b"parts\n", "./README": b"hello\n"})


def entry(name, kind, target=""):
    made = tarfile.TarInfo(name)
    made.type, made.linkname = kind, target
    return made


@pytest.mark.parametrize("packing", ["tar", *COMPRESSORS])
@pytest.mark.parametrize("before", [0, 5 * MB], ids=["first", "far"])
def test_plain_or_compressed(tmp_path, packing, before):
    stored = COMPRESSORS.get(packing, bytes)(tarred({"manual.pdf": bytes(before), "x/A.TSV": DATA, "x/._A.TSV": b"?"}))
    with closing(content_of(tmp_path, stored, f"export.tar.{packing}")) as content:
        assert (content.stem, content.suffix, content.member) == ("export", ".tsv", "x/A.TSV")
        assert (text_of(content), text_of(content, 300_000)) == (DATA, DATA[300_000:])


@pytest.mark.parametrize("dialect", ["v7", "ustar", "gnu", "posix"])
def test_what_the_tar_program_writes(tmp_path, dialect):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/å.csv").write_bytes(DATA)
    (tmp_path / "in/latest.csv").symlink_to("å.csv")
    stored = subprocess.check_output(["tar", "-cz", f"--format={dialect}", "-C", tmp_path / "in", "."])
    content = content_of(tmp_path, stored, "a.tgz")
    assert (text_of(content), content.stem, content.member) == (DATA, "a", "å.csv")


@pytest.mark.parametrize("member", ["export/Orders.csv", "./export/Orders.csv", "orders.csv", "*.csv"])
@pytest.mark.parametrize("stored", [TWO, zipped({"all.tar": TWO})], ids=["tar", "tar in a zip"])
def test_member_by_path_name_or_glob(tmp_path, stored, member):
    with closing(content_of(tmp_path, stored, member=member)) as content:
        assert (text_of(content), content.stem) == (b"orders\n", "Orders")


def test_several_data_files_are_listed(tmp_path):
    with pytest.raises(BadFile, match=r"2 data files.*--member: 'export/Orders.csv', 'export/parts.tsv'\.$"):
        content_of(tmp_path, TWO)


def test_a_hard_link_is_its_target_and_a_file_added_again_is_the_later(tmp_path):
    link, again = entry("b.csv", tarfile.LNKTYPE, "a.csv"), tarfile.TarInfo("a.csv")
    stored = tarred({"a.csv": b"old\n", link: b"", again: b"new\n"})
    assert [text_of(content_of(tmp_path, stored, member=name)) for name in ("a.csv", "b.csv")] == [b"new\n", b"old\n"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("stored", "message"),
    [
        (TWO[:400], "cut short"),
        (TWO[:515], "cut short"),
        (TWO[:1024], "cut short"),
        (TWO[:1024] + b"x" + TWO[1025:], "fails its checksum"),
        (TWO + TWO, "several tar archives"),
        (tarred({entry("x", tarfile.DIRTYPE): b""}), "no file in it"),
        (tarred({"Orders.csv": b"", "x" * MB: b""}), "too large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(tmp_path, pack, stored, message):
    with pytest.raises(BadFile, match=message):
        content_of(tmp_path, pack(stored), member="Orders.csv")


def test_damage_after_the_member_is_found_before_it_is_read(tmp_path):
    stored = gzip.compress(tarred({"a.csv": b"a\n", "b.csv": DATA}))
    with pytest.raises(BadFile, match="checksum"):
        content_of(tmp_path, stored[:-8] + bytes(8), member="a.csv")


def test_too_many_files(tmp_path, monkeypatch):
    monkeypatch.setattr(tar, "MAX_ENTRIES", 2)
    with pytest.raises(BadFile, match="too many files"):
        content_of(tmp_path, TWO)


@given(st.integers(512, len(TWO) - 1), st.integers(0, 255))
def test_a_changed_byte_in_a_later_header_hides_no_file(tmp_path, at, byte):
    with pytest.raises(BadFile, match=r"2 data files|damaged"):
        content_of(tmp_path, TWO[:at] + bytes([byte]) + TWO[at + 1 :])


@pytest.mark.parametrize(("name", "pack"), [("a.tar", bytes), ("a.tgz", gzip.compress)])
def test_an_archive_with_no_entry(sqlite, name, pack):
    with pytest.raises(BadFile, match="no file in it"):
        sqlite.load(pack(tarred({})), name)


@pytest.mark.parametrize("table", ["t", "{name}"])
def test_a_long_listing_shows_progress_and_can_be_stopped(sqlite, table):
    class Impatient(Listener):
        def should_stop(self):
            return len(self.seen) == 2

    path = sqlite.file(gzip.compress(tarred({"a.csv": DATA, "b.pdf": bytes(5 * MB)}), 0), "a.tgz")
    with pytest.raises(Stopped):
        sqlite.load_files(path, table=table, watcher=(watcher := Impatient()))
    assert [seen.bytes_done // MB for seen in watcher.seen] == [1, 2]


def test_progress_is_that_through_the_member(tmp_path):
    stored = tarred({"a.csv": DATA, "b.pdf": bytes(5 * MB)})
    with closing(content_of(tmp_path, stored)) as content:
        assert (len(text_of(content)), content.position) == (len(DATA), len(stored))
