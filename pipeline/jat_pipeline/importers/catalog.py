"""Data sets by name: found under `JAT_DATA`, in PyG's and OGB's own layouts, or downloaded to the cache."""

import os
from pathlib import Path

from filelock import FileLock

from jat.runtime.cache import cache_root
from jat_pipeline.errors import InputError
from jat_pipeline.importers.download import download, unpack
from jat_pipeline.importers.formats.ogb import published_data_sets

_PLANETOID = "https://github.com/kimiyoung/planetoid/raw/master/data"
_COAUTHOR = "https://github.com/shchur/gnn-benchmark/raw/master/data/npz"
_FOLDERS = {
    "cora": "Cora",
    "citeseer": "CiteSeer",
    "pubmed": "PubMed",
    "coauthor-cs": "CS",
    "ogbn-arxiv": "ogbn_arxiv",
    "ogbn-products": "ogbn_products",
}
NAMES = ("demo", *_FOLDERS)


def _ogb_url(name: str) -> str:
    published = published_data_sets()
    if name not in published:
        raise InputError(f"Downloading {name} needs the ogb package. Install it, or put the data set under JAT_DATA.")
    return published[name]["url"].replace("http://", "https://")


def find(name: str) -> Path:
    folder = _FOLDERS[name]
    if root := os.environ.get("JAT_DATA"):
        for place in (folder, f"Planetoid/{folder}", f"Coauthor/{folder}", name, f"{name}/{folder}"):
            if Path(root, place, "raw").expanduser().is_dir():
                return Path(root, place).expanduser()
    target = cache_root() / "data" / folder
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_name(f".{folder}.lock")):
        if name == "coauthor-cs":
            download(f"{_COAUTHOR}/ms_academic_cs.npz", target / "raw" / "ms_academic_cs.npz")
        elif not name.startswith("ogbn-"):
            for file, sha256 in map(str.split, Path(__file__).with_name("checksums.txt").read_text().splitlines()):
                if file.startswith(f"ind.{name}."):
                    download(f"{_PLANETOID}/{file}", target / "raw" / file, sha256)
        elif not target.exists():
            download(_ogb_url(name), target.with_suffix(".zip"))
            unpack(target.with_suffix(".zip"), target)
    return target
