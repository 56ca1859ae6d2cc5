#include "passes/signature/state.h"

#include <algorithm>
#include <optional>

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

// How much computation lies between one tensor, mostly an input, and each other.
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
  // The least computation, from the farther start, until the two meet in one tensor.
  int ToMeet(const Distances& other) const {
    int least = kUnreached;
    for (std::size_t id = 0; id < distances_.size(); ++id)
      least = std::min(least, std::max(distances_[id], other.distances_[id]));
    return least;
  }

 private:
  // A scan over nothing but a count generates its steps, so what it starts from is data. So is an
  // input that gives it its rows too.
  bool ScansOtherData(const Node& node) const {
    const auto scan = node.attributes.as<ScanAttributes>();
    const auto scanned = node.inputs.begin() + scan.carried;
    return std::any_of(scanned, scanned + scan.scanned, [&](TensorId id) {
      return !graph_.tensors[id].is_constant() && to(id) == kUnreached;
    });
  }

  int Cost(const Node& node, int input, int output) {
    if (IsRecurrent(node.op) &&
        (input == RecurrentInput::kInitialState || input == RecurrentInput::kInitialCell)) {
      starts_a_cell_ |= to(node.inputs[input]) == 0;
      if ((input == RecurrentInput::kInitialCell) != (output == RecurrentOutput::kCell)) return 3;
      return output == RecurrentOutput::kSequence ? 2 : 1;
    }
    if (IsScan(node.op) && input < node.attributes.as<ScanAttributes>().carried) {
      starts_a_cell_ |= to(node.inputs[input]) == 0 && ScansOtherData(node);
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

  bool operator<(const StatePair& other) const { return distance < other.distance; }
};

bool IsNamedAsState(const std::string& name) {
  constexpr const char* kWords[] = {"tate", "ache", "idden"};  // Whatever the first letter's case.
  return std::any_of(std::begin(kWords), std::end(kWords),
                     [&](const char* word) { return name.find(word) != std::string::npos; });
}

// A delay needs an op that brings two tensors together.
constexpr bool kHasDelays = kKeepsHistories || IsBuilt("ADD") || IsBuilt("SUB") || IsBuilt("MUL");

int Unpaired(const std::vector<PortSignature>& ports) {
  return static_cast<int>(std::count_if(ports.begin(), ports.end(), [](const PortSignature& port) {
    return port.state_partner < 0;
  }));
}

class StatePairer {
 public:
  StatePairer(const Graph& example, const FileInfo& file)
      : example_(example), main_(example.main()), file_(file) {}

  void Run(Signature& signature) {
    ListCandidates(signature);
    Signature settled = kHasDelays ? signature : Signature();
    PairNearest(signature);
    // Each delay that is found frees an output, so the rest is paired anew.
    while (kHasDelays && PairADelay(signature, settled)) PairNearest(signature = settled);
  }

 private:
  // The tensor of which `id` is a view.
  TensorId SourceOf(TensorId id) const {
    for (auto node = main_.nodes.rbegin(); node != main_.nodes.rend(); ++node) {
      if (KindOf(node->op) == OpKind::kView &&
          std::count(node->outputs.begin(), node->outputs.end(), id) > 0)
        id = node->inputs[0];
    }
    return id;
  }

  // The input of which an output is a view, or -1.
  int CopiedInput(int output) const {
    const auto found =
        std::find(main_.inputs.begin(), main_.inputs.end(), SourceOf(main_.outputs[output]));
    return found == main_.inputs.end() ? -1 : static_cast<int>(found - main_.inputs.begin());
  }

  void ListCandidates(Signature& signature) {
    bool has_data = false;
    for (int i = 0; i < std::ssize(signature.inputs); ++i) {
      PortSignature& port = signature.inputs[i];
      if (port.state_partner != kUndeclared) continue;
      const Distances distances(example_, main_.inputs[i]);
      port.is_state = distances.starts_a_cell();
      const bool may_be_data = !port.is_state && !IsNamedAsState(file_.inputs[i].name);
      const bool is_data = may_be_data && !std::exchange(has_data, true);
      const Tensor& input = example_.tensors[main_.inputs[i]];
      for (int o = 0; o < std::ssize(signature.outputs); ++o) {
        const Tensor& output = example_.tensors[main_.outputs[o]];
        if (output.type != input.type || WithoutOnes(output.shape) != WithoutOnes(input.shape))
          continue;
        int distance = distances.to(main_.outputs[o]);
        // A mere copy would never change, so it is the last choice.
        if (kHasDelays && distance == 0 && CopiedInput(o) == i) distance = kUnreached - 1;
        if (distance < kUnreached) {
          (is_data ? data_pairs_ : reached_).push_back({distance, i, o});
        } else if (kHasDelays && !is_data && (!port.is_state || CopiedInput(o) > 0)) {
          unreached_.push_back({distance, i, o});
        }
      }
    }
  }

  void Doubt(const StatePair& taken, const StatePair& rival, Signature& signature) const {
    signature.doubts.push_back(
        Format("'%s' is taken for the next value of input '%s'; if '%s' is that of '%s', declare "
               "in%d.state=out%d in `signature`",
               file_.outputs[taken.output].name.c_str(), file_.inputs[taken.input].name.c_str(),
               file_.outputs[rival.output].name.c_str(), file_.inputs[rival.input].name.c_str(),
               rival.input, rival.output));
  }

  static void Pair(const StatePair& pair, Signature& signature) {
    signature.inputs[pair.input].state_partner = pair.output;
    signature.outputs[pair.output].state_partner = pair.input;
  }

  void PairNearest(Signature& signature) const {
    const std::vector<PortSignature>& inputs = signature.inputs;
    const std::vector<PortSignature>& outputs = signature.outputs;
    std::vector<StatePair> pairs = reached_;
    while (true) {
      std::erase_if(pairs, [&](const StatePair& pair) {
        return inputs[pair.input].state_partner != kUndeclared ||
               outputs[pair.output].state_partner != kUndeclared ||
               (!inputs[pair.input].is_state && (Unpaired(outputs) == 1 || Unpaired(inputs) == 1));
      });
      if (pairs.empty()) return;
      const StatePair best = *std::min_element(pairs.begin(), pairs.end());
      // Two outputs that are the same numbers leave no doubt.
      auto rival = std::find_if(pairs.begin(), pairs.end(), [&](const StatePair& other) {
        return other.distance == best.distance &&
               (other.input == best.input) != (other.output == best.output) &&
               (other.input != best.input ||
                Distances(example_, main_.outputs[best.output]).to(main_.outputs[other.output]) >
                    0);
      });
      // The data was chosen by its place. It is the likelier state if it alone passes no layer.
      if (rival == pairs.end() && best.distance >= kLayerCost && !inputs[best.input].is_state &&
          !IsNamedAsState(file_.inputs[best.input].name)) {
        for (const StatePair& other : data_pairs_) {
          if (other.output == best.output && other.distance < kLayerCost) {
            rival = pairs.insert(pairs.end(), other);  // It leaves again, with the output taken.
          }
        }
      }
      if (rival != pairs.end()) Doubt(best, *rival, signature);
      Pair(best, signature);
    }
  }

  // A delay, such as the cache of a convolution with two taps, is replaced whole in each call, and
  // so never reaches its partner. It shows as an output that `tried` leaves over, and whose value
  // the model uses side by side with the input. Adds one such pair to `settled`, if there is any.
  bool PairADelay(Signature& tried, Signature& settled) const {
    std::optional<StatePair> best;
    for (StatePair pair : unreached_) {
      if (tried.outputs[pair.output].state_partner != kUndeclared ||
          settled.inputs[pair.input].state_partner != kUndeclared)
        continue;
      pair.distance = Distances(example_, main_.inputs[pair.input])
                          .ToMeet(Distances(example_, SourceOf(main_.outputs[pair.output])));
      if (pair.distance < kUnreached && (!best || pair < *best)) best = pair;
    }
    if (!best) return false;
    const StatePair former = {0, best->input, tried.inputs[best->input].state_partner};
    // Nobody asks a model for a piece of its input, or calls its result a cache.
    const bool is_no_result =
        CopiedInput(best->output) >= 0 || IsNamedAsState(file_.outputs[best->output].name);
    if (former.output < 0) {
      if (Unpaired(tried.outputs) == 1 || Unpaired(tried.inputs) == 1 ||
          (!is_no_result && best->distance >= kLayerCost))
        return false;
    } else if (!is_no_result) {
      const int distance =
          Distances(example_, main_.inputs[former.input]).to(main_.outputs[former.output]);
      if (distance < kLayerCost && distance <= best->distance) return false;
      if (best->distance >= kLayerCost || HasAResult(tried, former.output)) {
        Doubt(former, *best, tried);
        return false;
      }
    }
    Pair(*best, settled);
    return true;
  }

  bool MayEndADelay(int output) const {
    return std::any_of(unreached_.begin(), unreached_.end(),
                       [&](const StatePair& pair) { return pair.output == output; });
  }

  // Whether the model has a result already, so that to free this output would give it a second.
  bool HasAResult(const Signature& tried, int freed) const {
    for (int o = 0; o < std::ssize(tried.outputs) && !MayEndADelay(freed); ++o) {
      if (tried.outputs[o].state_partner == kUndeclared && !MayEndADelay(o)) return true;
    }
    return false;
  }

  const Graph& example_;
  const Block& main_;
  const FileInfo& file_;
  // Inputs and outputs of one type and size.
  std::vector<StatePair> reached_;
  std::vector<StatePair> unreached_;
  std::vector<StatePair> data_pairs_;  // Of the input that is left for the data.
};

}  // namespace

void PairStates(const Graph& example, const FileInfo& file, Signature& signature) {
  StatePairer(example, file).Run(signature);
  for (std::vector<PortSignature>* ports : {&signature.inputs, &signature.outputs}) {
    for (PortSignature& port : *ports) {
      port.state_partner = std::max(port.state_partner, -1);
      port.is_state |= port.state_partner >= 0;
    }
  }
}

}  // namespace rondo
