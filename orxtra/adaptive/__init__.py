"""Teams, objectives, the Overseer, the router and constraints."""
