"""The Kotlin snippet, compiled and run against an interpreter that hands its inputs through."""

import subprocess
from shutil import which

import numpy as np
import pytest

from qtquant.export.snippets import Language
from tests.export.cases import colour_classifier, exported, save_class_folders
from tests.export.test_snippets import assert_are_the_objects, snippet_for_head
from tests.tasks.test_heads import HEADS

pytestmark = pytest.mark.skipif(not which("kotlinc"), reason="there is no kotlinc")
INTERPRETER = """
package org.tensorflow.lite
import java.nio.ByteBuffer
class Interpreter(bytes: ByteBuffer) {
    fun runForMultipleInputsOutputs(inputs: Array<Any>, outputs: Map<Int, Any>) {
        for ((at, output) in outputs) {
            val input = inputs[at] as ByteBuffer
            for (index in 0 until (output as ByteBuffer).capacity()) output.put(index, input.get(index))
        }
    }
}
"""
READER = """
fun read(name: String) = java.nio.ByteBuffer.wrap(java.io.File(name).readBytes()).asFloatBuffer().let { values ->
    FloatArray(values.capacity()) { values.get(it) }
}
val NOTHING = java.nio.ByteBuffer.allocate(0)
"""


def test_it_decodes_each_head_and_quantizes_pixels(tmp_path):
    calls = []
    for head in HEADS:
        name = head.__name__
        _, code, outputs = snippet_for_head(head, Language.KOTLIN)
        (tmp_path / f"{name}.kt").write_text(f"package {name}\n{code}")
        for at, values in enumerate(outputs):
            values.astype(">f4").tofile(tmp_path / f"{name}{at}")
        inputs = ", ".join(f'read("{name}{at}")' for at in range(len(outputs)))
        boxes = f"{name}.detect({name}.Model(NOTHING).run({inputs}), 0.5f)"
        calls.append(f'println({boxes}.joinToString(" ") {{ "${{it.label}} ${{it.corners.joinToString(" ")}}" }})')

    save_class_folders(tmp_path / "images")
    values = {"data.preprocessing": "caffe", "quantize.io_type": "uint8"}
    _, run, _ = exported(colour_classifier(255, bgr=True), tmp_path / "images", [tmp_path / "call.kt"], values)
    calls.append('println(Model(NOTHING).run(floatArrayOf(10f, 100f, 200f))[0].joinToString(" "))')
    (tmp_path / "interpreter.kt").write_text(INTERPRETER)
    (tmp_path / "main.kt").write_text(READER + "fun main() {\n" + "\n".join(calls) + "\n}")
    subprocess.run(["kotlinc", *tmp_path.glob("*.kt"), "-include-runtime", "-d", "all.jar"], cwd=tmp_path, check=True)
    done = subprocess.run(["java", "-jar", "all.jar"], cwd=tmp_path, capture_output=True, text=True, check=True)

    *by_head, pixel = (np.array(line.split(), float) for line in done.stdout.splitlines())
    assert len(by_head) == len(HEADS)
    for numbers in by_head:
        assert_are_the_objects([(row[0], None, row[1:]) for row in numbers.reshape(-1, 5)])
    graph = run.file.model.main
    source, result = (graph.tensors[name].quantization for name in (*graph.inputs, *graph.outputs))
    codes = np.rint((np.array([200, 100, 10]) - (103.939, 116.779, 123.68)) / source.scale) + source.zero_point
    np.testing.assert_allclose(pixel, (codes - result.zero_point) * result.scale)
