"""A Ray cluster whose nodes are hosts of their own, with their own network, name, processes and disk.

The process that uses this must run under `PRIVATE`, in a network that leads nowhere. It is the hosts' switch.
Ray keeps its default patience with a silent node, so the waits are those of a real cluster.
"""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

import psutil

from jat_pipeline.cluster.connect import loopback_only
from tests.support.cluster import NO_SPARE_WORKERS
from tests.support.processes import CHECKOUT, end_tree, start, wait_for

PRIVATE = [
    "unshare",
    "--user",
    "--map-root-user",
    "--net",
    "--mount",
    "--pid",
    "--fork",
    "--kill-child",
    "--mount-proc",
]
DISK = "/mnt"  # Each host has an empty one.
_RAY = Path(sys.executable).with_name("ray")
_RAY_PORT = 6379
_SWITCH = 1
_MOST_HOSTS = 250
_SECONDS_UNTIL_MARKED_DEAD = 60  # Ray's default health checks take about this long to give up on a silent node.


def _run(*words):
    subprocess.run([str(word) for word in words], check=True)


def _address(number):
    return f"192.0.2.{number}"  # These addresses are set aside for examples.


def can_make_hosts():
    has_programs = all(map(shutil.which, ["ip", "unshare", "nsenter", "socat"]))
    trial = [*PRIVATE, "ip", "link", "add", "name", "switch", "type", "bridge"]
    return has_programs and subprocess.run(trial).returncode == 0


def _relay(listens_on, forwards_to, port):
    return "socat", f"TCP-LISTEN:{port},bind={listens_on},fork,reuseaddr,nodelay", f"TCP:{forwards_to}:{port},nodelay"


class Host:
    """It reaches the S3 server at the same loopback address as the switch does, but through its cable."""

    def __init__(self, number, environment, logs, s3_port):
        self.name = f"host{number}"
        self.address = _address(number)
        self.environment = environment
        self.log = logs / f"{self.name}.log"
        self._cut_at = None
        own = "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"
        self._machine = start("unshare", *own, "bash", "-c", "echo up; sleep infinity & wait")
        self._machine.stdout.readline()
        (self._init,) = psutil.Process(self._machine.pid).children()
        self._namespace = os.readlink(f"/proc/{self._init.pid}/ns/pid")

        _run("ip", "link", "add", "name", self.name, "type", "veth", "peer", "name", "eth0", "netns", self._init.pid)
        _run("ip", "link", "set", self.name, "master", "switch", "up")
        for command in (
            f"hostname {self.name}",
            f"mount -t tmpfs disk {DISK}",
            "ip link set lo up",
            f"ip address add {self.address}/24 dev eth0",
            "ip link set eth0 up",
        ):
            _run(*self._inside(), *command.split())
        self.start(*_relay("127.0.0.1", _address(_SWITCH), s3_port), stdout=subprocess.DEVNULL)

    def _inside(self):
        return "nsenter", f"--target={self._init.pid}", "--net", "--uts", "--pid", "--mount", f"--wd={Path.cwd()}"

    def start(self, *words, **options):
        return start(*self._inside(), *words, env=self.environment, **options)

    def start_ray(self, *options):
        common = "--block", f"--node-ip-address={self.address}", f"--object-store-memory={80 * 2**20}"
        with self.log.open("w") as log:
            self.ray = self.start(_RAY, "start", *common, *options, stdout=log)

    def wait_for_ray(self):
        wait_for(lambda: "Ray runtime started" in self.log.read_text(), self.ray, pause=0.3)

    def holds(self, process):
        return os.readlink(f"/proc/{process.pid}/ns/pid") == self._namespace

    def cut_off(self):
        """Its packets vanish, and neither side is told."""
        _run("ip", "link", "set", self.name, "nomaster")
        self._cut_at = time.monotonic()

    @property
    def is_cut_off(self):
        return self._cut_at is not None

    @property
    def is_marked_dead(self):
        return self.is_cut_off and time.monotonic() - self._cut_at > _SECONDS_UNTIL_MARKED_DEAD

    def connect_again(self):
        _run("ip", "link", "set", self.name, "master", "switch")
        self._cut_at = None

    def power_off(self):
        """No other host hears of it, since the cable goes first."""
        self.cut_off()
        with suppress(psutil.NoSuchProcess):
            self._init.kill()


class Hosts:
    """A head without CPUs, where the drivers run, and some nodes of one CPU."""

    def __init__(self, nodes, environment, logs, s3_port):
        self._wanted = nodes
        numbers = count(_SWITCH + 1)
        self._new_host = lambda: Host(next(numbers), environment, logs, s3_port)
        self._start_cluster()

    def _start_cluster(self):
        self.head = self._new_host()
        head = "--head", f"--port={_RAY_PORT}", "--num-cpus=0", "--include-dashboard=false", f"--temp-dir={DISK}/ray"
        self.head.start_ray(*head)
        self.head.wait_for_ray()
        self.nodes = []
        self.replace_lost_nodes()
        for node in self.nodes:
            node.wait_for_ray()

    def replace_lost_nodes(self):
        """Replaces nodes as an autoscaler would. One that Ray has marked dead goes on working until it ends."""
        for node in [node for node in self.nodes if node.ray.poll() is not None]:
            node.power_off()
            self.nodes.remove(node)
        while sum(not node.is_marked_dead for node in self.nodes) < self._wanted:
            self.nodes.append(node := self._new_host())
            node.start_ray(f"--address={self.head.address}:{_RAY_PORT}", "--num-cpus=1")

    def replace_head(self):
        """A new head has forgotten the nodes, so it gets new ones. The old ones go on until they end by themselves."""
        self.head.power_off()
        self._start_cluster()

    def busy_worker(self):
        """Returns a process that is doing a stage's work now, with its node, or None."""
        for process in psutil.process_iter(["cmdline"]):
            if " ".join(process.info["cmdline"] or ()).startswith(("ray::_run", "ray::RayTrainWorker")):
                for node in self.nodes:
                    with suppress(OSError):
                        if node.holds(process) and not node.is_cut_off:
                            return process, node
        return None


@contextmanager
def running_hosts(logs, s3_port, nodes=3):
    """The hosts end with the process namespace of `PRIVATE`."""
    assert [name for _, name in socket.if_nameindex() if name.startswith(("en", "eth", "wl"))] == []
    # Left to itself, a bridge takes a hardware address from its ports, and changes it when that one is unplugged.
    _run("ip", "link", "add", "name", "switch", "address", "02:00:00:00:00:01", "type", "bridge")
    _run("ip", "address", "add", f"{_address(_SWITCH)}/24", "dev", "switch")
    _run("ip", "link", "set", "switch", "up")
    # torch looks up its peers' names, and gloo listens on the address that its host's name has.
    names = [f"{form}{_address(n)} host{n}" for form in ("", "::ffff:") for n in range(_MOST_HOSTS)]
    (logs / "hosts").write_text("\n".join([f"127.0.0.1 localhost {socket.gethostname()}", *names, ""]))
    _run("mount", "--bind", logs / "hosts", "/etc/hosts")
    with ExitStack() as closing:
        closing.callback(end_tree, start(*_relay(_address(_SWITCH), "127.0.0.1", s3_port), stdout=subprocess.DEVNULL))
        closing.enter_context(loopback_only())
        environment = os.environ | NO_SPARE_WORKERS | CHECKOUT | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
        environment |= {"RAY_TMPDIR": DISK, "TMPDIR": DISK}
        for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
            environment.pop(name, None)
        yield Hosts(nodes, environment, logs, s3_port)
