"""Each measurement, as rows of the table."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import torch

from benchmarks.gpu import peers
from benchmarks.gpu.graphs import Workload, arxiv_folder
from benchmarks.gpu.meters import busy_share, peak_bytes, seconds
from benchmarks.gpu.networks import PAPER, Pair
from benchmarks.measuring import median_and_range
from jat.inference.evaluation import Evaluation
from jat.training.trainer import Trainer

HEADER = ["Work", "Time", "Over ours", "GPU busy", "A step's memory"]
Rows = Iterator[list[str]]
_ROOT = Path(__file__).parents[2]


def _epochs(trainer: Trainer) -> tuple[list[float], float]:
    numbers = count(1)
    return seconds(lambda: trainer.train_epoch(next(numbers)), trainer.device)


def _row(title: str, times: list[float], ours: list[float], busy: float, nbytes: float) -> list[str]:
    ratio = "" if times is ours else f"{statistics.median(times) / statistics.median(ours):.1f}x"
    return [title, median_and_range(times), ratio, f"{busy:.0%}", f"{nbytes / 1e6:.0f} MB"]


def _our_row(title: str, trainer: Trainer, times: list[float], ours: list[float]) -> list[str]:
    # A replay allocates nothing: its memory is what the recording took.
    epoch = partial(trainer.train_epoch, 1)
    memory = peak_bytes(getattr(trainer.steps, "record", epoch), trainer.device)
    return _row(f"{title}, {trainer.steps.name}", times, ours, busy_share(epoch, trainer.device), memory)


def epoch_beside_peers(pair: Pair, work: Workload, device: torch.device) -> Rows:
    trainer = pair.trainer(work, device)
    ours, our_loss = _epochs(trainer)
    yield _our_row(f"{pair.title} epoch", trainer, ours, ours)
    for compiled in (False, True):
        module, peer = pair.checked_peer(trainer)
        optimizer, numbers = torch.optim.Adam(module.parameters(), pair.hyper.lr, fused=True), count(1)
        network = torch.compile(peer, dynamic=True) if compiled else peer
        epoch = partial(peers.epoch, network, optimizer, trainer, reads_c=pair.has_channels_and_labels)
        times, loss = seconds(lambda: epoch(next(numbers)), device)  # noqa: B023
        np.testing.assert_allclose(loss, our_loss, rtol=0.25, err_msg="The peer did not learn as we did")
        title, once = f"... in {pair.peer_title}{', compiled' * compiled}", partial(epoch, 1)
        yield _row(title, times, ours, busy_share(once, device), peak_bytes(once, device))


def inference(work: Workload, device: torch.device) -> Rows:
    trainer = PAPER.trainer(work, device)
    everything = Evaluation(trainer.objective.network, trainer.batches.loader, np.arange(len(work.labels)), device)
    for title, call in (("Exact inference of all nodes", everything.logits), ("Validation", trainer.validate)):
        yield [title, median_and_range(seconds(call, device)[0]), "", "", ""]


def placements(work: Workload, device: torch.device) -> Rows:
    on_card: list[float] = []
    for placement, title in (("device", f"The paper's epoch at {work.title}"), ("split", "... features on the host")):
        trainer = PAPER.trainer(work, device, placement=placement)
        times, _ = _epochs(trainer)
        on_card = on_card or times
        yield _our_row(title, trainer, times, on_card)


def whole_runs(device: torch.device) -> Rows:
    """From the start of the process to its end, after a run of one epoch has compiled the kernels."""
    if (source := arxiv_folder()) is None:
        yield ["`jat run`", "needs JAT_DATA", "", "", ""]
        return
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (_ROOT, _ROOT / "pipeline", *sys.path)))}
    for preset in ("default", "paper"):
        for epochs in (1, 100):
            with tempfile.TemporaryDirectory() as out:
                words = f"--preset {preset} --train.epochs {epochs} --train.patience 0 --cluster.device {device.type}"
                words += " --predict.baselines false"  # They run on the CPU.
                command = [sys.executable, "-m", "jat_pipeline", "run", str(source), "--out", out, *words.split()]
                started = time.perf_counter()
                summary = json.loads(subprocess.check_output([*command, "--json", "--quiet"], env=environment))
                taken = time.perf_counter() - started
        stages = ", ".join(f"{stage} {summary[stage]['seconds']:.1f}" for stage in summary if stage != "metrics")
        yield [f"`jat run --preset {preset}`, 100 epochs", f"{taken:.1f} s ({stages})", "", "", ""]
