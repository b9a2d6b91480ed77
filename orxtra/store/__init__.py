"""The state file. All SQL lives here."""
