"""Where code compares with values that are written out, or looks them up, and what it then gives."""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, product

from orxtra.checks.tests.fitted.literals import (
    ERROR,
    FALSE,
    NONE,
    TRUE,
    Value,
    Variables,
    blocks,
    bound,
    called,
    elements,
    filled,
    literal,
)

Keys = tuple[Value, ...]
Scope = ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
LOOPS, ORDERINGS = (ast.For, ast.While, ast.comprehension), (ast.Lt, ast.Gt, ast.LtE, ast.GtE)
COMPUTING = (*LOOPS, *ORDERINGS, ast.BinOp, ast.AugAssign, ast.JoinedStr)
COMPARING_METHODS = re.compile("(starts|ends)[wW]ith|includes|has|isEqual|array_equal|isclose")
MOST_ALTERNATIVES = 1000


@dataclass(frozen=True)
class Branch:
    """One way through a condition, or one entry of a table."""

    keys: Keys  # the input is compared with all of these
    result: Value | None  # None if it is computed
    line: int = field(compare=False)
    table: tuple[int, ...] = field(default=(), compare=False)  # where its table begins, if it is in one


@dataclass
class Function:
    """A function, or the statements of a module or a class."""

    names: set[str]  # by which a test may reach it: its own, and those of what calls it
    branches: list[Branch]
    computes: bool  # it does more than choose among values that are written out


def functions_in(module: ast.Module) -> list[Function]:
    functions = []
    with suppress(RecursionError):
        scopes = list(_scopes(module, "", {}))
        callers = defaultdict(set)
        for name, scope, _ in scopes:
            for node in ast.walk(scope) if isinstance(scope, FUNCTIONS) else ():
                callers[called(node)].add(name)
        for name, scope, variables in scopes:
            branches = dict.fromkeys([*_in_statements(scope.body, variables, [()]), *_constant_result(scope)])
            names = {name, *callers[name]} - {""} if name else set()
            functions.append(Function(names, list(branches), _computes(scope, variables)))
    return functions


def _scopes(scope: Scope, name: str, outer: Variables) -> Iterator[tuple[str, Scope, Variables]]:
    """Each with its name, and with the variables that are set only once."""
    statements = list(_statements(scope.body))
    parameters = scope.args.args if isinstance(scope, FUNCTIONS) else []
    stores = Counter(each.arg for each in parameters if each.arg not in ("self", "cls"))
    for statement in statements:
        targets = [*getattr(statement, "targets", ()), getattr(statement, "target", ast.Constant(None))]
        stores.update(each.id for target in targets for each in ast.walk(target) if isinstance(each, ast.Name))
    variables = {each: value for each, value in outer.items() if each not in stores}
    for statement in statements:
        match statement:
            case ast.Assign([ast.Name(each)], value) | ast.AnnAssign(ast.Name(each), _, value):
                if value and stores[each] == 1:
                    variables |= bound(ast.Name(each), filled(value, variables))
    if isinstance(scope, ast.ClassDef):  # its methods read its tables as attributes
        own = [each for each in stores if each in variables]
        attributes = ast.Dict([ast.Constant(each) for each in own], [variables[each] for each in own])
        variables |= dict.fromkeys(["self", "cls", "this", name], attributes)
    yield name, scope, variables
    for statement in statements:
        match statement:
            case ast.FunctionDef(each) | ast.AsyncFunctionDef(each) | ast.ClassDef(each):
                yield from _scopes(statement, name if each in ("__init__", "constructor") else each, variables)
            case ast.Assign([ast.Name(each)], ast.Lambda(arguments, result)):
                body: list[ast.stmt] = [ast.copy_location(ast.Return(result), result)]
                yield from _scopes(ast.FunctionDef(each, arguments, body, []), each, variables)


def _constant_result(scope: ast.AST) -> Iterator[Branch]:
    """A function that ignores its input has one branch, with no keys."""
    match scope:
        case ast.FunctionDef(body=[ast.Return(value) as last] | [ast.Expr(ast.Constant()), ast.Return(value) as last]):
            if (result := literal(value)) not in (None, NONE):
                yield Branch((), result, last.lineno)


def _statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """At any depth, but not inside other functions and classes."""
    for statement in body:
        yield statement
        if not isinstance(statement, (*FUNCTIONS, ast.ClassDef)):
            for block in blocks(statement):
                yield from _statements(block)


def _computes(scope: ast.AST, variables: Variables) -> bool:
    if not isinstance(scope, FUNCTIONS) or any(isinstance(each, COMPUTING) for each in ast.walk(scope)):
        return True
    results = [filled(each.value, variables) for each in _statements(scope.body) if isinstance(each, ast.Return)]
    return not results or not all(map(_only_chooses, results))


def _only_chooses(result: ast.expr | None) -> bool:
    match result:
        case None | ast.Name() | ast.Compare() | ast.Subscript(value=ast.Dict()):
            return True
        case ast.Call(func=ast.Attribute(value=table)):
            return literal(table) is not None
        case ast.IfExp(_, one, other):
            return _only_chooses(one) and _only_chooses(other)
        case ast.BoolOp(values=parts):
            return all(map(_only_chooses, parts))
    return literal(result) is not None


