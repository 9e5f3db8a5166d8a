"""The locks under which threads take turns at training and at encoding."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_MOST_SECONDS_BEFORE_FORK = 10.0


class ForkSafeLock:
    """A reentrant lock that also makes a fork in another thread wait for a safe moment.

    A forked child inherits every lock as it is, those inside torch, SQLite and the
    tokenizers too, but not the thread that would release it. So a fork waits for that
    thread to reach :meth:`allow_fork`, where it holds none but this one, and the child
    gets a new one.

    Attributes
    ----------
    resets : list of callable
        What a child runs if the wait was given up, to drop what was then in use.
    """

    def __init__(self) -> None:
        self.resets: list[Callable[[], None]] = []
        self._start_free()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._before_fork,
                after_in_parent=self._after_fork_in_parent,
                after_in_child=self._after_fork_in_child,
            )

    def _start_free(self) -> None:
        self._turn = threading.Lock()
        self._working = threading.RLock()
        self._forking = threading.Lock()
        self._holder: int | None = None
        self._is_paused = False

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Wait for the other threads, and keep them waiting during the block."""
        if self._holder == threading.get_ident():
            yield
            return
        with self._turn, self._working:
            self._holder = threading.get_ident()
            try:
                yield
            finally:
                self._holder = None

    def allow_fork(self) -> None:
        """While holding the lock, let a waiting fork go ahead."""
        if self._forking.locked() and self._holder == threading.get_ident():
            self._working.release()
            try:
                with self._forking:
                    pass
            finally:
                self._working.acquire()

    def _before_fork(self) -> None:
        self._forking.acquire()
        self._is_paused = self._working.acquire(timeout=_MOST_SECONDS_BEFORE_FORK)

    def _after_fork_in_parent(self) -> None:
        if self._is_paused:
            self._is_paused = False
            self._working.release()
        self._forking.release()

    def _after_fork_in_child(self) -> None:
        if not self._is_paused:
            for reset in self.resets:
                reset()
        self._start_free()


# Threads share a text model's tokenizer, and the store of embeddings.
ENCODER_LOCK = ForkSafeLock()
# Dropout and the attacks draw from torch's one generator. A fork waits for the lock
# that was made last first, and that must be this one: fine-tuning needs the other in
# order to reach its next step.
TRAINING_LOCK = ForkSafeLock()
