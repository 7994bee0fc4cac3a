"""The unique columns and to-many relations that a project's models and migrations declare, found by a text search."""

import re
from collections.abc import Callable, Iterable
from statistics import mode

_MAX_FILES = 2000
_SEARCHED_FIRST = re.compile(r"schema|model|entit|migration|\b(db|database|tables?|prisma|sql)\b")
_KEY_MARKS = (
    "rimary",
    "PRIMARY",
    "@id",
    "increments(",
    "unique=True",
    ".unique(",
    "@unique",
    " UNIQUE",
    "niqueCon",
    "nique_tog",
)
_MARKS = (*_KEY_MARKS, "related_name=", "relationship(", " many(", "Many", "ForeignKey(", "sender=")
_TABLE = re.compile(
    r"\n(?:model |(?:export )?(?:default |abstract )*class |(?:export )?const (?=\w+ = [\w.]*[tT]able\())(\w+)"
    r"|(?:createTable\(\s*|(?i:(?:create|alter) table (?:if not exists |only )?))([^\s,()]+)"
)
# Each alternative captures a column, and then what makes it unique. The first is for Drizzle and Prisma.
_KEY = re.compile(
    r"""\n\s*+(\w++)[: ](?:[^\n]|\n\s*(?=\.)){1,300}?(\.primaryKey\(\)|\.unique\(\)|@id\b|@unique\b)"""
    r"""|[\n(,]\s*+["`]?(\w++)["`]? [\w ()']{1,80}?(PRIMARY KEY|primary key|UNIQUE)\b(?! *(?:\(|KEY|INDEX))"""  # SQL
    r"""|(?=PRIMARY KEY ?\(["`]?(\w+)["`]?\))(PRIMARY)"""
    r"""|\n ++(\w++)[^=\n]{0,80}+= [\w.]+\((?:[^()]|\([^()]*\)){0,300}?(primary_key|unique)=True"""  # Python
    r"""|(?=@Primary[^;]{1,300}?\n\s+(\w+)[!?]?:[^\n]*;)(@Primary)"""  # TypeORM, Sequelize
    r"""|\.(?:addColumn|uuid|string|text|integer)\(['"](\w+)[^\n]{1,200}?\.(primary|unique)\w*\(\)"""  # Knex, Kysely
    r"""|(?=\.increments\(['"](\w+))(\.increments)"""
)
_COMPOSITE_KEY = re.compile(r"PRIMARY KEY ?\(|@@id\(|primaryKey\([^)]|PrimaryKeyConstraint")
_UNIQUE_TOGETHER = re.compile(
    r"(?:@@(?:unique|id)\(\[|unique_together = [\[(\s]*|niqueConstraint\((?:[^()\[]*\[)?|unique\w*\([^()]*\)\s*\.on\()"
    r"([^)\]]+?)(?:\w+=|[)\]])"
)
_TO_MANY = re.compile(
    r"""\n\s++(\w++)[!?]?(?::? +[A-Z]\w*\[\]|: many\(|: Mapped\[["']?[lL]ist| = [\w.]*ManyToManyField)"""
    r"""|related_name=['"](\w+)|\n ++(\w++)(?<=s) = [\w.]*relationship\("""
)
_REFERENCE = re.compile(r"""(?:ForeignKey\(|To(?:One|Many)Field\(|sender=)\s*(?:to=)?['"]?(?:\w+\.)*(\w+)""")


class Schema:
    """An index of declarations: `to_many` has the relations that are lists, `referenced` the models pointed at."""

    def __init__(self, paths: Iterable[str], read: Callable[[str], bytes]) -> None:
        self._unique: set[tuple[str, str]] = set()
        self._primary: dict[str, set[str]] = {}
        self._together: dict[str, list[set[str]]] = {}
        self.to_many: set[str] = set()
        self.referenced: set[str] = set()
        for path in sorted(paths, key=lambda path: not _SEARCHED_FIRST.search(path))[:_MAX_FILES]:
            text = "\n" + read(path).decode(errors="replace")
            if any(mark in text for mark in _MARKS):
                self.to_many.update(map("".join, _TO_MANY.findall(re.sub(r"OneToOneField\([^)]*", "", text))))
                self.referenced.update(_REFERENCE.findall(text) if path.endswith(".py") else ())
                parts = _TABLE.split(text)
                for model, table, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
                    if any(mark in body for mark in _KEY_MARKS):
                        self._add(_normal(model or table), body)
        self._usual_key = mode([key for keys in self._primary.values() for key in keys] or ["id"])

    def _add(self, table: str, body: str) -> None:
        marked = [[part for part in groups if part] for groups in _KEY.findall(f"({body}")]
        unique = {_normal(column) for column, mark in marked if "unique" in mark.lower()}
        primary = {_normal(column) for column, mark in marked if "unique" not in mark.lower()}
        if primary or _COMPOSITE_KEY.search(body):
            self._primary[table] = primary
        if len(primary) == 1:  # a part of a composite key is not unique
            unique |= primary
        self._unique.update((table, column) for column in unique)
        for columns in _UNIQUE_TOGETHER.findall(body):
            self._together.setdefault(table, []).append(set(map(_column, columns.split(","))) - {""})

    def is_unique(self, table: str, column: str) -> bool:
        return (_normal(table), _normal(column)) in self._unique

    def may_be_unique(self, table: str, column: str) -> bool:
        """Return whether the table's primary key was not found, and the column is the usual one."""
        return _normal(table) not in self._primary and _normal(column) == self._usual_key

    def are_unique_together(self, table: str, columns: list[str]) -> bool:
        return any(key and key <= set(map(_column, columns)) for key in self._together.get(_normal(table), ()))


def _column(name: str) -> str:
    """Return one spelling for `"user"`, `user_id` and `table.userId`."""
    return _normal(name).removesuffix("id")


def _normal(name: str) -> str:
    """Return one spelling for `"public"."user_file"`, `UserFile` and `userFileRepository`."""
    return re.sub(r"[\W_]|(?<=.)(repo(sitory)?|entity)$", "", re.split("[./]", name)[-1].lower())