def _in_statements(body: list[ast.stmt], variables: Variables, outer: list[Keys]) -> Iterator[Branch]:
    """`outer` are the ways through the conditions around them."""
    for statement in body:
        match statement:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.Assert():
                continue
            case ast.If():
                ways = _both(outer, _ways(filled(statement.test, variables)))
                yield from _in_arm(ways, statement.body, statement.lineno, variables)
                yield from _in_statements(statement.orelse, variables, outer)
            case ast.Match():
                for arm in statement.cases:
                    ways = _both(outer, _pattern_ways(arm.pattern))
                    yield from _in_arm(ways, arm.body, arm.pattern.lineno, variables)
            case ast.Assign([ast.Subscript(slice=key)], value) if written := literal(filled(key, variables)):
                yield Branch((written,), _result(filled(value, variables)), statement.lineno, table=(0,))
            case _:
                for block in blocks(statement):
                    yield from _in_statements(block, variables, outer)
        for part in (each for each in ast.iter_child_nodes(statement) if isinstance(each, ast.expr)):
            yield from _in_expression(filled(part, variables), part.lineno, is_result=isinstance(statement, ast.Return))


def _in_arm(ways: list[Keys], body: list[ast.stmt], line: int, variables: Variables) -> Iterator[Branch]:
    match body[-1:]:
        case [ast.Return(value) | ast.Assign(value=value) | ast.Expr(ast.Call(args=[value]))]:
            result = _result(filled(value, variables))
        case last:
            result = ERROR if last and isinstance(last[0], ast.Raise) else None
    if not (len(body) == 1 and isinstance(body[0], ast.If)):
        yield from (Branch(keys, result, line) for keys in ways if keys)
    yield from _in_statements(body, variables, ways)


def _in_expression(whole: ast.expr, line: int, *, is_result: bool) -> Iterator[Branch]:
    if is_result:
        negated = _negation_of(whole)
        yield from (Branch(keys, FALSE if negated else TRUE, line) for keys in _ways(negated or whole) if keys)
    for node in () if is_result and literal(whole) is not None else ast.walk(whole):
        match node:
            case ast.IfExp():
                yield from (Branch(keys, _result(node.body), node.lineno) for keys in _ways(node.test) if keys)
            case ast.Dict() if hasattr(node, "lineno"):  # or it stands for `self`
                yield from _entries(node, zip(node.keys, node.values, strict=True))
            case ast.Subscript(results, ast.Call(ast.Attribute(keys, "index" | "indexOf"))):
                yield from _entries(node, zip(elements(keys), elements(results), strict=False))
            case ast.List() | ast.Tuple() | ast.Call(func=ast.Name("zip")):
                rows = [row.values if isinstance(row, ast.Dict) else elements(row) for row in elements(node)]
                yield from _entries(node, ((ast.Tuple(row[:-1]), row[-1]) for row in rows if len(row) > 1))


def _entries(table: ast.expr, pairs: Iterable[tuple[ast.expr | None, ast.expr]]) -> Iterator[Branch]:
    for key, value in pairs:
        if (written := literal(key)) is not None:
            line = getattr(key, "lineno", None) or getattr(value, "lineno", table.lineno)
            yield Branch((written,), _result(value), line, (table.lineno, table.col_offset))


def _result(node: ast.expr | None) -> Value | None:
    """`Decimal("1.5")` counts as its argument."""
    return literal(ast.Tuple(node.args) if isinstance(node, ast.Call) and called(node)[:1].isupper() else node)


def _negation_of(test: ast.expr) -> ast.expr | None:
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            return operand
        case ast.Compare(left, [ast.NotEq() | ast.NotIn() as operator], right):
            return ast.Compare(left, [ast.Eq() if isinstance(operator, ast.NotEq) else ast.In()], right)
    return None


def _ways(test: ast.expr) -> list[Keys]:
    """For each way in which a condition can be true, the values that it compares with."""
    options: list[ast.expr] = []
    match test:
        case ast.BoolOp(ast.Or(), parts):
            return [keys for part in parts for keys in _ways(part)]
        case ast.BoolOp(ast.And(), parts):
            ways: list[Keys] = [()]
            for part in parts:
                ways = _both(ways, _ways(part))
            return ways
        case ast.Compare(left, [ast.Eq() | ast.Is()], [right]):
            options = [left, right]
        case ast.Compare(left, [ast.In()], [right]):
            options = [left] if isinstance(right, ast.Dict) else [left, *elements(right)]
        case ast.Call(func=ast.Attribute(value=holder), args=arguments) if COMPARING_METHODS.fullmatch(called(test)):
            options = elements(holder) or arguments
        case ast.Call(func=ast.Name(name), args=arguments) if "equal" in name.lower():
            options = arguments
    return [(value,) for value in map(literal, options) if value is not None] or [()]


def _pattern_ways(pattern: ast.pattern) -> list[Keys]:
    match pattern:
        case ast.MatchOr(parts):
            return [keys for each in parts for keys in _pattern_ways(each)]
        case ast.MatchValue(value):
            return [(written,) if (written := literal(value)) is not None else ()]
        case ast.MatchSequence(parts):
            return [(tuple(text for each in parts for value in _pattern_ways(each)[0] for text in value),)]
    return [()]


def _both(first: list[Keys], second: list[Keys]) -> list[Keys]:
    return [one + other for one, other in islice(product(first, second), MOST_ALTERNATIVES)]
