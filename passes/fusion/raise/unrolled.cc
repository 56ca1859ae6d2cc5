// From the deepest tensor down, each is paired with the nearest that are written alike. A pair that
// gives a pattern is the end of a chain, which is then followed back step by step.
//
// An exporter drops the last update of a state that nobody reads. The step that is found from the
// end then begins with the update of the step before, so it is cut again in another phase.

#include "passes/fusion/raise/unrolled.h"

#include <algorithm>
#include <unordered_set>

#include "ops/traits.h"
#include "passes/fusion/rearrange.h"
#include "passes/predicates.h"

namespace rondo::fusion {
namespace {

// Finding a pattern takes two whole steps, and the first is seldom whole.
constexpr std::size_t kFewestSteps = 3;
// A step may have this many nodes that look like its last.
constexpr int kMaxPartners = 32;
// A state that is a function of the last row alone may be this many ops from it.
constexpr int kMaxOpsRephased = 4;

// Equal for tensors that are written alike with equal weights, and seldom for others.
std::size_t HashOfWriter(const Editor& editor, const Node& node, TensorId output) {
  constexpr std::size_t kBytesHashed = 64;
  auto hash = static_cast<std::size_t>(node.op);
  const auto add = [&](std::size_t value) { hash = hash * 1000003 + value; };
  for (const int dim : editor.fact(output).shape) add(dim);
  for (const TensorId id : node.inputs) {
    if (id == kNone || !editor.is_known(id)) continue;
    const Tensor& fact = editor.fact(id);
    if (fact.type == DType::kFloat32 && fact.shape.size() == 1) continue;
    for (const std::byte byte : fact.data.view().first(std::min(fact.data.size(), kBytesHashed)))
      add(static_cast<std::size_t>(byte));
  }
  return hash;
}

class UnrolledFinder {
 public:
  explicit UnrolledFinder(const Editor& editor)
      : editor_(editor), search_(editor), tried_(editor.facts().size()) {}

  std::vector<Unrolled> Run() {
    std::vector<std::pair<TensorId, std::size_t>> ends;
    for (const Node& node : editor_.nodes(0)) {
      const TensorId id = *std::max_element(node.outputs.begin(), node.outputs.end());
      if (search_.FreeWriter(id) != nullptr && !editor_.is_known(id))
        ends.emplace_back(id, HashOfWriter(editor_, node, id));
    }
    std::stable_sort(ends.begin(), ends.end(), [&](const auto& a, const auto& b) {
      return search_.depths[a.first] > search_.depths[b.first];
    });
    std::unordered_map<std::size_t, std::vector<TensorId>> alike;
    for (const auto& [id, hash] : ends) alike[hash].push_back(id);

    std::vector<Unrolled> chains;
    for (const auto& [id, hash] : ends) {
      if (tried_[id]) continue;
      std::optional<Unrolled> chain = LongestEndingIn(id, alike[hash]);
      if (chain && Take(*chain)) chains.push_back(*std::move(chain));
    }
    return chains;
  }

 private:
  using Kind = Pattern::Kind;

  // `alike` runs from the deepest down.
  std::optional<Unrolled> LongestEndingIn(TensorId last, const std::vector<TensorId>& alike) {
    auto partner = std::partition_point(alike.begin(), alike.end(), [&](TensorId id) {
      return search_.depths[id] >= search_.depths[last];
    });
    std::optional<Unrolled> longest;
    for (int tries = 0; partner != alike.end() && tries < kMaxPartners && search_.Spend();
         ++partner) {
      if (search_.FreeWriter(*partner) == nullptr) continue;
      ++tries;
      if (tried_[*partner]) continue;
      std::optional<Pattern> pattern = FindPattern(search_, {{last, *partner}});
      if (!pattern || !StepsThroughData(*pattern)) continue;
      Unrolled chain = Follow(*std::move(pattern));
      if (chain.steps.size() < (longest ? longest->steps.size() + 1 : kFewestSteps)) continue;
      for (const Binding& step : chain.steps) {
        if (step[0] != kNone) tried_[step[0]] = true;
      }
      longest = std::move(chain);
    }
    if (longest && StartsLate(*longest)) Rephase(*longest);
    return longest;
  }

  bool StartsLate(const Unrolled& chain) const {
    for (std::size_t i = 0; i < chain.pattern.values.size(); ++i) {
      const TensorId first = chain.steps[0][i];
      if (chain.pattern.values[i].kind == Kind::kCarried && first != kNone &&
          !editor_.is_known(first) && editor_.writer(first) != nullptr) {
        return true;
      }
    }
    return false;
  }

