"""SeaweedFS behind a gateway that adds Amazon's limits and a network's faults. Arrow's client checks the outcome."""

import base64
import ctypes
import hashlib
import os
import random
import signal
import sys
import threading
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import boto3
import numpy as np
import pytest
from pyarrow import fs

import jat_pipeline
from jat_pipeline.errors import InputError
from jat_pipeline.storage import s3_faults, s3_store
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.lease import Lease
from tests.support.processes import finish, start
from tests.support.s3_gateway import gateway_for, refusal

pytestmark = pytest.mark.slow
PART = 5 * 2**20  # The smallest that S3 takes.


@pytest.fixture
def gateway(s3, monkeypatch):
    with gateway_for(monkeypatch, s3.port) as gateway:
        yield gateway


@pytest.fixture
def arrow(s3):
    url = s3.variables["AWS_ENDPOINT_URL"]
    return fs.S3FileSystem(endpoint_override=url, region="us-east-1", access_key="test", secret_key="test")


@pytest.fixture
def unfinished(s3):
    client = boto3.client("s3", "us-east-1", endpoint_url=s3.variables["AWS_ENDPOINT_URL"])
    return lambda prefix: client.list_multipart_uploads(Bucket="bucket", Prefix=prefix).get("Uploads", [])


def limit_copies(gateway, arrow, most):
    def rule(request):
        source = request.headers.get("x-amz-copy-source")
        if source and "partNumber" not in request.path and arrow.get_file_info(source.lstrip("/")).size > most:
            return refusal(400, "InvalidRequest")
        return None

    gateway.rule = rule


def test_no_request_copies_more_than_amazon_allows():
    assert PART <= s3_store._COPY_PART <= 5 * 2**30


def test_a_folder_that_is_stuck_on_a_large_copy_is_finished(gateway, arrow, monkeypatch):
    """Amazon's 5 GiB, scaled down."""
    features = np.random.default_rng(0).normal(size=(3000, 1000)).astype(np.float32)
    np.save("features.npy", features)
    Path("edges.csv").write_text("source,target\n" + "".join(f"{n},{(n + 1) % 3000}\n" for n in range(3000)))
    settings = {"data.features": "features.npy", "data.spectral": 0}
    limit_copies(gateway, arrow, PART)
    with pytest.raises(InputError, match="CopyObject"):
        jat_pipeline.ingest("edges.csv", "s3://bucket/stuck", settings=settings)
    assert any(name.endswith("_sealed.json") for name in Folder.at("s3://bucket/stuck").entries(recursive=True))

    monkeypatch.setattr(s3_store, "_COPY_PART", PART)
    assert jat_pipeline.ingest("edges.csv", "s3://bucket/stuck", settings=settings).skipped
    assert not jat_pipeline.ingest("edges.csv", "s3://bucket/fresh", settings=settings).skipped
    jat_pipeline.ingest("edges.csv", "local", settings=settings)
    expected = Path("local/features.npy").read_bytes()
    for out in ("bucket/stuck", "bucket/fresh"):
        assert arrow.open_input_stream(f"{out}/features.npy").read() == expected and len(expected) > 2 * PART
        assert {info.base_name for info in arrow.get_file_info(fs.FileSelector(out))} == set(os.listdir("local"))


def test_a_file_that_was_uploaded_in_parts_is_copied_in_parts_and_read_through_a_break(gateway, monkeypatch):
    """Parts of the real size, for which SeaweedFS has two ideas of the file's ETag."""
    monkeypatch.setattr(s3_store, "_COPY_PART", s3_store._UPLOAD_PART)
    folder, content = Folder.at("s3://bucket/parts"), random.Random(0).randbytes(2 * s3_store._UPLOAD_PART + 1)
    (folder / "work").write("a", content)
    (folder / "work").link("a", folder)
    gateway.rule = lambda request: replace(gateway.forward(request), cut_after=4 * PART)
    assert folder.read("a") == (folder / "work").read("a") == content


def test_a_bucket_with_object_lock_takes_every_write(gateway, arrow, monkeypatch):
    """Amazon asks for a checksum where the bucket has a default retention, and refuses one that is wrong."""
    monkeypatch.setattr(s3_store, "_UPLOAD_PART", PART)

    def rule(request):
        if request.method != "PUT" or "x-amz-copy-source" in request.headers:
            return None
        digest = base64.b64encode(hashlib.md5(request.body).digest()).decode()
        return None if request.headers.get("Content-MD5") == digest else refusal(400, "InvalidRequest")

    gateway.rule = rule
    folder, content = Folder.at("s3://bucket/locked"), random.Random(0).randbytes(2 * PART + 1)
    folder.write("large", content)
    assert arrow.open_input_stream("bucket/locked/large").read() == content
    assert len({request for request in gateway.requests if "partNumber" in request}) == 3
    Path("edges.csv").write_text("source,target\na,b\nb,c\n")
    assert not jat_pipeline.ingest("edges.csv", "s3://bucket/locked/graph").skipped


