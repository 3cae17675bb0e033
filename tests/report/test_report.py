import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from builders import NAMES, labelled_stream, random_model, regression_stream, write_model
from commands import NUMPY, edgesnn, summary, write_recording
from pictures import STEPS, picture_model, pictures_of

from edgesnn.report.curve import BINS, Curve

SECTIONS = ["Learning curve", "Confusion", "Spike raster", "Thresholds", "Memory plan", "Energy"]


class Page(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.source = Path("r.html").read_text(encoding="utf-8")
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.append(dict(attributes))

    def handle_data(self, data):
        if data.strip():
            self.texts.append((self.tags[-1], data))

    def within(self, wanted):
        return [text for tag, text in self.texts if tag == wanted]


@pytest.fixture(autouse=True)
def folder(bundle, monkeypatch):
    monkeypatch.chdir(bundle.parent)


def test_its_figures_are_those_of_eval_before_and_after():
    lesson = *write_recording(), *NUMPY
    before = summary("eval", *lesson)["accuracy"]
    unwatched = summary("adapt", *lesson, "--state", "unwatched")["accuracy"]
    edgesnn("adapt", *lesson, "--report", "r.html")
    assert Path("model.state").read_bytes() == Path("unwatched").read_bytes()
    page, after = Page(), summary("eval", *lesson, "--report", "r.html")["accuracy"]
    assert page.within("h2") == Page().within("h2") == SECTIONS
    assert page.within("h3")[:3] == [
        *(f"Before: {before:.1%}", f"While learning: {unwatched:.1%}"),
        f"After, same stream: {after:.1%}",
    ]
    assert Page().within("h3")[:2] == [f"Pretrained: {before:.1%}", f"Adapted: {after:.1%}"]


def test_it_gives_each_classs_recall_and_precision():
    lesson = *write_recording(), *NUMPY
    edgesnn("adapt", *lesson)
    scores = summary("eval", *lesson, "--report", "r.html")
    cells = " ".join(Page().within("td"))
    for name in NAMES[:3]:
        assert f"{name} {scores['recall'][name]:.1%} {scores['precision'][name]:.1%}" in cells


def test_the_raster_holds_the_spikes_of_the_neurons_equation():
    edgesnn("eval", *write_recording(order=(0, 1)), *NUMPY, "--report", "r.html")
    layer, membrane, spikes = random_model().network.layers[0], 0, 0
    for sample in labelled_stream((0, 1))[0]:
        membrane = layer.leak * membrane + sample @ layer.weights + layer.bias
        spikes += (fired := membrane > layer.threshold).sum()
        membrane -= fired * layer.threshold
    raster = next(each for each in Page().attributes if each.get("class") == "spikes")
    assert raster["d"].count("M") == spikes > 0


def test_it_is_self_contained_and_names_stay_text():
    name = '<img src=x onerror="alert(1)">'
    lesson = write_recording("<script>", (0, 1, 2, 3), names=("rest", "walk", "run", name))
    edgesnn("adapt", *lesson, *NUMPY, "--new-class", name, "--report", "r.html")
    page = Page()
    assert name in page.within("th")
    assert not {"script", "img", "link"} & set(page.tags)
    assert not re.search(r"href|url\(|https?:|@import", page.source)


@pytest.mark.parametrize(
    "options",
    [{"regression": True}, {"continuous": False}, {"sensor": "motion"}, {"rate_hz": None}],
)
@pytest.mark.parametrize("length", [3, 120])
def test_every_kind_of_model_and_stream_gets_a_page(options, length):
    write_model("model", random_model(**options))
    x, y = regression_stream(length) if "regression" in options else labelled_stream([1], length)
    for labels in ({}, {"y": y}):
        np.savez("data.npz", x=x, **labels)
        edgesnn("adapt", "--stream", "data.npz", *NUMPY, "--report", "r.html")
        assert "Memory plan" in Page().within("h2") and not re.search(r"\bnan\b", Page().source)


def test_a_curve_of_any_length_has_few_points():
    curve = Curve()
    for start in range(0, 1_000_000, 50_000):
        samples = np.arange(start, start + 50_000)
        curve.add(samples, samples >= 500_000)
    samples, scores = curve.points()
    assert len(samples) <= BINS and samples[-1] == pytest.approx(1e6, rel=0.01)
    assert not scores[samples < 490_000].any() and (scores[samples > 700_000] == 1).all()


def test_its_energy_is_that_of_inspect():
    lesson = *write_recording(), *NUMPY
    edgesnn("eval", *lesson, "--report", "r.html")
    said = edgesnn("inspect", *lesson[:2], *NUMPY).stdout.splitlines()
    total = [line for line in said if line.startswith("total")][-1].split()
    assert Page().within("td")[-len(total) :] == total


@pytest.mark.parametrize("command", ["eval", "adapt"])
def test_pictures_get_a_raster_of_their_steps(command):
    write_model("model", picture_model("line", encoder="rate"))  # 304 neurons, of which 256 show
    labels = np.arange(12) % 3
    np.savez("data.npz", x=pictures_of(labels), y=labels, class_names=NAMES[:3])
    edgesnn(command, "--stream", "data.npz", *NUMPY, "--report", "r.html")
    page = Page()
    assert page.within("h2") == SECTIONS and "A picture" in page.within("th")
    raster = next(each for each in page.attributes if each.get("class") == "spikes")["d"]
    assert len(set(re.findall(r"M([\d.]+) ", raster))) == len(labels) * STEPS
    rate = float(re.search(r"Layer 0: firing ([\d.]+)%", page.source)[1]) / 100
    assert raster.count("M") == pytest.approx(rate * 256 * len(labels) * STEPS, rel=0.1)
