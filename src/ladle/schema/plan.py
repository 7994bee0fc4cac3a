"""Which column of the file goes to which column of the table, and as what."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property, reduce

from ladle.errors import Ambiguous, BadFile, Refused
from ladle.messages import Message, Option, Text, Value, Way
from ladle.schema import evidence as fact
from ladle.schema.advice import ways_to_type
from ladle.schema.choice import (
    AmbiguousValues,
    Choice,
    Context,
    as_declared,
    choose,
    cited,
    currencies,
    expects_decimal_commas,
    first_negated,
    may_be_codes,
    style_for,
    would_lose_digits,
)
from ladle.schema.columns import DATETIMES, NUMBERS, Column, Kind, Widened
from ladle.schema.convert import Rules
from ladle.schema.evidence import Evidence, Facts
from ladle.schema.names import distinct, fold, loosely
from ladle.schema.parents import without_null_parents
from ladle.schema.widening import UNFIT, marks, narrowest, outgrowing

_MAX_NAMED = 10
_MAX_NOTES = 20


@dataclass(frozen=True)
class Binding:
    source: str
    column: Column
    style: str | None
    reason: str = field(compare=False)
    note: str = field(default="", compare=False)
    settled: bool = field(default=False, compare=False)
    """No later value can change the binding."""
    found: Kind | None = field(default=None, compare=False)
    """The kind of a new column's values, which may be narrower than the kind that stores them."""
    widens: Column | None = field(default=None, compare=False)
    """The column as the table has it, if that is too narrow."""
    may_be_codes: bool = field(default=False, compare=False)
    """Even plain numbers may change the binding."""


@dataclass(frozen=True)
class Plan:
    bindings: Sequence[Binding]

    @cached_property
    def columns(self) -> list[Column]:
        return [binding.column for binding in self.bindings]

    @property
    def new_columns(self) -> list[Column]:
        return [column for column in self.columns if not column.declared]

    @property
    def widened(self) -> list[Widened]:
        return [Widened(bound.widens, bound.column) for bound in self.bindings if bound.widens]

    @property
    def notes(self) -> list[str]:
        notes = [binding.note for binding in self.bindings if binding.note]
        if len(notes) <= _MAX_NOTES:
            return notes
        return [*notes[:_MAX_NOTES], f"{len(notes) - _MAX_NOTES} more such notes: see `ladle inspect`."]

    def outline(self) -> list[list[str]]:
        """Return all that decides what the rows become, in the form that is stored with a load."""
        return [[bound.source, bound.column.name, bound.column.kind, bound.style or ""] for bound in self.bindings]


