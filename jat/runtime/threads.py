"""Running a kernel on torch's own OpenMP threads.

numba's `prange` takes over twice as long to compile, and where its pool is not torch's, as in conda's builds, the
two sets of threads fight over the cores.
"""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types

from jat.runtime.compiled import helper, intrinsic, kernel
from jat.runtime.forks import keep_torch_serial_in_children

_WORK_WORTH_A_THREAD = 20_000
_WORK_WORTH_A_PART = 1_000_000  # Beyond one a thread. Smaller parts even out a core that is slowed from outside.
_MOST_PARTS_A_THREAD = 8
# GNU's, LLVM's and Intel's OpenMP all have this entry. A torch without OpenMP leaves the kernels on one thread.
_START_TEAM = ctypes.cast(getattr(ctypes.CDLL(None), "GOMP_parallel", 0), ctypes.c_void_p).value or 0
_START, _THREADS, _PARTS, _TAKEN, _FAILED = range(5)  # The fields of a team. `_TAKEN` is -1 until it starts.
_INT32, _INT64, _POINTER = ir.IntType(32), ir.IntType(64), ir.IntType(8).as_pointer()
_WORKER = ir.FunctionType(ir.VoidType(), [_POINTER])


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _as_array(tensor: torch.Tensor) -> np.ndarray:
    """NumPy has no bfloat16, so a kernel gets its bits."""
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def parallel_kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile `function(team, ...)`, which starts with `take_part(team)` and then does that part alone.

    The result is called with a rough count of operations in place of `team`, and with tensors or arrays.
    """
    compiled = kernel(function)

    @wraps(function)
    def run(work: int, *arguments: Any) -> None:
        threads = parts = max(1, min(torch.get_num_threads(), work // _WORK_WORTH_A_THREAD)) if _START_TEAM else 1
        if threads > 1:
            keep_torch_serial_in_children()
            parts *= max(1, min(work // (threads * _WORK_WORTH_A_PART), _MOST_PARTS_A_THREAD))
        team = np.array([_START_TEAM, threads, parts, -1, 0], np.int64)
        compiled(team, *[_as_array(each) if isinstance(each, torch.Tensor) else each for each in arguments])
        if team[_FAILED]:
            raise MemoryError(f"{function.__name__} could not allocate its scratch space")

    return run


@intrinsic
def take_part(_: Any, team: Any) -> Any:
    """(a part, the number of parts). It must stand in the kernel itself.

    The first call starts the threads, which call the kernel again, with the same arguments, once for each part. When
    they are done it gives the empty part after the last.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        fields = context.make_array(team)(context, builder, args[0]).data
        start, threads, parts, taken = (builder.gep(fields, [_INT64(k)]) for k in (_START, _THREADS, _PARTS, _TAKEN))
        with builder.if_then(builder.icmp_signed("<", builder.load_atomic(taken, "monotonic", 8), _INT64(0))):
            builder.store(_INT64(0), taken)
            values = [fields, *builder.function.args]
            with builder.goto_entry_block():
                frame = builder.alloca(ir.LiteralStructType([value.type for value in values]))
            for place, value in enumerate(values):
                builder.store(value, builder.gep(frame, [_INT32(0), _INT32(place)]))
            worker, data = _worker(builder.function, frame.type), builder.bitcast(frame, _POINTER)
            count = builder.trunc(builder.load(threads), _INT32)
            with builder.if_else(builder.icmp_signed(">", count, _INT32(1))) as (several, one):
                with several:
                    kind = ir.FunctionType(ir.VoidType(), [worker.type, _POINTER, _INT32, _INT32])
                    builder.call(
                        builder.inttoptr(builder.load(start), kind.as_pointer()), [worker, data, count, _INT32(0)]
                    )
                with one:
                    builder.call(worker, [data])
        part, count = builder.atomic_rmw("add", taken, _INT64(1), "monotonic"), builder.load(parts)
        part = builder.select(builder.icmp_signed("<", part, count), part, count)
        return context.make_tuple(builder, signature.return_type, [part, count])

    return types.UniTuple(types.int64, 2)(team), generate


def _worker(function: ir.Function, frame_type: ir.Type) -> ir.Function:
    """What each thread runs: `function` on the frame's arguments, while parts are left."""
    function.attributes.add("noinline")
    worker = ir.Function(function.module, _WORKER, f"{function.name}.worker")
    worker.linkage = "internal"
    entry, again, done = (worker.append_basic_block() for _ in range(3))
    builder = ir.IRBuilder(entry)
    frame = builder.bitcast(worker.args[0], frame_type)
    places = range(len(function.args) + 1)
    fields, *arguments = (builder.load(builder.gep(frame, [_INT32(0), _INT32(place)])) for place in places)
    parts, taken, failed = (builder.gep(fields, [_INT64(field)]) for field in (_PARTS, _TAKEN, _FAILED))
    builder.branch(again)
    builder.position_at_end(again)
    raised = builder.icmp_signed(">", status := builder.call(function, arguments), status.type(0))
    builder.atomic_rmw("or", failed, builder.zext(raised, _INT64), "monotonic")
    builder.cbranch(
        builder.icmp_signed("<", builder.load_atomic(taken, "monotonic", 8), builder.load(parts)), again, done
    )
    builder.position_at_end(done)
    builder.ret_void()
    return worker


@helper
def share_of(part: tuple[int, int], count: int) -> tuple[int, int]:
    """The part's (start, stop) among `count` equal items."""
    return count * part[0] // part[1], count * (part[0] + (part[0] < part[1])) // part[1]


@helper
def rows_of(part: tuple[int, int], indptr: np.ndarray) -> tuple[int, int]:
    """The part's (start, stop) when rows are cut into parts of equal entries plus rows."""
    start, stop = share_of(part, indptr[len(indptr) - 1] + len(indptr) - 1)
    return _first_row(indptr, start), _first_row(indptr, stop)


@helper
def _first_row(indptr: np.ndarray, goal: int) -> int:
    low, high = 0, len(indptr) - 1
    while low < high:
        middle = (low + high) >> 1
        if indptr[middle] + middle < goal:
            low = middle + 1
        else:
            high = middle
    return low
