import io
import zipfile

import numpy as np
import pytest
from PIL import Image

from qtquant.data import load_samples
from qtquant.errors import DataError, RecipeError
from qtquant.graph import DType
from qtquant.importers import load_model
from qtquant.measure.diagnosis import diagnose
from qtquant.recipe import Recipe
from tests.nets import Net

RNG = np.random.default_rng(0)
PIXELS = RNG.integers(0, 256, (20, 8, 8, 3), np.uint8)
LABELS = np.arange(20) % 4


def _model(*shape, **fields):
    net = Net()
    return net.model(net.op("RESHAPE", net.input(*shape, **fields), [-1], dtypes=(fields.get("dtype", DType.FLOAT32),)))


IMAGES, ROWS = _model(1, 8, 8, 3), _model(1, 3)


def _load(path, model=IMAGES, measuring=False, **settings):
    return load_samples(path, model, Recipe(data=settings).data, measuring=measuring)


def _values(samples, name="x"):
    return samples.read(samples.positions)[name][:, 0]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("dtype", ["u1", ">i4", "f2", "f8"])
@pytest.mark.parametrize("order", "CF")
def test_arrays_of_any_type_and_layout(tmp_path, save, dtype, order):
    save(tmp_path / "a.npz", x=np.asarray(PIXELS, dtype, order=order), y=LABELS)
    samples = _load(tmp_path / "a.npz")
    np.testing.assert_array_equal(_values(samples), PIXELS.astype(np.float32), strict=True)
    np.testing.assert_array_equal(samples.labels, LABELS)


def test_keras_splits_one_hot_labels_and_an_offset(tmp_path):
    np.savez(
        tmp_path / "a.npz", x_train=PIXELS, y_train=LABELS[:, None], x_test=PIXELS[:5], y_test=np.eye(4)[LABELS[:5]]
    )
    assert _load(tmp_path / "a.npz").labels.tolist() == LABELS.tolist()
    assert _load(tmp_path / "a.npz", measuring=True, label_offset=1).labels.tolist() == [1, 2, 3, 4, 1]


def test_the_content_decides_and_a_folder_of_arrays_works(tmp_path):
    for index, values in enumerate(PIXELS[:12]):
        np.save(tmp_path / f"{index}.npy", values[None].astype(["u1", "f4"][index % 2]))
    np.testing.assert_array_equal(_values(_load(tmp_path)), PIXELS[:12])
    with (tmp_path / "all.npz").open("wb") as file:
        np.save(file, PIXELS)
    assert len(_load(tmp_path / "all.npz")) == 20


def test_preprocessing_by_name_by_channel_and_for_channels_first():
    np.testing.assert_allclose(_values(_load(PIXELS, preprocessing="symmetric")), PIXELS / 127.5 - 1, atol=1e-6)
    np.testing.assert_allclose(
        _values(_load(PIXELS, preprocessing="caffe")), PIXELS[..., ::-1] - [103.939, 116.779, 123.68], atol=1e-4
    )
    expected = ((PIXELS - np.array([1, 2, 3])) / 2).transpose(0, 3, 1, 2)
    for given in (PIXELS, PIXELS.transpose(0, 3, 1, 2)):
        np.testing.assert_allclose(_values(_load(given, _model(1, 3, 8, 8), mean=[1, 2, 3], std=2)), expected)


def test_the_models_metadata_gives_mean_and_std_for_pixels_only(corpus):
    model = load_model(corpus / "models/blazeface.tflite")
    pixels = np.full((1, 128, 128, 3), 255, np.uint8)
    assert _load(pixels, model).value_range == (1, 1)
    assert _load(pixels.astype(np.float32), model).value_range == (255, 255)


def test_several_inputs_go_by_name_and_ids_are_left_alone():
    net = Net()
    model = net.model(
        net.op("GATHER", net.input(1, 3, name="table"), net.input(1, 2, name="ids", dtype=DType.INT32), axis=1)
    )
    samples = _load({"ids": np.ones((4, 2)), "table": np.full((4, 3), 6)}, model, std=2)
    assert (_values(samples, "ids").dtype, _values(samples, "ids").max(), _values(samples, "table").max()) == (
        np.int32,
        1,
        3,
    )
    with pytest.raises(DataError, match=r"cannot hold 0\.5"):
        _load({"ids": np.full((4, 2), 0.5), "table": np.ones((4, 3))}, model)
    with pytest.raises(DataError, match="'table' and 'ids'"):
        _load({"x": np.ones((4, 3))}, model)


