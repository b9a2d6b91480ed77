"""From TOML files to a validated plan."""
