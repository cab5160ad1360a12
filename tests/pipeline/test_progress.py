import io

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from jat_pipeline.runtime import progress


def test_tensorboard_reads_the_history(own):
    events = EventAccumulator(str(own.run / "model/tensorboard")).Reload()
    for tag, column in (("train/loss", "loss"), ("valid/accuracy", "valid_accuracy")):
        assert [event.step for event in events.Scalars(tag)] == [1, 2, 3, 4, 5, 6]
        assert [event.value for event in events.Scalars(tag)] == pytest.approx(
            own.result.model.history()[column].to_pylist()
        )


@pytest.mark.parametrize("terminal", [False, True])
def test_a_bar_on_a_terminal_and_plain_lines_elsewhere(terminal, monkeypatch):
    stream, clock = (type("Stream", (io.StringIO,), {"isatty": lambda self: terminal})(), iter([0.0, 90.0, 100.0]))
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    with progress.Progress("solve", 100, done=50) as bar:
        bar.advance(5)
        bar.advance(5)
    assert "\rsolve  50%|" in stream.getvalue() if terminal else stream.getvalue() == "solve: 60%, about 80.0 s left\n"


def test_users_text_cannot_drive_the_terminal():
    assert progress.printable("é\x1b[2J\r") == "é\\x1b[2J\\r"
