"""How the training workers find each other. Only they need torch, which takes seconds to import."""

import ipaddress
import uuid
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import ray
import ray.train
from ray.train.backend import Backend, BackendConfig


def rendezvous(uses_gpu: bool, scratch: str) -> BackendConfig:
    """Ray Train's own, over TCP. On a Ray that is bound to loopback, they meet in a file under `scratch` instead.

    torch's TCP store listens on every interface, and asks DNS for the name of even a loopback address.
    """
    backend = "nccl" if uses_gpu else "gloo"
    if _is_loopback(ray.util.get_node_ip_address()):
        return _FileConfig(backend, scratch)
    from ray.train.torch import TorchConfig

    return TorchConfig(backend=backend)


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:  # A host name.
        return False


@dataclass
class _FileConfig(BackendConfig):
    backend: str
    folder: str

    @property
    def backend_cls(self) -> Any:
        return _FileBackend


class _FileBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        store = f"file://{backend_config.folder}/store-{uuid.uuid4().hex}"  # A restart must not find the old one.
        worker_group.execute(_join, backend_config.backend, store)


def _join(backend: str, store: str) -> None:
    import torch.distributed

    context = ray.train.get_context()
    rank = context.get_world_rank()
    count = context.get_world_size()
    torch.distributed.init_process_group(backend, store, timedelta(minutes=30), count, rank)
