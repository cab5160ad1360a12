import os
import shutil
from types import SimpleNamespace

import pytest

from tests.support.cluster import shared_variables
from tests.support.processes import STARTUP, S3Server
from tests.support.tables import flags, user_tables


@pytest.fixture(scope="session", autouse=True)
def environment():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in shared_variables().items():
            patch.setenv(name, value)
        patch.setenv("PYTHONPATH", str(STARTUP), prepend=os.pathsep)
        yield patch


@pytest.fixture(scope="session")
def s3(tmp_path_factory, environment):
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS's `weed` on PATH")
    server = S3Server(tmp_path_factory.mktemp("s3"))
    for name, value in server.variables.items():
        environment.setenv(name, value)
    try:
        server.start()
        yield server
    finally:
        server.kill()


@pytest.fixture(scope="session")
def work(tmp_path_factory):
    """Files large enough for several shards, and flags that sample and drop out."""
    folder, (edges, nodes) = tmp_path_factory.mktemp("work"), user_tables(3000)
    edges.to_csv(folder / "edges.csv", index=False)
    nodes.to_csv(folder / "nodes.csv", index=False)
    settings = {"data.nodes": folder / "nodes.csv", "data.label_column": "topic", "predict.probabilities": True}
    settings |= {"model.hidden": 8, "model.heads": 2, "model.dropout": 0.2, "train.epochs": 60, "train.patience": 0}
    settings |= {"train.batch_size": 512, "train.fanout": "5,5", "cluster.cpus_per_worker": 1, "cluster.device": "cpu"}
    return SimpleNamespace(source=folder / "edges.csv", settings=settings, flags=flags(settings))


@pytest.fixture(scope="session")
def undisturbed(work, tmp_path_factory):
    import jat_pipeline

    return jat_pipeline.run(work.source, tmp_path_factory.mktemp("undisturbed"), settings=work.settings)
