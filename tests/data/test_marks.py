import numpy as np
import pytest
from PIL import Image

from fsl_core import open_data
from fsl_core.data.annotations.marks import marks
from tests.helpers import photo

EXPECTED = [[0, 1, 0.5, 0], [0, 0, 0, 0]]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data").mkdir()
    for number in range(2):
        photo(number, size=(160, 80)).save(tmp_path / f"data/{number}.png")
    return tmp_path / "data"


@pytest.mark.parametrize(
    ("mode", "ground", "mark", "suffix"),
    [
        ("L", 0, 255, "png"),
        ("L", 0, 1, "png"),
        ("L", 0, 255, "jpg"),
        ("L", 255, 0, "png"),
        ("1", 0, 1, "png"),
        ("I;16", 0, 3, "png"),
        ("RGB", "black", "maroon", "png"),
        ("RGBA", (0, 0, 0, 0), "red", "png"),
    ],
)
def test_a_mask_as_people_save_it_marks_the_same_cells(folder, mode, ground, mark, suffix):
    mask = Image.new(mode, (160, 80), ground)
    mask.save(folder / f"1_mask.{suffix}")
    mask.paste(Image.new(mode, (60, 36), mark), (40, 4))
    mask.save(folder / f"0_mask.{suffix}")
    found = marks(open_data(folder, masks="*_mask.*"), np.arange(2), 2, 4)
    np.testing.assert_allclose(found, [0.9 * np.array(EXPECTED), np.zeros((2, 4))], atol=0.01)


def test_boxes_mark_whole_images_and_not_themselves(folder):
    (folder / "0.txt").write_text("0 0.4375 0.25 0.375 0.5\n")
    np.testing.assert_allclose(marks(open_data(folder), np.arange(2), 2, 4), [EXPECTED, np.zeros((2, 4))])
    assert not marks(open_data(folder, regions=True), np.arange(1), 2, 4).any()
