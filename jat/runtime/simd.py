"""Vectors of 16 floats as values in numba kernels.

A head is often 8 or 16 floats wide, and the loops that LLVM vectorises itself start paying at 32. As values,
sums also stay in registers. The intrinsics take C-contiguous float32 arrays and flat offsets into them. Vectors have
+, -, * and /, also with a number on the right. A set of lanes is an integer with a bit for each.

`load` and `store` also take bfloat16, as an array of uint16, and `load` takes int8. A vector is always in float32.
"""

import math
import operator
from contextlib import ExitStack
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from jat.runtime.compiled import intrinsic
from jat.runtime.draws import FIRST_MULTIPLIER, SECOND_MULTIPLIER, STRIDE

LANES = 16
_FLOAT, _INT32 = ir.FloatType(), ir.IntType(32)
_FLOATS, _INDICES = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT32, LANES)
_BYTES = ir.VectorType(ir.IntType(8), LANES)
_HALVES = ir.VectorType(ir.IntType(16), LANES)
_FLAGS = ("contract", "reassoc", "nsz")
_IN_ORDER = ("contract",)
HAS_AVX512 = binding.get_host_cpu_features().get("avx512f", False)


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
    stored = ir.VectorType(context.get_data_type(kind.dtype), LANES)
    address = builder.bitcast(_address(context, builder, kind, array, offset), stored.as_pointer())
    limit = _repeat(builder, builder.trunc(count, _INT32))
    return address, _INT32(kind.dtype.bitwidth // 8), builder.icmp_signed("<", _INDICES(list(range(LANES))), limit)


def _rounded_to_bfloat16(builder: Any, vector: Any) -> Any:
    """Keeps each float's upper 16 bits, rounded to the nearest value and on a tie to the even one."""
    bits = builder.bitcast(vector, _INDICES)
    is_odd = builder.and_(builder.lshr(bits, _INDICES(16)), _INDICES(1))
    rounded = builder.add(builder.add(bits, _INDICES(0x7FFF)), is_odd)
    return builder.trunc(builder.lshr(rounded, _INDICES(16)), _HALVES)


@intrinsic
def zeros(_: Any) -> Any:
    return _VECTOR(), lambda context, builder, signature, args: _FLOATS(None)


@intrinsic
def load(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """Up to `count` floats. The other lanes are zero, and their memory is not touched."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = _first_lanes(context, builder, array, *args)
        if array.dtype == types.int8:
            return builder.sitofp(_call(builder, "llvm.masked.load.v16i8.p0", _BYTES, *place, _BYTES(None)), _FLOATS)
        if array.dtype == types.uint16:
            halves = _call(builder, "llvm.masked.load.v16i16.p0", _HALVES, *place, _HALVES(None))
            return builder.bitcast(builder.shl(builder.zext(halves, _INDICES), _INDICES(16)), _FLOATS)
        return _call(builder, "llvm.masked.load.v16f32.p0", _FLOATS, *place, _FLOATS(None))

    return _VECTOR(array, types.int64, types.int64), generate


@intrinsic
def load_lanes(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """`load` for any set of lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(_address(context, builder, array, *args[:2]), _FLOATS.as_pointer())
        mask = _as_mask(builder, args[2])
        return _call(builder, "llvm.masked.load.v16f32.p0", _FLOATS, address, _INT32(4), mask, _FLOATS(None))

    return _VECTOR(array, types.int64, types.uint16), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, count: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, *masking = _first_lanes(context, builder, array, *args[:3])
        count, vector = args[2:]
        if array.dtype == types.uint16:
            halves = _rounded_to_bfloat16(builder, vector)
            _call(builder, "llvm.masked.store.v16i16.p0", ir.VoidType(), halves, address, *masking)
            return
        # Without AVX-512, a masked store costs as much as dozens of plain ones.
        with ExitStack() as branches:
            for width in () if HAS_AVX512 else (LANES, 8, 4, 1):
                fits = builder.icmp_signed(">=" if width == LANES else "==", count, count.type(width))
                plain, otherwise = branches.enter_context(builder.if_else(fits))
                with plain:
                    low = builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, width)(list(range(width))))
                    builder.store(low, builder.bitcast(address, low.type.as_pointer()), align=4)
                branches.enter_context(otherwise)
            _call(builder, "llvm.masked.store.v16f32.p0", ir.VoidType(), vector, address, *masking)

    return types.void(array, types.int64, types.int64, _VECTOR), generate


def _as_mask(builder: Any, lanes: Any) -> Any:
    return builder.bitcast(lanes, ir.VectorType(ir.IntType(1), LANES))


