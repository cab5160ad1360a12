"""A head without CPUs and three one-CPU nodes, on loopback, until standard input closes."""

import sys
import tempfile

from ray.cluster_utils import Cluster

from jat_pipeline.cluster.connect import loopback_only

if __name__ == "__main__":
    port, dashboard, agent = map(int, sys.argv[1:])
    small = {"object_store_memory": 80 * 2**20, "node_ip_address": "127.0.0.1"}
    with loopback_only(), tempfile.TemporaryDirectory(prefix="jat") as disks:
        cluster = Cluster()
        head = {"gcs_server_port": port, "dashboard_port": dashboard, "dashboard_agent_listen_port": agent}
        cluster.add_node(num_cpus=0, include_dashboard=True, **head, **small)
        for number in range(3):  # In one folder, each node would unpack a job's code over the others'.
            cluster.add_node(num_cpus=1, temp_dir=f"{disks}/{number}", dashboard_agent_listen_port=0, **small)
        print("ready", flush=True)
        sys.stdin.read()
        cluster.shutdown()
