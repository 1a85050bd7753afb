"""A Ray cluster of two nodes with a core each, on loopback, as a program.

It prints its address and the second node's process, loses that node when it is given a line, and
ends with its input.
"""

import sys

from speech.batch.connection import without_api_server

if __name__ == "__main__":
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    try:
        with without_api_server():
            cluster.add_node(num_cpus=1, include_dashboard=False, no_monitor=True)
            second = cluster.add_node(num_cpus=1)
        print(cluster.address, second.all_processes["raylet"][0].process.pid, flush=True)
        for _ in sys.stdin:
            cluster.remove_node(second, allow_graceful=False)
            print("lost", flush=True)
    finally:
        cluster.shutdown()
