"""Lower JavaScript and TypeScript to the common tree."""

from sys import intern

from tree_sitter import Node as Syntax

from ladle.check import tree
from ladle.check.syntax.lowering import Lowering
from ladle.check.tree import SELF, Node

_TYPES = """ambient_declaration abstract_method_signature function_signature implements_clause index_signature
    interface_declaration method_signature type_alias_declaration type_annotation type_arguments type_parameters"""


class JavaScriptLowering(Lowering):
    DROPPED = frozenset({"comment", "decorator", "empty_statement", "hash_bang_line", *_TYPES.split()})
    SELVES = ("this",)
    _awaited: Syntax | None = None

    on_statement_block = on_class_body = on_switch_body = on_switch_case = on_switch_default = Lowering.block
    on_array = on_array_pattern = Lowering.items
    on_object = on_object_pattern = Lowering.record
    on_spread_element = on_rest_pattern = Lowering.spread
    on_binary_expression = on_unary_expression = Lowering.operation
    on_number = Lowering.number
    on_null = on_undefined = Lowering.nothing
    on_string_fragment = on_escape_sequence = on_regex = Lowering.literal
    on_template_string = Lowering.template
    on_await_expression = Lowering.awaiting
    on_yield_expression = Lowering.yielding
    on_throw_statement = Lowering.raising
    on_as_expression = on_satisfies_expression = on_non_null_expression = on_type_assertion = Lowering.inner
    on_template_substitution = on_else_clause = on_jsx_expression = Lowering.inner

    def on_this(self, syntax: Syntax) -> Node:
        return self.at(syntax, tree.Name("self"))

    def on_string(self, syntax: Syntax) -> Node:
        return self.at(syntax, tree.Constant(self.text(syntax)[1:-1]))

    def on_jsx_element(self, syntax: Syntax) -> Node:
        """Return only the expressions in the markup."""
        found, waiting = [], [syntax]
        while waiting:
            for child in waiting.pop().named_children:
                if child.type == "jsx_expression":
                    found.append(self.lower(child))
                elif child.type.startswith("jsx_"):
                    waiting.append(child)
        return self.at(syntax, tree.Group(found))

    on_jsx_self_closing_element = on_jsx_element

    def on_member_expression(self, syntax: Syntax) -> Node:
        return self.member(syntax, self.text_of(syntax, "property"))

    def on_subscript_expression(self, syntax: Syntax) -> Node:
        return self.at(syntax, tree.Index(self.field(syntax, "object"), self.field(syntax, "index")))

    def _arguments(self, syntax: Syntax) -> list[Node]:
        given = syntax.child_by_field_name("arguments")
        if not given:
            return []
        return self.each(given) if given.type == "arguments" else [self.lower(given)]  # a tagged template

    def on_call_expression(self, syntax: Syntax) -> Node:
        function, arguments = syntax.child_by_field_name("function"), self._arguments(syntax)
        if function and function.type == "await_expression":  # the grammar reads `await f<T>().g()` as `(await f)…`
            self._awaited, callee = _end_of_chain(syntax), self.inner(function)
        else:
            callee = self.field(syntax, "function")
        if callee.word == "require" or (function and function.type == "import"):
            match arguments:
                case [tree.Constant(str(source))]:
                    return self.at(syntax, tree.Import(source.removeprefix("node:")))
        call = self.at(syntax, tree.Call(callee, arguments))
        return self.at(syntax, tree.Await(call)) if syntax == self._awaited else call

    def on_new_expression(self, syntax: Syntax) -> Node:
        return self.at(syntax, tree.Call(self.field(syntax, "constructor"), self._arguments(syntax)))

    def on_pair(self, syntax: Syntax) -> Node:
        key = self.text_of(syntax, "key").strip("'\"")
        if key.startswith("["):  # [Op.in] is the key "in"
            key = key.strip("[]").rpartition(".")[2]
        return self.at(syntax, tree.Pair(self.field(syntax, "value"), intern(key)))

    on_pair_pattern = on_pair

    def on_shorthand_property_identifier(self, syntax: Syntax) -> Node:
        name = self.on_identifier(syntax)
        return self.at(syntax, tree.Pair(name, name.word))

    on_shorthand_property_identifier_pattern = on_shorthand_property_identifier

    def on_assignment_pattern(self, syntax: Syntax) -> Node:
        return self.at(syntax, tree.Parameter(self.field(syntax, "left"), self.field(syntax, "right")))

    on_object_assignment_pattern = on_assignment_pattern

    def _annotation(self, syntax: Syntax) -> str:
        return self.text_of(syntax, "type").lstrip(": ")

    def on_variable_declarator(self, syntax: Syntax) -> Node:
        target = self.bind(self.field(syntax, "name"), "declare", self._annotation(syntax))
        return self.at(syntax, tree.Assign(target, self.optional(syntax, "value")))

    def on_lexical_declaration(self, syntax: Syntax) -> Node:
        return self.inner(syntax) if syntax.named_child_count == 1 else self.at(syntax, tree.Group(self.each(syntax)))

    on_variable_declaration = on_lexical_declaration

    def on_assignment_expression(self, syntax: Syntax) -> Node:
        return self.at(syntax, tree.Assign(self.bind(self.field(syntax, "left"), "write"), self.field(syntax, "right")))

    def on_augmented_assignment_expression(self, syntax: Syntax) -> Node:
        operator = self.text_of(syntax, "operator")
        if operator in ("??=", "||="):
            return self.on_assignment_expression(syntax)
        return self.at(syntax, tree.Assign(self.field(syntax, "left"), self.field(syntax, "right"), operator))

    def on_update_expression(self, syntax: Syntax) -> Node:
        operator, one = self.text_of(syntax, "operator")[:1] + "=", self.at(syntax, tree.Constant(1.0))
        return self.at(syntax, tree.Assign(self.field(syntax, "argument"), one, operator))

    def on_enum_declaration(self, syntax: Syntax) -> Node:
        return self.define(syntax, syntax.child_by_field_name("name"), self.at(syntax, tree.Record([])))

    def _import_source(self, syntax: Syntax) -> str:
        return self.text_of(syntax, "source")[1:-1].removeprefix("node:")

    def _specifiers(self, clause: Syntax, source: str) -> list[Node]:
        found = []
        for child in clause.named_children:
            if child.type == "identifier":
                member = "" if clause.type.startswith("namespace") else "default"
                found.append(self.imports(child, self.text(child), source, member))
            elif child.type.endswith("specifier"):
                name = self.text_of(child, "name")
                found.append(self.imports(child, self.text_of(child, "alias") or name, source, name))
            else:
                found += self._specifiers(child, source)
        return found

    def on_import_statement(self, syntax: Syntax) -> Node:
        return self.at(syntax, tree.Group(self._specifiers(syntax, self._import_source(syntax))))

    def on_export_statement(self, syntax: Syntax) -> Node:
        if source := self._import_source(syntax):
            if not (named := self._specifiers(syntax, source)):
                self.module.reexports.append(source)
            return self.at(syntax, tree.Group(named))
        if value := self.optional(syntax, "value"):
            return self.define(syntax, None, value)
        declaration = syntax.child_by_field_name("declaration")
        if not declaration or declaration.type in self.DROPPED:
            return self.at(syntax, tree.Group([]))
        declared = self.lower(declaration)
        if isinstance(declared, tree.Assign) and any(child.type == "default" for child in syntax.children):
            default = self.define(syntax, None, self.at(syntax, tree.Name(declared.target.word)))
            return self.at(syntax, tree.Group([declared, default]))
        return declared

    def on_if_statement(self, syntax: Syntax) -> Node:
        test, then = self.field(syntax, "condition"), self.field(syntax, "consequence")
        return self.at(syntax, tree.If(test, then, self.optional(syntax, "alternative")))

    on_ternary_expression = on_if_statement

    def on_for_in_statement(self, syntax: Syntax) -> Node:
        target, is_async = self.bind(self.field(syntax, "left"), "declare"), syntax.children[1].type == "await"
        return self.at(syntax, tree.ForEach(target, self.field(syntax, "right"), self.field(syntax, "body"), is_async))

    def on_for_statement(self, syntax: Syntax) -> Node:
        steps = [step for part in ("initializer", "increment") if (step := self.optional(syntax, part))]
        test = syntax.child_by_field_name("condition")
        condition = self.lower(test) if test and test.type not in self.DROPPED else None
        return self.at(syntax, tree.While(condition, self.field(syntax, "body"), steps))

    on_while_statement = on_do_statement = on_for_statement

    def on_try_statement(self, syntax: Syntax) -> Node:
        body = self.field(syntax, "body")
        handler, final = syntax.child_by_field_name("handler"), syntax.child_by_field_name("finalizer")
        handlers = [self.field(handler, "body")] if handler else []
        return self.at(syntax, tree.Try(body, handlers, self.field(final, "body") if final else None))

    def on_arrow_function(self, syntax: Syntax) -> Node:
        listed, only = syntax.child_by_field_name("parameters"), syntax.child_by_field_name("parameter")
        given = listed.named_children if listed else [only] if only else []
        parameters = [self._parameter(child) for child in given if child.type != "comment"]
        is_async = any(child.type == "async" for child in syntax.children)
        return self.at(syntax, tree.Function(parameters, self.field(syntax, "body"), is_async, []))

    on_function_expression = on_generator_function = on_arrow_function

    def _parameter(self, syntax: Syntax) -> tree.Parameter:
        if syntax.type.endswith("parameter"):
            target, default = self.field(syntax, "pattern"), self.optional(syntax, "value")
        elif syntax.type == "assignment_pattern":
            target, default = self.field(syntax, "left"), self.field(syntax, "right")
        else:
            target, default = self.lower(syntax), None
        if isinstance(target, tree.Name) and any(child.type.endswith("modifier") for child in syntax.named_children):
            target.id = SELF + target.id  # constructor(private db: Pool)
        return self.at(syntax, tree.Parameter(self.bind(target, "declare", self._annotation(syntax)), default))

    def on_function_declaration(self, syntax: Syntax) -> Node:
        return self.define(syntax, syntax.child_by_field_name("name"), self.on_arrow_function(syntax))

    on_generator_function_declaration = on_function_declaration

    def on_method_definition(self, syntax: Syntax) -> Node:
        function = self.on_arrow_function(syntax)
        if syntax.parent and syntax.parent.type == "object":
            return self.at(syntax, tree.Pair(function, self.text_of(syntax, "name")))
        return self.define(syntax, syntax.child_by_field_name("name"), function, SELF)

    def on_field_definition(self, syntax: Syntax) -> Node:
        name = syntax.child_by_field_name("name") or syntax.child_by_field_name("property") or syntax
        target = self.at(name, tree.Name(SELF + self.text(name), "declare", self._annotation(syntax)))
        return self.at(syntax, tree.Assign(target, self.optional(syntax, "value")))

    on_public_field_definition = on_field_definition

    def on_class(self, syntax: Syntax) -> Node:
        bases = [self.inner(child) for child in syntax.named_children if child.type == "class_heritage"]
        return self.at(syntax, tree.Class(bases, self.field(syntax, "body")))

    on_extends_clause = Lowering.inner

    def on_class_declaration(self, syntax: Syntax) -> Node:
        return self.define(syntax, syntax.child_by_field_name("name"), self.on_class(syntax))

    on_abstract_class_declaration = on_class_declaration


def _end_of_chain(call: Syntax) -> Syntax:
    while (member := call.parent) and member.type == "member_expression" and member.parent:
        if member.parent.type != "call_expression":
            break
        call = member.parent
    return call
