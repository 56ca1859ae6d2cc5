"""Makes the op cases beside this file. Needs onnx and onnxruntime, which gives the golden outputs.

Each model reads x [batch,time,4], is run at sizes other than a loader's guesses, and returns the
elements of all its values whose names start with y, as one vector.
"""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper, parser
from onnx.reference import ReferenceEvaluator

NEWEST_IN_ONNXRUNTIME = 24

# In the nodes, w_2x3 is a random initializer of that shape, and {1, 2} is an int64 vector.
CASES: dict[str, tuple[int, str]] = {
    "ops_cells": (
        14,
        """
        t = Transpose<perm=[1,0,2]>(x)
        top = ReduceMax<axes=[1,2], keepdims=0>(x)
        scaled = Mul(top, two)
        raw = Cast<to=6>(scaled)
        lengths = Clip(raw, least, most)
        first = Slice(t, {0}, {2}, {0}) h = Slice(first, {0}, {3}, {2}) c = Neg(h)
        y0, y1, y2 = LSTM<hidden_size=3, direction="bidirectional", clip=0.9>(
            t, w_2x12x4, w_2x12x3, w_2x24, lengths, h, c, w_2x9)
        y3 = LSTM<hidden_size=3, input_forget=1, activations=["HardSigmoid","Softsign","Elu"],
            activation_alpha=[0.3,0.8], activation_beta=[0.4]>(t, w_1x12x4, w_1x12x3)
        y4, y5 = GRU<hidden_size=3, direction="bidirectional",
            activations=["Sigmoid","ScaledTanh","HardSigmoid","Affine"],
            activation_alpha=[0.9,0.25,1.0], activation_beta=[1.2,0.5,0.0]>(
            t, w_2x9x4, w_2x9x3, w_2x18, lengths, h)
        computed = Tanh(w_1x3x4)
        y6, y7 = RNN<hidden_size=3, direction="reverse", activations=["Relu"]>(
            t, computed, w_1x3x3, w_1x6)
        """,
    ),
    "ops_windows": (
        19,
        """
        c = Transpose<perm=[0,2,1]>(x)
        a = Conv<dilations=[2], pads=[4,0], group=2>(c, w_6x2x3, w_6)
        variance = Abs(w_6) n = BatchNormalization(a, w_6, w_6, w_6, variance)
        p = PRelu(n, w_6x1)
        y0 = Conv<group=6, strides=[2], auto_pad="SAME_LOWER">(p, w_12x1x2)
        y1 = ConvTranspose<group=2, strides=[3], pads=[1,0], output_padding=[2]>(c, w_4x3x2, w_6)
        y2 = MaxPool<kernel_shape=[2], strides=[2], ceil_mode=1>(c)
        image = Unsqueeze(x, {1})
        y3 = Conv<auto_pad="SAME_UPPER", strides=[2,1]>(image, w_2x1x2x3)
        y4 = ConvTranspose<auto_pad="SAME_UPPER", strides=[2,2]>(y3, w_2x3x3x4)
        y5 = AveragePool<kernel_shape=[3,2], pads=[1,0,1,1], count_include_pad=1>(image)
        y6 = GlobalAveragePool(c)
        y7 = InstanceNormalization(c, w_4, w_4)
        y8 = Resize<mode="nearest", nearest_mode="floor",
            coordinate_transformation_mode="asymmetric">(c, , stretch)
        y9 = Resize<mode="linear">(c, , stretch)
        """,
    ),
    "ops_products": (
        17,
        """
        y0 = MatMul(x, w_4x3) y1 = MatMul(x, w_4)
        rows = Flatten<axis=2>(x)
        y2 = Gemm<alpha=0.5, beta=2.0>(rows, w_4x3, w_3) y3 = Gemm<transB=1>(rows, w_2x4, w_1x2)
        y4 = Gemm<transA=1>(rows, rows)
        groups = Reshape(x, {0,0,2,2})
        y5 = Einsum<equation="btgi,gih->btgh">(groups, w_2x2x3)
        y6 = Einsum<equation="btgi,gih->bth">(groups, w_2x2x5)
        y7 = Einsum<equation="...tf,...sf->...ts">(x, x)
        y8 = LayerNormalization(x, w_4, w_4) y9 = Softmax<axis=1>(x)
        y10 = ReduceLogSumExp<axes=[1], keepdims=0>(x) y11 = ReduceL2<axes=[-1]>(x)
        y12 = ArgMax<axis=1>(x) y13 = Selu(x) y14 = HardSigmoid<alpha=0.4>(x)
        codes = QuantizeLinear(x, half) y15 = DequantizeLinear(codes, half)
        """,
    ),
    "ops_indexing": (
        18,
        """
        steps = Shape<start=1, end=2>(x) before_last = Sub(steps, {1})
        y0 = Slice(x, {1}, before_last, {1}) y1 = Slice(x, {-1,0}, {-99,4}, {1,2}, {-2,3})
        y2 = Pad<mode="reflect">(x, {2,1}, , {1}) y3 = Pad(x, {0,1,0,0,0,-1}, two)
        y4, y5 = Split<axis=2>(x, {1,3}) y6, y7, y8 = Split<axis=1, num_outputs=3>(x)
        best = ArgMax<axis=1>(x) y9 = GatherElements<axis=1>(x, best)
        y10 = Gather<axis=1>(x, {-1,0}) y11 = Tile(y10, {1,2,1}) y12 = Trilu<upper=0>(x)
        axis = Squeeze({1}) y13 = CumSum<reverse=1>(x, axis)
        positive = Greater(x, half) y14 = Where(positive, x, w_4)
        """,
    ),
    "ops_control": (
        16,
        """
        steps = Shape<start=1, end=2>(x) start = ReduceMean<axes=[1], keepdims=0>(x)
        y0, y1 = Loop(steps, , start) <body = g(int64 i, bool c, float[] h) => (bool d, float[] n,
            float[] o) { d = Identity(c) row = Gather<axis=1>(x, i) sum = Add(row, h) n = Tanh(sum)
            o = MatMul(n, w_4x3) }>
        one = Squeeze({1}) rows = SplitToSequence<axis=1, keepdims=0>(x, one)
        count = SequenceLength(rows)
        begun = SequenceConstruct(start) going = Less(half, two)
        grown = Loop(count, going, begun) <body = g(int64 i, bool c, seq(float[]) s) => (bool d,
            seq(float[]) t) { d = Identity(c) row = SequenceAt(rows, i) e = Exp(row)
            t = SequenceInsert(s, e) }>
        y7 = ConcatFromSequence<axis=1>(grown) y8 = ConcatFromSequence<axis=2, new_axis=1>(grown)
        y2 = Loop(, going, half) <body = g(int64 i, bool c, float v) => (bool d, float n) {
            n = Add(v, v) total = ReduceSumSquare<keepdims=0>(x) d = Less(n, total) }>
        y3, y4 = Scan(start, x) <num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
            scan_output_axes=[1], body = g(float[] h, float[] row) => (float[] n, float[] o) {
            n = Max(h, row) o = Mul(n, row) }>
        is_one = Equal(steps, {1})
        y5 = If(is_one) <then_branch = a() => (float[] u) { u = Squeeze(x, {1}) },
            else_branch = b() => (float[] v) { v = ReduceMax<axes=[1], keepdims=0>(x) }>
        mean = ReduceMean<keepdims=0>(x) bright = Greater(mean, half)
        y6 = If(bright) <then_branch = a() => (float[] u) { u = Neg(start) },
            else_branch = b() => (float[] v) { v = Mul(y5, w_4) }>
        """,
    ),
    "ops_spelled": (
        24,
        """
        small = Tanh(x) inside = Mul(small, half) amount = Abs(x) large = Add(amount, two)
        y0 = Atan(x) y1 = Asin(inside) y2 = Acos(inside) y3 = Sinh(x) y4 = Cosh(x)
        y5 = Asinh(x) y6 = Acosh(large) y7 = Atanh(inside) y8 = Shrink<bias=0.25>(x)
        y9, y10 = TopK<axis=1, largest=0>(x, {2})
        y11 = ScatterElements<axis=1>(small, y10, y9)
        repeated = Min(y10, {1}) y12 = ScatterElements<axis=1, reduction="add">(x, repeated, y9)
        y13 = Pad<mode="wrap">(x, {0,2,5,0,1,0})
        y14 = Hardmax<axis=1>(x) y15 = CenterCropPad<axes=[1,2]>(x, {4,7})
        y16 = MeanVarianceNormalization<axes=[1,2]>(x)
        wide = Concat<axis=2>(x, inside)
        y17 = Attention<q_num_heads=4, kv_num_heads=2, is_causal=1, softcap=1.5>(wide, x, small)
        frames = Transpose<perm=[0,2,1]>(y15)
        y18 = Col2Im<strides=[2], pads=[1,1]>(frames, {11}, {7})
        block = Slice(x, {0}, {2}, {1}) image = Unsqueeze(block, {1})
        y19 = SpaceToDepth<blocksize=2>(image)
        y20 = AffineGrid(w_1x2x3, {1,1,3,2})
        scaled = Mul(large, large) bytes = Cast<to=2>(scaled) y21 = Mul(bytes, bytes)
        """,
    ),
    "ops_recent": (
        29,
        """
        amount = Abs(x) fading = Neg(amount) rate = Sigmoid(x) rates = Slice(rate, {0}, {2}, {2})
        y0 = Log1p(amount) y1 = Expm1(x) y2 = LogCumSumExp<axis=1>(x)
        y3 = CumProd<reverse=1, exclusive=1>(rate, least)
        y4 = SwiGLU<alpha=1.5>(x, rate) y5 = GeGLU(x, rate)
        y6, y7 = LinearAttention<q_num_heads=2, kv_num_heads=2>(x, rate, amount, , fading, rates)
        c = Transpose<perm=[0,2,1]>(x)
        y8, y9 = CausalConvWithState<dilation=2, activation="silu">(c, w_4x1x3, w_4)
        y10 = Gemm(x, w_4x3, w_3)
        """,
    ),
    "ops_onnxruntime": (
        17,
        """
        c = Transpose<perm=[0,2,1]>(x) rows = Flatten<axis=2>(x)
        y0 = com.microsoft.FusedConv<activation="Clip", activation_params=[-0.5,0.75]>(
            c, w_3x4x2, w_3)
        y1 = com.microsoft.FusedConv<activation="LeakyRelu", activation_params=[0.3]>(
            c, w_4x4x1, w_4, c)
        y2 = com.microsoft.FusedGemm<activation="HardSigmoid", activation_alpha=0.4,
            activation_beta=0.25, transB=1>(rows, w_3x4, w_3)
        y3 = com.microsoft.FusedMatMul<transA=1, alpha=0.5>(x, x)
        y4 = com.microsoft.BiasGelu(x, w_4) y5 = com.microsoft.FastGelu(x, w_4)
        y6 = com.microsoft.QuickGelu(x)
        y7 = com.microsoft.SkipLayerNormalization<epsilon=0.01>(x, y6, w_4, w_4, w_4)
        wide = Tile(x, {1,1,8})
        y8 = com.microsoft.MatMulNBits<K=32, N=3, bits=4, block_size=16>(
            wide, nibbles, w_3x2, offsets)
        """,
    ),
}

