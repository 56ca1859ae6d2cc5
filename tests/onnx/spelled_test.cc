// The ops that are spelled in others, where the plain formula would go wrong.

#include <cmath>

#include "tests/onnx/models.h"

namespace rondo::testing {
namespace {

TEST(OnnxSpelled, FunctionsKeepTheirRelativePrecisionAndTheirLimits) {
  const std::pair<const char*, double (*)(double)> functions[] = {
      {"Log1p", std::log1p}, {"Expm1", std::expm1}, {"Atan", std::atan}, {"Asin", std::asin},
      {"Acos", std::acos},   {"Sinh", std::sinh},   {"Cosh", std::cosh}, {"Asinh", std::asinh},
      {"Acosh", std::acosh}, {"Atanh", std::atanh}};
  std::vector<float> x = {0, NAN};
  for (const float size :
       {1e-20F, 3e-8F, 1e-4F, 0.3F, 0.9999F, 1.0F, 1.0001F, 30.0F, 1e30F, 3e38F, INFINITY})
    x.insert(x.end(), {size, -size});
  for (const auto& [op_type, function] : functions) {
    const Result<Graph> graph = Load(ModelOf({Declared("x", {-1})}, {{op_type, {"x"}, {"y"}}}));
    ASSERT_OK(graph);
    const Result<std::vector<Tensor>> y = RunGraph(*graph, {Vector(x)});
    ASSERT_OK(y);
    for (std::size_t i = 0; i < x.size(); ++i) {
      const auto expected = static_cast<float>(function(x[i]));
      const float error = std::isfinite(expected) ? 2e-6F * std::abs(expected) : 0;
      EXPECT_THAT(y->front().values<float>()[i], ::testing::NanSensitiveFloatNear(expected, error))
          << op_type << " of " << x[i];
    }
    const bool above_one = op_type == std::string_view("Acosh");
    ExpectSoundGradients(*graph,
                         {above_one ? Vector<float>({1.25, 4}) : Vector<float>({-0.75, 0, 0.25})});
  }
}

TEST(OnnxSpelled, AMagnitudeHasAGradientInSilence) {
  for (const NodeProto& root : {NodeProto{"Sqrt", {"p"}, {"y"}}, {"Pow", {"p", "half"}, {"y"}}}) {
    const Result<Graph> graph =
        Load(ModelOf({Declared("x", {3})},
                     {{"Constant", {}, {"half"}, {onnx::FloatAttribute("value_float", 0.5F)}},
                      {"Mul", {"x", "x"}, {"p"}},
                      root}));
    ASSERT_OK(graph);
    ExpectSoundGradients(*graph, {Vector<float>({-0.75, 0, 0.25})});
  }
}

TEST(OnnxSpelled, LogCumSumExpKeepsEarlySumsBesideLargeTerms) {
  const Result<Graph> graph = Load(ModelOf({Declared("x", {4})}, {{"LogCumSumExp", {"x"}, {"y"}}}));
  ASSERT_OK(graph);
  const Result<std::vector<Tensor>> y = RunGraph(*graph, {Vector<float>({-500, -500, 500, 0})});
  ASSERT_OK(y);
  ExpectValues(y->front(), {4}, {-500, -500 + std::log(2), 500, 500});
}

}  // namespace
}  // namespace rondo::testing
