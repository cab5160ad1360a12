"""Run nothing else meanwhile. Needs neither Ray nor ogb. Set JAT_DATA for ogbn-arxiv's real graph."""

import argparse
import sys
from collections.abc import Callable, Sequence
from functools import cache

import torch

from benchmarks.gpu import graphs, rows
from benchmarks.gpu.networks import DEEP, PAPER
from benchmarks.markdown import table
from benchmarks.measuring import machine


def main(words: Sequence[str] | None = None) -> None:
    arxiv = cache(lambda: graphs.arxiv(arguments.nodes))
    measurements: dict[str, Callable[[], rows.Rows]] = {
        "paper": lambda: rows.epoch_beside_peers(PAPER, arxiv(), device),
        "deep": lambda: rows.epoch_beside_peers(DEEP, arxiv(), device),
        "inference": lambda: rows.inference(arxiv(), device),
        "products": lambda: rows.placements(graphs.products(arguments.nodes), device),
        "run": lambda: rows.whole_runs(device),
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=measurements, default=list(measurements))
    parser.add_argument("--nodes", type=int, help="generate graphs of this size instead")
    parser.add_argument("--device", default="cuda:0", help="cpu only checks that the benchmark runs")
    arguments = parser.parse_args(words)
    device = torch.device(arguments.device)
    if device.type == "cuda" and not torch.cuda.is_available():
        sys.exit("torch finds no GPU, so there is nothing to measure.")

    lines = []
    for name in arguments.rows:
        for line in measurements[name]():
            print(*line, sep=" | ", file=sys.stderr)
            lines.append(line)
    card = torch.cuda.get_device_name(device) if device.type == "cuda" else "No GPU"
    print(f"{card}; {machine('torch', 'torch-geometric', *['triton'] * (device.type == 'cuda'))}")
    print(f"On {arxiv().title}\n" if arxiv.cache_info().currsize else "")
    print(table(rows.HEADER, lines))


if __name__ == "__main__":
    main()
