"""Where S3 is, and how long it may be away."""

import os

OUTAGE_SECONDS = 60
# What a worker needs to reach the same store. Keys are not passed on: Ray shows its environments.
SHARED_VARIABLES = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_REGION", "AWS_DEFAULT_REGION")


def endpoint() -> str | None:
    url = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or None
    return f"https://{url}" if url and "://" not in url else url


def region() -> str | None:
    return os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or None