def test_a_fixed_batch_is_filled_and_the_rest_is_named():
    samples = _load({"x": PIXELS, "y": LABELS}, _model(3, 8, 8, 3))
    assert (len(samples), samples.labels.shape) == (6, (6, 3))
    assert "last 2 samples cannot fill" in samples.warnings[0]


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
    samples = _load(tmp_path, measuring=True)
    np.testing.assert_array_equal(_values(samples), np.broadcast_to(grey[..., None], (7, 8, 8, 3)))
    assert samples.warnings[0] == "1 unreadable file left out: broken.jpg (not an image)"


def test_cropping_takes_the_centre(tmp_path):
    Image.fromarray(np.pad(np.full((8, 16), 200, np.uint8), [(0, 0), (8, 8)])).save(tmp_path / "wide.png")
    assert _load(tmp_path, resize="crop").value_range == (200, 200)
    assert _load(tmp_path).value_range[0] == 0


def test_an_image_over_the_limit_is_not_decoded(tmp_path):
    (tmp_path / "huge.pgm").write_bytes(b"P5 20000 20000 255\n")
    with pytest.raises(DataError, match="over 180,000,000 pixels"):
        _load(tmp_path)


def _save_images(folder, names):
    for name, pixels in zip(names, PIXELS, strict=False):
        (folder / name).parent.mkdir(exist_ok=True)
        Image.fromarray(pixels).save(folder / name)


def test_class_folders_count_as_numbers_or_alphabetically(tmp_path):
    (tmp_path / "numbers").mkdir()
    (tmp_path / "words").mkdir()
    _save_images(tmp_path / "numbers", [f"{index}/a.png" for index in range(12)])
    _save_images(tmp_path / "words", ["dog/a.png", "cat/a.png"])
    samples = _load(tmp_path / "numbers")
    assert samples.labels.tolist() == list(range(12))
    np.testing.assert_array_equal(_values(samples), PIXELS[:12])
    assert _load(tmp_path / "words", label_offset=1).class_names == {1: "cat", 2: "dog"}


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
    assert _load(tmp_path).labels.tolist() == [1, 2, 0]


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
    samples = _load(tmp_path / "a.csv", ROWS)
    assert (_values(samples).tolist(), samples.labels.tolist()) == ([[1.5, -2, 1234.25], [0.25, 300, 0]], [1, 0])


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
        _load(tmp_path / "a.csv", ROWS)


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
        _load(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("values", "warning"),
    [(0 * PIXELS, "every value is 0"), (PIXELS[[0] * 20], "all samples are the same"), (PIXELS[:3], "only 3 samples")],
)
def test_doubtful_samples_get_a_warning(values, warning):
    assert warning in _load(values).warnings[0]


def test_an_archive_that_claims_more_than_it_holds(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (10**9, 8, 8, 3)})
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    with pytest.raises(DataError, match="truncated or damaged"):
        _load(tmp_path / "a.npz")


def test_a_file_that_changes_after_opening_is_noticed(tmp_path):
    np.save(tmp_path / "a.npy", PIXELS)
    samples = _load(tmp_path / "a.npy")
    np.save(tmp_path / "a.npy", PIXELS[:2])
    with pytest.raises(DataError, match="has changed since"):
        _values(samples)


def test_shapes_in_the_recipe_must_fit_the_model():
    for shapes, message in (({"y": [8]}, "no input 'y'"), ({"x": [9, 9, 3]}, "does not fit")):
        with pytest.raises(RecipeError, match=message):
            _load(PIXELS, shapes=shapes)


def test_sets_know_which_samples_they_share():
    assert _load(PIXELS[:8]).shared_with(_load(PIXELS[5:])) == 3


def test_wrong_preprocessing_and_a_background_class_are_found():
    # Each class answers to its own level of brightness, between −1 and 1.
    levels, net = np.linspace(-0.8, 0.8, 8), Net()
    mean = net.op("MEAN", net.input(1, 8, 8, 3), [1, 2, 3], keep_dims=False)
    model = net.model(net.dense(net.op("RESHAPE", mean, [1, 1]), 8, weights=2 * levels[:, None], bias=-(levels**2)))
    classes = np.arange(35) % 7 + 1
    data = {
        "x": np.broadcast_to((levels[classes, None, None, None] * 127.5 + 127.5).astype(np.uint8), (35, 8, 8, 3)),
        "y": classes - 1,
    }
    advice = diagnose(model, _load(data, model), data, Recipe().data, False)
    assert advice.values == {"data.preprocessing": "symmetric", "data.label_offset": 1}
    mended = Recipe().with_values(advice.values).data
    assert diagnose(model, load_samples(data, model, mended), data, mended, False) is None
