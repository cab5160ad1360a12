"""Turning what the user typed into a setting's value, by the setting's annotation."""

import math
import operator
import os
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from jat_pipeline.errors import InputError, nearest
from jat_pipeline.settings.schema import FIELDS

_BOUNDS = {
    "least": (operator.ge, "at least"),
    "above": (operator.gt, "above"),
    "below": (operator.lt, "below"),
    "most": (operator.le, "at most"),
}
_BOOLEANS = {"true": True, "yes": True, "1": True, "on": True, "false": False, "no": False, "0": False, "off": False}


def kinds(key: str) -> tuple[Any, ...]:
    annotation = FIELDS[key].type
    options = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    return tuple(kind for kind in options if kind is not NoneType)


def describe(key: str) -> str:
    """The values that a setting takes, in words."""
    words = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
    parts = []
    for kind in kinds(key):
        if get_origin(kind) is Literal:
            parts.append(", ".join(get_args(kind)))
        elif get_origin(kind) is tuple:
            parts.append("a list of " + ("whole numbers" if get_args(kind)[0] is int else "names"))
        else:
            parts.append(words[kind])
    return " or ".join(parts)


def show(value: Any) -> str:
    """A value as a flag takes it."""
    if isinstance(value, list | tuple):
        return ",".join(map(show, value))
    return "unset" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def check_key(key: str) -> str:
    key = key.replace("-", "_")
    if key not in FIELDS:
        same_name = [known for known in FIELDS if known.endswith("." + key.rpartition(".")[2])]
        hint = f" Did you mean {same_name[0]!r}?" if same_name else nearest(key, FIELDS)
        raise InputError(f"There is no setting {key!r}.{hint} `jat run --help` lists them all.")
    return key


def parse(key: str, given: Any) -> Any:
    """The checked value, or None where `given` leaves the choice to the defaults."""
    takes_text = str in kinds(key) or tuple[str, ...] in kinds(key)
    if given is None or (isinstance(given, str) and given in ("auto", "null") and not takes_text):
        return "auto" if given == "auto" == FIELDS[key].default else None
    for kind in kinds(key):
        try:
            value = _convert(kind, given)
        except (ValueError, TypeError, KeyError):
            continue
        _check_bounds(key, value)
        return value
    words = [word for kind in kinds(key) if get_origin(kind) is Literal for word in get_args(kind)]
    raise InputError(f"{key} cannot be {given!r}: it takes {describe(key)}.{nearest(str(given), words)}")


def _convert(kind: Any, given: Any) -> Any:
    if get_origin(kind) is tuple:
        if isinstance(given, str):
            given = [item.strip() for item in given.strip().removeprefix("[").removesuffix("]").split(",")]
        items = given if isinstance(given, list | tuple) else [given]
        return tuple(_convert(get_args(kind)[0], item) for item in items if item != "")
    if isinstance(given, list | tuple | dict):
        raise TypeError
    text = os.fspath(given) if isinstance(given, os.PathLike) else show(given)
    if get_origin(kind) is Literal:
        return {word.replace("_", "-"): word for word in get_args(kind)}[text.lower().replace("_", "-")]
    if kind is bool:
        return _BOOLEANS[text.lower()]
    value = kind(text)
    if kind is float and not math.isfinite(value):
        raise ValueError
    return value


def _check_bounds(key: str, value: Any) -> None:
    for number in value if isinstance(value, tuple) else [value]:
        for name, bound in FIELDS[key].metadata.items():
            if name in _BOUNDS and not isinstance(number, str) and not _BOUNDS[name][0](number, bound):
                raise InputError(f"{key} must be {_BOUNDS[name][1]} {bound}, not {number}.")
    if (key, value) in (("train.batch_size", 0), ("train.fanout", ())):
        raise InputError(f"{key} cannot be {show(value) or 'empty'}: give a positive number, or -1 for all.")
