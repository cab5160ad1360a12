"""One run's folder on S3, and the drivers that work on it."""

import json
import re
import time
from itertools import count

from jat_pipeline.storage.folder import Folder

STAGES = {"ingest": "graph", "solve": "coefficients", "train": "model", "predict": "predictions"}
_LEASE = re.compile("/(lease|claim)-")  # A driver writes these while it waits, too.


class Run:
    def __init__(self, hosts, command, name, logs):
        self.hosts = hosts
        self.command = command
        self.name = name
        self.out = Folder(f"s3://bucket/{name}")
        self.logs = logs
        self._starts = count()
        self._files = {}
        self._last_advance = time.monotonic()
        self._last_look = 0.0
        self._last_fault = 0.0
        self.start()

    def start(self):
        """Starts the same command each time, on the present head, as `ray submit` does."""
        self.log = self.logs / f"{self.name}-{next(self._starts)}.log"
        with self.log.open("w") as log:
            self.driver = self.hosts.head.start(*self.command, "--out", self.out, stdout=log)

    def stage(self):
        """Returns the stage that the driver last spoke of."""
        return (re.findall(rf"^({'|'.join(STAGES)}):", self.log.read_text(), re.MULTILINE) or [None])[-1]

    def seconds_stalled(self):
        """Returns how long no work has been stored, by this driver or an earlier one."""
        if time.monotonic() - self._last_look > 1:
            entries = self.out.entries(True).items()
            files = {name: info.mtime_ns for name, info in entries if info.is_file and not _LEASE.search(name)}
            self._last_look = time.monotonic()
            if files != self._files:
                self._files = files
                self._last_advance = self._last_look
        return time.monotonic() - self._last_advance

    def note_fault(self):
        self._last_fault = time.monotonic()

    def is_at_work(self):
        """Tells whether the latest fault is over, so that each stall has one cause."""
        return self._last_advance > self._last_fault + 2

    def manifests(self):
        return {stage: json.loads((self.out / name).read("_manifest.json")) for stage, name in STAGES.items()}

    def leftovers(self):
        return [name for name, info in self.out.entries(True).items() if "_work" in name and info.is_file]

    def results(self):
        """Returns the checksum of each stored file, but for those of the model that hold the epochs' times."""
        assert not self.leftovers(), self.leftovers()
        return {
            f"{stage} {name}": (self.out / STAGES[stage]).checksum(name)
            for stage, manifest in self.manifests().items()
            for name in manifest["files"]
            if stage != "train" or "weights" in name
        }
