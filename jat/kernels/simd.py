"""Vector instructions for numba kernels.

A head is often 8 or 16 floats wide, and the loops that LLVM vectorises itself start paying at 32.
The intrinsics take C-contiguous float32 arrays and flat offsets into them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from jat.compiled import kernel

_LANES = (16, 8, 1)
_FLOAT, _INT32, _INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_FLAGS = ("contract", "reassoc", "nsz")


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [offset])


def _in_steps(builder: Any, count: Any, step: Callable[[Any, Callable[[Any], Any]], None]) -> None:
    """Emit loops over `count` floats, widest vectors first. `step` gets the type and a way to offset."""
    done = _INT64(0)
    for lanes in _LANES:
        vector = ir.VectorType(_FLOAT, lanes)
        stop = builder.and_(count, _INT64(-lanes))
        with cgutils.for_range_slice(builder, done, stop, _INT64(lanes)) as (index, _):
            step(vector, lambda base: builder.bitcast(builder.gep(base, [index]), vector.as_pointer()))  # noqa: B023
        done = stop


@intrinsic
def add_scaled(_: Any, out: Any, out_at: Any, scale: Any, values: Any, values_at: Any, count: Any) -> Any:
    """out[out_at:][:count] += scale * values[values_at:][:count]"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        sums = _address(context, builder, out, args[0], args[1])
        terms = _address(context, builder, values, args[3], args[4])

        def step(vector: Any, at: Callable[[Any], Any]) -> None:
            first = builder.insert_element(vector(ir.Undefined), args[2], _INT32(0))
            factor = builder.shuffle_vector(first, first, ir.VectorType(_INT32, vector.count)(None))
            product = builder.fmul(factor, builder.load(at(terms), align=4), flags=_FLAGS)
            total = builder.fadd(builder.load(at(sums), align=4), product, flags=_FLAGS)
            builder.store(total, at(sums), align=4)

        _in_steps(builder, args[5], step)

    return types.void(out, types.int64, types.float32, values, types.int64, types.int64), generate


@intrinsic
def dot(_: Any, left: Any, left_at: Any, right: Any, right_at: Any, count: Any) -> Any:
    """<left[left_at:][:count], right[right_at:][:count]>"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = _address(context, builder, left, args[0], args[1])
        second = _address(context, builder, right, args[2], args[3])
        sums = {n: cgutils.alloca_once_value(builder, ir.VectorType(_FLOAT, n)(None)) for n in _LANES}

        def step(vector: Any, at: Callable[[Any], Any]) -> None:
            product = builder.fmul(
                *(builder.load(at(base), align=4) for base in (first, second)), flags=_FLAGS
            )
            builder.store(
                builder.fadd(builder.load(sums[vector.count]), product, flags=_FLAGS), sums[vector.count]
            )

        _in_steps(builder, args[4], step)
        total, lanes = builder.load(sums[_LANES[0]]), _LANES[0]
        while lanes > 1:
            lanes //= 2
            halves = [ir.VectorType(_INT32, lanes)(list(range(at, at + lanes))) for at in (0, lanes)]
            total = builder.fadd(*(builder.shuffle_vector(total, total, half) for half in halves))
            if lanes in sums:
                total = builder.fadd(total, builder.load(sums[lanes]))
        return builder.extract_element(total, _INT32(0))

    return types.float32(left, types.int64, right, types.int64, types.int64), generate


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start loading the cache line of `array`'s flat element `offset`. Any offset is safe."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])

    return types.void(array, types.int64), generate


@intrinsic
def _float_from_bits(_: Any, bits: Any) -> Any:
    return types.float32(types.int32), lambda context, builder, signature, args: builder.bitcast(
        args[0], _FLOAT
    )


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
