"""What all suites share: the runner, brokers, checks and pinned peers."""
