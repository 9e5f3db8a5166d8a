"""Threads take turns at encoding, and a fork comes between two batches."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from .models import forget_models
from .store import forget_memory_store

_LONGEST_WAIT = 10.0  # seconds


class Turns:
    """One thread encodes at a time, since they share the tokenizer and the store.

    A forked child inherits every lock as it is, those inside SQLite and the tokenizer
    too, but not the thread that would release it. So a fork waits for that thread to
    reach ``allow_fork``, where it holds none but ours, and the child gets new ones.
    """

    def __init__(self) -> None:
        self._make_locks()

    def _make_locks(self) -> None:
        self._turn = threading.Lock()
        self._working = threading.RLock()
        self._forking = threading.Lock()
        self._is_paused = False

    @contextmanager
    def take(self) -> Iterator[None]:
        """Wait for the other threads, and keep them waiting during the block."""
        with self._turn, self._working:
            yield

    def allow_fork(self) -> None:
        """Within a turn, let a waiting fork go ahead."""
        if self._forking.locked():
            self._working.release()
            try:
                with self._forking:
                    pass
            finally:
                self._working.acquire()

    def before_fork(self) -> None:
        """Wait for the current batch, but never hold up the program for long."""
        self._forking.acquire()
        self._is_paused = self._working.acquire(timeout=_LONGEST_WAIT)

    def after_fork_in_parent(self) -> None:
        """Let the encoding go on."""
        if self._is_paused:
            self._is_paused = False
            self._working.release()
        self._forking.release()

    def after_fork_in_child(self) -> None:
        """Start with free locks, and without what was in use at the fork."""
        if not self._is_paused:
            forget_models()
            forget_memory_store()
        self._make_locks()


TURNS = Turns()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=TURNS.before_fork,
        after_in_parent=TURNS.after_fork_in_parent,
        after_in_child=TURNS.after_fork_in_child,
    )
