"""The `benchmark` command, its suites, and the leaderboard's zip."""
