#include "engine/provenance.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "engine/fold.h"

namespace rondo {

void Provenance::Append(FileElement element) {
  if (!runs.empty() && runs.back().tensor.get() == element.tensor) {
    Run& run = runs.back();
    if (run.count == 1) run.stride = element.index - run.first;
    if (element.tensor == nullptr || element.index == run.first + run.count * run.stride) {
      ++run.count;
      return;
    }
  }
  runs.push_back({element.tensor != nullptr ? element.tensor->shared_from_this() : nullptr, size(),
                  1, element.index});
}

FileElement FileElementAt(const Tensor& constant, int index) {
  if (constant.provenance == nullptr || index >= constant.provenance->size()) return {};
  const std::vector<Provenance::Run>& runs = constant.provenance->runs;
  const Provenance::Run& run =
      *(std::partition_point(runs.begin(), runs.end(),
                             [&](const Provenance::Run& other) { return other.start <= index; }) -
        1);
  if (run.tensor == nullptr) return {};
  return {run.tensor.get(), run.first + (index - run.start) * run.stride};
}

void Identify(Tensor& constant, const std::string& name) {
  const int size = static_cast<int>(constant.shape.size());
  if (!IsRealConstant(constant) || constant.provenance || name.empty() || size == 0) return;
  auto stored = std::make_shared<FileTensor>();
  stored->name = name.substr(0, name.find('\0'));
  stored->shape = constant.shape;
  constant.provenance =
      std::make_shared<Provenance>(Provenance{{{std::move(stored), 0, size, 0, 1}}});
}

void IdentifyConstants(Graph& graph) {
  std::set<const FileTensor*> seen;
  std::map<std::string, int> uses;
  for (Tensor& tensor : graph.tensors) {
    Identify(tensor, tensor.name);
    if (tensor.provenance == nullptr) continue;
    for (const Provenance::Run& run : tensor.provenance->runs) {
      if (run.tensor == nullptr || !seen.insert(run.tensor.get()).second) continue;
      std::string& name = run.tensor->name;
      for (int use = ++uses[name]; use > 1; use = ++uses[name]) name += Format("#%d", use);
    }
  }
}

// Runs the node on the positions of its inputs' elements in place of their values.
Result<std::vector<std::shared_ptr<const Provenance>>> ProvenanceOfMove(
    std::span<const Tensor> tensors, const Node& node, int moved_inputs, const OpDef& def) {
  std::vector<std::shared_ptr<const Provenance>> moved(node.outputs.size());
  std::vector<Tensor> operands;
  std::vector<int> starts = {0};
  Node probe = node;
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (node.inputs[i] == kNone) continue;
    probe.inputs[i] = static_cast<TensorId>(operands.size());
    Tensor& operand = operands.emplace_back(tensors[node.inputs[i]]);
    if (i >= moved_inputs) continue;
    std::vector<std::int32_t> positions(operand.shape.size());
    std::iota(positions.begin(), positions.end(), starts.back());
    starts.push_back(starts.back() + static_cast<int>(positions.size()));
    operand = MakeConstant(operand.shape, positions);
  }
  std::iota(probe.outputs.begin(), probe.outputs.end(), static_cast<TensorId>(operands.size()));
  operands.resize(operands.size() + probe.outputs.size());
  InferContext context(operands, probe);
  RONDO_TRY(def.infer(context));
  RONDO_TRY(Fold(operands, probe, def).status());
  for (std::size_t i = 0; i < moved.size(); ++i) {
    Provenance provenance;
    for (const int position : operands[probe.outputs[i]].values<std::int32_t>()) {
      const auto input =
          std::upper_bound(starts.begin(), starts.end(), position) - starts.begin() - 1;
      provenance.Append(FileElementAt(tensors[node.inputs[input]], position - starts[input]));
    }
    moved[i] = std::make_shared<Provenance>(std::move(provenance));
  }
  return moved;
}

}  // namespace rondo
