"""Arrays and JSON facts in one safetensors file that carries its own checksum, for work that has no manifest yet."""

import hashlib
import json
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from jat_pipeline.storage.folder import Folder

Arrays = dict[str, np.ndarray]


def under(prefix: str, arrays: Arrays) -> Arrays:
    """Returns the arrays whose names have this prefix, without it."""
    return {name.removeprefix(prefix): value for name, value in arrays.items() if name.startswith(prefix)}


def _digest(arrays: Arrays) -> np.ndarray:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(name.encode())
        digest.update(arrays[name].reshape(-1).data)
    return np.frombuffer(digest.digest(), np.uint8)


def bundle_bytes(arrays: Arrays, facts: object) -> bytes:
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    arrays["facts"] = np.frombuffer(json.dumps(facts).encode(), np.uint8)
    return save(arrays | {"sha256": _digest(arrays)})


def read_bundle(folder: Folder, name: str) -> tuple[Arrays, Any] | None:
    """Returns None if it is missing or damaged."""
    try:
        arrays = load(folder.read(name))
        if not np.array_equal(arrays.pop("sha256"), _digest(arrays)):
            return None
    except (FileNotFoundError, SafetensorError, KeyError):
        return None
    facts = json.loads(arrays.pop("facts").tobytes())
    return arrays, facts
