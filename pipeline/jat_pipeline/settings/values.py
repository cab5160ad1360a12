"""Turning what the user typed into a setting's value, by the setting's annotation."""

import json
import os
import re
from collections.abc import Callable, Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from jat_pipeline.errors import InputError, nearest
from jat_pipeline.settings.schema import COLUMN_TYPES, FIELDS, TableValues, Value
from jat_pipeline.settings.tables import SHAPES, UNANSWERED, edge_entries, linked_entries, mapping_entries

# Our name for each bound, pydantic's, and its words.
_BOUNDS = (("least", "ge", "at least"), ("above", "gt", "above"), ("below", "lt", "below"), ("most", "le", "at most"))


def kinds(key: str) -> tuple[Any, ...]:
    annotation = FIELDS[key].type
    options = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    return tuple(kind for kind in options if kind is not NoneType)


def describe(key: str) -> str:
    """Says in words which values a setting takes."""
    if key in SHAPES:
        return SHAPES[key]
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


def show(value: object) -> str:
    """Writes a value as a flag takes it."""
    if isinstance(value, dict) or (isinstance(value, list | tuple) and value and isinstance(value[0], dict)):
        return json.dumps(value, ensure_ascii=False)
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


def parse(key: str, given: object) -> Value:
    """Returns the checked value, or None where `given` leaves the choice to the defaults."""
    from pydantic import ValidationError

    if key == "data.node_tables":
        return {
            _kind_name(kind): str(parse("data.nodes", path)) for kind, path in mapping_entries(key, given).items()
        } or None
    if key == "data.types":
        return {str(column): _type_name(name) for column, name in mapping_entries(key, given).items()} or None
    if key == "data.date_format":
        if isinstance(given, str) and not re.match(r"\s*\{|[^%]+=", given):
            return _date_format(given)
        return {str(column): _date_format(each) for column, each in mapping_entries(key, given).items()} or None
    if key == "data.edge_tables":
        return tuple(map(_edge_table, edge_entries(given))) or None
    if key == "data.tables":
        return {name: _linked_table(name, entry) for name, entry in linked_entries(given).items()} or None
    if key in ("data.source_kind", "data.target_kind") and given is not None:
        return _kind_name(given)
    takes_text = str in kinds(key) or tuple[str, ...] in kinds(key)
    if given is None or (isinstance(given, str) and given in ("auto", "null") and not takes_text):
        return "auto" if given == "auto" == FIELDS[key].default else None
    for kind in kinds(key):
        try:
            value = _validator(key, kind)(_as_typed(kind, given))
        except ValidationError as error:
            problem = error.errors()[0]
            for name, theirs, words in _BOUNDS:
                if theirs in problem.get("ctx", ()):
                    bound = FIELDS[key].metadata[name]
                    raise InputError(f"{key} must be {words} {bound}, not {problem['input']}.") from None
            continue
        if (key, value) in (("train.batch_size", 0), ("train.fanout", ())):
            raise InputError(f"{key} cannot be {show(value) or 'empty'}: give a positive number, or -1 for all.")
        return value
    options = [word for kind in kinds(key) if get_origin(kind) is Literal for word in get_args(kind)]
    raise InputError(f"{key} cannot be {given!r}: it takes {describe(key)}.{nearest(str(given), options)}")


def _kind_name(given: object) -> str:
    if not isinstance(given, str) or not given.strip() or ":" in given:
        raise InputError(f"{given!r} cannot name a kind of node. Use a word without a colon, such as user.")
    return given.strip()


def _type_name(given: object) -> str:
    name = str(given).strip().lower()
    if name not in COLUMN_TYPES:
        raise InputError(
            f"data.types has no type {given!r}.{nearest(name, COLUMN_TYPES)} It takes {', '.join(COLUMN_TYPES)}."
        )
    return name


def _date_format(given: object) -> str:
    if not isinstance(given, str) or "%" not in given:
        raise InputError(f"data.date_format cannot be {given!r}. Write it as strptime does, such as %d/%m/%Y.")
    return given


def _edge_table(entry: Mapping[str, object]) -> TableValues:
    """Each value is checked as the setting of the same name is."""
    like = {"path": "nodes", "name": "nodes"}
    values: dict[str, Any] = {name: parse(f"data.{like.get(name, name)}", value) for name, value in entry.items()}
    return {name: list(v) if isinstance(v, tuple) else v for name, v in sorted(values.items()) if v is not None}


def _linked_table(name: str, entry: Mapping[str, object]) -> dict[str, Any]:
    """A key, a time or links that are given as empty mean that there is none."""

    def answered(value: object, what: str) -> str:
        if value == UNANSWERED or not isinstance(value, str | int | None):
            raise InputError(f"data.tables has {value!r} for {what} of {name!r}. Write a name there, or none.")
        return "none" if value in (None, "") else str(value)

    values: dict[str, Any] = {part: answered(entry[part], f"the {part}") for part in ("key", "time") if part in entry}
    if "links" in entry:
        links = {} if entry["links"] in (None, "", "none") else entry["links"]
        if not isinstance(links, Mapping):
            raise InputError(f"data.tables cannot have the links {links!r}: it takes {SHAPES['data.tables']}.")
        values["links"] = {str(column): answered(table, f"the link {column!r}") for column, table in links.items()}
    if entry.get("path") is not None:
        values["path"] = parse("data.nodes", entry["path"])
    if "ignore" in entry:
        if (ignores := show(entry["ignore"]).lower()) not in ("true", "false", "yes", "no"):
            raise InputError(f"data.tables has {entry['ignore']!r} for ignore. Write true or false.")
        values["ignore"] = ignores in ("true", "yes")
    return values


@cache
def _validator(key: str, kind: Any) -> Callable[[object], Value]:
    from pydantic import ConfigDict, Field, TypeAdapter

    bounds = {theirs: FIELDS[key].metadata[name] for name, theirs, _ in _BOUNDS if name in FIELDS[key].metadata}
    if kind in (int, float):
        kind = Annotated[kind, Field(**bounds)]
    elif kind == tuple[int, ...]:
        kind = tuple[Annotated[int, Field(**bounds)], ...]
    return TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False)).validate_python


def _as_typed(kind: Any, given: object) -> object:
    """Turns a value into a flag's text, so that it means the same from Python, a file or the command line."""
    if get_origin(kind) is tuple:
        if isinstance(given, str):
            given = [item.strip() for item in given.strip().removeprefix("[").removesuffix("]").split(",")]
        return [_as_typed(str, item) for item in (given if isinstance(given, list | tuple) else [given]) if item != ""]
    if isinstance(given, list | tuple | dict):
        return given
    text = os.fspath(given) if isinstance(given, os.PathLike) else show(given)
    spellings = {word.replace("_", "-"): word for word in get_args(kind)}
    return spellings.get(text.lower().replace("_", "-"), text)
