"""Where embeddings are kept: a SQLite table, in this process or in ``cache_dir``.

``key`` is a SHA-256, ``vector`` is little-endian float32, and the table ``checksums``
has each entry's CRC-32. Entries without one are only spot-checked.
"""

import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..._utils.locks import ENCODER_LOCK

# The format's version is in the name, so releases can share a folder.
FILE_NAME = "embeddings-v1.sqlite"
_EMBEDDINGS = """embeddings (
    key BLOB PRIMARY KEY, truncated INTEGER NOT NULL, vector BLOB NOT NULL
)"""
# The format fixes the columns above, so these have a table of their own.
_CHECKSUMS = "checksums (key BLOB PRIMARY KEY, crc INTEGER NOT NULL)"
# Damage can change a value's type as well.
_VALUES = "CAST(vector AS BLOB), CAST(truncated AS INTEGER) != 0"
_MOST_BYTES_IN_MEMORY = 2**30


class Embedding(NamedTuple):
    """A text's vector, and whether the model read only a part of the text."""

    vector: np.ndarray
    is_truncated: bool


@dataclass(frozen=True)
class EmbeddingStore:
    """Float32 vectors by key; beyond ``most_bytes`` of them, the oldest go."""

    database: sqlite3.Connection
    most_bytes: int | None = None

    def get(self, key: bytes, *, verify: bool = True) -> Embedding | None:
        """The embedding, unless it is missing or fails to ``verify``."""
        tables = "embeddings LEFT JOIN checksums USING (key)"
        query = f"SELECT {_VALUES}, CAST(crc AS INTEGER) FROM {tables} WHERE key = ?"
        row = self.database.execute(query, [key]).fetchone()
        blob, truncated, crc = row or (None, None, None)
        if not blob or len(blob) % 4 or truncated is None:
            return None
        if verify and _checksum(key, blob, truncated) != crc:
            return None
        return Embedding(np.frombuffer(blob, "<f4"), bool(truncated))

    def put(
        self, keys: Sequence[bytes], vectors: np.ndarray, truncated: np.ndarray
    ) -> None:
        """Add or replace all of the entries, or none if the process dies meanwhile."""
        blobs = [vector.astype("<f4").tobytes() for vector in vectors]
        flags = truncated.tolist()
        with self.database:
            self.database.executemany(
                "INSERT OR REPLACE INTO embeddings VALUES (?, ?, ?)",
                zip(keys, flags, blobs, strict=True),
            )
            self.database.executemany(
                "INSERT OR REPLACE INTO checksums VALUES (?, ?)",
                zip(keys, map(_checksum, keys, blobs, flags), strict=True),
            )
            if self.most_bytes:
                for table in ("embeddings", "checksums"):
                    self.database.execute(
                        f"DELETE FROM {table} "
                        f"WHERE rowid <= (SELECT max(rowid) FROM {table}) - ?",
                        [self.most_bytes // len(blobs[0])],
                    )


def _checksum(key: bytes, blob: bytes, truncated: int) -> int:
    return zlib.crc32(key + bytes([truncated]) + blob)


def _create_tables(database: sqlite3.Connection) -> None:
    database.execute(f"CREATE TABLE IF NOT EXISTS {_EMBEDDINGS}")
    try:
        database.execute(f"CREATE TABLE IF NOT EXISTS {_CHECKSUMS}")
    except sqlite3.OperationalError as error:
        if not error.sqlite_errorname.startswith("SQLITE_READONLY"):
            raise
        # A read-only cache without this table still serves the texts that it has.
        database.execute(f"CREATE TEMPORARY TABLE {_CHECKSUMS}")


@cache
def _memory_store() -> EmbeddingStore:
    database = sqlite3.connect(":memory:", check_same_thread=False)
    _create_tables(database)
    return EmbeddingStore(database, _MOST_BYTES_IN_MEMORY)


forget_memory_store = _memory_store.cache_clear
ENCODER_LOCK.resets.append(forget_memory_store)


@contextmanager
def open_store(cache_dir: Any) -> Iterator[EmbeddingStore]:
    """The store in the folder ``cache_dir``, or this process's own for ``None``."""
    if cache_dir is None:
        yield _memory_store()
        return
    path = Path(cache_dir).expanduser() / FILE_NAME
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=60)) as database:
            _create_tables(database)
            yield EmbeddingStore(database)
    except (OSError, sqlite3.Error) as error:
        raise OSError(
            f"Cannot use {path}: {error}. Choose a cache_dir that can be written to, "
            "or delete the file if it is damaged."
        ) from error
