import base64
import datetime
import gzip
import hashlib
import ipaddress
import logging
import socket
import ssl
import time
from contextlib import closing
from email.utils import formatdate
from itertools import count, repeat

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import given, settings
from hypothesis import strategies as st

from ladle.errors import Oversize, SourceError
from ladle.options import Options
from ladle.sources import NothingMatched, http, remote
from ladle.sources.content import Content
from ladle.sources.finding import Finder, find_sources
from ladle.sources.http import HttpFile
from ladle.sources.spool import Spooled
from tests.sources.packing import PACKERS, csv_bytes, fetched, found, text_of
from tests.sources.socks_proxy import SocksProxy
from tests.sources.web_server import LONG_AGO, WebServer

DATA = csv_bytes(50_000)
VALIDATORS = {
    "etag": ({"ETag": '"1"'}, {"ETag": '"2"'}),
    "date": ({"Last-Modified": LONG_AGO}, {"Last-Modified": formatdate(1.1e9, usegmt=True)}),
    "weak etag and date": ({"ETag": 'W/"1"', "Last-Modified": LONG_AGO}, {"ETag": 'W/"1"', "Last-Modified": "x"}),
}


@pytest.fixture(autouse=True)
def served(web):
    web.serve(DATA)


@settings(max_examples=30)
@given(
    cuts=st.lists(st.integers(0, 400_000), max_size=8),
    reads=st.lists(st.tuples(st.integers(0, len(DATA) + 9), st.integers(0, len(DATA))), min_size=1, max_size=5),
    framing=st.sampled_from(["length", "chunked", "close"]),
    reset=st.booleans(),
)
def test_any_reads_are_right_whatever_breaks(web, cuts, reads, framing, reset):
    web.framing, web.reset, web.cuts = framing, reset, iter(cuts)
    with find_sources([web.url], Options()) as (source,), source.open() as stream:
        for offset, size in reads:
            stream.seek(offset)
            assert stream.read(size) == DATA[offset : offset + size]


@pytest.mark.parametrize("kind", PACKERS)
def test_a_packed_file_from_a_server_that_always_breaks(web, kind):
    web.serve(PACKERS[kind](DATA))
    web.cuts = repeat(20_000)
    assert fetched(web.url) == DATA


@settings(max_examples=30)
@given(
    max_parts=st.sampled_from([1, 3, 100]),
    reads=st.lists(st.tuples(st.integers(0, len(DATA) + 9), st.integers(0, 700_000)), max_size=12),
)
def test_random_access_fetches_a_part_once_while_it_is_kept(web, monkeypatch, max_parts, reads):
    monkeypatch.setattr(remote, "PART_BYTES", 300_000)
    monkeypatch.setattr(remote, "MAX_PARTS", max_parts)
    with find_sources([web.url], Options()) as (source,), closing(Content(source, Options())) as content:
        for _ in range(2):
            requests = len(web.requests)
            for offset, size in reads:
                with content.file() as file:
                    file.seek(offset)
                    assert file.read(size) == DATA[offset : offset + size]
    assert len(web.requests) == requests or max_parts < 100


def test_a_resume_fetches_only_the_rest(web):
    assert fetched(web.url, len(DATA) - 1000) == DATA[-1000:]
    assert web.sent < len(DATA) / 4
    assert {method for method, *_ in web.requests} == {"GET"}


def test_one_pass_takes_few_requests_and_gives_the_hash(web):
    with find_sources([web.url], Options()) as (source,):
        content = Content(source, Options())
        text_of(content)
    assert content.source.sha256 == hashlib.sha256(DATA).hexdigest()
    assert len(web.requests) <= 4


@pytest.mark.parametrize("validator", VALIDATORS)
@pytest.mark.parametrize("heeds_conditions", [True, False])
def test_a_file_that_changes_is_not_spliced(web, validator, heeds_conditions):
    web.heeds_conditions, (web.headers, later) = heeds_conditions, VALIDATORS[validator]
    with find_sources([web.url], Options()) as (source,), source.open() as stream:
        assert isinstance(source, HttpFile)
        assert stream.read(100) == DATA[:100]
        web.data, web.headers = DATA.upper(), later
        with pytest.raises(SourceError, match="changed while it was being read"):
            stream.read()


