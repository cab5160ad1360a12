"""Files on S3.

Through boto3, since Arrow's client cannot copy more than 5 GiB, commits an upload that was cut short, and deletes
a folder only with all that is in it.
"""

import errno
import hashlib
import os
import time
from base64 import b64encode
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from functools import cache
from pathlib import PurePosixPath
from typing import Any, BinaryIO

import boto3
import botocore.session
from boto3.s3.transfer import TransferConfig
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from pyarrow import fs

from jat_pipeline.errors import RunError, refusing
from jat_pipeline.storage import s3
from jat_pipeline.storage.s3_faults import NETWORK_ERRORS, Patience, code_of, in_words
from jat_pipeline.storage.store import BLOCK

_UPLOAD_PART = 16 * 2**20  # Bytes. boto3 makes parts larger where there would be more than S3's 10,000.
_COPY_PART = 128 * 2**20
_THREADS = 8
_DELETED_AT_ONCE = 1000  # S3's limit.
_MISSING = ("NoSuchKey", "404")


@contextmanager
def opened(location: str) -> Iterator["S3Store"]:
    """The store of an s3:// URL, with its faults put into words."""
    settings = tuple(os.environ.get(f"AWS_{name}") for name in ("ACCESS_KEY_ID", "SESSION_TOKEN", "PROFILE"))
    with refusing(f"Cannot use {location}", "Check the AWS_ variables and ~/.aws.", BotoCoreError, ValueError):
        store = _store(location.split("/")[2], s3.endpoint(), s3.region(), settings, os.getpid())
    try:
        yield store
    except (ClientError, BotoCoreError) as error:
        if isinstance(error, ClientError) and code_of(error.response) in _MISSING:
            raise FileNotFoundError(errno.ENOENT, "No such file", location) from None
        _store.cache_clear()  # So that a caller who mends the credentials can try again.
        raise in_words(error, location, store.has_keys) from None


@cache
def _store(bucket: str, endpoint: str | None, region: str | None, *_: object) -> "S3Store":
    """The further arguments tell when a new one is needed. A forked child must not share its parent's connections."""
    return S3Store(bucket, endpoint, region)


def _in_parts(size: int) -> TransferConfig:
    # boto3's other transfer client would bypass our retries.
    return TransferConfig(size, _THREADS, size, preferred_transfer_client="classic")


def _of_any_version(params: dict[str, Any], **_: object) -> None:
    """SeaweedFS denies the ETag that it gave a file of large parts. We copy only under a lease, so none is needed."""
    params.pop("CopySourceIfMatch", None)


def _with_digest(params: dict[str, Any], **_: object) -> None:
    """A bucket with Object Lock takes no write without a checksum, and MD5 is the one that every store knows."""
    body = params["Body"]
    content = body if isinstance(body, bytes) else body.read()
    if content is not body:
        body.seek(0)
    params["ContentMD5"] = b64encode(hashlib.md5(content, usedforsecurity=False).digest()).decode()


