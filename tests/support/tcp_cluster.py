"""Runs a command beside a Ray of two one-CPU nodes, whose addresses are not loopback ones, as on a real cluster.
Then prints what its workers logged.

Start it under `PRIVATE`. The addresses are then given to the loopback device of a network that has no other.
"""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

PRIVATE = ["unshare", "--user", "--map-root-user", "--net", "--mount"]
HOSTS = ["192.0.2.1", "192.0.2.2"]  # Set aside for examples.
PORT = 6379

if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex() if name.startswith(("en", "eth", "wl"))] == []
    from ray.cluster_utils import Cluster

    from jat_pipeline.cluster.connect import loopback_only

    with tempfile.TemporaryDirectory(prefix="jat") as disks:
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        for host in HOSTS:
            subprocess.run(["ip", "address", "add", f"{host}/32", "dev", "lo"], check=True)
        # torch looks up its peers' names, and would wait for a DNS server.
        names = [f"{form}{host} node{n}" for n, host in enumerate(HOSTS) for form in ("", "::ffff:")]
        Path(disks, "hosts").write_text("\n".join([f"127.0.0.1 localhost {socket.gethostname()}", *names, ""]))
        subprocess.run(["mount", "--bind", f"{disks}/hosts", "/etc/hosts"], check=True)
        with loopback_only():
            os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "1"
            cluster, small = Cluster(), {"num_cpus": 1, "object_store_memory": 80 * 2**20}
            cluster.add_node(node_ip_address=HOSTS[0], gcs_server_port=PORT, temp_dir=f"{disks}/0", **small)
            cluster.add_node(node_ip_address=HOSTS[1], temp_dir=f"{disks}/1", dashboard_agent_listen_port=0, **small)
            status = subprocess.run(sys.argv[1:]).returncode
            for log in Path(disks).glob("*/session_2*/logs/worker-*.err"):  # Ray forwards only some, and late.
                print(log.read_text(errors="replace"))
            cluster.shutdown()
    sys.exit(status)
