"""A user's function as a tool: its signature as a schema, and a model's arguments as the types that it declares.

This runs in the project's Python. If that has pydantic 2, any type that pydantic knows will do. Without it, JSON's own
types, `Literal`, enums and paths do.
"""

import dataclasses
import inspect
import json
from collections import abc
from enum import Enum
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from orxtra.core.data import Json
from orxtra.core.errors import TaskError
from orxtra.execution.python.importing import resolve

try:
    from pydantic import PydanticUserError, TypeAdapter, ValidationError
    from pydantic_core import to_jsonable_python

    HAS_PYDANTIC = True
except ImportError:
    HAS_PYDANTIC = False

NAMES = {str: "string", Path: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}


def describe(target: str) -> dict[str, Json]:
    """Its `description`, and its `parameters` as JSON Schema."""
    function = resolve(target)
    try:
        signature = inspect.signature(function, eval_str=True)
        for each in signature.parameters.values():
            if each.kind in (each.POSITIONAL_ONLY, each.VAR_POSITIONAL):
                raise TypeError(f"a model cannot give `{each.name}` by name")
        parameters = _adapter(signature).json_schema() if HAS_PYDANTIC else _plain_schema(signature)
    except TypeError as error:
        raise TaskError(f"{target} cannot be a tool: {error}", final=True) from None
    return {"description": inspect.getdoc(function) or "", "parameters": parameters}


def call_tool(target: str, arguments: dict[str, Json]) -> Json:
    """The arguments have passed the schema already."""
    function = resolve(target)
    result = function(**_typed(inspect.signature(function, eval_str=True), arguments))

    async def later() -> Json:
        return _as_json(await result)

    return later() if inspect.isawaitable(result) else _as_json(result)


def _typed(signature: inspect.Signature, arguments: dict[str, Json]) -> dict[str, Any]:
    if not HAS_PYDANTIC:
        hints = {name: each.annotation for name, each in signature.parameters.items()}
        return {name: _converted(value, hints.get(name)) for name, value in arguments.items()}
    try:
        return dict(_adapter(signature).validate_python(arguments))
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise TaskError(f"wrong arguments: {faults}") from None


def _as_json(result: object) -> Json:
    def simpler(value: Any) -> Any:
        return dataclasses.asdict(value) if dataclasses.is_dataclass(type(value)) else str(value)

    if HAS_PYDANTIC:
        return to_jsonable_python(result, fallback=str, inf_nan_mode="strings")
    return json.loads(json.dumps(result, default=simpler), parse_constant=str)


def _adapter(signature: inspect.Signature) -> "TypeAdapter[Any]":
    """Checks arguments against the signature, and gives them back without calling anything."""

    def collect(**arguments: Any) -> Any:
        return arguments

    collect.__signature__ = signature  # type: ignore[attr-defined]
    collect.__annotations__ = {
        name: each.annotation for name, each in signature.parameters.items() if each.annotation is not each.empty
    }
    try:
        return TypeAdapter(collect)  # type: ignore[arg-type]
    except PydanticUserError as error:
        raise TypeError(error.message.split(". ")[0]) from None


def _plain_schema(signature: inspect.Signature) -> Json:
    named = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
    return {
        "type": "object",
        "properties": {each.name: _schema_of(each.annotation) for each in named},
        "required": [each.name for each in named if each.default is each.empty],
        "additionalProperties": len(named) < len(signature.parameters),
    }


def _schema_of(hint: Any) -> Json:
    origin, args = get_origin(hint) or hint, get_args(hint)
    if hint in (Any, object, inspect.Parameter.empty):
        return {}
    if origin is Annotated:
        return _schema_of(args[0])
    if origin in NAMES:
        return {"type": NAMES[origin]}
    if origin is Literal or _is_enum(hint):
        return {"enum": list(args) or [each.value for each in hint]}
    if origin in (Union, UnionType):
        return {"anyOf": list(map(_schema_of, args))}
    if origin in (list, abc.Sequence):
        return {"type": "array", "items": _schema_of(args[0] if args else Any)}
    if origin in (dict, abc.Mapping):
        return {"type": "object", "additionalProperties": _schema_of(args[1] if args else Any)}
    raise TypeError(f"the type {inspect.formatannotation(hint)} needs pydantic 2 in the project's environment")


def _converted(value: Json, hint: Any) -> Any:
    origin, args = get_origin(hint), get_args(hint)
    if value is None or origin is Literal:
        return value
    if hint is Path or _is_enum(hint):
        return hint(value)
    if origin in (list, abc.Sequence) and args:
        return [_converted(each, args[0]) for each in value]
    if origin in (dict, abc.Mapping) and args:
        return {key: _converted(each, args[1]) for key, each in value.items()}
    return _converted(value, args[0]) if origin is Annotated or args[1:] == (NoneType,) else value


def _is_enum(hint: Any) -> bool:
    return isinstance(hint, type) and issubclass(hint, Enum)
