"""cluster.yaml, the instance profiles, the Dockerfile and the RayJob, as far as they go without a cloud."""

import re
import shlex
import shutil
import site
import subprocess
import sys
import tomllib
from pathlib import Path

import boto3
import pytest
import yaml
from botocore.client import BaseClient
from ray.autoscaler._private.commands import _ships_local_auth_token
from ray.autoscaler._private.util import prepare_config

from jat_pipeline.cli.parser import parse_arguments
from jat_pipeline.runtime.code import code_hash
from tests.support.processes import ROOT, finish, start

CONFIG, PROFILES, RAYJOB = (
    yaml.safe_load((ROOT / name).read_text())
    for name in ("cluster.yaml", "deploy/aws-profiles.yaml", "deploy/rayjob.yaml")
)
DOCKERFILE = (ROOT / "Dockerfile").read_text()
PINS = dict(re.findall(r"^(\S+)==(\S+)", (ROOT / "constraints.txt").read_text(), re.MULTILINE))


def rights_of(profile):
    """Each action, with what it is allowed on."""
    parts = {name: part["Properties"] for name, part in PROFILES["Resources"].items()}
    (role,) = (parts[p["Roles"][0]["Ref"]] for p in parts.values() if p.get("InstanceProfileName") == profile)
    policies = [*(parts[each["Ref"]] for each in role["ManagedPolicyArns"]), *role.get("Policies", ())]
    statements = [statement for policy in policies for statement in policy["PolicyDocument"]["Statement"]]
    return {action: statement["Resource"] for statement in statements for action in statement["Action"]}


@pytest.fixture
def mock_aws(monkeypatch, tmp_path):
    """moto answers inside this process. Gives the list of calls."""
    moto, calls = pytest.importorskip("moto"), []
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_PROFILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("HOME", str(tmp_path))

    def record(client, operation, arguments, real=BaseClient._make_api_call):
        calls.append((f"{client.meta.service_model.service_name}:{operation}", arguments))
        return real(client, operation, arguments)

    monkeypatch.setattr(BaseClient, "_make_api_call", record)
    with moto.mock_aws():
        yield calls


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Could not find AMI")
def test_rays_launcher_starts_every_node_type_with_the_rights_that_the_head_has(mock_aws):
    from ray.autoscaler._private.aws.node_provider import AWSNodeProvider

    iam = boto3.client("iam", "us-east-1")
    for name in ("HeadProfile", "WorkerProfile"):
        iam.create_instance_profile(
            InstanceProfileName=PROFILES["Resources"][name]["Properties"]["InstanceProfileName"]
        )
    config = AWSNodeProvider.bootstrap_config(prepare_config(CONFIG))
    assert _ships_local_auth_token(config)

    mock_aws.clear()  # From here on, what the head does.
    without = {name: kind | {"resources": {}} for name, kind in config["available_node_types"].items()}
    sizes = AWSNodeProvider.fillout_available_node_types_resources(config | {"available_node_types": without})
    provider = AWSNodeProvider(config["provider"], config["cluster_name"])
    for name in ("cpu", "gpu"):
        kind = config["available_node_types"][name]
        assert kind["resources"].items() <= sizes["available_node_types"][name]["resources"].items()
        (node,) = provider.create_node(kind["node_config"], {"ray-user-node-type": name}, 1)
        assert node in provider.non_terminated_nodes({})
        provider.set_node_tags(node, {"ray-node-status": "up-to-date"})
    provider.terminate_nodes(provider.non_terminated_nodes({}))

    rights = rights_of(config["available_node_types"]["head"]["node_config"]["IamInstanceProfile"]["Name"])
    assert {"ec2:RunInstances", "ec2:TerminateInstances"} <= {action for action, _ in mock_aws} <= set(rights)
    for launch in (arguments for action, arguments in mock_aws if action == "ec2:RunInstances"):
        assert launch["ImageId"].startswith("resolve:ssm:/aws/service/") and "ssm:GetParameters" in rights
        assert launch["IamInstanceProfile"] == {"Name": "jat-worker"}
        assert rights["iam:PassRole"] == {"Fn::GetAtt": ["WorkerRole", "Arn"]}
    assert {action for action in rights if action.startswith("s3:")} == set(rights_of("jat-worker"))


@pytest.mark.parametrize(("driver", "status"), [("580.65.06", 0), ("1005.1", 0), ("535.104.12", 1), (None, 1)])
def test_a_gpu_node_refuses_a_driver_that_is_too_old(driver, status, tmp_path):
    assert PINS["torch"] == "2.13.0", "Check which driver the new torch needs, in cluster.yaml and the docs."
    (tmp_path / "head").symlink_to(shutil.which("head"))
    if driver:
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho {driver}; echo {driver}")
        (tmp_path / "nvidia-smi").chmod(0o755)
    (check,) = CONFIG["available_node_types"]["gpu"]["initialization_commands"]
    output = finish(start(shutil.which("bash"), "-c", check, env={"PATH": str(tmp_path)}), status)
    assert ("needs NVIDIA driver 580" in output) == bool(status)


def test_every_image_has_the_ray_that_we_install():
    images = re.findall(r"rayproject/ray:([\d.]+)-py311", DOCKERFILE + (ROOT / "cluster.yaml").read_text())
    assert [*images, RAYJOB["spec"]["rayClusterSpec"]["rayVersion"]] == [PINS["ray"]] * 4


def test_what_rays_launcher_imports_is_installed_with_us():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert any(requirement.startswith("boto3") for requirement in project["dependencies"])


def test_the_rayjob_has_a_token_and_asks_for_what_its_pods_have():
    cluster = RAYJOB["spec"]["rayClusterSpec"]
    assert cluster["authOptions"] == {"mode": "token"}
    _, script, *words = shlex.split(RAYJOB["spec"]["entrypoint"])
    assert parse_arguments([Path(script).stem, *words]).out
    asked = dict(zip(words[1::2], words[2::2], strict=True))
    (group,) = (group for group in cluster["workerGroupSpecs"] if group["groupName"] == "gpu")
    assert int(asked["--cluster.workers"]) <= group["maxReplicas"]
    limits = group["template"]["spec"]["containers"][0]["resources"]["limits"]
    assert int(asked["--cluster.cpus_per_worker"]) <= limits["cpu"]


@pytest.mark.slow
def test_the_dockerfiles_steps_give_what_the_rayjob_runs(tmp_path, monkeypatch):
    """Its COPY and pip lines, in a folder. The dependencies are borrowed from this environment."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "venv"], check=True)
    (next(tmp_path.glob("venv/lib/*/site-packages")) / "libraries.pth").write_text(site.getsitepackages()[0])
    for line in DOCKERFILE.replace(" /jat-gnn", f" {tmp_path}/jat-gnn").splitlines():
        if line.startswith("COPY "):
            *sources, target = (word for word in line.split()[1:] if not word.startswith("--"))
            Path(target).mkdir(parents=True, exist_ok=True)
            for source in (ROOT / name for name in sources):
                shutil.copytree(source, target, dirs_exist_ok=True) if source.is_dir() else shutil.copy(source, target)
        elif line.startswith("RUN pip "):
            finish(start("venv/bin/python", "-m", *line.split()[1:], "--no-index", "--no-build-isolation"))
    script = f"{tmp_path}{RAYJOB['spec']['entrypoint'].split()[1]}"
    assert f"code {code_hash()} from {tmp_path}/venv" in finish(start("venv/bin/python", script, "--help"))
