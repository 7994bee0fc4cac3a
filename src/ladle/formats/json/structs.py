"""A msgspec type for the records of one file, which decodes them several times quicker than dicts do."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import astuple

from ladle.formats.json.batch import ABSENT
from ladle.formats.json.flatten import STEP


class ObjectType:
    """A struct with a field for each key: a value's text, or an object that is flattened."""

    def __init__(self, columns: Mapping[str, int]) -> None:
        """`columns` has the column of each key, or of each path below this object."""
        below: dict[str, dict[str, int]] = {}
        for path, column in columns.items():
            key, is_nested, rest = path.partition(STEP)
            if is_nested:
                below.setdefault(key, {})[rest] = column
        keys = list(dict.fromkeys(path.partition(STEP)[0] for path in columns))
        self._members = [(columns.get(key), ObjectType(below[key]) if key in below else None) for key in keys]
        fields = [
            (f"key_{at}", inner.struct | None, msgspec.UNSET)
            if inner
            else (f"key_{at}", msgspec.Raw, msgspec.Raw(ABSENT))
            for at, (_, inner) in enumerate(self._members)
        ]
        names = {f"key_{at}": key for at, key in enumerate(keys)}
        self.struct: Any = msgspec.defstruct(
            "Object", fields, rename=names, forbid_unknown_fields=True, omit_defaults=True, gc=False
        )
        self.empty = self.struct()

    def columns(self, objects: Sequence[Any]) -> Iterator[tuple[int, Sequence[Any]]]:
        """Yield each column with its values. Raise `KeyError` for a null object that has no column yet."""
        for (column, inner), values in zip(self._members, zip(*map(astuple, objects), strict=True), strict=True):
            if inner:
                yield from inner.columns([value or inner.empty for value in values])
                if None not in values and inner.empty not in values:
                    continue
                values = tuple(b"null" if value in (None, inner.empty) else ABSENT for value in values)
            if column is None:
                raise KeyError
            yield column, values
