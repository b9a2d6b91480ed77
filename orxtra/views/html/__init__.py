"""Pages, shared by `orxtra report` and the dashboard. Python works out what goes where; templates write it."""
