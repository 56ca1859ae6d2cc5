#include "engine/analysis.h"

#include <algorithm>
#include <optional>

#include "engine/specialize.h"

namespace rondo {
namespace {

// Each tensor of the graph as it is at these input shapes.
Result<std::vector<Tensor>> TensorsAt(const Graph& graph, OpSet ops, std::vector<Shape> shapes) {
  Specializer specializer(graph, ops, {.input_shapes = std::move(shapes), .carry_variables = true});
  RONDO_TRY(specializer.Start());
  for (const Node& node : graph.main().nodes) RONDO_TRY(specializer.Visit(node));
  std::vector<Tensor> tensors = graph.tensors;
  for (TensorId id = 0; id < std::ssize(tensors); ++id) {
    const Tensor* found = specializer.Find(id);
    if (found == nullptr || tensors[id].is_constant()) continue;
    tensors[id].type = found->type;
    tensors[id].shape = found->shape;
    tensors[id].data = found->data;
    tensors[id].storage = found->is_constant() ? Storage::kFolded : Storage::kComputed;
    if (tensors[id].quantization == nullptr) tensors[id].quantization = found->quantization;
  }
  for (const TensorId id : graph.main().outputs) {
    if (specializer.Find(id) == nullptr)
      return InvalidFile("output '%s' is never written", graph.tensors[id].name.c_str());
  }
  return tensors;
}

// Files say little about which dynamic axes must be equal, and often mark axes as dynamic that
// the graph's own constants fix. These are the readings to try, from the freest on.
enum class Reading { kByName, kByPosition, kStepsFirst, kAllAlike, kLeadingOnly, kOthersOnly };

// Input shapes with another size on the dynamic axes, or none if that changes nothing.
std::vector<Shape> TrialShapes(const Graph& graph, Reading reading) {
  constexpr int kFactors[] = {3, 5, 7, 11, 13};
  std::vector<std::string> groups;
  std::vector<Shape> shapes;
  for (int i = 0; i < graph.input_count(); ++i) {
    const Tensor& input = graph.tensors[graph.main().inputs[i]];
    Shape& shape = shapes.emplace_back(input.shape);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const bool skipped = reading == (axis == 0 ? Reading::kOthersOnly : Reading::kLeadingOnly);
      if (!input.is_dynamic(axis) || skipped) continue;
      // Beside [steps,batch,features] with both dynamic, a state [batch,units] follows the second.
      const bool is_state = reading == Reading::kStepsFirst && i > 0 && input.dynamic_axes == 1 &&
                            graph.tensors[graph.main().inputs[0]].dynamic_axes == 0b11;
      if (is_state) {
        shape[0] = shapes[0][1];
        continue;
      }
      std::string group(1, static_cast<char>(reading == Reading::kAllAlike ? 0 : axis));
      if (reading == Reading::kByName && i < std::ssize(graph.file.inputs)) {
        const std::vector<std::string>& names = graph.file.inputs[i].dim_names;
        if (axis < std::ssize(names) && !names[axis].empty()) group = names[axis];
      }
      const std::size_t index = std::find(groups.begin(), groups.end(), group) - groups.begin();
      if (index == groups.size()) groups.push_back(group);
      // A multiple keeps whatever divides the example.
      const std::int64_t size =
          std::int64_t{std::max(shape[axis], 1)} * kFactors[index % std::size(kFactors)];
      shape[axis] = static_cast<int>(std::min(size, kMaxElements));
    }
  }
  if (groups.empty()) shapes.clear();
  return shapes;
}

std::optional<std::vector<Tensor>> TensorsAtTrial(const Graph& graph, OpSet ops) {
  for (const Reading reading : {Reading::kByName, Reading::kByPosition, Reading::kStepsFirst,
                                Reading::kAllAlike, Reading::kLeadingOnly, Reading::kOthersOnly}) {
    std::vector<Shape> shapes = TrialShapes(graph, reading);
    if (shapes.empty()) continue;
    Result<std::vector<Tensor>> tensors = TensorsAt(graph, ops, std::move(shapes));
    if (tensors.ok()) return *std::move(tensors);
  }
  return std::nullopt;
}

std::uint8_t AxesThatDiffer(const Shape& a, const Shape& b) {
  unsigned axes = 0;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.rank() != b.rank() || a[axis] != b[axis]) axes |= 1U << axis;
  }
  return static_cast<std::uint8_t>(axes);
}

}  // namespace

