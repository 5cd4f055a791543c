"""Tables separated by spaces, tables as R writes them, and cells that hold several tags."""

import json

import pytest

from fsl_core import UserError, open_data
from tests.data.reading import read_labels
from tests.helpers import write_images

IDS = ["pics/a.jpg", "pics/b 1.jpg", "pics/c.jpg", "pics/d.jpg"]
KINDS, SITES = ["fox", "elk", "fox", "elk"], ["north", "north", "south", "south"]


def read(text, name="t.txt", ids=IDS):
    labels, warnings = read_labels(text, ids, name)
    return {heading: [classes.get(id_) for id_ in ids] for heading, classes in labels.items()}, warnings


def table(header, line, kinds=KINDS):
    rows = zip(IDS, kinds, SITES, strict=True)
    return header + "".join(
        line.format(n=n, id=id_, kind=kind, site=site) for n, (id_, kind, site) in enumerate(rows, 1)
    )


@pytest.mark.parametrize("name", ["t.txt", "t.csv", "t.dat", "t"])
@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("file kind site\n", "{id} {kind} {site}\n"),
        ("Counted in May\n\nfile    kind  site\r\n", "  {id}   {kind}  {site} \r\n"),
        ("kind file site\n", "{kind} {id} {site}\n"),
        ("# file kind site\n# two cameras\n", "{id} {kind} {site}\n"),
        ('"file" "kind" "site"\n', '"{id}" "{kind}" "{site}"\n'),
        ("'file' 'kind' 'site'\n", "'{id}' '{kind}' '{site}'\n"),
        ('"file" "kind" "site"\n', '"{n}" "{id}" "{kind}" "{site}"\n'),
        ('"kind" "site" "file"\n', '"{n}" "{kind}" "{site}" "{id}"\n'),
        ("file kind site\n", "{n} {id} {kind} {site}\n"),
        ('"file","kind","site"\n', '"{n}","{id}","{kind}","{site}"\n'),
        ("file\tkind\tsite\n", "{n}\t{id}\t{kind}\t{site}\n"),
        ("kind;site\n", "{id};{kind};{site}\n"),
        ("4\nkind site \n", "{id}  {kind} {site}\n"),
    ],
)
def test_columns_keep_their_headings(header, line, name):
    assert read(table(header, line), name) == ({"kind": KINDS, "site": SITES}, [])


@pytest.mark.parametrize("separator", " ,\t")
def test_a_bare_na_of_r_is_unlabelled_and_a_quoted_one_a_class(separator):
    line = separator.join(['"{n}"', '"{id}"', "{kind}"]) + "\n"
    text = table(f'"file"{separator}"kind"\n', line, ['"NA"', "NA", '"red, NA fox"', "3"])
    assert read(text)[0] == {"kind": ["NA", "", "red, NA fox", "3"]}
    assert read(table("file kind\n", "{n} {id} {kind}\n", ["NA", *KINDS[1:]]))[0] == {"kind": ["", *KINDS[1:]]}


@pytest.mark.parametrize("header", ["", "file label\n", "image_name label\n"])
@pytest.mark.parametrize(
    "kinds",
    [
        ["Canis lupus", "Vulpes vulpes"] * 2,
        ["great dane", "pug", "pug", "st bernard dog"],
        ["grade 1", "grade 2"] * 2,
        ["grade 1", "grade 2", "stage 1", "stage 2"],
    ],
)
def test_a_class_may_hold_spaces(header, kinds):
    assert read(table(header, "{id} {kind}\n", kinds)) == ({"label": kinds}, [])


def test_words_that_combine_freely_are_columns_with_a_warning():
    labels, [warning] = read(table("", "{id} {kind} {site}\n"))
    assert (labels, "read as 2 columns" in warning) == ({"column 2": KINDS, "column 3": SITES}, True)
    assert read(table("", '"{id}" "{kind}" "{site}"\n')) == (labels, [])
    assert read(table("", '{id} "{kind} {site}"\n'))[0]["label"][0] == "fox north"
    assert read(table("", "{id} {kind} {n}\n")) == ({"column 2": KINDS, "column 3": list("1234")}, [])


def test_a_number_that_is_split_from_its_word_is_warned_of():
    [warning] = read(table("", "{id} {kind}\n", ["rust 1", "rust 2", "scab 1", "scab 1"]))[1]
    assert "read as 2 columns" in warning


def test_oxford_pets_list_whose_first_images_are_missing():
    text = "#Image CLASS-ID SPECIES BREED ID\n#ID: 1:37\nBengal_1 6 1 2\ngreat_dane_10 9 2 4\npug_7 8 2 3\n"
    labels, _ = read(text, ids=["images/great_dane_10.jpg", "images/pug_7.jpg"])
    assert labels == {"CLASS-ID": ["9", "8"], "SPECIES": ["2", "2"], "BREED ID": ["4", "3"]}


def test_a_list_that_repeats_another_takes_its_headings(tmp_path):
    folder = write_images(tmp_path / "d", IDS)
    (folder / "list.txt").write_text(table("#Image KIND NO\n", "{id} {kind} {n}\n"))
    (folder / "test.txt").write_text("pics/a.jpg fox 1\npics/d.jpg elk 4\n")
    assert list(open_data(folder).labels) == ["label", "KIND", "NO"]


def test_the_row_numbers_of_r_are_not_the_numbers_of_images():
    labels, _ = read('"id" "kind"\n"1" 2 "fox"\n"2" 1 "elk"\n', ids=["1.jpg", "2.jpg"])
    assert labels == {"kind": ["elk", "fox"]}


