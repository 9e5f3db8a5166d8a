"""Two simulated GPUs, on which CUDA's rules for devices are checked without CUDA.

A test module asks for them with ``pytest_plugins = ["tests.gpu.device"]``, and a test
with the fixture ``gpu``. Every tensor really lives on the CPU; its storage carries a
mark that says where it would be. Only the test's own thread is simulated.
"""

import io
import pickle
import warnings
from contextlib import contextmanager

import pytest
import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.overrides import TorchFunctionMode
from torch.utils import _device
from torch.utils._pytree import tree_leaves

from tests.gpu.graphs import SimulatedGraphs

CPU = torch.device("cpu")
# These wait for the GPU: they give a value, or a shape that depends on the values.
READS = {"item", "tolist", "__bool__", "__float__", "__int__", "__index__", "equal"}
READS |= {"nonzero", "masked_select", "unique", "allclose"}
MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "__deepcopy__"}
DRAWS = {"dropout", "rand_like", "randn_like", "normal_", "uniform_"}
RECURRENT = {"lstm", "gru", "rnn_tanh", "rnn_relu"}


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def _storage(tensor):
    with torch._C.DisableTorchFunction():
        if tensor.layout != torch.strided:
            tensor = tensor._values() if tensor.is_sparse else tensor.values()
        return tensor.untyped_storage()


def place_of(tensor):
    return getattr(_storage(tensor), "place", CPU)


def mark(result, place):
    for tensor in tensors_in(result) if place != CPU else ():
        if place.type == "mps" and tensor.dtype == torch.float64:
            raise TypeError("the MPS framework doesn't support float64")
        _storage(tensor).place = place
    return result


def _refuse_backward(gradient):
    raise RuntimeError("cudnn RNN backward can only be called in training mode")


