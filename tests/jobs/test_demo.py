import pytest

from edgesnn.cli import text
from edgesnn.errors import EdgeSNNError
from edgesnn.jobs.demo import demo


def test_the_demo_improves_and_leaves_a_pretrained_bundle(tmp_path):
    result = demo(tmp_path)
    assert result["before"]["accuracy"] < 0.9 < result["after"]["accuracy"]
    assert f"{result['after']['accuracy']:.1%}" in "\n".join(text.demonstrated(result))
    assert (tmp_path / "sensor.bin").exists() and not (tmp_path / "model.state").exists()


def test_the_demo_overwrites_no_file_of_the_users(tmp_path):
    (tmp_path / "labels.csv").write_text("mine")
    with pytest.raises(EdgeSNNError, match="not the demo's own"):
        demo(tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
