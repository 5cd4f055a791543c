import numpy as np
import pandas as pd
import pytest

from fsl_core import UserError, open_data
from tests.helpers import write_images

VECTORS = np.random.default_rng(0).normal(size=(6, 8)).astype(np.float32)
KINDS = ["red fox", "elk"] * 3
NAMES = [f"p{n}.jpg" for n in range(6)]
ROWS = list("012345")
PLAIN, NAMED = pd.DataFrame(VECTORS), pd.DataFrame(VECTORS).add_prefix("f")
FULL = pd.concat([pd.DataFrame({"id": NAMES}), NAMED, pd.DataFrame({"label": KINDS})], axis=1)


@pytest.mark.parametrize(
    ("text", "ids", "label"),
    [
        (PLAIN.to_csv(sep="\t", index=False, header=False), ROWS, None),
        (PLAIN.to_csv(sep=" ", index=False, header=False), ROWS, None),
        (PLAIN.to_csv(index=False), ROWS, None),
        (PLAIN.assign(label=KINDS).to_csv(), ROWS, KINDS),
        (PLAIN.assign(label=[0.0, 1.0] * 3).to_csv(index=False, header=False), ROWS, list("010101")),
        (FULL.to_csv(index=False), NAMES, KINDS),
        (FULL.to_csv(index=False, header=False), NAMES, KINDS),
        ("\ufeffMy run\r\n\r\n" + FULL.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n"), NAMES, KINDS),
        (FULL.iloc[:, ::-1].to_csv(index=False).replace("\n", "\n," + "mm," * 8 + "\n", 1), NAMES, KINDS),
        (NAMED.set_axis(NAMES).to_csv(index_label=False), NAMES, None),
        (pd.DataFrame({"id": NAMES, "embedding": VECTORS.tolist(), "label": KINDS}).to_csv(index=False), NAMES, KINDS),
    ],
    ids=range(11),
)
def test_vectors_as_text(tmp_path, text, ids, label):
    (tmp_path / "v.csv").write_bytes(text.encode())
    dataset = open_data(tmp_path / "v.csv")
    np.testing.assert_array_equal(dataset.items.vectors, VECTORS)
    assert list(dataset.ids) == ids
    assert {name: list(cells) for name, cells in dataset.labels.items()} == ({"label": label} if label else {})


@pytest.mark.parametrize(
    "lines",
    [
        KINDS,
        ["label", *KINDS],
        ["file\tlabel", *map("\t".join, zip(NAMES, KINDS, strict=True))],
        list(map(",".join, zip(NAMES, KINDS, strict=True))),
        list(map(" ".join, zip(NAMES, KINDS, strict=True))),
        ['"label"', *(f'"{n}" "{kind}"' for n, kind in enumerate(KINDS, 1))],
    ],
)
def test_the_projectors_metadata_with_a_header_or_none(tmp_path, lines):
    np.savetxt(tmp_path / "tensors.tsv", VECTORS, delimiter="\t")
    (tmp_path / "metadata.tsv").write_text("\n".join(lines) + "\n")
    dataset = open_data(tmp_path / "tensors.tsv", table=tmp_path / "metadata.tsv")
    assert ({name: list(cells) for name, cells in dataset.labels.items()}, dataset.warnings) == ({"label": KINDS}, ())


@pytest.mark.parametrize("header", [["f0", "f1", "f2", "label"], ["length", "width", "depth", "label"], False])
def test_a_few_columns_are_vectors_where_there_are_no_images(tmp_path, header):
    PLAIN.iloc[:, :3].assign(label=KINDS).to_csv(tmp_path / "v.csv", index=False, header=header)
    dataset = open_data(tmp_path / "v.csv")
    np.testing.assert_array_equal(dataset.items.vectors, VECTORS[:, :3])
    assert list(dataset.labels["label"]) == KINDS


def test_a_header_never_stands_in_silently_for_a_missing_row(tmp_path):
    np.save(tmp_path / "v.npy", VECTORS)
    (tmp_path / "t.csv").write_text("\n".join(["species", *KINDS[1:]]))
    with pytest.raises(UserError, match="5 rows below its header for 6 vectors"):
        open_data(tmp_path / "v.npy", table=tmp_path / "t.csv")
    (tmp_path / "t.csv").write_text("\n".join(["animal", *KINDS[1:]]))
    assert "If it is a header" in open_data(tmp_path / "v.npy", table=tmp_path / "t.csv").warnings[0].text


@pytest.mark.parametrize("line", ["0.5,0.25", "0.5," * 7 + "x", "0.5," * 7, "Total" + ",0.5" * 7])
def test_a_line_that_is_no_vector_is_named(tmp_path, line):
    (tmp_path / "v.csv").write_text(PLAIN.to_csv(index=False, header=False) + line)
    with pytest.raises(UserError, match=r"Line 7 of v\.csv is no vector"):
        open_data(tmp_path / "v.csv")


@pytest.mark.parametrize(
    "frame", [PLAIN.abs().add_prefix("p_"), pd.DataFrame(np.eye(8)[:6]).add_prefix("c"), NAMED.iloc[:, :4]]
)
def test_probabilities_one_hot_columns_and_measurements_stay_a_label_table(tmp_path, frame):
    folder = write_images(tmp_path / "d", NAMES)
    frame.assign(file=NAMES).to_csv(folder / "t.csv", index=False)
    assert open_data(folder / "t.csv").has_images
