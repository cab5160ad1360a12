"""Two real processes, each with a pretend card, which exchange only what NCCL would take."""

import json
import os
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import torch

from jat.training.ranks import Ranks
from tests.support.processes import ROOT, finish, start
from tests.support.training import make_trainer

OPTIONS = {"model": {"backend": "reference"}, "train": 6, "epochs": 4, "patience": 1, "lr": 1e-6}


def train_to_the_end(ranks):
    """The second rank finds each epoch a rounding error better than the last, and the first finds it worse."""
    trainer = make_trainer(where={"ranks": ranks, "device": torch.device("cuda", 0), "placement": "host"}, **OPTIONS)
    validate, losses = trainer.validate, []

    def nearly_tied():
        losses.append(validate()[0]["loss"])
        error = 1e-9 * len(losses) * (1 if ranks.rank == 0 else -1)
        return {"accuracy": 0.5, "loss": 1 + error}, None

    trainer.validate = nearly_tied
    while not trainer.finished:
        trainer.run_epoch()
    return {"losses": losses, "best": trainer.history.best_epoch, "chunks": max(map(len, trainer.validation.chunks))}


@pytest.mark.gpu
def test_they_share_rows_that_lie_on_the_host_and_stop_together_on_a_near_tie(card, tmp_path):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    command = sys.executable, "-m", "tests.jat.training.test_ranks_on_cards", tmp_path
    for worker in [start(*command, rank, cwd=ROOT, env=environment) for rank in (0, 1)]:
        finish(worker)
    first, second = (json.loads((tmp_path / rank).read_text()) for rank in "01")
    assert first == second and (first["best"], len(first["losses"])) == (1, 2) and first["chunks"] > 2
    assert first["losses"][0] == pytest.approx(make_trainer(**OPTIONS).run_epoch().valid["loss"], rel=1e-4)


if __name__ == "__main__":
    from tests.support.pretend_card import pretend_card

    folder, rank = sys.argv[1:]
    with pretend_card(), pytest.MonkeyPatch.context() as patch:
        patch.setattr("jat.inference.layerwise.FLOATS_A_CHUNK", 100)
        patch.setattr("jat.kernels.backends.triton_fault", lambda device: None)  # Their trial takes long.
        torch.distributed.init_process_group("nccl", f"file://{folder}/store", timedelta(minutes=2), 2, int(rank))
        Path(folder, rank).write_text(json.dumps(train_to_the_end(Ranks(int(rank), 2))))
    torch.distributed.barrier()
    os._exit(0)  # Python's own shutdown races with gloo's threads.
