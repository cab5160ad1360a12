"""What a tensor says about its device, and the calls that name a device, which a CPU build of torch would refuse."""

import torch

from tests.support.pretend_card.card import CardError, is_pinned

_PLAIN = torch._C.TensorBase
_MADE_ON_THE_CARD = "zeros ones empty full arange eye linspace rand randn randint zeros_like ones_like empty_like"


def install(card, patch):
    def to(tensor, *arguments, copy=False, **options):
        if card.thread.is_direct:
            return _PLAIN.to(tensor, *arguments, copy=copy, **options)
        if arguments and isinstance(like := arguments[0], torch.Tensor):
            arguments = like.device, like.dtype
        device, dtype, does_not_block, _ = torch._C._nn._parse_to(*arguments, **options)
        if device is None or (device.type == "cuda") == card.holds(tensor):
            return _PLAIN.to(tensor, dtype or tensor.dtype, copy=copy)
        if card.thread.recording or not (does_not_block and is_pinned(tensor)):
            card.wait("A copy between the host and the card")
        with card.direct():
            copied = _PLAIN.to(tensor, dtype or tensor.dtype, copy=True)
        card.counts["bytes in" if device.type == "cuda" else "bytes out"] += copied.nbytes
        return card.take(copied) if device.type == "cuda" else copied

    def numpy(tensor, force=False):
        if card.holds(tensor) and not force:
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        return _PLAIN.numpy(tensor.cpu(), force=force)

    def pin_memory(tensor):
        if card.holds(tensor):
            raise CardError("cannot pin a tensor that is on the card")
        pinned = tensor.clone()
        pinned.untyped_storage().is_page_locked = True
        return pinned

    def record_stream(tensor, stream):
        if not card.holds(tensor):
            raise CardError("record_stream needs a tensor that is on the card")

    def new_tensor(tensor, data, dtype=None):
        return torch.tensor(data, dtype=dtype or tensor.dtype, device=tensor.device)

    methods = {
        "device": property(lambda tensor: card.device if card.holds(tensor) else _PLAIN.device.__get__(tensor)),
        "is_cuda": property(card.holds),
        "is_cpu": property(lambda tensor: not card.holds(tensor)),
        "cpu": lambda tensor: to(tensor, "cpu"),
        "cuda": lambda tensor: to(tensor, card.device),
        "tolist": lambda tensor: _PLAIN.tolist(tensor.cpu()),
    }
    methods |= {method.__name__: method for method in (to, numpy, pin_memory, record_stream, new_tensor)}
    for name, method in methods.items():
        patch.setattr(torch.Tensor, name, method, raising=False)
    for name in _MADE_ON_THE_CARD.split():
        patch.setattr(torch, name, _made_anywhere(card, getattr(torch, name)))
    for name in ("tensor", "as_tensor"):
        patch.setattr(torch, name, _copied_there(getattr(torch, name)))


def _is_card(device):
    return device is not None and torch.device(device).type == "cuda"


def _made_anywhere(card, make):
    def made(*arguments, device=None, **options):
        if device is None:
            return make(*arguments, **options)
        if not _is_card(device):
            with card.direct():
                return make(*arguments, device=device, **options)
        return card.take(make(*arguments, **options))

    return made


def _copied_there(make):
    def made(*arguments, device=None, **options):
        if _is_card(device):
            return make(*arguments, **options).to(device)
        return make(*arguments, device=device, **options)

    return made
