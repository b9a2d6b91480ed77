"""Files, their TOML, and saying where in them something is wrong."""
