import io
import zipfile

from PIL import Image

from fsl_core import open_data
from fsl_core.validation.episodes.building import random_episode
from fsl_core.validation.plan import TrialPlan
from tests.helpers import random_encoder, write_photos


def described(visitor):
    return Image.open(io.BytesIO(visitor.files["heat-map.png"]())).text["Description"]


def test_the_readout_is_chosen_in_plain_words(open_tab, photos, tmp_path):
    name = random_encoder(tmp_path, "conv4", 16)
    visitor = open_tab(photos, f"{name}+24px").visit("Classify")
    assert visitor.set("toggle", "Early layers too", True).tab.encoder == f"{name}+layers+24px"
    assert visitor.set("selectbox", "Image size", 0).tab.encoder == f"{name}+layers"
    visitor.tab.use_encoder("pixels+16px+32px")
    assert "two sizes" in visitor.run().text("error")
    assert visitor.set("selectbox", "Encoder", "pixels").text("error") == ""


def test_a_query_and_any_other_image_have_a_heat_map(open_tab, photos):
    visitor, dataset = open_tab(photos).visit("Episode"), open_data(photos)
    episode = random_episode(TrialPlan.of_labels(dataset, "label"), 2, 2, 1, 0)
    visitor.tab.edit(dataset, episode)
    query, state = next(iter(episode.queries)), visitor.tab.work.episode
    state.methods, state.explained, state.explanation = ["protonet", "ridge"], query, "Heat map"
    state.view = "Why this query"
    visitor.run().set("selectbox", "Heat map of", "ridge")
    assert described(visitor).startswith(f"{query}: Yellow speaks most for {episode.queries[query]}")
    assert "that of Ridge on this episode" in described(visitor)
    state.explained, visitor.tab.work.detail_view = None, "Heat map"
    visitor.tab.show_detail(next(iter(episode.support)))
    assert "that of auto, fitted on other labelled images" in described(visitor.run())


def test_classify_shows_one_heat_map_and_exports_all(open_tab, photos, tmp_path):
    other = write_photos(tmp_path / "other", classes=("new",), each=2)
    visitor = open_tab(photos, random_encoder(tmp_path, "conv4", 32)).visit("Classify").press("Save the classifier")
    visitor.set("text_input", "Images to classify", str(other)).press("Predict")
    visitor.set("segmented_control", "View", "All images").press("Draw all heat maps")
    names = zipfile.ZipFile(io.BytesIO(visitor.files["heat-maps.zip"]())).namelist()
    assert sum(name.endswith(".heat.png") for name in names) == 2
    first = visitor.table("predictions.csv").iloc[0]
    visitor.click("predicted-images", first["id"])
    assert described(visitor).startswith(f"{first['id']}: Yellow speaks most for {first['prediction']}")
