"""Removing a flow's secrets before it is stored, and reading them again from its file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ladle.destinations.address import SCHEMES, Address
from ladle.errors import UsageError
from ladle.flows.flow import Flow
from ladle.flows.variables import names_in, written_part
from ladle.sources import holds_secret, is_url, public_name, scheme_of

NEEDED_TO_LOAD = ("source", "destination", "options")
_OUTBOUND = ("alert", "ping", "receipt_url")


def storable(flow: Flow) -> Flow:
    """Return the flow without secrets and Python objects. Its `withheld` names the keys that were changed."""
    public: dict[str, Any] = {
        "source": [(_public_database if _is_database(flow, name) else _public_source)(name) for name in flow.source],
        "destination": flow.destination if "destination" in flow.withheld else _public_destination(flow.destination),
        "options": {name: _public_option(value) for name, value in flow.options.items()},
    }
    written = {"source": list(flow.source), "destination": flow.destination, "options": flow.options}
    changes = {key: value for key, value in public.items() if value != written[key]}
    # The URL of a webhook is its own password, so one that is written out stays in its file.
    for key in _OUTBOUND:
        urls = getattr(flow, key) or ()
        if not all(names_in(url) and _public_source(url) == url for url in ([urls] if isinstance(urls, str) else urls)):
            changes[key] = None
    # A move logs in as its source does, so nothing is lost with a folder's password.
    folders: dict[str, Any] = {key: _public_source(folder) for key, folder in flow.folders.items()}
    return replace(flow, withheld=[*flow.withheld, *changes], **changes, **folders)


def restored(flow: Flow, *keys: str) -> Flow:
    """Return a stored flow with those of `keys` that were withheld read again from its file."""
    if not (missing := [key for key in keys if key in flow.withheld]):
        return flow
    if not (flow.file and flow.name):
        raise UsageError(
            f"The history does not hold this load's full {' and '.join(missing)}, since it keeps no passwords"
            " and no objects of a program. Run the same command or program again, and the load continues."
        )
    from ladle.flows.file import find_flow, salvage_alert

    still_withheld = [key for key in flow.withheld if key not in missing]
    try:
        written = find_flow(flow.name, flow.file)
    except UsageError:
        if missing != ["alert"] or (alert := salvage_alert(flow.name, Path(flow.file))) is None:
            raise
        written = replace(flow, alert=alert)
    return replace(flow, withheld=still_withheld, **{key: getattr(written, key) for key in missing})


def refuse_written_secrets(flow: Flow) -> None:
    for key in storable(flow).withheld:
        if key in NEEDED_TO_LOAD:
            raise UsageError(
                f"The {key}{f' of the flow {flow.name}' if flow.name else ''} holds a password or a query, and a queued"
                " load is stored. Write '${VAR}' in its place and set VAR for the worker, or use a password file."
            )


def _public_source(name: str) -> str:
    if not is_url(name):
        return name
    written = written_part(name)
    return public_name(written) if holds_secret(written) else name


def _public_destination(dest: str) -> str:
    if "://" not in dest and names_in(dest):
        return dest
    if names_in(dest.partition("://")[0]):  # the scheme is a variable, so no database's rules apply yet
        return _public_source(dest)
    address = Address.parse(written_part(dest))
    return address.shown if address.has_password else dest


def _is_database(flow: Flow, name: str) -> bool:
    return bool(flow.options.get("from_table")) or scheme_of(name).partition("+")[0] in SCHEMES


def _public_database(name: str) -> str:
    """A database's URL may have its password pasted in as it is, which the rules for other sources would misread."""
    try:
        return _public_destination(name) if is_url(name) or "=" in name else name
    except UsageError:
        return "a database"


def _public_option(value: Any) -> Any:
    if not callable(value):
        return value
    return f"{getattr(value, '__module__', '')}:{getattr(value, '__qualname__', type(value).__name__)}"
