import json

import numpy as np
import onnx
import onnxruntime
import pytest

import mansard
from mansard import MansardError
from mansard.aerial.synthetic import make_suburb
from mansard.runtimes.loading import open_model
from mansard.runtimes.openvino_cpu import OpenVinoPredictor


def test_the_file_stands_alone_and_gives_the_models_probabilities_as_deepness_runs_it(tmp_path):
    path = mansard.export("buildings", tmp_path / "buildings.onnx", window=128).path
    stored = onnx.load(path, load_external_data=False)
    assert stored.ir_version <= 9
    assert all(entry.version <= 20 for entry in stored.opset_import)
    assert not any(tensor.external_data for tensor in stored.graph.initializer)

    session = onnxruntime.InferenceSession(path.read_bytes())
    metadata = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert (metadata["model_type"], metadata["resolution"]) == ("Segmentor", 100)
    assert metadata["class_names"] == {"0": "background", "1": "building"}
    assert (metadata["tiles_size"], metadata["tiles_overlap"]) == (128, 12)
    ports = session.get_inputs() + session.get_outputs()
    assert [port.shape for port in ports] == [[1, 3, 128, 128], [1, 2, 128, 128]]

    pixels = np.ascontiguousarray(make_suburb((2, 1)).image[None, :256:2, :256:2])
    given = (pixels / 255 - metadata["standardization_mean"]) / metadata["standardization_std"]
    (found,) = session.run(None, {ports[0].name: given.transpose(0, 3, 1, 2).astype("float32")})
    model = open_model("buildings")
    exact = model.card.model_copy(update={"bfloat16": False})
    expected = OpenVinoPredictor(model.folder / "model.onnx", exact, 128)(pixels)[:, :2]
    assert 0.02 < (expected[0, 1] > 0.5).mean() < 0.5
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_a_models_own_file_is_never_written_over(red_roofs):
    with pytest.raises(MansardError, match="is an input"):
        mansard.export(red_roofs, red_roofs / "model.onnx", overwrite=True)
