"""Each measurement, as rows of the table."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.gpu import peers
from benchmarks.gpu.graphs import Workload
from benchmarks.gpu.meters import busy_share, peak_bytes, seconds
from benchmarks.gpu.networks import DEEP, PAPER, Pair
from benchmarks.measuring import median_and_range
from jat.inference.evaluation import Evaluation
from jat.training.trainer import Trainer

HEADER = ["Work", "Time", "Over ours", "GPU busy", "A step's memory", "Target"]
ROOT = Path(__file__).parents[2]
_STAGES = ("graph", "coefficients", "model", "predictions")
_SECONDS_FOR_INFERENCE = 0.03
_SECONDS_FOR_PRODUCTS = 1.0
_SECONDS_FOR_A_RUN = 30.0


class Row(NamedTuple):
    work: str
    time: str
    ratio: str = ""
    busy: str = ""
    memory: str = ""
    target: str = ""


Rows = Iterator[Row]


class Epochs(NamedTuple):
    """What one side's epochs took."""

    seconds: list[float]
    loss: float
    busy: float
    step_bytes: float

    def row(self, title: str, target: str = "", ours: "Epochs | None" = None) -> Row:
        ratio = f"{self.slower_than(ours):.1f}x" if ours else ""
        memory = f"{self.step_bytes / 1e6:.0f} MB"
        return Row(title, median_and_range(self.seconds), ratio, f"{self.busy:.0%}", memory, target)

    def slower_than(self, other: "Epochs") -> float:
        return median(self.seconds) / median(other.seconds)


def _verdict(target: str, is_met: bool) -> str:
    return f"{target}: {'met' if is_met else 'missed'}"


def _within(most: float | None, times: list[float]) -> str:
    return "" if most is None else _verdict(f"{most:g} s", median(times) <= most)


def _our_epochs(trainer: Trainer) -> Epochs:
    numbers = count(1)
    times, loss = seconds(lambda: trainer.train_epoch(next(numbers)), trainer.device)
    epoch = partial(trainer.train_epoch, 1)
    # A replay allocates nothing: its memory is what the recording took.
    memory = peak_bytes(getattr(trainer.steps, "record", epoch), trainer.device)
    return Epochs(times, loss, busy_share(epoch, trainer.device), memory)


def _peers_epochs(pair: Pair, trainer: Trainer, compiled: bool) -> Epochs:
    module, peer = pair.checked_peer(trainer)
    optimizer = torch.optim.Adam(module.parameters(), pair.hyper.lr, fused=True)
    network = torch.compile(peer, dynamic=True) if compiled else peer
    epoch = partial(peers.epoch, network, optimizer, trainer, reads_c=pair.has_channels_and_labels)
    numbers = count(1)
    times, loss = seconds(lambda: epoch(next(numbers)), trainer.device)
    once = partial(epoch, 1)
    return Epochs(times, loss, busy_share(once, trainer.device), peak_bytes(once, trainer.device))


def epoch_beside_peer(pair: Pair, work: Workload, device: torch.device, compiled: bool = False) -> Rows:
    trainer = pair.trainer(work, device)
    if trainer.why_eager:
        raise RuntimeError(f"Steps run eagerly, because {trainer.why_eager}")
    ours = _our_epochs(trainer)
    yield ours.row(f"{pair.title} epoch", _within(pair.most_seconds, ours.seconds))
    theirs = _peers_epochs(pair, trainer, compiled)
    np.testing.assert_allclose(theirs.loss, ours.loss, rtol=0.25, err_msg="The peer did not learn as we did")
    verdicts = [_verdict(f"{pair.least_lead:g}x", theirs.slower_than(ours) >= pair.least_lead)]
    if pair.most_memory:
        is_lean = ours.step_bytes <= pair.most_memory * theirs.step_bytes
        verdicts.append(_verdict(f"ours in {pair.most_memory:.0%} of its memory", is_lean))
    yield theirs.row(f"... in {pair.peer_title}{', compiled' if compiled else ''}", "; ".join(verdicts), ours)


def inference(work: Workload, device: torch.device) -> Rows:
    for pair in (PAPER, DEEP):
        trainer = pair.trainer(work, device)
        nodes = np.arange(len(work.labels))
        times, _ = seconds(Evaluation(trainer.objective.network, trainer.batches.loader, nodes, device).logits, device)
        title = f"{pair.title} exact inference of all nodes"
        yield Row(title, median_and_range(times), target=_within(_SECONDS_FOR_INFERENCE, times))
        yield Row("... and its validation", median_and_range(seconds(trainer.validate, device)[0]))


def placements(work: Workload, device: torch.device) -> Rows:
    on_card = _our_epochs(trainer := PAPER.trainer(work, device, placement="device"))
    title = f"The paper's epoch at {work.title}, {trainer.steps.name}"
    yield on_card.row(title, _within(_SECONDS_FOR_PRODUCTS, on_card.seconds))
    split = _our_epochs(trainer := PAPER.trainer(work, device, placement="split"))
    yield split.row(f"... features on the host, {trainer.steps.name}", ours=on_card)


def whole_run(work: Workload, device: torch.device) -> Rows:
    """From the start of the process to its end, after a run of one epoch has compiled the kernels."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (ROOT, ROOT / "pipeline", *sys.path)))}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "jat_pipeline", "run", *work.write(Path(folder)), "--json", "--quiet"]
        command += ["--cluster.device", device.type]
        subprocess.check_output([*command, "--out", f"{folder}/cold", "--train.epochs", "1"], env=environment)
        started = time.perf_counter()
        summary = json.loads(subprocess.check_output([*command, "--out", f"{folder}/warm"], env=environment))
        taken = time.perf_counter() - started
    stages = ", ".join(f"{stage} {summary[stage]['seconds']:.1f}" for stage in _STAGES)
    yield Row("The default `jat run`", f"{taken:.1f} s ({stages})", target=_within(_SECONDS_FOR_A_RUN, [taken]))
