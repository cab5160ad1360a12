"""cluster.yaml, and Ray's cluster launcher and autoscaler for real.

Those two call `ray stop`, which ends every Ray process in sight. So their tests run only with JAT_RAY_UP=1, as
root, in network and process namespaces of their own: docs/contributing.md has the command.
"""

import getpass
import json
import os
import shlex
import site
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml
from ray.autoscaler._private.util import validate_config

import jat_pipeline
from jat_pipeline.cluster.capacity import Capacity, NodeKind, from_config
from jat_pipeline.runtime.code import code_hash
from tests.support.processes import JAT, ROOT, end_tree, finish, start

CONFIG = yaml.safe_load((ROOT / "cluster.yaml").read_text())
RAY = Path(sys.executable).with_name("ray")
opt_in = pytest.mark.skipif(
    os.environ.get("JAT_RAY_UP") != "1" or [name for _, name in socket.if_nameindex()] != ["lo"] or os.getpid() > 1000,
    reason="calls `ray stop`: set JAT_RAY_UP=1 in namespaces of its own",
)


def test_cluster_yaml_fits_rays_schema():
    validate_config(CONFIG)
    with pytest.raises(Exception, match="setup_comands"):
        validate_config(CONFIG | {"setup_comands": []})


def test_a_cluster_that_can_grow_is_judged_by_its_limits():
    capacity = Capacity([NodeKind(0, 0, 1)], from_config(CONFIG))
    assert capacity.has_gpus and capacity.fair_cpus(4, 1) == 8
    assert (capacity.holds(8, 1), capacity.holds(16, 0), capacity.holds(17, 0)) == (4, 8, 0)
    assert capacity.describe() == "can grow to 160 CPUs and 4 GPUs"


@opt_in
def test_ray_up_and_ray_submit(tmp_path, work):
    home = tmp_path / "home"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home / "venv"], check=True)
    (next(home.glob("venv/lib/*/site-packages")) / "libraries.pth").write_text(site.getsitepackages()[0])
    for name, module in (("ray", "ray.scripts.scripts"), ("pip", "pip")):
        (home / "venv/bin" / name).write_text(f'#!/bin/sh\nexec {home}/venv/bin/python -m {module} "$@"')
        (home / "venv/bin" / name).chmod(0o755)
    variables = {name: value for name, value in os.environ.items() if name.startswith(("RAY_", "JAT_", "GLOO_"))}
    variables |= {
        "HOME": str(home),
        "PATH": f"{home}/venv/bin:/usr/bin:/bin",
        "PIP_NO_INDEX": "1",
        "PIP_NO_BUILD_ISOLATION": "0",
    }
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
    for name in (".bashrc", ".bash_profile"):
        (home / name).write_text(exports)
    Path("login").write_text(exports + 'cd; exec bash -c "$SSH_ORIGINAL_COMMAND"')
    subprocess.run(["ssh-keygen", "-q", "-N", "", "-t", "ed25519", "-f", "key"], check=True)
    Path("/run/sshd").mkdir(exist_ok=True)
    options = {"ListenAddress": "127.0.0.1", "HostKey": tmp_path / "key", "AuthorizedKeysFile": tmp_path / "key.pub"}
    options |= {"StrictModes": "no", "PidFile": "none", "UsePAM": "yes", "ForceCommand": f"bash {tmp_path}/login"}
    Path("sshd_config").write_text("".join(f"{name} {value}\n" for name, value in options.items()))
    kept = ("file_mounts", "rsync_exclude", "rsync_filter", "setup_commands", "head_start_ray_commands")
    config = {key: CONFIG[key] for key in kept} | {
        "cluster_name": f"jat{os.urandom(4).hex()}",
        "provider": {"type": "local", "head_ip": "127.0.0.1", "worker_ips": []},
        "auth": {"ssh_user": getpass.getuser(), "ssh_private_key": str(tmp_path / "key")},
    }
    (file := tmp_path / "cluster.yaml").write_text(yaml.safe_dump(config))

    def submit(script, *words, status=0):
        return finish(start(RAY, "submit", file, f"jobs/{script}.py", "--", *words, *work.flags, cwd=ROOT), status)

    sshd = start("/usr/sbin/sshd", "-D", "-f", tmp_path / "sshd_config")
    try:
        finish(start(RAY, "up", "--yes", "--no-config-cache", "--disable-usage-stats", file, cwd=ROOT))
        assert f"code {code_hash()} from {home}/jat-gnn" in submit("ingest", work.source, "--out", "run/graph")
        submit("solve", "run/graph", "--out", "run/coefficients")
        c = "--coefficients", "run/coefficients"
        submit("train", "run/graph", *c, "--out", "run/model", "--cluster.workers", 2)
        submit("predict", "run/model", "run/graph", *c, "--out", "run/predictions")
        assert submit("run", work.source, "--out", "run").count("already done") == 4
        assert "no finished graph" in submit("solve", "nowhere", "--out", "c", status=1)
        assert json.loads((home / "run/model/_manifest.json").read_text())["facts"]["workers"] == 2
    finally:
        subprocess.run([RAY, "stop", "--force"], capture_output=True)
        end_tree(sshd)


