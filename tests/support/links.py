"""Generated tables of links. Users and items fall into tastes, and most links stay within one."""

import numpy as np
import pandas as pd

from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.storage.folder import Folder

LINKS = {"data.task": "links"}
SHOP = LINKS | {"data.source_kind": "user", "data.target_kind": "item"}
TASTES = 8
START = pd.Timestamp("2024-01-01")


def likes(users=240, items=400, each=12, loyalty=0.9, seed=0):
    """User n and item n have the taste n % TASTES."""
    random = np.random.default_rng(seed)
    who = np.repeat(np.arange(users), each)
    tastes = np.where(random.random(len(who)) < loyalty, who, random.integers(TASTES, size=len(who))) % TASTES
    what = random.integers(items // TASTES, size=len(who)) * TASTES + tastes
    pairs = pd.DataFrame({"user": [f"u{n}" for n in who], "item": [f"i{n}" for n in what]})
    return pairs.drop_duplicates(ignore_index=True)


def dated(pairs, days=360, seed=0):
    return pairs.assign(
        time=START + pd.to_timedelta(np.random.default_rng(seed).uniform(0, days, len(pairs)), "D").round("s")
    )


def friends(**options):
    """Each pair is listed once, in no particular order."""
    pairs = likes(240, 240, **options).map(lambda name: int(name[1:])).set_axis(["source", "target"], axis=1)
    unordered = pd.DataFrame(np.sort(pairs, axis=1))
    return pairs[~unordered.duplicated() & (pairs.source != pairs.target)]


def taste(ids):
    return ids.astype(str).str.lstrip("ui").astype(int) % TASTES


def lists(result):
    return getattr(result, "predictions", result).table().to_pandas()


def as_set(frame):
    return set(map(tuple, frame.iloc[:, :2].to_numpy().tolist()))


def recommended(result):
    return as_set(lists(result)[["id", "candidate"]])


def periods(graph):
    """The stored links by their ids, with their periods."""
    stored = StoredGraph(Folder.at(graph))
    sources, targets = stored.ids.to_numpy(zero_copy_only=False)[stored.array("edges0_ends")]
    return pd.DataFrame({"source": sources, "target": targets, "period": stored.array("edges0_periods")})
