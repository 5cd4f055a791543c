import os
import shutil
from pathlib import Path
from typing import get_args

import msgspec
import numpy as np
import pytest

from fsl_core import UserError, compare, diagnose, open_data
from fsl_core.base.schema import as_json, typed
from fsl_core.base.settings import Settings
from fsl_core.methods import registry
from fsl_core.reports.registry import kind_named, resolve
from fsl_core.reports.requests import Request
from fsl_core.specs.request import ComparisonSpec, EncodingSpec, Spec
from tests.helpers import blob_data, photo, settings

SPEC = ComparisonSpec(encoders=("pixels",))
OTHERS = {
    "label": "side",
    "ways": 2,
    "shots": (1,),
    "queries": 1,
    "episodes": 7,
    "seed": 1,
    "group": "side",
    "leave_one_out": True,
    "resample": "classes",
    "methods": ("fsn:dim=1",),
    "dirichlet": 2.0,
    "ignore": ("scenes",),
}


def test_every_setting_is_in_the_key(photos):
    dataset = open_data(photos)
    dataset = dataset.edited({"side": {id_: str(row % 2) for row, id_ in enumerate(dataset.ids)}})
    assert set(OTHERS) == set(ComparisonSpec.__struct_fields__) - {"encoders", "episode"}
    specs = [msgspec.structs.replace(SPEC, **{name: value}) for name, value in OTHERS.items() if name != "resample"]
    specs += [SPEC, msgspec.structs.replace(SPEC, ways=2, resample="classes")]
    assert len({resolve(dataset, spec, settings()).key for spec in specs}) == len(OTHERS) + 1


def test_a_request_keeps_its_key_when_it_is_stored_and_resolved_again(photos):
    request = resolve(open_data(photos, where=["label=cat", "label=dog"]), SPEC, settings())
    stored = typed(Request, as_json(request))
    assert stored.key == request.key == resolve(open_data(photos, where=stored.data.where), stored.spec, settings()).key
    with pytest.raises(AttributeError):
        request.spec.seed = 1


def test_the_content_behind_each_name_is_in_the_key(photos, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_METHODS", dict(registry._METHODS))
    (plugin := tmp_path / "mine.py").write_text("import fsl_core; fsl_core.register_method('mine', print)")
    encoder, vfh = (shutil.copy(trained[kind], tmp_path) for kind in ("encoder", "vfh"))
    spec = ComparisonSpec(encoders=(encoder,), methods=("mine", f"vfh:checkpoint={vfh}"))

    def request(edits=None):
        dataset = open_data(photos, no_guess="seen")
        return resolve(dataset.edited(edits or {}), spec, Settings.from_environment(plugins=[plugin]))

    def after(change):
        before = request()
        change()
        return request().changes_from(before)

    assert after(lambda: [os.utime(path) for path in (plugin, encoder, vfh, photos / "cat/cat00.png")]) == []
    assert after(lambda: photo(40).save(photos / "cat/cat00.png")) == ["the images"]
    assert after(lambda: (photos / "metadata.csv").write_text("file,label\ncat00.png,cat\ncat01.png,dog")) != []
    assert after(lambda: plugin.write_text(plugin.read_text() + "\n1")) == ["the plugins"]
    assert "the labels" in request({"label": {"cat/cat02.png": "cat"}}).changes_from(request())
    other = Path(__file__).parents[1] / "formats/v1/work/checkpoints/encoder.safetensors"
    assert after(lambda: shutil.copy(other, encoder)) == ["the encoders", "the checkpoints"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: compare(data, ways="many"), "Expected `int | null`, got `str` - at `ways`"),
        (lambda data: compare(data, shots=[1.5]), r"at `shots\[0\]`"),
        (lambda data: diagnose(data, seed=-1), ">= 0 - at `seed`"),
        (lambda data: compare(data, label=data), "An argument cannot be used"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises(UserError, match=message):
        call(blob_data())


def test_numpys_values_are_arguments_too():
    comparison = compare(blob_data(), methods=np.array(["fsn", "ridge"]), shots=np.arange(1, 3), episodes=np.int64(3))
    assert (comparison.spec.shots, comparison.spec.episodes, len(comparison.results)) == ((1, 2), 3, 4)


def test_predictions_depend_on_the_labels_that_their_filter_reads(photos, tmp_path):
    def key(tested):
        rows = [f"cat/cat{n:02d}.png,{'test' if n < tested else 'train'}" for n in range(12)]
        (table := tmp_path / "t.csv").write_text("\n".join(["file,split", *rows]))
        return resolve(open_data(photos, table=table, where="split=test"), EncodingSpec("pixels"), settings()).key

    assert key(2) == key(2) != key(4)


@pytest.mark.parametrize("spec", get_args(Spec))
def test_every_spec_has_its_kind(spec):
    (base,) = kind_named(spec.__struct_config__.tag).__orig_bases__
    assert get_args(base) == (spec,)
