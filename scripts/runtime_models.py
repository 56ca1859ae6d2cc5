"""Small models for check_runtimes.py, each with a form that some runtime gets wrong or rejects."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema

Array = np.ndarray[Any, Any]


@dataclass(frozen=True)
class Sample:
    name: str
    file: bytes
    inputs: list[Array]
    suffix: str = ".tflite"
    in_micro: bool = True  # Whether TFLite Micro must run it, unless it has float16 weights.
    hybrid: bool = False  # Whether saving must keep its integer weights inside its layers.


class Builder:
    """Writes a TFLite file with LiteRT's own schema."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.graph = schema.SubGraphT(tensors=[], inputs=[], operators=[])
        self.model = schema.ModelT(
            version=3, operatorCodes=[], subgraphs=[self.graph], buffers=[schema.BufferT()]
        )
        self.inputs: list[Array] = []

    def tensor(
        self, shape: Sequence[int], dtype: str = "float32", scale: Any = None, zero: Any = 0
    ) -> int:
        tensor = schema.TensorT(name=f"t{len(self.graph.tensors)}", shape=list(shape))
        tensor.type = getattr(schema.TensorType, dtype.upper())
        if scale is not None:
            scales = np.atleast_1d(scale)
            zeros = np.broadcast_to(zero, scales.shape)
            tensor.quantization = schema.QuantizationParametersT(
                scale=scales.tolist(), zeroPoint=zeros.tolist()
            )
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def constant(self, values: Array, scale: Any = None, zero: Any = 0, axis: int = 0) -> int:
        index = self.tensor(values.shape, values.dtype.name, scale, zero)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT(data=np.frombuffer(values.tobytes(), np.uint8)))
        if axis:
            self.graph.tensors[index].quantization.quantizedDimension = axis
        return index

    def input(self, values: Array, scale: Any = None, zero: Any = 0) -> int:
        self.inputs.append(values)
        self.graph.inputs.append(self.tensor(values.shape, values.dtype.name, scale, zero))
        return int(self.graph.inputs[-1])

    def ints(self, *values: Any) -> int:
        return self.constant(np.array(values, np.int32))

    def floats(self, *shape: int) -> Array:
        return self.random.uniform(-1, 1, shape).astype(np.float32)

    def codes(self, *shape: int) -> Array:
        return self.random.integers(-127, 128, shape, np.int8)

    def scales(self, count: int) -> Array:
        return np.geomspace(0.001, 0.01, count)

    def weights(self, hybrid: int, *shape: int, axis: int = 0) -> int:
        """Float32 with channels of very different sizes, or int8 with `hybrid` scales."""
        if hybrid:
            return self.constant(self.codes(*shape), self.scales(hybrid), axis=axis)
        sizes = 100 * self.scales(shape[axis]).reshape(-1, *[1] * (len(shape) - axis - 1))
        return self.constant((self.floats(*shape) * sizes).astype(np.float32))

    def op(self, name: str, inputs: list[int], output: int, options: Any = None) -> int:
        number = getattr(schema.BuiltinOperator, name)
        code = schema.OperatorCodeT(builtinCode=number, deprecatedBuiltinCode=min(number, 127))
        operator = schema.OperatorT(
            opcodeIndex=len(self.model.operatorCodes), inputs=inputs, outputs=[output]
        )
        if options is not None:
            operator.builtinOptions = options
            kind = type(options).__name__.removesuffix("T")
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        self.graph.outputs = [output]
        return output

    def finish(self, name: str, in_micro: bool = True, hybrid: bool = False) -> Sample:
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        file = bytes(builder.Output())
        return Sample(name, file, self.inputs, in_micro=in_micro and not hybrid, hybrid=hybrid)


def dense(scales: int, asymmetric: bool) -> Sample:
    b = Builder()
    # One large feature makes the others lose much to a hybrid layer's rounding.
    x = b.input(b.floats(5, 8) * np.array([40] + [1] * 7, np.float32))
    options = schema.FullyConnectedOptionsT(
        fusedActivationFunction=1, asymmetricQuantizeInputs=asymmetric
    )
    operands = [x, b.weights(scales, 6, 8), b.constant(b.floats(6))]
    b.op("FULLY_CONNECTED", operands, b.tensor([5, 6]), options)
    return b.finish(f"dense_{scales}_scales_{asymmetric}", hybrid=scales > 0)


