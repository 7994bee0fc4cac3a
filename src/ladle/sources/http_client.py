"""HTTP requests whose failures are in plain words, and never quote the URL."""

import logging
import ssl
import time
from collections.abc import Mapping
from contextvars import ContextVar
from datetime import UTC
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from urllib.parse import unquote, urlsplit

import requests
from requests.utils import get_netrc_auth
from urllib3.exceptions import HTTPError, ProxySchemeUnknown

from ladle.errors import SourceError
from ladle.sources.base import NothingMatched
from ladle.sources.remote import BUSY_STATUSES, CONNECT_SECONDS, READ_SECONDS, TransientError, network_failure
from ladle.sources.streams import BLOCK_BYTES, Blocks

MAX_REDIRECTS = 10
_MAX_CAUSES = 10

_asking = ContextVar("asking", default="")
"""The URL that ladle is asking for, as the user gave it."""

# urllib3 logs each request's query. A program that calls ladle keeps the log of its own requests.
for _logger in ("urllib3.connection", "urllib3.connectionpool"):
    logging.getLogger(_logger).addFilter(lambda record: not _asking.get())


def _login(url: str) -> tuple[str, str] | None:
    """Return the URL's login, or else that in ~/.netrc, which may also give the password of the URL's user."""
    parts, stored = urlsplit(url), get_netrc_auth(url)
    user = unquote(parts.username or "")
    if parts.password is None and (not user or (stored and stored[0] == user)):
        return stored
    return user, unquote(parts.password or "")


class HttpClient(requests.Session):
    def __init__(self) -> None:
        super().__init__()
        self.max_redirects = MAX_REDIRECTS
        # Ranges count the bytes as they are sent, so they must be sent as they are stored.
        self.headers.update({"Accept-Encoding": "identity", "User-Agent": "ladle"})
        self.hooks["response"].append(_drop_redirect_body)

    def fetch(self, name: str, url: str, headers: Mapping[str, str]) -> requests.Response:
        """Return a 200, 206 or 416 response with its body unread. HEAD is not used: a URL is signed for one method."""
        token = _asking.set(url)
        try:
            response = self.get(
                url, headers=headers, auth=_login(url), stream=True, timeout=(CONNECT_SECONDS, READ_SECONDS)
            )
        except (OSError, HTTPError, ValueError) as error:
            failure = _failure(name, error)
        else:
            if response.status_code in (200, 206, 416):
                return response
            response.close()
            failure = _refusal(name, response)
        finally:
            _asking.reset(token)
        raise failure  # outside the handler, so that the library's error is not its context

    def rebuild_auth(self, prepared_request: requests.PreparedRequest, response: requests.Response) -> None:
        """After a redirect, the given URL's login goes to its own server alone. requests would prefer ~/.netrc."""
        given, target = _asking.get(), prepared_request.url or ""
        is_same_server = not self.should_strip_auth(given, target)  # type: ignore[no-untyped-call]
        prepared_request.headers.pop("Authorization", None)
        prepared_request.prepare_auth(_login(given if is_same_server else target))


def body_of(response: requests.Response) -> Blocks:
    """Yield the body as it is sent. Raise `TransientError` if it ends before its stated length or last chunk."""
    with response:
        try:
            while block := response.raw.read1(BLOCK_BYTES, decode_content=False):
                yield block
        except (OSError, HTTPError):
            raise TransientError("the download was cut short") from None


def header_time(headers: Mapping[str, str], name: str) -> float | None:
    """Return the header's date in seconds since 1970, or None if it holds none."""
    try:
        moment = parsedate_to_datetime(headers.get(name, ""))
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _drop_redirect_body(response: requests.Response, **_: object) -> None:
    """Close a redirect's body, which requests would read whole, however long."""
    if response.is_redirect:
        response.close()


def _failure(name: str, error: Exception) -> Exception:
    if isinstance(error, requests.TooManyRedirects):
        return SourceError(f"{name} redirects more than {MAX_REDIRECTS} times. Check the URL; it may need a login.")
    cause: BaseException | None = error
    for _ in range(_MAX_CAUSES):
        match cause:
            case ssl.SSLCertVerificationError():
                return SourceError(
                    f"Cannot trust the server of {name}: {cause.verify_message.rstrip('.')}."
                    " If your own authority signed its certificate, name that authority's file in REQUESTS_CA_BUNDLE."
                )
            case requests.exceptions.InvalidProxyURL() | ProxySchemeUnknown():
                return SourceError(
                    f"Cannot read {name}: the proxy's address is malformed. In HTTPS_PROXY, HTTP_PROXY or ALL_PROXY,"
                    " write it as http://HOST:PORT or socks5h://HOST:PORT."
                )
            case ssl.SSLError():
                return TransientError("no secure connection could be made")
        if failure := network_failure(cause):
            return failure
        cause = cause and (cause.__cause__ or cause.__context__)
    if isinstance(error, ValueError):
        return SourceError(
            f"{name}, or an address that it redirects to, is no valid HTTP URL. Check the URL, and that of any proxy."
        )
    if not isinstance(error, requests.RequestException | HTTPError):
        return SourceError(
            f"Cannot read {name}: the file of trusted certificates is missing. Check REQUESTS_CA_BUNDLE."
        )
    return TransientError(
        "the proxy failed" if isinstance(error, requests.exceptions.ProxyError) else "the connection broke"
    )


def _refusal(name: str, response: requests.Response) -> Exception:
    """Return the error for a status. The server's own words are left out, since they may echo the query."""
    status = response.status_code
    phrase = next((known.phrase for known in HTTPStatus if known == status), "")
    answer = f"the server answered {status} {phrase}".rstrip()
    if status in BUSY_STATUSES:
        return TransientError(answer, _retry_after(response.headers))
    if status in (404, 410):
        return NothingMatched(f"Cannot read {name}: {answer}. Check the URL.")
    if status in (401, 403):
        return SourceError(
            f"Cannot read {name}: {answer}. Check the user and password or, if a signed URL has expired,"
            " run the load again with a new one."
        )
    return SourceError(f"Cannot read {name}: {answer}. Check the URL, or try again later.")


def _retry_after(headers: Mapping[str, str]) -> float:
    """Return Retry-After in seconds. A date counts from the server's clock, which may differ from this machine's."""
    if (asked := headers.get("Retry-After", "").strip()).isdecimal():
        return float(asked)
    until = header_time(headers, "Retry-After")
    return until - (header_time(headers, "Date") or time.time()) if until else 0
