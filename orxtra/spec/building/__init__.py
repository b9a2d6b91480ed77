"""From tables of the right shape to a plan: names are resolved, and patterns become plain tasks."""
