"""Plain data that every layer shares: states, events, errors and money."""
