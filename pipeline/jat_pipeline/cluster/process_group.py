"""How the training workers find each other."""

import ipaddress
import uuid
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import ray
import ray.train
import torch.distributed
from ray.train.backend import Backend
from ray.train.torch import TorchConfig


def torch_config(uses_gpu: bool, scratch: str) -> TorchConfig:
    """On a Ray that is bound to loopback, they meet in a file under `scratch`.

    torch's usual TCP store listens on every interface, and asks DNS for the name of even a loopback address.
    """
    backend = "nccl" if uses_gpu else "gloo"
    try:
        is_loopback = ipaddress.ip_address(ray.util.get_node_ip_address()).is_loopback
    except ValueError:  # A host name.
        is_loopback = False
    return _FileConfig(backend=backend, folder=scratch) if is_loopback else TorchConfig(backend=backend)


@dataclass
class _FileConfig(TorchConfig):
    folder: str = ""

    @property
    def backend_cls(self) -> Any:
        return _FileBackend


class _FileBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        store = f"file://{backend_config.folder}/store-{uuid.uuid4().hex}"  # A restart must not find the old one.
        worker_group.execute(_join, backend_config.backend, store, backend_config.timeout_s)


def _join(backend: str, store: str, seconds: int) -> None:
    context = ray.train.get_context()
    rank, count = context.get_world_rank(), context.get_world_size()
    torch.distributed.init_process_group(backend, store, timedelta(seconds=seconds), count, rank)