class SimulatedGpus(TorchFunctionMode):
    """``count`` is the number of GPUs; ``used`` holds those that have computed.

    ``graphs`` stands in for streams and CUDA graphs.
    """

    def __init__(self):
        super().__init__()
        self.count, self.current, self.sync_mode, self.used = 2, 0, 0, set()
        self.graphs = SimulatedGraphs(self)

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, dict(kwargs or {})
        if name == "_parse_to":
            return func(*args, **kwargs)
        if name == "__get__":
            return self._attribute(func, args[0])
        if name in ("to", "cpu", "cuda"):
            return self._move(name, args[0], args[1:], kwargs)
        if func in _device._device_constructors() and kwargs.get("device") is None:
            kwargs["device"] = _device.CURRENT_DEVICE  # torch.set_default_device
        if kwargs.get("device") is not None:
            place, kwargs["device"] = self._resolve(kwargs["device"]), CPU
            if name in ("as_tensor", "asarray") and torch.is_tensor(args[0]):
                return self._move("to", args[0], (place, kwargs.get("dtype")), {})
            result = func(*args, **kwargs)
            is_shared = name in ("as_tensor", "asarray") and place != CPU
            return mark(result.clone() if is_shared else result, place)

        place = self._common_place(name, args, kwargs)
        if place != CPU:
            self.used.add(str(place))
            state = self.graphs.generators[place.index].state
            if state.is_capturing and not self.graphs.is_capturing and name in DRAWS:
                raise RuntimeError("Offset increment outside graph capture")
            if name in ("numpy", "__array__") and not kwargs.get("force"):
                raise TypeError(f"can't convert {place} device type tensor to numpy.")
            masks = tensors_in(args[1]) if name == "__getitem__" else []
            if name in READS or any(mask.dtype == torch.bool for mask in masks):
                self._wait()
        result = func(*args, **kwargs)
        is_cudnn = name in RECURRENT and place != CPU and torch.backends.cudnn.enabled
        if is_cudnn and not args[6] and result[0].requires_grad:
            result[0].register_hook(_refuse_backward)
        return mark(result, place)

    def _attribute(self, func, tensor):
        name, place = getattr(func.__self__, "__name__", None), place_of(tensor)
        answers = {"device": place, "is_cpu": place == CPU}
        answers["is_cuda"] = place.type == "cuda"
        return answers[name] if name in answers else mark(func(tensor), place)

    def _move(self, name, tensor, args, kwargs):
        origin, dtype = place_of(tensor), None
        if name == "to":
            copy = kwargs.pop("copy", False)
            place, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
            if args and torch.is_tensor(args[0]):
                place = place_of(args[0])
            place = origin if place is None else self._resolve(place)
        else:
            copy, place = (
                False,
                self._resolve(next((a for a in args if a is not None), name)),
            )
        if place != origin and not (kwargs.get("non_blocking") or True in args[2:3]):
            self._wait()
        return mark(tensor.to(dtype=dtype, copy=copy or place != origin), place)

    def _common_place(self, name, args, kwargs):
        tensors = tensors_in(args[:1] if name in MAY_MIX else (args, kwargs))
        if name in ("__getitem__", "__setitem__") and place_of(args[0]) != CPU:
            tensors = tensors_in(args[0], args[2:])  # an index may be on the CPU
        places = {place_of(t) for t in tensors if t.ndim or place_of(t) != CPU}
        if name.endswith("_") and not name.endswith("__") and tensors:
            places.add(place_of(tensors[0]))  # a CPU scalar may be read, not written
        if len(places) > 1:
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but {name} found "
                f"{sorted(map(str, places))}."
            )
        return places.pop() if places else CPU

    def _resolve(self, device):
        device = torch.device("cuda", device) if isinstance(device, int) else device
        device = torch.device(device)
        if device.type in ("mps", "xpu"):
            return torch.device(device.type, 0)
        if device.type != "cuda":
            return CPU
        index = self.current if device.index is None else device.index
        if index >= self.count:
            raise RuntimeError("CUDA error: invalid device ordinal")
        return torch.device("cuda", index)

    def _wait(self):
        if self.graphs.spoil_capture() or self.sync_mode in (2, "error"):
            raise RuntimeError("called a synchronizing CUDA operation")

    @contextmanager
    def _selected(self, device):
        before, self.current = self.current, self._resolve(device).index or 0
        try:
            yield
        finally:
            self.current = before

    def cuda_functions(self):
        """Stand-ins for those of ``torch.cuda``."""
        return self.graphs.cuda_functions() | {
            "is_available": lambda: self.count > 0,
            "device_count": lambda: self.count,
            "current_device": lambda: self.current,
            "device": self._selected,
            "get_device_capability": lambda device=None: (8, 0),
            "mem_get_info": lambda device=None: (2**33, 2**33),
            "synchronize": lambda device=None: None,
            "is_current_stream_capturing": lambda: False,
            "get_sync_debug_mode": lambda: self.sync_mode,
            "set_sync_debug_mode": lambda mode: setattr(self, "sync_mode", mode),
            # The CPU's generator draws all random numbers.
            "manual_seed": lambda seed: None,
            "get_rng_state": lambda device=None: None,
            "set_rng_state": lambda state, device=None: None,
        }

    @staticmethod
    def tensors_pickled_with(value):
        """The tensors on a GPU that a pickle of ``value`` would hold."""
        found = []

        class Searching(pickle.Pickler):
            def persistent_id(self, part):
                if not isinstance(part, Tensor):
                    return None
                found.extend([part] * (place_of(part) != CPU))
                return 0

        Searching(io.BytesIO()).dump(value)
        return found


@pytest.fixture
def gpu(monkeypatch):
    """Make ``device="cuda"``, ``"cuda:0"``, ``"cuda:1"`` and ``"auto"`` simulated."""
    import torch._dynamo  # optimisers import it, and it must not find a GPU then

    warnings.filterwarnings("ignore", "PyTorch was compiled without cuDNN")
    gpus = SimulatedGpus()
    for name, function in gpus.cuda_functions().items():
        monkeypatch.setattr(torch.cuda, name, function)

    def grouped(*args, group=Optimizer._group_tensors_by_device_and_dtype, **kwargs):
        """An optimiser asks C++ where its tensors are."""
        found = group(*args, **kwargs).items()
        return {(place_of(part[0][0][0]), dtype): part for (_, dtype), part in found}

    monkeypatch.setattr(
        Optimizer, "_group_tensors_by_device_and_dtype", staticmethod(grouped)
    )
    with gpus:
        yield gpus
