"""The load options as command-line arguments, for every command that takes them."""

import argparse
import re
from typing import Any

from ladle.errors import UsageError
from ladle.options import TYPES, USAGES, Form, Options, flag_of
from ladle.units import format_size


def add_load_options(parser: argparse.ArgumentParser) -> None:
    titles = dict.fromkeys(usage.group for usage in USAGES.values())
    groups = {title: parser.add_argument_group(title) for title in titles}
    defaults = Options()
    for name, usage in USAGES.items():
        group, flag, default = groups[usage.group], flag_of(name), getattr(defaults, name)
        if usage.form is Form.FLAG:
            group.add_argument(flag, action="store_true", default=None, help=usage.help)
            continue
        shown = f" (default: {format_size(default) if usage.form is Form.SIZE else default})" if default else ""
        action = "append" if usage.form in (Form.LIST, Form.PAIRS, Form.WIDTHS) else "store"
        group.add_argument(flag, action=action, metavar=usage.metavar, help=usage.help + shown)


def given_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the options on the command line, as `Options.parse` takes them."""
    given = {name: value for name in USAGES if (value := getattr(args, name)) is not None}
    for name, value in given.items():
        if USAGES[name].form in (Form.LIST, Form.WIDTHS):
            given[name] = ",".join(value)
        elif USAGES[name].form is Form.PAIRS:
            given[name] = dict(_pair(name, word) for word in value)
    return given


def _pair(name: str, word: str) -> tuple[str, str]:
    # A column's name may hold "=", and so may a type's spelling.
    if name == "type" and (spelled := re.fullmatch(rf"(?is)(.+?)=((?:{'|'.join(TYPES)}):.*)", word)):
        return spelled[1], spelled[2]
    left, _, right = word.rpartition("=")
    if not left or not right:
        raise UsageError(f"{flag_of(name)} takes {USAGES[name].metavar}, not {word!r}.")
    return left, right
