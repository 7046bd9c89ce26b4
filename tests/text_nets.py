"""A tokenizer of a few words, and models that tell praise from blame in them."""

import json
from itertools import product

import numpy as np

from qtquant.graph import DType
from tests.nets import Net
from tests.onnx_nets import write

# The padding is not 0, as in RoBERTa.
WORDS = ["[UNK]", "[CLS]", "[SEP]", "[PAD]", "good", "bad", "the", "film", "plot", "cast", "was", "very", "so", ","]
UNK, CLS, SEP, PAD, GOOD, BAD, THE, FILM = range(8)
COMMA = WORDS.index(",")
REVIEWS = [
    (f"The {thing} was {how}{verdict}", int(verdict == "good"))
    for thing, how, verdict in product(("film", "plot", "cast"), ("", "very ", "so ", "so, so "), ("good", "bad"))
]

CLASSIFIER = """(int64[N, T] input_ids, int64[N, T] attention_mask) => (float[N, 2] scores) {
    words = Gather (table, input_ids)
    mask = Cast <to = 1> (attention_mask)
    weights = Unsqueeze (mask, last)
    kept = Mul (words, weights)
    pooled = ReduceSum <keepdims = 0> (kept, tokens)
    logits = MatMul (pooled, head)
    scores = Softmax (logits)
}"""


def write_tokenizer(path, words=WORDS, **fields):
    """In the form that `transformers` saves."""
    processor = {"type": "BertProcessing", "cls": ["[CLS]", CLS], "sep": ["[SEP]", SEP]}
    content = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": processor,
        "model": {"type": "WordLevel", "vocab": {word: id_ for id_, word in enumerate(words)}, "unk_token": "[UNK]"},
    }
    path.write_text(json.dumps(content | fields))
    return path


def write_reviews(path, reviews=REVIEWS):
    path.write_text("text,label\n" + "".join(f'"{text}",{label}\n' for text, label in reviews), "utf-8")
    return path


def write_classifier(folder):
    """Its length is open."""
    table = np.random.default_rng(0).normal(0, 0.05, (len(WORDS), 2))
    table[[BAD, GOOD]] = 2 * np.eye(2)
    return write(folder, CLASSIFIER, {"table": table, "head": np.eye(2), "last": [2], "tokens": [1]})


def model_of(*names, length=6, dtype=DType.INT32, tables=None):
    """`tables` has the rows that each input indexes; by default the first indexes one of words. −1 opens the length."""
    net, outputs = Net(), []
    tables = {names[0]: len(WORDS)} if tables is None else tables
    for name in names:
        shape = (1, abs(length))
        given = net.input(*shape, name=name, dtype=dtype, open_shape=(1, -1) if length < 0 else None)
        values = net.op("CAST", given, name=f"{name}/cast", dtypes=(DType.INT32,), shape=shape)
        if name in tables:
            values = net.op("GATHER", net.random(tables[name], 4), values, name=f"{name}/rows", shape=(*shape, 4))
        outputs.append(values)
    return net.model(*outputs)