std::vector<int> CountReaders(const Graph& graph) {
  std::vector<int> readers(graph.tensors.size());
  for (const Block& block : graph.blocks) {
    for (const TensorId id : block.outputs) ++readers[id];
    for (const Node& node : block.nodes) {
      for (const TensorId id : node.inputs) {
        if (id != kNone) ++readers[id];
      }
    }
  }
  return readers;
}

Result<Facts> Analyze(const Graph& graph, OpSet ops) {
  RONDO_ASSIGN(std::vector<Tensor> example, TensorsAt(graph, ops, {}));
  std::optional<std::vector<Tensor>> trial = TensorsAtTrial(graph, ops);
  Facts facts{.varies = std::vector<bool>(example.size())};
  for (std::size_t id = 0; id < example.size(); ++id) {
    Tensor& tensor = trial ? (*trial)[id] : example[id];
    tensor.dynamic_axes = AxesThatDiffer(tensor.shape, example[id].shape);
    const auto data = tensor.data.view();
    const auto other = example[id].data.view();
    facts.varies[id] = tensor.dynamic_axes != 0 ||
                       (data.data() != other.data() &&
                        !std::equal(data.begin(), data.end(), other.begin(), other.end()));
  }
  facts.tensors = std::move(trial ? *trial : example);
  return facts;
}

Status InferShapes(Graph& graph, OpSet ops) {
  RONDO_ASSIGN(const std::vector<Tensor> example, TensorsAt(graph, ops, {}));
  const std::optional<std::vector<Tensor>> trial = TensorsAtTrial(graph, ops);
  std::vector<bool> stated(example.size());
  for (const TensorId id : graph.main().inputs) stated[id] = true;
  for (std::size_t id = 0; id < example.size(); ++id) {
    Tensor& tensor = graph.tensors[id];
    if (stated[id] || tensor.is_constant()) continue;
    tensor.type = example[id].type;
    tensor.shape = example[id].shape;
    tensor.quantization = example[id].quantization;
    tensor.dynamic_axes = trial ? AxesThatDiffer(tensor.shape, (*trial)[id].shape) : 0;
  }
  return {};
}

Status GuessUnsettledAxes(Graph& graph, OpSet ops) {
  const auto dynamic = [&](TensorId id) { return graph.tensors[id].dynamic_axes != 0; };
  if (std::none_of(graph.main().inputs.begin(), graph.main().inputs.end(), dynamic)) return {};
  Status status = TensorsAt(graph, ops, {}).status();
  if (status.ok()) return {};
  for (const int guess : kGuessedSizes) {
    std::vector<Shape> shapes;
    for (int i = 0; i < graph.input_count(); ++i) {
      const Tensor& input = graph.tensors[graph.main().inputs[i]];
      Shape& shape = shapes.emplace_back(input.shape);
      for (int axis = 0; axis < shape.rank(); ++axis) {
        // TFLite stores 1 for a dynamic length, which may be shorter than a filter.
        const bool placeholder = axis > 0 && input.is_dynamic(axis) && shape[axis] == 1;
        if (placeholder || ((graph.file.inputs[i].unsettled_axes >> axis) & 1) != 0)
          shape[axis] = guess;
      }
    }
    if (!TensorsAt(graph, ops, shapes).ok()) continue;
    for (int i = 0; i < graph.input_count(); ++i)
      graph.tensors[graph.main().inputs[i]].shape = shapes[i];
    return {};
  }
  return status;
}

}  // namespace rondo
