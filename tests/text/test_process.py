"""What encoding does to the process: its memory, and its forks."""

import multiprocessing
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_allclose
from sentence_transformers import SentenceTransformer

from sklearn_fairda._utils import locks
from sklearn_fairda.text import SentenceEncoder

forks = pytest.mark.skipif(
    "fork" not in multiprocessing.get_all_start_methods(), reason="needs fork"
)
pytestmark = pytest.mark.filterwarnings(
    "ignore:.*fork:DeprecationWarning", "ignore:.*texts are longer"
)


def test_long_texts_take_the_memory_of_one_batch(tiny, encoded):
    encoder = SentenceEncoder(tiny, batch_size=4).fit([])

    def peak(n_texts):
        texts = [f"{n_texts} {i} " + "he " * 1000 for i in range(n_texts)]
        tracemalloc.start()
        try:
            encoder.transform(texts)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    # Counted all together, the tokens alone would take 24 kB a text.
    assert peak(64) - peak(8) < 56 * 4000


def encodes_in_a_child(encoder, expected):
    def check():
        assert_allclose(encoder.transform(["she bakes"]), expected, atol=1e-6)

    child = multiprocessing.get_context("fork").Process(target=check)
    child.start()
    child.join(60)
    child.kill()
    return child.exitcode == 0


@forks
@pytest.mark.parametrize("on_disk", [True, False])
def test_a_child_encodes_though_a_thread_was_encoding(tiny, tmp_path, encoded, on_disk):
    model = SentenceTransformer(str(tiny), device="cpu")
    expected = model.encode(["she bakes"], normalize_embeddings=True)
    cache = tmp_path if on_disk else None
    encoder = SentenceEncoder(model, batch_size=1, cache_dir=cache).fit([])
    started, done = threading.Event(), threading.Event()
    hook = model[0].register_forward_hook(lambda *_: started.set())

    def keep_encoding():
        while not done.is_set():
            encoder.transform([f"he {len(encoded)} {i}" for i in range(50)])

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(keep_encoding)
        try:
            assert started.wait(60)
            hook.remove()
            assert all(encodes_in_a_child(encoder, expected) for _ in range(3))
        finally:
            done.set()
        running.result()


@forks
def test_a_fork_does_not_wait_for_a_batch_that_never_ends(tiny, encoded, monkeypatch):
    encoder = SentenceEncoder(tiny).fit([])
    expected = encoder.transform(["she bakes"])
    started, done = threading.Event(), threading.Event()
    encode = SentenceTransformer.encode

    def stuck(self, texts, **settings):
        if texts == ["stuck"]:
            started.set()
            done.wait()
        return encode(self, texts, **settings)

    monkeypatch.setattr(SentenceTransformer, "encode", stuck)
    monkeypatch.setattr(locks, "_MOST_SECONDS_BEFORE_FORK", 0.05)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(encoder.transform, ["stuck"])
        try:
            assert started.wait(60) and encodes_in_a_child(encoder, expected)
        finally:
            done.set()
        assert running.result().shape == expected.shape
