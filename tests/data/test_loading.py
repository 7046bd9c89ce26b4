import io
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from qtquant.data import random_samples
from qtquant.data.labels import UNLABELLED
from qtquant.errors import DataError, RecipeError
from qtquant.findings import Code, Finding, Subject
from qtquant.graph import DType, Node, Op
from qtquant.importers import open_source
from qtquant.numerics.affine import QuantizationParameters
from qtquant.recipe import Recipe
from tests.data.loading import IMAGES, codes, load, model_taking, values_of
from tests.nets import Net

RNG = np.random.default_rng(0)
PIXELS = RNG.integers(0, 256, (20, 8, 8, 3), np.uint8)
LABELS = np.arange(20) % 4


def _with_input(model, **changes):
    graph = model.main
    tensors = {**graph.tensors, "x": replace(graph.tensors["x"], **changes)}
    return model.with_graph(0, replace(graph, tensors=tensors))


OPEN_IMAGES = _with_input(IMAGES, open_shape=(-1, -1, -1, 3))
ROWS = model_taking(1, 3)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("dtype", ["u1", ">i4", "f2", "f8"])
@pytest.mark.parametrize("order", "CF")
def test_arrays_of_any_type_and_layout(tmp_path, save, dtype, order):
    save(tmp_path / "a.npz", x=np.asarray(PIXELS, dtype, order=order), y=LABELS)
    samples = load(tmp_path / "a.npz")
    np.testing.assert_array_equal(values_of(samples), PIXELS.astype(np.float32), strict=True)
    np.testing.assert_array_equal(samples.labels, LABELS)


def test_keras_splits_one_hot_labels_and_an_offset(tmp_path):
    np.savez(
        tmp_path / "a.npz", x_train=PIXELS, y_train=LABELS[:, None], x_test=PIXELS[:5], y_test=np.eye(4)[LABELS[:5]]
    )
    assert load(tmp_path / "a.npz").labels.tolist() == LABELS.tolist()
    assert load(tmp_path / "a.npz", measuring=True, label_offset=1).labels.tolist() == [1, 2, 3, 4, 1]


def test_a_validation_split_measures(tmp_path):
    np.savez(tmp_path / "a.npz", X_train=PIXELS, X_valid=PIXELS[:5], y_valid=LABELS[:5])
    assert load(tmp_path / "a.npz", measuring=True).labels.tolist() == LABELS[:5].tolist()


def test_the_content_decides_and_a_folder_of_arrays_works(tmp_path):
    for index, values in enumerate(PIXELS[:12]):
        np.save(tmp_path / f"{index}.npy", values[None].astype(["u1", "f4"][index % 2]))
    np.testing.assert_array_equal(values_of(load(tmp_path)), PIXELS[:12])
    with (tmp_path / "all.npz").open("wb") as file:
        np.save(file, PIXELS)
    np.testing.assert_array_equal(values_of(load(tmp_path / "all.npz")), PIXELS)


def test_preprocessing_by_name_by_channel_and_for_channels_first():
    np.testing.assert_allclose(values_of(load(PIXELS, preprocessing="symmetric")), PIXELS / 127.5 - 1, atol=1e-6)
    np.testing.assert_allclose(
        values_of(load(PIXELS, preprocessing="caffe")), PIXELS[..., ::-1] - [103.939, 116.779, 123.68], atol=1e-4
    )
    expected = ((PIXELS - np.array([1, 2, 3])) / 2).transpose(0, 3, 1, 2)
    for given in (PIXELS, PIXELS.transpose(0, 3, 1, 2)):
        np.testing.assert_allclose(values_of(load(given, model_taking(1, 3, 8, 8), mean=[1, 2, 3], std=2)), expected)


def test_the_models_metadata_gives_mean_and_std_for_pixels_only(corpus):
    model = open_source(corpus / "models/blazeface.tflite").model
    pixels = np.full((1, 128, 128, 3), 255, np.uint8)
    assert load(pixels, model).value_range == (1, 1)
    assert load(pixels.astype(np.float32), model).value_range == (255, 255)


