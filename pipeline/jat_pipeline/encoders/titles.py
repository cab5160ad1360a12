"""What each of a network's inputs is called in a reason."""

from typing import NamedTuple, Self


class Title(NamedTuple):
    """Inputs of one `group` are one reason. An empty wording says that this side is no reason."""

    group: str
    above: str  # For a value above the typical one.
    below: str = ""

    @classmethod
    def of_number(cls, name: str) -> Self:
        return cls(name, f"{name} high", f"{name} low")

    @classmethod
    def of_mark(cls, name: str) -> Self:
        return cls(name, name)

    @classmethod
    def of_part(cls, name: str) -> Self:
        """One of many numbers that mean something only together."""
        return cls(name, name, name)
