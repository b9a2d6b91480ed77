"""`best_of`: several tries, of which exactly one lands."""

import shutil
from dataclasses import replace
from functools import partial

import pytest

from orxtra.checks.tests.report import Case, Report, Status
from orxtra.core.errors import Refused
from orxtra.core.money import Tokens
from orxtra.kinds.best_of import outcomes_in, score
from orxtra.loading.workflows import load_workflow
from orxtra.service.operations import summaries
from orxtra.ui.views.tree import Tree
from tests.isolation.looking import leftovers
from tests.support.crashing import STRIDE, crashes, see_through
from tests.support.model_server import Answer, call, calls, end
from tests.support.project import states
from tests.support.terminal import invoke

TASK = '[[tasks]]\nname = "fix"\ntask_prompt = "Mend it."\n'
NOT_BAD = 'postchecks.commands = "test ! -e bad"\n'
IN_TURN = "max_concurrency = 1\n"
DEAR = {"max_tokens": 100, "output_price": 10_000}  # a dollar for a request

# A runner that starts at once. Each line of a file in `tests/` is a test: the word that `words` must have.
RUNNER = """
    test -z "$OPENAI_API_KEY" || exit 9
    exec > "$1"; echo '<testsuite>'
    for file in tests/*; do while read -r word; do
        echo "<testcase classname='$file' name='$word'>$(grep -qx "$word" words || echo '<failure/>')</testcase>"
    done < "$file"; done
    echo '</testsuite>'
"""
TESTS = 'postchecks.tests = { run = "bash runner.sh {report}", prove = true }\n'


def prepare(project):
    project.write("runner.sh", RUNNER), project.write("tests/test_old.txt", "old\n"), project.write("words", "old\n")
    project.write(".gitignore", "*.log\n")
    project.commit_all()
    project.git("config", "user.name", "tests"), project.git("config", "user.email", "tests@example.invalid")
    return project


@pytest.fixture
def project(project):
    return prepare(project)


def agent(model, name, *turns, **keys):
    """Each turn is a shell command, after which it ends its task. A kill may make it be asked the same again."""
    answers = [answer for turn in turns for answer in (call("shell", command=turn), end(f"By {name}."))]
    model.agent(name, lambda request: answers[request.step], allow=["shell"], **keys)


def report(project):
    invoke(project, "report", "latest", "-o", "../report.html")
    return project.read("../report.html")


def mend(words, tests, file):
    return f"printf '%s\\n' old {words} > words; printf '%s\\n' {tests} > tests/test_{file}.txt"


def test_the_try_that_passes_most_tests_lands_and_then_the_smaller(project, model):
    agent(model, "half", mend("a", "a", "half"))
    agent(model, "long", mend("a b c d", "b", "long"))
    agent(model, "whole", mend("a b", "a b", "whole") + "; touch made.log")
    agent(model, "wrong", mend("x", "a", "wrong"), "true")
    project.workflow(TASK + TESTS + 'best_of = ["half", "long", "whole", "wrong"]\nretry = 1\ncommit = "{output}"')
    summary = project.run()
    fix = summary.task("fix")
    assert (summary.state, summary.inbox, fix.evidence.files) == ("completed", [], ["tests/test_whole.txt", "words"])
    assert project.git("log", "--format=%s").splitlines() == ["By whole.", "Start"] and project.has("made.log")
    assert project.git("diff", "--name-only", "HEAD~").split() == fix.evidence.files and not leftovers(project)
    assert [each.standing and (each.standing.passes, each.standing.lines) for each in summary.tasks[1:]] == [
        *[(2, 1), (4, 4), (4, 2)],
        None,
    ]
    assert summary.task("fix/wrong").attempts == 2 and not project.events("check.passed")[3:]

    table = [" ".join(line.split()) for line in invoke(project, "status", "latest", "--all").stdout.splitlines()]
    assert table[1].startswith("✓ fix passed 2") and table[2].startswith("- fix/half not chosen")
    assert table[4].startswith("✓ fix/whole chosen") and "passes 4 of the tries' 4 new tests" in table[4]
    assert table[5].startswith("- fix/wrong ruled out") and any(line.startswith("- wrong ruled out") for line in table)
    assert any("completed: 1 task, 1 commit" in line for line in table) and "not chosen" in report(project)
    assert "+++ b/tests/test_half.txt" in invoke(project, "diff", "latest", "fix/half").stdout
    assert "test_half" not in invoke(project, "diff", "latest").stdout + invoke(project, "diff", "latest", "fix").stdout


