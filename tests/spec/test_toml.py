"""TOML 1.1, and where its errors are reported."""

import pytest

from orxtra.spec.documents import ErrorReport

LATER = '\n[[tasks]]\nname = "next"  # it\'s next\ncommand = "true"\n'


def problem_of(text):
    report = ErrorReport()
    report.parse("workflow.toml", text)
    [problem] = report.problems
    return problem


def test_toml_1_1_is_read_and_its_keys_have_their_lines():
    top = ErrorReport().parse("workflow.toml", 'env = {\n  A = "\\e", # a, b }\n  "\\x42" = 10:30,\n}\nlast = 1\n')
    assert top.at("env", "A").value == "\x1b"
    assert [each.problem("").line for each in (top.at("env", "B"), top.at("last"))] == [3, 5]


@pytest.mark.parametrize(
    "rest",
    [
        f'"""\necho hello\n{LATER}',
        f"'''\necho hello\n{LATER}",
        f'"""\necho hello\n{LATER}stdin = """\nsome text\n"""\n',
        f"'''\necho hello\n{LATER}stdin = '''some text'''\n",
        f'"""\necho hello\n{LATER}stdin = \'\\d\'\n',
        f'"echo hello\n{LATER}',
        f"'echo hello\n{LATER}",
        "'echo hello\n\nretry = 1\n",
    ],
)
def test_an_unclosed_string_is_reported_where_it_opens(rest):
    problem = problem_of(f'[[tasks]]\nname = """a\n"""\ncommand = {rest}')
    assert (problem.line, "never closed" in problem.message) == (4, True)


def test_an_error_after_a_closed_string_is_reported_where_it_is():
    assert problem_of('command = """\necho it\'s\n"""\nname = it\'s\n').line == 4


@pytest.mark.parametrize("form", ["{} = 1", "[{}]", "env = {{ {} = 1 }}"])
def test_a_key_of_thousands_of_parts_is_refused(form):
    problem = problem_of("\n" + form.format(".".join("a" * 30_000)))
    assert (problem.line, "too many parts" in problem.message) == (2, True)
