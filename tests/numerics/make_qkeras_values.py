"""Writes `qkeras_values.json`: what QKeras 0.9 itself gives for each quantizer.

pip install --no-deps qkeras==0.9.0 pyparsing networkx tqdm
python tests/numerics/make_qkeras_values.py
"""

import json
import os
from pathlib import Path

os.environ["TF_USE_LEGACY_KERAS"] = "1"

import numpy as np
import tensorflow as tf
from qkeras import quantizers

SPELLINGS = [
    *(f"quantized_bits({arguments})" for arguments in ("8", "3, 0", "4, 1, 1", "3, 0, 0, False", "1", "3, 0, alpha=2")),
    *(
        f"quantized_bits({bits}, {integer}, alpha='{alpha}')"
        for bits, integer in ((3, 0), (5, 2))
        for alpha in ("auto", "auto_po2")
    ),
    "quantized_bits(3, 0, qnoise_factor=0.5)",
    *(
        f"quantized_relu({arguments})"
        for arguments in ("2, 0", "6, 2", "4, 1, negative_slope=0.25", "3, 0, qnoise_factor=0.25")
    ),
    *(f"quantized_po2({arguments})" for arguments in ("4", "3", "4, 1", "5, 2", "4, qnoise_factor=0.5")),
    *(f"binary({arguments})" for arguments in ("", "use_01=True", "alpha=0.5", "alpha='auto'", "alpha='auto_po2'")),
    *(f"ternary({arguments})" for arguments in ("", "alpha=2, threshold=0.6", "alpha='auto'", "alpha='auto_po2'")),
    *(f"quantized_tanh({arguments})" for arguments in ("3", "5")),
]

values = np.random.default_rng(0).normal(0, 0.9, (12, 3)).astype(np.float32)
values[:6, 0] = -1.3, -0.3, 0, 0.125, 0.4, 0.9
results = {}
for spelling in SPELLINGS:
    inputs = tf.constant(values)
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        outputs = eval(spelling, vars(quantizers))(inputs)
    gradient = tape.gradient(outputs, inputs)
    results[spelling] = {
        key: np.round(np.array(side, float), 6).ravel().tolist()
        for key, side in (("values", outputs), ("gradient", gradient))
    }
lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in {"inputs": values.tolist(), **results}.items()]
Path(__file__).with_name("qkeras_values.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
