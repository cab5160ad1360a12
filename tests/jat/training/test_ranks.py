"""Two real processes against one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from jat.inference import layerwise as inference
from jat.nn.attention import MODES
from jat.training.ranks import Ranks
from tests.support.training import make_trainer, with_labels

CASES = {mode: {"model": {"attention": mode}, "batch_size": 25} for mode in MODES} | {
    "nine-nodes-batch-four": {"train": 9, "batch_size": 4},
    "one-node-each": {"train": 1, "valid": 1},
    "class-weights": {"weights": (0.2, 1.0, 7.0), "batch_size": 25},
    "sampling-and-dropout": {"model": {"dropout": 0.4, "attention_dropout": 0.3}, "batch_size": 25, "fanouts": (3, 2)},
    "consistency": {
        "model": {"hops": 3, "node_dropout": 0.5},
        "consistency": 1.0,
        "consistency_threshold": 0.4,
        "batch_size": 25,
    },
    "deep": {"model": {"blocks": 2, "dropout": 0.3}, "inputs": with_labels(), "batch_size": 25, "fanouts": (3, 2)},
    "joint-edges": {"learned": "edges", "batch_size": 25},
    "joint-factors": {"learned": "factors", "batch_size": 25},
}


def outcome(case, ranks, device="cpu"):
    """Every step's gradients, the epoch's loss, and the validation scores."""
    trainer, steps = make_trainer(lr=1e-6, where={"ranks": ranks, "device": torch.device(device)}, **CASES[case]), []
    epoch = trainer.run_epoch(
        lambda _: steps.append(torch.cat([p.grad.flatten() for p in trainer.objective.parameters()]).cpu())
    )
    is_recorded = device != "cpu" and not case.startswith(("joint", "consistency"))
    assert trainer.steps.name == ("cuda-graph" if is_recorded else "eager"), trainer.why_eager
    return torch.cat([*steps, torch.tensor([epoch.loss, epoch.valid["loss"], epoch.valid["accuracy"]])])


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def two_ranks(tmp_path_factory, request):
    """On a GPU the two share one card, which gloo allows and NCCL does not."""
    if request.param != "cpu" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    folder = tmp_path_factory.mktemp("ranks")
    environment = os.environ | {
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "OMP_NUM_THREADS": "1",
    }
    command = [sys.executable, "-m", "tests.jat.training.test_ranks", str(folder), request.param]
    workers = [subprocess.Popen([*command, rank], cwd=Path(__file__).parents[3], env=environment) for rank in "01"]
    try:
        assert [worker.wait(300) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    tolerance = {"rtol": 1e-4, "atol": 1e-5} if request.param == "cpu" else {"rtol": 5e-3, "atol": 2e-3}  # TF32.
    return *(load_file(folder / rank) for rank in "01"), tolerance


@pytest.mark.parametrize("case", CASES)
def test_two_ranks_give_one_ranks_gradients_and_scores(case, two_ranks):
    first, second, tolerance = two_ranks
    assert torch.equal(first[case][:-2], second[case][:-2]) and torch.allclose(first[case], second[case], 1e-6)
    torch.testing.assert_close(first[case], outcome(case, Ranks()), **tolerance)


if __name__ == "__main__":
    place, where, number = sys.argv[1:]
    inference.FLOATS_A_CHUNK = 2000  # So that validation has chunks to share.
    torch.distributed.init_process_group("gloo", f"file://{place}/store", world_size=2, rank=int(number))
    save_file({case: outcome(case, Ranks(int(number), 2), where) for case in CASES}, f"{place}/{number}")
    torch.distributed.barrier()
    os._exit(0)  # Python's own shutdown races with gloo's threads, and now and then aborts.
