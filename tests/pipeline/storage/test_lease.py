"""Two writers, interleaved at the worst moments."""

from pathlib import Path

import pytest

import jat_pipeline
from jat_pipeline.errors import RunError
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.lease import Lease


def lease_of(out):
    return Lease(Folder.at(out) / "_work", Folder.at(out))


def take_over(out, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("jat_pipeline.storage.lease._is_running", lambda note: False)
        (lease := lease_of(out)).acquire()
    return lease


def test_a_late_renewal_does_not_win_back_a_lease(monkeypatch):
    (stalled := lease_of("out")).acquire()
    later = take_over("out", monkeypatch)
    stalled._write()
    with pytest.raises(RunError, match="took over"):
        stalled.check()
    stalled.release()
    later.check()
    later.release()
    assert not list(Path("out/_work").iterdir())


def test_the_last_writer_may_remove_the_folder_while_the_next_takes_it(monkeypatch):
    def make_and_lose(path, *args, real=Path.mkdir, **options):
        monkeypatch.setattr(Path, "mkdir", real)
        real(path, *args, **options)
        path.rmdir()

    monkeypatch.setattr(Path, "mkdir", make_and_lose)
    (lease := lease_of("out")).acquire()
    lease.check()
    lease.release()


def test_a_writer_that_lost_its_lease_while_copying_removes_nothing(own, monkeypatch):
    later, theirs = [], Path("out/_work/0123456789abcdef/_plan.json")

    def slow_link(folder, name, target, real=Folder.link):
        real(folder, name, target)
        if not later:
            later.append(take_over("out", monkeypatch))
            theirs.parent.mkdir()
            theirs.write_text("{}")

    monkeypatch.setattr(Folder, "link", slow_link)
    with pytest.raises(RunError, match="took over"):
        jat_pipeline.solve(own.run / "graph", "out")
    later[0].check()
    later[0].release()
    assert theirs.exists() and not Path("out/_manifest.json").exists()


def test_sealed_work_that_has_lost_a_file_is_made_again(own, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Folder, "link", interrupt)
        jat_pipeline.solve(own.run / "graph", "out")
    (lost,) = Path("out").glob("_work/*/part-00000.parquet")
    content = lost.read_bytes()
    lost.unlink()
    jat_pipeline.solve(own.run / "graph", "out")
    assert Path("out/part-00000.parquet").read_bytes() == content


@pytest.mark.parametrize("late", [["part-00000.parquet"], ["part-00000.parquet", "part-00000.done"]])
def test_what_a_lost_worker_writes_after_the_commit_goes_with_the_next_run(own, monkeypatch, late):
    with monkeypatch.context() as patch:
        patch.setattr(Folder, "remove_all", lambda folder: None)
        jat_pipeline.solve(own.run / "graph", "out")
    (work,) = Path("out/_work").iterdir()
    assert all((work / name).exists() for name in late)
    for file in work.iterdir():
        if file.name not in late:
            file.unlink()
    stored = {file: file.read_bytes() for file in Path("out").iterdir() if file.is_file()}
    jat_pipeline.solve(own.run / "graph", "out")
    assert not Path("out/_work").exists()
    assert {file: file.read_bytes() for file in Path("out").iterdir()} == stored
