"""What programs were promised. The samples beside this file came from the first release, and are never made again."""

import inspect
import json
from pathlib import Path

import numpy as np
import pytest

import qtquant
from qtquant.cli import commands
from qtquant.numerics import quantizers
from tests import command
from tests.nets import outputs_of, random_batch, save, small_cnn

HERE = Path(__file__).parent
# Their keys are data, and not fields.
TABLES = ("operators", "operator_versions", "shortfalls")

CONVERSION_FLAGS = "-o --output --preset --recipe --set --data --eval --report --save-recipe --vela --allow-code"
FLAGS = {
    "open": "--data --example",
    "convert": CONVERSION_FLAGS,
    "tune": f"{CONVERSION_FLAGS} --max-bytes --min-sqnr --max-drop",
    "compare": "--data --set --json --allow-code",
    "inspect": "--json --allow-code",
}


def _released(name):
    return json.loads((HERE / name).read_text("utf-8"))


def _departures(released, ours, place=""):
    """The released fields that are gone, or hold another type."""
    if released is None:
        return []
    if type(released) is not type(ours):
        return [place]
    if isinstance(released, list):
        return _departures(released[0], ours[0] if ours else None, f"{place}[]") if released else []
    if not isinstance(released, dict) or place.rpartition(".")[2] in TABLES:
        return []
    found = [f"{place}.{key}" for key in released if key not in ours]
    for key in released.keys() & ours.keys():
        found += _departures(released[key], ours[key], f"{place}.{key}")
    return found


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds the inputs that the samples were made from, and today's result."""
    folder, model = tmp_path_factory.mktemp("released"), small_cnn()
    batch = random_batch(model, 64)
    save(model, folder / "small.tflite")
    np.savez(folder / "samples.npz", x=batch["x"][:, 0], y=outputs_of(model, batch)[0].argmax(-1).ravel())
    for report in ("layers.csv", "report.json"):
        words = f"convert small.tflite -o out.tflite --data samples.npz --set compress.sparsity=0.5 --report {report}"
        command.qtquant(*words.split(), cwd=folder)
    return folder


def test_the_check_of_fields_can_fail():
    assert _departures({"a": [{"b": 1, "c": "x"}], "d": None}, {"a": [{"b": 1.0}]}) == [".d", ".a[].c", ".a[].b"]


def test_the_report_has_its_released_fields(folder):
    released, ours = _released("report.json"), json.loads((folder / "report.json").read_text("utf-8"))
    assert _departures(released, ours) == []
    assert ours["version"] == 1
    names = [entry["name"] for entry in released["passes"]]
    assert [entry["name"] for entry in ours["passes"] if entry["name"] in names] == names
    kinds = [{note["kind"] for entry in report["passes"] for note in entry["notes"]} for report in (released, ours)]
    assert kinds[0] == kinds[1]
    assert set(released["warnings"]) <= set(ours["warnings"])
    assert qtquant.Recipe(**released["recipe"]) == qtquant.Recipe(**ours["recipe"])


def test_the_layer_table_has_its_released_columns(folder):
    released, ours = ((place / "layers.csv").read_text("utf-8-sig").splitlines()[0] for place in (HERE, folder))
    assert ours.startswith(released)


@pytest.mark.parametrize(
    ("name", "words"),
    [("compare.json", "compare small.tflite out.tflite --data samples.npz"), ("inspect.json", "inspect out.tflite")],
)
def test_the_commands_print_their_released_fields(folder, name, words):
    ours = json.loads(command.qtquant(*words.split(), "--json", cwd=folder).stdout)
    assert _departures(_released(name), ours) == []


@pytest.mark.parametrize("name", FLAGS)
def test_the_commands_take_their_released_flags(name):
    flags = {flag for parameter in commands.commands[name].params for flag in parameter.opts}
    assert set(FLAGS[name].split()) <= flags


def test_the_functions_work_as_they_were_documented(folder, tmp_path):
    data = folder / "samples.npz"
    model = qtquant.load(path=folder / "small.tflite", allow_code=False)
    result = qtquant.convert(model=model, recipe={"compress.sparsity": 0.5}, data=data)
    result.save(path=tmp_path / "a.tflite")
    assert (tmp_path / "a.tflite").read_bytes() == result.content == (folder / "out.tflite").read_bytes()
    assert [warning.text for warning in result.warnings] == _released("report.json")["warnings"][:1]
    _, figures = qtquant.compare(models=[model, result], data=data, recipe=qtquant.Recipe())
    fields = _released("compare.json")["models"][1].keys() - {"path"}
    assert [field for field in fields if not hasattr(figures, field)] == []
    with pytest.raises(qtquant.QtquantError) as caught:
        qtquant.load(tmp_path / "absent")
    assert isinstance(caught.value.details, str)


def test_a_recipe_works_as_it_was_documented(tmp_path):
    recipe = qtquant.Recipe.preset(name="int4").with_values({"target": "micro"})
    recipe.save(path=tmp_path / "a.toml")
    assert qtquant.Recipe.load(path=tmp_path / "a.toml").get(key="quantize.weight_bits") == 4
    assert recipe == qtquant.Recipe(target="micro", quantize={"weight_bits": 4})


@pytest.mark.parametrize(("name", "released"), _released("signatures.json").items())
def test_each_name_takes_its_released_arguments(name, released):
    home = qtquant if name in qtquant.__all__ else quantizers
    parameters = inspect.signature(getattr(home, name)).parameters.values()
    ours = [[one.name, one.kind.name, None if one.default is one.empty else repr(one.default)] for one in parameters]
    if released and released[-1][1] == "VAR_KEYWORD":
        # Python keeps it last, so a new keyword must stand before it.
        assert ours.pop() == released[-1]
        released = released[:-1]
    assert ours[: len(released)] == released
    assert all(default is not None for _, _, default in ours[len(released) :])