def test_a_run_works_in_a_real_bucket_with_a_default_retention(s3, own):
    client = boto3.client("s3", "us-east-1", endpoint_url=s3.variables["AWS_ENDPOINT_URL"])
    client.create_bucket(Bucket="vault", ObjectLockEnabledForBucket=True)
    lock = {"ObjectLockEnabled": "Enabled", "Rule": {"DefaultRetention": {"Mode": "COMPLIANCE", "Days": 1}}}
    client.put_object_lock_configuration(Bucket="vault", ObjectLockConfiguration=lock)
    result = jat_pipeline.run(own.source, "s3://vault/run", settings=own.settings)
    assert result.predictions.table().equals(own.result.predictions.table())
    assert jat_pipeline.run(own.source, "s3://vault/run", settings=own.settings).predictions.skipped


def test_a_store_that_knows_fewer_requests_still_serves(gateway, arrow, monkeypatch):
    monkeypatch.setattr(s3_store, "_COPY_PART", PART)
    folder, content = Folder.at("s3://bucket/plain"), random.Random(0).randbytes(PART + 1)
    (folder / "work").write("a", content)
    unknown = refusal(501, "NotImplemented")
    gateway.rule = lambda request: unknown if "partNumber" in request.path or "?delete" in request.path else None
    (folder / "work").link("a", folder)
    (folder / "work").remove_all()
    assert arrow.open_input_stream("bucket/plain/a").read() == content and list(folder.entries()) == ["a"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_upload_leaves_the_old_file(stop, gateway, arrow, unfinished):
    folder = Folder.at(f"s3://bucket/{stop.name}")
    folder.write("a", b"old")
    with open("large", "wb") as file:
        file.truncate(24 * PART)
    code = f"""import pathlib, signal
from jat_pipeline.storage import folder, s3_store
signal.signal(signal.SIGINT, signal.default_int_handler)
s3_store._UPLOAD_PART = {PART}
folder.Folder.at({folder.location!r}).upload(pathlib.Path("large"), "a")"""

    def rule(request):
        if "partNumber=10" in request.path:
            # To the main thread. If another takes the signal, Python acts on it only once the upload has ended.
            ctypes.CDLL(None).tgkill(process.pid, process.pid, stop)

    gateway.rule, process = rule, start(sys.executable, "-c", code)
    finish(process, -stop)
    assert arrow.open_input_stream(f"bucket/{stop.name}/a").read() == b"old"
    assert len(unfinished(stop.name)) == (stop == signal.SIGKILL)
    folder.remove_all()
    assert not unfinished(stop.name)


def test_a_long_upload_and_copy_survive_a_hiccup_in_every_request(gateway, arrow, monkeypatch):
    clock, failed = SimpleNamespace(now=0.0), set()
    monkeypatch.setattr(s3_faults, "time", SimpleNamespace(monotonic=lambda: clock.now))
    for name, value in {"_UPLOAD_PART": PART, "_COPY_PART": PART, "_THREADS": 1}.items():
        monkeypatch.setattr(s3_store, name, value)

    def rule(request):
        clock.now += 50
        if (request.method, request.path) not in failed:
            failed.add((request.method, request.path))
            return refusal(503, "SlowDown")
        return None

    gateway.rule, folder, content = rule, Folder.at("s3://bucket/long"), random.Random(0).randbytes(4 * PART)
    (folder / "work").write("a", content)
    (folder / "work").link("a", folder)
    assert arrow.open_input_stream("bucket/long/a").read() == content
    assert sum("partNumber" in request for request in gateway.requests) == 2 * (4 + 4)


def test_tidying_up_spares_a_lease_that_was_just_taken(gateway, arrow):
    out = Folder.at("s3://bucket/tidy")
    arrow.create_dir("bucket/tidy/_work")
    lease, first = Lease(out / "_work", out), threading.Lock()

    def rule(request):
        if "list-type" in request.path and first.acquire(blocking=False):
            empty = gateway.forward(request)
            lease.acquire()
            return empty
        return None

    gateway.rule = rule
    (out / "_work").remove_if_empty()
    assert first.locked()
    lease.check()
    lease.release()
    (out / "_work").remove_if_empty()
    assert not out.entries()


def test_listings_agree_with_arrows(s3, arrow):
    folder = Folder.at("s3://bucket/listed")
    for name in ("a", "b c/d+e%20=é", "b c/f/g", *(f"many/{number}" for number in range(1001))):
        folder.write(name, name.encode())
    arrow.create_dir("bucket/listed/marked/inside")
    for recursive in (False, True):
        theirs = arrow.get_file_info(fs.FileSelector("bucket/listed", recursive=recursive))
        found = [
            {(i.path, i.type, i.size, i.mtime) for i in each} for each in (folder.entries(recursive).values(), theirs)
        ]
        assert found[0] == found[1]
    for name in ("a", "b c", "b", "marked"):
        assert folder.info(name).type == arrow.get_file_info(f"bucket/listed/{name}").type
    assert folder.read("b c/d+e%20=é") == "b c/d+e%20=é".encode()
    folder.write("empty", b"")
    assert folder.has("empty") and folder.read("empty") == b""
    with pytest.raises(FileNotFoundError):
        folder.read("b c")
    Folder.at("s3://bucket").write("listed-too", b"")
    folder.remove_all()
    assert {"listed", "listed-too"} & set(Folder.at("s3://bucket").entries()) == {"listed-too"}
