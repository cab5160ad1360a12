from itertools import count
from types import SimpleNamespace

import pytest

import jat_pipeline
from jat_pipeline.cli import main
from jat_pipeline.runtime import progress
from tests.support.tables import QUICK, user_tables


@pytest.fixture(autouse=True)
def in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(progress, "verbosity", 1)


@pytest.fixture
def jat(capsys):
    """Runs the command line in this process."""

    def call(*words, status=0):
        capsys.readouterr()
        code, (out, err) = main([str(word) for word in words]), capsys.readouterr()
        assert code == status, err
        return SimpleNamespace(out=out, err=err)

    return call


@pytest.fixture
def ingest():
    """Ingests into a new folder each time. Keywords are `data` settings."""
    names = count()
    return lambda source, **data: jat_pipeline.ingest(source, f"graph{next(names)}", settings={"data": data})


@pytest.fixture(scope="session")
def own(tmp_path_factory):
    """A user's two files, and a finished run on them that no test may change."""
    folder, (edges, nodes) = tmp_path_factory.mktemp("own"), user_tables()
    edges.to_csv(folder / "edges.csv", index=False)
    nodes.to_csv(folder / "nodes.csv", index=False)
    settings = QUICK | {"data.nodes": str(folder / "nodes.csv"), "data.label_column": "topic"}
    result = jat_pipeline.run(folder / "edges.csv", folder / "run", settings=settings)
    return SimpleNamespace(source=folder / "edges.csv", settings=settings, run=folder / "run", result=result)
