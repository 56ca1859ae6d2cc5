#include "cli/compare.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "cli/arrays.h"
#include "sdk/model_access.h"

namespace rondo::cli {
namespace {

constexpr int kComparedCalls = 4;

// For each input, the output that is its next value, or -1. The first input is the data.
std::vector<int> FindFeedback(const Model& model) {
  std::vector<int> sources(model.inputs().size(), -1);
  for (std::size_t input = 1; input < sources.size(); ++input) {
    const TensorInfo& wanted = model.inputs()[input];
    for (int output = 0; output < std::ssize(model.outputs()) && sources[input] < 0; ++output) {
      const TensorInfo& found = model.outputs()[output];
      const bool real = found.type == DType::kFloat32 || found.scale != 0;
      if (real && found.type == wanted.type && found.shape == wanted.shape &&
          std::count(sources.begin(), sources.end(), output) == 0)
        sources[input] = output;
    }
  }
  return sources;
}

// In a hybrid layer, the least difference can round an input to another code.
Model WithExactInputs(const Model& model) {
  Graph graph = ModelAccess::GraphOf(model);
  for (Tensor& tensor : graph.tensors) {
    if (tensor.quantization == nullptr) continue;
    auto exact = std::make_shared<Quantization>(*tensor.quantization);
    exact->input_rounding = InputRounding::kExact;
    tensor.quantization = std::move(exact);
  }
  return ModelAccess::Wrap(std::move(graph), ModelAccess::PassOf(model));
}

// The outputs of each call in turn.
Result<std::vector<Array>> RunSeries(const Model& model, const Model& reference, bool stream) {
  RunnerOptions options;
  for (const TensorInfo& input : reference.inputs()) options.input_shapes.push_back(input.shape);
  RONDO_ASSIGN(Runner runner,
               stream ? Runner::PrepareStream(model, options) : Runner::Prepare(model, options));
  const std::vector<int> sources = FindFeedback(reference);
  const int integer_limit = FindIntegerLimit(reference);
  Random random(0);
  std::vector<Array> all;
  std::vector<Array> outputs;
  for (int call = 0; call < kComparedCalls; ++call) {
    std::vector<Array> inputs = RandomArrays(reference.inputs(), 1, integer_limit, random);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (sources[i] >= 0 && sources[i] < std::ssize(outputs)) inputs[i] = outputs[sources[i]];
    }
    RONDO_ASSIGN(outputs, RunCalls(runner, inputs, 1));
    all.insert(all.end(), outputs.begin(), outputs.end());
  }
  return all;
}

double DifferenceOf(const Array& expected, const Array& found) {
  double scale = 1;
  double largest = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (std::isfinite(expected[i])) scale = std::max(scale, std::abs(expected[i]));
    if (expected[i] == found[i] || (std::isnan(expected[i]) && std::isnan(found[i]))) continue;
    const double difference = std::abs(expected[i] - found[i]);
    largest = std::isnan(difference) ? INFINITY : std::max(largest, difference);
  }
  return largest / scale;
}

}  // namespace

Result<double> LargestDifference(const Model& reference, const Model& other, bool stream) {
  const Result<std::vector<Array>> expected =
      RunSeries(WithExactInputs(reference), reference, stream);
  // A model may reject made-up inputs, by dividing by an integer zero for one. So must its copy.
  const Result<std::vector<Array>> found = RunSeries(WithExactInputs(other), reference, stream);
  if (!expected.ok() && found.status().code() == expected.status().code()) return std::nan("");
  RONDO_TRY(expected.status());
  RONDO_TRY(found.status());
  if (found->size() != expected->size())
    return InvalidFile("the models have different numbers of outputs");
  double largest = 0;
  for (std::size_t i = 0; i < expected->size(); ++i) {
    const Array& a = (*expected)[i];
    const Array& b = (*found)[i];
    if (a.type != b.type || a.shape != b.shape) {
      return InvalidFile("an output is %s%s, but was %s%s", NameOf(b.type),
                         DimsToString(b.shape).c_str(), NameOf(a.type),
                         DimsToString(a.shape).c_str());
    }
    largest = std::max(largest, DifferenceOf(a, b));
  }
  return largest;
}

}  // namespace rondo::cli