def test_a_change_under_the_last_answer_is_noticed(web):
    def change_under_the_answer():
        web.headers = {"ETag": '"2"'}
        yield None

    with find_sources([web.url], Options()) as (source,), source.open() as stream:
        web.cuts = change_under_the_answer()
        with pytest.raises(SourceError, match="changed"):
            stream.read()


def test_a_cache_that_ignores_a_range(web):
    with find_sources([web.url], Options()) as (source,):
        web.ranges = False
        assert text_of(Content(source, Options()), 700_000) == DATA[700_000:]


def test_tries_are_bounded_and_pause(web, monkeypatch):
    pauses = []
    monkeypatch.setattr(remote, "PAUSES", (1, 2, 4))
    monkeypatch.setattr(remote.time, "sleep", pauses.append)
    with find_sources([web.url], Options()) as (source,), source.open() as stream:
        web.statuses = iter([503, 0, 429])
        assert stream.read(9) == DATA[:9]
        web.cuts = repeat(0)
        for _ in range(2):
            with pytest.raises(SourceError, match="after 4 tries: the download was cut short"):
                stream.read()
    assert pauses == [1, 2, 4] * 2


@pytest.mark.parametrize("framing", ["length", "chunked", "close"])
@pytest.mark.parametrize("lacks", ["ranges", "validator", "strong validator"])
def test_other_servers_are_copied_until_a_copy_is_whole(web, framing, lacks):
    web.framing, web.ranges, web.cuts = framing, lacks != "ranges", iter([5000, None, 300, 300])
    web.headers = {"ranges": web.headers, "validator": {}, "strong validator": {"ETag": 'W/"1"'}}[lacks]
    assert fetched(web.url) == DATA
    assert isinstance(found(web.url)[0], Spooled)


@pytest.mark.parametrize("framing", ["length", "chunked", "close"])
def test_a_download_cut_short_is_never_the_file(web, framing):
    web.framing, web.ranges, web.cuts = framing, False, count(5000)
    with pytest.raises(SourceError, match="cut short"):
        fetched(web.url)


def test_a_date_counts_once_its_second_is_over(web, monkeypatch):
    web.headers = {"Last-Modified": formatdate(time.time() + 3600, usegmt=True)}
    monkeypatch.setattr(http.time, "sleep", lambda seconds: None)
    assert isinstance(found(web.url)[0], Spooled)
    monkeypatch.setattr(http.time, "sleep", lambda seconds: web.headers.update({"Last-Modified": LONG_AGO}))
    assert isinstance(found(web.url)[0], HttpFile)


def as_nginx(web, data, modified):
    """Its clock stands at `LONG_AGO`, and its strong ETag is made of the date and the size."""
    web.data = data
    web.headers = {
        "Date": LONG_AGO,
        "Last-Modified": formatdate(modified, usegmt=True),
        "ETag": f'"{int(modified):x}-{len(data):x}"',
    }


def test_an_etag_made_of_the_date_counts_once_its_second_is_over(web, monkeypatch):
    def rewritten_within_the_second(seconds):
        web.data, web.headers["Date"] = DATA.upper(), formatdate(1e9 + seconds, usegmt=True)

    as_nginx(web, DATA, 1e9)
    monkeypatch.setattr(http.time, "sleep", rewritten_within_the_second)
    with find_sources([web.url], Options()) as (source,), source.open() as stream:
        first = stream.read(100)
        web.data = DATA.upper()
        assert isinstance(source, HttpFile)
        assert first + stream.read() == DATA.upper()


def test_a_file_that_is_always_new_is_known_by_its_content(web, monkeypatch):
    as_nginx(web, DATA, 1e9 - 1)
    monkeypatch.setattr(http.time, "sleep", lambda seconds: as_nginx(web, DATA.upper(), 1e9))
    assert found(web.url)[0].sha256 == hashlib.sha256(DATA.upper()).hexdigest()


@pytest.mark.parametrize("has_etag", [True, False])
def test_a_file_that_is_still_growing_is_not_read_in_part(web, monkeypatch, has_etag):
    def upload(size):
        as_nginx(web, DATA[:size], 1e9)
        if not has_etag:
            del web.headers["ETag"]

    upload(1000)
    monkeypatch.setattr(http.time, "sleep", lambda seconds: upload(2000))
    with pytest.raises(SourceError, match="once it is complete"):
        fetched(web.url)


