"""What each policy and scope of a budget lets agents spend."""

import signal

import pytest

from orxtra.core.errors import Refused
from orxtra.core.money import Tokens
from tests.support.agent_tasks import items, task
from tests.support.model_server import Answer, say
from tests.support.project import eventually

FULL_REPLY = Tokens(50, 500)


@pytest.fixture
def coder(model):
    """An agent whose every reply costs its worst case, a cent, and who takes so many of them for a task."""

    def write(steps=None, answers=None, **keys):
        def step(request):
            more = [("glob", {"pattern": f"step-{request.step}"})] if request.step < steps - 1 else []
            return Answer("Working.", more, FULL_REPLY)

        model.agent("coder", answers or step, input_price=0, output_price=20, max_tokens=500, allow=["glob"], **keys)

    return write


def budget_events(project):
    return [each.type.removeprefix("budget.") for each in project.events("budget.") if each.type != "budget.changed"]


# Policies.


def test_pause_stops_short_of_the_amount_and_a_later_amount_is_the_new_total(project, model, coder):
    coder(5)
    project.workflow("budget = 0.025" + task("work"))

    paused = project.run()
    assert (paused.exit_code, paused.cost_usd, paused.task("work").reason) == (4, 0.02, "budget")
    assert [item.kind for item in project.resume().inbox] == ["budget"]
    assert budget_events(project) == ["threshold_crossed", "exhausted"]

    assert project.resume(budget="0.04").cost_usd == 0.04
    done = project.resume(budget="1")
    assert (done.state, done.cost_usd, done.inbox) == ("completed", 0.05, [])
    assert [request.step for request in model.requests] == [0, 1, 2, 3, 4]


def test_the_inbox_takes_only_a_higher_amount(project, coder):
    coder(3)
    project.workflow(task("work", "budget = 0.02"))
    [item] = project.run().inbox

    for wrong in ("0.02", "lots"):
        with pytest.raises(Refused):
            project.answer(item, wrong)
    project.answer(item, "$0.03")
    assert project.resume().state == "completed"


def test_a_given_amount_stands_until_the_file_says_another(project, coder):
    coder(4)
    project.workflow(task("work", "budget = 0.01"))
    project.answer(*project.run().inbox, "0.02")
    assert project.resume(reload=True).cost_usd == 0.02

    project.workflow(task("work", "budget = 0.03"))
    assert project.resume(reload=True).cost_usd == 0.03


def test_the_input_counts_towards_the_worst_case_at_its_dearest_price(project, model):
    model.agent("coder", [], input_price=0, output_price=0, cache_write_price=10, system_prompt="x" * 5000)
    project.workflow("budget = 0.05" + task("work"))

    assert (project.run().exit_code, model.requests) == (4, [])


def test_fail_ends_the_task_with_no_retry_and_reports_still_run(project, coder):
    coder(9)
    report = '[[tasks]]\nname = "report"\ndepends_on = ["work"]\nrun_after = "any"\ncommand = "true"'
    project.workflow('budget = 0.03\nbudget_policy = "fail"' + task("work", "retry = 5") + report)

    run = project.run()
    assert (run.exit_code, run.cost_usd, run.task("work").attempts) == (1, 0.03, 1)
    assert run.task("report").state == "completed"
    assert project.resume(budget="1").state == "completed"


@pytest.mark.parametrize("policy", ["block_new", "timeout_grace"])
def test_blocking_lets_the_active_task_finish_and_starts_no_other(project, coder, policy):
    coder(3)
    later = '[[tasks]]\nname = "later"\ndepends_on = ["work"]\ncommand = "touch later"'
    project.workflow(f'budget = 0.01\nbudget_policy = "{policy}"' + task("work") + later)

    run = project.run()
    assert (run.exit_code, run.cost_usd, run.task("work").state, project.has("later")) == (4, 0.03, "completed", False)
    assert project.resume(budget="1").state == "completed"


def test_block_new_starts_no_retry_and_is_no_trouble_when_nothing_is_left(project, coder):
    coder(2)
    blocked = 'budget = 0.01\nbudget_policy = "block_new"'
    project.workflow(blocked + task("work", "retry = 1", 'postchecks.commands = "false"'), "retried.toml")
    project.workflow(blocked + task("work"))

    retried = project.run("retried.toml")
    assert (retried.exit_code, retried.task("work").attempts) == (4, 1)
    assert project.run().exit_code == 0


@pytest.mark.parametrize("policy", ['"cancel_all"', '"timeout_grace"\ngrace = 0.05'])
def test_cancelling_ends_the_run_and_its_requests_in_flight(project, model, coder, policy):
    held = model.hold(say("Too late."))

    def answer(request):
        return held if "slow" in request.told else eventually(lambda: held.waiting) and say("Done.", tokens=FULL_REPLY)

    coder(answers=answer)
    project.workflow(f"budget = 0.01\nbudget_policy = {policy}" + task("slow") + task("quick"))

    run = project.run()
    assert (run.exit_code, run.state, run.task("slow").state) == (4, "cancelled", "cancelled")
    assert budget_events(project) == ["threshold_crossed", "exhausted"]

    held.release()
    assert (project.resume().exit_code, project.resume(budget="1").state) == (4, "completed")


