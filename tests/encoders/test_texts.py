"""The text side, and the poses in which a network can be shown an image."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from fsl_core import UserError, embed, open_data
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.embeddings.pace import seconds_per_image
from fsl_core.encoders.embeddings.texts import embed_texts, text_aligned
from fsl_core.encoders.names import load_encoder
from fsl_core.methods.class_names import class_vectors, name_as_words
from tests.colours import write_colours
from tests.helpers import photo, settings

pytestmark = pytest.mark.usefixtures("tiny_encoders")


def test_a_text_is_encoded_once():
    encoder, asked = load_encoder("siglip2", settings()), []
    counting = replace(encoder, text_side=lambda texts: asked.append(texts) or encoder.text_side(texts))
    first = embed_texts(["red", "blue", "red"], counting, settings())
    again = embed_texts(["blue", "\udcff", "red"], counting, settings())
    assert asked == [["red", "blue"], ["?"]]
    np.testing.assert_array_equal(again[[2, 0]], first[:2])
    np.testing.assert_allclose(np.linalg.norm(again, axis=1), 1, rtol=1e-6)


def test_an_encoder_of_images_alone_refuses_words():
    with pytest.raises(UserError, match=r"resnet18 cannot read words.*--encoder siglip2"):
        embed_texts(["red"], load_encoder("resnet18", settings()), settings())


def test_texts_meet_the_pooled_columns_of_joined_encoders(tmp_path):
    data = open_data(write_colours(tmp_path / "data", blur=0.02))
    joined = Embeddings.join([embed(data, "resnet18+layers"), embed(data, "siglip2+layers")])
    encoder, columns = text_aligned(joined)
    classes, codes = data.codes(data.column(None))
    cosines = joined.vectors[:, columns] @ class_vectors(classes, {}, encoder, settings()).numpy().T
    np.testing.assert_array_equal(cosines.argmax(1), codes)
    assert text_aligned(embed(data, "resnet18")) is None


@pytest.mark.parametrize(
    ("name", "words"),
    {
        "001.Black_footed_Albatross": "black footed albatross",
        "n02085620-Chihuahua": "chihuahua",
        "AnnualCrop": "annual crop",
        "Boeing 737": "boeing 737",
        "猫": "猫",
        **dict.fromkeys(["c3", "14", "class_2", "Class A", "n01532829", "-1", ""], ""),
    }.items(),
)
def test_a_name_as_words(name, words):
    assert name_as_words(name) == words


def test_a_class_of_which_nothing_is_said_has_no_vector():
    encoder = load_encoder("siglip2", settings())
    assert class_vectors(["c1", "14"], {}, encoder, settings()) is None
    vectors = class_vectors(["c1", "14", "red"], {"14": "red"}, encoder, settings())
    assert not vectors[0].any()
    np.testing.assert_allclose(vectors[1], vectors[2])


@pytest.mark.parametrize(
    ("pose", "change"), [("flipped", Image.Transpose.FLIP_LEFT_RIGHT), ("turned", Image.Transpose.TRANSPOSE)]
)
def test_a_pose_gives_the_vector_of_the_image_in_that_pose(pose, change):
    images = [photo(0, kind, (16, 16)) for kind in range(3)]
    plain, posed = (embed(open_data(images), name).vectors for name in ("resnet18", f"resnet18+{pose}"))
    by_pillow = embed(open_data([image.transpose(change) for image in images]), "resnet18").vectors
    np.testing.assert_allclose(posed, by_pillow, atol=1e-6)
    assert np.abs(posed - plain).max() > 1e-4


def test_the_pace_is_estimated_until_it_has_been_measured(tmp_path, monkeypatch):
    monkeypatch.setattr("fsl_core.encoders.embeddings.pace.is_downloaded", lambda name: True)
    assert seconds_per_image(["siglip2"], settings()) == pytest.approx(
        3 * seconds_per_image(["dinov2-small"], settings())
    )
    encoded = embed(open_data([photo(seed, size=(4, 4)) for seed in range(260)]), "dinov2-small")
    measured = float(encoded.encoding.pace.read_bytes())
    assert seconds_per_image(["dinov2-small+layers", "siglip2"], settings()) == pytest.approx(4 * measured)
