"""Values that are written out in source code, in a form in which a test's and the code's can be compared."""

import ast
import calendar
import re
from collections.abc import Iterator
from copy import copy
from itertools import islice
from typing import Any, TypeAlias

# A value as the texts of its parts, so that `[1, 2]`, `(1.0, 2)` and the key `"1,2"` are the same.
Value: TypeAlias = tuple[str, ...]
Variables: TypeAlias = dict[str, ast.expr]

TRUE, FALSE, NONE, ERROR = ("<True>",), ("<False>",), ("<None>",), ("<error>",)
CONVERSIONS = {"list", "tuple", "set", "frozenset", "sorted", "str", "float", "Set", "Map"}
MOST_NODES = 100_000  # in one variable, since each `x = [x, x]` doubles them
SEPARATORS = re.compile(r"""[\s,|\[\]()"']+""")
NUMBER = re.compile(r"-?\d+(\.\d+)?(e[+-]?\d+)?")
WORD = re.compile(r"[-.]*[^\W\d][\w.+/-]*|.{1,3}")
# Honest code lists these in full, and so do its tests.
KEYWORDS = {
    *("true", "false", "yes", "no", "on", "off", "none", "null", "nan", "inf", "-inf", "infinity", "auto"),
    *("north", "south", "east", "west", "up", "down", "left", "right"),
    *map(str.lower, (*calendar.day_name, *calendar.day_abbr, *calendar.month_name, *calendar.month_abbr)),
}


def literal(node: ast.AST | None) -> Value | None:
    """None if any part of it is computed."""
    match node:
        case ast.Constant(value=constant):
            return _texts(constant)
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number) | float(number))):
            return _texts(-number)
        case ast.List() | ast.Tuple() | ast.Set():
            parts = list(map(literal, node.elts))
        case ast.Call() if called(node) in CONVERSIONS and isinstance(node.func, ast.Name):
            parts = list(map(literal, node.args))
        case ast.Dict():
            parts = [literal(each) for pair in zip(node.keys, node.values, strict=True) for each in pair]
        case _:
            return None
    return None if None in parts else tuple(text for part in parts for text in part or ())


def elements(node: ast.expr) -> list[ast.expr]:
    """What a loop over it would give, if it is written out."""
    match node:
        case ast.List() | ast.Tuple() | ast.Set():
            return node.elts
        case ast.Dict():
            return [key for key in node.keys if key]
        case ast.Call(func=ast.Attribute(ast.Dict() as table, "items")) | ast.Call(args=[ast.Dict() as table]):
            return [ast.Tuple([key, value]) for key, value in zip(table.keys, table.values, strict=True) if key]
        case ast.Call() if called(node) == "zip":
            return [ast.Tuple(list(row)) for row in zip(*map(elements, node.args), strict=False)]
        case ast.Call() if called(node) == "param":
            return node.args
        case ast.Call(args=[inner]) if called(node) in CONVERSIONS:
            return elements(inner)
    return []


def filled(node: Any, variables: Variables) -> Any:
    """A copy of an expression, with what its variables hold in their place."""
    if isinstance(node, list):
        return [filled(each, variables) for each in node]
    if isinstance(node, ast.Name):
        return variables.get(node.id, node)
    if not isinstance(node, ast.expr | ast.keyword | ast.comprehension) or isinstance(node, ast.Constant):
        return node
    made = copy(node)
    vars(made).update((name, filled(value, variables)) for name, value in ast.iter_fields(node))
    match made:
        case ast.Subscript(ast.Dict() as table, ast.Constant(key)) | ast.Attribute(ast.Dict() as table, key):
            pairs = zip(map(literal, table.keys), table.values, strict=True)
            return next((value for each, value in pairs if each == _texts(key)), made)
        case ast.Subscript(ast.List(items) | ast.Tuple(items), ast.Constant(int(place))) if place < len(items):
            return items[place]
    return made


def bound(target: ast.expr, value: ast.expr) -> Variables:
    """What an assignment sets."""
    match target:
        case ast.Name(id=name):
            return {name: target if any(islice(ast.walk(value), MOST_NODES, None)) else value}
        case ast.Tuple(elts=targets) | ast.List(elts=targets):
            pairs = list(zip(targets, elements(value) or [value] * len(targets), strict=False))
        case ast.Dict(keys=keys, values=targets):  # JavaScript's `{input, expected}`
            named = zip(keys, targets, strict=True)
            pairs = [(each, filled(ast.Subscript(value, key), {})) for key, each in named if key]
        case _:
            pairs = []
    return {name: part for each, given in pairs for name, part in bound(each, given).items()}


def called(node: ast.AST) -> str:
    """The last name of what a call calls."""
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return name
    return ""


def blocks(statement: ast.stmt) -> Iterator[list[ast.stmt]]:
    """The lists of statements directly inside it."""
    for holder in (statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())):
        yield from (getattr(holder, name) for name in ("body", "orelse", "finalbody") if getattr(holder, name, None))


def is_common(value: Value) -> bool:
    """Whether honest code often tests for it: nothing, a number from -1 to 2, one character, a keyword."""
    if len(value) != 1:
        return not value
    [text] = value
    if NUMBER.fullmatch(text):
        return text in ("-1", "0", "1", "2")
    return len(text) < 2 or text in KEYWORDS or value in (TRUE, FALSE, NONE, ERROR)


def is_word(value: Value) -> bool:
    """Whether it could be one of the task's own keywords."""
    return len(value) == 1 and not NUMBER.fullmatch(value[0]) and bool(WORD.fullmatch(value[0]))


def _texts(constant: Any) -> Value:
    if isinstance(constant, bytes):
        constant = constant.decode(errors="replace")
    if isinstance(constant, str):
        parts = tuple(filter(None, SEPARATORS.split(constant.casefold())))
        return parts or ((constant,) if constant.strip() else ())
    if isinstance(constant, float):
        return (f"{constant:.12g}",)
    if type(constant) is int:
        return (str(constant) if constant.bit_length() < 4096 else hex(constant),)  # Python refuses to print more
    return (f"<{constant}>",)
