import json
import os
import subprocess
import sys

import pytest
from scenes import paint, roofs, write

import mansard
from mansard import errors

HEAVY = ("torch", "accelerate", "timm", "transformers", "onnx", "safetensors", "psutil")


def python(code, **options):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_results_go_to_stdout_and_messages_to_stderr(tmp_path, command, red_roofs):
    raster = write(tmp_path / "town.tif", paint(roofs())[::-1])
    words = ("-o", tmp_path / "a.gpkg", "--model", red_roofs, "--bands", "3, 2, 1")
    result = command("footprints", raster, *words)
    assert result.exit_code == 0
    assert "4 footprints" in result.stdout
    assert "bands 3,2,1" in result.stderr


def test_the_functions_print_nothing(tmp_path, dataset, red_roofs, capfd):
    mansard.footprints(dataset / "val" / "scene0.tiff", tmp_path / "a.gpkg", model=red_roofs)
    mansard.evaluate(dataset, tmp_path, model=red_roofs)
    assert capfd.readouterr() == ("", "")


def test_evaluate_and_profile_print_their_figures(tmp_path, dataset, command, red_roofs):
    table = command("evaluate", dataset, "--model", red_roofs, "-o", tmp_path).stdout
    assert ["building", *["1.0000"] * 4] in [line.split() for line in table.splitlines()]
    figures = json.loads(command("profile", "segformer", "--size", 64, "--json").stdout)
    assert figures["parameters"] == 3_714_658
    assert figures["fps"] == pytest.approx(1000 / figures["latency_ms"])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("footprints absent.tif -o a.gpkg", "absent.tif does not exist"),
        ("footprints town.tif -o a.kml", ".gpkg, .geojson"),
        ("footprints town.tif -o a.gpkg --mask a.png", "end its name with .tif"),
        ("footprints town.tif -o town.tif/a.gpkg", "Cannot write"),
        ("footprints town.tif -o a.gpkg --model biuldings", "not a model"),
        ("footprints town.tif -o a.gpkg --window 100", "multiple of 32"),
        ("footprints town.tif -o a.gpkg --overlap 600", "overlap of 600"),
        ("footprints town.tif -o a.gpkg --threshold 50", "no probability"),
        ("footprints town.tif -o a.gpkg --gsd 0", "no pixel size"),
        ("evaluate . -o scores", "--model"),
        ("evaluate . -o scores --model buildings", "not laid out as a dataset"),
        ("train . -o model --steps 1 --minutes 1", "not both"),
        ("train . -o model --recipe unheard-of", "c-asegformer-cpu"),
    ],
)
def test_a_refusal_is_one_line_and_exit_2(tmp_path, monkeypatch, command, words, cause):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "town.tif", paint(roofs()))
    result = command(*words.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr.splitlines()[-1]
    assert [path.name for path in tmp_path.iterdir()] == ["town.tif"]


@pytest.mark.parametrize("words", ["train data -o model", "profile c-asegformer"])
def test_a_missing_extra_gives_the_install_line(monkeypatch, command, words):
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    result = command(*words.split())
    assert result.exit_code == 2
    assert 'pip install ".[train]"' in result.stderr


def test_help_imports_nothing_heavy():
    loaded = python("import sys, mansard.cli; print(*sys.modules)").split()
    assert not {"numpy", "pydantic", "rich"} & set(loaded)


def test_a_model_runs_with_no_pytorch_no_network_and_no_telemetry(tmp_path):
    code = f"""
import os, sys
sys.modules.update(dict.fromkeys({HEAVY}))
reached = []
watched = ("socket.connect", "socket.getaddrinfo", "urllib.Request", "os.fork")

def refuse(event, arguments):
    if event in watched:
        reached.append(event)
        raise OSError(event)

sys.addaudithook(refuse)
import mansard
for name in mansard.__all__:
    getattr(mansard, name)
print(mansard.demo("demo").footprints.count > 0, reached)
print(*(os.environ[name] for name in os.environ if "TELEMETRY" in name))
"""
    home = tmp_path / "home"
    home.mkdir()
    # OpenVINO keeps quiet where CI is set, which would hide a missing opt-out.
    clean = {k: v for k, v in os.environ.items() if "TELEMETRY" not in k and k != "CI"}
    printed = python(code, cwd=tmp_path, env=clean | {"HOME": str(home)})
    assert printed.splitlines() == ["True []", "1 1 1"]
    assert not list(home.iterdir())
