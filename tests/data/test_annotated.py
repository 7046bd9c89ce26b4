"""Boxes and masks, in the formats and layouts that people keep them in."""

import json

import numpy as np
import pytest
from PIL import Image

import qtquant
from qtquant.data.class_names import read_class_names
from qtquant.data.truth import VOID, Standing
from qtquant.errors import DataError
from qtquant.findings import Code
from qtquant.tasks import Items
from tests import trained
from tests.data.loading import codes, load
from tests.nets import finding
from tests.trained import CLASS_NAMES

# Twice as wide as it is high, with a red and a blue object.
IMAGE = np.zeros((20, 40, 3))
ROWS = np.array([[0, 0, 0, 10, 10], [1, 20, 5, 40, 20]])
FRACTIONS = ROWS[:, 1:] / (40, 20, 40, 20)


def _save_coco(folder, images, boxes, ids=(3, 7)):
    trained.save_pictures(folder / "images", images)
    height, width = images[0].shape[:2]
    index = {
        "images": [
            {"id": 100 + at, "file_name": f"{at}.png", "width": width, "height": height} for at in range(len(images))
        ],
        "annotations": [
            {"image_id": 100 + at, "category_id": ids[label], "bbox": [left, top, right - left, bottom - top]}
            for at, rows in enumerate(boxes)
            for label, left, top, right, bottom in rows.tolist()
        ],
        "categories": [{"id": number, "name": name} for number, name in zip(ids, CLASS_NAMES, strict=True)],
    }
    (folder / "instances.json").write_text(json.dumps(index))
    return folder


def _save_voc(folder, images, boxes):
    trained.save_pictures(folder / "JPEGImages", images)
    (folder / "Annotations").mkdir()
    (folder / "classes.txt").write_text("\n".join(CLASS_NAMES))
    height, width = images[0].shape[:2]
    for at, rows in enumerate(boxes):
        objects = "".join(
            f"<object><name>{CLASS_NAMES[label]}</name><bndbox><xmin>{left}</xmin><ymin>{top}</ymin>"
            f"<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>"
            for label, left, top, right, bottom in rows
        )
        size = f"<size><width>{width}</width><height>{height}</height></size>"
        (folder / "Annotations" / f"{at}.xml").write_text(f"<annotation>{size}{objects}</annotation>")
    return folder


FORMATS = [trained.save_yolo, _save_coco, _save_voc]


def _boxes(path, **settings):
    return Items(load(path, measuring=True, **settings)).boxes


def test_the_same_boxes_give_the_same_map_in_each_format(tmp_path):
    case = trained.detector()
    # Labels that are a little off, so that the scores are not simply 100.
    boxes = [rows + (0, 1, 0, 1, 0) * (np.arange(len(rows))[:, None] % 2) * 2 for rows in case.boxes[:40]]
    boxes = [rows.clip(max=trained.SIDE) for rows in boxes]
    recipe = qtquant.Recipe(data={"preprocessing": "unit"})
    yolo, coco, voc = (
        qtquant.compare([case.model], save(tmp_path / save.__name__, case.images[:40], boxes), recipe)[0].task
        for save in FORMATS
    )
    assert 30 < yolo.result < 95
    for other in (coco, voc):
        assert other.figures == pytest.approx(yolo.figures)
        assert [entry.name for entry in other.by_class] == CLASS_NAMES


@pytest.mark.parametrize("save", FORMATS)
@pytest.mark.parametrize(
    ("resize", "expected"),
    [
        ("stretch", FRACTIONS),
        ("letterbox", FRACTIONS * (1, 0.5, 1, 0.5)),
        ("letterbox-centre", FRACTIONS * (1, 0.5, 1, 0.5) + (0, 0.25, 0, 0.25)),
        # The first object is cut away, and half of the second.
        ("crop", [[0.5, 0.25, 1, 1]]),
    ],
)
def test_boxes_move_with_their_picture(tmp_path, save, resize, expected):
    (boxes,) = _boxes(save(tmp_path, [IMAGE], [ROWS]), resize=resize)
    np.testing.assert_allclose(boxes.corners, expected, atol=1e-6)


def test_a_letterbox_pads_with_grey(tmp_path):
    samples = load(trained.save_yolo(tmp_path, [IMAGE], [ROWS]), resize="letterbox-centre")
    assert samples.read(samples.positions)["x"][0, 0, :, 0, 0].tolist() == [114, 114, 0, 0, 0, 0, 114, 114]


