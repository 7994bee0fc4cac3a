"""Lower Python to the common tree."""

import re

from tree_sitter import Node as Syntax

from ladle.check import tree
from ladle.check.syntax.lowering import Lowering
from ladle.check.tree import SELF, Module, Node

_PLAIN_STRING = re.compile(rb"""(["'])([^"']*)\1""")
_IN_THREAD = "sync_to_async("  # sync_to_async(f)(x) is f(x)


class PythonLowering(Lowering):
    DROPPED = frozenset({"comment", "line_continuation", "pass_statement", "type", "type_alias_statement"})
    SELVES = ("self", "cls")

    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self._outer: set[str] = set()  # the function's `global` and `nonlocal` names
        self._prefix = ""  # in a class body, names are members

    on_block = Lowering.block
    on_list = on_tuple = on_set = on_expression_list = Lowering.items
    on_pattern_list = on_tuple_pattern = on_list_pattern = Lowering.items
    on_dictionary = Lowering.record
    on_list_splat = on_dictionary_splat = on_list_splat_pattern = on_dictionary_splat_pattern = Lowering.spread
    on_binary_operator = on_boolean_operator = on_unary_operator = Lowering.operation
    on_integer = on_float = Lowering.number
    on_none = Lowering.nothing
    on_string_content = Lowering.literal
    on_concatenated_string = Lowering.template
    on_await = Lowering.awaiting
    on_yield = Lowering.yielding
    on_raise_statement = Lowering.raising
    on_as_pattern_target = on_with_item = Lowering.inner

    def on_string(self, syntax: Syntax) -> Node:
        if plain := _PLAIN_STRING.fullmatch(self.module.source, syntax.start_byte, syntax.end_byte):  # most of them
            return self.at(syntax, tree.Constant(plain[2].decode(errors="replace")))
        parts = syntax.named_children[1:-1]
        if all(part.type == "string_content" for part in parts):
            return self.at(syntax, tree.Constant("".join(map(self.text, parts))))
        return self.at(syntax, tree.Template([self.lower(part) for part in parts]))

    def on_interpolation(self, syntax: Syntax) -> Node:
        return self.field(syntax, "expression")

    def on_attribute(self, syntax: Syntax) -> Node:
        return self.member(syntax, self.text_of(syntax, "attribute"))

    def on_subscript(self, syntax: Syntax) -> Node:
        value, key = self.field(syntax, "value"), syntax.child_by_field_name("subscript")
        if not key or key.type != "slice":
            return self.at(syntax, tree.Index(value, self.field(syntax, "subscript")))
        ends: list[Node | None] = [None]
        for child in key.children:
            if child.type == ":":
                ends.append(None)
            elif child.type not in self.DROPPED:
                ends[-1] = self.lower(child)
        return self.at(syntax, tree.Slice(value, ends[0], ends[1]))

    def on_call(self, syntax: Syntax) -> Node:
        function, given = syntax.child_by_field_name("function"), syntax.child_by_field_name("arguments")
        is_wrapped = function is not None and function.type == "call" and self.text(function).startswith(_IN_THREAD)
        callee = self.inner(function.children[-1]) if function and is_wrapped else self.field(syntax, "function")
        if not given or given.type != "argument_list":
            return self.at(syntax, tree.Call(callee, [self.field(syntax, "arguments")]))
        arguments: list[Node] = []
        keywords: list[Node] = []
        for child in given.named_children:
            if child.type not in self.DROPPED:
                is_keyword = child.type in ("keyword_argument", "dictionary_splat")
                (keywords if is_keyword else arguments).append(self.lower(child))
        if keywords:
            arguments.append(self.at(given, tree.Keywords(keywords)))
            arguments[-1].start = keywords[0].start
        return self.at(syntax, tree.Call(callee, arguments))

    def on_keyword_argument(self, syntax: Syntax) -> Node:
        return self.at(syntax, tree.Pair(self.field(syntax, "value"), self.text_of(syntax, "name")))

    def on_pair(self, syntax: Syntax) -> Node:
        return self.at(syntax, tree.Pair(self.field(syntax, "value"), self.text_of(syntax, "key").strip("'\"")))

    def on_comparison_operator(self, syntax: Syntax) -> Node:
        return self.at(syntax, tree.Operation(self.each(syntax), self.text_of(syntax, "operators")))

    def on_not_operator(self, syntax: Syntax) -> Node:
        return self.at(syntax, tree.Operation(self.each(syntax), "!"))

    def on_conditional_expression(self, syntax: Syntax) -> Node:
        parts = self.each(syntax)
        return self.at(syntax, tree.If(parts[1], parts[0], parts[2]) if len(parts) == 3 else tree.Group(parts))

    def _target(self, target: Node, annotation: str = "") -> Node:
        if isinstance(target, tree.Name) and not target.id.startswith(SELF):
            if target.id in self._outer:
                return self.bind(target, "write")
            target.id = self._prefix + target.id
        return self.bind(target, "declare", annotation)

    def on_assignment(self, syntax: Syntax) -> Node:
        target = self._target(self.field(syntax, "left"), self.text_of(syntax, "type"))
        return self.at(syntax, tree.Assign(target, self.optional(syntax, "right")))

    def on_named_expression(self, syntax: Syntax) -> Node:
        return self.at(syntax, tree.Assign(self._target(self.field(syntax, "name")), self.field(syntax, "value")))

    def on_augmented_assignment(self, syntax: Syntax) -> Node:
        operator = self.text_of(syntax, "operator")
        return self.at(syntax, tree.Assign(self.field(syntax, "left"), self.field(syntax, "right"), operator))

    def on_as_pattern(self, syntax: Syntax) -> Node:
        return self.at(syntax, tree.Assign(self._target(self.field(syntax, "alias")), self.inner(syntax)))

    def on_global_statement(self, syntax: Syntax) -> Node:
        self._outer.update(map(self.text, syntax.named_children))
        return self.at(syntax, tree.Group([]))

    on_nonlocal_statement = on_global_statement

    def on_delete_statement(self, syntax: Syntax) -> Node:
        return self.at(syntax, tree.Operation(self.each(syntax), "delete"))

    def on_import_statement(self, syntax: Syntax) -> Node:
        package, found = self.text_of(syntax, "module_name"), []
        for child in syntax.children_by_field_name("name"):
            alias = self.text_of(child, "alias")
            name = self.text_of(child, "name") if alias else self.text(child)
            if package:
                found.append(self.imports(child, alias or name, package, name))
            else:
                name = name if alias else name.partition(".")[0]
                found.append(self.imports(child, alias or name, name))
        if any(child.type == "wildcard_import" for child in syntax.named_children):
            self.module.reexports.append(package)
        return self.at(syntax, tree.Group(found))

    on_import_from_statement = on_import_statement

    def on_if_statement(self, syntax: Syntax) -> Node:
        test, then = self.field(syntax, "condition"), self.field(syntax, "consequence")
        rest: Node | None = None
        for clause in reversed(syntax.children_by_field_name("alternative")):
            if clause.type == "else_clause":
                rest = self.field(clause, "body")
            else:
                branch = tree.If(self.field(clause, "condition"), self.field(clause, "consequence"), rest)
                rest = self.at(clause, branch)
                rest.end = syntax.end_byte
        return self.at(syntax, tree.If(test, then, rest))

    def on_assert_statement(self, syntax: Syntax) -> Node:
        failed = self.at(syntax, tree.Operation([self.inner(syntax)], "!"))
        return self.at(syntax, tree.If(failed, self.at(syntax, tree.Exit("raise", None)), None))

    def _for(self, syntax: Syntax, body: Node) -> tree.ForEach:
        target, over = self.bind(self.field(syntax, "left"), "declare"), self.field(syntax, "right")
        return tree.ForEach(target, over, body, syntax.children[0].type == "async")

    def _with_else(self, syntax: Syntax, loop: Node) -> Node:
        otherwise = self.optional(syntax, "alternative")
        return self.at(syntax, tree.Group([loop, otherwise])) if otherwise else loop

    def on_for_statement(self, syntax: Syntax) -> Node:
        return self._with_else(syntax, self.at(syntax, self._for(syntax, self.field(syntax, "body"))))

    def on_while_statement(self, syntax: Syntax) -> Node:
        loop = tree.While(self.field(syntax, "condition"), self.field(syntax, "body"), [])
        return self._with_else(syntax, self.at(syntax, loop))

    def on_list_comprehension(self, syntax: Syntax) -> Node:
        body = syntax.child_by_field_name("body")
        element = nest = self.items(body) if body and body.type == "pair" else self.field(syntax, "body")
        for clause in reversed(syntax.named_children):
            if clause.type == "for_in_clause":
                nest = self.at(syntax, self._for(clause, nest))
            elif clause.type == "if_clause":
                nest = self.at(syntax, tree.If(self.inner(clause), nest, None))
        return self.at(syntax, tree.Comprehension(nest, element, syntax.type == "generator_expression"))

    on_set_comprehension = on_dictionary_comprehension = on_generator_expression = on_list_comprehension

    def on_with_statement(self, syntax: Syntax) -> Node:
        clauses = [child for child in syntax.named_children if child.type == "with_clause"]
        contexts = [context for clause in clauses for context in self.each(clause)]
        return self.at(syntax, tree.With(contexts, self.field(syntax, "body")))

    def on_try_statement(self, syntax: Syntax) -> Node:
        body, handlers, final, otherwise = self.field(syntax, "body"), [], None, []
        for clause in syntax.named_children:
            if clause.type.startswith("except"):
                handlers.append(self.block(clause))
            elif clause.type == "finally_clause":
                final = self.inner(clause)
            elif clause.type == "else_clause":
                otherwise.append(self.field(clause, "body"))
        attempt = self.at(syntax, tree.Try(body, handlers, final))
        return self.at(syntax, tree.Group([attempt, *otherwise])) if otherwise else attempt

    def on_decorated_definition(self, syntax: Syntax) -> Node:
        definition = syntax.child_by_field_name("definition")
        if not definition or definition.type != "function_definition":
            return self.field(syntax, "definition")
        decorators = [self.lower(child) for child in syntax.named_children if child.type == "decorator"]
        function = self.at(syntax, self._function(definition, decorators))
        return self.define(syntax, definition.child_by_field_name("name"), function, self._prefix)

    def on_function_definition(self, syntax: Syntax) -> Node:
        return self.define(syntax, syntax.child_by_field_name("name"), self.on_lambda(syntax), self._prefix)

    def on_lambda(self, syntax: Syntax) -> Node:
        return self.at(syntax, self._function(syntax, []))

    def _function(self, syntax: Syntax, decorators: list[Node]) -> tree.Function:
        saved, self._outer, self._prefix = (self._outer, self._prefix), set(), ""
        listed = syntax.child_by_field_name("parameters")
        parameters = [
            self._parameter(child)
            for child in (listed.named_children if listed else ())
            if not child.type.endswith(("separator", "comment")) and self.text(child) not in self.SELVES
        ]
        body = self.field(syntax, "body")
        self._outer, self._prefix = saved
        return tree.Function(parameters, body, syntax.children[0].type == "async", decorators)

    def _parameter(self, syntax: Syntax) -> tree.Parameter:
        target = self.inner(syntax) if syntax.type.endswith("parameter") else self.lower(syntax)
        self.bind(target, "declare", "" if isinstance(target, tree.Spread) else self.text_of(syntax, "type"))
        return self.at(syntax, tree.Parameter(target, self.optional(syntax, "value")))

    def on_class_definition(self, syntax: Syntax) -> Node:
        listed = syntax.child_by_field_name("superclasses")
        bases = self.each(listed) if listed else []
        saved, self._prefix = self._prefix, SELF
        body = self.field(syntax, "body")
        self._prefix = saved
        return self.define(syntax, syntax.child_by_field_name("name"), self.at(syntax, tree.Class(bases, body)), saved)
