"""The S3 client, and patience with it."""

import os
import time
from collections.abc import Callable
from functools import cache
from typing import TypeVar

from pyarrow import fs

from jat_pipeline.errors import InputError, RunError
from jat_pipeline.runtime.progress import log

OUTAGE_SECONDS = 60
# What a worker needs to reach the same store. Keys are not passed on: Ray shows its environments.
SHARED_VARIABLES = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_REGION", "AWS_DEFAULT_REGION")
_LASTING_FAULTS = ("ACCESS_DENIED", "NO_SUCH_BUCKET", "INVALID_ACCESS_KEY_ID", "SIGNATURE_DOES_NOT_MATCH")

T = TypeVar("T")


def endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


def file_system(bucket: str) -> fs.S3FileSystem:
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    return _client(bucket, endpoint(), region, os.environ.get("AWS_ACCESS_KEY_ID"))


@cache
def _client(bucket: str, endpoint: str | None, region: str | None, key: str | None) -> fs.S3FileSystem:
    if key:
        # With keys at hand, the client has no reason to ask a cloud's metadata address for anything.
        os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    return fs.S3FileSystem(
        endpoint_override=endpoint,
        region=region or ("us-east-1" if endpoint else fs.resolve_s3_region(bucket)),
        connect_timeout=5,
        request_timeout=30,
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),
    )


def patiently(action: Callable[[], T], location: str) -> T:
    """Repeat an action that is safe to repeat until the store answers."""
    deadline = None
    while True:
        try:
            return action()
        except FileNotFoundError:
            raise
        except OSError as error:
            if error.errno is not None:
                raise  # From the local disk.
            if any(fault in str(error) for fault in _LASTING_FAULTS):
                raise InputError(
                    f"Cannot use {location}. Check that the bucket exists and your keys allow it: {error}"
                ) from None
            if deadline is None:
                deadline = time.monotonic() + OUTAGE_SECONDS
                log(f"{location} does not answer; trying again for {OUTAGE_SECONDS} s")
            if time.monotonic() > deadline:
                raise RunError(
                    f"{location} did not answer for {OUTAGE_SECONDS} s. Run again to resume: {error}"
                ) from None
            time.sleep(1)