@dataclass(frozen=True)
class Planner:
    """Makes a plan from evidence, and makes it again as the evidence grows."""

    rules: Rules
    source: str
    table: str
    existing: Sequence[Column] | None = None
    remembered: Mapping[str, str] = field(default_factory=dict)
    unnamed: Collection[str] = ()
    comma_separated: bool = False
    semicolon_separated: bool = False
    has_parents: bool = False
    """It is flattened JSON, in which a null may stand for an object."""
    declared: Mapping[str, Column] = field(default_factory=dict)
    """The columns' own types, where the source declares them."""
    guesses_header: bool = False

    def joined(self, later: "Planner") -> "Planner":
        """Return the planner for the inputs so far and a later one, which count as one for the types."""
        declared = {name: column for name, column in self.declared.items() if later.declared.get(name) == column}
        unnamed = {*self.unnamed, *later.unnamed}
        return replace(self if self.comma_separated else later, unnamed=unnamed, declared=declared)

    def plan(self, evidence: Evidence) -> Plan:
        options = self.rules.options
        if not evidence and self.existing is not None:
            return Plan([])
        evidence = self._under_one_name(self.without_parents(evidence))
        names = [name for name, facts in evidence.items() if facts or name not in self.unnamed]
        self._find("exclude", options.exclude, names)
        renamed = self._renamed(names)
        arrived = _pair_up(set(options.rename.values()), (renamed.get(name, name) for name in names))
        self._find("rename", (old for old, new in options.rename.items() if new not in arrived), names)
        wanted = self.wanted(names)
        self._find("type", options.type, wanted.values(), names)
        stated = self.stated(names)
        matched = self.match(wanted)
        fresh = self._new_names({name: target for name, target in wanted.items() if name not in matched}, bool(matched))
        base = Context(self.rules, self.comma_separated, expects_decimal_commas(evidence, self.semicolon_separated))
        bindings = []
        for name in wanted:
            context = base._replace(rules=stated[name]) if name in stated else base
            if column := matched.get(name):
                if style := self.remembered.get(column.name):
                    context = context._replace(remembered=style)
                bindings.append(self._bind_existing(name, column, evidence[name], context))
            elif name in fresh:
                bindings.append(self._bind_new(name, fresh[name], evidence[name], context))
        plan = Plan(bindings)
        self._check(plan)
        return plan

    def check_beside(self, evidence: Evidence, others: Mapping[str, str] | None) -> Mapping[str, str] | None:
        """Raise if one file of several cannot share a staging table with the others, where NULL stands for a gap.

        Takes and gives, by column of the table, the name that the files so far have for it, once renamed.
        """
        if self.existing is not None:
            with suppress(Ambiguous):
                self.plan(evidence)
        if not evidence:
            return others
        evidence = self.without_parents(evidence)
        wanted = self.wanted(name for name, facts in evidence.items() if facts or name not in self.unnamed)
        columns = {column.name: column for column in self.existing or ()}
        targets = {name: column.name for name, column in self.match(wanted).items()} if columns else wanted
        own = {fold(target): fold(wanted[name]) for name, target in targets.items()}
        can_be_null = {fold(name) for name, column in columns.items() if not column.defaulted} if columns else None
        others = own if others is None else others
        for name in sorted(own.keys() | others.keys()):
            is_gap = name not in own or name not in others
            if is_gap and self.rules.options.mode != "upsert" and (can_be_null is None or name in can_be_null):
                continue
            if is_gap or own[name] != others[name]:
                raise BadFile(
                    f"{self.source} and the files before it do not all have the column {name}, under one name. "
                    "Load it on its own, or leave that column out with ",
                    Way("exclude", name),
                    ".",
                )
        return {**others, **own}

    def key(self, plan: Plan) -> list[str]:
        """Return the table's names for the columns of `--key`."""
        return self._columns_of(plan, "key", self.rules.options.key)

    def version(self, plan: Plan) -> str | None:
        """Return the table's name for the column of `--newer-by`."""
        given = self.rules.options.newer_by
        return self._columns_of(plan, "newer_by", [given])[0] if given else None

    def within(self, plan: Plan) -> list[str]:
        """Return the table's names for the columns of `--within`."""
        return self._columns_of(plan, "within", self.rules.options.within)

    def marker(self, names: Iterable[str], *, is_required: bool = False) -> str | None:
        """Return the file's name for the column of `--delete-when`."""
        options, names = self.rules.options, list(names)
        renamed = {new: name for name, new in self._renamed(names).items()}
        if is_required:
            self._find("delete_when", options.delete_when, names, renamed)
        found = next(iter(self._locate(options.delete_when, [*names, *renamed]).values()), None)
        return found if found in names else renamed.get(found or "")

    def _columns_of(self, plan: Plan, option: str, given: Iterable[str]) -> list[str]:
        by_source = {binding.source: binding.column.name for binding in plan.bindings}
        found = self._find(option, given, by_source.values(), by_source)
        return [name if name in by_source.values() else by_source[name] for name in found]

    def wanted(self, names: Iterable[str]) -> dict[str, str]:
        """Return the file's columns that are to be loaded, each with the name that it is to have."""
        names, options = list(names), self.rules.options
        excluded = set(_pair_up(options.exclude, names).values())
        renamed = self._renamed(names)
        wanted = {name: renamed.get(name, name) for name in names if name not in excluded}
        # The table need not keep the column that marks a delete.
        marker = self.marker(names) if options.delete_when and self.existing is not None else None
        if marker and marker in wanted and not self.match({marker: wanted[marker]}):
            del wanted[marker]
        if len(set(map(fold, wanted.values()))) < len(wanted):
            raise Refused(
                "With ",
                Option("rename"),
                f", two columns of {self.source} have the same name. Rename one, or leave it out with ",
                Way("exclude"),
                ".",
            )
        return wanted

    def stated(self, names: Iterable[str]) -> dict[str, Rules]:
        """Return the rules of each of the file's columns whose type the options state, under either of its names."""
        if not (types := self.rules.options.type):
            return {}
        wanted = self.wanted(names := list(names))
        found = self._locate(types, list(dict.fromkeys([*wanted.values(), *names])))
        typed = {name: types[given] for given, name in found.items()}
        words = {name: typed.get(target) or typed.get(name) for name, target in wanted.items()}
        stated = {name: self.rules.stating(word) for name, word in words.items() if word}
        for name, column in self.match(wanted).items():
            if name in stated and not stated[name].suits(column):
                raise Refused(
                    Option("type", f"{name}={words[name]}"),
                    f" gives values that {self.table} cannot hold, since it has {column.name} as {column.declared}. "
                    "Change that column's type, or leave the spelling out.",
                )
        return stated

    def match(self, wanted: Mapping[str, str]) -> dict[str, Column]:
        columns = {column.name: column for column in self.existing or ()}
        pairs = _pair_up(wanted.values(), columns, lambda name: fold(self.rules.traits.usable_name(name)))
        # Of `t` and `T`, the one that a file has second is numbered, so that another order would swap them.
        for first in [name for name, column in pairs.items() if column != name and f"{name}_2" in columns]:
            if pairs.get(second := f"{pairs[first]}_2") == f"{first}_2":
                pairs[first], pairs[second] = pairs[second], pairs[first]
        return {name: columns[pairs[target]] for name, target in wanted.items() if target in pairs}

    def without_parents(self, evidence: Evidence) -> Evidence:
        """Return the evidence with the table's columns in place of each flattened object that is always null."""
        if not self.has_parents:
            return evidence
        return without_null_parents(evidence, self.existing or (), self.declared, self.rules.options)

    def _renamed(self, names: Iterable[str]) -> dict[str, str]:
        """Return the new name of each of these that has one."""
        rename = self.rules.options.rename
        return {name: rename[given] for given, name in _pair_up(rename, names).items()}

    def _under_one_name(self, evidence: Evidence) -> Evidence:
        """Join the facts of a column that some files have under its old name, and some under its new one."""
        if not (renamed := self._renamed(evidence)):
            return evidence
        excluded = _pair_up(self.rules.options.exclude, evidence).values()
        joined, firsts = dict[str, Facts](), dict[str, str]()
        for name, facts in evidence.items():
            first = name if name in excluded else firsts.setdefault(fold(renamed.get(name, name)), name)
            joined[first] = facts | joined.get(first, {})
        return joined

    def _new_names(self, unmatched: Mapping[str, str], any_match: bool) -> dict[str, str]:
        decision = self.rules.options.new_columns
        if self.existing is not None and unmatched and decision != "add":
            if decision == "ignore":
                return {}
            listed, may_be_record = _listed(unmatched.values()), self.guesses_header and not any_match
            raise BadFile(
                f"{self.source} has columns that {self.table} lacks: ",
                listed if any_match else Value(listed),  # a header that matches nothing may be a row
                Message(". If that is a record and no header, add ", Way("no_header", True)) if may_be_record else "",
                Message(
                    ". Else give " if may_be_record else ". Give ",
                    Way("new_columns", "add"),
                    " or ",
                    Way("new_columns", "ignore"),
                ),
                Message(", or ", Way("rename"), f" them to one of {_listed(c.name for c in self.existing)}."),
            )
        return dict(zip(unmatched, distinct(map(self.rules.traits.usable_name, unmatched.values())), strict=True))

    def _bind_new(self, source: str, name: str, facts: Facts, context: Context) -> Binding:
        forced, declared = context.rules.kind, None
        if forced is Kind.DECIMAL and would_lose_digits(forced, facts, self.rules):
            mark = self._style(name, forced, facts, context) if context.rules.spelling else None
            reason = f"{self.rules.traits.name} keeps so many digits only as text"
            choice = Choice(Kind.TEXT, reason, mark, surprising=True)
        elif forced:
            choice = Choice(forced, Text(Option("type"), " says so"), self._style(name, forced, facts, context))
        elif self.rules.options.all_text:
            choice = Choice(Kind.TEXT, Text(Option("all_text"), " says so"))
        elif source in self.declared and (declared := as_declared(self.declared[source], facts, self.rules)):
            choice = Choice(declared.kind, f"the source has it as {self.declared[source].declared}")
        else:
            choice = choose(facts, context)
            if source in self.declared and self.declared[source].kind is choice.kind:
                choice = choice._replace(reason=f"the source has it as {self.declared[source].declared}")
        note = self._note_on_values(name, choice.kind, facts)
        if choice.surprising:
            advice = Message(" To read it, give ", ways_to_type(name, choice.types), ".") if choice.types else ""
            note = Text(f"{name} is text: ", choice.reason, ".", advice)
        if name != source and fold(source) not in map(fold, self.rules.options.rename):
            note = _joined(f"{source} is named {name}, to suit {self.rules.traits.name}.", note)
        settled = forced is Kind.TEXT or (not forced and (self.rules.options.all_text or fact.TEXT in facts))
        column, traits = Column(name, choice.kind), self.rules.traits
        if declared and declared.is_narrow:
            column = replace(declared, name=name)
        elif choice.kind is Kind.DECIMAL and traits.usual_scale and fact.LONG_FRACTION not in facts:
            precision = traits.max_decimal_digits[0] + traits.usual_scale
            column = replace(column, precision=precision, scale=traits.usual_scale)
        if choice.kind is Kind.DECIMAL and not traits.exact_decimals:  # stored alike, so a late 1e-05 costs no refill
            column = replace(column, kind=Kind.FLOAT)
        is_open = not forced and may_be_codes(facts)
        return Binding(source, column, choice.style, choice.reason, note, settled, choice.kind, may_be_codes=is_open)

    def _bind_existing(self, source: str, column: Column, facts: Facts, context: Context) -> Binding:
        if column.generated:
            raise BadFile(
                f"{self.table} computes {column.name} itself, but {self.source} has it. Add ",
                Way("exclude", source),
                ".",
            )
        rules = context.rules
        wider, mark = self._wide_enough(column, facts, context)
        style = self._style(column.name, rules.kind_read(wider), facts, context)
        notes = [self._note_on_values(column.name, wider.kind, facts)]
        if cause := wider is not column and outgrowing(column, facts, mark):
            change = f"{column.name} is widened from {column.declared} to {wider.declared}, since "
            notes.append(Text(change, cited(cause), " does not fit."))
        if column.limit and UNFIT in facts:
            notes.append(Text(f"{column.name} is not widened for ", cited(facts[UNFIT]), f": {column.limit}."))
        reason = f"{self.table} has it as {column.declared}"
        note, settled = _joined(*notes), rules.kind_read(wider) not in NUMBERS | DATETIMES
        return Binding(source, wider, style, reason, note, settled, widens=column if cause else None)

    def _wide_enough(self, column: Column, facts: Facts, context: Context) -> tuple[Column, str | None]:
        """Return the column in the type that its values need, and the decimal mark by which they were judged."""
        if not column.wider:
            return column, None
        mark, *others = marks(column, context.rules)
        if any(narrowest(column, facts, other) is not narrowest(column, facts, mark) for other in others):
            mark = self._style(column.name, context.rules.kind_read(column), facts, context) or mark
        return narrowest(column, facts, mark), mark

    def _style(self, name: str, kind: Kind, facts: Facts, context: Context) -> str | None:
        try:
            return style_for(kind, facts, context)
        except AmbiguousValues as ambiguity:
            raise Ambiguous(f"{self.source}, column {name}: ", ambiguity.message, ".") from None

    def _note_on_values(self, name: str, kind: Kind, facts: Facts) -> str:
        """Return what the column's type makes of values that might be taken otherwise."""
        notes = []
        keeps_nan = kind is Kind.TEXT or (kind is Kind.FLOAT and self.rules.traits.holds_nan)
        if fact.NAN in facts and not keeps_nan:
            notes.append(f"{name}: NaN is loaded as NULL, first on line {facts[fact.NAN].line}.")
        if kind in (Kind.DECIMAL, Kind.FLOAT) and (negated := first_negated(facts)):
            notes.append(Text(f"{name}: ", cited(negated), " is read as negative."))
        if len(amounts := currencies(facts)) > 1:
            both = Message(cited(amounts[0]), " and ", cited(amounts[1]))
            notes.append(Text(f"{name}: ", both, " name their currency differently. Only the amounts are loaded."))
        return _joined(*notes)

    def _check(self, plan: Plan) -> None:
        traits = self.rules.traits
        if not plan.bindings:
            raise BadFile(f"{self.source} has no column to load into {self.table}. Check its header and the options.")
        if (count := len(self.existing or ()) + len(plan.new_columns)) > traits.max_columns:
            raise BadFile(
                f"{self.table} would have {count:,} columns, and {traits.name} takes {traits.max_columns:,}. "
                "Leave some out with ",
                Way("exclude"),
                ".",
            )
        if self.rules.options.delete_when:  # a file of deletes needs only the key
            return
        given = {column.name for column in plan.columns}
        if missing := [column.name for column in self.existing or () if column.required and column.name not in given]:
            raise BadFile(
                f"{self.source} lacks {_listed(missing)}, which {self.table} needs in every row. "
                "Check the header, or use ",
                Way("rename"),
                ", or give the column a default.",
            )

    def _find(self, option: str, given: Iterable[str], *names: Iterable[str]) -> dict[str, str]:
        """Return each column that the option names, with the user's spelling of it."""
        given, known = list(given), list(dict.fromkeys(name for some in names for name in some))
        pairs = _pair_up(given, known) if option in ("exclude", "rename") else self._locate(given, known)
        for name in given:
            if name not in pairs:
                near = get_close_matches(name, known, n=1)
                # Where a file has lost its header, its first row is taken for the names.
                columns = Message("Its columns are ", Value(_listed(known)), ".")
                hint = f"Did you mean {near[0]}?" if near else columns
                raise BadFile(Option(option), f" names {name}, but {self.source} has no such column. ", hint)
        return {pairs[name]: name for name in given}

    def _locate(self, given: Collection[str], known: Sequence[str]) -> dict[str, str]:
        """Pair the names with known ones. An old name also stands for the new one, where a file has only that."""
        pairs = _pair_up(given, known)
        for old, new in self._renamed(name for name in given if name not in pairs).items():
            if found := _pair_up([new], known).get(new):
                pairs[old] = found
        return pairs


def _joined(*notes: str) -> str:
    return reduce(lambda first, second: Text(first, " ", second), list(filter(None, notes)) or [""])


def _pair_up(given: Iterable[str], known: Iterable[str], *more: Callable[[str], str]) -> dict[str, str]:
    """Pair each given name with the known one that it means. Closer spellings pair first, and none pairs twice."""
    pairs: dict[str, str] = {}
    given, free = list(given), dict.fromkeys(known)
    for spell in (str, fold, *more, loosely):
        if not free or len(pairs) == len(given):
            break
        spellings = {spell(name): name for name in reversed(free)}
        for name in given:
            if name not in pairs and (found := spellings.pop(spell(name), None)) is not None:
                pairs[name] = found
                del free[found]
    return pairs


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(names[:_MAX_NAMED]) + (f" and {len(names) - _MAX_NAMED} more" if names[_MAX_NAMED:] else "")
