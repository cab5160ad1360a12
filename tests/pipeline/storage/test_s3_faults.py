"""What S3 answers when waiting will not help, and when it will. The answers come from a mock on loopback."""

import random
import re
import time
from types import SimpleNamespace

import pytest

from jat_pipeline.errors import InputError, RunError
from jat_pipeline.storage import s3_faults, s3_store
from jat_pipeline.storage.folder import Folder, checksum_of
from tests.support.processes import free_ports
from tests.support.s3_gateway import Reply, gateway_for, refusal

FOLDER = Folder.at("s3://bucket/run")
CONTENT = random.Random(0).randbytes(6 * 2**20)


@pytest.fixture
def store(monkeypatch):
    s3_store._store.cache_clear()
    with gateway_for(monkeypatch) as gateway:
        yield gateway


@pytest.fixture
def clock(monkeypatch):
    """The time by which outages are measured. Only the test moves it."""
    clock = SimpleNamespace(now=0.0, sleep=time.sleep)
    clock.monotonic = lambda: clock.now
    for module in (s3_faults, s3_store):
        monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (refusal(400, "ExpiredToken"), "credentials have expired"),
        (refusal(400, "InvalidToken"), "session token .* is not valid"),
        (
            refusal(301, "PermanentRedirect", x_amz_bucket_region="eu-west-1"),
            "another region. Set AWS_REGION=eu-west-1",
        ),
        (refusal(400, "AuthorizationHeaderMalformed", "<Region>eu-west-1</Region>"), "Set AWS_REGION=eu-west-1"),
        (refusal(301, "PermanentRedirect"), "another region. Set AWS_REGION to"),
        (refusal(400, "IllegalLocationConstraintException"), "another region"),
        (refusal(403, "InvalidAccessKeyId"), "does not know your access key"),
        (refusal(403, "SignatureDoesNotMatch"), "secret key"),
        (refusal(403, "RequestTimeTooSkewed"), "clock"),
        (refusal(403, "AccessDenied"), "your keys allow it"),
        (refusal(404, "NoSuchBucket"), "no such bucket"),
        (refusal(501, "NotImplemented"), "Not ?Implemented"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_lasting_fault_is_named_and_not_waited_for(reply, words, store, jat):
    store.rule = lambda request: reply
    message = jat("ingest", "demo", "--out", FOLDER, status=2).err
    assert re.search(f"error: Cannot use s3://bucket.*{words}", message) and "does not answer" not in message
    for action in (lambda: FOLDER.read("a"), lambda: FOLDER.write("a", b""), FOLDER.entries):
        store.requests.clear()
        with pytest.raises(InputError, match=words):
            action()
        assert len(store.requests) <= 3


def test_a_bucket_that_names_its_region_is_used_there(store, capsys):
    def rule(request):
        if "/eu-west-1/s3/" in request.headers["Authorization"]:
            return Reply(200, b"found")
        return refusal(301, "PermanentRedirect", x_amz_bucket_region="eu-west-1")

    store.rule = rule
    assert FOLDER.read("a") == FOLDER.read("b") == b"found" and len(store.requests) == 3
    assert capsys.readouterr().err.count("is in the region eu-west-1, not us-east-1") == 1


def test_a_region_that_does_not_exist_is_named(store, monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    for name in ("https_proxy", "HTTPS_PROXY"):  # Nothing listens there, and no request leaves the machine.
        monkeypatch.setenv(name, f"http://127.0.0.1:{free_ports(1)[0]}")
    monkeypatch.setenv("AWS_REGION", "us-west-22")
    with pytest.raises(InputError, match="no region 'us-west-22'"):
        FOLDER.read("a")
    monkeypatch.setenv("AWS_REGION", "us west")
    with pytest.raises(InputError, match="us west"):
        FOLDER.read("a")


def test_without_keys_a_public_file_is_read_and_a_private_one_says_why_not(store, monkeypatch, tmp_path):
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "WEB_IDENTITY_TOKEN_FILE"):
        monkeypatch.delenv(f"AWS_{name}", raising=False)
    for name in ("RELATIVE", "FULL"):
        monkeypatch.delenv(f"AWS_CONTAINER_CREDENTIALS_{name}_URI", raising=False)
    for name in ("SHARED_CREDENTIALS_FILE", "CONFIG_FILE"):
        monkeypatch.setenv(f"AWS_{name}", str(tmp_path / "keys"))
    store.rule = lambda request: (
        Reply(200, b"found")
        if request.path.endswith("public") or "Credential=new/" in request.headers.get("Authorization", "")
        else refusal(403, "AccessDenied")
    )
    assert FOLDER.read("public") == b"found"
    with pytest.raises(InputError, match="no AWS credentials"):
        FOLDER.read("private")
    (tmp_path / "keys").write_text("[default]\naws_access_key_id = new\naws_secret_access_key = new\n")
    assert FOLDER.read("private") == b"found"


@pytest.mark.slow
@pytest.mark.parametrize("reply", [refusal(503, "SlowDown"), refusal(400, "RequestTimeout"), Reply(200, b"ab", {}, 0)])
def test_an_outage_is_waited_for_a_minute(reply, store, clock):
    def rule(request):
        clock.now += 25
        return reply

    store.rule = rule
    with pytest.raises(RunError, match="did not answer for 60 s"):
        FOLDER.read("a")
    assert 60 < clock.now - 25 <= 6 * 60


def serve(request, content=CONTENT, version='"1"'):
    start = int(request.headers.get("Range", "bytes=0-")[6:-1])
    part = {"Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}"} if start else {}
    return Reply(206 if start else 200, content[start:], {"ETag": version} | part, cut_after=2**20 + 5)


def test_a_long_download_goes_on_from_each_break(store, clock, tmp_path):
    def rule(request):
        clock.now += 50
        return refusal(500, "InternalError") if len(store.requests) % 2 == 0 else serve(request)

    store.rule = rule
    assert FOLDER.download("a", tmp_path / "a") == checksum_of(CONTENT) and (tmp_path / "a").read_bytes() == CONTENT
    assert clock.now > 6 * 60


@pytest.mark.parametrize(
    ("later", "words"),
    [
        (lambda request: serve(request, CONTENT[::-1], '"2"'), "no longer fits"),
        (lambda _: Reply(200, CONTENT), "broke"),
    ],
)
def test_a_download_joins_only_what_belongs_together(later, words, store, tmp_path):
    store.rule = lambda request: serve(request) if len(store.requests) == 1 else later(request)
    with pytest.raises(RunError, match=words):
        FOLDER.download("a", tmp_path / "a")
    assert not list(tmp_path.iterdir())
