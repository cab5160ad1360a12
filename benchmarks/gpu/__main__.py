"""Run nothing else meanwhile. Needs neither Ray nor ogb. Set JAT_DATA for ogbn-arxiv's real graph."""

import argparse
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from importlib.util import find_spec

import torch

from benchmarks.gpu import graphs, rows
from benchmarks.gpu.networks import DEEP, PAPER
from benchmarks.markdown import line, table
from benchmarks.measuring import machine
from jat.kernels.backends import in_one_line

_SHARE_FOR_TESTS = 0.4


class OutOfTime(BaseException):
    """It is no `Exception`, which the code that is measured might take for a fault of its own and work around."""


@contextmanager
def stopping_at(deadline: float) -> Iterator[None]:
    def stop(*_: object) -> None:
        raise OutOfTime

    if deadline <= time.monotonic():
        stop()
    before = signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, max(deadline - time.monotonic(), 1e-3))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def run_tests(seconds: float) -> rows.Rows:
    """Most of their time goes into compiling kernels, so several processes share the card."""
    processes = ["--numprocesses", "6"] if find_spec("xdist") else []
    command = [sys.executable, "-m", "pytest", "tests/jat", "-m", "gpu", "-q", f"--session-timeout={seconds}"]
    started = time.monotonic()
    subprocess.run([*command, *processes], cwd=rows.ROOT, stdout=sys.stderr, check=True)
    yield rows.Row("The tests", f"passed in {time.monotonic() - started:.0f} s")


def print_rows(name: str, measure: Callable[[], rows.Rows], deadline: float) -> bool:
    """Returns whether the measurement came to its end. One that does not costs no other its rows."""
    try:
        with stopping_at(deadline):
            for row in measure():
                print(line(row), flush=True)
        return True
    except OutOfTime:
        outcome = "out of time"
    except Exception as error:
        traceback.print_exc()
        outcome = f"failed: {in_one_line(error)}"
    print(line(rows.Row(name, outcome)), flush=True)
    return False


def main(words: Sequence[str] | None = None) -> int:
    arxiv = cache(lambda: graphs.arxiv(arguments.nodes))
    # The rows with a target come first, and the peers that take minutes to compile last.
    measurements: dict[str, Callable[[], rows.Rows]] = {
        "tests": lambda: run_tests(_SHARE_FOR_TESTS * seconds),
        "paper": lambda: rows.epoch_beside_peer(PAPER, arxiv(), device),
        "deep": lambda: rows.epoch_beside_peer(DEEP, arxiv(), device),
        "inference": lambda: rows.inference(arxiv(), device),
        "products": lambda: rows.placements(graphs.products(arguments.nodes), device),
        "run": lambda: rows.whole_run(arxiv(), device),
        "paper-compiled": lambda: rows.epoch_beside_peer(PAPER, arxiv(), device, compiled=True),
        "deep-compiled": lambda: rows.epoch_beside_peer(DEEP, arxiv(), device, compiled=True),
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=measurements, default=list(measurements))
    parser.add_argument("--minutes", type=float, default=9.5, help="what is not done by then is left out")
    parser.add_argument("--nodes", type=int, help="generate graphs of this size instead")
    parser.add_argument("--device", default="cuda:0", help="cpu only checks that the benchmark runs")
    arguments = parser.parse_args(words)
    seconds = 60 * arguments.minutes
    show = partial(print_rows, deadline=time.monotonic() + seconds)
    device = torch.device(arguments.device)
    if device.type == "cuda" and not torch.cuda.is_available():
        sys.exit("torch finds no GPU, so there is nothing to measure.")

    card = torch.cuda.get_device_name(device) if device.type == "cuda" else "No GPU"
    print(f"{card}; {machine('torch', 'torch-geometric', *['triton'] * (device.type == 'cuda'))}")
    print("On ogbn-arxiv's graph\n" if graphs.arxiv_folder() and not arguments.nodes else "On a generated graph\n")
    print(table(rows.HEADER, []), flush=True)
    finished = [show(name, measurements[name]) for name in arguments.rows]
    return 0 if all(finished) else 1


if __name__ == "__main__":
    sys.exit(main())
