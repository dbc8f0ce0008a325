"""Programs that run in a peer's own virtual environment, and print their rates as JSON."""
