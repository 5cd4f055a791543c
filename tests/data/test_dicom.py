import hashlib
import io
import zipfile

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from fsl_core import UserError, assess, evaluate, open_data
from fsl_core.base.storage import fingerprint
from fsl_core.data.inference.patients import pseudonyms
from fsl_core.data.items import ChangedImage
from fsl_core.data.pixels.images import decode, raster_of

RAMP = np.linspace(0, 4095, 64 * 64).reshape(64, 64).astype(np.uint16)
COLOURS = np.uint8([[[200, 40, 40], [40, 70, 200]]]).repeat(32, 0).repeat(16, 1)


def item(**tags):
    dataset = pydicom.Dataset()
    for name, value in tags.items():
        setattr(dataset, name, value)
    return dataset


def dicom(values=None, photometric="MONOCHROME2", bits=12, syntax=None, frame=None, header=True, **tags):
    """A file's content. `frame` is the values as `syntax` compresses them."""
    dataset = item(SOPClassUID=uid.SecondaryCaptureImageStorage, SOPInstanceUID="2.25.1")
    dataset.file_meta = pydicom.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    if values is not None:
        dataset.set_pixel_data(values, photometric, min(bits, 8 * values.itemsize), generate_instance_uid=False)
    dataset.update(item(**tags))
    if frame:
        dataset.PixelData = encapsulate([frame])
        dataset["PixelData"].VR = "OB"
    if syntax == uid.RLELossless:
        dataset.compress(syntax)
    elif syntax:
        dataset.file_meta.TransferSyntaxUID = syntax
    if not header:
        del dataset.file_meta
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=header, **({} if header else {"implicit_vr": True}))
    return file.getvalue()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def greys(dataset):
    return [np.asarray(dataset.images.image(row))[..., 0].astype(int) for row in range(len(dataset))]


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize(
    ("syntax", "compress"),
    [
        (uid.ImplicitVRLittleEndian, None),
        (uid.DeflatedExplicitVRLittleEndian, None),
        (uid.RLELossless, None),
        (uid.JPEGLosslessSV1, lambda values: imagecodecs.ljpeg_encode(values.view("u2") & 4095, bitspersample=12)),
        (uid.JPEGLSLossless, lambda values: imagecodecs.jpegls_encode(values.view("u2"))),
        (uid.JPEG2000Lossless, lambda values: imagecodecs.jpeg2k_encode(values, codecformat="j2k", bitspersample=12)),
        (uid.HTJ2KLossless, lambda values: imagecodecs.htj2k_encode(values, reversible=True)),
    ],
)
def test_lossless_compression_gives_the_values(syntax, compress, signed):
    values = RAMP.astype(np.int16) - 2048 if signed else RAMP
    content = dicom(values, syntax=syntax, frame=compress and compress(values))
    np.testing.assert_array_equal(raster_of(content).values[..., 0], values)


def test_jpeg_of_12_bits():
    frame = imagecodecs.jpeg8_encode(RAMP, level=100, bitspersample=12)
    values = raster_of(dicom(RAMP, syntax=uid.JPEGExtended12Bit, frame=frame)).values
    np.testing.assert_allclose(values[..., 0], RAMP, atol=4)


def palette(scale):
    tables = {
        f"{name}PaletteColorLookupTable{part}": value
        for name, levels in zip(("Red", "Green", "Blue"), COLOURS[0, [0, -1]].T, strict=True)
        for part, value in (("Descriptor", [2, 0, 16]), ("Data", (levels.astype("<u2") * scale).tobytes()))
    }
    return dicom((COLOURS[..., 0] < 100).astype(np.uint8), "PALETTE COLOR", **tables)


@pytest.mark.parametrize(
    "content",
    [
        dicom(COLOURS, "RGB"),
        dicom(COLOURS, "RGB", header=False),
        dicom(COLOURS, "RGB", PlanarConfiguration=1, PixelData=COLOURS.transpose(2, 0, 1).tobytes()),
        dicom(pydicom.pixels.convert_color_space(COLOURS, "RGB", "YBR_FULL"), "YBR_FULL"),
        dicom(COLOURS, "YBR_FULL", syntax=uid.JPEGBaseline8Bit, frame=imagecodecs.jpeg8_encode(COLOURS, level=99)),
        dicom(COLOURS, "YBR_FULL", syntax=uid.JPEGExtended12Bit, frame=imagecodecs.jpeg8_encode(COLOURS, level=99)),
        dicom(COLOURS, "RGB", syntax=uid.JPEGLSLossless, frame=imagecodecs.jpegls_encode(COLOURS)),
        dicom(np.stack([COLOURS, 255 - COLOURS]), "RGB"),
        palette(257),
        palette(1),
    ],
    ids=["rgb", "no header", "planes", "ybr", "jpeg", "extended", "jpeg-ls", "frames", "palette", "narrow palette"],
)
def test_colours(content):
    np.testing.assert_allclose(np.asarray(decode(content))[0, [0, -1]], COLOURS[0, [0, -1]], atol=3)


