from fsl_core import embed, open_data
from fsl_core.specs.data import DataSpec
from tests.helpers import damage_jpeg, write_images


def test_a_guess_is_told_and_can_be_undone(open_tab, tmp_path):
    folder = write_images(tmp_path / "data", [f"{split}/{n}.png" for split in ("train", "test1") for n in range(2)])
    user = open_tab(folder).visit("Data")
    assert user.text("header") == "4 images without classes"
    user.set("checkbox", "Take folders such as train and test for splits", False)
    assert user.text("header") == "4 images in 2 classes from folder names"
    user.set("text_input", "Column of file names", "photo")
    assert user.tab.data == DataSpec(str(folder), file_column="photo", no_guess=("splits",))


def test_a_pattern_is_previewed_before_it_is_used(open_tab, photos):
    user = open_tab(photos).visit("Data").set("text_input", "Labelling from file names", "shot")
    assert "no regular expression" in user.set("text_input", "Pattern", "(").text()
    assert "Fits 6 of 36: 10 (3), 11 (3)." in user.set("text_input", "Pattern", r"(1\d)\.").text()
    assert user.tab.data.from_name == ()
    assert user.press("Use this pattern").tab.data.from_name == (r"shot=(1\d)\.",)
    assert user.press("Remove").tab.data.from_name == ()


def test_data_that_was_refused_can_be_read_in_another_way(open_tab, photos, tmp_path):
    folder = write_images(tmp_path / "other", ["a/1.png", "b/2.png"])
    (folder / "metadata.csv").write_text("file,x,X\n1.png,a,b\n")
    user = open_tab(photos).visit("Data").set("text_input", "Folder or file", str(folder)).press("Open")
    assert "two columns called" in user.text()
    user.set("checkbox", "Read the label files that lie with the images", False)
    assert (user.tab.data.data, user.visit("Data").text("header")[:8]) == (str(folder), "2 images")


def test_a_jpeg_with_damage_in_its_middle_is_listed_once_that_is_known(open_tab, tmp_path):
    folder = write_images(tmp_path / "data", ["a/1.jpg", "a/2.jpg", "b/3.jpg"])
    damage_jpeg(folder / "a/2.jpg")
    user = open_tab(folder).visit("Data")
    assert user.text("header") == "3 images in 2 classes from folder names"
    embed(open_data(folder), "pixels")
    assert user.visit("Data").text("header") == "2 images in 2 classes from folder names"
    assert "1 skipped." in user.text()


def test_each_class_and_the_unlabelled_images_are_shown_with_their_number(open_tab, tmp_path):
    folder = write_images(tmp_path / "data", [f"{number}.png" for number in range(4)])
    (folder / "metadata.csv").write_text("file_name,a,b,c\n0.png,x,p,m\n1.png,x,q,n\n2.png,y,q,m\n")
    user = open_tab(folder).visit("Data")

    def shown():
        return {section["title"]: section["note"] for section in user.parts["preview"]["sections"]}

    assert (shown(), "which is a guess" in user.text("warning")) == ({"x": "2", "y": "1", "No class": "1"}, True)
    user.set("selectbox", "Labelling", "b")
    assert (shown(), "which is a guess" in user.text("warning")) == ({"p": "1", "q": "2", "No class": "1"}, False)
