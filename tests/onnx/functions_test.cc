// Local functions, opsets and domains.

#include "tests/onnx/models.h"

namespace rondo::testing {
namespace {

onnx::NodeProto CallOf(std::string name, std::vector<std::string> inputs,
                       std::vector<std::string> outputs,
                       std::vector<onnx::Attribute> attributes = {}) {
  return {std::move(name), std::move(inputs), std::move(outputs), std::move(attributes), "local"};
}

onnx::Attribute ReferenceTo(std::string name, std::string reference) {
  return {.name = std::move(name),
          .type = onnx::AttributeType::kFloat,
          .reference = std::move(reference)};
}

void ExpectOnTwoNumbers(const onnx::ModelProto& model, const std::vector<double>& expected) {
  const Result<Graph> graph = Read(model);
  ASSERT_OK(graph);
  const Result<std::vector<Tensor>> outputs = RunGraph(*graph, {Vector<float>({-8, 3})});
  ASSERT_OK(outputs);
  ExpectValues(outputs->front(), {2}, expected);
}

TEST(OnnxFunctions, TakeAttributesFromTheCallThenTheFunctionThenTheOp) {
  const auto calling = [](std::vector<onnx::Attribute> given,
                          std::vector<onnx::Attribute> defaults) {
    onnx::ModelProto model =
        ModelOf({Declared("x", {2})}, {CallOf("Outer", {"x"}, {"y"}, std::move(given))});
    model.functions = {{"local",
                        "Outer",
                        {"y"},
                        {"x"},
                        {CallOf("Leak", {"y"}, {"x"}, {ReferenceTo("slope", "gain")})}},
                       {"local",
                        "Leak",
                        {"a"},
                        {"b"},
                        {{"LeakyRelu", {"a"}, {"b"}, {ReferenceTo("alpha", "slope")}}},
                        std::move(defaults)}};
    return model;
  };
  const onnx::Attribute quarter = onnx::FloatAttribute("slope", 0.25);
  ExpectOnTwoNumbers(calling({onnx::FloatAttribute("gain", 0.5)}, {quarter}), {-4, 3});
  ExpectOnTwoNumbers(calling({}, {quarter}), {-2, 3});
  ExpectOnTwoNumbers(calling({}, {}), {-0.08, 3});
}

TEST(OnnxFunctions, KeepTheirNamesApartAndMayLackOperands) {
  const onnx::GraphProto arm = {.outputs = {{"u"}}, .nodes = {{"Neg", {"t"}, {"u"}}}};
  onnx::ModelProto model = ModelOf({Declared("x", {2})}, {CallOf("F", {"x"}, {"t", "same"}),
                                                          CallOf("F", {"t"}, {"u", ""}),
                                                          {"Sub", {"u", "same"}, {"y"}}});
  model.functions = {
      {"local",
       "F",
       {"a", "low"},
       {"b", "a"},
       {{"Clip", {"a", "low"}, {"c"}},
        {"Add", {"c", "c"}, {"t"}},
        {"Constant", {}, {"one"}, {onnx::IntAttribute("value_int", 1)}},
        {"Cast", {"one"}, {"yes"}, {onnx::IntAttribute("to", 9)}},
        {"If",
         {"yes"},
         {"b"},
         {onnx::GraphAttribute("then_branch", arm), onnx::GraphAttribute("else_branch", arm)}}}}};
  ExpectOnTwoNumbers(model, {-24, 9});
}

TEST(OnnxFunctions, HaveAnOpsetOfTheirOwn) {
  onnx::ModelProto model = ModelOf({Declared("x", {2})}, {CallOf("F", {"x"}, {"y"})});
  model.opset = 0;
  model.functions = {{"local", "F", {"a"}, {"b"}, {{"Relu", {"a"}, {"b"}}}, {}, "", 13}};
  ExpectOnTwoNumbers(model, {0, 3});
}

TEST(OnnxFunctions, ThatNeverEndOrMultiplyAreRefused) {
  onnx::ModelProto model = ModelOf({Declared("x", {2})}, {CallOf("0", {"x"}, {"y"})});
  model.functions = {{"local", "0", {"a"}, {"b"}, {CallOf("0", {"a"}, {"b"})}}};
  EXPECT_ERROR(Read(model), "the function '0' calls itself");

  model.functions.clear();
  const onnx::Attribute ballast = onnx::StringAttribute("ballast", std::string(1 << 18, ' '));
  for (int level = 0; level < 40; ++level) {
    const std::string next = std::to_string(level + 1);
    model.functions.push_back({"local",
                               std::to_string(level),
                               {"a"},
                               {"b"},
                               {CallOf(next, {"a"}, {"t"}), CallOf(next, {"t"}, {"b"})}});
  }
  model.functions.push_back({"local", "40", {"a"}, {"b"}, {{"Relu", {"a"}, {"b"}}}, {ballast}});
  EXPECT_ERROR(Read(model), "its functions expand to more than");
}

TEST(OnnxOpsets, ALaterOneIsReadForEstablishedOps) {
  const auto at = [](std::int64_t opset, const char* op_type) {
    onnx::ModelProto model = ModelOf({Declared("x", {2})}, {{op_type, {"x"}, {"y"}}});
    model.opset = opset;
    return Read(model);
  };
  EXPECT_OK(at(29, "Expm1"));
  EXPECT_OK(at(30, "Tanh"));
  EXPECT_ERROR(at(30, "Expm1"), "opset 30 may have redefined Expm1");
  EXPECT_ERROR(at(1000, "Tanh"), "opset 1000 is not supported");
  EXPECT_ERROR(at(6, "Tanh"), "opset 6 is not supported");
}

TEST(OnnxOpsets, ADomainThatWeLackIsCalledThat) {
  onnx::ModelProto model =
      ModelOf({Declared("x", {2})}, {{"Binarizer", {"x"}, {"y"}, {}, "ai.onnx.ml"}});
  model.opset = 0;
  EXPECT_ERROR(Read(model), "ai.onnx.ml.Binarizer; Rondo has no ops of the domain ai.onnx.ml");
}

}  // namespace
}  // namespace rondo::testing