def test_a_tie_goes_to_the_try_that_more_of_its_own_tests_prove_and_only_then_to_the_smaller(project, model):
    agent(model, "terse", mend("a b", "a old", "terse"))  # `old` passes without the change
    agent(model, "longest", mend("a b c d", "a b", "longest"))
    agent(model, "proved", mend("a b c", "a b", "proved"))
    project.workflow(TASK + TESTS + 'best_of = ["terse", "longest", "proved"]')
    standings = [each.standing for each in project.run().tasks[1:]]
    assert [(it.passes, it.proves, it.chosen) for it in standings] == [(6, 1, False), (6, 2, False), (6, 2, True)]


def test_a_test_that_only_its_authors_code_can_import_does_not_count():
    tests = [Case(name, Status.PASSED) for name in ("right", "wrong", "lacks", "unloaded")]
    failed = partial(Case, status=Status.FAILED)
    lacks = failed("lacks", message="AttributeError: module 'sums' has no attribute 'helper'")
    wrong = failed("wrong", message="AttributeError: 'NoneType' object has no attribute 'total'")
    outcomes = outcomes_in(Report((tests[0], wrong, lacks, failed("old"), failed("a.py", uncollected=True))), tests)
    assert outcomes == {"right": True, "wrong": False}
    by_author = {"a": {"b": outcomes, "c": {"right": True}}, "b": {"a": {}, "c": {}}, "c": {"a": {"x": True}, "b": {}}}
    assert score(by_author) == ({"a": 3, "b": 1, "c": 2}, 3)


def test_it_fails_only_if_every_try_does_and_a_resume_tries_them_again(project, model):
    agent(model, "coder", "touch bad", "rm bad; echo {item} > good")
    project.workflow(TASK + NOT_BAD + 'agent = "coder"\nbest_of = 2\nfor_each = ["x"]\nisolate = true')
    summary = project.run()
    assert summary.exit_code == 1 and len(summary.inbox) == 1 and "try-2 failed" in summary.task("fix[0]").error
    assert project.resume().state == "completed" and project.has("good") and not project.has("bad")


def test_the_first_to_pass_stops_the_rest_and_its_revisions_are_its_own(project, model):
    model.agent("slow", [model.hold(end("Late."))])
    agent(model, "quick", mend("a", "a", "a"), "echo b >> words", "echo c >> words")
    keys = 'best_of = ["slow", "quick"]\npick = "first"\nbranch = "mended"\npostchecks.ask = "Good?"'
    project.workflow(TASK + TESTS + keys)
    [review] = project.run(jobs=2).inbox
    project.answer(review, "reject", note="Add b.")
    [review] = project.resume().inbox
    assert review.task == "fix" and "Add b." in model.last.told and "+a\n+b\n" in review.details["diff"]
    project.answer(review, "approve")
    assert states(project.resume()) == {"fix": "completed", "fix/slow": "skipped", "fix/quick": "completed"}

    assert "is a try" in invoke(project, "revise", "latest", "fix/quick", "--note", "More.", expect=2).stderr
    invoke(project, "revise", "mended", "--note", "Add c.", expect=3)
    assert see_through(project).state == "completed" and len(model.requests_to("slow")) <= 1
    assert project.git("show", "mended:words").split() == ["old", *"abc"] and project.read("words") == "old\n"