def test_several_inputs_go_by_name_and_ids_are_left_alone():
    net = Net()
    model = net.model(
        net.op("GATHER", net.input(1, 3, name="table"), net.input(1, 2, name="ids", dtype=DType.INT32), axis=1)
    )
    ids = np.arange(8.0).reshape(4, 2)
    table = np.arange(12.0).reshape(4, 3)
    samples = load({"ids": ids, "table": table}, model, std=2)
    np.testing.assert_array_equal(values_of(samples, "ids"), ids.astype(np.int32), strict=True)
    np.testing.assert_array_equal(values_of(samples, "table"), (table / 2).astype(np.float32), strict=True)
    with pytest.raises(DataError, match=r"cannot hold 0\.5"):
        load({"ids": np.full((4, 2), 0.5), "table": np.ones((4, 3))}, model)
    with pytest.raises(DataError, match="'table' and 'ids'"):
        load({"x": np.ones((4, 3))}, model)


def test_a_fixed_batch_is_filled_and_the_rest_is_named():
    samples = load({"x": PIXELS, "y": LABELS}, model_taking(3, 8, 8, 3))
    np.testing.assert_array_equal(samples.read(samples.positions)["x"], PIXELS[:18].reshape(6, 3, 8, 8, 3))
    np.testing.assert_array_equal(samples.labels, LABELS[:18].reshape(6, 3))
    text = "the samples: the last 2 samples cannot fill a batch of 3, and go unused"
    assert samples.findings == (Finding(Code.UNUSED_SAMPLES, text, Subject.samples("the samples")),)


def test_chunks_are_the_subsets_that_batches_read():
    rows = np.arange(450).reshape(150, 3)
    samples = load((rows, np.arange(150)), ROWS).take(range(10, 150))
    chunks = list(samples.chunks())
    assert [len(chunk) for chunk in chunks] == [64, 64, 12]
    assert np.concatenate([chunk.labels for chunk in chunks]).tolist() == list(range(10, 150))
    for chunk, batch in zip(chunks, samples.batches(), strict=True):
        np.testing.assert_array_equal(batch["x"][:, 0], rows[chunk.labels])
    assert [len(chunk) for chunk in samples.chunks(large=True)] == [140]
    assert [len(batch["x"]) for batch in samples.batches(large=True)] == [140]


def test_images_of_every_kind_give_the_same_pixels(tmp_path):
    grey = np.repeat(np.uint8([[0, 51, 102, 153, 204, 255, 17, 34]]), 8, axis=0)
    image = Image.fromarray(grey)
    exif = Image.Exif()
    exif[0x0112] = 6
    image.save(tmp_path / "grey.PNG")
    image.convert("RGBA").save(tmp_path / "alpha ü.png")
    image.convert("P").save(tmp_path / "palette.gif")
    image.convert("CMYK").save(tmp_path / "cmyk.tiff")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    image.rotate(90).save(tmp_path / "turned.png", exif=exif)
    image.resize((8, 24), Image.Resampling.NEAREST).save(tmp_path / "tall.bmp")
    for stray in (".DS_Store", "Thumbs.db", "._grey.PNG", "broken.jpg"):
        (tmp_path / stray).write_bytes(b"junk")
    samples = load(tmp_path, measuring=True)
    np.testing.assert_array_equal(values_of(samples), np.broadcast_to(grey[..., None], (7, 8, 8, 3)))
    assert codes(samples) == [Code.UNREADABLE_SAMPLES, Code.UNIFORM_SAMPLES]
    assert samples.findings[0].text == "1 unreadable file left out: broken.jpg (not an image)"
    assert samples.findings[0].subject == Subject.samples(str(tmp_path))