def test_inverted_rescaled_and_signed_files_look_alike(tmp_path):
    shared = item(PixelValueTransformationSequence=[item(RescaleSlope=2, RescaleIntercept=0)])
    files = {
        "plain.dcm": dicom(RAMP),
        "inverted.dcm": dicom(4095 - RAMP, "MONOCHROME1"),
        "halved.dcm": dicom(RAMP // 2, RescaleSlope=2, RescaleIntercept=0),
        "signed.dcm": dicom(RAMP.astype(np.int16) - 2048, RescaleSlope=1, RescaleIntercept=2048),
        "enhanced.dcm": dicom(np.stack([RAMP // 2, 0 * RAMP]), SharedFunctionalGroupsSequence=[shared]),
        "blank tags.dcm": dicom(RAMP, RescaleSlope=None, RescaleIntercept=None, WindowCenter=0, WindowWidth=0),
        "eight.dcm": dicom((255 - RAMP // 16).astype(np.uint8), "MONOCHROME1"),
    }
    np.testing.assert_allclose(greys(open_data(write(tmp_path / "data", files))), [RAMP / 4095 * 255] * 7, atol=1.01)


HOUNSFIELD = RAMP - 1024.0
LINEAR = ((HOUNSFIELD - 39.5) / 399 + 0.5).clip(0, 1)  # PS3.3, C.11.2.1.2
WINDOW = {"WindowCenter": [40, -600], "WindowWidth": [400, 1500]}


@pytest.mark.parametrize(
    ("photometric", "tags", "expected"),
    [
        ("MONOCHROME2", WINDOW, LINEAR),
        ("MONOCHROME1", WINDOW | {"PresentationLUTShape": "INVERSE"}, 1 - LINEAR),
        ("MONOCHROME2", WINDOW | {"VOILUTFunction": "SIGMOID"}, 1 / (1 + np.exp(-(HOUNSFIELD - 40) / 100))),
        ("MONOCHROME2", WINDOW | {"PixelPaddingValue": 4095}, LINEAR * (RAMP < 4095)),
        (
            "MONOCHROME2",
            {
                "VOILUTSequence": [
                    item(LUTDescriptor=[1024, 100, 8], LUTData=(np.arange(1024, dtype="<u2") // 4).tobytes())
                ]
            },
            (HOUNSFIELD - 100).clip(0, 1023) // 4 / 255,
        ),
    ],
)
def test_a_files_window_is_applied_unless_a_range_is_asked_for(tmp_path, photometric, tags, expected):
    folder = write(
        tmp_path / "data", {"1.dcm": dicom(RAMP, photometric, RescaleSlope=1, RescaleIntercept=-1024, **tags)}
    )
    own, asked = open_data(folder), open_data(folder, intensity="0,1000")
    np.testing.assert_allclose(greys(own)[0], 255 * expected, atol=0.51)
    bright = HOUNSFIELD if photometric == "MONOCHROME2" else 2047 - HOUNSFIELD
    np.testing.assert_allclose(greys(asked)[0][:-1], 255 * (bright / 1000).clip(0, 1)[:-1], atol=0.51)
    assert own.items.digests[0] != asked.items.digests[0]


@pytest.mark.parametrize("name", ["IM{n}", "1.2.840.{n}", "scan{n}.DCM", "1.2.{n}.dcm"])
def test_files_are_found_and_named_with_or_without_an_extension(tmp_path, name):
    names = [name.format(n=n) for n in range(4)]
    rows = [f"{name.removesuffix('.dcm').removesuffix('.DCM')},{'ab'[n % 2]}" for n, name in enumerate(names)]
    files = {f"scans/{name}": dicom(RAMP // (n + 1)) for n, name in enumerate(names)}
    files |= {"DICOMDIR": dicom(), "README": b"Scans.", "scans/SR1": dicom(), "cut.dcm": dicom(RAMP)[:-100]}
    folder = write(tmp_path / "data", files | {"labels.csv": "\n".join(["image,finding", *rows]).encode()})
    dataset = open_data(folder)
    assert dataset.classes_of("finding") == {f"scans/{name}": "ab"[n % 2] for n, name in enumerate(names)}
    assert [(id_, why[:9]) for id_, why in dataset.skipped] == [("cut.dcm", "truncated"), ("scans/SR1", "a DICOM f")]
    assert open_data(folder / "scans" / names[0]).ids.tolist() == names[:1]


def test_studies_stand_in_for_patients_that_an_anonymiser_made_one(tmp_path):
    files = {f"{n}.dcm": dicom(RAMP // (n + 1), PatientID="anon", StudyInstanceUID=f"2.25.{n // 2}") for n in range(4)}
    dataset = open_data(write(tmp_path / "data", files))
    assert dataset.labels[dataset.group].tolist() == ["study 1", "study 1", "study 2", "study 2"]
    assert dataset.counts(dataset.column(None)) == {}


def contents(folder):
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        yield path.name, path.read_bytes()
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                yield from ((name, archive.read(name)) for name in archive.namelist())


def test_the_patient_is_the_group_and_no_output_says_who(tmp_path, fewshot, home):
    files, secrets = {}, {"Quenneville", "2.25.4711"}
    for n in range(24):
        values = RAMP // (1 + n % 2) // 2 + np.random.default_rng(n).integers(0, 900, RAMP.shape, np.uint16)
        id_ = f"MRN7731{n % 8}"
        who = {"PatientID": id_, "PatientName": "Quenneville^Odile", "StudyInstanceUID": f"2.25.4711{n}"}
        files[f"{'ab'[n % 2]}/{n:02}.dcm"] = dicom(values, **who)
        digests = (hashlib.new(kind, id_.encode()).hexdigest() for kind in ("md5", "sha1", "sha256"))
        secrets |= {id_, fingerprint(id_), fingerprint(who["StudyInstanceUID"]), *(digest[:12] for digest in digests)}
    with pytest.warns(UserWarning, match="Quenneville"):
        files["a/damaged.dcm"] = dicom(RAMP, PhotometricInterpretation="Quenneville")
    folder, out = write(tmp_path / "data", files), tmp_path / "out"
    dataset = open_data(folder)
    assert dataset.column(None) == "label"
    assert dataset.labels[dataset.group].tolist() == [f"patient {1 + n % 4 + n // 12 * 4}" for n in range(24)]

    out.mkdir()
    said = [
        fewshot("inspect", folder),
        fewshot("assess", folder, "--encoder", "pixels", "--out", out / "m.safetensors"),
        fewshot("predict", out / "m.safetensors", folder, "--out", out / "p.csv"),
        fewshot("encode", folder, "--encoder", "pixels", "--out", out / "v.npz"),
    ]
    assert "'patient'" in str(said[1])
    outputs = [("printed", str(said).encode()), *contents(out), *contents(home)]
    spellings = [secret.encode(codec) for secret in secrets for codec in ("utf-8", "utf-32-le")]
    assert [name for name, content in outputs if any(secret in content for secret in spellings)] == []


def test_a_classifier_knows_its_patients_in_other_data(tmp_path):
    def scans(folder, patients, seed):
        values = np.random.default_rng(seed).integers(0, 4096, (len(patients), 16, 16), np.uint16)
        files = {f"{'ab'[id_ % 2]}/{id_}.dcm": dicom(values[n], PatientID=str(id_)) for n, id_ in enumerate(patients)}
        return open_data(write(tmp_path / folder, files))

    model = assess(scans("train", range(8), 0), encoders="pixels").model
    assert evaluate(model, scans("test", range(6, 14), 1)).left_out_ids == {"repeats": ("a/6.dcm", "b/7.dcm")}
    with pytest.raises(UserError, match="eft"):
        evaluate(model, scans("one", [6], 2))


def test_pseudonyms_follow_the_key_and_outlast_a_change_of_the_file(tmp_path, home):
    folder = write(tmp_path / "data", {"1.dcm": dicom(RAMP, PatientID="7")})
    first = pseudonyms(open_data(folder))
    (home / "work/patient-key").write_text("from another computer")
    dataset = open_data(folder)
    assert pseudonyms(dataset) != first
    write(folder, {"1.dcm": dicom(RAMP // 2, PatientID="7")})
    with pytest.raises(ChangedImage) as change:
        dataset.images.image(0)
    assert change.value.samples.origin == pseudonyms(dataset)[0]


def test_the_number_of_bits_is_no_brightness(tmp_path):
    files = {"a.dcm": dicom(RAMP), "b.dcm": dicom(RAMP // 4, bits=10), "c.dcm": dicom(RAMP * 16, bits=16)}
    files |= {"d.dcm": dicom(65535 - RAMP * 16, "MONOCHROME1", 16)}
    dataset = open_data(write(tmp_path / "data", files))
    np.testing.assert_allclose(greys(dataset), [RAMP / 4095 * 255] * 4, atol=1.01)
    assert [notice.code for notice in dataset.warnings] == ["mixed-depths"]
    reading = open_data(tmp_path / "data/a.dcm").images.reading.applied_to(dataset.images.reading)
    np.testing.assert_allclose(np.asarray(decode(files["c.dcm"], None, reading))[..., 0], RAMP / 4095 * 255, atol=1.01)


@pytest.mark.parametrize(("values", "tags"), [(RAMP, {}), (RAMP + 100, {"Modality": "CT"})])
def test_the_same_values_in_more_bits_are_not_scaled(tmp_path, values, tags):
    files = {"a.dcm": dicom(values.clip(0, 4095), **tags), "b.dcm": dicom(values, bits=16, **tags)}
    shallow, deep = greys(open_data(write(tmp_path / "data", files)))
    np.testing.assert_array_equal(shallow[:60], deep[:60])
