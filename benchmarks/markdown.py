"""Tables as the docs hold them."""

from collections.abc import Sequence


def line(cells: Sequence[object]) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def table(header: Sequence[object], rows: Sequence[Sequence[object]]) -> str:
    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])
