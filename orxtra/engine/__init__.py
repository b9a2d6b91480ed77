"""Runs a tree of tasks: scheduling, attempts, waiting, budgets and recovery."""
