"""The plain commands: ``ood compare`` and ``ood predict`` for an analyst's table, and ``ood leaderboard``."""
