"""Learning curves for TensorBoard, written to `model/tensorboard/` as training goes."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from jat.training.history import Epoch
from jat_pipeline.storage.folder import Folder

_SECONDS_BETWEEN_UPLOADS = 10


class Curves:
    """Starts afresh and takes the whole history, so a resumed run shows each epoch once."""

    def __init__(self, model: Folder) -> None:
        self.folder = model / "tensorboard"
        self._name = f"events.out.tfevents.{int(time.time())}.jat"
        self._scratch = tempfile.TemporaryDirectory(prefix="jat-")
        self._path = (self.folder.path() if self.folder.is_local else Path(self._scratch.name)) / self._name
        self._written = 0
        self._uploaded = time.monotonic()

    def update(self, history: Sequence[Epoch]) -> None:
        if len(history) <= self._written:
            return
        from tensorboardX.proto.event_pb2 import Event
        from tensorboardX.record_writer import masked_crc32c
        from tensorboardX.summary import scalar

        events = []
        if not self._written:
            for name in self.folder.entries():
                if name.startswith("events.out.tfevents.") and name.endswith(".jat"):
                    self.folder.remove(name)
            events.append(Event(wall_time=time.time(), file_version="brain.Event:2"))
        for epoch in history[self._written :]:
            for name, value in epoch.row().items():
                if name != "epoch" and value is not None:
                    tag = name.replace("_", "/", 1) if name.startswith(("valid_", "train_")) else f"train/{name}"
                    events.append(Event(wall_time=time.time(), step=epoch.number, summary=scalar(tag, value)))
        # tensorboardX's own writer has a thread that hides a full disk and then blocks for ever.
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("ab") as file:
            for event in events:
                data = event.SerializeToString()
                for part in (len(data).to_bytes(8, "little"), data):
                    file.write(part + masked_crc32c(part).to_bytes(4, "little"))
        self._written = len(history)
        if time.monotonic() - self._uploaded > _SECONDS_BETWEEN_UPLOADS:
            self.upload()

    def upload(self) -> None:
        self._uploaded = time.monotonic()
        if not self.folder.is_local and self._written:
            self.folder.upload(self._path, self._name)

    def close(self) -> None:
        self._scratch.cleanup()
