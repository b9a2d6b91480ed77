import pytest
from hypothesis import given
from hypothesis import strategies as st

from orxtra.spec.documents import ErrorReport
from orxtra.spec.placeholders import NameScope, escape, parse_template
from tests.spec.test_workflows import shown

NESTED = """
[inputs]
who = {{}}
twice_output = {{}}

[[tasks]]
name = "far"
command = "true"

[[tasks]]
name = "twice"
depends_on = "far"
command = "true"

[[tasks]]
name = "stranger"
command = "true"

[[tasks]]
name = "group"
depends_on = "twice"
for_each = [1]

[[tasks.subtasks]]
name = "1st-near"
command = "true"

[[tasks.subtasks]]
name = "here"
depends_on = "1st-near"
{key} = '''{text}'''
"""


def load_here(author, key, text):
    return author.tasks(NESTED.format(key=key, text=text))["group"].action.each.action.children["here"].action


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{who} {item} {run_id}", "<who^3> <ITEM^1> <RUN_ID^0>"),
        ("{1st-near_output} {far_result}", "<1st-near^1> <far^3>"),
        ('{"a": {"b": {who}}}', '{"a": {"b": <who^3>}}'),
        ("{{who}} {{nobody.at.all}} ${who} {{include:x}}", "{who} {nobody.at.all} ${who} {include:x}"),
        ("a{3} {1.5} { who } {} {a,b} {{.State}}", "a{3} {1.5} { who } {} {a,b} {{.State}}"),
    ],
)
def test_names_are_tied_to_the_level_that_has_them(author, text, expected):
    assert shown(load_here(author, "ask", text).question) == expected


@pytest.mark.parametrize(
    ("key", "text", "said"),
    [
        ("ask", "{whoo}", "did you mean {who}?"),
        ("ask", "{nothing}", "write {{nothing}}"),
        ("command", "echo {fra_output}", "did you mean {far_output}?"),
        ("command", "echo {stranger_result}", "add it to the `depends_on` of 'group'"),
        ("command", "echo {here_output}", "its own result"),
        ("command", "echo {output}", "only in its post-checks"),
        ("command", "echo {orxtra.version}", "later versions"),
        ("command", "echo {twice_output}", "ambiguous"),
        ("command", "echo {include:gone.md}", "cannot read gone.md"),
    ],
)
def test_a_name_without_one_meaning_is_refused(author, key, text, said):
    assert said in author.problem(NESTED.format(key=key, text=text)).message


def test_a_command_keeps_braces_of_its_own(author):
    argv, _ = load_here(author, "command", "awk '{print}' {a.b}").command.render(None)
    assert argv[-1] == "awk '{print}' {a.b}"


def test_an_included_file_is_a_value_and_never_code(author):
    author.write("note.md", "$(date) {who}")
    assert shown(load_here(author, "ask", "<{include:note.md}>").question) == "<$(date) {who}>"
    argv, variables = load_here(author, "command", "echo {include:note.md}").command.render(None)
    assert "date" not in argv[2] and list(variables.values()) == ["$(date) {who}"]


def test_only_a_groups_output_and_postchecks_see_its_children(author):
    group = '{} = "{{a_output}}"\n[[tasks]]\nname = "a"\ncommand = "true"'
    assert shown(author.load(group.format("output")).root.action.output) == "<a^0>"
    assert author.load(group.format("postchecks.commands")).root.postchecks[0].run.variables[0][1].up == 0
    for key in ("prechecks.commands", "setup", "env.A"):
        assert "{a_output}" in author.problem(group.format(key)).message


@given(st.lists(st.sampled_from(["{", "}", "{a}", "{b_output.c}", "{include:x}", "a", "$", " ", "."])).map("".join))
def test_escaped_text_comes_back_as_it_was(text):
    report = ErrorReport()
    assert shown(parse_template(escape(text), report.data({}), NameScope.of_names(["a"]))) == text
    assert not report.problems
