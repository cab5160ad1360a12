"""Vectors of 16 floats as values in numba kernels.

A head is often 8 or 16 floats wide, and the loops that LLVM vectorises itself start paying at 32. As values,
sums also stay in registers. The intrinsics take C-contiguous float32 arrays and flat offsets into them.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from jat.runtime.compiled import intrinsic, kernel

LANES = 16
_FLOAT, _INT32 = ir.FloatType(), ir.IntType(32)
_FLOATS, _INDICES = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT32, LANES)
_FLAGS = ("contract", "reassoc", "nsz")


class _VectorType(types.Type):
    pass


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


_VECTOR = _VectorType("jat_vector")


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [offset])


def _repeat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, _INT32(0))
    return builder.shuffle_vector(first, first, _INDICES(None))


def _call(builder: Any, name: str, result: Any, *args: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    declared = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)
    return builder.call(declared, args, **options)


def _first_lanes(context: Any, builder: Any, kind: Any, array: Any, offset: Any, count: Any) -> Any:
    """The address, alignment and mask that LLVM's masked loads and stores take."""
    address = builder.bitcast(_address(context, builder, kind, array, offset), _FLOATS.as_pointer())
    limit = _repeat(builder, builder.trunc(count, _INT32))
    return address, _INT32(4), builder.icmp_signed("<", _INDICES(list(range(LANES))), limit)


@intrinsic
def zeros(_: Any) -> Any:
    return _VECTOR(), lambda context, builder, signature, args: _FLOATS(None)


@intrinsic
def load(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """Up to `count` floats. The other lanes are zero, and their memory is not touched."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = _first_lanes(context, builder, array, *args)
        return _call(builder, "llvm.masked.load.v16f32.p0", _FLOATS, *place, _FLOATS(None))

    return _VECTOR(array, types.int64, types.int64), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, count: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, *masking = _first_lanes(context, builder, array, *args[:3])
        count, half = args[2], ir.VectorType(_INT32, LANES // 2)(list(range(LANES // 2)))
        # Without AVX-512, a masked store costs as much as dozens of plain ones.
        with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES))) as (whole, less):
            with whole:
                builder.store(args[3], address, align=4)
            with less, builder.if_else(builder.icmp_signed("==", count, count.type(LANES // 2))) as (one, rest):
                with one:
                    low = builder.shuffle_vector(args[3], args[3], half)
                    builder.store(low, builder.bitcast(address, low.type.as_pointer()), align=4)
                with rest:
                    _call(builder, "llvm.masked.store.v16f32.p0", ir.VoidType(), args[3], address, *masking)

    return types.void(array, types.int64, types.int64, _VECTOR), generate


@intrinsic
def add_product(_: Any, sums: Any, factor: Any, vector: Any) -> Any:
    """sums + factor * vector, where `factor` is a vector or a float32."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        factors = args[1] if factor == _VECTOR else _repeat(builder, args[1])
        return builder.fadd(args[0], builder.fmul(factors, args[2], flags=_FLAGS), flags=_FLAGS)

    return _VECTOR(_VECTOR, factor, _VECTOR), generate


@intrinsic
def total(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "llvm.vector.reduce.fadd.v16f32", _FLOAT, _FLOAT(-0.0), *args, fastmath=_FLAGS)

    return types.float32(_VECTOR), generate


@intrinsic
def item(_: Any, array: Any, offset: Any) -> Any:
    """`array.flat[offset]`, with no test for a negative offset."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args))

    return array.dtype(array, types.int64), generate


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start loading the cache line of `array`'s flat element `offset`. Any offset is safe."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *args), ir.IntType(8).as_pointer())
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT32(0), _INT32(3), _INT32(1))

    return types.void(array, types.int64), generate


@intrinsic
def _float_from_bits(_: Any, bits: Any) -> Any:
    return types.float32(types.int32), lambda context, builder, signature, args: builder.bitcast(args[0], _FLOAT)


@kernel
def exp_negative(x: np.float32) -> np.float32:
    """exp(x) for x <= 0, to float32 accuracy, in arithmetic that vectorises (libm's call does not)."""
    x = np.float32(-87) if x < np.float32(-87) else x
    power = np.floor(x * np.float32(1.4426950408889634) + np.float32(0.5))
    rest = x - power * np.float32(0.6931471805599453)
    series = np.float32(1 / 120) + rest * np.float32(1 / 720)
    series = np.float32(1 / 6) + rest * (np.float32(1 / 24) + rest * series)
    series = np.float32(1) + rest * (np.float32(1) + rest * (np.float32(1 / 2) + rest * series))
    whole = np.int32(power) if power == power else np.int32(0)
    return series * _float_from_bits(np.int32((whole + 127) << 23))
