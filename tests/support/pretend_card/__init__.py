"""A pretend card, on which the code for GPUs runs without one.

Its tensors lie in the host's memory, but say that they are on cuda:0, and refuse what a card's tensors refuse. Its
memory can run out. Its CUDA graphs are really recorded and replayed, and Triton's kernels run in the interpreter.
Of jat itself, only the padding of a step is changed.

It shows no race between threads or streams, no rounding of TF32, bfloat16 or atomics, and nothing about speed.
"""

import os
from contextlib import contextmanager

import pytest

os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this when a kernel is defined.


@contextmanager
def pretend_card(capacity=2**34):
    """Yields the `Card`, which has so many bytes of memory."""
    from tests.support.pretend_card import collectives, cuda_module, operations, tensors
    from tests.support.pretend_card.card import Card

    card = Card(capacity)
    with pytest.MonkeyPatch.context() as patch:
        for part in (tensors, operations, cuda_module, collectives):
            part.install(card, patch)
        patch.setattr("jat.runtime.room._MULTIPLE", 8)  # A spare row takes the interpreter as long as a real one.
        with operations.Rules(card):
            yield card
