"""Where embeddings are kept: a SQLite table, in this process or in ``cache_dir``."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

# The format's version is in the name, so releases can share a folder.
FILE_NAME = "embeddings-v1.sqlite"
_SCHEMA = """CREATE TABLE IF NOT EXISTS embeddings (
    key BLOB PRIMARY KEY, truncated INTEGER NOT NULL, vector BLOB NOT NULL
)"""
_MOST_BYTES_IN_MEMORY = 2**30


@dataclass(frozen=True)
class Store:
    """Float32 vectors by key; beyond ``most_bytes`` of them, the oldest go."""

    database: sqlite3.Connection
    most_bytes: int | None = None

    def get(self, key: bytes) -> tuple[np.ndarray, bool] | None:
        """The vector and whether its text was truncated, if they are here."""
        query = "SELECT vector, truncated FROM embeddings WHERE key = ?"
        row = self.database.execute(query, [key]).fetchone()
        return row and (np.frombuffer(row[0], "<f4"), bool(row[1]))

    def put(
        self, keys: Sequence[bytes], vectors: np.ndarray, truncated: np.ndarray
    ) -> None:
        """Add all of the entries, or none if the process dies meanwhile."""
        blobs = [vector.astype("<f4").tobytes() for vector in vectors]
        with self.database:
            self.database.executemany(
                "INSERT OR IGNORE INTO embeddings VALUES (?, ?, ?)",
                zip(keys, truncated.tolist(), blobs, strict=True),
            )
            if self.most_bytes:
                self.database.execute(
                    "DELETE FROM embeddings "
                    "WHERE rowid <= (SELECT max(rowid) FROM embeddings) - ?",
                    [self.most_bytes // len(blobs[0])],
                )


@cache
def _memory_store() -> Store:
    database = sqlite3.connect(":memory:", check_same_thread=False)
    database.execute(_SCHEMA)
    return Store(database, _MOST_BYTES_IN_MEMORY)


@contextmanager
def open_store(cache_dir: Any) -> Iterator[Store]:
    """The store in the folder ``cache_dir``, or this process's own for ``None``."""
    if cache_dir is None:
        yield _memory_store()
        return
    if not isinstance(cache_dir, str | os.PathLike):
        raise ValueError(f"cache_dir must be a folder or None; got {cache_dir!r}.")
    path = Path(cache_dir).expanduser() / FILE_NAME
    fix = "Choose a cache_dir that can be written, or delete the file if it is damaged."
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OSError(f"Cannot create {path}: {error}. {fix}") from error
    try:
        with closing(sqlite3.connect(path, timeout=60)) as database:
            database.execute(_SCHEMA)
            yield Store(database)
    except sqlite3.Error as error:
        raise OSError(f"Cannot use {path}: {error}. {fix}") from error
