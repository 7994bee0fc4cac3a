"""Messages that keep their parts as data, so that each surface can word them for its reader."""

import json
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, Self

LEFT_OUT = "(a value)"
FOR_ONE_RUN = ("again", "resume_changed")
"""Options that a flow's reader is given as flags: written into the flow, they would turn a guard off for good."""


class Surface(Enum):
    """Where the reader gave the options."""

    TERMINAL = auto()
    FLOW = auto()
    PYTHON = auto()


@dataclass(frozen=True)
class Value:
    """Text that may hold a row's values: a cell, or anything that a database or a user's code said."""

    text: str
    choices: tuple[str, ...] = field(default=(), compare=False)
    """If the text lists what an option can be set to, those values. They are never stored."""

    def spelled(self, surface: Surface) -> str:
        return self.text


@dataclass(frozen=True)
class Option:
    """An option of a load, by its name in `Options`, with a value if the message has one for it."""

    name: str
    value: str | int | bool | None = None

    def spelled(self, surface: Surface) -> str:
        if surface is Surface.TERMINAL:
            flag = "--" + self.name.replace("_", "-")
            return flag if self.value is None or self.value is True else f"{flag} {shlex.quote(str(self.value))}"
        if self.value is None:
            return self.name
        if surface is Surface.PYTHON and isinstance(self.value, bool):
            return f"{self.name}={self.value}"
        if self.name == "type" and (pair := re.fullmatch(r"(?s)(.+?)=(\w+(?::.*)?)", str(self.value))):
            column, word = (json.dumps(part, ensure_ascii=False) for part in pair.groups())
            return f"type = {{ {column} = {word} }}" if surface is Surface.FLOW else f"type={{{column}: {word}}}"
        equals = " = " if surface is Surface.FLOW else "="
        return f"{self.name}{equals}{json.dumps(self.value, ensure_ascii=False)}"


class Way(Option):
    """An option that lets the load continue. With no value, the reader has to choose one."""

    def spelled(self, surface: Surface) -> str:
        is_for_one_run = surface is Surface.FLOW and self.name in FOR_ONE_RUN
        return super().spelled(Surface.TERMINAL if is_for_one_run else surface)


@dataclass(init=False, unsafe_hash=True)
class Message:
    """A sequence of parts, whose plain text holds no secret and no row value. Nested messages are flattened."""

    parts: tuple[str | Value | Option, ...]

    def __init__(self, *parts: "Part") -> None:
        flat: list[str | Value | Option] = []
        for part in parts:
            given = part.message if isinstance(part, Text) else part
            flat += given.parts if isinstance(given, Message) else [given]
        self.parts = tuple(part for part in flat if part != "")

    def __str__(self) -> str:
        return self.worded(Surface.TERMINAL)

    def __bool__(self) -> bool:
        return bool(self.parts)

    @property
    def values(self) -> list[str]:
        return [part.text for part in self.parts if isinstance(part, Value)]

    @property
    def ways(self) -> list[Way]:
        return [part for part in self.parts if isinstance(part, Way)]

    def worded(self, surface: Surface, *, with_values: bool = True) -> str:
        parts = (self if with_values else self.without_values()).parts
        return "".join(part if isinstance(part, str) else part.spelled(surface) for part in parts)

    def without_values(self) -> "Message":
        """Return the message as it may be stored, logged and sent."""
        return Message(*(Value(LEFT_OUT) if isinstance(part, Value) else part for part in self.parts))

    def map_text(self, change: Callable[[str], str]) -> "Message":
        """Apply `change` to the text of each part."""

        def changed(part: str | Value | Option) -> str | Value | Option:
            if isinstance(part, Option):
                return replace(part, value=change(part.value)) if isinstance(part.value, str) else part
            return Value(change(part.text)) if isinstance(part, Value) else change(part)

        return Message(*map(changed, self.parts))

    def to_json(self) -> list[Any]:
        """Return the stored form: text stays a string, and each other part becomes a list that starts with its kind."""

        def encoded(part: str | Value | Option) -> Any:
            if isinstance(part, Option):
                return ["way" if isinstance(part, Way) else "option", part.name, part.value]
            return ["value", part.text] if isinstance(part, Value) else part

        return list(map(encoded, self.parts))

    @classmethod
    def from_json(cls, parts: list[Any]) -> "Message":
        kinds = {"value": Value, "option": Option, "way": Way}
        return cls(*(part if isinstance(part, str) else kinds[part[0]](*part[1:]) for part in parts))


class Text(str):
    """A message as a string, for fields that programs read. Passed as a part, it brings its own parts along.

    Formatting it into another string loses them, and with them the marks on its values.
    """

    message: Message
    surface: Surface

    def __new__(cls, *parts: "Part", surface: Surface = Surface.TERMINAL) -> Self:
        message = Message(*parts)
        text = super().__new__(cls, message.worded(surface))
        text.message, text.surface = message, surface
        return text


Part = str | Value | Option | Message
