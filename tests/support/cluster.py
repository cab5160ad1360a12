"""A head without CPUs and three one-CPU nodes, on loopback, until standard input closes."""

import sys

from ray.cluster_utils import Cluster

from jat_pipeline.cluster.connect import loopback_only

if __name__ == "__main__":
    port, dashboard, agent = map(int, sys.argv[1:])
    small = {"object_store_memory": 80 * 2**20, "node_ip_address": "127.0.0.1"}
    with loopback_only():
        cluster = Cluster()
        head = {"gcs_server_port": port, "dashboard_port": dashboard, "dashboard_agent_listen_port": agent}
        cluster.add_node(num_cpus=0, include_dashboard=True, **head, **small)
        for _ in range(3):
            cluster.add_node(num_cpus=1, dashboard_agent_listen_port=0, **small)
        print("ready", flush=True)
        sys.stdin.read()
        cluster.shutdown()