@pytest.mark.parametrize("framing", ["length", "chunked"])
def test_a_range_that_is_answered_with_200_is_not_the_whole_file(web, framing):
    web.partial_status, web.framing = 200, framing
    assert fetched(web.url) == DATA


@pytest.mark.parametrize(
    ("asked", "pause"),
    [
        ("7", 7),
        (formatdate(1e9 + 7, usegmt=True), 7),
        ("Sunday, 09-Sep-01 01:46:47 GMT", 7),
        ("Sun Sep  9 01:46:47 2001", 7),
        (formatdate(2e9, usegmt=True), 30),
        (formatdate(1e9 - 7, usegmt=True), 1),
        ("Sun, 09 Sep 99999999999 01:46:47 GMT", 1),
        ("soon", 1),
    ],
)
def test_retry_after_is_heeded_by_the_servers_clock(web, monkeypatch, asked, pause):
    pauses = []
    monkeypatch.setattr(remote, "PAUSES", (1, 30))
    monkeypatch.setattr(remote.time, "sleep", pauses.append)
    web.statuses, web.busy_headers = iter([503]), {"Retry-After": asked, "Date": LONG_AGO}
    assert fetched(web.url) == DATA
    assert pauses == [pause]


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("data", [b"", b"a"])
def test_tiny_files(web, ranges, data):
    web.serve(data)
    web.ranges = ranges
    assert fetched(web.url) == data


def test_content_encoding(web):
    web.serve(gzip.compress(gzip.compress(DATA)))
    web.headers["Content-Encoding"] = "gzip"
    assert fetched(f"{web.url}.gz") == DATA
    assert {headers["Accept-Encoding"] for *_, headers in web.requests} == {"identity"}
    web.headers["Content-Encoding"] = "br"
    with pytest.raises(SourceError, match=r"Content-Encoding 'br'.*curl"):
        fetched(web.url)


def test_a_redirect_is_followed_and_the_password_stays_behind(web):
    with WebServer() as front:
        front.redirects["/My%20Orders.CSV"] = f"{web.url}?signature=1"
        url = front.root.replace("//", "//ann:p%40ss@") + "/My%20Orders.CSV"
        with find_sources([url], Options()) as (source,):
            content = Content(source, Options())
            assert (text_of(content), content.stem, content.suffix) == (DATA, "My Orders", ".csv")
    assert {headers["Authorization"] for *_, headers in front.requests} == {"Basic YW5uOnBAc3M="}
    assert {headers["Authorization"] for *_, headers in web.requests} == {None}


@pytest.fixture
def netrc(tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login stored password kept\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))


def logins_at(server):
    sent = (headers["Authorization"] for *_, headers in server.requests)
    return {header and base64.b64decode(header.removeprefix("Basic ")).decode() for header in sent}


@pytest.mark.parametrize(
    ("written", "sent"),
    [("ann:p%40ss@", "ann:p@ss"), ("token@", "token:"), ("stored@", "stored:kept"), ("", "stored:kept")],
)
def test_the_urls_login_beats_netrc_also_after_redirects(web, netrc, written, sent):
    web.redirects = {"/a": "/b", "/b": web.url}
    assert fetched(web.root.replace("//", f"//{written}") + "/a") == DATA
    assert logins_at(web) == {sent}


@pytest.mark.parametrize(("host", "sent"), [("localhost", None), ("127.0.0.1", "stored:kept")])
def test_another_server_never_gets_the_urls_login(web, netrc, host, sent):
    with WebServer() as other:
        web.redirects["/a"], other.redirects["/b"] = f"//{host}:{other.server_port}/b", web.url
        assert fetched(web.root.replace("//", "//ann:hush@") + "/a") == DATA
    assert (logins_at(web), logins_at(other)) == ({"ann:hush"}, {sent})


@pytest.mark.parametrize(("variable", "scheme"), [("http_proxy", "socks5"), ("ALL_PROXY", "socks5h")])
def test_a_socks_proxy_is_used(web, monkeypatch, variable, scheme):
    with SocksProxy(web.server_address) as proxy:
        monkeypatch.setenv(variable, f"{scheme}://127.0.0.1:{proxy.server_address[1]}")
        assert fetched(web.url) == DATA
    assert proxy.connections