@pytest.mark.parametrize("model", [IMAGES, OPEN_IMAGES], ids=["fixed", "open"])
@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "gif", "tiff", "webp", "ppm", "avif"])
def test_damaged_images_do_not_spoil_the_folder(tmp_path, suffix, model):
    if f".{suffix}" not in Image.registered_extensions():
        pytest.skip("this Pillow lacks the format")
    exif = Image.Exif()
    exif[0x0112] = 3
    exif[0x010E] = "a description"
    whole = tmp_path / f"whole.{suffix}"
    Image.fromarray(PIXELS[0]).save(whole, exif=exif)
    content = whole.read_bytes()
    expected = values_of(load(tmp_path, model))[0]
    if model is IMAGES:
        for place in range(min(len(content), 400)):
            (tmp_path / f"changed {place}.{suffix}").write_bytes(content[:place] + b"\0" + content[place + 1 :])
    (tmp_path / f"a cut.{suffix}").write_bytes(content[: len(content) // 2])
    samples = load(tmp_path, model, measuring=True)
    assert samples.findings[0].code is Code.UNREADABLE_SAMPLES
    assert f"left out: a cut.{suffix} (" in samples.findings[0].text
    assert samples.source_names[-1] == whole.name
    np.testing.assert_array_equal(values_of(samples)[-1], expected)


def test_images_settle_open_sizes_if_they_agree(tmp_path):
    Image.fromarray(PIXELS[0, :5]).save(tmp_path / "a.png")
    np.testing.assert_array_equal(values_of(load(tmp_path, OPEN_IMAGES)), PIXELS[:1, :5])
    Image.fromarray(PIXELS[1]).save(tmp_path / "b.png")
    with pytest.raises(DataError, match="the images differ in size"):
        load(tmp_path, OPEN_IMAGES)


def test_cropping_takes_the_centre(tmp_path):
    Image.fromarray(np.pad(np.full((8, 16), 200, np.uint8), [(0, 0), (8, 8)])).save(tmp_path / "wide.png")
    assert load(tmp_path, resize="crop").value_range == (200, 200)
    assert load(tmp_path).value_range[0] == 0


def test_an_image_over_the_limit_is_not_decoded(tmp_path):
    (tmp_path / "huge.pgm").write_bytes(b"P5 20000 20000 255\n")
    with pytest.raises(DataError, match="over 180,000,000 pixels"):
        load(tmp_path)


def _save_images(folder, names):
    for name, pixels in zip(names, PIXELS, strict=False):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / name)


def test_class_folders_count_as_numbers_or_alphabetically(tmp_path):
    _save_images(tmp_path / "numbers", [f"{index}/a.png" for index in range(12)])
    _save_images(tmp_path / "words", ["dog/a.png", "cat/a.png"])
    samples = load(tmp_path / "numbers")
    assert samples.labels.tolist() == list(range(12))
    np.testing.assert_array_equal(values_of(samples), PIXELS[:12])
    samples = load(tmp_path / "words", measuring=True, label_offset=1)
    assert samples.class_names == {1: "cat", 2: "dog"}
    assert samples.labels.tolist() == [1, 2]
    np.testing.assert_array_equal(values_of(samples), PIXELS[[1, 0]])
    assert samples.findings == ()


def test_the_parts_of_a_split_set_are_no_classes(tmp_path):
    _save_images(
        tmp_path, ["Train/bus/a.png", "Train/train/a.png", "Train/train/b.png", "valid/bus/a.png", "valid/train/a.png"]
    )
    calibration, evaluation = load(tmp_path), load(tmp_path, measuring=True)
    assert (calibration.labels.tolist(), evaluation.labels.tolist()) == ([0, 1, 1], [0, 1])
    np.testing.assert_array_equal(values_of(evaluation), PIXELS[3:5])
    assert evaluation.class_names == {0: "bus", 1: "train"}
    assert [finding.text for finding in evaluation.findings] == [
        f"{tmp_path}: is a split set, which gives 'Train' to calibrate on and 'valid' to measure on"
    ]


@pytest.mark.parametrize(("present", "labels"), [("ac", [0, 2]), ("c", [2])])
def test_a_class_that_one_part_lacks_keeps_its_number(tmp_path, present, labels):
    _save_images(tmp_path, [*(f"train/{name}/0.png" for name in "abc"), *(f"val/{name}/0.png" for name in present)])
    assert load(tmp_path, measuring=True).labels.tolist() == labels


def test_a_parts_only_folder_is_no_class(tmp_path):
    _save_images(tmp_path, ["train/n1/0.png", "train/n2/0.png", "val/images/0.png"])
    assert load(tmp_path).labels.tolist() == [0, 1]
    assert load(tmp_path, measuring=True).labels is None


def test_classes_may_be_named_like_parts(tmp_path):
    _save_images(tmp_path, [f"{name}/0.png" for name in ("bus", "test", "train")])
    assert load(tmp_path).labels.tolist() == [0, 1, 2]


def test_a_limit_keeps_the_first_calls_of_a_stateful_model(tmp_path):
    net = Net()
    x = net.input(1, 3)
    handle = net.op("VAR_HANDLE", dtypes=(DType.RESOURCE,), shape=(), container="", shared_name="state")
    net.editor.add_node(Node("assign", Op.ASSIGN_VARIABLE, (handle, x), ()))
    for index in range(10):
        np.save(tmp_path / f"{index}.npy", np.full(3, index))
    assert values_of(load(tmp_path, net.model(net.op("ABS", x)), max_samples=3))[:, 0].tolist() == [0, 1, 2]


def test_a_surprising_class_order_and_a_file_outside_the_classes_are_named(tmp_path):
    _save_images(tmp_path, ["c2/a.png", "c10/a.png", "stray.png"])
    samples = load(tmp_path, measuring=True, label_offset=1)
    assert samples.labels.tolist() == [2, 1, UNLABELLED]
    assert codes(samples) == [Code.UNLABELLED_SAMPLES, Code.CLASS_ORDER]
    assert samples.findings[0].text.endswith("1 file without a label, left out of the score: stray.png")
    assert samples.findings[1].text.endswith("c10 and c2")
    assert {finding.subject for finding in samples.findings} == {Subject.samples(str(tmp_path))}


def test_labels_stay_with_their_files_when_one_is_unreadable_and_one_unlisted(tmp_path):
    _save_images(tmp_path, ["a.png", "b.png", "c.png", "d.png"])
    (tmp_path / "a.png").write_bytes(b"junk")
    (tmp_path / "labels.csv").write_text("a.png,5\nb.png,6\nd.png,7\n")
    samples = load(tmp_path, measuring=True)
    assert samples.labels.tolist() == [6, UNLABELLED, 7]
    np.testing.assert_array_equal(values_of(samples), PIXELS[1:4])
    assert codes(samples) == [Code.UNLABELLED_SAMPLES, Code.UNREADABLE_SAMPLES]
    assert samples.findings[0].subject == Subject.samples(str(tmp_path / "labels.csv"))


def test_labels_that_are_not_classes_are_kept_as_numbers_or_dropped(tmp_path):
    samples = load((PIXELS, LABELS + 0.5))
    assert samples.labels is None
    assert np.array_equal(samples.truth.values.read(samples.positions), LABELS + 0.5)
    np.savez(tmp_path / "a.npz", x=PIXELS, y=np.full((len(PIXELS), 2), "word"))
    samples = load(tmp_path / "a.npz")
    assert (samples.labels, samples.truth.values) == (None, None)
    assert codes(samples) == [Code.UNUSABLE_LABELS]
    assert samples.findings[0].subject == Subject.samples(str(tmp_path / "a.npz"))


@pytest.mark.parametrize(
    "text",
    [
        "file,label\n1.png,2\n0.png,1\n2.png,0\n",
        "\ufeffMy labels;\r\n\r\nLabel;File\r\n1;0.PNG\r\n2;1.png\r\n0,0;2.png\r\n;\r\n",
        "0.png\t1\n1.png\t2\n2.png\t0",
        "file,a,b,c\n0.png,0,1,0\n1.png,0,0,1\n2.png,1,0,0\n",
        "id,note,class\n0,x,dog\n1,y,emu\n2,z,cat\n",
    ],
)
def test_labels_from_a_table(tmp_path, text):
    _save_images(tmp_path, ["0.png", "1.png", "2.png"])
    (tmp_path / "labels.csv").write_bytes(text.encode())
    assert load(tmp_path).labels.tolist() == [1, 2, 0]


@pytest.mark.parametrize(
    "text",
    [
        "a,b,c,label\n1.5,-2,1234.25,1\n0.25,3e2,0,0\n",
        "\ufeffReadings;;;\r\n;;;\r\na;b;c;Label\r\n1,5;-2;1.234,25;1\r\n;;;\r\n0,25;300;0;0\r\n",
        'label,a,b,c\n1,"1,5",-2,"1234,25"\n0,"0,25",300,0\n',
        "# a remark\na,b,c,label\nmm,mm,kg,\n1.5,-2,1234.25,1\n0.25,300,0,0\n",
        ",a,b,c,y\n0,1.5,-2,1234.25,1\n1,0.25,300,0,0\n",
        "a\tb\tc\tclass\t\n 1.5 \t−2\t1,234.25\t1\t\n0.25\t300\t0\t0\t\n",
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    samples = load(tmp_path / "a.csv", ROWS)
    assert (values_of(samples).tolist(), samples.labels.tolist()) == ([[1.5, -2, 1234.25], [0.25, 300, 0]], [1, 0])


@pytest.mark.parametrize(
    ("mark", "encoding"), [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")]
)
def test_tables_in_unicode(tmp_path, mark, encoding):
    (tmp_path / "a.csv").write_text(f"{mark}label,a,b,c\nöl,1,2,3\neau,4,5,6\n", encoding)
    samples = load(tmp_path / "a.csv", ROWS)
    assert values_of(samples).tolist() == [[1, 2, 3], [4, 5, 6]]
    assert samples.labels.tolist() == [1, 0]
    assert samples.class_names == {0: "eau", 1: "öl"}


def test_zero_bytes_in_utf_16_make_no_binary_file(tmp_path):
    (tmp_path / "a.csv").write_text("label,a,b,c\n一,1,2,3\n二,4,5,6\n", "utf-16")
    assert load(tmp_path / "a.csv", ROWS).class_names == {0: "一", 1: "二"}


def test_a_table_in_another_encoding_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text("label,a,b,c\nöl,1,2,3\n", "cp1252")
    with pytest.raises(DataError, match="is not UTF-8 text"):
        load(tmp_path / "a.csv", ROWS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,234;2;3\n", "decimals or thousands"),
        ("1,2,3\n4,,6\n", "line 2, column 2: the cell is empty"),
        ("1,2,3,0\n", "head it 'label'"),
        ("1,2,3\n#DIV/0!,5,6\n", "'#DIV/0!' is not a number"),
        ("a,b,c,y\n1,2,3,cat\n1,2,4,CAT\n", "look like one class"),
        ("1,2,nan\n", "line 1 has NaN"),
    ],
)
def test_an_ambiguous_or_broken_table_names_the_cause(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(DataError, match=message):
        load(tmp_path / "a.csv", ROWS)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": PIXELS[:, :4]}, "each sample is 4×8×3, but the input 'x' takes 1×8×8×3"),
        ({"x": PIXELS[0]}, "first axis must count the samples"),
        ({"x": PIXELS, "y": LABELS[:3]}, "20 samples and 3 labels"),
        ({"x": np.full((2, 8, 8, 3), np.inf)}, "sample 0 has NaN or infinite"),
        ({"x": PIXELS[:0]}, "holds no samples"),
        ({"x": np.array([{"a": 1}])}, "Python objects"),
    ],
)
def test_bad_arrays_get_one_clear_line(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(DataError, match=message):
        load(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("values", "code", "words"),
    [
        (0 * PIXELS, Code.UNIFORM_SAMPLES, "every value is 0"),
        (PIXELS[[0] * 20], Code.UNIFORM_SAMPLES, "all samples are the same"),
        (PIXELS[:15], Code.FEW_SAMPLES, "only 15 samples"),
    ],
)
def test_doubtful_samples_get_a_finding(tmp_path, values, code, words):
    np.save(tmp_path / "a.npy", values)
    (finding,) = load(tmp_path / "a.npy").findings
    assert finding.code is code
    assert words in finding.text
    assert finding.subject == Subject.samples(str(tmp_path / "a.npy"))


def test_sound_samples_get_no_finding():
    assert load(PIXELS[:16]).findings == ()
    assert load(PIXELS[:3], measuring=True).findings == ()


def test_samples_far_outside_a_quantized_input_get_a_finding():
    model = _with_input(IMAGES, dtype=DType.INT8, quantization=QuantizationParameters(1 / 255, -128))
    (finding,) = load(PIXELS, model).findings
    assert finding.code is Code.INPUT_RANGE
    assert "values span 0 to 255, but the model's input holds 0 to 1" in finding.text
    assert load(PIXELS, model, preprocessing="unit").findings == ()


def test_open_sizes_name_their_input():
    with pytest.raises(RecipeError, match="has open sizes") as raised:
        random_samples(OPEN_IMAGES, Recipe().data, 1)
    finding = raised.value.finding
    assert (finding.code, finding.subject, finding.remedies) == (Code.OPEN_SIZES, Subject.tensor("x"), ())
    assert random_samples(OPEN_IMAGES, Recipe(data={"shapes": {"x": [5, 6, 3]}}).data, 1).shapes == {"x": (1, 5, 6, 3)}


def test_an_archive_that_claims_more_than_it_holds(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (10**9, 8, 8, 3)})
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    with pytest.raises(DataError, match="truncated or damaged"):
        load(tmp_path / "a.npz")


def test_a_file_that_changes_after_opening_is_noticed(tmp_path):
    np.save(tmp_path / "a.npy", PIXELS)
    samples = load(tmp_path / "a.npy")
    np.save(tmp_path / "a.npy", PIXELS[:2])
    with pytest.raises(DataError, match="has changed since"):
        values_of(samples)


def test_shapes_in_the_recipe_must_fit_the_model():
    for shapes, message in (({"y": [8]}, "no input 'y'"), ({"x": [9, 9, 3]}, "does not fit")):
        with pytest.raises(RecipeError, match=message):
            load(PIXELS, shapes=shapes)


def test_sets_know_which_samples_they_share():
    assert load(PIXELS[:8]).is_among(load(PIXELS[5:]).checksums).tolist() == [False] * 5 + [True] * 3


def test_the_same_samples_keep_the_id_that_projects_store(tmp_path):
    _save_images(tmp_path / "images", ["10/a.png", "2/a.png"])
    (tmp_path / "a.csv").write_text("a,b,c,label\n1,2,3,dog\n4,5,6,cat\n")
    assert load(tmp_path / "images").source_id[:16] == "9f8c98ab369c5e80"
    assert load(tmp_path / "a.csv", ROWS).source_id[:16] == "9f6de37aee9453c3"


def test_counts_are_of_samples_and_not_of_batches():
    samples = load(PIXELS[:12], model_taking(4, 8, 8, 3))
    assert "only 12 samples" in samples.findings[0].text
    assert load(PIXELS, max_samples=5).description == "5 samples from the samples"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", [IMAGES, OPEN_IMAGES], ids=["fixed", "open"])
def test_damaged_exif_is_no_warning(tmp_path, model):
    Image.fromarray(PIXELS[0]).save(tmp_path / "a.png", exif=b"Exif\0\0II*\0\x08\0\0\0\x05\0")
    np.testing.assert_array_equal(values_of(load(tmp_path, model)), PIXELS[:1])


@pytest.mark.parametrize(
    ("order", "names", "labels"),
    [("alphabetical", ["1", "2", "10"], [0, 2, 1]), ("natural", ["C10", "c1", "c2"], [2, 0, 1])],
)
def test_classes_count_in_the_order_that_the_recipe_gives(tmp_path, order, names, labels):
    _save_images(tmp_path, [f"{name}/a.png" for name in names])
    samples = load(tmp_path, class_order=order, measuring=True)
    assert samples.labels.tolist() == labels
    assert [samples.class_names[label] for label in labels] == names
    assert samples.findings == ()


def test_an_array_that_may_have_been_meant_as_labels_is_named(tmp_path):
    np.savez(tmp_path / "a.npz", x=PIXELS, answers=LABELS)
    (note,) = load(tmp_path / "a.npz").findings
    assert note.text.endswith("1 array left out: 'answers'; labels go under 'y' or 'labels'")
    np.savez(tmp_path / "b.npz", x=PIXELS, y=LABELS, names=LABELS)
    assert not load(tmp_path / "b.npz").findings
