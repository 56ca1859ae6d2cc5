#include "sdk/host/convert/compare.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/error.h"
#include "engine/trials.h"
#include "ops/attributes.h"
#include "ops/registry.h"
#include "sdk/host/random_inputs.h"
#include "sdk/model_access.h"

namespace rondo {
namespace {

constexpr int kComparedCalls = 4;
constexpr std::size_t kMostShapes = 8;

bool IsRounding(const Node& node) {
  return node.op == OpCode::kFakeQuant || node.op == OpCode::kDynamicFakeQuant;
}

bool HasRoundingNodes(const Model& model) {
  const std::vector<Block>& blocks = ModelAccess::GraphOf(model).blocks;
  return std::any_of(blocks.begin(), blocks.end(), [](const Block& block) {
    return std::any_of(block.nodes.begin(), block.nodes.end(), IsRounding);
  });
}

// Where an activation is rounded, the least difference can give another code. So hybrid layers take
// their inputs as they are, and with `drop_nodes` the ops that only round do nothing.
Model WithExactInputs(const Model& model, bool drop_nodes) {
  const auto rounds = [](const Tensor& tensor) {
    return tensor.quantization && tensor.quantization->input_rounding != InputRounding::kExact;
  };
  Graph graph = ModelAccess::GraphOf(model);
  if (!drop_nodes && std::none_of(graph.tensors.begin(), graph.tensors.end(), rounds)) return model;
  for (Block& block : graph.blocks) {
    for (Node& node : block.nodes) {
      if (drop_nodes && IsRounding(node))
        node = {OpCode::kCast, node.inputs, node.outputs, TypeAttributes{DType::kFloat32}};
    }
  }
  for (Tensor& tensor : graph.tensors) {
    if (!rounds(tensor)) continue;
    auto exact = std::make_shared<Quantization>(*tensor.quantization);
    exact->input_rounding = InputRounding::kExact;
    tensor.quantization = std::move(exact);
  }
  return ModelAccess::Wrap(std::move(graph), ModelAccess::PassOf(model));
}

// The outputs of each call in turn.
Result<std::vector<Array>> RunSeries(Runner& runner, const Signature& signature, int integer_limit,
                                     std::optional<int> setting) {
  runner.ResetState();
  Random random(0);
  std::vector<Array> all;
  std::vector<Array> outputs;
  for (int call = 0; call < kComparedCalls; ++call) {
    std::vector<Array> inputs = RandomArrays(runner.inputs(), 1, integer_limit, random);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const int source = signature.inputs[i].state_partner;
      if (source >= 0 && call > 0 && outputs[source].size() == inputs[i].size())
        inputs[i].data = outputs[source].data;
    }
    if (setting) ApplySetting(runner.inputs(), *setting, inputs);
    RONDO_ASSIGN(outputs, RunCalls(runner, BuffersOf(inputs), 1));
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

Result<double> DifferenceOf(const std::vector<Array>& expected, const std::vector<Array>& found) {
  if (found.size() != expected.size())
    return InvalidFile("the models have different numbers of outputs");
  double largest = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const Array& a = expected[i];
    const Array& b = found[i];
    if (a.type != b.type || a.shape != b.shape) {
      return InvalidFile("an output is %s%s, but was %s%s", NameOf(b.type),
                         DimsToString(b.shape).c_str(), NameOf(a.type),
                         DimsToString(a.shape).c_str());
    }
    largest = std::max(largest, DifferenceOf(a, b));
  }
  return largest;
}

std::size_t ElementsIn(const std::vector<Shape>& shapes) {
  std::size_t count = 0;
  for (const Shape& shape : shapes) count = SaturatingAdd(count, shape.size());
  return count;
}

}  // namespace

bool HasDynamicAxes(const Model& model) {
  return std::any_of(model.inputs().begin(), model.inputs().end(),
                     [](const TensorInfo& input) { return input.dynamic_axes != 0; });
}

std::vector<Shape> ExampleShapes(const Model& model) {
  std::vector<Shape> shapes;
  for (const TensorInfo& input : model.inputs()) shapes.push_back(input.shape);
  return shapes;
}

std::vector<std::vector<Shape>> ShapesToCompare(const Model& model) {
  const std::vector<Shape> example = ExampleShapes(model);
  std::vector<std::vector<Shape>> chosen = {example};
  if (!HasDynamicAxes(model)) return chosen;
  const std::size_t most_elements = std::max<std::size_t>(16 * ElementsIn(example), 4096);
  const auto choose = [&](const auto& size_of) {
    std::vector<Shape> shapes = example;
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      for (int axis = 0; axis < shapes[i].rank(); ++axis) {
        if ((model.inputs()[i].dynamic_axes >> axis & 1) != 0) shapes[i][axis] = size_of(i, axis);
      }
    }
    if (chosen.size() < kMostShapes && ElementsIn(shapes) <= most_elements &&
        std::count(chosen.begin(), chosen.end(), shapes) == 0) {
      chosen.push_back(std::move(shapes));
    }
  };

  // These two owe nothing to what the graph seems to admit.
  choose([&](std::size_t i, int axis) { return example[i][axis] + 1; });
  choose([](std::size_t, int) { return 1; });
  const Result<Trials> trials = RunTrials(ModelAccess::GraphOf(model), Float32Ops());
  if (!trials.ok()) return chosen;
  // The trials have found which axes go together, and their sizes are multiples of the example's.
  choose([&](std::size_t i, int axis) {
    const int from = example[i][axis];
    const int to = trials->distinct[i][axis];
    return to > from ? from + 2 + (to - from) / 4 : to;
  });
  for (const Trials::Admitted& trial : trials->admitted)
    choose([&](std::size_t i, int axis) { return trial.inputs[i][axis]; });
  return chosen;
}

Result<double> LargestDifference(const Model& reference, const Model& other,
                                 const std::vector<Shape>& shapes, bool stream) {
  const RunnerOptions options = {.input_shapes = shapes};
  const auto prepare = stream ? Runner::PrepareStream : Runner::Prepare;
  double largest = std::nan("");
  const bool drop_nodes = HasRoundingNodes(reference) && HasRoundingNodes(other);
  Result<Runner> ours = prepare(WithExactInputs(reference, drop_nodes), options);
  if (!ours.ok()) return largest;
  Result<Runner> theirs = prepare(WithExactInputs(other, drop_nodes), options);
  const int integer_limit = FindIntegerLimit(reference, options);
  RONDO_ASSIGN(const Signature signature, reference.signature());
  for (const std::optional<int> setting : SettingsOf(reference)) {
    // A model may reject made-up inputs, by dividing by an integer zero for one.
    const Result<std::vector<Array>> expected = RunSeries(*ours, signature, integer_limit, setting);
    if (!expected.ok()) continue;
    RONDO_TRY(theirs.status());
    RONDO_ASSIGN(const std::vector<Array> found,
                 RunSeries(*theirs, signature, integer_limit, setting));
    RONDO_ASSIGN(const double difference, DifferenceOf(*expected, found));
    largest = std::fmax(largest, difference);
  }
  return largest;
}

}  // namespace rondo
