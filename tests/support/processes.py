"""Real processes: the command line, an S3 server, and a record of where they connect."""

import ipaddress
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
JAT = [sys.executable, "-m", "jat_pipeline"]
STARTUP = ROOT / "tests/support/startup"
CHECKOUT = {"PYTHONPATH": os.pathsep.join(map(str, [ROOT, ROOT / "pipeline", STARTUP]))}
_PORTS = range(20_000, 32_000)  # Above those of Ray's workers, and below those that the system hands out.
_claims = []


def start(*words, **options):
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([str(word) for word in words], **output | options)


def finish(process, status=0, seconds=600):
    try:
        output = process.communicate(timeout=seconds)[0]
    finally:
        end_tree(process)
    assert process.returncode == status, output
    return output


def end_tree(process):
    if process.poll() is None:
        for member in [*psutil.Process(process.pid).children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


def wait_for(condition, process=None, seconds=300, pause=0.1):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert process is None or process.poll() is None, process.stdout and process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(pause)
    return found


def pausing_jat(stage, count):
    """Words to use in place of `JAT`. The command then stops itself at the stage's `count`-th file."""
    return [sys.executable, "-P", Path(__file__).with_name("pausing.py"), stage, count]


def is_paused(process):
    return process.poll() is None and psutil.Process(process.pid).status() == psutil.STATUS_STOPPED


def free_ports(count):
    """Ports that stay free until this process ends, even while the server that uses them is down.

    They come in blocks. A process claims a block by listening on its first port, so other tests pass it by.
    """
    size = 16
    assert count < size
    for first in _PORTS[::size]:
        ports = list(range(first + 1, first + 1 + count))
        with suppress(OSError), ExitStack() as claim:
            claim.enter_context(socket.create_server(("127.0.0.1", first)))
            for port in ports:
                socket.create_server(("127.0.0.1", port)).close()
            _claims.append(claim.pop_all())
            return ports
    raise OSError("Every block of ports is taken.")


def traced(log):
    """Words to put before a command, so that `addresses(log)` tells where it and its children connected."""
    options = "-f -qq --seccomp-bpf -e trace=connect -e signal=none -s 0 -o"
    return ["strace", *options.split(), log] if shutil.which("strace") else []


def addresses(log):
    found = re.findall(r'inet_addr\("(.*?)"\)|inet_pton\(AF_INET6, "(.*?)"', Path(log).read_text())
    return {ipaddress.ip_address((four or six).removeprefix("::ffff:")) for four, six in found}


class S3Server:
    """SeaweedFS on loopback. It can be killed and started again on the same data."""

    PORTS = tuple(f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc"))

    def __init__(self, folder, ports=None):
        ports = dict(zip(self.PORTS, ports or free_ports(len(self.PORTS)), strict=True))
        (folder / "keys.json").write_text(
            '{"identities": [{"name": "test", "credentials": [{"accessKey": "test", "secretKey": "test"}],'
            ' "actions": ["Admin", "Read", "Write", "List"]}]}'
        )
        self.folder, self.port = folder, ports["s3.port"]
        self.command = [
            "weed",
            "server",
            "-dir=.",
            "-ip=127.0.0.1",
            "-s3",
            "-s3.config=keys.json",
            "-s3.port.iceberg=0",
        ]
        self.command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=100"]
        self.command += [f"-{name}={port}" for name, port in ports.items()]
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def start(self):
        from pyarrow import fs

        with (self.folder / "log").open("a") as log:
            self.process = start(*self.command, cwd=self.folder, stdout=log)
        client = fs.S3FileSystem(
            endpoint_override=os.environ["AWS_ENDPOINT_URL"], region="us-east-1", allow_bucket_creation=True
        )

        def accepts_a_file():
            with suppress(OSError):
                client.create_dir("bucket")
                with client.open_output_stream("bucket/ready") as stream:
                    return stream.write(b"yes")

        wait_for(accepts_a_file, self.process, pause=0.3)

    def kill(self):
        end_tree(self.process)
