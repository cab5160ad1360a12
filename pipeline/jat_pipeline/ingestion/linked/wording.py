"""What was found in linked tables: as sentences for the summary, as questions, and as a settings file."""

import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from jat_pipeline.errors import InputError, listed
from jat_pipeline.ingestion.linked.reading import Reading
from jat_pipeline.ingestion.linked.table import Link, LinkedTable, Question
from jat_pipeline.ingestion.linked.times import RowTimes
from jat_pipeline.settings.tables import UNANSWERED

_MOST_QUESTIONS = 5


def in_sentences(reading: Reading, times: Mapping[LinkedTable, RowTimes | None]) -> list[str]:
    lines = []
    for table in reading.tables:
        roles = {"nodes": table.is_kind, "events": bool(table.links)}
        part = " and ".join(role for role, has_it in roles.items() if has_it)
        key = f"key {table.key!r}" if table.key else "no key"
        lines.append(f"{table.name}: {table.height:,} rows, as {part}; {key}; {_time_in_words(table, times[table])}")
        lines += [f"  {name} -> {_place(link)}: {_share_in_words(link)}" for name, link in table.links.items()]
    lines += [f"{name}: left out, since {reason}" for name, reason in reading.left_out.items()]
    dated = [table.name for table, own in times.items() if own and not own.is_start]
    if dated:
        lines.append(f"taken as known from each row's time, though a dump may hold later values: {listed(dated, 50)}")
    if dated and (undated := [table.name for table in reading.tables if table.name not in dated]):
        lines.append(f"taken as known from the start, since they have no times: {listed(undated, 50)}")
    return lines


def _time_in_words(table: LinkedTable, times: RowTimes | None) -> str:
    if times is None:
        return "no time"
    words = f"time {table.time!r}"
    if not table.time:
        origin = times.origin.column
        words = f"time from the row that it belongs to, such as {origin.table.context.title}.{origin.name}"
    unknown = np.count_nonzero(np.isnan(times.values))
    return words + (f"; {unknown:,} row(s) have none, and are no events" if unknown else "")


def _share_in_words(link: Link) -> str:
    words = f"{np.floor(1000 * link.share) / 10:g}% resolve"
    if empty := len(link.rows) - link.filled:
        words += f", {empty:,} empty"
    return f"{words} ({link.origin})"


def _place(link: Link) -> str:
    """How `data.tables` names what a link points at."""
    target = link.target
    return target.name if link.target_column == target.key else f"{target.name}.{link.target_column}"


def refuse_doubts(reading: Reading) -> None:
    doubtful = [table for table in reading.tables if table.questions]
    if doubtful:
        questions = [f"{table.name}: {_asked(question)}" for table in doubtful for question in table.questions]
        answers = {table.name: _answer_form(table) for table in doubtful}
        raise InputError(
            " ".join(questions[:_MOST_QUESTIONS])
            + f" Set data.tables to {json.dumps(answers, ensure_ascii=False)} with your answer for each {UNANSWERED}, "
            "or edit the file that `jat schema` writes and give it as --config."
        )
    if not any(table.links for table in reading.tables):
        raise InputError(
            f"No link was found among the tables {listed([*(each.name for each in reading.tables), *reading.left_out])}"
            ". Name their links in data.tables, or give the one table that you mean as the source."
        )


def _asked(question: Question) -> str:
    return f"{question.text} Choose from {listed(question.options)}."


def _answer_form(table: LinkedTable) -> dict[str, Any]:
    """`links` lists all of a table's, so those that were found stand beside the open ones."""
    form: dict[str, Any] = {}
    if open_links := {question.link: UNANSWERED for question in table.questions if question.link}:
        form["links"] = {name: _place(link) for name, link in table.links.items()} | open_links
    if any(question.link is None for question in table.questions):
        form["time"] = UNANSWERED
    return form


def settings_file(reading: Reading, given: Mapping[str, Mapping[str, Any]]) -> str:
    """`given` is the user's `data.tables`, whose paths and ignored tables are kept."""
    lines = [f"# Edit this, answer any {UNANSWERED}, and give it to jat as --config.", "data:", "  tables:"]
    for table in reading.tables:
        asked = {question.link: question for question in table.questions}
        lines.append(f"    {_scalar(table.name)}:  # {table.height:,} rows")
        if "path" in table.given:
            lines.append(f"      path: {_scalar(table.given['path'])}")
        if table.is_trusted:
            lines.append("      ignore: false")
        lines.append(f"      key: {_scalar(table.key or 'none')}")
        lines.append(f"      time: {_open(asked.pop(None)) if None in asked else _scalar(table.time or 'none')}")
        lines.append("      links:" + ("" if table.links or asked else " {}"))
        for name, link in table.links.items():
            lines.append(f"        {_scalar(name)}: {_scalar(_place(link))}  # {_share_in_words(link)}")
        lines += [f"        {_scalar(str(name))}: {_open(question)}" for name, question in asked.items()]
    lines += [f"    {_scalar(name)}: {{ignore: true}}" for name, entry in given.items() if entry.get("ignore")]
    lines += [f"    # {name!r} is left out, since {reason}." for name, reason in reading.left_out.items()]
    return "\n".join(lines)


def _open(question: Question) -> str:
    return f"{_scalar(UNANSWERED)}  # {_asked(question)}"


def _scalar(text: str) -> str:
    """A name as YAML, in which it can be nothing but text."""
    if re.fullmatch(r"\w+(\.\w+)*", text) and text != "null":
        return text
    escaped = (each if each.isprintable() and each not in '"\\' else f"\\U{ord(each):08x}" for each in text)
    return f'"{"".join(escaped)}"'
