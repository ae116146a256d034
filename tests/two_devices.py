"""Two pretended GPUs on the CPU, which raise where torch would for two real ones.

Each tensor's storage is tagged with its device, and an untagged one is on the host. This is a
function mode, since a dispatch mode never sees `.device`, `.cpu()` or `.numpy()`. A backward pass
is not checked: autograd sends each gradient to its tensor's device by itself.
"""

import accelerate
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

HOST = torch.device("cpu")
# With the CPU's type, models keep to kernels that are there.
FIRST, SECOND = torch.device("cpu", 0), torch.device("cpu", 1)

_DEVICE = Tensor.device.__get__
_TO_NUMPY = {Tensor.numpy, Tensor.__array__}
_INDEXING = {Tensor.__getitem__, Tensor.__setitem__}
_MAY_MIX = {Tensor.copy_, Tensor.view_as, Tensor.expand_as, Tensor.reshape_as}
_MAY_MIX |= {Tensor.data.__set__, torch._has_compatible_shallow_copy_type}


def _storage(tensor):
    while torch._C._functorch.is_batchedtensor(tensor):  # under vmap it has none of its own
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return getattr(tensor, "hidden", tensor).untyped_storage()  # nor has a recorded tensor


def _device(tensor):
    return getattr(_storage(tensor), "pretended", None) or tensor.device


def _tensors(values):
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)


def tagged(result, device):
    if device in (FIRST, SECOND):
        for tensor in _tensors([result]):
            _storage(tensor).pretended = device
    return result


def _destination(func, args, kwargs):
    """Return the device that a call asks for, if it does."""
    if func is Tensor.cpu:
        return HOST
    asked = kwargs.get("device")
    if asked is None and func in (Tensor.to, Tensor.type_as) and len(args) > 1:
        asked = args[1]
    if isinstance(asked, Tensor):
        return _device(asked)
    return torch.device(asked) if isinstance(asked, str | torch.device) else None


def _real(argument):
    is_device = isinstance(argument, str | torch.device)
    return HOST if is_device and torch.device(argument) in (FIRST, SECOND) else argument


class TwoDevices(TorchFunctionMode):
    """`faults` keeps each error, since the adapter answers some by taking a slower way."""

    def __init__(self):
        super().__init__()
        self.faults = []

    def _fail(self, error):
        self.faults.append(error)
        raise error

    def _common_device(self, func, args, kwargs):
        if func in _INDEXING:
            own = _device(args[0])
            if any(_device(index) not in (own, HOST) for index in _tensors(args[1:2])):
                self._fail(RuntimeError("indices should be either on cpu or on the same device"))
            if func is Tensor.__getitem__ or not list(_tensors(args[1:2])):
                return own  # an assignment to a slice is a copy
            args = args[::2]
        placed = ((_device(each), each.ndim) for each in _tensors([*args, *kwargs.values()]))
        devices = {device for device, ndim in placed if ndim or device != HOST}
        if len(devices) > 1:
            found = f"{func.__name__} found {sorted(map(str, devices))}"
            self._fail(RuntimeError(f"Expected all tensors to be on the same device, but {found}"))
        return devices.pop() if devices else HOST

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func == _DEVICE:
            return _device(args[0])
        if func in _MAY_MIX:
            return func(*args, **kwargs)
        if func in _TO_NUMPY and _device(args[0]) != HOST:
            self._fail(TypeError(f"can't convert {_device(args[0])} device type tensor to numpy"))
        if func is torch.autograd.grad:
            return tuple(map(tagged, func(*args, **kwargs), map(_device, _tensors(args[1:2]))))
        if (destination := _destination(func, args, kwargs)) is None:
            device = self._common_device(func, args, kwargs)
            return tagged(func(*args, **kwargs), device)
        if func is Tensor.to:  # without the index, as it copies only between devices
            args = [_real(each) for each in args]
            kwargs = {name: _real(each) for name, each in kwargs.items()}
        result = func(*args, **kwargs)
        if isinstance(result, Tensor) and _device(result) != destination:
            return tagged(result.clone(), destination)  # it may share its source's storage
        return result


def _blocks(module, prefix=""):
    """Yield the names of what a device map places whole: each layer, and what lies around them."""
    yield from (prefix + name for name, _ in module.named_parameters(recurse=False))
    yield from (prefix + name for name, _ in module.named_buffers(recurse=False))
    for name, child in module.named_children():
        has_layers = any(isinstance(each, torch.nn.ModuleList) for each in child.modules())
        if has_layers and not name.isdigit():
            yield from _blocks(child, f"{prefix}{name}.")
        else:
            yield prefix + name


def spread(model, first, second, main_device=None):
    """Dispatch a model as `device_map` does: from its second layer on, it is on `second`.

    What is placed on "cpu" is offloaded, and runs on `main_device`.
    """
    base = model.get_base_model() if hasattr(model, "get_base_model") else model
    names = list(_blocks(base))
    cut = max(i for i, name in enumerate(names) if name.endswith(("layers.1", "h.1", "blocks.1")))
    places = {name: str(first if i < cut else second) for i, name in enumerate(names)}
    if base.get_output_embeddings().weight is base.get_input_embeddings().weight:
        places["lm_head"] = str(first)
    main = str(main_device or first)
    if hasattr(model, "prompt_encoder"):
        model.prompt_encoder.to(main)
    skip_keys = base._skip_keys_device_placement
    accelerate.dispatch_model(base, places, main, skip_keys=skip_keys, force_hooks=True)
    return model
