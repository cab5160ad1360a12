"""Features in a mapped file whose pages do not stay in memory."""

import ctypes
import mmap
import os
import sys

import numpy as np
import psutil
import pytest
import torch

from benchmarks.short_memory import Forgetful
from jat.runtime.paging import Pager
from jat.training.inputs import Inputs
from tests.support.processes import wait_for
from tests.support.training import FEATURES, make_trainer

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="drops pages as Linux does")
WIDTH = 300  # Some rows lie across two pages.


def cached_pages(inputs):
    size = inputs.path.stat().st_size
    marks, start = np.zeros(-(-size // mmap.PAGESIZE), np.uint8), inputs.features.ctypes.data - inputs.features.offset
    assert ctypes.CDLL(None).mincore(ctypes.c_void_p(start), ctypes.c_size_t(size), marks.ctypes) == 0
    return set(np.flatnonzero(marks & 1))


@pytest.fixture
def on_disk(tmp_path):
    with (tmp_path / "features.npy").open("wb") as file:
        np.save(file, np.arange(20_000 * WIDTH, dtype=np.float32).reshape(-1, WIDTH))
        os.fsync(file.fileno())
    inputs = Forgetful(tmp_path / "features.npy")
    inputs.kept = 0
    inputs.forget()
    if cached_pages(inputs):
        pytest.skip("the temporary folder is not on a disk")
    return inputs


def test_features_that_fit_are_left_to_the_system(on_disk):
    on_disk.kept = None
    for seed in range(3):
        on_disk.read(torch.from_numpy(np.random.default_rng(seed).permutation(20_000)))
    assert not on_disk.pager.is_short


def test_once_memory_proves_short_just_the_rows_pages_are_read(on_disk):
    random = np.random.default_rng(0)
    for _ in range(300):
        if not on_disk.pager.is_short:
            on_disk.read(torch.from_numpy(random.integers(20_000, size=50)))
    assert on_disk.pager.is_short
    wait_for(lambda: on_disk.forget() or not cached_pages(on_disk), seconds=20)  # Reading ahead may still go on.

    rows = random.permutation(np.union1d(random.integers(20_000, size=200), [0, *range(5000, 5600), 19_999]))
    pages = set((on_disk.features.offset + 4 * (WIDTH * rows[:, None] + np.arange(WIDTH))).ravel() // mmap.PAGESIZE)
    on_disk.announce(torch.from_numpy(rows))
    wait_for(lambda: cached_pages(on_disk) == pages, seconds=20)
    before = psutil.Process().io_counters().read_bytes
    assert on_disk.take(torch.from_numpy(rows))[:, 0].tolist() == (rows * WIDTH).tolist()
    assert psutil.Process().io_counters().read_bytes == before


def test_reading_a_step_ahead_changes_no_bit(monkeypatch):
    def weights():
        trainer = make_trainer(inputs=Inputs(FEATURES), batch_size=10, fanouts=(3, 2), model={"dropout": 0.3})
        trainer.run_epoch()
        return trainer.best_weights

    expected, announced = weights(), []
    monkeypatch.setattr(Pager, "is_short", property(lambda pager: True))
    monkeypatch.setattr(Pager, "announce", lambda pager, rows: announced.append(rows))
    torch.testing.assert_close(weights(), expected, rtol=0, atol=0)
    assert len(announced) > 6  # Each step's rows, and validation's.
