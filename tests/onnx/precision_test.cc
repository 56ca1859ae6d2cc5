// The expected values are onnxruntime's.

#include <cmath>

#include "loaders/onnx/tensor_data.h"
#include "loaders/onnx/writer.h"
#include "tests/onnx/models.h"

namespace rondo::testing {
namespace {

onnx::NodeProto CastNode(const std::string& from, const std::string& to, DType type) {
  return {"Cast", {from}, {to}, {onnx::IntAttribute("to", onnx::EncodeType(type))}};
}

template <class T>
onnx::TensorProto Number(const std::string& name, T value) {
  return onnx::EncodeTensor(name, MakeConstant<T>({}, {value}));
}

Result<Tensor> OutputOf(const onnx::ModelProto& model, const std::vector<Tensor>& inputs) {
  RONDO_ASSIGN(const Graph graph, Read(model));
  RONDO_ASSIGN(const std::vector<Tensor> outputs, RunGraph(graph, inputs));
  return outputs[0];
}

void ExpectElements(const Result<Tensor>& output, const std::vector<double>& expected) {
  ASSERT_OK(output);
  ASSERT_EQ(output->shape.size(), expected.size());
  ExpectValues(*output, output->shape, expected);
}

// The nodes make the float64 "r" from "d", which is x as float64, and from the constants a and b.
Result<Tensor> InDouble(const Tensor& x, std::vector<onnx::NodeProto> nodes, double a,
                        double b = 0) {
  nodes.push_back(CastNode("x", "d", DType::kFloat64));
  nodes.push_back(CastNode("r", "y", DType::kFloat32));
  return OutputOf(
      ModelOf({Declared("x", {x.shape[0]}, x.type)}, nodes, {Number("a", a), Number("b", b)}), {x});
}

TEST(OnnxPrecision, IntegersStayExactInFloat64) {
  const Tensor seconds = Vector<std::int64_t>({1700000001, 1700000065});
  ExpectElements(InDouble(seconds, {{"Sub", {"d", "a"}, {"r"}}}, 1.7e9), {1, 65});
  ExpectElements(InDouble(seconds, {{"ReduceMin", {"d"}, {"m"}}, {"Sub", {"d", "m"}, {"r"}}}, 0),
                 {0, 64});
  ExpectElements(InDouble(Vector<std::int64_t>({1700000001250}),
                          {{"Div", {"d", "a"}, {"q"}}, {"Sub", {"q", "b"}, {"r"}}}, 1000, 1.7e9),
                 {1.25});
  const Tensor lengths = Vector<int>({-3, 4, 5});
  ExpectElements(InDouble(lengths, {{"Div", {"d", "a"}, {"q"}}, {"Ceil", {"q"}, {"r"}}}, 2),
                 {-1, 2, 3});
  ExpectElements(InDouble(lengths, {{"Mul", {"d", "a"}, {"q"}}, {"Floor", {"q"}, {"r"}}}, 0.5),
                 {-2, 2, 2});
}

TEST(OnnxPrecision, Float64ConstantsKeepTheirDigits) {
  const Tensor x = Vector<float>({1});
  ExpectElements(
      InDouble(x,
               {{"Identity", {"a"}, {"m"}}, {"Sub", {"m", "b"}, {"q"}}, {"Add", {"d", "q"}, {"r"}}},
               1700000001.25, 1.7e9),
      {2.25});
  ExpectElements(InDouble(Vector<float>({1.7e9F}), {{"Sub", {"d", "a"}, {"r"}}}, 1700000000.5),
                 {-0.5});
  ExpectElements(
      InDouble(x, {{"Sub", {"a", "a"}, {"z"}}, {"Range", {"z", "a", "b"}, {"r"}}}, 0.3, 0.1),
      {0, 0.1, 0.2});
  ExpectElements(InDouble(x, {{"Mul", {"d", "a"}, {"q"}}, {"Tanh", {"q"}, {"r"}}}, 0.1),
                 {std::tanh(0.1)});
}

TEST(OnnxPrecision, Float32DataOfAnySizeKeepsItsDigits) {
  const Tensor large = Vector<float>({1e7F, 1e7F + 1, 1e7F + 3});
  const onnx::NodeProto scaled = {"Mul", {"d", "a"}, {"q"}};
  ExpectElements(InDouble(large, {{"ReduceMean", {"d"}, {"m"}}, {"Sub", {"d", "m"}, {"r"}}}, 0),
                 {-4.0 / 3, -1.0 / 3, 5.0 / 3});
  ExpectElements(
      InDouble(large, {scaled, {"ReduceMin", {"q"}, {"m"}}, {"Sub", {"q", "m"}, {"r"}}}, 0.3),
      {0, 0.3, 0.9});
  ExpectElements(InDouble(large,
                          {{"Div", {"d", "a"}, {"q"}},
                           {"Identity", {"q"}, {"k"}},
                           {"Floor", {"k"}, {"m"}},
                           {"Sub", {"k", "m"}, {"r"}}},
                          7),
                 {3.0 / 7, 4.0 / 7, 6.0 / 7});
  ExpectElements(InDouble(large, {scaled, {"Sin", {"q"}, {"r"}}}, 0.1),
                 {std::sin(1e6), std::sin(1e6 + 0.1), std::sin(1e6 + 0.3)});
  ExpectElements(InDouble(large, {{"Sqrt", {"d"}, {"q"}}, {"Sub", {"q", "a"}, {"r"}}}, 3162),
                 {0.27766017, 0.27781828, 0.27813451});
  ExpectElements(InDouble(Vector<float>({1e8F, 1, -1e8F}), {{"ReduceSum", {"d"}, {"r"}}}, 0), {1});
  ExpectElements(
      InDouble(Vector<float>({1e-9F}),
               {{"Add", {"d", "a"}, {"q"}}, {"Log", {"q"}, {"k"}}, {"Div", {"k", "d"}, {"r"}}}, 1),
      {1});
  // An infinity has no rounding error to take back.
  ExpectElements(
      InDouble(Vector<float>({-INFINITY, 0}),
               {{"Add", {"d", "a"}, {"q"}}, {"Mul", {"q", "a"}, {"k"}}, {"Tanh", {"k"}, {"r"}}},
               0.1),
      {-1, std::tanh(0.01)});
}

TEST(OnnxPrecision, WhatFloat32WouldRuinIsRefused) {
  const Tensor x = Vector<float>({1, 2});
  const Tensor seconds = Vector<std::int64_t>({1700000001});
  for (const Result<Tensor>& output :
       {InDouble(x, {{"Add", {"d", "a"}, {"q"}}, {"Sub", {"q", "a"}, {"r"}}}, 1e9),
        InDouble(
            x,
            {{"Mul", {"d", "d"}, {"s"}}, {"ReduceMean", {"s"}, {"m"}}, {"Sub", {"s", "m"}, {"r"}}},
            0),
        InDouble(x, {{"Add", {"d", "a"}, {"q"}}, {"Log", {"q"}, {"r"}}}, 1e-300),
        InDouble(x, {{"Mul", {"d", "a"}, {"q"}}, {"Log", {"q"}, {"r"}}}, 1e300),
        InDouble(x, {{"ReduceL2", {"d"}, {"q"}}, {"Sub", {"q", "a"}, {"r"}}}, 6371000),
        InDouble(x, {{"Exp", {"d"}, {"q"}}, {"ReduceSum", {"q"}, {"s"}}, {"Log", {"s"}, {"r"}}}, 0),
        InDouble(seconds, {{"Sub", {"d", "a"}, {"r"}}}, 1700000000.5),
        InDouble(seconds, {{"Sin", {"d"}, {"r"}}}, 0)}) {
    EXPECT_ERROR(output, "needs float64");
    EXPECT_EQ(output.status().code(), StatusCode::kUnsupported);
  }
}

TEST(OnnxPrecision, ACastToANarrowFloatAndBackRounds) {
  const auto through = [](DType type) {
    return OutputOf(ModelOf({Declared("x", {2})}, {CastNode("x", "h", type),
                                                   {"Identity", {"h"}, {"k"}},
                                                   CastNode("k", "y", DType::kFloat32)}),
                    {Vector<float>({1000.3F, 2049})});
  };
  ExpectElements(through(DType::kFloat16), {1000.5, 2048});
  ExpectElements(through(DType::kBFloat16), {1000, 2048});
}

TEST(OnnxPrecision, RangeCountsAsIfInFloat64) {
  const auto range = [](float start, float limit, float delta) {
    return OutputOf(ModelOf({Declared("x", {1})}, {{"Range", {"a", "b", "c"}, {"y"}}},
                            {Number("a", start), Number("b", limit), Number("c", delta)}),
                    {});
  };
  ExpectElements(range(0, 0.3F, 0.1F), {0, 0.1, 0.2, 0.3});
  ExpectElements(range(1, 0, -0.5F), {1, 0.5});
  ExpectElements(range(0, -1, 0.5F), {});
}

TEST(OnnxEdges, AResizeThatKeepsEverySizeCopies) {
  for (const std::int64_t width : {4, -1}) {
    const auto model =
        ModelOf({Declared("x", {1, width})},
                {{"Resize", {"x", "", "s"}, {"y"}, {onnx::StringAttribute("mode", "linear")}}},
                {onnx::EncodeTensor("s", Vector<float>({1, 1.2F}))});
    ExpectElements(OutputOf(model, {MakeConstant<float>({1, 4}, {0, 1, 2, 3})}), {0, 1, 2, 3});
    if (width > 0) continue;
    ExpectElements(OutputOf(model, {MakeConstant<float>({1, 5}, {0, 12, 24, 36, 48})}),
                   {0, 9, 19, 29, 39, 48});
  }
}

TEST(OnnxEdges, ADynamicAxisMayHaveToHoldWholeFrames) {
  for (const int frame : {160, 441}) {
    const auto model = ModelOf({Declared("x", {1, -1})}, {{"Reshape", {"x", "s"}, {"y"}}},
                               {onnx::EncodeTensor("s", Vector<std::int64_t>({-1, frame}))});
    const Result<Tensor> y =
        OutputOf(model, {MakeConstant({1, 2 * frame}, std::vector<float>(2 * frame))});
    ASSERT_OK(y);
    EXPECT_EQ(y->shape, Shape({2, frame}));
  }
}

TEST(OnnxEdges, SequenceLengthsAreChecked) {
  const auto model = ModelOf({Declared("x", {2, 2, 1}), Declared("l", {2}, DType::kInt32)},
                             {{"RNN", {"x", "w", "w", "", "l", "h"}, {"", "y"}}},
                             {onnx::EncodeTensor("w", MakeConstant<float>({1, 1, 1}, {0.5F})),
                              onnx::EncodeTensor("h", MakeConstant<float>({1, 2, 1}, {1, 1}))});
  const Tensor x = MakeConstant<float>({2, 2, 1}, {1, 1, 1, 1});
  ExpectElements(OutputOf(model, {x, Vector<int>({0, 1})}), {0, std::tanh(1.0)});
  EXPECT_ERROR(OutputOf(model, {x, Vector<int>({1, 3})}), "a length of 3, expected 0 to 2");
  EXPECT_ERROR(OutputOf(model, {x, Vector<int>({-1, 2})}), "a length of -1");
}

TEST(OnnxEdges, SamePaddingNeverLengthensATransposedConvolution) {
  const auto model = ModelOf(
      {Declared("x", {1, 1, 2})},
      {{"ConvTranspose",
        {"x", "w"},
        {"y"},
        {onnx::StringAttribute("auto_pad", "SAME_UPPER"), onnx::IntsAttribute("strides", {3})}}},
      {onnx::EncodeTensor("w", MakeConstant<float>({1, 1, 2}, {1, 2}))});
  ExpectElements(OutputOf(model, {MakeConstant<float>({1, 1, 2}, {1, 3})}), {1, 2, 0, 3, 6});
}

TEST(OnnxEdges, APoolThatMayDropAWindowIsSavedAtOpset22) {
  for (const std::int64_t pad : {0, 1}) {
    const Result<Graph> graph = Load(ModelOf(
        {Declared("x", {1, 1, 5})},
        {{"MaxPool",
          {"x"},
          {"y"},
          {onnx::IntAttribute("ceil_mode", 1), onnx::IntsAttribute("kernel_shape", {2}),
           onnx::IntsAttribute("strides", {2}), onnx::IntsAttribute("pads", {pad, pad})}}}));
    ASSERT_OK(graph);
    Result<std::vector<std::byte>> file = WriteOnnx(*graph);
    ASSERT_OK(file);
    EXPECT_EQ(onnx::Parse(Bytes::Own(*std::move(file))).opset, pad == 0 ? 17 : 22);
  }
}

}  // namespace
}  // namespace rondo::testing
