// Models whose meaning changes with their sizes, their branches or what is fed.

#include <numeric>

#include "loaders/onnx/tensor_data.h"
#include "rondo/runner.h"
#include "sdk/host/model_files.h"
#include "sdk/model_access.h"
#include "tests/onnx/models.h"

namespace rondo::testing {
namespace {

using Nodes = std::vector<onnx::NodeProto>;

onnx::TensorProto LongsNamed(const char* name, const onnx::Int64s& values) {
  return onnx::EncodeTensor(name, Vector(values));
}

onnx::Attribute Arm(const char* name, const Nodes& nodes) {
  return onnx::GraphAttribute(name, {name, {}, {{nodes.back().outputs[0]}}, {}, nodes});
}

// 1, 2, 3 ...
Tensor Counting(const Shape& shape) {
  std::vector<float> values(shape.size());
  std::iota(values.begin(), values.end(), 1);
  return MakeConstant(shape, values);
}

Result<Model> Decoded(const onnx::ModelProto& proto, const LoadOptions& options = {}) {
  return DecodeModel(Bytes::Own(onnx::Serialize(proto)), "", options);
}

// The model, and what is read back from each format.
std::vector<Model> WithSavedForms(const Model& model) {
  std::vector<Model> models = {model};
  for (const FileFormat format : {FileFormat::kOnnx, FileFormat::kCircle})
    models.push_back(*DecodeModel(Bytes::Own(*EncodeModel(model, format)), "", {}));
  return models;
}

Result<Tensor> OutputOf(const Model& model, const std::vector<Tensor>& inputs) {
  RunnerOptions options;
  std::vector<ConstBuffer> buffers;
  for (const Tensor& input : inputs) {
    options.input_shapes.push_back(input.shape);
    buffers.emplace_back(input.type, input.data.data(), input.shape.size());
  }
  RONDO_ASSIGN(Runner runner, Runner::Prepare(model, options));
  std::vector<float> values(runner.outputs()[0].shape.size());
  const Buffer output = values;
  RONDO_TRY(runner.Run(buffers, {&output, 1}));
  return MakeConstant(runner.outputs()[0].shape, values);
}

void ExpectGives(const Model& model, const std::vector<Tensor>& inputs, const Shape& shape,
                 const std::vector<double>& expected) {
  const Result<Tensor> output = OutputOf(model, inputs);
  ASSERT_OK(output);
  ExpectValues(*output, shape, expected);
}

// At the guessed size and at all its multiples, the first slice has 4 entries.
TEST(DynamicSizes, ASizeThatSaturatesIsNotFolded) {
  const Result<Model> model = Decoded(ModelOf({Declared("x", {1, -1})},
                                              {{"Slice", {"x", "zero", "four", "one"}, {"head"}},
                                               {"Slice", {"head", "last", "four", "one"}, {"y"}}},
                                              {LongsNamed("zero", {0}), LongsNamed("one", {1}),
                                               LongsNamed("four", {4}), LongsNamed("last", {-1})}));
  ASSERT_OK(model);
  for (const Model& form : WithSavedForms(*model)) {
    ExpectGives(form, {Counting({1, 9})}, {1, 1}, {4});
    ExpectGives(form, {Counting({1, 2})}, {1, 1}, {2});
  }
}

// A pool of 16 makes one frame of up to 31 steps, and no multiple of a guess fits the table.
TEST(DynamicSizes, NorIsOneOfANarrowRange) {
  const Result<Model> model = Decoded(
      ModelOf({Declared("x", {1, 1, -1})},
              {{"MaxPool",
                {"x"},
                {"frames"},
                {onnx::IntsAttribute("kernel_shape", {16}), onnx::IntsAttribute("strides", {16})}},
               {"Add", {"frames", "table"}, {"placed"}},
               {"Slice", {"frames", "last", "end", "two"}, {"latest"}},
               {"Add", {"placed", "latest"}, {"y"}}},
              {onnx::EncodeTensor("table", Vector<float>({100, 200})), LongsNamed("last", {-1}),
               LongsNamed("end", {99}), LongsNamed("two", {2})}));
  ASSERT_OK(model);
  for (const Model& form : WithSavedForms(*model)) {
    ExpectGives(form, {Counting({1, 1, 20})}, {1, 1, 2}, {132, 232});
    ExpectGives(form, {Counting({1, 1, 40})}, {1, 1, 2}, {148, 264});
  }
}

TEST(DynamicSizes, AGuessThatAdmitsNoOtherSizeIsFixed) {
  const Result<Model> model =
      Decoded(ModelOf({Declared("x", {-1, -1})}, {{"MatMul", {"x", "w"}, {"y"}}},
                      {RandomInitializer("w", {64, 2})}));
  ASSERT_OK(model);
  EXPECT_EQ(model->inputs()[0].shape, Shape({1, 64}));
  EXPECT_EQ(model->inputs()[0].dynamic_axes, 0b01);
}

// The last axis is axis 0 at a batch of 1, and axis 1 otherwise.
TEST(DynamicSizes, RanksMayFollowTheBatch) {
  const Result<Model> model = Decoded(ModelOf(
      {Declared("x", {-1, 2})}, {{"Squeeze", {"x"}, {"s"}},
                                 {"Concat", {"s", "s"}, {"y"}, {onnx::IntAttribute("axis", -1)}}}));
  ASSERT_OK(model);
  ExpectGives(*model, {Counting({1, 2})}, {4}, {1, 2, 1, 2});
  ExpectGives(*model, {Counting({2, 2})}, {2, 4}, {1, 2, 1, 2, 3, 4, 3, 4});
  const Model without_its_file = ModelAccess::Wrap(ModelAccess::GraphOf(*model), nullptr);
  EXPECT_ERROR(OutputOf(without_its_file, {Counting({2, 2})}), "has another rank at these sizes");
  const std::vector<Model> forms = WithSavedForms(*model);
  for (const int saved : {1, 2}) EXPECT_EQ(forms[saved].inputs()[0].dynamic_axes, 0);
}

// One arm takes 8 steps or more, and the other 2.
TEST(DynamicSizes, AnArmNeedsToFitOnlyWhenItIsTaken) {
  const auto pool = [](const char* arm, int size) {
    const std::string pooled = std::string(arm) + "_pooled";
    return Arm(arm, {{"MaxPool", {"x"}, {pooled}, {onnx::IntsAttribute("kernel_shape", {size})}},
                     {"ReduceMin", {pooled}, {std::string(arm) + "_least"}}});
  };
  const onnx::ModelProto proto =
      ModelOf({Declared("x", {1, 1, -1}), Declared("wide", {}, DType::kBool)},
              {{"If", {"wide"}, {"y"}, {pool("then_branch", 8), pool("else_branch", 2)}}});
  const auto wide = [](bool value) {
    return MakeConstant(DType::kBool, {}, Bytes::Own({static_cast<std::byte>(value)}));
  };
  for (const LoadOptions& options : {LoadOptions{}, LoadOptions{.input_shapes = {{1, 1, 4}, {}}}}) {
    const Result<Model> model = Decoded(proto, options);
    ASSERT_OK(model);
    for (const Model& form : WithSavedForms(*model)) {
      ExpectGives(form, {Counting({1, 1, 9}), wide(true)}, {1, 1, 1}, {8});
      ExpectGives(form, {Counting({1, 1, 4}), wide(false)}, {1, 1, 1}, {2});
      EXPECT_ERROR(OutputOf(form, {Counting({1, 1, 4}), wide(true)}), "a window of 8 does not fit");
    }
  }
}

// The expected value is onnxruntime's.
TEST(OnnxLoop, WithoutAConditionStopsWhenItsBodySaysSo) {
  const onnx::GraphProto body = {
      "body",
      {Declared("trip", {}, DType::kInt64), Declared("going", {}, DType::kBool), Declared("h", {})},
      {{"on"}, {"next"}},
      {},
      {{"Add", {"h", "h"}, {"next"}}, {"Less", {"next", "bound"}, {"on"}}}};
  const Result<Model> model =
      Decoded(ModelOf({Declared("x", {})},
                      {{"Loop", {"trips", "", "x"}, {"y"}, {onnx::GraphAttribute("body", body)}}},
                      {onnx::EncodeTensor("trips", MakeConstant<std::int64_t>({}, {5})),
                       onnx::EncodeTensor("bound", MakeConstant<float>({}, {7}))}));
  ASSERT_OK(model);
  for (const Model& form : WithSavedForms(*model)) {
    ExpectGives(form, {MakeConstant<float>({}, {1})}, {}, {8});
    ExpectGives(form, {MakeConstant<float>({}, {-1})}, {}, {-32});
  }
}

// y = relu(x + 2 h), with h = 0 unless it is fed.
onnx::ModelProto CellWithDefault(std::vector<onnx::ValueInfo> listed) {
  listed.insert(listed.begin() + 1, Declared("x", {1, 1, 1}));
  return ModelOf(listed,
                 {{"RNN",
                   {"x", "W", "R", "", "", "h"},
                   {"", "y"},
                   {onnx::StringsAttribute("activations", {"Relu"})}}},
                 {onnx::EncodeTensor("W", MakeConstant<float>({1, 1, 1}, {1})),
                  onnx::EncodeTensor("R", MakeConstant<float>({1, 1, 1}, {2})),
                  onnx::EncodeTensor("h", MakeConstant<float>({1, 1, 1}, {0}))});
}

TEST(OptionalInputs, HaveTheirDefaultOrAreFedAlsoInSavedFiles) {
  const Shape one = {1, 1, 1};
  const onnx::ValueInfo h = Declared("h", {1, 1, 1});
  for (const onnx::ModelProto& proto :
       {CellWithDefault({h}),
        CellWithDefault({Declared("W", {1, 1, 1}), Declared("R", {1, 1, 1}), h})}) {
    const Result<Model> model = Decoded(proto);
    ASSERT_OK(model);
    for (const Model& form : WithSavedForms(*model)) {
      EXPECT_EQ(form.parameters().size(), 2U);
      ASSERT_EQ(form.optional_inputs().size(), 1U);
      EXPECT_EQ(form.optional_inputs()[0].name, "h");
      ExpectGives(form, {Counting(one)}, one, {1});
      ExpectGives(*form.WithOptionalInputs(1), {Counting(one), Counting(one)}, one, {3});
      EXPECT_ERROR(form.WithOptionalInputs(2), "the model has 1");
    }
  }
}

TEST(OptionalInputs, StartAStream) {
  Result<Runner> stream =
      Runner::PrepareStream(*Decoded(CellWithDefault({Declared("h", {1, 1, 1})})));
  ASSERT_OK(stream);
  std::vector<float> y(3);
  ASSERT_OK(stream->Run(std::vector<float>{1, 1, 1}, y));
  EXPECT_THAT(y, ::testing::ElementsAre(1, 3, 7));
}

TEST(OptionalInputs, AreConstantsIfTheySettleAShapeOrTheFileIsOld) {
  const Result<Model> model =
      Decoded(ModelOf({Declared("x", {2}), Declared("shape", {2}, DType::kInt64)},
                      {{"Reshape", {"x", "shape"}, {"y"}}}, {LongsNamed("shape", {2, 1})}));
  ASSERT_OK(model);
  EXPECT_TRUE(model->optional_inputs().empty());
  ExpectGives(*model, {Counting({2})}, {2, 1}, {1, 2});
  onnx::ModelProto old = CellWithDefault({Declared("h", {1, 1, 1})});
  old.ir_version = 3;
  EXPECT_TRUE(Decoded(old)->optional_inputs().empty());
}

}  // namespace
}  // namespace rondo::testing