def test_a_person_picks_even_in_another_clone(project, model, new_project):
    agent(model, "one", "echo 1 >> words"), agent(model, "idle", "true")
    agent(model, "two", "seq 2 >> words; seq 50 > long")
    project.workflow(TASK + 'best_of = ["idle", "two", "one"]\npick = "ask"')
    [item] = project.run().inbox
    shown = invoke(project, "inbox", "show", item.id).stdout
    assert item.options == ["one", "two", "idle"] and "+2" in shown and "By one." in shown
    assert "<h3>two</h3>" in report(project)
    status = " ".join(invoke(project, "status", "latest").stdout.split())
    assert "○ fix to choose" in status and "+1" in status
    assert "+50" in shown and "+50" not in status and f"orxtra inbox show {item.id}" in status

    clone = new_project("clone")
    clone.git("clone", "--quiet", "--no-local", project.folder, ".")
    (clone.folder / ".orxtra").mkdir()
    shutil.copy(project.folder / ".orxtra/state.db", clone.folder / ".orxtra")
    clone.answer(item, "two")
    assert clone.resume(as_is=True).state == "completed" and clone.lines("words") == ["old", "1", "2"]


def test_a_resume_needs_a_key_only_for_an_agent_that_has_work(project, model, monkeypatch):
    model.agent("one", [call("shell", command="echo 1 >> words"), end("First."), end("Second.")], allow=["shell"])
    agent(model, "wrong", "touch bad")
    project.workflow(TASK + NOT_BAD + 'best_of = ["one", "wrong"]\npick = "ask"\npostchecks.ask = "Good?"')

    def without_key():
        with monkeypatch.context() as changed:
            changed.delenv("OPENAI_API_KEY")
            return project.resume()

    project.answer(project.run().inbox[0], "one")
    project.answer(without_key().inbox[0], "reject", note="More.")
    asked, waiting = len(model.requests), without_key()
    assert waiting.exit_code == 6 and "set OPENAI_API_KEY" in waiting.task("fix/one").error
    with pytest.raises(Refused, match="set OPENAI_API_KEY"):
        without_key()
    assert len(model.requests) == asked
    project.answer(project.resume().inbox[0], "approve")
    assert without_key().state == "completed" and project.lines("words") == ["old", "1"]
    assert "allowed to fail" not in invoke(project, "status", "latest").stdout


def test_a_try_is_ruled_out_as_soon_as_another_has_passed(project, model):
    def watch(event):
        if (event.type, event.task) == ("task.completed", "fix/right"):
            seen.append(invoke(project, "status", "latest").stdout)

    seen = []
    agent(model, "wrong", "touch bad"), agent(model, "right", "touch good"), agent(model, "late", "true")
    project.workflow(TASK + NOT_BAD + IN_TURN + 'best_of = ["wrong", "right", "late"]\npostchecks.ask = "Good?"')
    project.write("orxtra.toml", '[notify]\ncommand = "cat > told.log"\n')
    [review] = project.run(on_event=watch).inbox
    assert "Tasks: 1 to do." in project.read("told.log")
    assert "- wrong ruled out" in " ".join(seen[0].split()) and "✗" not in seen[0]
    assert "completed: 1 skipped;" in invoke(project, "inbox", "drop", review.id, "--resume").stderr


def test_the_live_tree_rules_out_a_failed_try_and_the_command_is_named_once(project, model):
    agent(model, "idle", "true"), agent(model, "coder", "echo 'def test_new(): import new' > test_new.py; touch new.py")
    project.write("test_old.py", "def test_old(): pass\n"), project.write("pytest.ini", "[pytest]\n")
    project.commit_all()
    project.workflow(TASK + 'best_of = ["idle", "coder"]\npostchecks.tests = { prove = true }')
    events = []
    tree = Tree(replace(project.run(on_event=events.append), tasks=[]))
    for event in events:
        tree.take(event)
    assert [node.look.word for node in tree.nodes.values()] == ["completed", "ruled out", "completed"]
    assert [event.task for event in project.events("check.tests_found")] == ["fix"]


