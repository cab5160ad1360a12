import secrets
import shutil
from types import SimpleNamespace

import pytest

from jat.runtime.cache import cache_root
from tests.support.processes import S3Server
from tests.support.tables import flags, user_tables


@pytest.fixture(scope="session", autouse=True)
def environment():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAT_CACHE", str(cache_root()))  # A test cluster has another home, and would compile again.
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(16))
        patch.setenv("RAY_worker_niceness", "0")  # By default Ray's workers starve on a busy machine.
        for name in ("RAY_USAGE_STATS_ENABLED", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"):
            patch.setenv(name, "0")
        patch.setenv("no_proxy", "127.0.0.1,localhost")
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
