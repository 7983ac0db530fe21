"""The tables, as the steps that lead to them. A released step never changes: append one."""

import sqlite3
from collections.abc import Sequence

MIGRATIONS: Sequence[Sequence[str]] = [
    [
        """CREATE TABLE runs (
            number INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT NOT NULL UNIQUE,
            idempotency_key TEXT UNIQUE,
            status TEXT NOT NULL,
            finished_at REAL,
            summary TEXT NOT NULL
        )""",
        "CREATE INDEX runs_by_status ON runs (status)",
        "CREATE INDEX runs_by_end ON runs (finished_at)",
        # Apart from `runs`, whose rows are rewritten as results come in, and read by the page.
        """CREATE TABLE details (
            run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
            environment TEXT NOT NULL,
            twins TEXT NOT NULL,
            plan TEXT
        )""",
        """CREATE TABLE labels (
            run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
            name TEXT NOT NULL,
            value TEXT NOT NULL,
            PRIMARY KEY (run, name)
        ) WITHOUT ROWID""",
        "CREATE INDEX labels_by_name ON labels (name, run)",
        "CREATE INDEX labels_by_value ON labels (name, value, run)",
        """CREATE TABLE results (
            run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
            position INTEGER NOT NULL,
            check_name TEXT NOT NULL,
            op TEXT NOT NULL,
            host TEXT NOT NULL,
            backend TEXT NOT NULL,
            device TEXT,
            status TEXT NOT NULL,
            grade TEXT,
            known_failure INTEGER NOT NULL,
            inputs TEXT,
            bits TEXT,
            is_steady INTEGER NOT NULL,
            result TEXT NOT NULL,
            PRIMARY KEY (run, position)
        )""",
        "CREATE TABLE hosts (name TEXT PRIMARY KEY, facts TEXT NOT NULL)",
    ],
]


def version_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def migrate(connection: sqlite3.Connection) -> None:
    """Upgrades the schema within the caller's transaction, so that a failure leaves the old history as it was."""
    for version in range(version_of(connection), len(MIGRATIONS)):
        for statement in MIGRATIONS[version]:
            connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {version + 1}")
