"""MLflow stores absolute artifact locations, which point nowhere once a store has moved.

Its client has no call that changes them. Logging every run anew would change the ids that users have noted.
"""

import sqlite3
from contextlib import closing
from pathlib import Path


def relocate_artifacts(database: Path, old_root: str, new_root: str) -> None:
    """Replace the start of each artifact location that lies below ``old_root``."""
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
            connection.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, :length + 1) "
                f"WHERE substr({column}, 1, :length) = :old",
                {"new": new_root, "old": old_root, "length": len(old_root)},
            )
