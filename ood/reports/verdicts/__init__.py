"""The papers' claims with their verdicts, and the index of all results."""
