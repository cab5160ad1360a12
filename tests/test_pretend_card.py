"""The pretend card refuses what a real one would. tests/pipeline/stages/test_on_a_card.py plants faults in jat too."""

import pytest
import torch

from jat.runtime.recording import Recorder

GPU = torch.device("cuda", 0)


def recorded(work):
    return Recorder(GPU).record(work, lambda: None)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda x: x.numpy(), "can't convert cuda:0"),
        (lambda x: (x + 1)[1:].__array__(), "can't convert cuda:0"),
        (lambda x: x + torch.ones(3), "same device"),
        (lambda x: torch.ones(3)[x.long()], "same device"),
        (lambda x: x.pin_memory(), "cannot pin"),
        (lambda x: recorded(lambda: x.sum().item()), "waits for the card"),
        (lambda x: recorded(lambda: x[x > 0]), "waits for the card"),
        (lambda x: recorded(lambda: x.cpu()), "waits for the card"),
        (lambda x: recorded(lambda: torch.tensor([1], device=GPU)), "waits for the card"),
    ],
)
def test_it_refuses(fault, words, card):
    with pytest.raises((RuntimeError, TypeError), match=words):
        fault(torch.ones(3, device=GPU))


def test_a_recording_runs_nothing_and_a_replay_has_its_numbers_frozen(card):
    total, factors = torch.ones(2, device=GPU), [2]
    replay = recorded(lambda: total.copy_((total * factors[0]).flip(0) + 1))
    assert total.tolist() == [1, 1]
    factors[0] = 100
    replay()
    replay()
    assert total.tolist() == [7, 7]


def test_a_replay_does_not_keep_its_inputs_alive(card):
    total, inputs = torch.ones(2, device=GPU), [torch.ones(2, device=GPU)]
    replay = recorded(lambda: total.add_(inputs[0]))
    inputs.clear()
    with pytest.raises(RuntimeError, match="has been freed"):
        replay()


def test_its_memory_runs_out_and_torchs_cache_counts_as_used(card):
    card.capacity = 1000
    torch.zeros(200, device=GPU)
    assert torch.cuda.mem_get_info() == (200, 1000)
    held = torch.zeros(240, device=GPU)
    with pytest.raises(torch.OutOfMemoryError):
        held + 1


def test_gradients_stay_where_their_loss_is(card):
    for device in (GPU, torch.device("cpu")):
        used, unused = (torch.ones(2, device=device, requires_grad=True) for _ in range(2))
        gradients = torch.autograd.grad(used[:1].sum(), [used, unused], materialize_grads=True)
        assert [gradient.device for gradient in gradients] == [device, device]