  // By value, the number of ops that lead to it from a carried row and nothing else that changes.
  static std::vector<int> DistancesFromCarriedRows(const Pattern& pattern) {
    std::vector<int> distances(pattern.values.size(), kNone);
    for (std::size_t i = 0; i < distances.size(); ++i) {
      const Pattern::Value& value = pattern.values[i];
      if (value.kind == Kind::kCarried && !pattern.values[value.next].on_state) distances[i] = 0;
    }
    for (const Node* node : pattern.nodes) {
      int farthest = kNone;
      bool pure = true;
      for (const TensorId id : node->inputs) {
        if (id == kNone) continue;
        const int index = pattern.IndexOf(id);
        pure &= distances[index] != kNone || pattern.values[index].kind == Kind::kShared;
        farthest = std::max(farthest, distances[index]);
      }
      for (const TensorId id : node->outputs) {
        if (id != kNone && pure && farthest != kNone) distances[pattern.IndexOf(id)] = farthest + 1;
      }
    }
    return distances;
  }

  // Moves to the step before the updates that read no row, and some of the work on carried rows,
  // if the chain then has more steps.
  void Rephase(Unrolled& chain) {
    const Pattern& pattern = chain.pattern;
    const auto step = chain.steps.rbegin();
    StepEnds ends = {{step[1][0], step[2][0]}};
    for (const Pattern::Value& value : pattern.values) {
      if (value.kind != Kind::kCarried) continue;
      const Pattern::Value& next = pattern.values[value.next];
      if (next.kind == Kind::kComputed && !next.on_rows) ends.emplace_back(next.id, value.id);
    }
    const std::vector<int> distances = DistancesFromCarriedRows(pattern);
    std::size_t tried = 1;
    for (int distance = 0; distance <= kMaxOpsRephased; ++distance) {
      for (std::size_t i = 0; i < distances.size() && distance > 0; ++i) {
        if (distances[i] == distance) ends.emplace_back(step[0][i], step[1][i]);
      }
      if (std::exchange(tried, ends.size()) == ends.size()) continue;
      std::optional<Pattern> shifted = FindPattern(search_, ends);
      if (!shifted || !StepsThroughData(*shifted)) continue;
      Unrolled other = Follow(*std::move(shifted));
      std::optional<Binding> last = MatchStepAfter(search_, other.pattern, other.steps.back());
      if (!last || other.steps.size() < chain.steps.size()) continue;
      other.steps.push_back(*std::move(last));
      chain = std::move(other);
      return;
    }
  }

  // A sum of many terms or a polynomial repeats too. A recurrence takes new data in each step, and
  // either has weights or cuts that data from a sequence. If its step is one op, as in a running
  // sum, it also gives each state out.
  bool StepsThroughData(const Pattern& pattern) const {
    bool data = false;
    bool cuts = false;
    bool weights = false;
    for (const Pattern::Value& value : pattern.values) {
      const Tensor& fact = editor_.fact(value.id);
      const Node* writer = editor_.writer(value.id);
      if (value.kind == Kind::kRow && !fact.is_constant()) {
        data = true;
        cuts |= writer != nullptr && OnlyMoves(writer->op);
      }
      weights |= value.kind == Kind::kShared && editor_.is_stored(value.id) &&
                 !IsIndex(fact.type) && fact.shape.size() > 1;
    }
    const auto computes = [](const Node* node) { return !OnlyMoves(node->op); };
    const bool gives_states = !computes(editor_.writer(pattern.values[0].id)) &&
                              std::ranges::count(pattern.values, 0, &Pattern::Value::next) == 0;
    const int fewest_ops = gives_states ? 1 : 2;
    return data &&
           (weights || (cuts && std::ranges::count_if(pattern.nodes, computes) >= fewest_ops));
  }

  Unrolled Follow(Pattern pattern) {
    Unrolled chain{std::move(pattern), {Binding()}};
    for (const Pattern::Value& value : chain.pattern.values) chain.steps[0].push_back(value.id);
    while (std::optional<Binding> step =
               MatchStepBefore(search_, chain.pattern, chain.steps.back())) {
      // A step that is its own predecessor would never end the chain.
      if (*step == chain.steps.back()) break;
      chain.steps.push_back(*std::move(step));
    }
    std::reverse(chain.steps.begin(), chain.steps.end());
    return chain;
  }

