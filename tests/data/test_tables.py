import csv
import io
import unicodedata

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsl_core import UserError, open_data
from fsl_core.data import limits
from fsl_core.data.cells import clean
from fsl_core.figures.text import to_csv
from tests.data.reading import read_labels
from tests.helpers import HOSTILE, write_images

CLASSES = {
    "a/1.png": "NA",
    "a/2.png": "None",
    "b/3.png": "007",
    "b/4.png": "7",
    "b/é 5.png": "crème brûlée",
    "b/6.png": "",
}
IDS = list(CLASSES)
CLEAN = "file_name,label\n" + "".join(f"{id_},{name}\n" for id_, name in CLASSES.items())


def read(text, name="t.csv", **options):
    return read_labels(text, IDS, name, **options)[0]


@pytest.mark.parametrize(
    "variant",
    [
        CLEAN,
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", " , ", "|")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", ",\n", "\n,\n")),
        "Labels, as of Monday\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "files,classes\n" + CLEAN,
        CLEAN + CLEAN,
        CLEAN.replace(" ", "\xa0"),
        CLEAN.replace("é 5", "é\u202f5"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("\na/", "\n").replace("\nb/", "\n"),
        CLEAN.replace("\na/", "\nC:\\data\\a\\").replace("\nb/", "\n./b/"),
        CLEAN.replace(".png", ""),
        CLEAN.replace(".png", ".PNG").replace("file_name,label", "File Name,LABEL"),
        unicodedata.normalize("NFD", CLEAN),
    ],
)
def test_a_table_as_people_save_it_reads_like_the_clean_one(variant):
    assert read(variant) == {"label": CLASSES}


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "jsonl", "tsv"])
def test_other_formats(tmp_path, suffix):
    frame, path = (
        pd.DataFrame({"label": CLASSES.values(), "image": IDS}),
        write_images(tmp_path / "d", IDS) / f"t.{suffix}",
    )
    {
        "xlsx": lambda: frame.to_excel(path, index=False),
        "parquet": lambda: frame.to_parquet(path),
        "jsonl": lambda: frame.to_json(path, orient="records", lines=True),
        "tsv": lambda: frame.to_csv(path, sep="\t"),
    }[suffix]()
    for dataset in (open_data(path), open_data(path.parent, table=path)):
        assert dict(zip(dataset.ids, dataset.labels["label"], strict=True)) == CLASSES


def test_a_workbooks_numbers_read_as_they_are_shown():
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = "notes"
    sheet = book.create_sheet()
    for row in (["file", "label"], ["1.png", 7], ["2.png", 7], ["3.png", 2.5]):
        sheet.append(row)
    sheet["B3"].number_format = "000"
    book.save(file)
    assert list(read(file.getvalue(), "t.xlsx")["label"].values()) == ["7", "007", "2.5"]


def test_what_does_not_fit_is_reported():
    labels, warnings = read_labels(
        "file,label\ngone.png,x\na/1.png,x\na/1.png,y\na/2.png,x\na/2.png,x\nc/3.png,x\n", IDS
    )
    assert labels == {"label": {"a/1.png": "", "a/2.png": "x"}}
    missing, conflict, unlisted = warnings
    assert "Rows without a file (2): gone.png (row 2), c/3.png (row 7)" in missing
    assert "Files without a row (4)" in unlisted
    assert "a/1.png (label: x or y)" in conflict


def test_a_bare_name_that_fits_two_images_labels_neither():
    labels, warnings = read_labels("file,label\n1.png,x\n2.png,y\n", ["a/1.png", "b/1.png", "b/2.png"])
    assert labels == {"label": {"b/2.png": "y"}}
    assert "fits several images" in warnings[0]


def test_an_unclear_file_column_is_asked_for():
    text = "left,right,label\n1.png,3.png,x\n2.png,4.png,y\n"
    with pytest.raises(UserError) as unclear:
        read(text)
    assert [remedy.options for remedy in unclear.value.notice.remedies] == [
        {"file_column": "left"},
        {"file_column": "right"},
    ]
    assert read(text, file_column="right")["label"] == {"b/3.png": "x", "b/4.png": "y"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("file,label\nother.png,x\n", "No row of t.csv names one of the images"),
        ("file,label,Label\n1.png,x,y\n", "two columns called"),
        ("file,label\n1.png,x\n2.png,red, ripe\n", "Row 3 of t.csv has more cells"),
        ('file,label\n1.png,"x\n2.png,y\n', "Row 2 of t.csv opens a quotation mark"),
        ('file,label\n1.png,"x\n2.png,y', "Row 2 of t.csv opens a quotation mark"),
    ],
)
def test_an_unreadable_table_names_the_cause(text, message):
    with pytest.raises(UserError, match=message):
        read(text)


@pytest.mark.parametrize("limit", ["TABLE_ROWS", "TABLE_BYTES"])
def test_a_table_past_a_limit_is_refused(monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(UserError, match="the limit is 3"):
        read(CLEAN)


def test_metadata_adds_labellings_and_case_twins_get_a_warning(tmp_path):
    folder = write_images(tmp_path / "d", [unicodedata.normalize("NFD", "a/é.png"), "b/2.png"])
    (folder / "metadata.csv").write_text("file_name,colour\na/é.png,Red\nb/2.png,red\n", encoding="utf-8")
    summary = open_data(folder).summary()
    assert summary["labels"] == {"label": {"a": 1, "b": 1}, "colour": {"Red": 1, "red": 1}}
    assert summary["warnings"] == ["Classes of 'colour' differ only in letter case and are kept apart: Red, red."]


NAMES = st.lists(
    st.text(st.characters(codec="utf-8", exclude_categories=["Cc"]), max_size=8).map(clean)
    | st.sampled_from([*HOSTILE, "a,b;c", '"', "-1", "@x"]),
    min_size=6,
    max_size=6,
)


@given(
    NAMES,
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.permutations(range(6)),
)
def test_any_classes_survive_any_dialect(names, separator, end, encoding, order):
    file = io.StringIO()
    csv.writer(file, delimiter=separator, lineterminator=end).writerows(
        [("file", "label"), *((IDS[n], names[n]) for n in order)]
    )
    assert read(file.getvalue().encode(encoding)) == {"label": dict(zip(IDS, names, strict=True))}


@given(NAMES)
def test_exported_labels_read_back(names):
    assert read(to_csv(pd.DataFrame({"file_name": IDS, "label": names}))) == {
        "label": dict(zip(IDS, names, strict=True))
    }


@given(st.binary(max_size=60), st.sampled_from(["csv", "xlsx", "jsonl", "parquet"]))
def test_nonsense_is_refused_with_a_message(content, suffix):
    with pytest.raises(UserError, match=f"t.{suffix}"):
        read_labels(content, ["a/unlikely-name.png"], f"t.{suffix}")
