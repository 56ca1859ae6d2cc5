#!/usr/bin/env python3
"""Write small integer models, with what TensorFlow Lite's reference kernels compute from them."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras

CALLS = 8
RANDOM = np.random.default_rng(0)


def weights(*shape: int) -> Any:
    return tf.constant(RANDOM.normal(scale=0.4, size=shape), tf.float32)


def classifier(x: Any) -> Any:
    x = tf.nn.relu6(tf.nn.conv2d(x, weights(3, 3, 3, 4), 2, "SAME") + weights(4))
    x = tf.nn.depthwise_conv2d(x, weights(3, 3, 4, 2), [1] * 4, "SAME") + weights(8)
    x = tf.nn.avg_pool2d(tf.nn.relu(x), 3, 1, "SAME")
    x = tf.nn.conv2d(x, weights(2, 2, 8, 5), 1, "SAME", dilations=2) + weights(5)
    x = tf.reduce_mean(tf.nn.max_pool2d(tf.tanh(x), 2, 2, "SAME"), [1, 2])
    return tf.nn.softmax(tf.matmul(x, weights(5, 4)) + weights(4))


def residual(x: Any) -> Any:
    x = tf.nn.relu6(tf.nn.conv2d(x, weights(3, 3, 3, 4), 2, "SAME") + weights(4))
    x += x * tf.nn.depthwise_conv2d(x, weights(3, 3, 4, 1), [1] * 4, "SAME")
    x = tf.reduce_mean(tf.nn.avg_pool2d(x, 2, 1, "SAME"), [1, 2])
    return tf.matmul(x, weights(4, 4)) + weights(4)


def decoder(x: Any) -> Any:
    grouped = tf.nn.conv2d(x, weights(1, 3, 2, 6), 1, "SAME")
    return tf.nn.conv2d_transpose(grouped, weights(3, 3, 2, 6), [1, 6, 8, 2], 2) + weights(2)


def attention(x: Any) -> Any:
    keys = tf.math.squared_difference(x, weights(6, 1)) - weights(8)
    return tf.matmul(tf.nn.softmax(tf.matmul(x, keys, transpose_b=True)), x)


def lstm() -> Any:
    x = tf_keras.layers.Input((7, 5), batch_size=1)
    wide = tf_keras.initializers.RandomNormal(stddev=0.6, seed=1)
    y = tf_keras.layers.LSTM(9, return_sequences=True, kernel_initializer=wide)(x)
    y = tf_keras.layers.Dense(4)(tf_keras.layers.LSTM(6, kernel_initializer=wide)(y))
    return tf.lite.TFLiteConverter.from_keras_model(tf_keras.Model(x, y))


def traced(function: Callable[[Any], Any], shape: tuple[int, ...]) -> Any:
    concrete = tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec(shape))
    return tf.lite.TFLiteConverter.from_concrete_functions([concrete])


def run(model: bytes, real: Any) -> tuple[Any, Any]:
    reference = tf.lite.experimental.OpResolverType.BUILTIN_REF
    interpreter = tf.lite.Interpreter(model_content=model, experimental_op_resolver_type=reference)
    interpreter.allocate_tensors()
    port = interpreter.get_input_details()[0]
    scale, zero = port["quantization"]
    limits = np.iinfo(port["dtype"])
    x = np.clip(np.round(real / scale) + zero, limits.min, limits.max).astype(port["dtype"])
    interpreter.set_tensor(port["index"], x)
    interpreter.invoke()
    return x, interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def write(name: str, converter: Any, shape: tuple[int, ...], codes: Any = tf.int8) -> None:
    data = RANDOM.normal(loc=0.3, size=(2 * CALLS, *shape)).astype(np.float32)
    ops = tf.lite.OpsSet
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([x] for x in data[CALLS:])
    converter.target_spec.supported_ops = [
        ops.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
        if codes == tf.int16
        else ops.TFLITE_BUILTINS_INT8
    ]
    converter.inference_input_type = converter.inference_output_type = codes
    converter._experimental_disable_per_channel = codes == tf.uint8
    model = converter.convert()
    inputs, outputs = zip(*(run(model, x) for x in data[:CALLS]), strict=True)
    folder = Path(__file__).parent
    (folder / f"{name}.tflite").write_bytes(model)
    np.save(folder / f"{name}_x.npy", np.concatenate(inputs))
    np.save(folder / f"{name}_y.npy", np.concatenate(outputs))


def main() -> None:
    tf_keras.utils.set_random_seed(0)
    image = (1, 7, 5, 3)
    write("classifier", traced(classifier, image), image)
    write("classifier_uint8", traced(classifier, image), image, tf.uint8)
    write("residual_int16", traced(residual, image), image, tf.int16)
    write("decoder", traced(decoder, (1, 3, 4, 4)), (1, 3, 4, 4))
    write("attention", traced(attention, (1, 6, 8)), (1, 6, 8))
    write("lstm", lstm(), (1, 7, 5))


if __name__ == "__main__":
    main()
