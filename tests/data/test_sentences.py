import json
import re
import sys

import numpy as np
import pytest

from qtquant.errors import DataError
from qtquant.findings import Code
from qtquant.graph import DType
from tests.data.loading import codes, load, model_taking, values_of
from tests.nets import Net
from tests.text_nets import BAD, CLS, FILM, GOOD, PAD, SEP, THE, WORDS, model_of, write_tokenizer

IDS = model_of("ids")
TEXTS = ['good, "very" good', "# 1 film; bad | so bad", "the film", "bad plot, bad cast"]
LABELS = [1, 0, 1, 0]
QUOTED = ['"' + text.replace('"', '""') + '"' for text in TEXTS]


def table(header, row, texts=QUOTED):
    rows = [row.format(text=text, label=label, n=n) for n, (text, label) in enumerate(zip(texts, LABELS, strict=True))]
    return "\n".join([header, *rows, ""])


CLEAN = table("text,label", "{text},{label}")
JSON_LINES = "".join(json.dumps({"text": t, "label": label}) + "\n" for t, label in zip(TEXTS, LABELS, strict=True))


@pytest.fixture
def read(tmp_path):
    def read(content, model=IDS, name="samples.csv", **settings):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if "tokenizer" not in settings:
            settings["tokenizer"] = write_tokenizer(tmp_path / "tokenizer.json")
        return load(path, model, measuring=True, **settings)

    return read


def sentences(samples):
    return [text for (text,) in samples.source_texts]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CLEAN),
        ("a.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("a.csv", CLEAN.encode("utf-16")),
        ("a.csv", "Reviews\n,\n" + CLEAN.replace("\n", "\n\n")),
        ("a.csv", CLEAN + "text,label\nTotal,2\n"),
        ("a.csv", table("sep=;\nLabel; SENTENCE", "{label}; {text}")),
        ("a.csv", table(",id,review_body,label", "{n},r{n},{text},{label}")),
        ("a.tsv", table("sentence\tlabel", "{text}\t{label}", TEXTS)),
        ("a.txt", table("", "{text}\t{label}", TEXTS)),
        ("a.txt", CLEAN),
        ("a.jsonl", JSON_LINES),
        ("a.jsonl", "\ufeff" + JSON_LINES.replace('"text"', '"Text"', 1).replace("\n", "\r\n\r\n")),
    ],
)
def test_a_file_gives_the_same_sentences_and_labels_however_it_is_saved(read, name, content):
    samples = read(content, name=name)
    assert (sentences(samples), samples.labels.tolist()) == (TEXTS, LABELS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\r\n\r\n".join(TEXTS)),
        ("a.txt", "\n".join(["Text", *TEXTS])),
        ("a.csv", "\n".join(["text", *TEXTS])),
        ("a.csv", "\n".join(QUOTED)),
        ("a.jsonl", "\n".join(map(json.dumps, TEXTS))),
    ],
)
def test_sentences_without_labels_keep_their_commas(read, name, content):
    samples = read(content, name=name)
    assert (sentences(samples), samples.labels) == (TEXTS, None)


def test_what_looks_like_markup_of_a_table_stays_in_a_sentence(read):
    lines = ["Question, what now?", '"good', "review"]
    assert sentences(read("\n".join(lines), name="a.txt")) == lines
    assert sentences(read('text,label\n"good\r\nfilm",1\nbad,0')) == ["good\nfilm", "bad"]
    assert sentences(read('text\tlabel\n"good\t1\nbad\t0', name="a.tsv")) == ['"good', "bad"]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv", "text,label\ngood,1\nbad, so bad,0", "line 3 has more cells than the header"),
        ("a.csv", 'text,label\ngood,1\n"bad,0\nso bad,0', "after line 2 has a stray quote"),
        ("a.csv", "good, very good\nbad film\nso, so, bad", "name the file .txt"),
        ("a.csv", "left,right,label\na b,c d,1\ne f,g h,0", "which of 'left' and 'right' holds the sentences"),
        ("a.csv", "text,label\n", "has no sentences"),
        ("a.csv", "label\n" + "0\n1\n" * 9, "has no sentences"),
        ("a.txt", "café".encode("latin-1"), "is not UTF-8"),
        ("a.txt", "a\n" * 1_000_001, "limit of 1,000,000"),
        ("a.txt", "good\n" + "so " * 40_000, "line 2 is longer than the limit of 100,000"),
        ("a.jsonl", '{"text": "good"}\n{"text": ', "line 2 is not valid JSON"),
        ("a.jsonl", "[1, 2]", "line 1 is no object"),
        ("a.jsonl", '{"text": ["good", "film"]}', "has a list or an object"),
        ("a.jsonl", '{"stars": 1}', "under the key 'text'"),
    ],
    ids=lambda value: value[:24],
)
def test_an_ambiguous_file_is_refused_with_the_cause(read, name, content, words):
    with pytest.raises(DataError, match=re.escape(words)):
        read(content, name=name)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    path = tmp_path / "a.txt"
    with path.open("wb") as file:
        file.write(b"good film\n" * 10_000)
        file.truncate(65 << 20)
    with pytest.raises(DataError, match=r"the limit for such a file is 64\.0 MiB"):
        load(path, IDS, tokenizer=write_tokenizer(tmp_path / "tokenizer.json"))


