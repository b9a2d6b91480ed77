"""How a table of a file becomes an object. Each key is declared once, as a field of that object's dataclass.

pydantic first checks the written values against the keys' shapes, and its errors are worded for the person who wrote
the file. Each value is then parsed where it stands, so that a mistake in a placeholder gets its line too.
"""

import json
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields, is_dataclass, replace
from functools import cache, cached_property
from typing import Annotated, Any, ClassVar, Self, TypeAlias, TypeVar, get_args, get_origin

from pydantic import AfterValidator, BaseModel, GetCoreSchemaHandler, TypeAdapter, ValidationError, create_model
from pydantic_core import CoreSchema, ErrorDetails

from orxtra.core.data import Json
from orxtra.spec.documents import SourceLocation
from orxtra.spec.placeholders import NameScope, parse_command, parse_data, parse_template
from orxtra.spec.template import CommandLine, Template
from orxtra.spec.values import FileShape, Shape

S = TypeVar("S", bound=BaseModel)
Parser: TypeAlias = Callable[[Any, Any], Any]
"""Given a checked value and its `WrittenTable`, returns the field's value. None for a required key is a failure."""

REQUIRED: Any = ...


@dataclass(slots=True)
class WrittenTable:
    """A place in a file: where to report errors, which placeholders it may use, and a table's checked values."""

    location: SourceLocation
    scope: NameScope
    values: Mapping[str, Any] = field(default_factory=dict)

    def at(self, *steps: str | int) -> SourceLocation:
        return self.location.at(*steps)

    def inside(self, *steps: str | int, scope: NameScope | None = None, values: Any = None) -> "WrittenTable":
        return WrittenTable(self.location.at(*steps), scope or self.scope, self.values if values is None else values)


@dataclass(frozen=True)
class Key:
    shape: Any  # the type that pydantic checks the written value against
    parse: Parser | None = None
    default: Any = None
    field: str | None = None  # None for one of `other_keys`

    # These are for the keys of `TaskSpec`.
    inherited: bool = False  # on a group, it is the default for the tasks inside
    per_item: bool = True  # with `for_each`, it concerns each item and not the whole
    reruns: bool = True  # if `resume --reload` finds it changed, a completed task runs again
    only_with: tuple[str, ...] = ()  # the task must have one of these keys
    in_workflow: bool = True  # `[workflow]` may have it too
    # Joins the values of a task and of the workflow file that it runs. Without this, the task's value wins.
    combine: Callable[[Any, Any], Any] | None = None

    @cached_property
    def validate(self) -> Callable[[Json], Any]:
        """Checks one value by itself. Raises `ValidationError`."""
        return TypeAdapter(self.shape | None, config={"strict": True}).validator.validate_python

    def parsed(self, name: str, table: WrittenTable) -> Any:
        value = table.values[name]
        if not self.parse and not isinstance(value, list | Written):
            return value
        return (self.parse or _as_objects)(value, table.inside(name))


def key(
    default: Any, shape: Any, parse: Parser | None = None, *, name: str = "", compare: bool = True, **options: Any
) -> Any:
    """Make a dataclass's field a key of its table. `name` is for a key that is written otherwise than its field."""
    initial: Any = {} if default is REQUIRED else {"default_factory": dict} if default == {} else {"default": default}
    return field(**initial, compare=compare, metadata={"name": name, "key": Key(shape, parse, default, **options)})


class Written(dict[str, Any]):
    """The checked values of a table that stands inside another."""

    declared: type["Declared"]


class Declared:
    """What is read from a table: a dataclass with `key` fields. The class is also the shape of such a table."""

    advice: ClassVar[dict[str, str]] = {}  # what to say of keys that people expect here, as in `Shape`
    other_keys: ClassVar[dict[str, Key]] = {}  # those that no field keeps, which `read` finds in `table.values`

    @classmethod
    def read(cls, table: Any) -> Any:
        """Make one from a `WrittenTable`, or return None once an error has been reported.

        Override this to check the keys against each other, or to give the fields that are not keys.
        """
        return cls.from_keys(table)

    @classmethod
    def from_keys(cls, table: WrittenTable, **given: Any) -> Self | None:
        """Parse each written key into its field, unless that is `given`."""
        keys = cls.written_keys()
        for name in table.values:
            if name in keys and (into := keys[name].field) and into not in given:
                given[into] = keys[name].parsed(name, table)
        for name in cls.required_keys():
            if (into := keys[name].field) and given.get(into) is None:
                return None
        return cls(**given)

    @classmethod
    @cache
    def written_keys(cls) -> dict[str, Key]:
        own: list[Field[Any]] = [each for each in fields(cls) if each.metadata] if is_dataclass(cls) else []
        keys = {each.metadata["name"] or each.name: replace(each.metadata["key"], field=each.name) for each in own}
        return keys | cls.other_keys

    @classmethod
    @cache
    def required_keys(cls) -> tuple[str, ...]:
        return tuple(name for name, each in cls.written_keys().items() if each.default is REQUIRED)

    @classmethod
    @cache
    def shape(cls) -> type[Shape]:
        return make_shape(cls.__name__, cls.written_keys(), cls.advice)

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        def as_written(checked: BaseModel) -> Written:
            written = Written(values_of(checked))
            written.declared = cls
            return written

        return handler.generate_schema(Annotated[cls.shape(), AfterValidator(as_written)])


def make_shape(name: str, keys: Mapping[str, Key], advice: dict[str, str]) -> type[Shape]:
    declared: Any = {}
    for written, each in keys.items():
        is_table = get_origin(each.shape) is dict  # which a parser may make a tuple of
        default = {} if is_table and each.default == () else each.default
        declared[written] = (each.shape | None if default is None else each.shape, default)
    shape: type[Shape] = create_model(name, __base__=Shape, **declared)
    shape.advice = advice
    return shape


