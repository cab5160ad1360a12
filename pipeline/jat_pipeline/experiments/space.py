"""The settings that a sweep varies, and the combinations that it tries."""

import math
import random
import re
from collections.abc import Sequence

from jat_pipeline.errors import InputError
from jat_pipeline.settings.choices import flatten, read_yaml
from jat_pipeline.settings.schema import Value, Values
from jat_pipeline.settings.values import check_key, parse

Space = dict[str, list[Value]]
MOST_TRIALS = 10_000
_FIXED = {
    "train.seed": "Use --seeds.",
    "train.metric": "Trials must be ranked by one metric.",
    "train.inductive": "All trials share one graph.",
}


def read_space(file: str | None, flags: Sequence[str]) -> Space:
    """Reads a YAML file of lists, and then `KEY=A,B` flags, in which a list-valued choice is `[15,10]`."""
    given = flatten(read_yaml(file)) if file else {}
    for flag in flags:
        key, _, text = flag.partition("=")
        given[check_key(key.strip())] = [value.strip() for value in re.findall(r"\s*\[[^]]*\]|[^,]+", text)]
    if not given:
        raise InputError("A sweep needs something to vary, such as `--vary train.lr=0.003,0.01`.")
    space: Space = {}
    for key, values in given.items():
        if key in _FIXED or not (key.startswith(("structure.", "model.", "train.")) or key == "data.normalize"):
            reason = _FIXED.get(key, "Choose among data.normalize and the structure, model and train settings.")
            raise InputError(f"A sweep cannot vary {key}. {reason}")
        if not isinstance(values, list) or not values:
            raise InputError(f"{key} needs a list of values to try, such as `--vary {key}=A,B`.")
        space[key] = list(dict.fromkeys(parse(key, value) for value in values))
        if None in space[key]:
            raise InputError(f"A sweep tries definite values, and {key} lists auto. Give a value instead.")
    return space


def combinations(space: Space, trials: int | None, seed: int) -> list[Values]:
    """Their order is random but seeded, so that asking for more `trials` later keeps the earlier ones."""
    total = math.prod(map(len, space.values()))
    count = total if trials is None else min(trials, total)
    if not 0 < count <= MOST_TRIALS:
        raise InputError(f"A sweep runs 1 to {MOST_TRIALS:,} trials, not {count:,}. Set --trials.")
    generator = random.Random(seed)
    chosen: dict[tuple[Value, ...], None] = {}
    while len(chosen) < count:
        chosen[tuple(generator.choice(values) for values in space.values())] = None
    return [dict(zip(space, values, strict=True)) for values in chosen]
