"""Typed JSON."""

import hashlib
import json
from typing import Any

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    def to_json(self) -> dict[str, Any]:
        """Fields that were never given are left out, so that a record is written back as it was read."""
        return self.model_dump(exclude_unset=True, by_alias=True)


class Checksum(Record):
    bytes: int
    sha256: str


def fingerprint(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=_as_json).encode()).hexdigest()[:16]


def json_bytes(content: object) -> bytes:
    return json.dumps(content, indent=1, allow_nan=False, default=_as_json).encode()


def _as_json(record: Record) -> dict[str, Any]:
    return record.to_json()
