"""Eight floats as one value in a kernel. numba's own vectorised loops cannot stay in registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from iclbounds.core.tiers import LANES

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("iclbounds_lanes")


class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


register_model(_Lanes)(_Model)
_LANES = _Lanes()


def _pointer(context: Any, builder: Any, kind: Any, array: Any, place: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [place]), _VECTOR.as_pointer())


def _load(_: Any, array: Any, place: Any) -> Any:
    """Read from a place in a contiguous array, taken as flat. Nothing checks that place."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, array, *arguments), align=8)

    return _LANES(array, types.intp), emit


def _store(_: Any, array: Any, place: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _pointer(context, builder, array, *arguments[:2]), align=8)

    return types.void(array, types.intp, _LANES), emit


def _add(_: Any, first: Any, second: Any) -> Any:
    return _LANES(_LANES, _LANES), lambda _c, builder, _s, arguments: builder.fadd(*arguments)


def _multiply(_: Any, first: Any, second: Any) -> Any:
    return _LANES(_LANES, _LANES), lambda _c, builder, _s, arguments: builder.fmul(*arguments)


def _call(builder: Any, name: str, arguments: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(arguments))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64")
    return builder.call(function, arguments)


def _multiply_add(_: Any, first: Any, second: Any, third: Any) -> Any:
    """Return first·second + third, in one rounding where the processor can."""
    signature = _LANES(_LANES, _LANES, _LANES)
    return signature, lambda _c, builder, _s, arguments: _call(builder, "fmuladd", arguments)


def _absolute(_: Any, value: Any) -> Any:
    return _LANES(_LANES), lambda _c, builder, _s, arguments: _call(builder, "fabs", arguments)


def _repeated(_: Any, value: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _LANES(types.float64), emit


def _total(_: Any, value: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), _VECTOR])
        name = f"llvm.vector.reduce.fadd.v{LANES}f64"
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(function, [ir.DoubleType()(-0.0), *arguments], fastmath=["reassoc"])

    return types.float64(_LANES), emit


load, store, add, multiply, total = map(intrinsic, (_load, _store, _add, _multiply, _total))
multiply_add, absolute, repeated = map(intrinsic, (_multiply_add, _absolute, _repeated))
