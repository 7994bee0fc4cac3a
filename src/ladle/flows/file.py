"""Reading `ladle.toml`: its flows, their keys, and what each key may hold."""

import os
import re
import time
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from ladle.bounded import TooLarge, read_file
from ladle.destinations import SINK_CLASS
from ladle.errors import UsageError
from ladle.flows.cron import Cron
from ladle.flows.flow import Flow
from ladle.flows.variables import names_in
from ladle.messages import Option, Surface
from ladle.options import USAGES, Options
from ladle.sources import SCHEMES, URL_SCHEMES, can_list, can_move, is_url, scheme_of
from ladle.units import MB, format_size, parse_duration

VERSION = 1
FILE_NAME = "ladle.toml"
MAX_BYTES = 1 * MB
MAX_ALERT_LINES = 50
_TOP_KEYS = ["version", "flows", "check"]  # `ladle check` validates the last
FLOW_NAME = re.compile(r"\w[\w.-]{0,99}")
_SYNONYMS = {"cron": "schedule", "sql": "after_sql", "dest": "destination", "url": "source", "path": "source"}


def locate(given: str | os.PathLike[str] | None = None) -> Path | None:
    """Return the flows file: the one given, or else `LADLE_FLOWS`, or else the current folder's, if it has one."""
    if named := given or os.environ.get("LADLE_FLOWS"):
        path = Path(named).absolute()
        return path / FILE_NAME if path.is_dir() else path
    return path if (path := Path(FILE_NAME).absolute()).exists() else None


def find_flow(name: str, file: str | os.PathLike[str] | None = None) -> Flow:
    if not FLOW_NAME.fullmatch(name):  # perhaps a URL with a password, so it is not repeated
        raise UsageError("Give a source and a destination, or the name of a flow.")
    if not (path := locate(file)):
        raise UsageError(
            f"Give a destination after {name}. If that is a flow: there is no {FILE_NAME} here; name it with --flows."
        )
    flows, faults = read_sound_flows(path)
    if name in faults:
        raise faults[name]
    if name not in flows:
        hint = _did_you_mean(name, list(flows)) or (f" It has {', '.join(list(flows)[:10])}." if flows else "")
        raise UsageError(f"{path} has no flow {name}.{hint} To load a file, give a destination after it.")
    return flows[name]


def read_flows(path: Path) -> dict[str, Flow]:
    flows, faults = read_sound_flows(path)
    for fault in faults.values():
        raise fault
    return flows


def read_sound_flows(path: Path) -> tuple[dict[str, Flow], dict[str, UsageError]]:
    """Return the sound flows, and what is wrong with each of the others. A fault in the file as a whole is raised."""
    text = _read(path)
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = " Put a path with backslashes in 'single quotes'." if "\\" in text else ""
        raise UsageError(f"{path} is not valid TOML: {error}.{hint}") from None

    def invalid(problem: str, *keys: str) -> UsageError:
        line = _line_of(text, keys)
        return UsageError(f"{path}{f', line {line}' if line else ''}, {'.'.join(keys)}: {problem}")

    version = document.get("version", VERSION)
    if type(version) is not int or version < 1:
        raise invalid(f"Write version = {VERSION}.", "version")
    if version > VERSION:
        raise invalid(f"This ladle reads flows of version {VERSION}, not {version}. Upgrade ladle.", "version")
    for key in document.keys() - _TOP_KEYS:
        raise invalid(f"There is no such key.{_did_you_mean(key, _TOP_KEYS) or ' Flows go under [flows.NAME].'}", key)
    tables: Any = document.get("flows", {})
    if not isinstance(tables, dict):
        raise invalid("Start each flow with [flows.NAME].", "flows")
    flows, faults = {}, {}
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise invalid("Start each flow with [flows.NAME].", "flows", name)
        if not FLOW_NAME.fullmatch(name):
            raise invalid("Name a flow with up to 100 letters, digits, dots, dashes and underscores.", "flows", name)
        try:
            flows[name] = _flow_from(table, name=name, file=str(path))
        except BadKey as error:
            faults[name] = invalid(str(error), "flows", name, *filter(None, [error.key]))
    return flows, faults


def salvage_alert(name: str, path: Path) -> list[str] | None:
    """Parse the flow's `alert` alone, so that an error elsewhere in the file can still be sent there."""
    with suppress(UsageError):
        text = _read(path)
        if first := _line_of(text, ("flows", name, "alert")):
            lines = text.split("\n")[first - 1 :][:MAX_ALERT_LINES]
            for count in range(1, len(lines) + 1):
                with suppress(tomllib.TOMLDecodeError, KeyError):
                    return list(KEYS["alert"](tomllib.loads("\n".join(lines[:count]) + "\n")["alert"]))
    return None


def _read(path: Path) -> str:
    try:
        return read_file(path, MAX_BYTES).decode("utf-8-sig")
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except TooLarge:
        raise UsageError(f"{path} is over {format_size(MAX_BYTES)}. Is it the file with your flows?") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8, as TOML must be. Save it as UTF-8.") from None


def _line_of(text: str, keys: tuple[str, ...]) -> int | None:
    """Return the line of the first header or assignment at or under `keys`. tomllib keeps no positions."""
    wanted, table = ".".join(keys) + ".", ""
    for number, line in enumerate(re.sub(r"""["' \t]""", "", text).split("\n"), 1):
        if header := re.match(r"\[+([^\]]+)\]", line):
            path = table = header[1] + "."
        else:
            path = table + line.partition("=")[0] + "." if "=" in line else ""
        if path.startswith(wanted):
            return number
    return None


