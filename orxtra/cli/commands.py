"""The table of commands. A command's module is imported only when it is called, so `--help` loads none of them."""

# name: (`module:attribute` under orxtra.cli, which is a function or a Typer of subcommands; its line in `--help`)
COMMANDS: dict[str, tuple[str, str]] = {
    "init": ("files:init", "Write a starter workspace."),
    "run": ("running:run", "Run a workflow."),
    "resume": ("running:resume", "Go on with a run."),
    "cancel": ("running:cancel", "Cancel a run, from any process."),
    "inbox": ("inbox:app", "List and answer what runs are asking."),
    "emit": ("upkeep:emit", "Fire an event."),
    "runs": ("reading:runs", "List runs, newest first."),
    "status": ("reading:status", "Show a run and its tasks."),
    "logs": ("reading:logs", "Show each attempt's output, checks, conversation and diff."),
    "events": ("reading:events", "Print a run's events."),
    "output": ("reading:output", "Print a task's output, or the run's."),
    "cost": ("reading:cost", "Show tokens and dollars."),
    "validate": ("files:validate", "Check files without running anything."),
    "graph": ("files:graph", "Draw a workflow's plan."),
    "schema": ("files:schema", "Print a JSON Schema for editors."),
    "prune": ("upkeep:prune", "Remove ended runs."),
    "worker": ("worker:worker", "Carry out jobs, schedules and subscriptions."),
    "jobs": ("jobs:app", "Queue runs, and look after them."),
    "schedules": ("schedules:app", "Queue workflows by the clock."),
    "subscriptions": ("subscriptions:app", "Act on events."),
    "notifications": ("subscriptions:notifications", "List a consumer's notifications."),
    "consumers": ("principals:consumers", "Manage tokens and their scopes."),
    "sources": ("principals:sources", "Manage the senders of webhooks."),
}