class S3Store:
    """Paths are `bucket/key`."""

    def __init__(self, bucket: str, endpoint: str | None, region: str | None) -> None:
        core = botocore.session.get_session()
        # An instance's metadata service turns some away when all its workers ask for their keys at once.
        attempts = "metadata_service_num_attempts"
        core.set_config_variable(attempts, max(3, core.get_config_variable(attempts)))
        session = boto3.Session(botocore_session=core)
        self.has_keys = session.get_credentials() is not None
        config = Config(
            signature_version="s3v4" if self.has_keys else UNSIGNED,  # A public bucket needs none.
            connect_timeout=5,
            read_timeout=30,
            retries={"mode": "standard", "total_max_attempts": 1},
            max_pool_connections=2 * _THREADS,
            s3={"addressing_style": "path" if endpoint else "auto"},
            # Not every store knows Amazon's newer checksums, and every file has ours.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        self._bucket = bucket
        self._client = session.client("s3", region, endpoint_url=endpoint, config=config)
        known = (session.get_available_regions("s3", partition) for partition in session.get_available_partitions())
        self._patience = Patience(bucket, bool(endpoint) or not region or any(region in some for some in known))
        self._client.meta.events.register_first("needs-retry.s3", self._patience.needs_retry)
        self._client.meta.events.register("before-parameter-build.s3.UploadPartCopy", _of_any_version)
        for operation in ("PutObject", "UploadPart"):
            self._client.meta.events.register_first(f"before-parameter-build.s3.{operation}", _with_digest)

    def _at(self, path: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": _key(path)}

    def _file(self, path: str) -> fs.FileInfo | None:
        if not _key(path):
            return None
        try:
            head = self._client.head_object(**self._at(path))
        except ClientError as error:
            if code_of(error.response) in _MISSING:
                return None
            if code_of(error.response) in ("400", "403"):  # The answer to a HEAD has no body to say why.
                self._client.get_object(**self._at(path), Range="bytes=0-0")["Body"].close()
            raise
        return None if _is_folder(head) else _file_info(path, head["ContentLength"], head["LastModified"])

    def is_file(self, path: str) -> bool:
        return self._file(path) is not None

    def info(self, path: str) -> fs.FileInfo:
        if (file := self._file(path)) is not None:
            return file
        first = self._client.list_objects_v2(Bucket=self._bucket, Prefix=_prefix(path), MaxKeys=1)
        return fs.FileInfo(path, fs.FileType.Directory if first.get("Contents") else fs.FileType.NotFound)

    def _pages(self, operation: str, prefix: str, **options: str) -> Iterator[dict[str, Any]]:
        return self._client.get_paginator(operation).paginate(Bucket=self._bucket, Prefix=prefix, **options)

    def entries(self, path: str, recursive: bool) -> list[fs.FileInfo]:
        files = []
        folders = set()
        prefix = _prefix(path)
        for page in self._pages("list_objects_v2", prefix, **({} if recursive else {"Delimiter": "/"})):
            folders |= {each["Prefix"].removeprefix(prefix).rstrip("/") for each in page.get("CommonPrefixes", ())}
            for each in page.get("Contents", ()):
                name = each["Key"].removeprefix(prefix)
                folders |= {name[:end] for end, character in enumerate(name) if character == "/"}
                if name and not name.endswith("/"):  # Otherwise it marks a folder.
                    files.append(_file_info(f"{path}/{name}", each["Size"], each["LastModified"]))
        return [*(fs.FileInfo(f"{path}/{name}", fs.FileType.Directory) for name in sorted(folders) if name), *files]

    def blocks(self, path: str) -> Iterator[bytes]:
        """A broken download goes on from where it stopped, in the same version of the file."""
        done = 0
        version = ""
        breaks = 0
        failing_since = 0.0
        while True:
            span = {"Range": f"bytes={done}-"} if done else {}
            answer = self._client.get_object(**self._at(path), **span)
            if _is_folder(answer):
                raise FileNotFoundError(errno.ENOENT, "A folder, not a file", f"s3://{path}")
            if done and ("ContentRange" not in answer or answer.get("ETag") != version):
                raise RunError(f"The download of s3://{path} broke, and the rest no longer fits it. Run again.")
            version = answer.get("ETag")
            try:
                with closing(answer["Body"]) as body:
                    for block in body.iter_chunks(BLOCK):
                        done += len(block)
                        breaks = 0
                        yield block
                return
            except NETWORK_ERRORS:
                if not breaks:
                    failing_since = time.monotonic()
                breaks += 1
                if (pause := self._patience.pause(failing_since, breaks)) is None:
                    raise
                time.sleep(pause)

    def read(self, path: str) -> bytes:
        return b"".join(self.blocks(path))

    def put(self, path: str, source: BinaryIO) -> None:
        """S3 drops a request that is shorter than it said, and shows an upload in parts only once it is completed."""
        size = source.seek(0, os.SEEK_END)
        source.seek(0)
        if size < _UPLOAD_PART:
            self._client.put_object(**self._at(path), Body=source.read())
        else:
            self._client.upload_fileobj(source, **self._at(path), Config=_in_parts(_UPLOAD_PART))

    def link(self, path: str, target: str) -> None:
        """A copy inside the store. One request copies at most 5 GiB."""
        if (file := self._file(path)) is not None and file.size >= _COPY_PART:
            self._abort_uploads(_key(target), exactly=True)
            try:
                self._client.copy(self._at(path), **self._at(target), Config=_in_parts(_COPY_PART))
                return
            except ClientError as error:
                if code_of(error.response) != "NotImplemented":  # Some stores copy only whole files.
                    raise
        self._client.copy_object(CopySource=self._at(path), **self._at(target))

    def move(self, path: str, target: str) -> None:
        self.link(path, target)
        self.remove(path)

    def remove(self, path: str) -> None:
        self._client.delete_object(**self._at(path))

    def _keys(self, path: str) -> list[str]:
        pages = self._pages("list_objects_v2", _prefix(path))
        return [each["Key"] for page in pages for each in page.get("Contents", ())]

    def remove_all(self, path: str) -> None:
        self._abort_uploads(_prefix(path))
        keys = self._keys(path)
        files = [key for key in reversed(keys) if not key.endswith("/")]  # Our `_` records go after the work.
        for start in range(0, len(files), _DELETED_AT_ONCE):
            self._remove_keys(files[start : start + _DELETED_AT_ONCE])
        self._remove_folders(path, keys)

    def _remove_keys(self, keys: list[str]) -> None:
        with suppress(ClientError):  # Not every store deletes in bulk. One by one, a refusal is also named.
            batch = {"Objects": [{"Key": key} for key in keys], "Quiet": True}
            answer = self._client.delete_objects(Bucket=self._bucket, Delete=batch)
            keys = [each["Key"] for each in answer.get("Errors", ())]
        for key in keys:
            self._client.delete_object(Bucket=self._bucket, Key=key)

    def remove_if_empty(self, path: str) -> None:
        keys = self._keys(path)
        if all(key.endswith("/") for key in keys):
            self._remove_folders(path, keys)

    def _remove_folders(self, path: str, keys: list[str]) -> None:
        """Other clients leave a key `NAME/` for a folder, and some stores keep an empty one until that is deleted."""
        parents = {f"{parent}/" for key in keys for parent in PurePosixPath(f"{key}_").parents}
        for folder in sorted(parents | {_prefix(path)}, reverse=True):
            if folder and folder.startswith(_prefix(path)):
                with suppress(ClientError):
                    self._client.delete_object(Bucket=self._bucket, Key=folder)

    def _abort_uploads(self, prefix: str, exactly: bool = False) -> None:
        """The parts that a killed writer left are unseen, but billed."""
        with suppress(ClientError):  # The keys may not allow it.
            for page in self._pages("list_multipart_uploads", prefix):
                for each in page.get("Uploads", ()):
                    if each["Key"] == prefix or (not exactly and each["Key"].startswith(prefix)):
                        self._client.abort_multipart_upload(
                            Bucket=self._bucket, Key=each["Key"], UploadId=each["UploadId"]
                        )


def _key(path: str) -> str:
    return path.partition("/")[2]


def _prefix(path: str) -> str:
    return f"{_key(path)}/".removeprefix("/")


def _is_folder(answer: dict[str, Any]) -> bool:
    """Some stores answer for a folder as for an empty file."""
    return not answer.get("ContentLength") and (
        "directory" in answer.get("ContentType", "") or answer.get("ETag") == '""'
    )


def _file_info(path: str, size: int, changed: datetime) -> fs.FileInfo:
    return fs.FileInfo(path, fs.FileType.File, size=size, mtime_ns=round(changed.timestamp() * 1000) * 10**6)
