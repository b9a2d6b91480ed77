"""One workspace that uses nearly every key: the kind and the text of each file."""

WORKFLOW = """
format_version = 1

[workflow]
name = "everything"
secrets = ["DEPLOY"]
team = "crew"
constraints = ["tests_pass", { kind = "no_new_files_outside", paths = ["src/**"] }]
output = "{list_output}"
setup = "true"
budget = 5.00
budget_policy = "timeout_grace"
grace = "1m"

[inputs]
folder = { type = "string", default = "tests", description = "Où sont les tests" }

[[tasks]]
name = "list"
command = "ls {folder}"
cwd = "."
stdin = "{run_id}"
cost = "{output.usd}"
env = { A = "b" }
output_schema = { type = "array" }

[[tasks]]
name = "fix"
depends_on = ["list"]
for_each = "{list_output}"
item_budget = 1
agent = "coder"
category = "default"
task_prompt = "Mend {item}"
when = { value = "{item}", is_not = ["x"] }
protect = ["tests/**"]
isolate = { link = ["node_modules"], recheck = "always" }
retry = 2
backoff = [1, "2s"]

[tasks.postchecks]
commands = ["true", { run = "lint", fix = "lint --fix", timeout = 5 }]
scripts = "checks:tidy"
workflows = [{ file = "inner.toml", inputs = { n = 2 } }]
agents = { agent = "coder", task = "Review.", block_threshold = "nit" }

[[tasks]]
name = "group"
pattern = "sequential"

[[tasks.subtasks]]
name = "call"
workflow = "inner.toml"
inputs = { n = "{attempt}" }

[[tasks.subtasks]]
name = "argue"
debate = { proponent = "coder", opponent = "coder", judge = "coder", rounds = 1 }
task_prompt = "Tabs?"

[[tasks.subtasks]]
name = "aim"
goal = "Win."
team = "crew"

[[tasks.subtasks]]
name = "wait"
wait_for = "deploy"
match = { run = "{run_id}" }

[[tasks.subtasks]]
name = "choose"
for_each = { glob = "*.py" }
ask = "Which?"
options = ["a", "b"]
assume = "a"
timeout = "1h"
"""

FILES = {
    "workflow.toml": ("workflow", WORKFLOW),
    "inner.toml": ("workflow", 'inputs.n.type = "integer"\n[[tasks]]\nname = "a"\ncallable = "steps:work"'),
    "agents/coder.toml": (
        "agent",
        """
        [agent]
        name = "coder"
        category = "default"
        system_prompt = "Be brief."
        params = { temperature = 0.2 }
        validators = ["checks:step"]
        team = "crew"

        [tools]
        allow = ["*"]
        commands = ["pytest"]
        python = { count = "tools:count" }
        mcp = { docs = { command = ["serve"] }, web = { url = "http://127.0.0.1:1/mcp" } }
        """,
    ),
    "teams/crew.toml": (
        "team",
        """
        [team]
        name = "crew"
        overseer = "coder"
        agents = ["coder"]
        topology = "pipeline"
        stages = [["coder"]]

        [checks]
        tests_pass = "pytest -q"

        [policies]
        backoff = ["30s"]
        """,
    ),
    "categories.toml": (
        "categories",
        'categories.default = ["openai/small", "scripted/replies.toml"]\n[models."openai/small"]\ninput_price = 0',
    ),
    "replies.toml": ("replies", '[[replies]]\ntask = "*"\ncalls = [{ tool = "read", args = { path = "a" } }]'),
    "digest.toml": (
        "subscription",
        '[subscription]\nname = "digest"\nevent_types = "deploy.*"\n[[actions]]\nscript = "hooks:tell"',
    ),
    "orxtra.toml": ("config", "[budget]\ndaily = 10"),
}
