"""The street half's recipes, shrunk, through the real entry point."""

import pytest
import torch
from safetensors import safe_open
from test_training_data import COLOURS, write_street

import mansard
from mansard.networks import dinov2
from mansard.runtimes.loading import open_model
from mansard.runtimes.pytorch import network_of
from mansard.training import loop
from mansard.training.recipe import BUILT_IN
from mansard.training.run import Run

SMALL = {"short_side": 64, "window": 64, "overlap": 16, "crop": 64, "cache": 24, "steps": 80}


@pytest.fixture(autouse=True)
def small_backbone(monkeypatch):
    monkeypatch.setitem(dinov2.SIZES, "dinov2-s", dinov2.VitSize(32, 3, 2))


def train(folder, name, output="model", **options):
    lines = (BUILT_IN / f"{name}.toml").read_text().splitlines()
    kept = [line for line in lines if line.split(" = ")[0] not in SMALL]
    changed = [f"{key} = {value}" for key, value in SMALL.items()]
    (folder / "recipe.toml").write_text("\n".join([*kept, *changed, "pretrained = false"]))
    photos = write_street(folder / "photos", COLOURS, 10)
    return mansard.train(
        photos, folder / output, recipe=folder / "recipe.toml", device="cpu", **options
    )


@pytest.mark.parametrize("recipe", ["quick", "hg-mask2former-cpu"])
def test_it_learns_on_a_frozen_backbone_that_is_stored_once(tmp_path, monkeypatch, recipe):
    encoded, encode = [], loop.Stepper.encode
    monkeypatch.setattr(loop.Stepper, "encode", lambda *a: encoded.append(1) or encode(*a))
    result = train(tmp_path, recipe)
    assert result.validation.miou > 0.7
    assert len(encoded) == SMALL["cache"]

    with safe_open(result.model / "weights.safetensors", "pt") as weights:
        assert weights.metadata() == {"frozen_backbone": "dinov2-s"}
        assert not any(name.startswith("backbone.") for name in weights.keys())  # noqa: SIM118
    torch.manual_seed(0)
    untrained = dinov2.Dinov2(dinov2.SIZES["dinov2-s"]).state_dict()
    stored = network_of(open_model(result.model)).backbone.state_dict()
    torch.testing.assert_close(stored, untrained, atol=1e-3, rtol=0)


def test_a_run_on_cached_features_resumes_to_the_same_weights(tmp_path, monkeypatch):
    class Trained(Exception):  # noqa: N818
        pass

    def stop_at(status_start):
        def progress(done, status):
            if status.startswith(status_start):
                raise Trained

        return progress

    monkeypatch.setattr(loop, "SAVE_EVERY_SECONDS", 0)
    for output, status, resume in (
        ("a", "writing", False),
        ("b", "step 9,", False),
        ("b", "writing", True),
    ):
        with pytest.raises(Trained):
            train(
                tmp_path,
                "hg-mask2former-cpu",
                output,
                steps=12,
                resume=resume,
                progress=stop_at(status),
            )
    unbroken, resumed = (Run(tmp_path / name).load()[1]["network"] for name in "ab")
    torch.testing.assert_close(resumed, unbroken, atol=0, rtol=0)