def _as_vector(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    return value if kind == _VECTOR else _repeat(builder, context.cast(builder, value, kind, types.float32))


def _define(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def typer(context: Any) -> Any:
        return lambda left, right: _VECTOR if left == _VECTOR and isinstance(right, _VectorType | types.Float) else None

    @lower_builtin(operation, _VectorType, _VectorType)
    @lower_builtin(operation, _VectorType, types.Float)
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        right = _as_vector(context, builder, signature.args[1], args[1])
        return getattr(builder, instruction)(args[0], right, flags=_IN_ORDER)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@intrinsic
def splat(_: Any, number: Any) -> Any:
    return _VECTOR(number), lambda context, builder, signature, args: _as_vector(context, builder, number, args[0])


@intrinsic
def first_lane(_: Any, vector: Any) -> Any:
    return types.float32(_VECTOR), lambda context, builder, _, args: builder.extract_element(args[0], _INT32(0))


@intrinsic
def where_above(_: Any, x: Any, bound: Any, above: Any, otherwise: Any) -> Any:
    """`above` in the lanes where x > bound. Any of the four may be a number."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = [_as_vector(context, builder, *pair) for pair in zip(signature.args, args, strict=True)]
        return builder.select(builder.fcmp_ordered(">", *vectors[:2], flags=_IN_ORDER), *vectors[2:])

    return _VECTOR(x, bound, above, otherwise), generate


@intrinsic
def only(_: Any, lanes: Any, vector: Any) -> Any:
    """Zero in the other lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(_as_mask(builder, args[0]), args[1], _FLOATS(None))

    return _VECTOR(types.uint16, _VECTOR), generate


@intrinsic
def nonzero_lanes(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        differs = builder.fcmp_unordered("!=", args[0], _FLOATS(None), flags=_IN_ORDER)
        return builder.bitcast(differs, ir.IntType(LANES))

    return types.uint16(_VECTOR), generate


@intrinsic
def lowest_lane(_: Any, lanes: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, args: builder.cttz(args[0], ir.IntType(1)(0))


@intrinsic
def drawn_from(_: Any, key: Any, counter: Any, cutoff: Any) -> Any:
    """The lanes k in which `draw(key, counter + k) >= cutoff`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        keys, counters, cutoffs = (_repeat(builder, value) for value in args)
        counters = builder.add(counters, _INDICES(list(range(LANES))))
        bits = builder.xor(keys, builder.mul(counters, _INDICES(STRIDE)))
        for shift, multiplier in ((16, FIRST_MULTIPLIER), (15, SECOND_MULTIPLIER), (16, 1)):
            bits = builder.mul(builder.xor(bits, builder.lshr(bits, _INDICES(shift))), _INDICES(multiplier))
        return builder.bitcast(builder.icmp_unsigned(">=", bits, cutoffs), ir.IntType(LANES))

    return types.uint16(types.uint32, types.uint32, types.uint32), generate


@intrinsic
def add_product(_: Any, sums: Any, factor: Any, vector: Any) -> Any:
    """sums + factor * vector, where `factor` is a vector or a float32.

    A uint32 `factor` is two bfloat16, as is then each lane of `vector`. Both products are added, by AVX-512 BF16.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        factors = args[1] if factor == _VECTOR else _repeat(builder, args[1])
        if factor == types.uint32:
            pairs = (builder.bitcast(each, _INDICES) for each in (args[2], factors))
            return _call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", _FLOATS, args[0], *pairs)
        return builder.fadd(args[0], builder.fmul(factors, args[2], flags=_FLAGS), flags=_FLAGS)

    return _VECTOR(_VECTOR, factor, _VECTOR), generate


@intrinsic
def rounded_product(_: Any, vector: Any, factor: Any) -> Any:
    """vector * factor, which the compiler may not fuse with a later addition."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fmul(args[0], _repeat(builder, args[1]), flags=("nsz",))

    return _VECTOR(_VECTOR, types.float32), generate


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
def factor_at(_: Any, array: Any, offset: Any) -> Any:
    """Returns the 32 bits at this offset for `add_product`: a float32, or two bfloat16 as a uint32."""
    kind = types.uint32 if array.dtype == types.uint16 else array.dtype

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(_address(context, builder, array, *args), context.get_data_type(kind).as_pointer())
        return builder.load(address, align=2)

    return kind(array, types.int64), generate


@intrinsic
def paired(_: Any, first: Any, second: Any) -> Any:
    """Packs two vectors that were loaded from bfloat16 into one, whose every lane holds both values."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        low, high = (builder.bitcast(vector, _INDICES) for vector in args)
        return builder.bitcast(builder.or_(builder.lshr(low, _INDICES(16)), high), _FLOATS)

    return _VECTOR(_VECTOR, _VECTOR), generate


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start loading the cache line of `array`'s flat element `offset`. Any offset is safe."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *args), ir.IntType(8).as_pointer())
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT32(0), _INT32(3), _INT32(1))

    return types.void(array, types.int64), generate


@intrinsic
def exp_negative(_: Any, x: Any) -> Any:
    """exp(x) for x <= 0, to float32 accuracy: 2^n times a series in the rest."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def product_plus(left: Any, right: Any, term: Any) -> Any:
            return builder.fadd(builder.fmul(left, right, flags=_IN_ORDER), term, flags=_IN_ORDER)

        least, rounder = _FLOATS(-87.0), _FLOATS(1.5 * 2**23 + 127)  # The sum's last bits are n's biased exponent.
        x = builder.select(builder.fcmp_ordered("<", args[0], least, flags=_IN_ORDER), least, args[0])
        rounded = product_plus(x, _FLOATS(1 / math.log(2)), rounder)
        rest = product_plus(builder.fsub(rounded, rounder, flags=_IN_ORDER), _FLOATS(-math.log(2)), x)
        series = _FLOATS(1 / math.factorial(6))
        for order in range(5, -1, -1):
            series = product_plus(series, rest, _FLOATS(1 / math.factorial(order)))
        power = builder.bitcast(builder.shl(builder.bitcast(rounded, _INDICES), _INDICES(23)), _FLOATS)
        return builder.fmul(series, power, flags=_IN_ORDER)

    return _VECTOR(_VECTOR), generate
