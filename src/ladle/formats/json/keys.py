"""Maps keys to columns. The mapping depends on the keys seen so far, so the cursor stores it."""

from collections.abc import Iterable, Mapping

from ladle.formats.flattening import KEEP_WHOLE, clash, column_name
from ladle.formats.json.flatten import STEP
from ladle.formats.json.syntax import BadRecord, PastLimit
from ladle.messages import Message
from ladle.schema.convert import quoted
from ladle.schema.names import MAX_COLUMNS, distinct, fold

MAX_KEY_LENGTH = 500
_ADVICE = "If its keys are data, such as ids or dates, move them into a nested object first"


class Keys:
    """The keys so far. Two that differ only in case share a column, unless the second first appears with the first."""

    def __init__(self, known: Iterable[tuple[str, int]] = ()) -> None:
        self.columns: dict[str, int] = {}
        self.names: list[str] = []
        self.first_spellings: dict[str, int] = {}
        """The key that each column was made for, in their order. No two of these clash."""
        self._alike: dict[str, str] = {}
        self._folded_names: set[str] = set()
        for key, column in known:
            self._learn(key, column)

    def place(self, values: Mapping[str, bytes]) -> dict[int, bytes]:
        """Return a record's values by column number. A rejected record adds no column."""
        owners: dict[int, str] = {}
        for key in values:
            if key in self.columns and (other := owners.setdefault(self.columns[key], key)) != key:
                raise BadRecord(f"has both {_shown(other)} and {_shown(key)}, which earlier records use for one column")
        for key in values:
            if key not in self.columns:
                self._learn(key, self._column_for(key, owners))
                owners[self.columns[key]] = key
        return {column: values[key] for column, key in owners.items()}

    def _column_for(self, key: str, taken: Mapping[int, str]) -> int:
        if (other := self._alike.get(fold(_name(key)))) is None:
            return len(self.names)
        is_taken = self.columns[other] in taken
        if STEP in key + other and (is_taken or fold(key) != fold(other)):
            raise PastLimit(clash(key.split(STEP), other.split(STEP)))
        return len(self.names) if is_taken else self.columns[other]

    def _learn(self, key: str, column: int) -> None:
        advice = Message("To load it, ", KEEP_WHOLE) if STEP in key else _ADVICE
        if len(key) > MAX_KEY_LENGTH:
            raise PastLimit(f"has a key of over {MAX_KEY_LENGTH} characters, which cannot name a column. ", advice)
        if len(self.columns) == MAX_COLUMNS:
            raise PastLimit(f"takes the file past {MAX_COLUMNS:,} keys, the most columns that ladle reads. ", advice)
        self.columns[key] = column
        if column == len(self.names):
            name = _name(key)
            self._alike.setdefault(fold(name), key)
            self.first_spellings[key] = column
            self.names.append(distinct([*self.names, name])[-1] if fold(name) in self._folded_names else name)
            self._folded_names.add(fold(self.names[-1]))


def without_repeats(members: Iterable[tuple[str, bytes]]) -> dict[str, bytes]:
    values: dict[str, bytes] = {}
    for key, value in members:
        if values.setdefault(key, value) != value:
            raise BadRecord(f"has the key {quoted(key)} twice, with different values")
        if len(values) > MAX_COLUMNS:
            raise PastLimit(f"has over {MAX_COLUMNS:,} keys, the most columns that ladle reads. {_ADVICE}")
    return values


def _name(key: str) -> str:
    return column_name(key.split(STEP))


def _shown(key: str) -> str:
    return quoted(key.replace(STEP, "."))
