"""A joblib backend for Dask that survives the loss of a worker.

joblib's own scatters large arguments to single workers, and Dask cannot rebuild
scattered data. Here the arguments travel with each task, so it can be run again.
"""

from joblib import ParallelBackendBase


class ResubmittingBackend(ParallelBackendBase):
    supports_retrieve_callback = True

    def __init__(self, client):
        super().__init__()
        self.client = client

    def effective_n_jobs(self, n_jobs):
        return max(sum(self.client.nthreads().values()), 2)  # 1 would mean "here"

    def submit(self, func, callback=None):
        future = self.client.submit(func, pure=False)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future):
        return future.result()
