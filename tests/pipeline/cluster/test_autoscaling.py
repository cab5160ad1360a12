"""What Ray's own autoscaler would rent for the tasks that we ask for."""

import copy

import pytest
import yaml
from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr
from ray.autoscaler.v2.instance_manager.config import AutoscalingConfig
from ray.autoscaler.v2.scheduler import ResourceDemandScheduler, SchedulingRequest
from ray.autoscaler.v2.utils import ResourceRequestUtil
from ray.core.generated.common_pb2 import LabelSelectorOperator

from jat_pipeline.cluster.capacity import UNKNOWN, Capacity, NodeKind, from_config
from tests.support.processes import ROOT

HEAD = NodeKind(0, 0, 1)


@pytest.fixture
def config():
    return yaml.safe_load((ROOT / "cluster.yaml").read_text())


def rented(config, resources, count, selector=None):
    parsed = AutoscalingConfig(copy.deepcopy(config), skip_content_hash=True)
    avoided = [(key, LabelSelectorOperator.LABEL_OPERATOR_NOT_IN, [v[1:]]) for key, v in (selector or {}).items()]
    task = ResourceRequestUtil.make(resources, label_selectors=[avoided] if avoided else None)
    request = SchedulingRequest(
        disable_launch_config_check=True,
        node_type_configs=parsed.get_node_type_configs(),
        max_num_nodes=parsed.get_max_num_nodes(),
        resource_requests=ResourceRequestUtil.group_by_count([task] * count),
    )
    return {launch.instance_type: launch.count for launch in ResourceDemandScheduler().schedule(request).to_launch}


def rented_for_cpu_tasks(config, cpus=1, others=0, capacity=None):
    """With `others` more tasks that take the CPU nodes' room, as another job's would."""
    capacity = capacity or Capacity([HEAD], from_config(config))
    count = int(min(1024, capacity.most_cpu_tasks(cpus)))
    return rented(config, {"CPU": cpus}, count + others, capacity.cpu_selector(cpus))


@pytest.mark.parametrize("cpus", [1, 8, 16])
def test_cpu_tasks_rent_every_cpu_node_and_no_other(cpus, config):
    assert rented_for_cpu_tasks(config, cpus) == rented_for_cpu_tasks(config, cpus, others=500) == {"cpu": 8}


def test_a_configuration_without_the_label_is_spared_too(config):
    del config["available_node_types"]["gpu"]["labels"]
    assert rented(config, {"CPU": 1}, 1024) == {"cpu": 8, "gpu": 4}
    assert rented_for_cpu_tasks(config) == {"cpu": 8}
    running = Capacity([HEAD, NodeKind(8, 1, 1)], from_config(config))
    assert running.most_cpu_tasks(1) == 8 * 16 + 8


def test_gpu_work_rents_gpu_nodes(config):
    assert rented(config, {"CPU": 8, "GPU": 1}, 3) == {"gpu": 3}


@pytest.mark.parametrize("workers", [2, 9, 17, 100])
def test_training_on_cpus_is_sized_to_the_cpu_nodes(workers, config):
    cpus = Capacity([HEAD], from_config(config)).fair_cpus(workers, 0)
    assert set(rented(config, {"CPU": cpus}, workers)) == {"cpu"}


@pytest.mark.parametrize("head_cpus", [0, 2])
def test_a_cluster_of_only_gpu_workers_runs_cpu_tasks(head_cpus, config):
    del config["available_node_types"]["cpu"]
    config["available_node_types"]["head"]["resources"]["CPU"] = head_cpus
    assert rented_for_cpu_tasks(config)["gpu"] == 4


def test_a_task_too_large_for_the_cpu_nodes_gets_a_gpu_node(config):
    config["available_node_types"]["cpu"]["resources"]["CPU"] = 4
    assert rented_for_cpu_tasks(config, cpus=8) == {"gpu": 4}


def test_a_cluster_that_was_started_by_hand_uses_every_node():
    capacity = Capacity([NodeKind(2, 0, 1), NodeKind(8, 1, 1, is_reserved=True)])
    assert capacity.cpu_selector(1) == {} and capacity.most_cpu_tasks(1) >= 10 and capacity.fair_cpus(1, 0) == 8


def test_the_rayjob_starts_no_gpu_pod_for_cpu_tasks():
    spec = yaml.safe_load((ROOT / "deploy/rayjob.yaml").read_text())["spec"]["rayClusterSpec"]
    config = _derive_autoscaling_config_from_ray_cr({"metadata": {"name": "jat", "namespace": "a"}, "spec": spec})
    assert rented_for_cpu_tasks(config, capacity=Capacity([HEAD], [UNKNOWN])) == {"cpu": 8}
    assert rented(config, {"CPU": 8, "GPU": 1}, 2) == {"gpu": 2}


@pytest.mark.parametrize(("cpu_pod", "pod"), [(14, "cpu"), (4, "gpu")])
def test_the_survey_of_a_rayjob_on_gpus_takes_a_cpu_pod_if_one_is_large_enough(cpu_pod, pod):
    spec = yaml.safe_load((ROOT / "deploy/rayjob.yaml").read_text())["spec"]["rayClusterSpec"]
    spec["workerGroupSpecs"][0]["template"]["spec"]["containers"][0]["resources"]["limits"]["cpu"] = cpu_pod
    config = _derive_autoscaling_config_from_ray_cr({"metadata": {"name": "jat", "namespace": "a"}, "spec": spec})
    for running in ([HEAD], [HEAD, NodeKind(cpu_pod, 0, 1)]):
        selector = Capacity(running, [UNKNOWN]).cpu_selector(8, is_sized_for_gpu_nodes=True)
        assert rented(config, {"CPU": 8}, 1, selector) == {pod: 1}
