import os
import socket
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

import mansard
from mansard.training.run import Run

RECIPE = """
network = "segformer"
backbone = "timm/test_resnet"
pretrained = false
mixed_precision = false
width = 16
window = 64
overlap = 16
crop = 64
batch = 8
steps = 6
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
def test_two_processes_train_as_one_that_accumulates(tmp_path, dataset):
    (tmp_path / "one.toml").write_text(RECIPE + "accumulate = 4")
    (tmp_path / "two.toml").write_text(RECIPE + "accumulate = 2")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    launch += ["--master-addr", "127.0.0.1", "--master-port", str(port), "-m", "mansard", "train"]
    launch += [
        dataset,
        "--recipe",
        tmp_path / "two.toml",
        "-o",
        tmp_path / "two",
        "--device",
        "cpu",
    ]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    two = subprocess.run(launch, env=environment, capture_output=True, text=True, timeout=400)
    assert two.returncode == 0, two.stderr
    assert two.stdout.count("On val") == 1

    mansard.train(dataset, tmp_path / "one", recipe=tmp_path / "one.toml", device="cpu")
    alone, shared = (load_file(tmp_path / name / "weights.safetensors") for name in ("one", "two"))
    # Each process's batch norms keep the running statistics of its own crops.
    learnt = [name for name in alone if "running" not in name and "tracked" not in name]
    gaps = torch.cat([(alone[name] - shared[name]).abs().flatten() for name in learnt])
    # Six steps move a weight by up to 2e-3. Adam magnifies rounding where the gradient is zero.
    assert gaps.quantile(0.99) < 1e-4
    assert Run(tmp_path / "two").load()[0].step == 6