def test_a_script_without_spaces_is_text_beside_many_flags(read):
    content = "id,text,a,b,c,d,e,f\n" + "".join(f"{n},很好看,0,1,0,0,1,0\n" for n in range(30))
    assert sentences(read(content)) == ["很好看"] * 30


def test_what_is_left_out_is_named(read):
    samples = read("text,mood\ngood,up\n,down\nbad,down")
    assert codes(samples) == [Code.UNUSED_SAMPLES, Code.UNUSED_COLUMNS]
    assert "line 3" in samples.findings[0].text
    assert "column 1 is taken for the labels" in read("up\tso good\nup\tthe film", name="a.txt").findings[0].text
    named = read("text,mood\ngood,up\nbad,down", label_columns=["mood"])
    assert (named.labels.tolist(), named.class_names) == ([1, 0], {0: "down", 1: "up"})


@pytest.mark.parametrize("dtype", [DType.INT32, DType.INT64, DType.FLOAT32])
@pytest.mark.parametrize(
    "names",
    [
        ("input_ids", "attention_mask", "token_type_ids", "position_ids"),
        ("token_ids", "padding_mask", "segment_ids", "Position_IDs"),
        ("serving_default_input_word_ids:0", "input_mask_1", "input_type_ids", "pos_ids"),
    ],
)
def test_inputs_are_matched_by_name_and_never_preprocessed(read, names, dtype):
    model = model_of(*reversed(names), dtype=dtype, length=7, tables={})
    samples = read("premise,hypothesis\nthe film,good", model, preprocessing="unit")
    assert [values_of(samples, name).tolist() for name in names] == [
        [[CLS, THE, FILM, SEP, GOOD, SEP, PAD]],
        [[1, 1, 1, 1, 1, 1, 0]],
        [[0, 0, 0, 0, 1, 1, 0]],
        [[0, 1, 2, 3, 4, 5, 6]],
    ]
    assert values_of(samples, names[0]).dtype == dtype.numpy


@pytest.mark.parametrize(("name", "tokens"), [("padding_mask", True), ("src_key_padding_mask", False)])
def test_a_mask_may_be_of_truth_values(read, name, tokens):
    net = Net()
    model = net.model(net.input(1, 4, name="words", dtype=DType.INT32), net.input(1, 4, name=name, dtype=DType.BOOL))
    assert values_of(read("text\ngood", model), name).tolist() == [[tokens] * 3 + [not tokens]]


def test_other_inputs_are_told_apart_by_the_tables_that_they_index(read):
    samples = read("text\ngood", model_of("a", "b", "c", length=4, tables={"b": 2, "c": len(WORDS)}))
    assert [values_of(samples, name)[0].tolist() for name in "abc"] == [[1, 1, 1, 0], [0] * 4, [CLS, GOOD, SEP, PAD]]
    assert "'a' gets the attention mask" in samples.findings[0].text


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (model_of("a", "b", tables={}), "unclear what of a sentence goes to 'a' and 'b'"),
        (model_of("input_ids", "a", "b"), "unclear what of a sentence goes to 'a' and 'b'"),
        (model_of("input_ids", "decoder_input_ids", tables={"decoder_input_ids": 14}), "goes to 'decoder_input_ids'"),
        (model_taking(1, 6), "no input for token ids"),
        (model_of("ids", length=2), "leaves no room"),
        (model_of("ids", tables={"ids": 5}), "is not this model's tokenizer: it gives the id 13"),
        (model_of("ids", "position_ids", tables={"position_ids": 5}), "has 5 positions for 6 tokens"),
    ],
)
def test_a_model_that_the_text_cannot_feed_is_refused(read, model, words):
    with pytest.raises(DataError, match=words):
        read(CLEAN, model)


