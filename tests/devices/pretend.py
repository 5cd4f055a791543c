"""A pretend GPU: the arithmetic is the CPU's, and a tensor's storage is tagged with the device that it was sent to.

It raises where the real device would fail or give wrong values. It sees the calls of one thread, at Python's level.
"""

from collections import Counter
from contextlib import contextmanager

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from fsl_core.base import device as devices

CPU = torch.device("cpu")
MAY_MIX = {"copy_", "_has_compatible_shallow_copy_type", "__set__", "view_as", "expand_as", "reshape_as"}
CONVOLUTIONS = {"conv2d", "conv_transpose2d"}
MOST_EIGH = 32_000


class Refused(AssertionError):
    pass


def is_tagged(tensor):
    return getattr(tensor.untyped_storage(), "pretend", False)


def tensors_in(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor)]


class Pretend(TorchFunctionMode):
    def __init__(self, kind):
        super().__init__()
        self.device = torch.device("cuda:0" if kind == "cuda" else kind)
        self.calls, self.uploads, self.convolutions = Counter(), Counter(), set()

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords, name = dict(keywords or {}), function.__name__
        if name == "__get__":
            return self._attribute(function, arguments[0])
        if name in ("to", "cpu"):
            return self._moved(arguments[0], *(arguments[1:] if name == "to" else [CPU]), **keywords)
        if name == "_parse_to":
            return function(*arguments, **keywords)
        given = tensors_in((arguments, keywords))
        there = any(map(is_tagged, given))
        if there:
            self._check(name, given, keywords)
        if keywords.get("device") is not None and torch.device(keywords["device"]).type != "meta":
            there, keywords["device"] = torch.device(keywords["device"]).type != "cpu", CPU
        if there and keywords.get("generator"):
            raise Refused(f"{name} on {self.device} got a generator of the CPU")
        result = function(*arguments, **keywords)
        if there and name not in ("copy_", "__setitem__"):
            if name == "as_tensor":
                result = result.clone()
            self._tag(name, tensors_in(result))
        return result

    def _attribute(self, getter, tensor):
        value, name = getter(tensor), getter.__self__.__name__
        if not is_tagged(tensor):
            return value
        self._tag(name, tensors_in(value))
        return {"device": self.device, "is_cpu": False, f"is_{self.device.type}": True}.get(name, value)

    def _moved(self, tensor, *arguments, copy=False, **keywords):
        device, dtype, non_blocking, layout = torch._C._nn._parse_to(*arguments, **keywords)
        if arguments and isinstance(arguments[0], Tensor) and is_tagged(arguments[0]):
            device = self.device
        there = is_tagged(tensor) if device is None else device.type != "cpu"
        moves = there != is_tagged(tensor)
        if moves and self.device.type == "mps":
            self._check_turn("to")
            if non_blocking or (dtype == torch.float64 != tensor.dtype):
                raise Refused("a copy to or from MPS did not block, or made float64 in the same call")
        if moves and there:
            self.uploads[tuple(tensor.shape)] += 1
        result = tensor.to(dtype or tensor.dtype, copy=copy or moves, memory_format=layout or torch.preserve_format)
        self._tag("to", [result] * there)
        return result

    def _check(self, name, given, keywords):
        self.calls[name] += 1
        if name in ("numpy", "__array__") and not keywords.get("force"):
            raise Refused(f"a tensor on {self.device} was taken for an array")
        if name == "linalg_eigh" and given[0].shape[:-2].numel() > MOST_EIGH:
            raise Refused("CUSOLVER_STATUS_INVALID_VALUE")
        if name in CONVOLUTIONS:
            autocast = torch.is_autocast_enabled("cuda") and torch.get_autocast_dtype("cuda")
            self.convolutions.add((autocast or given[0].dtype, torch.backends.cudnn.conv.fp32_precision == "tf32"))
        if name in ("__getitem__", "__setitem__") and is_tagged(given[0]):
            given = [tensor for tensor in given if tensor.is_floating_point()]  # indices may come from the CPU
        if name not in MAY_MIX and any(tensor.ndim and not is_tagged(tensor) for tensor in given):
            raise Refused(f"{name} got tensors on both {self.device} and the CPU")

    def _tag(self, name, results):
        for tensor in results:
            tensor.untyped_storage().pretend = True
            if self.device.type == "mps":
                self._check_turn(name)
                if tensor.dtype == torch.float64:
                    raise Refused(f"{name} made float64 on MPS")

    def _check_turn(self, name):
        if not devices.DEVICE_LOCK._is_owned():
            raise Refused(f"{name} used MPS while another thread could")


@contextmanager
def pretending(kind, *, bfloat16=False, gpus=1):
    """`auto` is then this device."""
    facts = {
        "is_available": kind == "cuda",
        "device_count": gpus if kind == "cuda" else 0,
        "is_bf16_supported": bfloat16,
        "is_current_stream_capturing": False,
        "synchronize": None,
        "get_device_name": "pretend",
        "get_rng_state": None,
        "set_rng_state": None,
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in facts.items():
            patch.setattr(torch.cuda, name, lambda *_, value=value, **__: value)
        patch.setattr(torch.backends.mps, "is_available", lambda: kind == "mps")
        patch.setattr(torch.accelerator, "current_accelerator", lambda **_: None)
        patch.setattr(Tensor, "pin_memory", lambda tensor: tensor)
        devices._fault_of.cache_clear()
        with Pretend(kind) as mode:
            yield mode
    devices._fault_of.cache_clear()
