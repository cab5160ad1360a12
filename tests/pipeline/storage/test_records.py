"""Typed manifests, checksums that are remembered, and long list columns."""

import json
import os
import shutil
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from jat.tasks.labels import Labels, Quantities
from jat_pipeline import InputError
from jat_pipeline.artifacts.cases import Cases
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.run import STAGES
from jat_pipeline.runtime import arrow
from jat_pipeline.storage import folder, stamps
from jat_pipeline.storage.encoding import map_table, save_table, table_bytes
from jat_pipeline.storage.folder import Folder, checksum_file, checksum_of
from tests.support.processes import ROOT


@pytest.mark.parametrize("kind", STAGES)
def test_a_record_keeps_all_that_the_release_stored(kind):
    paths = sorted(ROOT.glob(f"tests/fixtures/format-1/*/{kind.STAGE}/_manifest.json"))
    assert len(paths) == 6
    for path in paths:
        found, stored = kind.require(Folder.at(path.parent)).to_json(), json.loads(path.read_text())
        stored["facts"].pop("chosen", None)
        assert_contains(found, stored)


def assert_contains(found, stored):
    if not isinstance(stored, dict):
        assert found == stored
        return
    for name, value in stored.items():
        assert_contains(found[name], value)


@pytest.mark.parametrize(
    "labels",
    [
        Labels(["a", "b"], np.array([1, -1, 0], np.int32)),
        Labels(["a", "b"], np.array([[1, 1], [-1, -1], [0, 1]], np.int8)),
        Quantities([], np.array([0.5, np.nan, -3.0])),
    ],
)
@pytest.mark.parametrize("periods", [None, np.array([0, 2, 1], np.int8)])
def test_cases_come_back_as_they_were_without_being_copied(labels, periods):
    save_table(Path("cases.arrow"), Cases(labels, np.array([0, -1, 1], np.int8), periods).table())
    before = pa.total_allocated_bytes()
    cases = Cases.from_table(map_table(Path("cases.arrow")), labels.names)
    assert pa.total_allocated_bytes() == before and not cases.labels.values.flags.owndata
    assert type(cases.labels) is type(labels) and cases.labels.values.dtype == labels.values.dtype
    np.testing.assert_array_equal(cases.labels.values, labels.values)
    np.testing.assert_array_equal(cases.periods, periods)
    assert cases.train.tolist() == [0] and cases.valid.tolist() == [2]


def test_a_later_version_is_refused(own):
    manifest = shutil.copytree(own.run / "graph", Path("graph")) / "_manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99, "facts": None}))
    with pytest.raises(InputError, match=r"version 99.*Upgrade"):
        StoredGraph(Folder.at("graph"))


def test_a_file_is_hashed_once_until_it_changes(monkeypatch):
    reads, real, path = [], folder.checksum_stream, Path("file")
    monkeypatch.setenv("JAT_CACHE", "cache")
    monkeypatch.setattr(folder, "checksum_stream", lambda stream: reads.append(1) or real(stream))
    for number, content in enumerate((b"a" * 2**17, b"b" * 2**17), 1):
        path.write_bytes(content)
        os.utime(path, (0, 0))  # The same size and time, as after `cp -p`.
        time.sleep(2.1 if path.stat().st_ctime_ns % 10**9 == 0 else 0.05)
        for _ in range(2):
            stamps._in_this_process.clear()  # As in a new process.
            assert checksum_file(path) == checksum_of(content)
        assert len(reads) == number


def test_a_list_column_is_cut_before_its_offsets_overflow(monkeypatch):
    monkeypatch.setattr(arrow, "_MOST_ITEMS_A_CHUNK", 10)
    array = np.arange(36, dtype=np.float32).reshape(9, 4)
    column = arrow.as_column(array)
    assert max(chunk.offsets[-1].as_py() for chunk in column.chunks) <= 10 + 4
    assert pq.read_table(pa.BufferReader(table_bytes(pa.table({"x": column}))))["x"].to_pylist() == array.tolist()


def test_a_list_column_holds_more_items_than_32_bits_count():
    column = arrow.as_lists(pa.nulls(2**32), np.full(2**10, 2**22))  # Nulls need no memory of their own.
    assert [len(column[row]) for row in range(len(column))] == [2**22] * 2**10
