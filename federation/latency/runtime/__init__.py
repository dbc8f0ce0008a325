"""Where the work runs: the orchestrator, the slice managers, and the processes that host them."""