def test_a_tokenizer_far_smaller_than_the_table_is_doubted(read):
    assert codes(read("text\ngood", model_of("ids", tables={"ids": 2000}))) == [Code.BAD_TOKENIZER]


def test_the_length_is_the_models_or_the_recipes_or_the_sentences(read):
    content, is_open = "text\ngood\n" + "bad " * 9, model_of("ids", "mask", length=-1)
    fixed = read(content)
    assert values_of(fixed, "ids")[1].tolist() == [CLS, BAD, BAD, BAD, BAD, SEP]
    assert "1 of 2 sentences was cut to 6 tokens; the longest has 11" in fixed.findings[0].text
    assert read(content, is_open, shapes={"mask": [1, 5]}).shapes == {"ids": (1, 5), "mask": (1, 5)}
    assert read(content, is_open).shapes["ids"] == (1, 16)
    assert read(content + "bad " * 200, is_open).shapes["ids"] == (1, 128)
    few_positions = model_of("ids", "position_ids", length=-1, tables={"ids": len(WORDS), "position_ids": 10})
    assert read(content, few_positions).shapes["ids"] == (1, 10)
    with pytest.raises(DataError, match="needs inputs of one length"):
        read(content, is_open, shapes={"ids": [1, 5], "mask": [1, 6]})


def test_stored_padding_gives_its_id_and_side_but_not_its_length(read, tmp_path):
    padding = {"strategy": {"Fixed": 128}, "direction": "Left", "pad_id": 9, "pad_type_id": 0, "pad_token": "cast"}
    tokenizer = write_tokenizer(tmp_path / "left.json", padding=padding | {"pad_to_multiple_of": None})
    samples = read("text\ngood", model_of("ids", "position_ids"), tokenizer=tokenizer)
    assert values_of(samples, "ids").tolist() == [[9, 9, 9, CLS, GOOD, SEP]]
    assert values_of(samples, "position_ids").tolist() == [[0, 0, 0, 0, 1, 2]]


@pytest.mark.parametrize("has_tokenizer", [False, True])
def test_a_table_of_ids_stays_one(read, has_tokenizer):
    settings = {} if has_tokenizer else {"tokenizer": None}
    samples = read("a,b,c,label\n1,4,2,yes\n1,5,2,no", model_of("ids", length=3), **settings)
    assert (values_of(samples, "ids").tolist(), samples.source_texts) == ([[1, 4, 2], [1, 5, 2]], ())


def test_without_a_tokenizer_ids_beside_their_text_are_fed(read):
    samples = read("text,a,b,c\nso good,1,4,2\nso bad,1,5,2", model_of("ids", length=-1), tokenizer=None)
    assert values_of(samples, "ids").tolist() == [[1, 4, 2], [1, 5, 2]]


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv", table("id,text,label", "{n},{text},{label}")), ("a.txt", "good film"), ("a.jsonl", JSON_LINES)],
)
def test_text_asks_for_a_tokenizer(read, name, content):
    with pytest.raises(DataError, match=r"set data\.tokenizer") as raised:
        read(content, model_of("ids", length=-1), name, tokenizer=None)
    assert raised.value.finding.code is Code.NO_TOKENIZER


@pytest.mark.parametrize("content", [None, b"", b'{"model": ', b'{"vocab_size": 3}', b"[]", b"\xff\x00\xfe"])
def test_a_missing_or_damaged_tokenizer_is_named(read, tmp_path, content):
    if content is not None:
        (tmp_path / "own.json").write_bytes(content)
    with pytest.raises(DataError, match=r"own\.json: .*; set data\.tokenizer") as raised:
        read(CLEAN, tokenizer=tmp_path / "own.json")
    assert raised.value.finding.code is Code.BAD_TOKENIZER


def test_a_missing_package_says_how_to_install_it(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(DataError, match="pip install 'tokenizers"):
        read(CLEAN)


def test_sentences_may_be_in_memory(read, tmp_path):
    from_file = read(CLEAN)
    for texts in (TEXTS, np.array(TEXTS, object)):
        assert load((texts, LABELS), IDS, tokenizer=tmp_path / "tokenizer.json").source_id == from_file.source_id