CONSTANTS = {
    "half": np.array(0.5, np.float32),
    "two": np.array(2, np.float32),
    "least": np.array(2, np.int32),
    "most": np.array(5, np.int32),
    "stretch": np.array([1, 1, 2.5], np.float32),
    "nibbles": (np.arange(48) * 37 % 256).astype(np.uint8).reshape(3, 2, 8),
    "offsets": np.array([[0x87], [0x69], [0x7A]], np.uint8),
}


def build(opset: int, nodes: str, rng: np.random.Generator) -> onnx.ModelProto:
    constants = {
        name: value for name, value in CONSTANTS.items() if re.search(rf"\b{name}\b", nodes)
    }

    def add(value: np.ndarray) -> str:
        name = f"constant{len(constants)}"
        constants[name] = value
        return name

    def weights(match: re.Match[str]) -> str:
        return add(rng.uniform(-1, 1, [int(n) for n in match[1].split("x")]).astype(np.float32))

    results = dict.fromkeys(re.findall(r"\by\d+\b", nodes))
    for name in results:
        nodes += f"{name}_real = Cast<to=1>({name}) {name}_flat = Reshape({name}_real, {{-1}})\n"
    nodes += f"all = Concat<axis=0>({', '.join(f'{name}_flat' for name in results)})"
    nodes = re.sub(r"\{([-\d,]+)\}", lambda m: add(np.array(m[1].split(","), np.int64)), nodes)
    nodes = re.sub(r"\bw_([\dx]+)", weights, nodes)
    graph = parser.parse_graph(f"main(float[batch,time,4] x) => (float[size] all) {{{nodes}}}")
    graph.initializer.extend(numpy_helper.from_array(v, name) for name, v in constants.items())
    opsets = [helper.make_opsetid("", opset)]
    if "com.microsoft" in nodes:
        opsets.append(helper.make_opsetid("com.microsoft", 1))
    return helper.make_model(graph, ir_version=9, opset_imports=opsets)


def write(folder: Path, opset: int, nodes: str) -> None:
    rng = np.random.default_rng(1)
    data = build(opset, nodes, rng).SerializeToString()
    x = rng.normal(size=(3, 7, 4)).astype(np.float32)
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(data)
    np.save(folder / "input_0.npy", x)
    runtime = ReferenceEvaluator if opset > NEWEST_IN_ONNXRUNTIME else onnxruntime.InferenceSession
    np.save(folder / "output_0.npy", runtime(data).run(None, {"x": x})[0])
    info = {"producer": f"onnx {onnx.__version__} parser", "model": "model.onnx", "atol": 2e-5}
    (folder / "case.json").write_text(json.dumps(info, indent=2) + "\n")


if __name__ == "__main__":
    for case, (version, text) in CASES.items():
        write(Path(__file__).parent / case, version, text)
