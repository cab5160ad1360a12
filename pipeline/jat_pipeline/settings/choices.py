"""What the user chose: a preset, a settings file and single settings, in rising order of force."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jat_pipeline.errors import InputError, nearest
from jat_pipeline.settings.schema import SECTIONS, Settings, Value, Values
from jat_pipeline.settings.values import check_key, parse

PRESETS = ("default", "best", "paper", "tuned")


@dataclass(frozen=True)
class Choices:
    preset: str = "default"
    values: Values = field(default_factory=dict)

    @classmethod
    def gather(
        cls,
        preset: str | None = None,
        config: str | os.PathLike | None = None,
        settings: Mapping[str, object] | None = None,
    ) -> "Choices":
        from_file = read_yaml(config) if config is not None else {}
        preset_in_file = from_file.pop("preset", None)
        preset = str(preset or preset_in_file or "default")
        if preset not in PRESETS:
            raise InputError(
                f"There is no preset {preset!r}; choose from {', '.join(PRESETS)}.{nearest(preset, PRESETS)}"
            )
        try:
            values = {key: parse(key, value) for key, value in flatten(from_file).items()}
        except InputError as error:
            raise InputError(f"{config}: {error}") from None
        values |= {key: parse(key, value) for key, value in flatten(settings or {}).items()}
        return cls(preset, {key: value for key, value in values.items() if value is not None})

    @property
    def given(self) -> Settings:
        """The choices over the declared defaults, with nothing taken from a preset or a graph."""
        return Settings.from_flat(self.values)

    def section(self, *names: str) -> Values:
        """Returns the choices in these sections, or under these keys, in JSON's types."""
        given = self.given.flat()
        return {key: given[key] for key in self.values if key in names or key.partition(".")[0] in names}

    def over(self, defaults: Mapping[str, Value]) -> "Choices":
        return Choices(self.preset, {key: v for key, v in defaults.items() if v is not None} | self.values)

    def but(self, values: Mapping[str, Value]) -> "Choices":
        return Choices(self.preset, self.values | dict(values))


def flatten(settings: Mapping[str, object]) -> dict[str, object]:
    """Turns sections into dotted keys, and checks every key."""
    flat: dict[str, object] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping) and "." not in str(key):
            flat |= {check_key(f"{key}.{name}"): inner for name, inner in value.items()}
        elif not (key in SECTIONS and value in (None, "")):
            flat[check_key(str(key))] = value
    return flat


def read_yaml(path: str | os.PathLike) -> dict[str, object]:
    """Scalars stay text, so that `007`, `no` and `1e-3` mean what they would as flags."""
    import yaml

    class TextLoader(yaml.BaseLoader):
        def construct_scalar(self, node: Any) -> Any:
            return None if node.style is None and node.value in ("", "~", "null") else node.value

        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            keys = [key.value for key, _ in node.value]
            if repeated := [key for key in keys if keys.count(key) > 1]:
                raise InputError(f"{path} gives {repeated[0]!r} twice. Merge the two.")
            return super().construct_mapping(node, deep)

    try:
        content = yaml.load(Path(path).read_bytes(), TextLoader)
    except OSError as error:
        raise InputError(f"Cannot read the settings file {path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict | None):
        raise InputError(f"{path} must hold sections of settings, such as `train: {{epochs: 5}}`.")
    return content or {}
