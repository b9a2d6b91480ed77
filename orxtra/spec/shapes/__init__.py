"""The keys that each kind of file may have, as pydantic models."""
