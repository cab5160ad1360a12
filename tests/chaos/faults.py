"""What can go wrong. Each fault returns whether it found a victim: a worker or a node must be busy."""

from contextlib import suppress
from threading import Timer

import psutil

from tests.support.processes import end_tree


def kill_driver(run, s3):
    end_tree(run.driver)
    run.start()
    return True


def kill_s3(run, s3):
    s3.kill()
    s3.start()
    return True


def kill_worker(run, s3):
    with suppress(psutil.NoSuchProcess):
        if busy := run.hosts.busy_worker():
            busy[0].kill()
            return True
    return False


def kill_node(run, s3):
    """Its processes end, so their connections are closed."""
    if busy := run.hosts.busy_worker():
        end_tree(busy[1].ray)
    return bool(busy)


def cut_for(seconds):
    def cut_off_node(run, s3):
        """Its processes go on. If it comes back in time, they finish their writes late."""
        if not (busy := run.hosts.busy_worker()):
            return False
        node = busy[1]
        node.cut_off()
        mending = Timer(seconds, lambda: node in run.hosts.nodes and node.connect_again())
        mending.daemon = True
        mending.start()
        return True

    return cut_off_node


def kill_head(run, s3):
    """The host goes, and the driver with it. The old nodes go on working for a while beside the new cluster."""
    run.hosts.replace_head()
    run.driver.wait()
    run.start()
    return True


def kill_ray_on_head(run, s3):
    """The driver is left without a cluster, and must end by itself."""
    end_tree(run.hosts.head.ray)
    return True


FAULTS = {
    "driver": kill_driver,
    "worker": kill_worker,
    "node": kill_node,
    "s3": kill_s3,
    "cut-10s": cut_for(10),
    "cut-55s": cut_for(55),
    "cut": cut_for(300),
    "head": kill_head,
    "head's-ray": kill_ray_on_head,
}
