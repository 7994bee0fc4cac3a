import bz2
import gzip
import io
import lzma
import random
import sys
import tarfile
import zipfile
from contextlib import closing

from ladle.options import Options
from ladle.sources.content import Content
from ladle.sources.finding import find_sources
from ladle.sources.local import LocalFile

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def zipped(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def tarred(members, dialect=tarfile.PAX_FORMAT):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=dialect) as archive:
        for name, data in members.items():
            entry = name if isinstance(name, tarfile.TarInfo) else tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


COMPRESSORS = {
    "gz": lambda data: gzip.compress(data, 1),
    "zst": lambda data: zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: 1}),
    "bz2": lambda data: bz2.compress(data, 1),
    "xz": lambda data: lzma.compress(data, preset=0),
}
PACKERS = {
    **COMPRESSORS,
    "zip": lambda data: zipped({"a.csv": data}),
    "tgz": lambda data: gzip.compress(tarred({"a.csv": data}), 1),
}


def csv_bytes(rows, seed=1):
    rng = random.Random(seed)
    return b"id,token\n" + b"".join(b"%d,t%x\n" % (row, rng.getrandbits(96)) for row in range(1, rows + 1))


def content_of(folder, data, name="a.csv", **options):
    (folder / name).write_bytes(data)
    return Content(LocalFile(folder / name), Options.parse(options))


def text_of(content, offset=0):
    with content.text(offset) as stream:
        return stream.read()


def fetched(name, offset=0, **given):
    """The text of the one file that the name stands for."""
    options = Options.parse(given)
    with find_sources([str(name)], options) as (source,), closing(Content(source, options)) as content:
        return text_of(content, offset)


def found(*names):
    with find_sources(list(map(str, names)), Options()) as sources:
        return sources
