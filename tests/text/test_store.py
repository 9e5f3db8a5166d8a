import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sklearn_fairda.text._embeddings.store import EmbeddingStore, open_store

WRITER = """
import sys
import numpy as np
from sklearn_fairda.text._embeddings.store import open_store
with open_store(sys.argv[1]) as store:
    for batch in range(int(sys.argv[2])):
        numbers = np.arange(32 * batch, 32 * batch + 32)
        vectors = np.repeat(numbers[:, None], 384, axis=1)
        store.put([b"%d" % n for n in numbers], vectors, numbers % 2 == 1)
        print(batch, flush=True)
"""


def start_writer(folder, n_batches):
    command = [sys.executable, "-c", WRITER, str(folder), str(n_batches)]
    return subprocess.Popen(command, stdout=subprocess.PIPE)


def test_workers_share_the_store_and_a_kill_leaves_it_whole(tmp_path):
    with start_writer(tmp_path, 10**9) as killed, start_writer(tmp_path, 40) as other:
        for _ in range(20):
            killed.stdout.readline()
        killed.kill()
        assert other.wait() == 0
    with open_store(tmp_path) as store:
        (count,) = store.database.execute("SELECT count(*) FROM embeddings").fetchone()
        assert count >= 40 * 32 and count % 32 == 0
        for number in range(count):
            vector, truncated = store.get(b"%d" % number)
            assert (vector == number).all() and truncated == number % 2


def test_the_file_is_plain_sqlite_with_its_version_in_the_name(tmp_path):
    with open_store(tmp_path) as store:
        store.put([b"key"], np.array([[1.0, -2.0]]), np.array([True]))
    with closing(sqlite3.connect(tmp_path / "embeddings-v1.sqlite")) as database:
        rows = database.execute("SELECT key, truncated, vector FROM embeddings")
        assert rows.fetchall() == [(b"key", 1, bytes.fromhex("0000803f000000c0"))]


def test_a_bounded_store_drops_the_oldest(tmp_path):
    with open_store(tmp_path) as unbounded:
        store = EmbeddingStore(unbounded.database, most_bytes=16)
        for key in (b"a", b"b", b"c"):
            store.put([key], np.ones((1, 2)), np.array([False]))
        assert store.get(b"a") is None
        assert_array_equal(store.get(b"b")[0], [1, 1])


def test_a_damaged_or_unwritable_cache_is_named(tmp_path):
    damaged = tmp_path / "embeddings-v1.sqlite"
    damaged.write_text("not a database, though long enough to be read as one")
    for folder in (tmp_path, damaged / "under a file"):
        with pytest.raises(OSError, match="v1.sqlite.*cache_dir"), open_store(folder):
            pass
