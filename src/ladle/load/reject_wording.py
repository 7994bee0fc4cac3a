"""A reject's reason is stored as plain text that names options as flags. This words it for other readers."""

import re
import shlex

from ladle.messages import Option, Surface
from ladle.options import USAGES, Form, Usage, flag_of

_SHELL_WORD = r"""(?:'[^']*'|"'"|[^\s'"\\])+"""


def _value_pattern(usage: Usage) -> str:
    """Reasons name the other options without a value, so what follows those is prose."""
    if usage.form in (Form.CHARACTER, Form.PAIRS):
        return f" {_SHELL_WORD}"
    return "|".join(rf" {re.escape(choice)}(?!\w)" for choice in usage.choices)


_FLAGS = "|".join(rf"{flag_of(name)}(?![\w-])(?:{_value_pattern(usage)})?" for name, usage in USAGES.items())
_QUOTED_OR_FLAG = re.compile(f"“[^”]*”|(?<![^ (])({_FLAGS})")


def worded(reason: str, surface: Surface) -> str:
    """Return the reason with each option as that surface writes it. A quoted value stays as it is."""

    def spelled(found: re.Match[str]) -> str:
        if not found[1]:
            return found[0]
        flag, *value = shlex.split(found[1])
        name = flag.removeprefix("--").replace("-", "_")
        option = Option(name, True) if USAGES[name].form is Form.FLAG else Option(name, *value)
        return option.spelled(surface)

    return _QUOTED_OR_FLAG.sub(spelled, reason) if surface is not Surface.TERMINAL and "--" in reason else reason
