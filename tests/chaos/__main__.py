"""Kill drivers, workers, nodes, the head and the S3 server, and cut nodes off, while `jat run` works.

The run is on a head and three nodes, each a host of its own, with its folder on SeaweedFS. Whenever the driver is
dead or has given up, the same command starts again. A run that ends must have stored the files of an undisturbed
one, and then another begins. The seed fixes the order and the pauses, but not what the machine is doing just then.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from tests.chaos.faults import FAULTS
from tests.chaos.runs import STAGES, Run
from tests.support.attributes import payments
from tests.support.cluster import shared_variables
from tests.support.hosts import DISK, PRIVATE, running_hosts
from tests.support.processes import JAT, S3Server, free_ports
from tests.support.tables import flags

SETTINGS = {
    "model.hidden": 8,
    "model.heads": 2,
    "train.epochs": 30,
    "train.patience": 0,
    "train.batch_size": 512,
    "predict.probabilities": True,
    "cluster.address": "auto",
    "cluster.ingest": "ray",
    "cluster.workers": 2,
    "cluster.cpus_per_worker": 1,
    "cluster.cache_dir": f"{DISK}/cache",
}
MOST_SECONDS_STALLED = 180  # docs/cluster.md states this.
MOST_FAILURES_IN_A_ROW = 2


class Chaos:
    """Strikes each stage with each fault, and keeps the tally."""

    def __init__(self, faults, stages, rounds, seed, s3):
        self.s3 = s3
        self.luck = random.Random(seed)
        self.plans = {stage: self.luck.sample(faults * rounds, len(faults) * rounds) for stage in stages}
        self.struck = Counter()
        self.longest_stall = defaultdict(float)  # By the latest fault.
        self.given_up = 0

    @property
    def left(self):
        return sum(map(len, self.plans.values()))

    def disturb(self, run, seconds):
        """Goes on until the run ends. `seconds` are the lengths of an undisturbed run's stages."""
        waiting_in, due = None, 0.0
        latest, failures = None, 0
        while (status := run.driver.poll()) != 0:
            stalled = run.seconds_stalled()
            assert stalled < MOST_SECONDS_STALLED, f"The driver hangs after {latest}: {run.log}"
            self.longest_stall[latest] = max(self.longest_stall[latest], stalled)
            run.hosts.replace_lost_nodes()
            stage = run.stage()
            if status is not None:
                failures += 1
                assert failures <= MOST_FAILURES_IN_A_ROW, run.log
                self._start_again(run, status)
            elif stage != waiting_in:
                # Ingest starts again from nothing, so one pause must span it. The others take several faults each.
                longest = seconds.get(stage, 0) / (1 if stage == "ingest" else 6)
                waiting_in, due = stage, time.monotonic() + self.luck.random() * longest
            elif self.plans.get(stage) and time.monotonic() > due and run.is_at_work():
                strike = FAULTS[self.plans[stage][-1]]
                if strike(run, self.s3):
                    latest, failures, waiting_in = self.plans[stage].pop(), 0, None
                    run.note_fault()
                    self.struck[stage, latest] += 1
                    print(f"{run.name}: {latest} in {stage}; {self.left} to go", flush=True)
            time.sleep(0.05)

    def _start_again(self, run, status):
        said = run.log.read_text()
        print(f"  the driver gave up: {said.splitlines()[-1][:300]}", flush=True)
        self.given_up += 1
        assert status == 1 and "Traceback" not in said.partition("Run again")[0], run.log
        if run.hosts.head.ray.poll() is not None:
            run.hosts.replace_head()
        run.start()


def run_all(arguments, folder, s3, hosts):
    for name, table in zip(("edges", "nodes"), payments(3000), strict=True):
        table.to_csv(folder / f"{name}.csv", index=False)
    command = *JAT, "run", folder / "edges.csv", "--data.nodes", folder / "nodes.csv", *flags(SETTINGS)
    # The first run may compile the kernels, and pauses drawn from its times would outlast the stages.
    for name in ("cold", "calm"):
        calm = Run(hosts, command, name, folder)
        assert calm.driver.wait() == 0, calm.log.read_text()
    expected = calm.results()
    seconds = {stage: manifest["seconds"] for stage, manifest in calm.manifests().items()}

    chaos = Chaos(arguments.faults, arguments.stages, arguments.rounds, arguments.seed, s3)
    runs = 0
    while chaos.left:
        run = Run(hosts, command, f"run{runs}", folder)
        chaos.disturb(run, seconds)
        if late := run.leftovers():  # A lost worker's upload may end after the commit.
            print(f"{run.name}: starting once more, which must remove {late}", flush=True)
            run.start()
            assert run.driver.wait() == 0, run.log
        found = run.results()
        assert found == expected, [name for name in expected if found.get(name) != expected[name]]
        print(f"{run.name}: the same {len(found)} files", flush=True)
        runs += 1
    for fault in arguments.faults:
        counts = ", ".join(f"{chaos.struck[stage, fault]} in {stage}" for stage in arguments.stages)
        print(f"{fault}: {counts}; work stood still for at most {chaos.longest_stall[fault]:.0f} s")
    print(f"{runs} runs, all as the undisturbed one. A driver gave up {chaos.given_up} time(s).")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=list(FAULTS))
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=list(STAGES))
    parser.add_argument("--rounds", type=int, default=1, help="how often each fault strikes each stage")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--s3-ports", type=int, nargs="+", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.s3_ports is None:
        # SeaweedFS names sockets in /tmp after its ports, so those must be free outside the private network too.
        ports = map(str, free_ports(len(S3Server.PORTS)))
        sys.exit(subprocess.run([*PRIVATE, *sys.orig_argv, "--s3-ports", *ports]).returncode)

    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    folder = Path(tempfile.mkdtemp(prefix="jat-chaos-"))
    print(f"The logs are in {folder}", flush=True)
    s3 = S3Server(Path(tempfile.mkdtemp(dir=folder)), arguments.s3_ports)
    os.environ.update(s3.variables | shared_variables())
    s3.start()
    with running_hosts(folder, s3.port) as hosts:
        run_all(arguments, folder, s3, hosts)


if __name__ == "__main__":
    main()
