#include "passes/signature/state.h"

#include <algorithm>

#include "base/error.h"
#include "engine/op.h"
#include "ops/attributes.h"
#include "ops/op_code.h"
#include "passes/axes/axis.h"
#include "passes/signature/declarations.h"

namespace rondo {
namespace {

constexpr int kUnreached = 1 << 28;
constexpr int kLayerCost = 4;

// How much computation lies between one input and each tensor.
class Distances {
 public:
  Distances(const Graph& graph, TensorId input)
      : graph_(graph), distances_(graph.tensors.size(), kUnreached) {
    distances_[input] = 0;
    Walk(graph.main());
  }

  int to(TensorId id) const { return id == kNone ? kUnreached : distances_[id]; }
  // Whether the input becomes a recurrent op's initial state by being moved alone.
  bool starts_a_cell() const { return starts_a_cell_; }

 private:
  // A scan over nothing but a count generates its steps, so what it starts from is data.
  bool ScansData(const Node& node) const {
    const auto scan = node.attributes.as<ScanAttributes>();
    const auto scanned = node.inputs.begin() + scan.carried;
    return std::any_of(scanned, scanned + scan.scanned,
                       [&](TensorId id) { return !graph_.tensors[id].is_constant(); });
  }

  int Cost(const Node& node, int input, int output) {
    if (IsRecurrent(node.op) &&
        (input == RecurrentInput::kInitialState || input == RecurrentInput::kInitialCell)) {
      starts_a_cell_ |= to(node.inputs[input]) == 0;
      if ((input == RecurrentInput::kInitialCell) != (output == RecurrentOutput::kCell)) return 3;
      return output == RecurrentOutput::kSequence ? 2 : 1;
    }
    if (IsScan(node.op) && input < node.attributes.as<ScanAttributes>().carried) {
      starts_a_cell_ |= to(node.inputs[input]) == 0 && ScansData(node);
      return input == output ? 1 : 3;
    }
    if (KindOf(node.op) == OpKind::kLoop && input == output) return 1;
    return OnlyMoves(KindOf(node.op))                ? 0
           : KindOf(node.op) == OpKind::kElementwise ? 1
                                                     : kLayerCost;
  }

  void Walk(const Block& block) {
    for (const Node& node : block.nodes) {
      const bool branches = KindOf(node.op) == OpKind::kBranch;
      for (int i = 0; branches && i < 2; ++i) Walk(graph_.blocks[node.blocks[i]]);
      for (int output = 0; output < std::ssize(node.outputs); ++output) {
        if (node.outputs[output] == kNone) continue;
        int& least = distances_[node.outputs[output]];
        for (int i = 0; branches && i < 2; ++i) {
          const Block& arm = graph_.blocks[node.blocks[i]];
          if (arm.failure.empty()) least = std::min(least, to(arm.outputs[output]));
        }
        for (int input = 0; !branches && input < std::ssize(node.inputs); ++input)
          least = std::min(least, to(node.inputs[input]) + Cost(node, input, output));
      }
    }
  }

  const Graph& graph_;
  std::vector<int> distances_;
  bool starts_a_cell_ = false;
};

struct StatePair {
  int distance;
  int input;
  int output;
};

bool IsNamedAsState(const std::string& name) {
  constexpr const char* kWords[] = {"tate", "ache", "idden"};  // Whatever the first letter's case.
  return std::any_of(std::begin(kWords), std::end(kWords),
                     [&](const char* word) { return name.find(word) != std::string::npos; });
}

}  // namespace

void PairStates(const Graph& example, const FileInfo& file, Signature& signature) {
  std::vector<PortSignature>& inputs = signature.inputs;
  std::vector<PortSignature>& outputs = signature.outputs;
  const Block& main = example.main();
  std::vector<StatePair> pairs;
  std::vector<StatePair> data_pairs;  // Of the input that is left for the data.
  bool has_data = false;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (inputs[i].state_partner != kUndeclared) continue;
    const Distances distances(example, main.inputs[i]);
    inputs[i].is_state = distances.starts_a_cell();
    const bool may_be_data = !inputs[i].is_state && !IsNamedAsState(file.inputs[i].name);
    const bool is_data = may_be_data && !std::exchange(has_data, true);
    const Tensor& input = example.tensors[main.inputs[i]];
    for (int o = 0; o < std::ssize(outputs); ++o) {
      const Tensor& output = example.tensors[main.outputs[o]];
      const int distance = distances.to(main.outputs[o]);
      if (distance < kUnreached && output.type == input.type &&
          WithoutOnes(output.shape) == WithoutOnes(input.shape))
        (is_data ? data_pairs : pairs).push_back({distance, i, o});
    }
  }

  const auto is_free = [&](const StatePair& pair) {
    return inputs[pair.input].state_partner == kUndeclared &&
           outputs[pair.output].state_partner == kUndeclared;
  };
  const auto unpaired = [](const std::vector<PortSignature>& ports) {
    return std::count_if(ports.begin(), ports.end(),
                         [](const PortSignature& port) { return port.state_partner < 0; });
  };
  while (true) {
    std::erase_if(pairs, [&](const StatePair& pair) {
      return !is_free(pair) ||
             (!inputs[pair.input].is_state && (unpaired(outputs) == 1 || unpaired(inputs) == 1));
    });
    if (pairs.empty()) break;
    const StatePair best = *std::min_element(
        pairs.begin(), pairs.end(),
        [](const StatePair& a, const StatePair& b) { return a.distance < b.distance; });
    // Two outputs that are the same numbers leave no doubt.
    auto rival = std::find_if(pairs.begin(), pairs.end(), [&](const StatePair& other) {
      return other.distance == best.distance &&
             (other.input == best.input) != (other.output == best.output) &&
             (other.input != best.input ||
              Distances(example, main.outputs[best.output]).to(main.outputs[other.output]) > 0);
    });
    // The data was chosen by its place. It is the likelier state if it alone passes no layer.
    if (rival == pairs.end() && best.distance >= kLayerCost && !inputs[best.input].is_state &&
        !IsNamedAsState(file.inputs[best.input].name)) {
      for (const StatePair& other : data_pairs) {
        if (other.output == best.output && other.distance < kLayerCost) {
          rival = pairs.insert(pairs.end(), other);  // It leaves again, with the output taken.
        }
      }
    }
    if (rival != pairs.end()) {
      signature.doubts.push_back(
          Format("'%s' is taken for the next value of input '%s'; if '%s' is that of '%s', declare "
                 "in%d.state=out%d in `signature`",
                 file.outputs[best.output].name.c_str(), file.inputs[best.input].name.c_str(),
                 file.outputs[rival->output].name.c_str(), file.inputs[rival->input].name.c_str(),
                 rival->input, rival->output));
    }
    inputs[best.input].state_partner = best.output;
    outputs[best.output].state_partner = best.input;
  }
  for (std::vector<PortSignature>* ports : {&inputs, &outputs}) {
    for (PortSignature& port : *ports) {
      port.state_partner = std::max(port.state_partner, -1);
      port.is_state |= port.state_partner >= 0;
    }
  }
}

}  // namespace rondo