def test_grace_that_outlasts_its_task_cancels_nothing(project, coder):
    coder(1)
    later = '[[tasks]]\nname = "later"\ndepends_on = ["work"]\ncommand = "sleep 1.2"'
    project.workflow(task("work", "budget = 0.01", 'budget_policy = "timeout_grace"', "grace = 1") + later)

    assert project.run().state == "completed"


def test_unlimited_only_gives_each_event_once(project, coder):
    coder(8)
    project.workflow('budget = 0.05\nbudget_policy = "unlimited"' + task("work"))

    assert project.run().cost_usd == 0.08
    assert [each.data["spent_usd"] for each in project.events("budget.")] == [0.04, 0.05]


# Scopes.


def test_a_group_passes_its_policy_down_and_leaves_others_alone(project, coder):
    coder(3)
    group = '[[tasks]]\nname = "group"\nbudget_policy = "fail"\n' + task(
        "inner", "budget = 0.02", table="tasks.subtasks"
    )
    project.workflow(group + task("outer"))

    run = project.run()
    assert [run.task(path).state for path in ("group/inner", "outer")] == ["escalated", "completed"]
    assert run.task("group").cost_usd == 0.02


def test_every_enclosing_budget_applies_and_a_new_round_keeps_what_was_spent(project, coder):
    coder(2)
    group = '[[tasks]]\nname = "group"\nbudget = 0.05\nretry = 9\npostchecks.commands = "false"\n'
    project.workflow("budget = 1\n" + group + task("inner", "budget = 1", table="tasks.subtasks"))

    run = project.run()
    assert (run.exit_code, run.cost_usd, [item.task for item in run.inbox]) == (4, 0.05, ["group"])


@pytest.mark.parametrize(("key", "total", "asked"), [("item_budget", 0.06, 3), ("budget", 0.02, 1)])
def test_a_budget_is_for_all_items_and_an_item_budget_for_each(project, coder, key, total, asked):
    coder(3)
    project.workflow(task("work", items(3), f"{key} = 0.02"))

    run = project.run()
    assert (run.exit_code, run.cost_usd, len(run.inbox)) == (4, total, asked)


def test_an_agents_budget_is_for_each_task_or_item_without_its_own(project, coder):
    coder(3, budget=0.02)
    project.workflow(task("each", items(2)) + task("own", "budget = 1"))

    run = project.run()
    assert [run.task(path).cost_usd for path in ("each[0]", "each[1]", "own")] == [0.02, 0.02, 0.03]


def test_a_reviewer_spends_from_the_budget_of_the_task_that_it_checks(project, model, coder):
    coder(1)
    verdict = Answer(calls=[("end_task", {"summary": "Fine.", "output": {"issues": []}})], tokens=FULL_REPLY)
    model.agent("reviewer", [verdict], input_price=0, output_price=20, max_tokens=500)
    project.workflow("budget = 0.015" + task("work", 'postchecks.agents = { agent = "reviewer", task = "Good?" }'))

    assert project.run().exit_code == 4
    done = project.resume(budget="0.02")
    assert (done.state, done.task("work").cost_usd, len(model.requests)) == ("completed", 0.02, 2)


@pytest.mark.parametrize("period", ["daily", "monthly"])
def test_a_period_spans_all_runs(project, coder, period):
    coder(2)
    project.write("orxtra.toml", f"[budget]\n{period} = 0.03")
    project.workflow(task("work"))

    first, second = project.run(), project.run()
    assert (first.exit_code, second.exit_code, second.cost_usd) == (0, 4, 0.01)
    project.answer(second.inbox[0], "0.04")
    assert project.resume().state == "completed"


def test_a_question_about_an_amount_that_the_file_no_longer_says_gives_way(project, coder):
    coder(3)
    project.workflow(task("work"))
    project.write("orxtra.toml", "[budget]\ndaily = 0.01")
    project.run()
    project.write("orxtra.toml", "[budget]\ndaily = 0.02")

    [item] = project.resume().inbox
    project.answer(item, "0.03")
    assert project.resume().state == "completed"


def test_processes_share_a_daily_budget(project, model, coder):
    coder(9)
    project.write("orxtra.toml", "[budget]\ndaily = 0.2")
    project.workflow(task("work", items(5)))

    started = [project.start("run", "workflow.toml") for _ in range(2)]
    assert [each.wait().code for each in started] == [4, 4]
    assert len(model.requests) == 20


@pytest.mark.parametrize("where", ["workflow", "flag", "agent", "day"])
def test_an_unpriced_model_is_refused_under_any_budget(project, model, where):
    model.agent("coder", [], budget=1 if where == "agent" else None)
    model.category("coder", ["openai/coder", model.serve("spare", [], input_price=None, output_price=None)])
    project.write("orxtra.toml", "[budget]\ndaily = 1" if where == "day" else "")
    project.workflow(("budget = 1" if where == "workflow" else "") + task("work"))

    with pytest.raises(Refused, match="openai/spare"):
        project.run(budget="1" if where == "flag" else None)


