"""A value reaches a real shell as one exact word, or the command is refused."""

import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orxtra.spec.documents import ErrorReport
from orxtra.spec.placeholders import NameScope, parse_command
from orxtra.spec.shell_syntax import SLOT, scan

AWKWARD = "a  b'; \" $(echo ran) `echo ran` * \\ {v} ) é\n$HOME"

# Pieces of one shell word, and what each stands for.
WORD_PIECES = {
    "{v}": "{v}",
    '"{v}"': "{v}",
    "'{v}'": "{v}",
    '"it\'s {v}"': "it's {v}",
    "'say \"{v}'": 'say "{v}',
    "'\\'{v}": "\\{v}",
    "\\'{v}": "'{v}",
    '"\\"{v}"': '"{v}',
    '"\\{v}"': "\\{v}",
    '"\\\\{v}"': "\\{v}",
    "\\{v}": "{v}",
    "x#'{v}'": "x#{v}",
    "$(echo x)#'{v}'": "x#{v}",
    "\\ #'{v}'": " #{v}",
    "'$(( `'{v}": "$(( `{v}",
    "$(( (1) + (2) ))'{v}'": "3{v}",
    "`echo x`'{v}'": "x{v}",
    "\"${UNSET:-'}'}{v}\"": "'}'{v}",
    "${UNSET:-'}'}'{v}'": "}{v}",
    "\"$(printf %s. '{v}')\"": "{v}.",
    '"$( (printf %s. "{v}"); printf %s. \'{v}\')"': "{v}.{v}.",
    "\"$(case a in (b) ;; (a) printf %s. '{v}';; esac)'{v}\"": "{v}.'{v}",
    '"$(echo case)\'{v}"': "case'{v}",
}
LINES_BEFORE = [
    "# it's a comment with `{v}",
    ": <<END\nit's \"odd\nEND",
    ": <<-'A B' <<\\C\n\t`it's\n\tA B\n$((\nC",
    ": $((1 << 2))",
    "[ -n {v} ] || :",
    "case {v} in *) ;; esac",
    "f() { :; }",
]


def parsed(command):
    report = ErrorReport()
    return parse_command(command, report.data({}), NameScope.of_names(["v"])), report.problems


def printed(command, value):
    line, problems = parsed(command)
    assert not problems
    argv, variables = line.render(lambda reference: value)
    return subprocess.check_output(argv, env=os.environ | variables).decode()


def test_every_way_to_quote_gives_the_value_exactly():
    command = "\n".join([*LINES_BEFORE, *(f"printf '<%s>' {piece}" for piece in WORD_PIECES)])
    for value in (AWKWARD, ""):
        expected = "".join(f"<{meaning.replace('{v}', value)}>" for meaning in WORD_PIECES.values())
        assert printed(command, value) == expected


@given(
    before=st.lists(st.sampled_from(LINES_BEFORE), max_size=3),
    words=st.lists(st.lists(st.sampled_from(list(WORD_PIECES)), min_size=1, max_size=4), min_size=1, max_size=4),
    value=st.text(" \t\n'\"`$\\*?[]{}()<>|&;#!~-=aé\x01\x7f"),
)
def test_any_value_arrives_as_it_is_in_any_mix_of_quotes(before, words, value):
    command = "\n".join([*before, "printf '<%s>' " + " ".join("".join(word) for word in words)])
    meanings = ["".join(WORD_PIECES[piece] for piece in word) for word in words]
    assert printed(command, value) == "".join(f"<{each.replace('{v}', value)}>" for each in meanings)


@pytest.mark.parametrize(
    ("command", "where"),
    [
        ("echo $(( {v} + 1 ))", "arithmetic"),
        ('echo "$(( (1) + $(echo {v}) ))"', "arithmetic"),
        ("(( {v} ))", "arithmetic"),
        ("for ((i = 0; i < {v}; i++)); do :; done", "arithmetic"),
        ("echo $[ {v} ]", "arithmetic"),
        ("list[{v}]=1", "arithmetic"),
        ("[[ '{v}' -eq 1 ]]", "[["),
        ('echo "${NAME:-{v}}"', "${"),
        ("echo $'{v}'", "$'"),
        ('echo "`echo {v}`"', "backticks"),
        ("cat <<END\n{v}\nEND", "here-document"),
        ("cat <<'END' | sort\nEND \n{v}\nEND", "here-document"),
        ("cat <<{v}", "here-document"),
        ('echo >&"{v}"', ">&"),
        ("list=(a [{v}]=1)", "arithmetic"),
        ("list[other[{v}]]=1", "arithmetic"),
        ("if true; then let x={v}+1; fi", "arithmetic"),
        ('f() { local -i n="$(echo {v})"; }', "arithmetic"),
        ("declare -r -a list={v}", "variable's name"),
        ("declare x=1 {v}=2", "variable's name"),
        ("echo a | IFS= read -r '{v}'", "variable's name"),
        ("unset a {v}", "variable's name"),
        ('printf -v "{v}" %s x', "variable's name"),
        ("[ ! -v {v} ]", "variable's name"),
    ],
)
def test_a_place_where_the_shell_would_evaluate_the_value_is_refused(command, where):
    [problem] = parsed(command)[1]
    assert where in problem.message and "`env`" in problem.message


@pytest.mark.parametrize(
    "command", ["cat <<< {v}", "[[ -n x ]] && echo {v}", "cat - {v} <<E\nx\nE", "grep [[:alpha:]] {v}"]
)
def test_a_place_that_only_looks_like_one_is_allowed(command):
    line, problems = parsed(command)
    assert line.variables and not problems


@pytest.mark.parametrize(
    "command",
    [
        'list=(a {v} [5]={v}); printf %s "${list[1]}"',
        'declare -a list=({v}); printf %s "${list[0]}"',
        'IFS= read -r -d "" text <<< {v} || printf %s "${text%?}"',
        'f() { local text={v}; printf %s "$text"; }; f',
        'printf -v text %s {v}; printf %s "$text"',
        "cat <(printf %s '{v}') | cat",
        "printf %s $'\\''{v} | tail -c +2",
        '[[ "it\'s" ]] && ((1 << 2)) && printf %s {v}',
    ],
)
def test_a_value_stays_text_in_the_syntax_that_only_bash_has(command):
    value = "a[$(echo ran >&2; kill $$)] " + AWKWARD
    assert printed(command, value) == value


def test_the_parenthesis_of_a_case_pattern_ends_no_substitution():
    """Not run, since bash 3.2 cannot read it."""
    slots = scan(f"\"$(case a in b) ;; a) echo '{SLOT}';; esac)'{SLOT}\"").slots
    assert [slot.quoting for slot in slots] == ["single", "double"]


def test_only_the_values_in_use_are_exported():
    assert len(parsed("echo {v} {v} # {v.unused}")[0].variables) == 1


@given(
    st.lists(st.sampled_from([*"'\"`\\$(){}[]#<&>\n; -", "{v}", "$(", "((", "<<", "case ", " esac", "[[ "])).map(
        "".join
    )
)
def test_no_text_breaks_the_scanner_or_puts_a_value_in_the_script(command):
    line, problems = parsed(command)
    assert problems or "VALUE ITSELF" not in line.render(lambda reference: "VALUE ITSELF")[0][-1]
