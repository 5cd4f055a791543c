"""Two tabs, with data, filter, labels, settings and checkpoints changed in any order."""

import itertools
import shutil
from dataclasses import dataclass, field

import pytest
import torch
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from fsl_core import compare, load_model, open_data
from fsl_core.encoders.names import load_encoder
from fsl_core.encoders.networks.checkpoint import Checkpoint, CheckpointInfo, FrozenEncoder, Network, library_dir
from fsl_core.encoders.networks.hallucinators import Hallucinator
from fsl_core.workspace.identities import identify
from fsl_core.workspace.session_state import ComparisonForm
from tests import helpers

CLASSES = ("cat", "dog", "eel")
FILTERS = ([], ["label=cat", "label=dog"])
TABS = st.sampled_from([0, 1])


@dataclass
class Expected:
    """What one tab has asked for, kept by the test alone."""

    data: int = 0
    where: dict = field(default_factory=lambda: {0: [], 1: []})
    asked: dict = field(default_factory=lambda: {n: {"episodes": 4, "seed": 0} for n in range(2)})
    page: str = "Compare"


class TwoTabs(RuleBasedStateMachine):
    def __init__(self, root, open_tab, monkeypatch, seen):
        super().__init__()
        monkeypatch.setenv("FEWSHOT_HOME", str(root / "home"))
        self.seen, self.numbers = seen, itertools.count(100)
        self.folders = [helpers.write_photos(root / f"set{n}", each=8, noise=600 + 100 * n) for n in range(2)]
        self.changes = []  # (data, tab, id, class), for those in force
        self.tabs, self.expected = [open_tab(self.folders[0]).run() for _ in range(2)], [Expected(), Expected()]
        for folder in self.folders:
            identify(open_data(folder), helpers.settings())  # as opening it would, before any work on it
            for tab in self.tabs:
                work = tab.tab.session.state.work.setdefault(str(folder), type(tab.tab.work)())
                work.compare.form = ComparisonForm(2, ["2"], 2, 4, leave_one_out=False, methods=["protonet", "vfh"])
                work.label.view, work.classify.method = "All", "protonet"

    def labels(self, data):
        return {id_: name for own, _, id_, name in self.changes if own == data}

    def dataset(self, number):
        expected = self.expected[number]
        opened = open_data(self.folders[expected.data], where=expected.where[expected.data])
        return opened.relabel({"label": self.labels(expected.data)})

    @rule(number=TABS)
    def change_data(self, number):
        expected = self.expected[number]
        expected.data = 1 - expected.data
        self.tabs[number].visit("Data").set("text_input", "Folder or file", str(self.folders[expected.data])).press(
            "Open"
        )

    @rule(number=TABS)
    def change_filter(self, number):
        expected, tab = self.expected[number], self.tabs[number]
        where = expected.where[expected.data] = FILTERS[not expected.where[expected.data]]
        tab.tab.open(open_data(self.folders[expected.data], where=where).spec)

    @rule(data=TABS, name=st.sampled_from(CLASSES), replacing=st.booleans())
    def change_a_photo(self, data, name, replacing):
        seed = next(self.numbers)
        helpers.photo(seed, 1, noise=600).save(self.folders[data] / name / f"{name}{'00' if replacing else seed}.png")

    @rule(data=TABS)
    def move_the_folder(self, data):
        old = self.folders[data]
        self.folders[data] = shutil.move(old, old.with_name(f"moved{next(self.numbers)}"))
        for tab, expected in zip(self.tabs, self.expected, strict=True):
            if expected.data == data:
                tab.visit("Data").set("text_input", "Folder or file", str(self.folders[data])).press("Open")

    @rule(number=TABS, row=st.integers(0, 15), name=st.sampled_from(CLASSES[:2]))
    def label(self, number, row, name):
        tab = self.tabs[number]
        tab.tab.work.label.active["label"] = name
        id_ = tab.visit("Label").tiles("label-grid")[row]["id"]
        tab.click("label-grid", id_)
        change = (self.expected[number].data, number, id_, name)
        if [own for own in self.changes if own[0] == change[0]][-1:] != [change]:
            self.changes.append(change)

    @rule(number=TABS)
    def undo(self, number):
        own = [place for place, change in enumerate(self.changes) if change[:2] == (self.expected[number].data, number)]
        assert self.tabs[number].visit("Label").widget("button", "Undo").disabled == (not own)
        if own:
            self.tabs[number].press("Undo")
            del self.changes[own[-1]]

    @rule(number=TABS, name=st.sampled_from(["episodes", "seed"]), value=st.integers(2, 5))
    def change_a_setting(self, number, name, value):
        expected = self.expected[number]
        expected.asked[expected.data][name], expected.page = value, "Compare"
        self.tabs[number].visit("Compare").set("number_input", name.capitalize(), value)

    @rule(name=st.sampled_from(["a", "b"]))
    def add_or_replace_a_checkpoint(self, name):
        torch.manual_seed(next(self.numbers))
        network = Network(shape=(768,), width=2, condition=2, feature_range=(0.0, 1.0))
        encoder = FrozenEncoder("pixels", load_encoder("pixels", helpers.settings()).identity, 768)
        Checkpoint.write(
            library_dir(helpers.settings()) / f"{name}.safetensors",
            CheckpointInfo("vfh", network=network, encoder=encoder, samples={1: 1}),
            Hallucinator(network).state_dict(prefix="hallucinator."),
        )

    @rule(number=TABS)
    def run(self, number):
        self.expected[number].page = "Compare"
        tab = self.tabs[number].visit("Compare")
        if "out of date" in tab.text("header"):
            assert "out of date" not in tab.press("Run again").text()

    @rule(number=TABS)
    def predict(self, number):
        self.expected[number].page = "Classify"
        self.tabs[number].tab.work.classify.making = True
        assert (
            "predictions.csv" in self.tabs[number].visit("Classify").press("Save the classifier").press("Predict").files
        )

    @invariant()
    def what_is_shown_is_fresh_or_marked_and_no_label_is_lost(self):
        for number, (tab, expected) in enumerate(zip(self.tabs, self.expected, strict=True)):
            dataset = self.dataset(number)
            whole = open_data(self.folders[expected.data]).classes_of("label") | self.labels(expected.data)
            assert dict(tab.visit("Label").table("Export labels")[["file_name", "label"]].to_numpy()) == whole
            tab.visit(expected.page)
            if "out of date" in tab.text("header", "warning"):
                self.seen["marked"] += 1
            elif expected.page == "Compare":
                shape = {"ways": 2, "shots": 2, "queries": 2, **expected.asked[expected.data]}
                fresh = compare(dataset, encoders="pixels", methods="protonet,vfh", device="cpu", **shape)
                assert list(tab.table("accuracy-table.csv")["loss"]) == pytest.approx([r.loss for r in fresh.results])
                self.seen["comparisons"] += 1
            elif "predictions.csv" in tab.files:
                name = tab.widget("selectbox", "Classifier").value
                fresh = load_model(tab.tab.settings.work_dir / f"models/{name}.safetensors").predict(dataset)
                shown = tab.table("predictions.csv")
                assert list(shown["id"]) == list(fresh["id"])
                assert list(shown["confidence"]) == pytest.approx(list(fresh["confidence"]))
                self.seen["predictions"] += 1


@pytest.mark.long
def test_every_result_is_fresh_or_marked_and_no_label_is_lost(open_tab, tmp_path_factory, monkeypatch):
    seen = dict.fromkeys(["marked", "comparisons", "predictions"], 0)
    run_state_machine_as_test(
        lambda: TwoTabs(tmp_path_factory.mktemp("machine"), open_tab, monkeypatch, seen),
        settings=settings(max_examples=4, stateful_step_count=14, phases=[Phase.generate]),
    )
    print(seen)
    assert all(seen.values()), seen
