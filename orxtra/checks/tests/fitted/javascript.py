"""Reads JavaScript and TypeScript into Python's syntax tree, as far as comparisons, tables and assertions need."""

import ast
from contextlib import suppress
from typing import TypeVar

import tree_sitter_typescript
from tree_sitter import Language, Node, Parser

T = TypeVar("T", bound=ast.AST)

FUNCTIONS = {"arrow_function", "function_expression", "function_declaration", "method_definition"}
WRAPPERS = {"parenthesized_expression", "await_expression", "as_expression", "satisfies_expression"}
WRAPPERS |= {"non_null_expression", "computed_property_name", "required_parameter", "optional_parameter"}
CONSTANTS = {"true": True, "false": False, "null": None, "undefined": None}
COMPARISONS = {"==": ast.Eq, "===": ast.Eq, "!=": ast.NotEq, "!==": ast.NotEq, "in": ast.In}
COMPARISONS |= {"<": ast.Lt, "<=": ast.LtE, ">": ast.Gt, ">=": ast.GtE}
ESCAPES = {"\\n": "\n", "\\t": "\t", "\\r": "\r"}


def as_python(text: str, *, jsx: bool) -> ast.Module:
    """The grammar with JSX also reads plain JavaScript. Only TypeScript's `<Type>value` needs the other."""
    grammar = tree_sitter_typescript.language_tsx() if jsx else tree_sitter_typescript.language_typescript()
    tree = Parser(Language(grammar)).parse(text.encode(errors="replace"))
    return ast.Module(_Reader().statements(tree.root_node), [])


