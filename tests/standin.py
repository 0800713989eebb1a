"""A second device, whose data live on the CPU. It keeps the rules of CUDA or of MPS, and counts what they pay for.

Importing it changes PyTorch for good, so it is for a process of its own. It sees no races, rounding or real time.
"""

from collections import Counter
from types import SimpleNamespace

import torch
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("standin")
torch.autograd.set_multithreading_enabled(False)

DEVICE = torch.device("standin", 0)
imitated = SimpleNamespace(kind="cuda")
paid = Counter()  # "operations", "launches", "uploads" and "waits"

aten = torch.ops.aten
# These take a CPU tensor without dimensions, as they would a number.
_TAKE_SCALARS = {"add", "sub", "rsub", "mul", "div", "pow", "remainder", "fmod", "floor_divide", "where", "lerp"}
_TAKE_SCALARS |= {"eq", "ne", "lt", "le", "gt", "ge", "maximum", "minimum", "masked_fill", "fill", "atan2", "index_put"}
_TAKE_SCALARS |= {"bitwise_and", "bitwise_or", "bitwise_xor", "logical_and", "logical_or", "index_fill", "__lshift__"}
_WAITING = {"_local_scalar_dense", "nonzero", "masked_select", "_unique2", "unique_dim", "unique_consecutive", "equal"}
_WAITING |= {"repeat_interleave", "bincount", "is_nonzero", "_linalg_check_errors", "_linalg_eigh"}
_FREE = {"empty", "empty_strided", "empty_like", "new_empty", "_unsafe_view", "resize", "_local_scalar_dense"}
# As the documentation of `torch.use_deterministic_algorithms` lists them.
_UNREPEATABLE = {"median.dim", "nanmedian.dim", "_adaptive_avg_pool2d_backward.default"}
_UNREPEATABLE |= {"grid_sampler_2d_backward.default", "histc.default", "put_.default"}


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    is_cuda = property(lambda self: imitated.kind == "cuda")
    is_mps = property(lambda self: imitated.kind == "mps")

    def __new__(cls, held):
        if imitated.kind == "mps" and held.dtype == torch.float64:
            raise TypeError("MPS has no float64")
        layout = held.shape, held.stride(), held.storage_offset()
        self = cls._make_wrapper_subclass(cls, *layout, dtype=held.dtype, device=DEVICE)
        self.held = held
        return self

    def __repr__(self):
        return f"OnDevice({self.held})"

    def __format__(self, spec):
        return format(self.item(), spec) if self.ndim == 0 else repr(self)

    def __deepcopy__(self, memo):
        twin = memo[id(self)] = self.detach().clone().requires_grad_(self.requires_grad)
        twin._is_param = isinstance(self, torch.nn.Parameter)
        return twin

    def tolist(self):
        return self.detach().cpu().tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("a tensor on a device has no array")
        return self.detach().cpu().numpy()

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        if func.namespace == "difffx":  # what is inside our own operators counts too
            return func._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, *args, **kwargs or {})
        return _run(func, args, dict(kwargs or {}))


def held(value):
    return tree_map_only(OnDevice, lambda tensor: tensor.held, value)


def _account(func, args, kwargs, leaves_device):
    name, leaves = func.overloadpacket.__name__, tree_leaves((args, kwargs))
    name = name if name.endswith("__") else name.removesuffix("_")
    on_host = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor) and not isinstance(leaf, OnDevice)]
    if any(isinstance(leaf, torch.Generator) for leaf in leaves):
        raise RuntimeError(f"{func} was given the CPU's generator")
    if torch.are_deterministic_algorithms_enabled() and func.__name__ in _UNREPEATABLE:
        raise RuntimeError(f"{func} is not deterministic on CUDA")
    if (name == "copy" and on_host) or leaves_device:
        paid["uploads" if name == "copy" and isinstance(args[0], OnDevice) else "waits"] += 1
        return
    if name in ("index", "index_put", "_index_put_impl") and isinstance(args[0], OnDevice):
        indices = [index for index in args[1] if index is not None]
        paid["uploads"] += sum(not isinstance(index, OnDevice) for index in indices)
        paid["waits"] += sum(isinstance(index, OnDevice) and index.dtype == torch.bool for index in indices)
        on_host = [tensor for tensor in on_host if all(tensor is not index for index in indices)]
    writes_host = func._schema.is_mutable and not isinstance(kwargs.get("out", args[0]), OnDevice | list)
    if on_host and (writes_host or name not in _TAKE_SCALARS or any(tensor.ndim for tensor in on_host)):
        raise RuntimeError(f"{func} was given tensors of two devices")
    paid["waits"] += name in _WAITING
    paid["operations"] += not func.is_view and name not in _FREE


def _run(func, args, kwargs):
    leaves_device = kwargs.get("device") is not None and kwargs["device"].type == "cpu"
    _account(func, args, kwargs, leaves_device)
    kwargs |= {"device": torch.device("cpu")} if kwargs.get("device") is not None else {}
    with torch._C._SetExcludeDispatchKeyGuard(torch._C.DispatchKey.ADInplaceOrView, True):
        result = func(*held(args), **held(kwargs))
    given = {id(held(leaf)): leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)}

    def wrapped(tensor):
        if not func._schema.is_mutable or id(tensor) not in given:
            return tensor if leaves_device else OnDevice(tensor)
        edited = given[id(tensor)]
        if (edited.shape, edited.stride()) != (tensor.shape, tensor.stride()):
            with torch._C._DisableTorchDispatch():
                edited.data = OnDevice(tensor)
        return edited

    return tree_map_only(torch.Tensor, wrapped, result)


def _factory(func):
    def make(*args, **kwargs):
        made = func(*args, **kwargs | {"device": "cpu", "pin_memory": None})
        if "empty" not in func.__name__:
            paid["operations"] += 1
        elif made.is_floating_point():
            made.fill_(torch.nan)  # so that a read before a write shows
        return OnDevice(made)

    return make


_LIBRARY = torch.library.Library("aten", "IMPL")
for _func in (aten.empty.memory_format, aten.empty_strided.default, aten.linspace.default, aten.eye.default):
    _LIBRARY.impl(_func, _factory(_func), "PrivateUse1")
for _func in (aten.arange.default, aten.arange.start, aten.arange.start_step):
    _LIBRARY.impl(_func, _factory(_func), "PrivateUse1")
# `torch.tensor(..., device=)` copies with `__torch_dispatch__` switched off.
_LIBRARY.impl("_copy_from", lambda source, to, _=False: _run(aten.copy_.default, (to, source), {}), "PrivateUse1")
