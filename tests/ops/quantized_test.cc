#include <algorithm>
#include <cmath>

#include "loaders/npy/npy.h"
#include "passes/canonical/master_weights.h"
#include "rondo/runner.h"
#include "tests/kernels/each_target.h"
#include "tests/ops/op_case.h"
#include "tests/support/codes.h"

namespace rondo::testing {
namespace {

using enum OpCode;

TEST(Tables, HaveAll256EntriesOfTheFormula) {
  const struct {
    OpCode op;
    double (*function)(double);
    Attributes attributes;
  } cases[] = {
      {kTanh, [](double x) { return std::tanh(x); }},
      {kLogistic, [](double x) { return 1 / (1 + std::exp(-x)); }},
      {kRelu6, [](double x) { return std::min(std::max(x, 0.0), 6.0); }},
      {kLeakyRelu, [](double x) { return std::max(x, x / 4); }, LeakyReluAttributes{0.25F}},
      {kRsqrt, [](double x) { return x < 0 ? 0 : 1 / std::sqrt(x); }},
  };
  // Halving a scale makes ties, on both sides of code 0.
  const std::pair<float, int> inputs[] = {{1e-4F, 0},   {0.0078125F, 5}, {0.031F, -128},
                                          {0.11F, 127}, {0.5F, -3},      {40, 9}};
  const std::pair<float, int> outputs[] = {{0x1p-7F, 0}, {0x1p-8F, -128}, {0.013F, 17}, {1, -4}};
  for (const auto& test : cases) {
    for (const DType type : {kInt8, kUInt8}) {
      const int shift = type == kUInt8 ? 128 : 0;
      for (const auto& [in_scale, in_zero] : inputs) {
        const Tensor x = MakeCodes(type, {256}, Scale(in_scale, in_zero + shift),
                                   [&](int i) { return i - 128 + shift; });
        for (const auto& [scale, zero] : outputs) {
          std::vector<double> expected;
          for (int code = -128; code < 128; ++code) {
            const double y = test.function(double{in_scale} * (code - in_zero));
            expected.push_back(
                std::clamp(std::round(y / scale + (zero + shift)), shift - 128.0, shift + 127.0));
          }
          TestGraph g;
          const TensorId y = g.Op(test.op, {InputLike(g, x)}, test.attributes);
          const auto result =
              RunGraph(g.Finish({WithScale(g, y, Scale(scale, zero + shift))}), {x});
          ASSERT_OK(result);
          ASSERT_EQ(ValuesOf(result->at(0)), expected)
              << NameOf(test.op) << " from " << in_scale << " to " << scale;
        }
      }
    }
  }
}

// tests/data/quantized/make.py wrote the files.
TEST(QuantizedFiles, GiveTheReferenceKernelsCodes) {
  for (const char* name :
       {"attention", "classifier", "classifier_uint8", "decoder", "lstm", "residual_int16"}) {
    SCOPED_TRACE(name);
    const std::string stem = std::string("tests/data/quantized/") + name;
    const Bytes file = ReadSourceFile(stem + ".tflite");
    const Array x = *ReadNpy(ReadSourceFile(stem + "_x.npy"));
    const Array y = *ReadNpy(ReadSourceFile(stem + "_y.npy"));
    const Result<Model> fused = Model::Load(file.view());
    ASSERT_OK(fused);
    const auto saved = fused->Save();
    ASSERT_OK(saved);
    for (const Result<Model>& model :
         {fused, Model::Load(file.view(), {.fuse = false}), Model::LoadFused(*saved)}) {
      ASSERT_OK(model);
      Result<Runner> runner = Runner::Prepare(*model, {.batch_size = 3});
      ASSERT_OK(runner);
      std::vector<std::byte> found(y.data.size());
      ASSERT_OK(runner->Run(ConstBuffer(x.type, x.data.data(), x.size()),
                            Buffer(y.type, found.data(), y.size())));
      EXPECT_THAT(found, ::testing::ElementsAreArray(y.data.view()));
    }
  }
}

// Compares one node with the float32 op on its dequantised operands. Input 0 is the graph's.
void ExpectCloseToReal(OpCode op, const std::vector<Tensor>& operands, const Attributes& attributes,
                       const std::shared_ptr<const Quantization>& output, double codes = 1) {
  SCOPED_TRACE(std::string(NameOf(op)) + " of " + Describe(operands[0]));
  TestGraph integer;
  TestGraph real;
  std::vector<TensorId> integer_inputs;
  std::vector<TensorId> real_inputs;
  for (const Tensor& operand : operands) {
    const bool absent = !operand.is_constant();
    integer_inputs.push_back(absent                   ? kNone
                             : integer_inputs.empty() ? InputLike(integer, operand)
                                                      : integer.Constant(operand));
    real_inputs.push_back(
        absent ? kNone : real.Constant(operand.quantization ? *Widened(operand) : operand));
  }
  const Graph graph =
      integer.Finish({WithScale(integer, integer.Op(op, integer_inputs, attributes), output)});
  const auto found = RunGraph(graph, {operands[0]});
  const auto wanted = RunGraph(real.Finish({real.Op(op, real_inputs, attributes)}));
  ASSERT_OK(found);
  ASSERT_OK(wanted);
  ASSERT_EQ(found->at(0).shape, wanted->at(0).shape);
  std::vector<double> expected = ValuesOf(wanted->at(0));
  if (output != nullptr) {
    const IntegerLimits limits = LimitsOf(operands[0].type);
    for (double& value : expected) {
      value = std::clamp(value / output->scales[0] + output->zero_points[0],
                         static_cast<double>(limits.lowest), static_cast<double>(limits.highest));
    }
  }
  EXPECT_THAT(ValuesOf(found->at(0)),
              ::testing::Pointwise(::testing::DoubleNear(output ? codes : 0), expected));
  ExpectBatchEqualsSingles(graph, {operands[0]});
}

class QuantizedOps : public ::testing::TestWithParam<DType> {
 protected:
  // Codes that span about [-range, range].
  static std::shared_ptr<const Quantization> Span(float range, int zero = 0) {
    if (GetParam() == kInt16) return Scale(range / 32768);
    return Scale(range / 128, zero + (GetParam() == kUInt8 ? 128 : 0));
  }
  Tensor Data(const Shape& shape, float range = 1, int zero = 7) {
    return RandomCodes(random_, GetParam(), shape, Span(range, zero));
  }
  // Per channel along `axis`, except for uint8.
  Tensor Weights(const Shape& shape, int axis) {
    if (GetParam() == kUInt8) return RandomCodes(random_, kUInt8, shape, Scale(0.002F, 120));
    Quantization channels{{}, std::vector<int>(shape[axis]), axis};
    for (int i = 0; i < shape[axis]; ++i) channels.scales.push_back(random_.Uniform(1e-3F, 3e-3F));
    return RandomCodes(random_, kInt8, shape, std::make_shared<const Quantization>(channels));
  }
  void ExpectLayer(OpCode op, const Shape& x, const Shape& w, int axis,
                   const Attributes& attributes) {
    const Tensor input = Data(x);
    const Tensor weights = Weights(w, axis);
    Quantization products{weights.quantization->scales};
    for (float& scale : products.scales) scale *= input.quantization->scales[0];
    products.zero_points.resize(products.scales.size());
    std::vector<Tensor> operands = {input, weights};
    if (op != kMatMul) {
      operands.push_back(RandomCodes(random_, GetParam() == kInt16 ? kInt64 : kInt32, {w[axis]},
                                     std::make_shared<const Quantization>(products)));
    }
    // A 16-bit layer's multiplier has only 15 bits.
    ExpectCloseToReal(op, operands, attributes, Span(2, -9), GetParam() == kInt16 ? 1.6 : 1);
  }

