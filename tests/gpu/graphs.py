"""Stand-ins for CUDA's streams and graphs, as torch's documentation describes them.

A graph holds the operations of its capture, with their tensors and their numbers. A
replay runs no Python of the captured code, so a number that changed since is not seen.
"""

from contextlib import contextmanager
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


def _tensors(value):
    return [leaf for leaf in tree_leaves(value) if torch.is_tensor(leaf)]


class Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.before = [], []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.before += [(tensor, tensor.clone()) for tensor in _tensors(args)]
        result = func(*args, **(kwargs or {}))
        is_layout = func.is_view or torch.Tag.inplace_view in func.tags
        if func.namespace == "aten" and not is_layout:
            self.calls.append((func, args, kwargs or {}, result))
        return result

    def undo(self):
        """A capture records without running."""
        with torch._C.DisableTorchFunction():
            for tensor, before in reversed(self.before):
                if tensor.shape == before.shape and not tensor.equal(before):
                    tensor.data.copy_(before)

    def replay(self):
        with torch._C.DisableTorchFunction(), torch.no_grad():
            for func, args, kwargs, result in self.calls:
                fresh = _tensors(func(*args, **kwargs))
                for old, new in zip(_tensors(result), fresh, strict=True):
                    old.data.copy_(new)


class Generator:
    """As in torch, only a capture that ends well takes it out of capturing."""

    def __init__(self):
        self.state = SimpleNamespace(is_capturing=False)

    def clone_state(self):
        return Generator()

    def graphsafe_set_state(self, other):
        self.state = other.state


class SimulatedGraphs:
    """``captures`` lists each capture's stream, and ``stream`` is the current one."""

    def __init__(self, gpus):
        self.gpus, self.captures, self.stream = gpus, [], "default"
        self.is_capturing = self.is_spoiled = False
        self.generators = (Generator(), Generator())

    def spoil_capture(self):
        self.is_spoiled = self.is_capturing
        return self.is_spoiled

    @contextmanager
    def _on(self, stream):
        before, self.stream = self.stream, stream
        try:
            yield
        finally:
            self.stream = before

    @contextmanager
    def _capture(self, graph, stream):
        before, self.stream, self.is_capturing = self.stream, stream, True
        self.captures.append(stream)
        state = self.generators[self.gpus.current].state
        state.is_capturing = True
        try:
            with torch.random.fork_rng(devices=[]), graph:
                yield
        finally:
            graph.undo()
            self.is_capturing = False
            if self.is_spoiled:  # as in torch, this leaves the stream selected
                raise RuntimeError("operation failed due to an error during capture")
            self.stream, state.is_capturing = before, False

    def cuda_functions(self):
        return {
            "Stream": lambda: SimpleNamespace(gpu=self.gpus.current, wait_stream=id),
            "current_stream": lambda: self.stream,
            "stream": self._on,
            "default_generators": self.generators,
            "CUDAGraph": Graph,
            "graph": self._capture,
        }