def convolution(kind: str, scales: int) -> Sample:
    b = Builder()
    x, bias = b.input(b.floats(2, 5, 4, 4)), b.constant(b.floats(4))
    y = b.tensor([2, 5, 4, 4])
    if kind == "DEPTHWISE_CONV_2D":
        options = schema.DepthwiseConv2DOptionsT(strideW=1, strideH=1, depthMultiplier=1)
        b.op(kind, [x, b.weights(scales, 1, 3, 2, 4, axis=3), bias], y, options)
    elif kind == "CONV_2D":
        options = schema.Conv2DOptionsT(strideW=1, strideH=1)
        b.op(kind, [x, b.weights(scales, 4, 3, 2, 4), bias], y, options)
    else:
        options = schema.TransposeConvOptionsT(strideW=1, strideH=1)
        b.op(kind, [b.ints(2, 5, 4, 4), b.weights(scales, 4, 3, 2, 4), x, bias], y, options)
    return b.finish(f"{kind.lower()}_{scales}_scales", hybrid=scales > 0)


def product(scales: int) -> Sample:
    b = Builder()
    operands = [b.input(b.floats(2, 3, 8)), b.weights(scales, 8, 6)]
    options = schema.BatchMatMulOptionsT(asymmetricQuantizeInputs=True)
    b.op("BATCH_MATMUL", operands, b.tensor([2, 3, 6]), options)
    return b.finish(f"batch_matmul_{scales}_scales", hybrid=scales > 0)


def lstm(scales: int, activation: str) -> Sample:
    b = Builder()
    x = b.input(b.floats(1, 3, 4))
    weights = [b.weights(scales, 5, columns) for columns in [4] * 4 + [5] * 4]
    biases = [b.constant(b.floats(5)) for _ in range(4)]
    states = [b.tensor([1, 5]), b.tensor([1, 5])]
    for state in states:
        b.graph.tensors[state].isVariable = True
    options = schema.UnidirectionalSequenceLSTMOptionsT(
        fusedActivationFunction=getattr(schema.ActivationFunctionType, activation),
        asymmetricQuantizeInputs=True,
    )
    operands = [x, *weights, -1, -1, -1, *biases, -1, -1, *states, -1, -1, -1, -1]
    b.op("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, b.tensor([1, 3, 5]), options)
    return b.finish(f"lstm_{scales}_scales_{activation}", activation == "TANH", scales > 0)


def embedding(scales: int, dtype: str) -> Sample:
    b = Builder()
    table = b.constant(b.codes(6, 4).view(dtype), b.scales(scales))
    b.op("EMBEDDING_LOOKUP", [b.input(np.array([5, 0, 3], np.int32)), table], b.tensor([3, 4]))
    return b.finish(f"embedding_{scales}_scales_{dtype}")


def channels(constant: bool, zero: Any) -> Sample:
    b = Builder()
    codes = (b.constant if constant else b.input)(b.codes(3, 4), b.scales(3), zero)
    wide = b.op("DEQUANTIZE", [codes], b.tensor([3, 4]))
    b.op("SUB", [wide, b.input(b.floats(3, 4))], b.tensor([3, 4]))
    return b.finish(f"channels_{constant}_{np.size(zero)}_zero_points")


def activation(kind: str) -> Sample:
    b = Builder()
    b.op(kind, [b.input(b.codes(1, 64), 0.0713, 3)], b.tensor([1, 64], "int8", 0.0291, -20))
    return b.finish(f"{kind.lower()}_with_its_own_scale")


def mixed_scales(kind: str) -> Sample:
    b = Builder()
    operands = [b.input(b.codes(2, 8), 0.0213, 3), b.input(b.codes(8), 0.0117, -5)]
    b.op(kind, operands, b.tensor([2, 8], "int8", 0.0371, 7))
    return b.finish(f"{kind.lower()}_of_mixed_scales")


def strided_slice(name: str, shape: list[int], entries: int, **masks: int) -> Sample:
    b = Builder()
    operands = [b.input(b.floats(3, 3, 3)), *(b.ints(*[v] * entries) for v in (2, -4, -1))]
    b.op("STRIDED_SLICE", operands, b.tensor(shape), schema.StridedSliceOptionsT(**masks))
    return b.finish(f"slice_with_{name}")


def space_to_batch() -> Sample:
    b = Builder()
    operands = [b.input(b.codes(1, 5, 1, 2), 0.1, -40), b.ints(2, 1), b.ints([2, 1], [0, 0])]
    b.op("SPACE_TO_BATCH_ND", operands, b.tensor([2, 4, 1, 2], "int8", 0.1, -40))
    return b.finish("space_to_batch_with_a_zero_point")


def wide_paddings() -> Sample:
    b = Builder()
    amounts = b.constant(np.array([[1, 0], [0, 2]], np.int64))
    b.op("PAD", [b.input(b.floats(2, 3)), amounts], b.tensor([3, 5]))
    return b.finish("int64_paddings")


def from_onnx(
    name: str, text: str, *inputs: Array, edit: Callable[[Any], None] | None = None
) -> Sample:
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 19]> g {text}')
    if edit:
        edit(model)
    return Sample(name, model.SerializeToString(), list(inputs), ".onnx", in_micro=False)


