#include "passes/canonical/file_tensors.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "ops/emitter.h"
#include "passes/canonical/master_weights.h"

namespace rondo {
namespace {

// Calls visit(position in the tensor, slot) for each element that comes from the file, if `slots`
// has its file tensor. They go by name, which is the same in every reading of a file.
template <class Slots, class Visit>
void ForEachSlot(const Tensor& tensor, Slots& slots, Visit visit) {
  if (tensor.provenance == nullptr) return;
  for (const Provenance::Run& run : tensor.provenance->runs) {
    const auto found = run.tensor == nullptr ? slots.end() : slots.find(run.tensor->name);
    for (int i = 0; found != slots.end() && i < run.count; ++i)
      visit(run.start + i, found->second[run.first + i * run.stride]);
  }
}

// What is known of one element of the file.
struct ElementSlot {
  bool held = false;
  float value = 0;
  int weight = kNone;
};
using ElementSlots = std::map<std::string, std::vector<ElementSlot>>;

// A slot for each element of the file tensors that the views draw on.
ElementSlots SlotsFor(std::span<const Tensor> views) {
  ElementSlots slots;
  for (const Tensor& stored : FileTensorsIn(views)) slots[stored.name].resize(stored.shape.size());
  return slots;
}

// The same, filled from those constants that are not `skipped`.
Result<ElementSlots> FindElements(const Graph& graph, std::span<const Tensor> views,
                                  const std::set<TensorId>& skipped) {
  ElementSlots slots = SlotsFor(views);
  for (TensorId id = 0; id < std::ssize(graph.tensors); ++id) {
    const Tensor& constant = graph.tensors[id];
    bool holds = false;
    ForEachSlot(constant, slots, [&](int, ElementSlot&) { holds = true; });
    if (!holds || !constant.is_constant() || skipped.contains(id)) continue;
    RONDO_ASSIGN(const Tensor wide, Widened(constant));
    ForEachSlot(constant, slots, [&](int position, ElementSlot& slot) {
      slot = {true, wide.values<float>()[position]};
    });
  }
  return slots;
}

// holder = RESHAPE(GATHER(CONCATENATION(the parameters that it draws on, its frozen elements))).
// `starts` has the first weight of each parameter.
void EmitHolder(Emitter& emit, TensorId holder, std::span<const int> weights,
                std::span<const Parameter> parameters, const std::vector<int>& starts) {
  const Tensor before = emit.graph().tensors[holder];
  const auto parameter_of = [&](int weight) {
    return std::upper_bound(starts.begin(), starts.end(), weight) - starts.begin() - 1;
  };
  std::vector<TensorId> parts;
  std::vector<int> offsets(parameters.size(), kNone);  // In the join.
  int size = 0;
  for (const int weight : weights) {
    if (weight == kNone || offsets[parameter_of(weight)] != kNone) continue;
    const auto index = parameter_of(weight);
    offsets[index] = size;
    size += starts[index + 1] - starts[index];
    parts.push_back(emit.Reshape(parameters[index].tensor, {-1}));
  }
  std::vector<float> frozen;
  std::vector<int> positions;
  bool in_order = true;
  for (int i = 0; i < std::ssize(weights); ++i) {
    if (weights[i] == kNone) {
      positions.push_back(size++);
      frozen.push_back(before.values<float>()[i]);
    } else {
      const auto index = parameter_of(weights[i]);
      positions.push_back(offsets[index] + weights[i] - starts[index]);
    }
    in_order &= positions.back() == i;
  }
  if (!frozen.empty())
    parts.push_back(emit.Constant(MakeConstant({static_cast<int>(frozen.size())}, frozen)));
  TensorId all = parts.size() == 1 ? parts[0] : emit.Op(OpCode::kConcat, parts);
  if (!in_order || size != std::ssize(weights))
    all = emit.Op(OpCode::kGather, {all, emit.Ints(positions)});
  emit.Add(
      {OpCode::kReshape, {all, emit.Ints({before.shape.begin(), before.shape.end()})}, {holder}});
  emit.graph().tensors[holder] = {.name = before.name, .shape = before.shape};
}

// A nested block may read a constant from anywhere, but anything else only as its input. So all
// blocks get the `computed` tensors that any of them reads, and a loop carries those unchanged.
void PassIntoBlocks(Graph& graph, const std::set<TensorId>& computed) {
  std::set<TensorId> passed;
  const auto for_each_read = [](Block& block, auto visit) {
    for (Node& node : block.nodes) std::for_each(node.inputs.begin(), node.inputs.end(), visit);
    std::for_each(block.outputs.begin(), block.outputs.end(), visit);
  };
  for (Block& block : std::span(graph.blocks).subspan(1)) {
    for_each_read(block, [&](TensorId id) {
      if (computed.contains(id)) passed.insert(id);
    });
  }
  std::set<int> bodies;
  for (int index = 0; index < std::ssize(graph.blocks); ++index) {
    Block& block = graph.blocks[index];
    std::map<TensorId, TensorId> local;
    for (const TensorId id : passed) {
      local[id] = index == 0 ? id : graph.AddTensor(graph.tensors[id]);
      if (index > 0) block.inputs.push_back(local[id]);
    }
    for_each_read(block, [&](TensorId& id) {
      if (local.contains(id)) id = local[id];
    });
    for (Node& node : block.nodes) {
      if (node.blocks.empty()) continue;
      for (const TensorId id : passed) node.inputs.push_back(local[id]);
      if (node.op != OpCode::kWhile) continue;
      node.outputs.resize(node.inputs.size(), kNone);
      bodies.insert(node.blocks[1]);
    }
  }
  for (const int index : bodies) {
    Block& body = graph.blocks[index];
    body.outputs.insert(body.outputs.end(), body.inputs.end() - std::ssize(passed),
                        body.inputs.end());
  }
}

}  // namespace

std::vector<Tensor> FileTensorsIn(std::span<const Tensor> constants) {
  std::vector<Tensor> views;
  std::set<const FileTensor*> seen;
  for (const Tensor& constant : constants) {
    if (constant.provenance == nullptr) continue;
    for (const Provenance::Run& run : constant.provenance->runs) {
      if (run.tensor == nullptr || !seen.insert(run.tensor.get()).second) continue;
      const int size = static_cast<int>(run.tensor->shape.size());
      views.push_back(
          {.name = run.tensor->name,
           .type = constant.type,
           .shape = run.tensor->shape,
           .provenance = std::make_shared<Provenance>(Provenance{{{run.tensor, 0, size, 0, 1}}})});
    }
  }
  return views;
}

bool HasParameter(const Graph& graph, std::string_view name) {
  return std::any_of(graph.parameters.begin(), graph.parameters.end(),
                     [&](const Parameter& parameter) { return parameter.name == name; });
}

Tensor ViewOf(const Graph& graph, const Parameter& parameter) {
  const Tensor& tensor = graph.tensors[parameter.tensor];
  return {.name = parameter.name, .shape = tensor.shape, .provenance = tensor.provenance};
}

std::optional<Tensor> FindView(const Graph& graph, const Graph* former, std::string_view name) {
  if (HasParameter(graph, name)) return std::nullopt;
  for (std::size_t i = 0; former != nullptr && i < former->parameters.size(); ++i) {
    if (former->parameters[i].name == name) return ViewOf(*former, former->parameters[i]);
  }
  if (name.starts_with(kFilePrefix)) name.remove_prefix(kFilePrefix.size());
  for (Tensor& view : FileTensorsIn(graph.tensors)) {
    if (view.name == name) return std::move(view);
  }
  return std::nullopt;
}

Status ReadView(const Graph& graph, const Tensor& view, std::span<float> values) {
  RONDO_ASSIGN(ElementSlots slots, FindElements(graph, std::span(&view, 1), {}));
  std::size_t count = 0;
  ForEachSlot(view, slots, [&](int, ElementSlot& slot) { count += slot.held ? 1 : 0; });
  if (count != values.size())
    return Unsupported("the model keeps only part of '%s'", view.name.c_str());
  ForEachSlot(view, slots, [&](int position, ElementSlot& slot) { values[position] = slot.value; });
  return {};
}

Result<TrainedConstants> TrainViews(Graph& graph, std::vector<Parameter> whole,
                                    std::span<const Tensor> views, std::span<const Tensor> frozen) {
  TrainedConstants trained{whole, std::move(whole)};
  std::set<TensorId> skipped;
  std::vector<int> starts = {0};
  for (const Parameter& parameter : trained.parameters) {
    skipped.insert(parameter.tensor);
    starts.push_back(starts.back() +
                     static_cast<int>(graph.tensors[parameter.tensor].shape.size()));
  }
  trained.weights.resize(starts.back());
  std::iota(trained.weights.begin(), trained.weights.end(), 0);

  RONDO_ASSIGN(ElementSlots slots, FindElements(graph, views, skipped));
  for (const Tensor& view : frozen)
    ForEachSlot(view, slots, [](int, ElementSlot& slot) { slot.held = false; });
  const auto constant_count = static_cast<TensorId>(graph.tensors.size());
  for (const Tensor& view : views) {
    std::vector<float> values;
    Provenance provenance;
    ForEachSlot(view, slots, [&](int position, ElementSlot& slot) {
      if (!slot.held || slot.weight != kNone) return;
      slot.weight = starts.back() + static_cast<int>(values.size());
      values.push_back(slot.value);
      provenance.Append(FileElementAt(view, position));
    });
    if (values.empty()) continue;
    const int count = provenance.size();
    Tensor tensor =
        MakeConstant(values.size() == view.shape.size() ? view.shape : Shape{count}, values);
    tensor.name = view.name;
    tensor.provenance = std::make_shared<Provenance>(std::move(provenance));
    trained.parameters.push_back({view.name, graph.AddTensor(std::move(tensor))});
    starts.push_back(starts.back() + count);
  }

  for (TensorId id = 0; id < constant_count; ++id) {
    const Tensor& constant = graph.tensors[id];
    if (!constant.is_constant() || skipped.contains(id)) continue;
    std::vector<int> weights;
    ForEachSlot(constant, slots, [&](int position, ElementSlot& slot) {
      if (slot.weight == kNone) return;
      weights.resize(constant.shape.size(), kNone);
      weights[position] = slot.weight;
    });
    if (weights.empty()) continue;
    trained.holders.push_back({constant.name, id});
    trained.weights.insert(trained.weights.end(), weights.begin(), weights.end());
  }
  RONDO_TRY(WidenParameters(graph, trained.holders));

  std::vector<Node> nodes;
  Emitter emit(graph, nodes);
  std::span<const int> weights = trained.weights;
  std::set<TensorId> computed;
  for (const Parameter& holder : trained.holders) {
    const std::size_t size = graph.tensors[holder.tensor].shape.size();
    emit.set_name(holder.name);
    if (!skipped.contains(holder.tensor) && computed.insert(holder.tensor).second)
      EmitHolder(emit, holder.tensor, weights.first(size), trained.parameters, starts);
    weights = weights.subspan(size);
  }
  graph.main().nodes.insert(graph.main().nodes.begin(), nodes.begin(), nodes.end());
  PassIntoBlocks(graph, computed);
  return trained;
}

std::vector<std::size_t> CountElementsIn(std::span<const Tensor> views, const Graph& graph,
                                         std::span<const Parameter> parameters) {
  ElementSlots slots = SlotsFor(views);
  for (const Tensor& view : views)
    ForEachSlot(view, slots, [](int, ElementSlot& slot) { slot.held = true; });
  std::vector<std::size_t> counts(parameters.size());
  for (std::size_t i = 0; i < counts.size(); ++i) {
    ForEachSlot(graph.tensors[parameters[i].tensor], slots,
                [&](int, ElementSlot& slot) { counts[i] += slot.held ? 1 : 0; });
  }
  return counts;
}

std::vector<int> WeightsOfView(const Graph& graph, const TrainedConstants& trained,
                               const Tensor& view) {
  ElementSlots slots = SlotsFor(std::span(&view, 1));
  int start = 0;
  for (const Parameter& holder : trained.holders) {
    const Tensor& constant = graph.tensors[holder.tensor];
    ForEachSlot(constant, slots, [&](int position, ElementSlot& slot) {
      slot.weight = trained.weights.empty() ? start + position : trained.weights[start + position];
    });
    start += static_cast<int>(constant.shape.size());
  }
  std::vector<int> weights(view.shape.size(), kNone);
  ForEachSlot(view, slots,
              [&](int position, ElementSlot& slot) { weights[position] = slot.weight; });
  if (std::count(weights.begin(), weights.end(), kNone) > 0) weights.clear();
  return weights;
}

Result<std::vector<float>> ValuesOfHolders(const Graph& graph, const TrainedConstants& trained,
                                           std::span<const float> weights) {
  std::vector<float> values;
  for (const Parameter& holder : trained.holders) {
    RONDO_ASSIGN(const Tensor wide, Widened(graph.tensors[holder.tensor]));
    for (const float frozen : wide.values<float>()) {
      const int weight = trained.weights[values.size()];
      values.push_back(weight == kNone ? frozen : weights[weight]);
    }
  }
  return values;
}

}  // namespace rondo
