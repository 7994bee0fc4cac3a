import errno
import gzip
import hashlib
import io
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ladle.errors import Oversize, SourceError
from ladle.options import Options
from ladle.sources import NothingMatched, finding, sha256_of
from ladle.sources.base import HEAD_BYTES
from ladle.sources.content import Content
from ladle.sources.finding import find_sources
from tests.sources.packing import content_of, csv_bytes, fetched, found, text_of

DATA = csv_bytes(20_000)
SHA256 = hashlib.sha256(DATA).hexdigest()


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(*names):
        for name in names:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(b"a\n1\n")

    return make


def names(*given):
    return [os.path.relpath(source.name) for source in found(*given)]


def pipe_in(monkeypatch, data):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))


def test_a_folder_gives_its_data_files_in_name_order(make):
    data = ["in/A.CSV.GZ", "in/b.dat", "in/c.txt", "in/part-00000"]
    litter = [".x.csv", "~$x.xlsx", "x.csv.crdownload", "x.csv.part", "README.md", "x.db", "x.db-wal", "done/x.csv"]
    make(*reversed(data), *(f"in/{name}" for name in litter))
    os.mkfifo("in/pipe.csv")
    assert names("in") == names("in/*") == data
    assert names("in/x.csv.part") == ["in/x.csv.part"]


def test_no_file_comes_twice_and_naming_it_counts(make):
    make("in/a.csv", "in/b.csv")
    Path("in/latest.csv").symlink_to("b.csv")
    Path("in/ring").symlink_to(".")
    sources = found("in/**", "in/../in/b.csv", "in/*.csv", "./in/b.csv")
    assert [(source.path, source.listed) for source in sources] == [
        (Path("in/a.csv").absolute(), True),
        (Path("in/b.csv").absolute(), False),
    ]


def test_brackets_in_existing_names_are_no_glob(make):
    make("in[1]/a[1].csv", "in[1]/a1.csv", "in1/b.csv")
    assert names("in[1]/a[1].csv") == ["in[1]/a[1].csv"]
    assert names("in[1]") == names("in[1]/*.csv") == ["in[1]/a1.csv", "in[1]/a[1].csv"]


def test_home_and_names_that_are_not_utf8(make, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    make(os.fsdecode(b"caf\xe9.csv"))
    assert names("~/*.csv") == ["caf\\xe9.csv"]
    assert fetched("~") == b"a\n1\n"


@pytest.mark.parametrize(
    ("name", "message"), [("absent.csv", "No such file"), ("in", r"no data file.*in/\*\*"), ("in/*.csv", "matches")]
)
def test_nothing_matched(make, name, message):
    make("in/.hidden.csv", "in/deeper/a.csv")
    with pytest.raises(NothingMatched, match=message):
        found(name)


def test_what_cannot_be_read_fails_in_its_turn(make, monkeypatch):
    make("in/a.csv", "in/c.csv", "in/locked/d.csv")
    Path("in/b.csv").symlink_to("gone")

    def denying(function, name):  # permissions do not bind root, who may be running this
        def call(path, *arguments):
            if Path(path).name == name:
                raise PermissionError(errno.EACCES, "Permission denied")
            return function(path, *arguments)

        return call

    monkeypatch.setattr(os, "scandir", denying(os.scandir, "locked"))
    monkeypatch.setattr(Path, "open", denying(Path.open, "c.csv"))
    good, *bad = found("in/**", "none*.csv")
    assert text_of(Content(good, Options())) == b"a\n1\n"
    messages = ["b.csv: No such file", "c.csv: Permission denied. Give", "locked: Permission denied", "matches"]
    for source, message in zip(bad, messages, strict=True):
        with pytest.raises(SourceError, match=message):
            Content(source, Options())


def test_the_number_of_files_is_bounded(make, monkeypatch):
    monkeypatch.setattr(finding, "MAX_FILES", 2)
    make("a.csv", "b.csv")
    assert len(found(".", "*.csv")) == 2
    make("c.csv")
    with pytest.raises(SourceError, match=r"more than 2 files.*narrower globs"):
        found(".")


@pytest.mark.parametrize("later", [DATA[:-9], DATA + b"9,x\n"], ids=["shrunk", "grown"])
def test_a_file_that_changes_has_no_end(tmp_path, later):
    content = content_of(tmp_path, DATA)
    with content.text() as stream:
        (tmp_path / "a.csv").write_bytes(later)
        for notice in (stream.read, content.source.check_unchanged):
            with pytest.raises(SourceError, match="changed while it was being read"):
                notice()
    assert content.source.sha256 is None


def test_max_file(tmp_path, monkeypatch):
    assert text_of(content_of(tmp_path, DATA, max_file=len(DATA))) == DATA
    with pytest.raises(Oversize, match="--max-file"):
        content_of(tmp_path, DATA, max_file=len(DATA) - 1)
    pipe_in(monkeypatch, DATA)
    with pytest.raises(Oversize, match="standard input"):
        fetched("-", max_file=1000)
    assert sys.stdin.buffer.tell() < len(DATA)


@given(st.lists(st.tuples(st.integers(0, len(DATA)), st.integers(0, len(DATA))), max_size=6))
def test_the_hash_comes_once_reads_have_covered_the_file_in_order(tmp_path, reads):
    content, covered = content_of(tmp_path, DATA), HEAD_BYTES
    for offset, size in reads:
        with content.text(offset) as stream:
            end = offset + len(stream.read(size))
        covered = max(covered, end) if offset <= covered else covered
    assert content.source.sha256 == (SHA256 if covered == len(DATA) else None)
    assert sha256_of(content.source) == SHA256


def test_the_hash_of_an_empty_file(tmp_path):
    assert content_of(tmp_path, b"").source.sha256 == hashlib.sha256().hexdigest()


def test_only_a_packed_file_is_spooled(tmp_path, ladle_home):
    with content_of(tmp_path, DATA).file() as file:
        assert file.read() == DATA
    assert not (ladle_home / "spool").exists()
    content = content_of(tmp_path, gzip.compress(DATA))
    with content.file() as first, content.file() as second:
        first.seek(-9, io.SEEK_END)
        assert (second.read(9), first.read(), second.read()) == (DATA[:9], DATA[-9:], DATA[9:])
    assert list((ladle_home / "spool").iterdir()) == []  # it has no name that a kill could leave behind
    content.close()


def test_standard_input_is_stamped_by_its_content(monkeypatch):
    stamps = []
    for data in (DATA, DATA.upper(), DATA):
        pipe_in(monkeypatch, data)
        with find_sources(["-", "-"], Options()) as (source,):
            content = Content(source, Options())
            assert (text_of(content, 9), content.stem, source.path) == (data[9:], "stdin", None)
            stamps.append(source.version)
    assert stamps[0] == stamps[2] != stamps[1]
    assert content.source.sha256 == SHA256


def test_a_named_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=(gzip.compress(DATA),), daemon=True).start()
    assert fetched(pipe) == DATA


def test_a_spool_that_cannot_grow():
    script = """
import resource
from tests.sources.packing import fetched
resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
fetched("-")
"""
    root = Path(__file__).parents[2]
    failed = subprocess.run([sys.executable, "-c", script], input=DATA, capture_output=True, cwd=root)
    last_line = failed.stderr.decode().splitlines()[-1]
    assert "SourceError: Cannot keep a temporary copy of standard input" in last_line
    assert "LADLE_HOME" in last_line