@pytest.mark.parametrize(
    "text",
    [
        "0 0.125 0.25 0.25 0.5\r\n\r\n1 0.75 0.625 0.5 0.75\r\n",
        "\ufeffclass x y w h\n0\t0.125\t0.25\t0.25\t0.5\n1\t0.75\t0.625\t0.5\t0.75",
        "0,0.125,0.25,0.25,0.5\n1.0,0.75,0.625,0.5,0.75\n",
        "0;0,125;0,25;0,25;0,5\n1;0,75;0,625;0,5;0,75\n",
        # With a score, and as an outline.
        "0 0.125 0.25 0.25 0.5 0.9\n1 0.5 0.25 1 0.25 0.75 1\n",
    ],
)
def test_a_yolo_file_as_people_write_it(tmp_path, text):
    trained.save_yolo(tmp_path, [IMAGE], [ROWS])
    (tmp_path / "labels/0.txt").write_text(text, "utf-8", newline="")
    (boxes,) = _boxes(tmp_path)
    assert boxes.classes.tolist() == [0, 1]
    np.testing.assert_allclose(boxes.corners, FRACTIONS)


@pytest.mark.parametrize(
    ("save", "file", "text", "message"),
    [
        (trained.save_yolo, "labels/0.txt", "0 5 5 10 10", "line 1 seems to be in pixels"),
        (trained.save_yolo, "labels/0.txt", "0 .5 .5 .1 .1\ncat .5 .5 .1 .1", "line 2 is not 'class x y width height'"),
        (trained.save_yolo, "labels/0.txt", "0.5 0.5 0.1 0.1 1", "no class number"),
        (trained.save_yolo, "data.yaml", "val: [", "is not valid YAML"),
        (trained.save_yolo, "data.yaml", "val: gone/images", "'gone/images', are not found"),
        (_save_voc, "Annotations/0.xml", "<annotation>", "is not valid XML"),
        (_save_voc, "classes.txt", "red\nblues", "'blue' is not among the class names"),
        (_save_coco, "instances.json", '{"images": [{}], "annotations": [], "categories": []}', r"images\[0\].id"),
    ],
)
def test_bad_labels_get_a_message_that_names_the_place(tmp_path, save, file, text, message):
    (save(tmp_path, [IMAGE], [ROWS]) / file).write_text(text)
    with pytest.raises(DataError, match=message):
        _boxes(tmp_path)


@pytest.mark.parametrize(("given", "measuring"), [("", False), ("images", False), ("images", True)])
def test_bad_labels_that_are_not_needed_or_were_not_given_stop_nothing(tmp_path, given, measuring):
    (trained.save_yolo(tmp_path, [IMAGE], [ROWS]) / "labels/0.txt").write_text("0 5 5 10 10")
    samples = load(tmp_path / given, measuring=measuring)
    assert (len(samples), samples.truth.boxes) == (1, None)
    assert "in pixels" in finding(samples, Code.UNUSABLE_LABELS).text


def test_a_bad_first_file_beside_the_images_does_not_hide_the_boxes(tmp_path):
    folder = tmp_path / "set"
    trained.save_pictures(folder, [IMAGE] * 2)
    (folder / "0.txt").write_text("0 5 5 10 10")
    (folder / "1.txt").write_text("0 .5 .5 .1 .1")
    with pytest.raises(DataError, match=r"0\.txt: line 1 seems to be in pixels"):
        _boxes(folder)


def test_captions_beside_the_images_are_no_boxes(tmp_path):
    folder = tmp_path / "set"
    trained.save_pictures(folder, [IMAGE])
    (folder / "0.txt").write_text("A dark picture")
    assert _boxes(folder) is None


def test_a_coco_class_may_have_any_name(tmp_path):
    index = _save_coco(tmp_path, [IMAGE], [ROWS]) / "instances.json"
    index.write_text(index.read_text("utf-8").replace(CLASS_NAMES[0], "caption"))
    assert load(tmp_path, measuring=True).class_names[0] == "caption"


@pytest.mark.parametrize("given", ["", "data.yaml"])
@pytest.mark.parametrize(
    "paths", ["train: train/images\nval: valid/images", "train: ../train/images\nval: C:\\set\\valid\\images"]
)
def test_train_calibrates_and_val_measures(tmp_path, given, paths):
    trained.save_yolo(tmp_path / "train", [IMAGE] * 3, [ROWS] * 3)
    trained.save_yolo(tmp_path / "valid", [IMAGE] * 2, [ROWS] * 2)
    (tmp_path / "data.yaml").write_text(f"{paths}\nnames: [no, on]")
    calibration, evaluation = load(tmp_path / given), load(tmp_path / given, measuring=True)
    assert (len(calibration), len(evaluation)) == (3, 2)
    assert dict(evaluation.class_names) == {0: "no", 1: "on"}