def test_celeba(tmp_path):
    ids = [f"img_align_celeba/00000{n}.jpg" for n in range(1, 5)]
    folder = write_images(tmp_path / "d", ids)
    rows = "".join(f"{id_[-10:]} {bits}\n" for id_, bits in zip(ids, [" 1 -1", "-1 -1", " 1  1", "-1  1"], strict=True))
    (folder / "list_attr_celeba.txt").write_text("4\n5_o_Clock_Shadow Young \n" + rows)
    (folder / "identity_CelebA.txt").write_text("".join(f"{id_[-10:]} {70 + n // 2}\n" for n, id_ in enumerate(ids)))
    (folder / "list_eval_partition.txt").write_text("".join(f"{id_[-10:]} {n // 3}\n" for n, id_ in enumerate(ids)))
    dataset = open_data(folder)
    assert (dataset.counts("list_eval_partition"), dataset.warnings) == ({"0": 3, "1": 1}, ())
    assert list(dataset.labels["5_o_Clock_Shadow"]) == ["1", "-1", "1", "-1"]
    assert (list(dataset.labels["Young"]), dataset.counts("label")) == (["-1", "-1", "1", "1"], {"70": 2, "71": 2})


@pytest.mark.parametrize(
    ("row", "message"),
    [("pics/c.jpg red fox north", "Row 3 of t.txt has more"), ("pics/c.jpg fox", "Row 3 of t.txt has fewer")],
)
def test_a_row_that_does_not_fit_the_header_is_refused(row, message):
    with pytest.raises(UserError, match=message):
        read(f"file kind site\npics/a.jpg fox north\n{row}\n")


def test_a_blank_as_pandas_writes_it():
    labels, _ = read("file kind site\npics/a.jpg  north\npics/c.jpg fox \n", ids=IDS[::2])
    assert labels == {"kind": ["", "fox"], "site": ["north", ""]}


@pytest.mark.parametrize("name", ["labels.lst", "labels.out", "labels"])
def test_any_extension_is_found_given_or_opened(tmp_path, name):
    folder = write_images(tmp_path / "d", IDS)
    (folder / name).write_text(table("file kind\n", "{id} {kind}\n"))
    for dataset in (open_data(folder), open_data(folder / name), open_data(folder, table=folder / name)):
        assert list(dataset.labels["kind"]) == KINDS


def cells(values):
    ids = [f"p{n}.jpg" for n in range(len(values))]
    return read(json.dumps([{"file": id_, "x": cell} for id_, cell in zip(ids, values, strict=True)]), "t.json", ids)


@pytest.mark.parametrize(
    "join", [*(mark.join for mark in (" ", "|", ";", "; ", ",", ", ", "+", " + ", "&", "/", " and ")), list, repr]
)
def test_each_tag_is_a_labelling(join):
    labels, [warning] = cells([join(row) for row in (["rust"], ["scab"], ["scab", "rust"], ["ok"])] + [""])
    assert labels.pop("x") == ["rust", "scab", "", "ok", ""]
    assert labels == {"ok": [*"0001", None], "rust": [*"1010", None], "scab": [*"0110", None]}
    assert "several classes, left unlabelled in 'x' (1): p2.jpg" in warning


@pytest.mark.parametrize(
    ("values", "tags"),
    [
        ("No Finding/Mass|Edema/Edema/Edema|Pleural Thickening", "Edema/Mass/No Finding/Pleural Thickening"),
        ("16 0/7 1 0/5", "0/1/16/5/7"),
        (
            "clear wood/farm clear wood/cloud/haze wood/farm haze wood/clear wood water/farm wood",
            "clear/cloud/farm/haze/water/wood",
        ),
    ],
)
def test_tags_that_seldom_stand_alone(values, tags):
    assert list(cells(values.split("/"))[0]) == ["x", *tags.split("/")]


@pytest.mark.parametrize(
    "values",
    [
        "red fox/grey fox/red deer/fox/deer",
        "ace of clubs/ace of hearts/two of clubs/two of hearts/six of clubs/six of hearts/joker",
        "Apple Red 1/Apple Red 2/Pepper Red/Pepper Orange/Orange",
        "tench, Tinca tinca/goldfish, Carassius auratus/hen",
        "Aves;Corvus/Aves;Pica/Mammalia;Vulpes",
        "1,5/2,5/3",
        "3+3/3+4/4+3/3/4",
        "HER2+/ER+/ER+PR+/ER",
        "H&E/PAS/salt and pepper",
        "[1, 2, 3, 4]/[2, 2, 5, 6]",
        "1 2 3 4/2 2 5 6",
    ],
)
def test_names_that_hold_a_separator_stay_whole(values):
    assert cells(values.split("/")) == ({"x": values.split("/")}, [])


@pytest.mark.parametrize(
    "values",
    [
        "scab/scab|rust",
        "orange/juice/orange juice/apple juice",
        "cat/cat, dog",
        "cat/cat+dog",
        "red|round/green|round",
        "a, b/a, c, d",
    ],
)
def test_what_may_be_tags_stays_whole_with_a_warning(values):
    labels, [warning] = cells(values.split("/"))
    assert (labels, "each read as one class" in warning) == ({"x": values.split("/")}, True)


def test_tags_can_be_left_whole(tmp_path):
    folder = write_images(tmp_path / "d", IDS)
    (folder / "train.csv").write_text(table("image,labels\n", "{id},{kind}\n", ["hot", "dog", "hot dog", "dog"]))
    assert open_data(folder).counts("hot") == {"0": 2, "1": 2}
    whole = open_data(folder, **open_data(folder).warnings[0].remedies[-1].options)
    assert (whole.counts("labels"), whole.warnings) == ({"dog": 2, "hot": 1, "hot dog": 1}, ())
