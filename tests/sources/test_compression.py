import gzip
import hashlib
import lzma
import subprocess
import sys
import tracemalloc
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ladle.errors import BadFile
from ladle.sources import compression
from ladle.units import MB
from tests.sources.packing import COMPRESSORS, PACKERS, content_of, csv_bytes, text_of, zstd

DATA = csv_bytes(20_000)


@pytest.mark.parametrize("kind", PACKERS)
def test_the_bytes_tell_the_compression_not_the_name(tmp_path, kind):
    assert text_of(content_of(tmp_path, PACKERS[kind](DATA), "a.csv")) == DATA
    assert text_of(content_of(tmp_path, DATA, f"a.csv.{kind}")) == DATA


def test_stem_and_suffix_are_those_of_the_inner_file(tmp_path):
    content = content_of(tmp_path, gzip.compress(DATA), "Orders.2024.CSV.GZ")
    assert (content.stem, content.suffix, content.packing) == ("Orders.2024", ".csv", ["gzip"])


def test_text_that_starts_like_bzip2_is_text(tmp_path):
    assert text_of(content_of(tmp_path, b"BZh9,PK\n1,2\n")) == b"BZh9,PK\n1,2\n"


@pytest.mark.parametrize("kind", COMPRESSORS)
@settings(max_examples=25)
@given(
    cuts=st.lists(st.integers(0, len(DATA)), max_size=5),
    padding=st.sampled_from([0, 4, 100_000]),
    offset=st.integers(0, len(DATA) + 10),
    step=st.integers(1000, 400_000),
)
def test_any_split_into_members_reads_back_from_any_offset(tmp_path, kind, cuts, padding, offset, step):
    borders = [0, *sorted(cuts), len(DATA)]
    members = [COMPRESSORS[kind](DATA[start:stop]) for start, stop in pairwise(borders)]
    stored = bytes(padding).join([*members, b""])
    content = content_of(tmp_path, stored)
    with content.text(offset) as stream:
        reads = list(iter(lambda: stream.read(step), b""))
    assert b"".join(reads) == DATA[offset:]
    assert all(len(read) == step for read in reads[:-1])
    assert (content.source.sha256, content.position) == (hashlib.sha256(stored).hexdigest(), len(stored))


def test_gzip_headers_with_every_field_at_every_place(tmp_path):
    lines = DATA.splitlines(keepends=True)
    header = b"\x1f\x8b\x08\x1c" + bytes(6) + b"\x06\0BC\x02\0ab" + b"name\0comment\0"
    assert text_of(content_of(tmp_path, b"".join(header + gzip.compress(line)[10:] for line in lines))) == DATA


def test_skippable_zstd_frames(tmp_path):
    skippable = b"\x50\x2a\x4d\x18\x04\0\0\0abcd"
    assert text_of(content_of(tmp_path, skippable + zstd.compress(DATA) + skippable)) == DATA


@pytest.mark.parametrize("kind", PACKERS)
def test_every_truncation_is_refused(tmp_path, kind):
    stored = PACKERS[kind](DATA[:200])
    for size in range(len(stored)):
        with pytest.raises(BadFile, match="cut short"):
            text_of(content_of(tmp_path, stored[:size], f"a.csv.{kind}"))


@pytest.mark.parametrize("kind", PACKERS)
def test_no_flipped_bit_changes_the_text_unnoticed(tmp_path, kind):
    stored = PACKERS[kind](DATA[:300])
    refused = 0
    for place in range(10, len(stored)):  # past the magic
        for bit in (1, 128):
            broken = stored[:place] + bytes([stored[place] ^ bit]) + stored[place + 1 :]
            try:
                assert text_of(content_of(tmp_path, broken)) == DATA[:300]
            except BadFile:
                refused += 1
    assert refused > len(stored)


@pytest.mark.parametrize("kind", COMPRESSORS)
def test_trailing_garbage_and_a_damaged_later_member_are_refused(tmp_path, kind):
    member = COMPRESSORS[kind](DATA)
    for tail in (b"<html>", b"\0\0x", b"X" + member[1:], member[:40] + b"????" + member[44:]):
        with pytest.raises(BadFile, match=r"damaged|cut short"):
            text_of(content_of(tmp_path, member + tail))


def test_a_read_after_damage_fails_too(tmp_path):
    with content_of(tmp_path, gzip.compress(DATA)[:-9]).text() as stream:
        for _ in range(2):
            with pytest.raises(BadFile, match="cut short"):
                stream.read(MB)


@pytest.mark.parametrize("kind", PACKERS)
def test_a_bomb_is_unpacked_in_small_steps(tmp_path, kind):
    content = content_of(tmp_path, PACKERS[kind](bytes(24 * MB)))
    tracemalloc.start()
    with content.text() as stream:
        size = sum(map(len, iter(lambda: stream.read(MB), b"")))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size == 24 * MB
    assert peak < 8 * MB


def xz_with_dictionary(size):
    return lzma.compress(DATA, filters=[{"id": lzma.FILTER_LZMA2, "preset": 0, "dict_size": size}])


def zstd_with_window(size):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: size.bit_length() - 1})
    return compressor.compress(DATA) + compressor.flush()


@pytest.mark.parametrize("pack", [xz_with_dictionary, zstd_with_window])
def test_a_huge_window_is_refused_naming_the_memory_that_does(tmp_path, pack):
    assert content_of(tmp_path, pack(64 * MB)).overhead_bytes == 64 * MB
    huge = pack(256 * MB)
    for stored in (huge, pack(MB) + huge):
        with pytest.raises(BadFile, match=r"takes 256 MB of memory\. Give --memory 448MB"):
            text_of(content_of(tmp_path, stored))
    assert text_of(content_of(tmp_path, huge, memory="448MB")) == DATA


@given(size=st.integers(0, 70_000))
def test_a_zstd_frame_that_states_its_size_needs_no_more(size):
    assert compression._zstd_window(zstd.compress(bytes(size))) == size


def test_layers_come_off_up_to_a_limit(tmp_path):
    stored = DATA
    for kind in ("gz", "zip", "xz", "zst"):
        stored = PACKERS[kind](stored)
    content = content_of(tmp_path, stored)
    assert (text_of(content), content.packing) == (DATA, ["zstd", "xz", "zip", "gzip"])
    content.close()
    with pytest.raises(BadFile, match="more than 4 times"):
        content_of(tmp_path, gzip.compress(stored))


def test_a_plain_file_imports_nothing_heavy(tmp_path):
    (tmp_path / "a.csv").write_bytes(DATA)
    script = """
import sys
from ladle.options import Options
from ladle.sources.content import Content
from ladle.sources.finding import find_sources
with find_sources(sys.argv[1:], Options()) as sources:
    Content(sources[0], Options()).text().read()
print(sorted({"pyarrow", "requests", "urllib3", "botocore", "isal", "ssl"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.csv"], text=True) == "[]\n"
