"""Which of a table's columns reach the model, and which holds the labels."""

import numpy as np
import pytest
from PIL import Image

from qtquant.data import load_samples
from qtquant.data.labels import UNLABELLED
from qtquant.errors import DataError
from qtquant.findings import Code
from qtquant.recipe import Recipe
from tests.data.loading import codes, load, model_taking, values_of

PAIRS = model_taking(1, 2)


def _table(folder, text, model=PAIRS, **settings):
    (folder / "a.csv").write_text(text)
    return load(folder / "a.csv", model, measuring=True, **settings)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("x,y,label\n5,6,1\n7,8,0", ""),
        ("y,x,Class\n5,6,1\n7,8,0", ""),
        ("a,b,y\n5,6,1\n7,8,0", ""),
        ("a,b,label\n5,6,y\n7,8,n", ""),
        ("a,b,label\n5,6,1\na,b,label\n7,8,0", ""),
        ("category,b,target\n5,6,1\n7,8,0", "'target' is taken for the labels, and the model is fed 'category'"),
        ("a,b,y,label\n5,6,1,dog\n7,8,0,cat", "'y' (a second column of labels)"),
        ("device,a,b,label\nunit-1,5,6,1\nunit-2,7,8,0", "'device' (text)"),
        ("day,who,a,where,b,note,label\n2024-03-01,al,5,in,6,,dog\n2024-03-02,bo,7,out,8,hm,cat", "'where' (text)"),
        ("Log;2024\nwho;a;b;label\nal, jr.;5,0;6;1\nbo;7;8,0;0", "'who' (text)"),
        ("id,timestamp_ms,a,b,label\n1,1700,5,6,1\n2,1800,7,8,0", "'timestamp_ms' (an id or a time)"),
        ("a,b,checked,label\n5,6,True,1\n7,8,False,0", "'checked' (true or false)"),
        ("# a,b,label\n5,6,1\n7,8,0", ""),
        ("#,a,b,label\n1,5,6,1\n2,7,8,0", "'#' (an id or a time)"),
        ("PKG,b,label\n5,6,1\n7,8,0", ""),
        ("a,b,label\n5,6,spam\n7,8,not spam", ""),
        ('a,b,label,note\n5,6,1,"two\nlines"\n7,8,0,', "'note' (text)"),
        ('a,b,label,note\n5,6,1,"two\nlines" \n7,8,0,"5" nails', "'note' (text)"),
        ("a,spare,b,label\n5,,6,1\n7,,8,0", "'spare' (empty)"),
    ],
)
def test_the_values_and_labels_are_found_and_the_rest_is_named(tmp_path, text, named):
    samples = _table(tmp_path, text)
    assert (values_of(samples).tolist(), samples.labels.tolist()) == ([[5, 6], [7, 8]], [1, 0])
    assert codes(samples) == ([Code.UNUSED_COLUMNS] if named else [])
    assert all(named in finding.text for finding in samples.findings)


@pytest.mark.parametrize("text", ["x,y\n5,1\n7,0", "time,b\n5,1\n7,0", "a,b\n5,True\n7,FALSE", "al,5,1\nbo,7,0"])
def test_a_doubtful_column_is_fed_if_the_model_needs_it(tmp_path, text):
    samples = _table(tmp_path, text)
    assert (values_of(samples).tolist(), samples.labels) == ([[5, 1], [7, 0]], None)


def test_a_row_of_totals_is_no_sample(tmp_path):
    samples = _table(tmp_path, "who,a,b,label\nal,5,6,1\nbo,7,8,0\nTotal:,12,14,1")
    assert values_of(samples).tolist() == [[5, 6], [7, 8]]
    assert codes(samples) == [Code.UNUSED_SAMPLES, Code.UNUSED_COLUMNS]
    assert len(_table(tmp_path, "label,a,b\naverage,5,6\ngood,7,8\naverage,1,2")) == 3