def test_a_loser_that_wants_money_or_disputes_asks_nothing(project, model):
    agent(model, "cheap", mend("a", "a", "a"))
    model.agent(
        "dear", [Answer(calls=[("shell", {"command": "true"})], tokens=Tokens(0, 100))], allow=["shell"], **DEAR
    )
    model.agent("cross", [calls(call("shell", command=": > words")), end("DISPUTE: old is wrong")], allow=["shell"])
    project.workflow(TASK + TESTS + 'best_of = ["dear", "cross", "cheap"]\nbudget = 1.5\npostchecks.ask = "Good?"')
    summary = project.run()
    assert [item.question for item in summary.inbox] == ["Good?"] and summary.exit_code == 3
    assert [each.state for each in summary.tasks[1:]] == ["skipped", "skipped", "completed"]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("best_of = 2", "a number beside `agent`"),
        ('best_of = ["coder"]\nagent = "coder"', "in place of it"),
        ('best_of = 0\nagent = "coder"', "from 1 to 16"),
        ('best_of = ["coder", "codr"]', "unknown agent 'codr'"),
        ('best_of = ["coder"]\nisolate = false', "`best_of` needs `isolate`"),
        ('agent = "coder"\npick = "first"', "`pick` goes only with `best_of`"),
        ('best_of = 2\ncommand = "true"', "exactly one kind"),
    ],
)
def test_wrong_keys(new_project, keys, said):
    project = new_project("plain")
    project.write("agents/coder.toml", '[agent]\nname = "coder"\nprovider = "openai"\nmodel = "any"')
    with pytest.raises(Refused, match=said):
        load_workflow(project.workflow(TASK + keys), project.folder)


@pytest.mark.parametrize(("share", "pick"), list(enumerate(["evidence", "first", "ask"])))
def test_a_kill_at_any_commit_repeats_no_finished_try(project, new_project, model, share, pick):
    def make(name):
        copy = new_project(name)
        shutil.copytree(project.folder, copy.folder, dirs_exist_ok=True)
        return copy

    agent(model, "wrong", "touch bad"), agent(model, "whole", mend("a b", "a b", "b"))
    agent(model, "half", mend("a", "a", "a"))
    project.workflow(
        TASK + TESTS + f'best_of = ["wrong", "whole", "half"]\npick = "{pick}"\nbranch = "mended"\n' + IN_TURN
    )
    shares = 3 if STRIDE > 1 else 1  # a sample divides its commits among the three
    for killed in crashes(make, share=share % shares, shares=shares):
        before = killed.operate(summaries.runs) and killed.operate(summaries.status, "latest").tasks
        finished = {each.path[4:] for each in before[1:] if each.state.ended}
        model.requests.clear()
        assert see_through(killed).state == "completed", killed.folder
        assert finished.isdisjoint(request.model for request in model.requests), killed.folder
        assert killed.git("log", "--format=%s", "mended").splitlines() == ["fix", "Start"]
        assert killed.git("diff", "--name-only", "HEAD", "mended").split() == ["tests/test_b.txt", "words"]
        assert not leftovers(killed), killed.folder


def test_the_chosen_try_mends_what_fails_in_the_merge_and_sees_no_hidden_test(project, model):
    project.write("tests/test_secret.txt", "old\n"), project.commit_all()
    meanwhile = f"echo z | tee -a '{project.folder}/tests/test_old.txt'"
    agent(model, "coder", f"ls tests; {mend('a', 'a', 'a')}; {meanwhile}", "echo z >> words", sandbox=False)
    agent(model, "long", mend("a b", "a", "b"))
    hidden = TESTS.replace("prove", 'hidden = "tests/test_secret.txt", prove')
    project.workflow(TASK + hidden + 'best_of = ["long", "coder"]\nretry = 1')
    summary = project.run()
    assert summary.state == "completed" and [each.attempts for each in summary.tasks] == [2, 1, 2]
    assert project.lines("words") == ["old", "a", "z"] and project.has("tests/test_secret.txt")
    assert not any("test_secret" in "".join(request.results) for request in model.requests)
