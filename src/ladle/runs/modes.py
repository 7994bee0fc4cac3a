"""What a flow does to its table's rows, in the words that are shown before someone starts it."""

from ladle.destinations import is_output
from ladle.errors import Refused
from ladle.flows.flow import Flow


def mode_of(flow: Flow) -> str:
    options = flow.options
    mode = str(options.get("mode") or ("write once" if is_output(flow.destination) else "append")).lower()
    if within := options.get("within"):
        return f"{mode} within {within if isinstance(within, str) else ','.join(within)}"
    if options.get("delete_missing"):
        return f"{mode} deleting missing keys"
    return f"{mode} deleting marked keys" if options.get("delete_when") else mode


def is_whole(flow: Flow) -> bool:
    """Return whether its input takes the place of rows that it does not name."""
    return mode_of(flow).startswith("replace") or bool(flow.options.get("delete_missing"))


def deletes_rows(flow: Flow) -> bool:
    return is_whole(flow) or bool(flow.options.get("delete_when"))


def check_mode(flow: Flow, shown: str | None) -> None:
    """Refuse a request that was made for another mode than the flow has now."""
    if shown is not None and shown != mode_of(flow):
        raise Refused(
            f"The mode of {flow.name} is now “{mode_of(flow)}”, not “{shown[:200]}”, so nothing was queued."
            " Reload the flow's page, and decide again."
        )