class _Reader:
    def __init__(self) -> None:
        self._hoisted: list[ast.stmt] = []  # Python has statements only outside of expressions

    def statements(self, node: Node | None, *, is_result: bool = False) -> list[ast.stmt]:
        if node is None:
            return []
        outer, self._hoisted = self._hoisted, []
        made = [_at(node, ast.Return(self._expression(node)))] if is_result else self._statements(node)
        hoisted, self._hoisted = self._hoisted, outer
        return [*hoisted, *made]

    def _statements(self, node: Node) -> list[ast.stmt]:
        part, made = node.child_by_field_name, list[ast.stmt]()
        match node.type:
            case "if_statement":
                arms = self.statements(part("consequence")), self.statements(part("alternative"))
                made = [ast.If(self._expression(part("condition")), *arms)]
            case "switch_statement":
                return self._switch(node)
            case "for_in_statement":
                target, rows = self._expression(part("left")), self._expression(part("right"))
                made = [ast.For(target, rows, self.statements(part("body")), [])]
            case "for_statement" | "while_statement" | "do_statement":
                made = [ast.While(self._expression(part("condition")), self.statements(part("body")), [])]
            case "return_statement":
                made = [ast.Return(self._expression(next(iter(_children(node)), None)))]
            case "throw_statement":
                made = [ast.Raise()]
            case "class_declaration":
                made = [ast.ClassDef(_text(part("name")), [], [], self.statements(part("body")), [])]
            case "variable_declarator" | "public_field_definition" | "assignment_expression":
                left, right = part("name") or part("left"), part("value") or part("right")
                made = [ast.Assign([self._expression(left)], self._expression(right, _text(left).rpartition(".")[2]))]
            case kind if kind in FUNCTIONS or kind.endswith("_expression") or kind == "object":
                made = [ast.Expr(self._expression(node))]
            case _:
                return [statement for child in _children(node) for statement in self.statements(child)]
        return [_at(node, statement) for statement in made]

    def _switch(self, node: Node) -> list[ast.stmt]:
        """An `if` for each case. An empty case has the statements of the next."""
        subject, made = self._expression(node.child_by_field_name("value")), list[ast.stmt]()
        body: list[ast.stmt] = []
        for arm in reversed(_children(node.child_by_field_name("body"))):
            body = [each for child in arm.children_by_field_name("body") for each in self.statements(child)] or body
            value = self._expression(arm.child_by_field_name("value"))
            made.insert(0, _at(arm, ast.If(_at(arm, ast.Compare(subject, [ast.Eq()], [value])), body, [])))
        return made

    def _expression(self, node: Node | None, name: str = "") -> ast.expr:
        """`name` is what a function is known by, if it has no name of its own."""
        if node is None:
            return ast.Name("", lineno=0, col_offset=0)
        if node.type in WRAPPERS:
            return self._expression(next(iter(_children(node)), None), name)
        if node.type in FUNCTIONS:
            name = _text(node.child_by_field_name("name")) or name
            parameters = [ast.arg(ast.unparse(each)) for each in self._parameters(node)]
            arguments = ast.arguments([], parameters, None, [], [], None, [])
            self._hoisted.append(_at(node, ast.FunctionDef(name, arguments, self._body(node), [])))
            return _at(node, ast.Name(name))
        return _at(node, _constant(node) or self._compound(node))

    def _compound(self, node: Node) -> ast.expr:
        def part(field: str) -> ast.expr:
            return self._expression(node.child_by_field_name(field))

        children, operator = _children(node), _text(node.child_by_field_name("operator"))
        match node.type:
            case "array" | "array_pattern":
                return ast.List([self._expression(each) for each in children])
            case "object" | "object_pattern":
                pairs = list(map(self._pair, children))
                return ast.Dict([key for key, _ in pairs], [value for _, value in pairs])
            case "member_expression":
                return ast.Attribute(part("object"), _text(node.child_by_field_name("property")))
            case "subscript_expression":
                return ast.Subscript(part("object"), part("index"))
            case "ternary_expression":
                return ast.IfExp(part("condition"), part("consequence"), part("alternative"))
            case "unary_expression" if operator in ("!", "-"):
                return ast.UnaryOp(ast.Not() if operator == "!" else ast.USub(), part("argument"))
            case "binary_expression" if operator in COMPARISONS:
                return ast.Compare(part("left"), [COMPARISONS[operator]()], [part("right")])
            case "binary_expression" if operator in ("&&", "||", "??"):
                return ast.BoolOp(ast.And() if operator == "&&" else ast.Or(), [part("left"), part("right")])
            case "call_expression" | "new_expression":
                return self._call(node, part("function" if node.type == "call_expression" else "constructor"))
        if not children:
            return ast.Name(_text(node))
        return ast.JoinedStr([self._expression(each) for each in children])  # anything else is computed from its parts

    def _pair(self, entry: Node) -> tuple[ast.expr, ast.expr]:
        key, value = entry.child_by_field_name("key"), entry.child_by_field_name("value") or entry
        return self._expression(key) if key else ast.Constant(_text(entry)), self._expression(value, _text(key))

    def _call(self, node: Node, function: ast.expr) -> ast.expr:
        """`rows.forEach(f)` and `test.each(rows)(title, f)` become loops."""
        arguments = _children(node.child_by_field_name("arguments"))
        callback = next((each for each in arguments if each.type in FUNCTIONS), None)
        parameters = self._parameters(callback) if callback else []
        match function:
            case ast.Attribute(rows, "forEach") if callback and parameters:
                self._hoisted.append(_at(node, ast.For(parameters[0], rows, self._body(callback), [])))
            case ast.Call(ast.Attribute(attr="each" | "for"), [rows]) if callback and parameters:
                spread = len(parameters) > 1
                target = _at(node, ast.Tuple(parameters)) if spread else parameters[0]
                self._hoisted.append(_at(node, ast.For(target, rows, self._body(callback), [])))
            case _:
                is_json = isinstance(function, ast.Attribute) and function.attr in ("stringify", "freeze")
                return ast.Call(ast.Name("str") if is_json else function, list(map(self._expression, arguments)), [])
        return ast.Name("")

    def _parameters(self, function: Node) -> list[ast.expr]:
        alone = function.child_by_field_name("parameter")
        return list(map(self._expression, [alone] if alone else _children(function.child_by_field_name("parameters"))))

    def _body(self, function: Node) -> list[ast.stmt]:
        body = function.child_by_field_name("body")
        return self.statements(body, is_result=body is not None and body.type != "statement_block")


def _constant(node: Node) -> ast.Constant | None:
    match node.type:
        case "number":
            with suppress(ValueError):
                return ast.Constant(int(_text(node).removesuffix("n"), 0))
            return ast.Constant(float(_text(node)))
        case "string" | "template_string" if all(each.type != "template_substitution" for each in _children(node)):
            pieces = map(_text, _children(node))
            return ast.Constant("".join(ESCAPES.get(each, each.removeprefix("\\")) for each in pieces))
        case "property_identifier":
            return ast.Constant(_text(node))
    return ast.Constant(CONSTANTS[node.type]) if node.type in CONSTANTS else None


def _children(node: Node | None) -> list[Node]:
    return [each for each in node.named_children if each.type != "comment"] if node else []


def _text(node: Node | None) -> str:
    return (node.text or b"").decode() if node else ""


def _at(node: Node, made: T) -> T:
    vars(made).update(lineno=node.start_point.row + 1, col_offset=node.start_point.column)
    return made
