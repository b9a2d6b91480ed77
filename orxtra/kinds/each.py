"""`for_each`: runs one child for each item. Its output is the array of theirs."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from orxtra.core.data import Json, parse_json, shorten, to_json, unfenced
from orxtra.core.errors import TaskError
from orxtra.core.limits import MAX_TASKS
from orxtra.core.money import NOTHING_SPENT, dollars
from orxtra.core.states import Origin, Reason
from orxtra.engine.context import AttemptContext
from orxtra.engine.extensions import TaskKind
from orxtra.engine.tree import ITEMS_LISTED
from orxtra.files import globs
from orxtra.files.git.ignoring import find_unignored
from orxtra.kinds.csv_files import read_rows, require_column
from orxtra.kinds.group import gather_outputs, raise_for_failures, run_children
from orxtra.spec.keys import Declared, WrittenTable, data, key, template, validated, values_of
from orxtra.spec.task_spec import TaskSpec
from orxtra.spec.template import Reference, Source, Template, fill, parts_of, references_in
from orxtra.spec.values import Text

LONGEST_ITEM_NAME = 200

_QUOTED_BY_GIT = re.compile(r'"(?:[^"\\]|\\[abtnvfr"\\]|\\[0-3][0-7]{2})*+"')
# Comments, or a line such as "These are the files:", above an array.
_INTRODUCTION = re.compile(r"(?:(?:(?:#|//).*+|/\*(?s:.*?)\*/|[^\[\n].*:)[ \t\r]*+\n\s*+)++(?=\[)")


@dataclass(frozen=True, kw_only=True)
class ItemSource(Declared):
    glob: Template | None = key(None, Text, template)
    csv: Template | None = key(None, Text, template)
    issues: Template | None = key(None, Text, template)  # their label


@dataclass(frozen=True, kw_only=True)
class RunEach(TaskKind):
    kind = "for_each"
    container = resets_children = True

    items: list[Json] | Template | ItemSource  # a list has templates in place of strings
    each: TaskSpec

    @property
    def label(self) -> str:
        return f"for each item: {self.each.action.label}"

    @property
    def reads_csv(self) -> bool:
        return isinstance(self.items, ItemSource) and self.items.csv is not None

    @property
    def issue_label(self) -> Template | None:
        return self.items.issues if isinstance(self.items, ItemSource) else None

    async def run(self, attempt: AttemptContext) -> None:
        if ITEMS_LISTED not in attempt.state:
            items = await _read_items(attempt, self)
            _fit_children(attempt, self, {f"{attempt.row.name}[{number}]": item for number, item in enumerate(items)})
        children = [child for child in attempt.children.values() if child.row.origin is Origin.ITEM]
        _name_items(attempt, children)
        limit = attempt.run.settings.limit or len(children)
        rest = [child for child in children[limit:] if not child.row.state.ended]
        first = children[:limit] if rest else children
        await run_children(attempt, first)
        if rest and not (attempt.spec.fail_fast and any(child.row.fails_parent for child in first)):
            await attempt.waits.until(Reason.LIMIT, lambda: False, error=_forecast(first, len(rest)))
        gather_outputs(attempt, children, by_name=False)
        raise_for_failures(attempt, children)


def written_items(written: Json, table: WrittenTable) -> list[Json] | Template | ItemSource:
    """The value of the key `for_each`."""
    location = table.location
    if isinstance(written, dict):
        files = validated(ItemSource.shape(), location)
        if files and len(written) != 1 and written.keys() <= ItemSource.written_keys().keys():
            location.error("`for_each` as a table needs one of `glob`, `csv` or `issues`")
        return ItemSource.from_keys(replace(table, values=values_of(files) if files else {})) or []
    if isinstance(written, str) and "{" not in written:
        location.warn(
            f'`for_each` has the one item {written!r}: write "{{TASK_output}}", or {{ glob = "…" }} for files'
        )
    elif not isinstance(written, str | list | None):
        location.error("`for_each` must be an array, a placeholder, or a table with `glob`, `csv` or `issues`")
    items: list[Json] | Template = data(written, table)
    return items


def _forecast(first: list[AttemptContext], rest: int) -> str:
    """What the first items cost, and what the rest would at that rate."""
    ran = [child for child in first if child.row.attempts]
    spent = sum((child.budget.spent for child in ran), NOTHING_SPENT)
    failed = sum(child.row.state.failed for child in first)
    done = f"--limit stopped it after {len(first):,} of {len(first) + rest:,} items"
    done += f", {failed:,} failed" if failed else ""
    if spent.unpriced or not ran:
        return f"{done}. What the other {rest:,} would cost is not known."
    more = spent.known_cost / len(ran) * rest
    return f"{done}. They cost {dollars(spent.known_cost)}, so the other {rest:,} would cost about {dollars(more)}."


def _fit_children(attempt: AttemptContext, action: RunEach, items: dict[str, Json]) -> None:
    """When a reload has changed the list, a child keeps its result as long as its item is anywhere in it."""
    by_value: dict[str, deque[str]] = defaultdict(deque)
    for name, child in attempt.children.items():
        if child.row.origin is Origin.ITEM:
            by_value[to_json(child.values.source())].append(name)
    moved = {old.popleft(): name for name, item in items.items() if by_value and (old := by_value.get(to_json(item)))}
    with attempt.state.transaction():
        attempt.children.retire([name for names in by_value.values() for name in names])
        attempt.children.rename_items({old: new for old, new in moved.items() if old != new})
        new = {name: item for name, item in items.items() if name not in attempt.children}
        attempt.children.add(action.each, Origin.ITEM, new)
        attempt.children.order(items)
        attempt.state[ITEMS_LISTED] = True


def _name_items(attempt: AttemptContext, items: list[AttemptContext]) -> None:
    """On every entry, since a reload may have changed `item_name`. A label is not worth failing an item for."""
    unnamed = []
    with attempt.state.transaction():
        for item in items:
            try:
                text = item.values.render(item.spec.item_name) if item.spec.item_name else _usual_name(attempt, item)
            except TaskError as error:
                text = ""
                unnamed.append(f"{item.row.path} has no `item_name`: {error}")
            name = " ".join(attempt.run.secrets.mask(text).split())[:LONGEST_ITEM_NAME] or None
            if name != item.row.item_name:
                attempt.children.set_item_name(item.row.name, name)
    if unnamed:
        attempt.warn(unnamed[0])


def _usual_name(attempt: AttemptContext, item: AttemptContext) -> str:
    return "#{number} {title}".format_map(item.values.source()) if attempt.spec.action.issue_label else ""


async def _read_items(attempt: AttemptContext, action: RunEach) -> list[Json]:
    why_none = "the for_each list is empty"
    items: list[Json]
    match action.items:
        case ItemSource(glob=Template() as pattern):
            glob = globs.render_or_take(pattern, attempt.values.lookup)
            items, ignored = await attempt.run.executor.apply(attempt.processes.environment(), find_unignored, glob)
            why_none = f"no file matches {glob}" + (f" but {ignored:,} that git ignores" if ignored else "")
        case ItemSource(csv=Template() as file):
            path = attempt.values.render(file)
            items = await attempt.run.executor.apply(attempt.processes.environment(), read_rows, path)
            why_none = f"{path} has no rows"
            for reference in _of_the_item(action.each) if items else ():
                require_column(reference, items[0], path)
        case ItemSource(issues=Template() as label):
            from orxtra.service.forges.issues import list_issues

            items = await list_issues(attempt, attempt.values.render(label))
            why_none = f"no open issue with the label {attempt.values.render(label)!r} is left to do"
        case Template() as text:
            items = parse_items(text.value(attempt.values.lookup))
        case _:
            items = fill(action.items, attempt.values.lookup)
    if len(items) > MAX_TASKS:
        raise TaskError(f"the for_each list has more items than the limit of {MAX_TASKS:,} tasks", final=True)
    if not items:
        attempt.warn(f"{why_none}, so there is nothing to do")
    return items


def _of_the_item(task: TaskSpec) -> Iterator[Reference]:
    """The placeholders that name the item, anywhere in a task. A `for_each` inside it has items of its own."""
    found = references_in(task, lambda part: [part.items] if isinstance(part, RunEach) else parts_of(part))
    return (each for each in found if each.source is Source.ITEM)


def parse_items(value: Json) -> list[Json]:
    """An array, the pieces between NUL characters, or one item for each line that is not blank."""
    if isinstance(value, list):
        return value
    if value is None:
        return []
    try:
        if not isinstance(value, str):
            raise ValueError(f"it is {shorten(repr(value), 200)}")
        return _from_text(value.removeprefix("\ufeff"))
    except ValueError as error:
        raise TaskError(f"for_each needs an array or one item a line, but {error}", final=True) from None


def _from_text(text: str) -> list[Json]:
    if "\0" in text:  # whoever writes these means every name exactly
        return _first_pieces(r"(?<![^\0])[\r\n]*+[^\0]++", text)
    text = unfenced(text).strip()
    if introduction := _INTRODUCTION.match(text):
        text = text[introduction.end() :]
    if text.startswith("["):
        try:
            return list(parse_json(text))
        except ValueError as error:
            raise ValueError(f"its text begins with [ and is not valid JSON: {error}") from None
    if (start := re.search(r"\n[ \t]*+\[", text)) and _is_json(text[start.start() :], list):
        raise ValueError(
            f"its text has other lines above a JSON array, the first {shorten(text.splitlines()[0], 200)!r}"
        )
    lines = [line.rstrip() for line in _first_pieces(r"\S[^\r\n]*+", text)]
    if text == "null":
        raise ValueError("its text is JSON's null")
    if lines[:1] == ["{"] or _is_json(text, dict):
        raise ValueError("its text is a JSON object; name the field that holds the array, as in {list_output.files}")
    return [_unquoted(line) for line in lines]


def _first_pieces(pattern: str, text: str) -> list[str]:
    """No more than it takes to see that there are too many."""
    return [piece[0] for piece in islice(re.finditer(pattern, text), MAX_TASKS + 1)]


def _is_json(text: str, kind: type) -> bool:
    with suppress(ValueError):
        return isinstance(parse_json(text), kind)
    return False


def _unquoted(line: str) -> str:
    """Git writes a name that has unusual characters as a C string of its bytes."""
    if "\\" not in line or not _QUOTED_BY_GIT.fullmatch(line):
        return line
    try:
        return line[1:-1].encode().decode("unicode_escape").encode("latin-1").decode()
    except UnicodeError:
        raise ValueError(f"the name {shorten(line, 200)} is not UTF-8") from None