  // Whether an operand of the SCAN would depend on what its steps compute from their state.
  bool FeedsItself(std::unordered_set<TensorId> marked, const std::vector<TensorId>& operands) {
    const Node* node = editor_.nodes(0).data() + editor_.nodes(0).size();
    const Node* end = editor_.nodes(0).data();
    for (const TensorId id : marked) node = std::min(node, editor_.writer(id));
    for (const TensorId id : operands) {
      if (const Node* writer = editor_.writer(id)) end = std::max(end, writer + 1);
    }
    const auto is_marked = [&](TensorId id) { return id != kNone && marked.contains(id); };
    for (; node < end; ++node) {
      if (!search_.Spend()) return true;
      if (std::ranges::any_of(node->inputs, is_marked))
        marked.insert(node->outputs.begin(), node->outputs.end());
    }
    return std::ranges::any_of(operands, is_marked);
  }

  // Finds the chain's results and claims its nodes, unless it cannot run as one op.
  bool Take(Unrolled& chain) {
    const Pattern& pattern = chain.pattern;
    std::vector<TensorId> operands;
    for (const Binding& step : chain.steps) {
      for (std::size_t i = 0; i < step.size(); ++i) {
        const Kind kind = pattern.values[i].kind;
        const bool first = kind == Kind::kCarried && &step == chain.steps.data();
        const bool shared =
            kind == Kind::kShared && step[i] != kNone && !IsShapeArithmetic(editor_, step[i]);
        if (first || shared || kind == Kind::kRow) operands.push_back(step[i]);
      }
    }
    // What depends on the state, with its value and step. Where an early step has dropped a term,
    // the sum comes before the other term.
    std::unordered_set<TensorId> inside;
    std::vector<std::tuple<TensorId, int, int>> places;
    std::unordered_set<TensorId> matched;
    for (int t = 0; t < std::ssize(chain.steps); ++t) {
      const std::unordered_set<TensorId> given = GivenTo(pattern, chain.steps[t]);
      for (auto node = pattern.nodes.rbegin(); node != pattern.nodes.rend(); ++node) {
        for (const TensorId output : (*node)->outputs) {
          const int index = output == kNone ? kNone : pattern.IndexOf(output);
          const TensorId id = index == kNone ? kNone : chain.steps[t][index];
          if (id == kNone) continue;
          matched.insert(id);
          // What is left of a sum may be an operand itself.
          if (!pattern.values[index].on_state || editor_.is_known(id) ||
              editor_.writer(id) == nullptr || given.contains(id)) {
            continue;
          }
          if (inside.insert(id).second) places.emplace_back(id, index, t);
        }
      }
    }
    if (FeedsItself(inside, operands)) return false;

    const auto stays = [&](const Node* reader) {
      return std::ranges::any_of(reader->outputs,
                                 [&](TensorId id) { return id != kNone && !inside.contains(id); });
    };
    for (const auto& [id, index, t] : places) {
      if (!editor_.is_output(id) && std::ranges::none_of(editor_.readers(id), stays)) continue;
      if (editor_.fact(id).shape.rank() == Shape::kMaxRank) return false;
      chain.results[index].emplace_back(t, id);
    }
    for (const TensorId id : matched) tried_[id] = true;
    for (const TensorId id : inside) search_.taken[search_.IndexOf(editor_.writer(id))] = true;
    return true;
  }

  static std::unordered_set<TensorId> GivenTo(const Pattern& pattern, const Binding& step) {
    std::unordered_set<TensorId> given;
    for (std::size_t i = 0; i < step.size(); ++i) {
      if (pattern.values[i].kind != Kind::kComputed) given.insert(step[i]);
    }
    return given;
  }

  const Editor& editor_;
  ChainSearch search_;
  std::vector<bool> tried_;  // By tensor: no chain ends in it.
};

}  // namespace

bool IsShapeArithmetic(const Editor& editor, TensorId id) {
  const Tensor& fact = editor.fact(id);
  return editor.is_known(id) && fact.quantization == nullptr &&
         (IsIndex(fact.type) || editor.writer(id, OpCode::kFill) != nullptr);
}

std::vector<Unrolled> FindUnrolled(const Editor& editor) { return UnrolledFinder(editor).Run(); }

}  // namespace rondo::fusion