  Random random_{3};
};

TEST_P(QuantizedOps, LayersAreWithinACodeOfFloat) {
  const WindowAttributes same{.stride = {2, 1}, .dilation = {1, 2}, .padding = Padding::kSame};
  ExpectLayer(kDense, {2, 275}, {67, 275}, 0, {});
  ExpectLayer(kConv, {2, 5, 4, 6}, {6, 3, 2, 2}, 0, same);
  ExpectLayer(kTransposeConv, {2, 3, 2, 3}, {5, 3, 2, 3}, 0, same);
  ExpectLayer(kDepthwiseConv, {1, 3, 4, 23}, {1, 2, 3, 69}, 3, same);
  // Long enough for several pieces of rows, which end within a line.
  for (const Padding padding : {Padding::kSame, Padding::kValid}) {
    ExpectLayer(kConv, {2, 31, 1, 17}, {300, 3, 1, 17}, 0, WindowAttributes{.padding = padding});
    const WindowAttributes strided{.stride = {2, 3}, .padding = padding};
    ExpectLayer(kTransposeConv, {2, 3, 7, 4}, {290, 3, 4, 4}, 0, strided);
    ExpectLayer(kDepthwiseConv, {2, 5, 23, 201}, {1, 3, 3, 201}, 3, strided);
  }
  ExpectLayer(kConv, {1, 5, 3, 6}, {10, 1, 1, 3}, 0, {});
  ExpectLayer(kMatMul, {2, 1, 3, 19}, {3, 19, 5}, 2, {});
  ExpectLayer(kMatMul, {2, 19, 3}, {5, 19}, 0, MatMulAttributes{true, true});
}

TEST_P(QuantizedOps, OthersAreWithinACodeOfFloat) {
  for (const OpCode op : {kAdd, kSub, kMul, kMaximum, kMinimum, kPrelu})
    ExpectCloseToReal(op, {Data({2, 1, 67}), Data({3, 1}, 0.6F, -30)}, {}, Span(1.2F, 4));
  ExpectCloseToReal(kSquaredDifference, {Data({70}), Data({70}, 0.6F)}, {}, Span(2, -100),
                    GetParam() == kInt16 ? 4 : 1);
  for (const OpCode op : {kEqual, kNotEqual, kLess, kLessEqual, kGreater, kGreaterEqual})
    ExpectCloseToReal(op, {Data({40, 1}), Data({30}, 2, -5)}, {}, nullptr);
  for (const OpCode op : {kMean, kSum, kReduceMax}) {
    ExpectCloseToReal(op, {Data({3, 2, 67}), MakeConstant<int>({2}, {0, -1})}, {}, Span(9, -3));
    ExpectCloseToReal(op, {Data({2, 3, 5, 67}), MakeConstant<int>({2}, {0, 2})}, {}, Span(9, -3));
    ExpectCloseToReal(op, {Data({1, 67}), MakeConstant<int>({1}, {0})}, {}, Span(2, -3));
  }
  const WindowAttributes window{.stride = {2, 1}, .size = {3, 2}, .padding = Padding::kSame};
  for (const OpCode op : {kAveragePool, kMaxPool})
    ExpectCloseToReal(op, {Data({2, 4, 3, 65})}, window, Span(1, 7));
  for (const OpCode op : {kSoftmax, kLogSoftmax, kL2Normalize, kTanh})
    ExpectCloseToReal(op, {Data({3, 9}, 4)}, {}, Span(0.5F, -128));
  ExpectCloseToReal(kArgMax, {Data({3, 9})}, ArgAttributes{1}, nullptr);
  ExpectCloseToReal(kConcat, {Data({2, 66}), Data({2, 3}, 3, -40)}, AxisAttributes{-1}, Span(2));
}

INSTANTIATE_TEST_SUITE_P(, QuantizedOps, ::testing::Values(kInt8, kUInt8, kInt16));

TEST(QuantizedLstm, FollowsTheFloatOneInEveryForm) {
  Random random(5);
  const auto operands = [&](float cell_scale) {
    std::vector<Tensor> inputs(RecurrentInput::kCount);
    inputs[RecurrentInput::kX] = RandomCodes(random, kInt8, {3, 2, 4}, Scale(0.01F, 9));
    inputs[RecurrentInput::kInputWeights] = RandomCodes(random, kInt8, {68, 4}, Scale(0.005F));
    inputs[RecurrentInput::kRecurrentWeights] = RandomCodes(random, kInt8, {68, 17}, Scale(0.002F));
    inputs[RecurrentInput::kInputBias] = RandomCodes(random, kInt32, {68}, Scale(5e-5F));
    inputs[RecurrentInput::kInitialState] = RandomCodes(random, kInt8, {1, 17}, Scale(0.008F, -2));
    inputs[RecurrentInput::kInitialCell] =
        MakeCodes(kInt16, {1, 17}, Scale(cell_scale), [](int i) { return 300 * (i - 8); });
    inputs[RecurrentInput::kPeepholes] = RandomCodes(random, kInt16, {51}, Scale(2e-5F));
    return inputs;
  };
  for (const RecurrentAttributes& attributes :
       {RecurrentAttributes{.cell_clip = 0.5F},
        RecurrentAttributes{.batch_first = true, .reverse = true},
        RecurrentAttributes{.coupling = GateCoupling::kInputFromForget}}) {
    // The second scale is no power of two, so that node computes in float.
    for (const float cell_scale : {0x1p-12F, 3e-4F})
      ExpectCloseToReal(kLstm, operands(cell_scale), attributes, Scale(0.008F, -2), 1.5);
  }
}

// An integer GRU with a mask. As uint8, the same weights go to
// the kernel that computes in 64 bits.
Graph IntegerGru(const Tensor& x, int units, DType weight_type, const RecurrentAttributes& cell) {
  Random random(7);
  TestGraph g;
  const int zero = weight_type == kUInt8 ? 128 : 0;
  const auto weights = [&](int depth) {
    Quantization rows{{}, std::vector<int>(3 * units, zero)};
    for (int i = 0; i < 3 * units; ++i) rows.scales.push_back(random.Uniform(1e-7F, 8e-3F));
    return g.Constant(
        MakeCodes(weight_type, {3 * units, depth}, std::make_shared<const Quantization>(rows),
                  [&](int /*index*/) { return static_cast<int>(random.Below(256)) - 128 + zero; }));
  };
  const auto bias = [&] {
    return g.Constant(RandomCodes(random, kInt32, {3 * units}, Scale(4e-4F)));
  };
  std::vector<TensorId> inputs = {InputLike(g, x), weights(x.shape[2]), weights(units), bias(),
                                  bias()};
  inputs.resize(RecurrentInput::kCount, kNone);
  inputs[RecurrentInput::kInitialState] =
      g.Constant(RandomCodes(random, kInt16, {1, units}, Scale(0x1p-15F)));
  inputs[RecurrentInput::kMask] = g.Constant(MakeCodes(kBool, {x.shape[0], x.shape[1]}, nullptr,
                                                       [](int i) { return i % 4 != 0 ? 1 : 0; }));
  const std::vector<TensorId> outputs = g.Ops(kGru, inputs, 2, cell);
  for (const TensorId id : outputs) WithScale(g, id, Scale(0x1p-15F));
  return g.Finish(outputs);
}

TEST(QuantizedGru, GivesTheSameCodesIn32And64Bits) {
  Random random(6);
  const RecurrentAttributes cells[] = {
      {.reverse = true, .masked_output = MaskedOutput::kPrevious},
      {.batch_first = true, .reset_after = false, .update_admits = true}};
  ForEachTarget([&] {
    for (const RecurrentAttributes& cell : cells) {
      for (const int units : {5, 67}) {
        const Shape shape = cell.batch_first ? Shape{2, 27, 3} : Shape{27, 2, 9};
        const Tensor x = units == 5 ? RandomCodes(random, kInt8, shape, Scale(0.02F, -9))
                                    : RandomCodes(random, kInt16, shape, Scale(1e-4F));
        ExpectSameOutputs(IntegerGru(x, units, kInt8, cell), IntegerGru(x, units, kUInt8, cell),
                          {x}, 0);
      }
    }
  });
}

// That is how a stream repeats an output of the call before.
TEST(QuantizedGru, CanShowItsStateAtAMaskedFirstStep) {
  Random random(8);
  const Tensor x = RandomCodes(random, kInt16, {1, 1, 3}, Scale(1e-4F));
  const auto outputs =
      RunGraph(IntegerGru(x, 5, kInt8, {.masked_output = MaskedOutput::kState}), {x});
  ASSERT_OK(outputs);
  EXPECT_EQ(ValuesOf(outputs->at(0)), ValuesOf(outputs->at(1)));
  EXPECT_NE(ValuesOf(outputs->at(0)), std::vector<double>(5));
}

TEST(QuantizedNodes, AreRefusedForBadScales) {
  const auto run = [](std::shared_ptr<const Quantization> in,
                      std::shared_ptr<const Quantization> out, DType other = kInt8) {
    TestGraph g;
    const TensorId a = WithScale(g, g.Input({2}, kInt8), std::move(in));
    const TensorId b = WithScale(g, g.Input({2}, other), Scale(1));
    return RunGraph(g.Finish({WithScale(g, g.Op(kAdd, {a, b}), std::move(out))}));
  };
  EXPECT_OK(run(Scale(1e30F), Scale(1e-30F)));
  EXPECT_ERROR(run(Scale(1), nullptr), "output 0: has no scale");
  EXPECT_ERROR(run(Scale(0), Scale(1)), "input 0: has a scale that is not a positive");
  EXPECT_ERROR(run(Scale(1), Scale(1, 200)), "zero point 200, which is no int8");
  EXPECT_ERROR(run(Scale(1), Scale(1), kFloat32), "input 1 is float32, expected int8");
  EXPECT_ERROR(run(std::make_shared<const Quantization>(Quantization{{1, 2}, {0, 0}}), Scale(1)),
               "has 2 scales, expected one");
}

}  // namespace
}  // namespace rondo::testing