def onnx_samples() -> Iterator[Sample]:
    x = Builder().floats(4, 3)
    yield from_onnx(
        "negative_indices",
        "(float[4,3] x, int64[3] i) => (float[3,3] y) { y = Gather(x, i) }",
        x,
        np.array([-1, 2, -4]),
    )
    yield from_onnx(
        "last_of_a_dynamic_axis",
        "(float[n,3] x) => (float[3] y) <int64 i = {-1}> { y = Gather(x, i) }",
        x,
    )
    yield from_onnx(
        "negative_coordinates",
        "(float[n,3] x, int64[2,2] i) => (float[2] y) { y = GatherND(x, i) }",
        x,
        np.array([[-1, 0], [1, -2]]),
    )
    yield from_onnx(
        "computed_expansion",
        "(float[4,3] x, float[n,1,1] z) => (float[n,4,3] y) { s = Shape(z) y = Expand(x, s) }",
        x,
        np.zeros((2, 1, 1), np.float32),
    )
    yield from_onnx(
        "expansion_of_a_dynamic_axis",
        "(float[n,3] x) => (float[2,n,3] y) <int64[3] s = {2, 1, 1}> { y = Expand(x, s) }",
        x,
    )

    def add_weights(model: Any) -> None:
        values = Builder().floats(3, 5).ravel().tolist()
        weights = onnx.helper.make_tensor("w", onnx.TensorProto.BFLOAT16, [3, 5], values)
        model.graph.initializer.append(weights)

    yield from_onnx(
        "bfloat16_weights",
        "(float[4,3] x) => (float[4,5] y) { wide = Cast<to = 1>(w) y = MatMul(x, wide) }",
        x,
        edit=add_weights,
    )


def samples() -> Iterator[Sample]:
    yield dense(0, False)
    yield from (dense(scales, asymmetric) for scales in (1, 6) for asymmetric in (False, True))
    for kind in ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"):
        yield from (convolution(kind, scales) for scales in (0, 4))
    yield convolution("CONV_2D", 1)
    yield from (product(scales) for scales in (0, 1))
    yield from (lstm(0, "TANH"), lstm(1, "TANH"), lstm(0, "RELU"))
    yield from (embedding(1, "int8"), embedding(6, "int8"), embedding(1, "uint8"))
    yield from (channels(True, 5), channels(True, [1, -2, 3]), channels(False, [1, -2, 3]))
    yield from map(activation, ("RELU6", "TANH", "LOGISTIC", "RELU", "NEG", "SQUARE", "SIN"))
    yield from map(mixed_scales, ("MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"))
    yield strided_slice("an_ellipsis", [3, 3, 3], 2, ellipsisMask=1)
    yield strided_slice("too_few_entries", [3, 3, 3], 1)
    yield strided_slice("a_new_axis", [3, 1, 3], 3, newAxisMask=2, shrinkAxisMask=4)
    yield space_to_batch()
    yield wide_paddings()
    yield from onnx_samples()
