// The ops that PyTorch exports for cross_entropy and nll_loss.

#include <cmath>

#include "tests/onnx/models.h"

namespace rondo::testing {
namespace {

TEST(OnnxLosses, WeighTheLabelsThatAreNotIgnored) {
  // Two classes at three steps.
  const std::vector<Tensor> inputs = {MakeConstant<float>({1, 2, 3}, {0, 1, 2, 3, 1, -1}),
                                      MakeConstant<std::int64_t>({1, 3}, {1, -100, 0}),
                                      Vector<float>({2, 0.5})};
  const auto expect = [&](const char* op, const char* reduction, const Shape& shape,
                          const std::vector<double>& expected) {
    onnx::NodeProto node{op, {"x", "labels", "w"}, {"y"}};
    node.attributes = {onnx::IntAttribute("ignore_index", -100),
                       onnx::StringAttribute("reduction", reduction)};
    const Result<Graph> graph = Read(ModelOf(
        {Declared("x", {1, 2, 3}), Declared("labels", {1, 3}, DType::kInt64), Declared("w", {2})},
        {node}));
    ASSERT_OK(graph);
    const Result<std::vector<Tensor>> outputs = RunGraph(*graph, inputs);
    ASSERT_OK(outputs);
    ExpectValues(outputs->front(), shape, expected);
  };
  expect("NegativeLogLikelihoodLoss", "none", {1, 3}, {-1.5, 0, -4});
  expect("NegativeLogLikelihoodLoss", "sum", {}, {-5.5});
  expect("NegativeLogLikelihoodLoss", "mean", {}, {-5.5 / 2.5});
  expect("SoftmaxCrossEntropyLoss", "sum", {}, {2.5 * std::log1p(std::exp(-3))});
}

TEST(OnnxLosses, ALabelIsAClassOrIgnored) {
  for (const char* op : {"NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"}) {
    const auto run = [&](std::int64_t label, std::int64_t ignored) {
      onnx::NodeProto node{op, {"x", "labels"}, {"y"}};
      node.attributes = {onnx::IntAttribute("ignore_index", ignored)};
      const Result<Graph> graph =
          Read(ModelOf({Declared("x", {2, 2}), Declared("labels", {2}, DType::kInt64)}, {node}));
      if (!graph.ok()) return graph.status();
      const std::vector<Tensor> inputs = {MakeConstant<float>({2, 2}, {0, 1, 2, 3}),
                                          Vector<std::int64_t>({1, label})};
      return RunGraph(*graph, inputs).status();
    };
    EXPECT_OK(run(-1, -1));
    EXPECT_ERROR(run(-1, -100), "a negative label must be ignore_index");
    EXPECT_ERROR(run(2, -100), "index 2 is outside");
  }
}

}  // namespace
}  // namespace rondo::testing
