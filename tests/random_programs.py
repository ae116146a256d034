"""Random torch programs of views, in-place writes, copies and ways out of torch."""

import copy
import ctypes
import io
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch


def in_a_thread(x):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: x * 1).result()


def in_a_thread_that_hides_its_error(x):
    out = torch.zeros(x.shape, dtype=x.dtype)

    def work():
        try:  # noqa: SIM105
            out.copy_(x)
        except Exception:
            pass

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    return out


def by_a_kernel(x):
    source, out = x.contiguous(), torch.zeros(x.shape, dtype=x.dtype)
    ctypes.memmove(out.data_ptr(), source.data_ptr(), x.numel() * x.element_size())
    return out


def by_an_earlier_pointer(x):
    buffer, out = (torch.zeros(x.shape, dtype=x.dtype) for _ in range(2))
    address = buffer.data_ptr()
    buffer.copy_(x)
    ctypes.memmove(out.data_ptr(), address, x.numel() * x.element_size())
    return out


def by_an_earlier_array(x):
    buffer = torch.zeros(x.shape, dtype=torch.float64)
    array = buffer.numpy()
    buffer.copy_(x)
    return torch.tensor(np.nan_to_num(array)).to(x.dtype)


def by_a_file(x):
    torch.save(x, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()))


def with_a_fallback(x):
    try:
        return torch.tensor(x.tolist(), dtype=x.dtype)
    except Exception:
        return torch.zeros_like(x)


def entries(x):
    return list(x.flatten())


#: Each returns its argument's values, which have left torch's operations on the way.
ESCAPES = {
    "Tensor of a list": lambda x: torch.Tensor(entries(x)).to(x.dtype).reshape(x.shape),
    "tensor by keyword": lambda x: torch.tensor(data=entries(x), dtype=x.dtype).reshape(x.shape),
    "new": lambda x: x.new(entries(x)).reshape(x.shape),
    "new_tensor": lambda x: x.new_tensor(entries(x)).reshape(x.shape),
    "tolist": lambda x: torch.tensor(x.tolist(), dtype=x.dtype),
    "NumPy": lambda x: torch.tensor(np.asarray(x.double())).to(x.dtype),
    "text": lambda x: x.new_tensor([float(f"{v:.17g}") for v in entries(x)]).reshape(x.shape),
    "copy": copy.copy,
    "deep copy": copy.deepcopy,
    "pickle": lambda x: pickle.loads(pickle.dumps(x)),
    "a file": by_a_file,
    "DLPack": torch.from_dlpack,
    "a DLPack capsule": lambda x: torch.from_dlpack(torch.utils.dlpack.to_dlpack(x)),
    "apply_": lambda x: x.clone().apply_(float),
    "map_": lambda x: torch.zeros_like(x).map_(x, lambda _, value: value),
    "storage": lambda x: x.new_empty(0).set_(x.flatten().clone().untyped_storage()).view(x.shape),
    "shared memory": lambda x: x.clone().share_memory_(),
    "data": lambda x: (out := torch.zeros_like(x), setattr(out, "data", x))[0],
    "a thread": in_a_thread,
    "a thread that hides its error": in_a_thread_that_hides_its_error,
    "a kernel": by_a_kernel,
    "an earlier pointer": by_an_earlier_pointer,
    "an earlier array": by_an_earlier_array,
    "a fallback": with_a_fallback,
}
VIEWS = [
    lambda a: a.flatten(),
    lambda a: a.reshape(-1, 1),
    lambda a: a.transpose(0, -1),
    lambda a: a[..., ::2],
    lambda a: a[len(a) // 2 :],
    lambda a: a[..., -1:],
    lambda a: a[None].expand(2, *a.shape),
    lambda a: a.flatten().unfold(0, min(2, a.numel()), 1),
    lambda a: a.chunk(2, -1)[-1],
    lambda a: a.detach(),
    lambda a: a.data,
    lambda a: a[None].squeeze_(0).transpose_(0, -1),
]
COPIES = [
    lambda a: a.clone(),
    lambda a: a.contiguous(),
    lambda a: a.flip(0),
    lambda a: a[[0, -1, 0]],
    lambda a: torch.cat([a, a.sin()]),
    lambda a: a.double().clone().to(a.dtype),
    lambda a: a.tanh(),
    lambda a: torch.full_like(a, 0.75),
    lambda a: torch.linspace(-1, 1, 5, dtype=a.dtype),
]
WRITES = [
    lambda a, b: a.copy_(b.flatten()[0]),
    lambda a, b: a.add_(b.sum(), alpha=0.25),
    lambda a, b: a.mul_(b.flatten()[-1]),
    lambda a, b: a.__setitem__(-1, b.flatten()[0]),
    lambda a, b: a.__setitem__(torch.tensor([0]), b.mean()),
    lambda a, b: a[..., 1:].add_(a[..., :-1]),
    lambda a, b: a.masked_fill_(torch.arange(a.shape[-1]) % 2 == 0, 0.5),
    lambda a, b: a.sin_().pow_(2),
    lambda a, b: a[:1].zero_(),
]


def program(seed, *, escapes):
    """Return a function of six numbers, whose result may be far smaller than they are."""
    rng = np.random.default_rng(seed)
    steps = []
    for _ in range(rng.integers(3, 12)):
        kind = [VIEWS, COPIES, WRITES][rng.choice(3, p=[0.35, 0.3, 0.35])]
        steps.append((kind is WRITES, kind[rng.integers(len(kind))], *rng.integers(100, size=2)))
    if escapes:
        way_out = list(ESCAPES.values())[rng.integers(len(ESCAPES))]
        steps.insert(rng.integers(len(steps) + 1), (None, way_out, *rng.integers(100, size=2)))
    scale = 2.0 ** -int(rng.choice([0, 0, 10, 30]))

    def f(x):
        tensors = [x.reshape(2, 3) * 1, torch.full((2, 3), 0.5, dtype=x.dtype)]
        for is_write, step, first, second in steps:
            a, b = (tensors[place % len(tensors)] for place in (first, second))
            if is_write:
                step(a, b)
            else:  # a constant that left torch would come back with its dtype's rounding
                tensors.append(step(a + x[0] if is_write is None else a))
        weighted = (a.flatten() * torch.arange(1, a.numel() + 1) / a.numel() for a in tensors)
        return scale * sum(each.sum().sin() for each in weighted)

    return f
