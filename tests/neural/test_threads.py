import os
import subprocess
import sys
import threading
import time

import pytest

from sklearn_fairda._utils.locks import ENCODER_LOCK, TRAINING_LOCK

FORK_DURING_A_FIT = """
import os, signal, threading, warnings
import numpy as np
from skorch.callbacks import Callback
from sklearn_fairda import SenSeIClassifier

warnings.simplefilter("ignore")
X = np.random.default_rng(0).normal(size=(200, 3))
y, is_fitting = X[:, 0] > 0, threading.Event()

class Tell(Callback):
    def on_epoch_end(self, net, **kwargs):
        is_fitting.set()

endless = SenSeIClassifier(max_epochs=10**6, callbacks=[Tell()], device="cpu")
threading.Thread(target=endless.fit, args=(X, y), daemon=True).start()
is_fitting.wait()
for _ in range(3):
    if not (child := os.fork()):
        signal.alarm(100)
        model = SenSeIClassifier(max_epochs=10, device="cpu", random_state=0)
        os._exit(int(model.fit(X, y).score(X, y) < 0.8))
    if os.waitpid(child, 0)[1]:
        os._exit(1)
is_fitting.clear()
os._exit(int(not is_fitting.wait(100)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_child_that_is_forked_during_a_fit_can_fit():
    subprocess.run([sys.executable, "-c", FORK_DURING_A_FIT], check=True)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_waits_only_one_step_for_a_fit_that_tokenizes():
    started, done = threading.Event(), threading.Event()

    def fine_tune():
        with TRAINING_LOCK.hold(), TRAINING_LOCK.hold():  # as a fit within a fit
            while not done.is_set():
                started.set()
                time.sleep(0.05)
                with ENCODER_LOCK.hold():
                    pass
                TRAINING_LOCK.allow_fork()

    thread = threading.Thread(target=fine_tune)
    thread.start()
    started.wait()
    before = time.monotonic()
    if not (child := os.fork()):
        os._exit(0)
    waited = time.monotonic() - before
    done.set()
    thread.join()
    os.waitpid(child, 0)
    assert waited < 8  # it would give up after 10 seconds