@pytest.mark.parametrize("proxy", ["sox://hush:hush@127.0.0.1", "socks://hush:hush@127.0.0.1", "http://"])
def test_a_malformed_proxy_is_named_as_a_cause(web, monkeypatch, proxy):
    monkeypatch.setenv("http_proxy", proxy)
    with pytest.raises(SourceError, match="proxy") as caught:
        fetched(web.url)
    assert "hush" not in str(caught.value)


def test_a_proxy_is_used(web, monkeypatch):
    with WebServer() as proxy:
        proxy.serve(b"by proxy\n")
        monkeypatch.setenv("http_proxy", proxy.root)
        assert fetched(web.url) == b"by proxy\n"


def test_urls_that_differ_in_their_query_are_different_files(web):
    web.headers = {"Last-Modified": LONG_AGO}
    first, second = found(f"{web.url}?day=hush1", f"{web.url}?day=hush2", f"{web.url}?day=hush1")
    assert first.name == second.name == web.url
    assert first.version != second.version
    assert first.version == found(f"{web.url}?day=hush1")[0].version
    assert "hush" not in first.version


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (403, "403 Forbidden.*expired"),
        (404, "404 Not Found"),
        (500, "after 4 tries.*500"),
        (0, "connection broke"),
        ("ring", "redirects more than 10 times"),
        ("elsewhere", "no valid HTTP URL"),
        ("refused", "connection was refused"),
        ("no tls", "no secure connection"),
        ("cut", "cut short"),
    ],
)
def test_failures_are_explained_and_show_no_secret(web, caplog, fault, message):
    caplog.set_level(logging.DEBUG)
    path = "/orders.csv?signature=hush"
    url = web.root + path
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        match fault:
            case int():
                web.statuses = repeat(fault)
            case "ring":
                web.redirects[path] = url
            case "elsewhere":
                web.redirects[path] = f"file://{path}"
            case "refused":
                url = f"http://127.0.0.1:{unused.getsockname()[1]}{path}"
            case "no tls":
                url = url.replace("http:", "https:")
            case "cut":
                web.cuts = repeat(0)
        with pytest.raises(SourceError, match=message) as caught:
            fetched(url.replace("//", "//hush:hush@"))
    assert "/orders.csv" in str(caught.value)
    assert "hush" not in str(caught.value) + caplog.text
    assert (caught.value.__context__, caught.value.__cause__) == (None, None)
    assert isinstance(caught.value, NothingMatched) == (fault == 404)


@pytest.mark.parametrize(("ranges", "framing"), [(True, "length"), (False, "length"), (False, "chunked")])
def test_max_file(web, ranges, framing):
    web.ranges, web.framing = ranges, framing
    assert fetched(web.url, max_file=len(DATA)) == DATA
    options, copied = Options(max_file=100_000), [0]
    with (
        closing(Finder([web.url], options, lambda name, size: copied.append(size))) as finder,
        pytest.raises(Oversize, match="--max-file"),
    ):
        Content(finder.sources()[0], options)
    assert copied[-1] <= (100_000 if framing == "chunked" else 0)


def test_https_checks_the_certificate(tmp_path, monkeypatch):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    pem, path = serialization.Encoding.PEM, tmp_path / "server.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + private)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(path)
    with WebServer(tls) as server:
        server.serve(DATA)
        with pytest.raises(SourceError, match=r"Cannot trust.*self.signed.*REQUESTS_CA_BUNDLE"):
            fetched(server.url)
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(path))
        server.cuts = repeat(200_000)
        assert fetched(server.url) == DATA


def test_small_files_cost_two_requests_each_and_a_failed_prefetch_is_tried_again(web):
    web.serve(b"id\n1\n")
    with find_sources([f"{web.root}/{number}.csv" for number in range(20)], Options()) as sources:
        web.statuses = iter([503])
        for source in sources:
            content = Content(source, Options())
            assert (content.peek(2), text_of(content), text_of(content, 3)) == (b"id", b"id\n1\n", b"1\n")
    assert len(web.requests) == 2 * 20 + 1
