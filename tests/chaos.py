"""python -m tests.chaos [KILLS [SEED]]: kill drivers, workers, nodes and the S3 server while `jat run` works.

The run is on three Ray nodes, with its folder on SeaweedFS. Ingest is one Ray task, which a kill sends back to its
start. Whenever the driver is dead or has given up, the same command starts again. A run that ends must have stored
the files of an undisturbed one, and then another begins. The seed fixes the victims and the pauses, but not what the
machine is doing at that moment.
"""

import json
import os
import random
import re
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from itertools import count, cycle, islice, product
from pathlib import Path

import psutil

from jat_pipeline.storage.folder import Folder
from tests.support.attributes import payments
from tests.support.cluster import kill_node_of, running_cluster, shared_variables, worker
from tests.support.processes import JAT, S3Server, end_tree, start
from tests.support.tables import flags

STAGES = {"ingest": "graph", "solve": "coefficients", "train": "model", "predict": "predictions"}
VICTIMS = ("driver", "worker", "node", "s3")
SETTINGS = {"model.hidden": 8, "model.heads": 2, "train.epochs": 30, "train.patience": 0, "train.batch_size": 512}
SETTINGS |= {"predict.probabilities": True, "cluster.ingest": "ray", "cluster.workers": 2, "cluster.cpus_per_worker": 1}
MOST_SILENCE, MOST_FAILURES_IN_A_ROW = 300, 2


class Run:
    """One folder, and the drivers that work on it."""

    def __init__(self, command, out, logs):
        self.command, self.out, self.logs, self.starts = command, out, logs, count()
        self.start()

    def start(self):
        self.log = self.logs / f"{self.out.rpartition('/')[2]}-{next(self.starts)}.log"
        with self.log.open("w") as log:
            self.driver = start(*self.command, "--out", self.out, stdout=log)

    def stage(self):
        """The one that the driver last spoke of."""
        assert time.time() - self.log.stat().st_mtime < MOST_SILENCE, f"The driver hangs: {self.log}"
        return (re.findall(rf"^({'|'.join(STAGES)}):", self.log.read_text(), re.MULTILINE) or [None])[-1]

    def manifests(self):
        return {stage: json.loads((Folder(self.out) / name).read("_manifest.json")) for stage, name in STAGES.items()}

    def leftovers(self):
        return [name for name, info in Folder(self.out).entries(True).items() if "_work" in name and info.is_file]

    def results(self):
        assert not self.leftovers(), self.leftovers()
        files = {}
        for stage, found in self.manifests().items():
            files |= {f"{stage} {name}": (Folder(self.out) / STAGES[stage]).checksum(name) for name in found["files"]}
        # The model's other files hold the epochs' times.
        return {name: c for name, c in files.items() if not name.startswith("train") or "weights" in name}


def kill(victim, run, cluster, s3):
    """Whether there was such a one to kill. A worker or a node must be busy."""
    if victim == "driver":
        end_tree(run.driver)
        run.start()
    elif victim == "s3":
        s3.kill()
        s3.start()
    else:
        with suppress(psutil.NoSuchProcess, StopIteration):
            if (busy := worker(cluster, "_run", "RayTrainWorker")) is None:
                return False
            if victim == "worker":
                busy.kill()
            else:
                kill_node_of(busy)
                print(file=cluster.process.stdin, flush=True)
            return True
        return False
    return True


def longest_pause(stage, seconds):
    """Ingest starts again from nothing, so one pause must span it. The others resume, and take several kills each."""
    return seconds.get(stage, 0) / (1 if stage == "ingest" else 6)


def disturb(run, plans, seconds, cluster, s3, luck, tally):
    """Until the run ends. `plans` are the victims still to come in each stage, and `seconds` the stages' lengths."""
    due, failures = (None, 0.0), 0
    while (status := run.driver.poll()) != 0:
        stage = run.stage()
        if status is not None:
            failures, tally["gave up"] = failures + 1, tally["gave up"] + 1
            print(f"  the driver gave up: {run.log.read_text().splitlines()[-1][:200]}", flush=True)
            assert status == 1 and "Traceback" not in run.log.read_text().partition("Run again")[0], run.log
            assert failures <= MOST_FAILURES_IN_A_ROW, run.log
            run.start()
        elif stage != due[0]:
            due = stage, time.monotonic() + luck.random() * longest_pause(stage, seconds)
        elif plans.get(stage) and time.monotonic() > due[1] and kill(plans[stage][-1], run, cluster, s3):
            victim, due, failures = plans[stage].pop(), (None, 0.0), 0
            tally[stage, victim] += 1
            print(f"{run.out}: killed {victim} in {stage}; {sum(map(len, plans.values()))} to go", flush=True)
        time.sleep(0.05)


def main(kills=100, seed=0):
    luck, tally, plans = random.Random(seed), Counter(), {stage: [] for stage in STAGES}
    for victim, stage in islice(cycle(product(VICTIMS, STAGES)), kills):
        plans[stage].insert(luck.randint(0, len(plans[stage])), victim)
    folder = Path(tempfile.mkdtemp(prefix="jat-chaos-"))
    print(f"The logs are in {folder}", flush=True)
    for name, table in zip(("edges", "nodes"), payments(3000), strict=True):
        table.to_csv(folder / f"{name}.csv", index=False)
    s3 = S3Server(Path(tempfile.mkdtemp(dir=folder)))
    os.environ.update(s3.variables | shared_variables())
    s3.start()
    try:
        with running_cluster(folder) as cluster:
            command = (
                *JAT,
                "run",
                folder / "edges.csv",
                "--data.nodes",
                folder / "nodes.csv",
                *flags(SETTINGS),
                *cluster.flags,
            )
            # The first run may compile the kernels, and pauses drawn from its times would outlast the stages.
            for name in ("cold", "calm"):
                calm = Run(command, f"s3://bucket/{name}", folder)
                assert calm.driver.wait() == 0, calm.log
            expected, seconds = calm.results(), {stage: found["seconds"] for stage, found in calm.manifests().items()}
            while any(plans.values()):
                run = Run(command, f"s3://bucket/run{tally['runs']}", folder)
                disturb(run, plans, seconds, cluster, s3, luck, tally)
                if late := run.leftovers():  # A server may finish a killed worker's upload after the commit.
                    print(f"{run.out}: starting once more, which must remove {late}", flush=True)
                    run.start()
                    assert run.driver.wait() == 0, run.log
                found, tally["runs"] = run.results(), tally["runs"] + 1
                assert found == expected, [name for name in expected if found.get(name) != expected[name]]
                print(f"{run.out}: the same {len(found)} files", flush=True)
    finally:
        s3.kill()
    for stage in STAGES:
        print(stage, *(f"{tally[stage, victim]} {victim}" for victim in VICTIMS), sep="\t")
    print(f"{tally['runs']} runs, all as the undisturbed one. A driver gave up {tally['gave up']} time(s).")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