@contextmanager
def autoscaling_cluster(monkeypatch, version, **workers):
    from ray.cluster_utils import AutoscalingCluster

    kinds = {"ray.head.default": {"resources": {"CPU": 0}, "max_workers": 0}} | workers
    kinds = {name: kind | {"node_config": {}, "min_workers": 0} for name, kind in kinds.items()}
    provider = {"use_node_id_as_ip": True, "disable_node_updaters": True, "disable_launch_config_check": True}
    config = {"cluster_name": "simulated", "provider": provider | {"type": "fake_multinode"}, "max_workers": 2}
    config |= {"available_node_types": kinds, "head_node_type": "ray.head.default", "auth": {}, "file_mounts": {}}
    config |= {"idle_timeout_minutes": 5, "upscaling_speed": 1.0, "cluster_synced_files": []}
    config |= {f"{step}_commands": [] for step in ("initialization", "setup", "head_setup", "worker_setup")}
    config |= {"head_start_ray_commands": [], "worker_start_ray_commands": []}
    # Ray's wheel lacks the file from which this class would make its configuration.
    monkeypatch.setattr(AutoscalingCluster, "_generate_config", lambda *_, **__: config)
    # The newer autoscaler reads it too, in a process of its own.
    Path("empty.yaml").write_text("{}")
    Path("sitecustomize.py").write_text(
        "import sys\nif any(word.endswith('v2/monitor.py') for word in sys.orig_argv):\n"
        "    from ray.autoscaler._private import providers\n"
        f"    providers._DEFAULT_CONFIGS['fake_multinode'] = lambda: {os.path.abspath('empty.yaml')!r}\n"
    )
    monkeypatch.setenv("PYTHONPATH", os.getcwd(), prepend=os.pathsep)
    monkeypatch.setenv("PATH", f"{RAY.parent}{os.pathsep}{os.environ['PATH']}")
    cluster = AutoscalingCluster({"CPU": 0}, kinds, autoscaler_v2=version == 2)
    try:
        cluster.start()
        yield
    finally:
        cluster.shutdown()


@opt_in
def test_an_autoscaling_cluster_gets_time_to_grow(work, monkeypatch):
    with autoscaling_cluster(monkeypatch, 1, cpu={"resources": {"CPU": 1}, "max_workers": 2}):
        command = (
            *JAT,
            "run",
            work.source,
            "--out",
            "run",
            *work.flags,
            "--cluster.address",
            "auto",
            "--cluster.workers",
        )
        assert "can grow to 2 CPUs" in finish(start(*command, 3), 2, seconds=60)
        assert "2 worker(s)" in finish(start(*command, 2))


@opt_in
def test_solve_waits_for_a_busy_cpu_node_and_rents_no_gpu_node(work, monkeypatch):
    graph = jat_pipeline.ingest(work.source, "graph", settings={"data.spectral": 0})
    gpu = {
        "resources": {"CPU": 4, "GPU": 1},
        "max_workers": 1,
        "labels": CONFIG["available_node_types"]["gpu"]["labels"],
    }
    hold = "import ray; ray.init('auto'); assert ray.util.placement_group([{'CPU': 1}]).wait(60)"
    hold += "; print('held', flush=True); input()"
    count = "import ray; ray.init('auto'); print('nodes:', len(ray.nodes()), ray.cluster_resources().get('GPU'))"
    solve = *JAT, "solve", graph.path, "--out", "c", "--cluster.address", "auto"
    with autoscaling_cluster(monkeypatch, 2, cpu={"resources": {"CPU": 1}, "max_workers": 1}, gpu=gpu):
        holder = start(sys.executable, "-c", hold, stdin=subprocess.PIPE)
        try:
            assert any(line == "held\n" for line in holder.stdout)
            assert "Waited 20 s" in finish(start(*solve, "--cluster.wait_timeout", 20), 1)
        finally:
            holder.communicate("\n", timeout=60)
        finish(start(*solve))
        assert "nodes: 2 None" in finish(start(sys.executable, "-c", count))
