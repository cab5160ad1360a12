"""NCCL for pretend cards: gloo, with NCCL's demands."""

import os

import torch.distributed as dist

from tests.support.pretend_card.card import CardError


def install(card, patch):
    join = dist.init_process_group

    def only_on_the_card(collective):
        def exchange(tensor, *arguments, **options):
            if not card.holds(tensor):
                raise CardError("No backend type associated with device type cpu")
            if not tensor.is_contiguous():
                raise CardError("Tensors must be contiguous")
            card.wait("An exchange")
            with card.direct():
                return collective(tensor, *arguments, **options)

        return exchange

    def init_process_group(backend, *arguments, **options):
        if backend == "nccl":
            # NCCL passes loopback over unless it is named, and gloo shows where it would then listen.
            if os.environ.get("NCCL_SOCKET_IFNAME") != os.environ.get("GLOO_SOCKET_IFNAME"):
                raise CardError("NCCL would listen on the outside interface")
            for name in ("all_reduce", "broadcast"):
                patch.setattr(dist, name, only_on_the_card(getattr(dist, name)))
        with card.direct():
            join("gloo", *arguments, **options)

    patch.setattr(dist, "init_process_group", init_process_group)