def test_a_picture_without_labels_is_empty_to_yolo_and_unlabelled_to_voc(tmp_path):
    for save, file in ((trained.save_yolo, "labels/1.txt"), (_save_voc, "Annotations/1.xml")):
        (save(tmp_path / save.__name__, [IMAGE] * 2, [ROWS] * 2) / file).unlink()
        assert Code.UNLABELLED_SAMPLES in codes(load(tmp_path / save.__name__))
    assert len(_boxes(tmp_path / "save_yolo")[1].classes) == 0
    assert _boxes(tmp_path / "_save_voc")[1] is None


def test_crowds_and_difficult_objects_are_not_required(tmp_path):
    index = _save_coco(tmp_path / "coco", [IMAGE], [ROWS]) / "instances.json"
    index.write_text(index.read_text("utf-8").replace('"category_id": 7', '"category_id": 7, "iscrowd": 1'))
    page = _save_voc(tmp_path / "voc", [IMAGE], [ROWS]) / "Annotations/0.xml"
    page.write_text(page.read_text("utf-8").replace("blue</name>", "blue</name><difficult>1</difficult>"))
    assert _boxes(index)[0].standings.tolist() == [Standing.REQUIRED, Standing.CROWD]
    assert _boxes(tmp_path / "voc")[0].standings.tolist() == [Standing.REQUIRED, Standing.OPTIONAL]


def test_voc_without_a_list_of_classes_says_how_it_counts_them(tmp_path):
    (_save_voc(tmp_path, [IMAGE], [ROWS]) / "classes.txt").unlink()
    assert Code.CLASS_ORDER in codes(load(tmp_path))
    assert _boxes(tmp_path)[0].classes.tolist() == [1, 0]


HALVES = np.tile(np.arange(40) >= 20, (20, 1))


def _indexed(levels, colours):
    image = Image.fromarray(levels.astype(np.uint8), "P")
    image.putpalette(np.ravel(colours).tolist())
    return image


def _mask(folder, image, name="0.png", **settings):
    trained.save_pictures(folder / "images", [IMAGE])
    (folder / "masks").mkdir()
    image.save(folder / "masks" / name)
    return Items(load(folder, measuring=True, **settings)).masks[0]


@pytest.mark.parametrize(
    ("image", "name"),
    [
        (Image.fromarray(HALVES.astype(np.uint8)), "0.png"),
        (Image.fromarray(HALVES), "0_mask.png"),
        (Image.fromarray(HALVES * np.uint8(255)).convert("RGB"), "0.jpg"),
        (Image.fromarray(HALVES * np.uint16(65535)), "0.png"),
        (_indexed(HALVES, [[0, 0, 0], [128, 0, 0]]), "0.png"),
        (_indexed(~HALVES, [[255] * 3, [0] * 3]), "0.png"),
    ],
)
def test_masks_are_indexed_or_black_and_white(tmp_path, image, name):
    assert _mask(tmp_path, image, name).tolist() == [[0, 0, 0, 0, 1, 1, 1, 1]] * 8


def test_padding_and_white_outlines_have_no_class(tmp_path):
    levels = HALVES * np.uint8(2)
    levels[:, 15:20] = 255
    mask = _mask(tmp_path, Image.fromarray(levels), resize="letterbox")
    assert mask.tolist() == [[0, 0, 0, VOID, 2, 2, 2, 2]] * 4 + [[VOID] * 8] * 4


def test_a_mask_in_colours_is_refused(tmp_path):
    with pytest.raises(DataError, match="does not say which class each is"):
        _mask(tmp_path, Image.new("RGB", (40, 20), "red"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "cat\nhot dog\n"),
        ("a.txt", '\ufeffName\r\n\r\ncat;;\r\n"hot dog"\r\n'),
        ("a.txt", "cat, hot dog"),
        ("a.txt", "1: hot dog\n0: cat"),
        ("a.csv", "id,name\n0,cat\n1,hot dog"),
        ("a.csv", '"id","name"\n"0","cat"\n"1","hot dog"'),
        ("a.csv", "Classes\nindex,mid,display_name\n0,/m/01,cat\n1,/m/02,hot dog"),
        ("a.csv", "hot dog;1.0\ncat;0.0"),
        ("a.csv", "name\ncat\nhot dog"),
        ("a.json", '["cat", "hot dog"]'),
        ("a.json", '{"hot dog": 1, "cat": 0}'),
        ("a.json", '{"0": "cat", "1": "hot dog"}'),
        ("a.yaml", "names:\n  0: cat\n  1: hot dog"),
    ],
)
def test_class_names_as_people_list_them(tmp_path, name, text):
    (tmp_path / name).write_text(text, "utf-8", newline="")
    assert read_class_names(tmp_path / name) == {0: "cat", 1: "hot dog"}


def test_a_class_name_may_hold_a_comma(tmp_path):
    (tmp_path / "a.csv").write_text("0,crane, bird\n1,crane, machine")
    assert read_class_names(tmp_path / "a.csv") == {0: "crane, bird", 1: "crane, machine"}
