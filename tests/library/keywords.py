"""Writes `ladle/keywords.py` from the options. Run `python -m tests.library.keywords` after changing one."""

from pathlib import Path

from ladle.options import FOR_READING, USAGES, Form

PATH = Path(__file__).parents[2] / "src" / "ladle" / "keywords.py"
HEAD = '''"""The options as keyword arguments, for editors and type checkers.

Generated from `options.py` by `python -m tests.library.keywords`. Do not edit.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict
'''
TYPES = {
    Form.FLAG: "bool",
    Form.TEXT: "str",
    Form.CHARACTER: "str",
    Form.COUNT: "int",
    Form.COUNT_OR_PERCENT: "int | str",
    Form.SIZE: "int | str",
    Form.LIST: "Sequence[str]",
    Form.PAIRS: "Mapping[str, str]",
    Form.WIDTHS: "Mapping[str, int] | str",
    Form.FUNCTION: "Callable[[Any], Any] | str",
}


def keyword(name):
    usage = USAGES[name]
    kind = "str | int" if name == "sheet" else TYPES[usage.form]
    if usage.form is Form.TEXT and usage.choices:
        kind = "Literal[{}]".format(", ".join(f'"{choice}"' for choice in usage.choices))
    return f'    {name}: {kind} | None\n    """{usage.help[0].upper()}{usage.help[1:]}."""\n'


def typed_dict(name, base, function, options):
    head = (
        f'\n\nclass {name}({base}, total=False):\n    """The options of `{function}`. None stands for the default."""'
    )
    return f"{head}\n\n{''.join(map(keyword, options))}"


def generated():
    reading = typed_dict("ReadOptions", "TypedDict", "ladle.read", [name for name in USAGES if name in FOR_READING])
    loading = typed_dict(
        "LoadOptions", "ReadOptions", "ladle.load", [name for name in USAGES if name not in FOR_READING]
    )
    return HEAD + reading + loading


if __name__ == "__main__":
    PATH.write_text(generated())