class BadKey(UsageError):
    def __init__(self, key: str | None, problem: str) -> None:
        super().__init__(problem)
        self.key = key


def _text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise UsageError("This takes text in quotes.")
    return value


def _texts(value: Any) -> list[str]:
    return [_text(item) for item in (value if isinstance(value, list) else [value])]


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise UsageError("This takes true or false, without quotes.")
    return value


def _duration(value: Any) -> str:
    parse_duration(str(value))
    return str(value)


def _cron(value: Any) -> str:
    Cron(_text(value), "UTC").after(time.time())
    return str(value)


def _zone(value: Any) -> str:
    try:
        return ZoneInfo(_text(value)).key
    except (LookupError, ValueError, OSError):
        raise UsageError(f"The time zone {value} is unknown. Write it as UTC or Europe/Oslo.") from None


def _channels(value: Any) -> list[str]:
    if value is False or value == "none":
        return []
    if not all("://" in url or names_in(url) for url in _texts(value)):
        raise UsageError('This takes Apprise URLs, such as "${SLACK_URL}", or "none".')
    return _texts(value)


def _http_url(value: Any) -> str:
    if not _text(value).startswith(("http://", "https://", "${")):
        raise UsageError("This takes a URL that starts with https:// or http://.")
    return str(value)


def _sink(value: Any) -> str:
    if not SINK_CLASS.fullmatch(_text(value)):
        raise UsageError('This takes a file and a subclass of ladle.Sink in it, as in "crm.py:Contacts".')
    return str(value)


def _variables(value: Any) -> list[str]:
    if not all([f"${{{name}}}" for name in names_in(text)] == [text] for text in _texts(value)):
        raise UsageError('A token is not written out. Write "${VAR}", and set VAR for the server.')
    return _texts(value)


KEYS: Mapping[str, Callable[[Any], Any]] = {
    "source": _texts,
    "destination": _text,
    "sink": _sink,
    "after_sql": _texts,
    "move_to": _text,
    "move_failed_to": _text,
    "keep_rejects": _duration,
    "schedule": _cron,
    "expect_by": _cron,
    "schedule_zone": _zone,
    "watch": _flag,
    "settle": _duration,
    "ordered": _flag,
    "alert": _channels,
    "ping": _http_url,
    "receipt_url": _http_url,
    "upload_token": _variables,
}


def _did_you_mean(word: str, known: list[str]) -> str:
    near = get_close_matches(word.lower().replace("-", "_"), known, n=1)
    return f" Did you mean {near[0]}?" if near else ""


def _flow_from(table: Mapping[str, Any], *, name: str, file: str) -> Flow:
    """Build a flow from its TOML table, or raise `BadKey` with the key at fault."""
    own = {}
    for key, value in table.items():
        if key in KEYS:
            try:
                own[key] = KEYS[key](value)
            except UsageError as error:
                raise BadKey(key, str(error)) from None
        elif key not in USAGES:
            raise BadKey(key, f"There is no such key.{_did_you_mean(_SYNONYMS.get(key, key), [*KEYS, *USAGES])}")
    if own.keys() >= {"destination", "sink"}:
        raise BadKey("sink", "A flow has either a destination or a sink. Leave one out.")
    if not own.setdefault("destination", own.pop("sink", None)):
        raise BadKey(None, "It needs a destination, which is a file or a database's URL, or else a sink.")
    options = {key: value for key, value in table.items() if key in USAGES}
    try:
        Options.parse(options)
    except UsageError as error:
        named = (part.name for part in error.message.parts if isinstance(part, Option))
        raise BadKey(next((key for key in named if key in options), None), error.message.worded(Surface.FLOW)) from None
    flow = Flow(name=name, file=file, folder=os.path.dirname(file), options=options, **own)  # noqa: PTH120
    _check_together(flow)
    return replace(flow, overridden=[])


def _check_together(flow: Flow) -> None:
    if (flow.schedule or flow.expect_by) and not flow.schedule_zone:
        key = "schedule" if flow.schedule else "expect_by"
        raise BadKey(key, 'Say whose clock this goes by, as in schedule_zone = "Europe/Oslo" or "UTC".')
    if (flow.schedule or flow.watch) and (not flow.source or flow.reads_a_pipe):
        raise BadKey("schedule" if flow.schedule else "watch", "This needs a source: a file, folder, pattern or URL.")
    if flow.watch and any(scheme_of(name) in URL_SCHEMES and not can_list(name) for name in flow.source):
        stores = " and ".join(scheme.upper() for scheme in URL_SCHEMES if SCHEMES[scheme].can_list)
        raise BadKey("watch", f"ladle watches folders, also over {stores}. For a web address, use schedule.")
    for key in ("watch", *flow.folders) if flow.options.get("from_table") else ():
        if getattr(flow, key):
            raise BadKey(key, "This is for files, and the source is a table. Leave it out, or use schedule.")
    if flow.after_sql and not flow.has_tables:
        raise BadKey("after_sql", "Only a database runs SQL. Leave this out.")
    for key, folder in flow.folders.items():
        if not all(map(can_move, (*flow.source, folder))):
            raise BadKey(key, "ladle moves only files on a disk or an SFTP server.")
        if is_url(folder) and not all(is_url(name) or names_in(name) for name in flow.source):
            raise BadKey(key, "ladle moves local files only into a local folder.")