def values_of(checked: BaseModel | None) -> dict[str, Any]:
    """The keys that were written."""
    return {name: value for name, value in checked if name in checked.model_fields_set} if checked else {}


# Parsers.


def template(text: str, table: WrittenTable) -> Template:
    return parse_template(text, table.location, table.scope)


def command(line: str | list[str], table: WrittenTable) -> CommandLine:
    return parse_command(line, table.location, table.scope)


def data(value: Json, table: WrittenTable) -> Json:
    return parse_data(value, table.location, table.scope)


def words(line: str | list[str], table: WrittenTable) -> tuple[str, ...]:
    """A command that is run without a shell, and has no placeholders."""
    try:
        if found := tuple(shlex.split(line) if isinstance(line, str) else line):
            return found
        table.location.error("a command must not be empty")
    except ValueError as error:
        table.location.error(f"cannot split {line!r} into words: {error}")
    return ()


def list_of(parse: Parser) -> Parser:
    return lambda values, table: tuple(parse(value, table.inside(index)) for index, value in enumerate(values))


def _as_objects(value: Any, table: WrittenTable) -> Any:
    """The parser of a key that names none: an array becomes a tuple, and a declared table its object."""
    if isinstance(value, Written):
        return value.declared.read(table.inside(values=value))
    return list_of(_as_objects)(value, table) if isinstance(value, list) else value


# Checking a table, and wording what is wrong with it.

_EXPECTED = {
    "string_type": "text in quotes",
    "int_type": "a whole number",
    "float_type": "a number",
    "finite_number": "a number",
    "bool_type": "true or false",
    "list_type": "an array",
    "dict_type": "a table",
    "model_type": "a table",
    "literal_error": "{expected}",
    "greater_than": "more than {gt}",
    "greater_than_equal": "at least {ge}",
    "less_than_equal": "at most {le}",
}


def validated(shape: type[S], location: SourceLocation) -> S | None:
    """Report all that is wrong with the table here. Give back the rest, so that its errors can be found too."""
    try:
        return shape.model_validate(location.value)
    except ValidationError as failure:
        for error in failure.errors():
            where = location.at(*error["loc"])
            where.error(_explain(error, shape, where))
    return valid_part(shape, location.value)


def valid_part(shape: type[S], table: object) -> S | None:
    """The table less its wrong keys, or None if one of those is required. It reports nothing."""
    try:
        return shape.model_validate(table)
    except ValidationError as failure:
        wrong = {error["loc"][0] for error in failure.errors() if error["loc"]}
    if isinstance(table, dict) and wrong & table.keys():
        return valid_part(shape, {key: value for key, value in table.items() if key not in wrong})
    return None


def _explain(error: ErrorDetails, shape: type[BaseModel], location: SourceLocation) -> str:
    kind, context, given = error["type"], error.get("ctx", {}), error["input"]
    keys = [step for step in error["loc"] if isinstance(step, str) and step != "[key]"]
    key = f"`{'.'.join(keys)}`" if keys else "this"
    if kind == "extra_forbidden":
        return _unknown_key(keys, _shapes_along(shape, keys[:-1]), location)
    if kind == "missing":
        return f"{key} is missing"
    if kind in ("too_short", "string_too_short"):
        return f"{key} must not be empty"
    if kind not in _EXPECTED:
        return f"{key}: {context.get('error', error['msg'])}"
    message = f"{key} must be {_EXPECTED[kind].format(**context)}, not {_shown(given)}"
    if kind == "model_type" and len(shapes := _shapes_along(shape, keys)) > 1:
        return f"{message}; its keys are {', '.join(f'`{each}`' for each in shapes[-1].model_fields)}"
    if kind == "literal_error" and isinstance(given, str):
        likely = location.document.report.near_miss(given, context["expected"].split("'")[1::2])
        return f"{message}; did you mean {likely!r}?" if likely else message
    return message


def _unknown_key(keys: Sequence[str], shapes: list[type[BaseModel]], location: SourceLocation) -> str:
    *tables, key = keys
    *outer, own = shapes
    header = ".".join(step for step in location.path[:-1] if isinstance(step, str))
    message = f"unknown key {key!r}" + (f" in `{'.'.join(tables)}`" if tables else "")
    if advice := getattr(own, "advice", {}).get(key):
        return f"{message}: {advice}"
    is_outer = key == "format_version" or any(key in each.model_fields for each in outer)
    if is_outer and header and location.document.file:
        return f"{message}: it fell under [{header}], so move it above the header"
    for table in shapes[0].model_fields if issubclass(shapes[0], FileShape) else ():
        if any(key in inner.model_fields for inner in _shapes_along(shapes[0], [table])[1:]):
            return f"{message}: it belongs under [{table}]"
    return message + location.suggestion(key, own.model_fields)


def _shapes_along(shape: type[BaseModel], keys: Sequence[str]) -> list[type[BaseModel]]:
    shapes = [shape]
    for key in keys:
        info = shapes[-1].model_fields.get(key)
        if info and (inner := _shape_in(info.rebuild_annotation())):
            shapes.append(inner)
    return shapes


def _shape_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    if isinstance(annotation, type) and issubclass(annotation, Declared):
        return annotation.shape()
    return next(filter(None, map(_shape_in, get_args(annotation))), None)


def _shown(value: object) -> str:
    if isinstance(value, dict | list):
        return "a table" if isinstance(value, dict) else "an array"
    return json.dumps(value, ensure_ascii=False, default=str)[:80]