def test_a_reload_cannot_bring_an_unpriced_model_under_a_given_budget(project, model, coder):
    coder(3)
    project.workflow(task("work"))
    project.run(budget="0.01")
    model.category("coder", model.serve("spare", [], input_price=None, output_price=None))

    assert "openai/spare has no known price" in project.resume(reload=True).task("work").error


def test_an_unpriced_model_makes_only_the_totals_that_include_it_null(project, model, coder):
    coder(1)
    model.agent("other", [say("Done.")], input_price=None, output_price=None)
    project.workflow(task("priced", "budget = 1") + task("unpriced", agent="other"))

    run = project.run()
    assert (run.cost_usd, run.task("unpriced").cost_usd, run.task("priced").cost_usd) == (None, None, 0.01)


# Many at once, and crashes.


def test_200_agents_at_once_stay_inside_one_budget(project, model, coder):
    coder(2)
    project.workflow("budget = 1.505" + task("work", items(200)))

    run = project.run(jobs=200)
    assert (run.exit_code, run.cost_usd, len(model.requests), len(run.inbox)) == (4, 1.5, 150, 1)
    assert budget_events(project) == ["threshold_crossed", "exhausted"]


def test_a_request_that_does_not_fit_waits_for_those_in_flight(project, coder):
    coder(answers=lambda request: say("Done.", tokens=Tokens(50, 5)))
    project.workflow("budget = 0.025" + task("work", items(30)))

    run = project.run(jobs=30)
    assert (run.state, run.cost_usd, budget_events(project)) == ("completed", 0.003, [])


def test_requests_lost_in_a_crash_are_booked_and_those_never_sent_are_not(project, model, coder):
    held = model.hold(say("Lost."))
    coder(answers=held, max_concurrency=3)
    project.workflow("budget = 0.05" + task("work", items(5)))
    started = project.start("run", "workflow.toml")
    eventually(lambda: held.waiting == 3)
    started.signal(signal.SIGKILL)
    model.script("coder", lambda request: say("Done.", tokens=FULL_REPLY))

    run = project.resume()
    assert (run.exit_code, run.cost_usd, run.estimated, len(model.requests)) == (4, 0.05, True, 5)


# Commands that drive an outside agent.


def test_a_commands_own_spending_counts_and_stops_further_items(project, coder):
    coder(1)
    project.write("outside.sh", """echo '{"usd": 0.1}'""")
    outside = 'name = "outside"\ndepends_on = ["work"]\ncommand = "sh outside.sh"\ncost = "{output.usd}"\n'
    project.workflow("budget = 0.3" + task("work") + f"[[tasks]]\n{outside}{items(9)}")

    run = project.run(jobs=1)
    assert (run.exit_code, run.cost_usd) == (4, 0.31)


@pytest.mark.parametrize(
    ("command", "cost", "attempts", "warnings"),
    [("cat report; false", 0.2, 2, 0), ("echo Done.", 0, 1, 0), ("false", 0, 2, 2), ("sleep 100", 0, 2, 2)],
)
def test_a_command_that_fails_or_reports_no_cost(project, command, cost, attempts, warnings):
    project.write("report", '{"usd": 0.1}')
    keys = f'command = "{command}"\ncost = "{{output.usd}}"\nretry = 1\nbackoff = 0\n'
    project.workflow(f'[[tasks]]\nname = "outside"\n{keys}' + ("timeout = 0.05" if "sleep" in command else ""))

    run = project.run()
    assert (run.exit_code, run.cost_usd, run.task("outside").attempts) == (1, cost, attempts)
    assert len(project.events("run.warning")) == warnings


def test_a_command_that_is_stopped_after_reporting_its_cost_is_booked(project):
    project.workflow("""
        fail_fast = true

        [[tasks]]
        name = "outside"
        command = "echo 0.7; touch reported; sleep 100"
        cost = "{output}"

        [[tasks]]
        name = "broken"
        command = "until [ -e reported ]; do sleep 0.05; done; false"
    """)
    outside = project.run().task("outside")
    assert (outside.state, outside.cost_usd) == ("cancelled", 0.7)


def test_validate_warns_of_a_budget_that_can_do_no_good(project, coder):
    coder(1)
    project.workflow('budget = 1\n[[tasks]]\nname = "free"\ncommand = "true"', "unmetered.toml")
    project.workflow("budget = 0.005" + task("work"))

    for name, expected in [("unmetered.toml", "budget"), ("workflow.toml", "$0.01")]:
        ended = project.cli("validate", name)
        assert expected in ended.stdout + ended.stderr


def test_a_group_whose_budget_failed_a_task_starts_no_new_round(project):
    project.workflow("""
        [[tasks]]
        name = "loop"
        budget = 1
        budget_policy = "fail"
        retry = 3
        backoff = 0
        subtasks = [{ name = "spend", for_each = [1, 2], max_concurrency = 1, command = "echo 1", cost = "{output}" }]
    """)
    loop = project.run().task("loop")
    assert (loop.state, loop.attempts) == ("escalated", 1)