def test_numbered_headings_beside_a_named_one_are_no_sample(tmp_path):
    assert values_of(_table(tmp_path, "who,0,1,2\nal,5,6,7", model_taking(1, 3))).tolist() == [[5, 6, 7]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,label\n5 kg,6,1\n7 kg,8,0", r"each row is 1, .* left out: 'a' \(text\)"),
        ("a,b,label\n5,6,1\nN/A,8,0\n7,8,0", "line 3, column 1: 'N/A' is not a number"),
        ("a,b,label\n5,6,1\n5,8,?\n7,8,0", r"line 3 has '\?' among numeric labels"),
        ('a,b,label,note\n5,6,1,"big\n7,8,0,small', "the row after line 1 has a stray quote"),
        ("a,label\n5,1", "'label' is taken for the labels"),
        ("a,label,label\n5,6,1", "several columns are headed 'label'"),
    ],
)
def test_a_table_that_does_not_fit_names_the_cause(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        _table(tmp_path, text)


def test_empty_labels_are_said_and_are_no_class(tmp_path):
    samples = _table(tmp_path, "x,y,label\n5,6,\n7,8,")
    assert values_of(samples).tolist() == [[5, 6], [7, 8]]
    assert (samples.labels, codes(samples)) == (None, [Code.UNUSABLE_LABELS])
    by_number = _table(tmp_path, "a,b,label\n5,6,1\n5,8,\n7,8,0")
    by_name = _table(tmp_path, "a,b,label\n5,6,dog\n5,8,\n7,8,cat")
    in_array = load((np.eye(3, 2), np.array(["dog", "", "cat"])), PAIRS, measuring=True)
    as_nan = load((np.eye(3, 2), [1, np.nan, 0]), PAIRS, measuring=True)
    for samples in (by_number, by_name, in_array, as_nan):
        assert (samples.labels.tolist(), codes(samples)) == ([1, UNLABELLED, 0], [Code.UNLABELLED_SAMPLES])


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("file,y,label\n0.png,7,1\n1.png,8,0", [1, 0]),
        ("file,label\n0.png,\n1.png,3", [UNLABELLED, 3]),
        ("file,label\n0.png,1\n1.png,0\n1.png,0.0", [1, 0]),
        ("file,note,label\n0.png,dark,\n1.png,fine,", None),
    ],
)
def test_the_labels_of_files_follow_the_same_rules(tmp_path, text, labels):
    for index in range(2):
        Image.new("L", (2, 2), index).save(tmp_path / f"{index}.png")
    (tmp_path / "labels.csv").write_text(text)
    samples = load(tmp_path, model_taking(1, 2, 2, 1), measuring=True)
    assert (samples.labels if labels is None else samples.labels.tolist()) == labels
    assert bool(samples.findings) == (labels != [1, 0])


@pytest.mark.parametrize("last_heading", ["label", "d"])
def test_first_rows_with_gaps_are_named(tmp_path, last_heading):
    model = model_taking(1, 3 if last_heading == "label" else 4)
    samples = _table(tmp_path, f"a,b,c,{last_heading}\n1,,,\n5,6,7,1\n7,8,9,0", model)
    assert samples.source_names == ["line 3", "line 4"]
    assert samples.findings[0].text.endswith("too few numbers: line 2")


def _flags(samples):
    return samples.truth.values.read(samples.positions).tolist()


@pytest.mark.parametrize("both", ["cat;dog", "cat dog", '"dog, cat"', "0 1"])
def test_one_cell_may_list_several_classes(tmp_path, both):
    first, second = ("0", "1") if both == "0 1" else ("cat", "dog")
    samples = _table(tmp_path, f"a,b,label\n1,2,{both}\n3,4,{first}\n5,6,{second}")
    assert _flags(samples) == [[1, 1], [1, 0], [0, 1]]


def test_labels_written_as_lists_are_no_class_names(tmp_path):
    samples = _table(tmp_path, 'a,b,label\n5,6,"[0, 1]"\n7,8,[1]')
    assert (samples.labels, codes(samples)) == (None, [Code.UNUSABLE_LABELS])


def test_a_column_for_each_class_counts_by_the_list_of_classes(tmp_path):
    for index in range(2):
        Image.new("L", (2, 1), index).save(tmp_path / f"{index}.png")
    (tmp_path / "labels.csv").write_text("file,Dog,Cat\n0.png,1,0\n1.png,0,1")
    samples = load_samples(tmp_path, model_taking(1, 1, 2, 1), Recipe().data, classes={0: "cat", 1: "dog"})
    assert (samples.labels.tolist(), _flags(samples)) == ([1, 0], [[0, 1], [1, 0]])


def test_a_remark_is_no_header_where_the_rows_fit_without_one(tmp_path):
    samples = _table(tmp_path, "# gyro x, y\n1,2\n3,4")
    assert (values_of(samples).tolist(), samples.labels) == ([[1, 2], [3, 4]], None)
