"""What the text of a SQL statement, or a builder's columns, say about the rows that it returns."""

import re

from ladle.check.flow.calls import HOLE
from ladle.check.flow.size import Level, Reach, Size
from ladle.check.library import has_word, listed
from ladle.check.project.schema import Schema
from ladle.check.tree import Call, Constant, Items, Node, Pair, Record

_STATEMENT = re.compile(r"\s*\(*\s*(select|with|insert|update|delete|pragma|show|explain|create|alter|drop|set)\b")
_CATALOGUE = re.compile(r"\b(information_schema|system\.\w+|pg_[a-z_]+|sqlite_(master|schema)|pragma_\w+|duckdb_\w+)\b")
_LIMIT = re.compile(r"\b(limit\s+(?!all\b)|fetch\s+(first|next)\b|select\s+top\b|rownum\s*<)")
_MANY_ROWS = re.compile(r"\b(group\s+by|over|unnest)\b")
_EQUALS = re.compile(rf"(\w+)[\"`]?\s*(=|\bin\b)\s*(?:any\s*)?\(?\s*(?:[?$:%@{{]|'?{HOLE})")


def is_sql(text: str) -> bool:
    return bool(_STATEMENT.match(_plain(text)))


def rows_of(text: str, origin: Node, schema: Schema) -> Size:
    sql = _plain(text)
    outer = _without_subqueries(sql)
    source = re.search(r"\b(?:from|update)\b\s*([\w.\"`]*)", outer)
    table = source[1].strip('"`') if source else ""
    size = Size(Level.UNBOUNDED, f"the rows of `{table}`" if table else "the rows of the table", origin, table=table)
    if re.match(r"\s*insert", outer) or not re.search(r"\bselect\b.*\bfrom\b|\breturning\b", outer, re.DOTALL):
        return size.capped("the statement reads no table")
    if _LIMIT.search(outer) or (_LIMIT.search(sql) and "returning" in outer):
        return size.capped("the statement has a LIMIT")
    if _CATALOGUE.search(sql):
        return size.capped("the statement reads the database's catalogue")
    if has_word("aggregate_sql", re.split(r"\bfrom\b", outer)[0]) and not _MANY_ROWS.search(outer):
        return size.capped("an aggregate gives one row", 1)
    conditions = _EQUALS.findall(outer.partition("where")[2]) if not re.search(r"\bor\b", outer) else []
    equal = {column for column, operator in conditions if operator == "=" and "join" not in outer}
    if any(schema.is_unique(table, column) for column in equal):
        return size.capped("a lookup by a unique column", 1)
    if any(schema.may_be_unique(table, column) for column in equal):
        return size.likely(f"the primary key of `{table}` was not found")
    if _LIMIT.search(sql) or (HOLE in sql and re.search(r"[`'\"]\s*LIMIT ", origin.routine.text)):
        return size.likely("only a part of the statement has a LIMIT")
    if keys := re.search(r"(?s)group by (.*?)(?:\border by|\bhaving|$)|select distinct(.*?)\bfrom", outer):
        return groups_of(size, keys[0])
    if any(schema.is_unique(table, column) for column, _ in conditions):
        return size.likely("it has one row for each of the keys that it is given")
    if re.search(rf"[^\s=<>(,]\s+{HOLE}\s*;?\s*$", outer) and not re.search(rf"from\s+{HOLE}\s*$", outer):
        return size.unproven("the end of the statement is made when the code runs")
    has_parent = any(column.endswith("id") and not has_word("tenant", column) for column, _ in conditions)
    return Size(size.level, size.why, origin, reach=Reach.PARENT if has_parent else Reach.STORED, table=table)


def groups_of(rows: Size, keys: str) -> Size:
    """Return the size of the rows once they are grouped. Keys such as a day or a state are a sign of few groups."""
    why = "nothing limits the groups of the query"
    return rows.unproven(why) if has_word("per_entity", keys) else rows.likely(why)


def columns(select: Call) -> list[Node]:
    lists = (given.parts if isinstance(given, Record | Items) else [given] for given in select.arguments)
    return [part.value if isinstance(part, Pair) else part for parts in lists for part in parts]


def is_aggregate(column: Node) -> bool:
    if any(call.word in listed("aggregates") for call in column.find(Call)):
        return True
    return any(has_word("aggregate_sql", str(text.value).lower()) for text in column.find(Constant))


def _plain(text: str) -> str:
    return re.sub(r"--[^\n]*|/\*.*?\*/|\\[nt]", " ", text, flags=re.DOTALL).lower()


def _without_subqueries(sql: str) -> str:
    kept, depth, hidden_from = [], 0, None
    for piece in re.split(r"(\(\s*select\b|[()])", sql):
        if piece.startswith("("):
            depth += 1
            if hidden_from is None and piece != "(":
                hidden_from = depth
                kept.append("(")
        if hidden_from is None:
            kept.append(piece)
        if piece == ")":
            hidden_from = None if hidden_from == depth else hidden_from
            depth -= 1
    return "".join(kept)
