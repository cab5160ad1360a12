"""The rules for each of torch's operations and Triton's launches."""

import ctypes
import threading

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from triton.runtime.interpreter import InterpretedFunction

from tests.support.pretend_card.card import CardError, is_pinned

# The host needs their result, or the size of it.
_WAITING = {"_local_scalar_dense", "is_nonzero", "equal", "nonzero", "masked_select", "bincount", "_unique2"}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


class Rules(TorchDispatchMode):
    def __init__(self, card):
        super().__init__()
        self.card = card

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        card, options = self.card, options or {}
        inputs = tensors_in(arguments, options)
        # Autograd makes its zeros from a device that it read in C++, where every tensor is on the CPU.
        is_on_card = any(map(card.holds, inputs)) if inputs else card.thread.is_in_backward
        if is_on_card:
            self._check(operation, arguments, options, inputs)
        if card.thread.recording and (is_on_card or not inputs):
            result = card.thread.recording.add(operation, arguments, options)
        else:
            result = operation(*arguments, **options)
        if is_on_card:
            for tensor in tensors_in(result):
                if not any(tensor is given for given in inputs):
                    card.take(tensor)
        return result

    def _check(self, operation, arguments, options, inputs):
        card, name = self.card, operation.overloadpacket.__name__
        has_mask = name in _INDEXING and any(index.dtype == torch.bool for index in tensors_in(arguments[1]))
        lacks_size = operation is torch.ops.aten.repeat_interleave.Tensor and options.get("output_size") is None
        if name in _WAITING or has_mask or lacks_size:
            card.wait(name)
        if name == "copy_":
            self._check_copy(*arguments)
            return
        # A tensor of no dimensions may stay on the host, where it counts as a number.
        on_host = [tensor for tensor in inputs if tensor.ndim and not card.holds(tensor)]
        if name in _INDEXING and card.holds(arguments[0]):
            indices = tensors_in(arguments[1])
            if not all(map(card.holds, indices)):
                card.wait("An index from the host")
            on_host = [tensor for tensor in on_host if not any(tensor is index for index in indices)]
        if on_host:
            raise CardError(f"Expected all tensors to be on the same device, but {name} got cuda:0 and cpu")

    def _check_copy(self, target, source, does_not_block=False):
        card = self.card
        if card.holds(target) != card.holds(source):
            card.counts["bytes in" if card.holds(target) else "bytes out"] += source.nbytes
            if card.thread.recording or not (does_not_block and is_pinned(source)):
                card.wait("A copy between the host and the card")


def _borrowed(tensor):
    """The same memory, but not its ownership: the interpreter holds what it is given until the next collection."""
    if not tensor.numel():
        return torch.empty_like(tensor)
    memory = (ctypes.c_byte * tensor.nbytes).from_address(tensor.data_ptr())
    return torch.frombuffer(memory, dtype=tensor.dtype).view(tensor.shape)


def install(card, patch):
    interpret = InterpretedFunction.run
    start_thread = threading.Thread.start

    def launch(kernel, *arguments, **options):
        for name, value in zip(kernel.arg_names, arguments, strict=False):
            if isinstance(value, torch.Tensor) and value.numel():
                if not card.holds(value) and not is_pinned(value):
                    raise CardError(f"{kernel.__name__} cannot read {name}, which is in the host's pageable memory")
                if not value.is_contiguous():
                    raise CardError(f"{kernel.__name__} would misread {name}, which is strided")

        def run(*arguments, **options):
            card.counts[kernel.__name__] += 1
            interpret(kernel, *tree_map_only(torch.Tensor, _borrowed, arguments), **options)

        with card.direct():
            if card.thread.recording:
                card.thread.recording.add(run, arguments, options)
            else:
                run(*arguments, **options)

    def start_under_the_rules(thread):
        run = thread.run

        def run_under_the_rules():
            del thread.run  # It would keep the thread, and all that it was given, in a cycle.
            with Rules(card):
                run()

        thread.run = run_under_the_rules
        start_thread(thread)

    def noting_the_device(differentiate):
        def noted(outputs, *arguments, **options):
            before = card.thread.is_in_backward
            card.thread.is_in_backward = any(map(card.holds, tensors_in(outputs)))
            try:
                return differentiate(outputs, *arguments, **options)
            finally:
                card.thread.is_in_backward = before

        return noted

    patch.setattr(InterpretedFunction, "run", launch)
    patch.setattr(threading.Thread, "start", start_under_the_rules)
    for name in ("backward", "grad"):
        patch.setattr(torch.autograd, name, noting_the_device(getattr(torch.autograd, name)))
