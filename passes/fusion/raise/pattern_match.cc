// An exporter simplifies the first step of a chain, whose state is constant: it works out what
// depends on the state alone, and drops products with zeros and sums with them. So where that step
// differs from the pattern, the match claims that values of the pattern add up to the constant
// found there, or are zero. The claims are then checked by folding the pattern on the first state.
// With several states, some may stay constant for more steps, each of which is matched in this way.

#include <algorithm>
#include <cmath>

#include "engine/fold.h"
#include "ops/registry.h"
#include "passes/fusion/raise/pattern.h"
#include "passes/predicates.h"

namespace rondo::fusion {
namespace {

// An exporter folds with kernels of its own.
constexpr float kFoldingTolerance = 1e-6F;

// Whether the terms add up to `found`. Each is repeated over the leading axes that it lacks.
bool AddUpTo(const std::vector<Tensor>& terms, const Tensor& found) {
  std::size_t size = found.shape.size();
  for (const Tensor& term : terms) {
    if (!term.is_constant() || term.type != DType::kFloat32 || term.shape.size() == 0) return false;
    size = std::max(size, term.shape.size());
  }
  if (found.type != DType::kFloat32) return false;
  const auto at = [](const Tensor& tensor, std::size_t i) {
    return tensor.values<float>()[i % tensor.shape.size()];
  };
  float largest = 0;
  for (const float value : found.values<float>())
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  for (std::size_t i = 0; i < size; ++i) {
    float sum = 0;
    for (const Tensor& term : terms) sum += at(term, i);
    if (sum != at(found, i) && !(std::abs(sum - at(found, i)) <= kFoldingTolerance * largest))
      return false;
  }
  return true;
}

// Whether broadcasting `part` to `whole` only repeats it.
bool IsTailOf(const Shape& part, const Shape& whole) {
  const int* first = std::find_if(part.begin(), part.end(), [](int dim) { return dim != 1; });
  const auto rank = part.end() - first;
  return rank <= whole.rank() && std::equal(first, part.end(), whole.end() - rank);
}

class PatternMatcher {
 public:
  PatternMatcher(ChainSearch& search, const Pattern& pattern, bool folded)
      : search_(search),
        editor_(search.editor),
        pattern_(pattern),
        folded_(folded),
        binding_(pattern.values.size(), kNone) {}

  std::optional<Binding> Before(const Binding& later) && {
    for (int index = 0; index < std::ssize(later); ++index) {
      const Pattern::Value& value = pattern_.values[index];
      if (value.kind != Kind::kCarried) continue;
      if (folded_ && later[index] == kNone) {
        claims_.push_back({{value.next}});
      } else if (later[index] == kNone || !Match(value.next, later[index], false)) {
        return std::nullopt;
      }
    }
    for (const Node* node : pattern_.nodes) MatchForward(*node);
    for (int index = 0; index < std::ssize(later); ++index) {
      const Pattern::Value& value = pattern_.values[index];
      const Tensor& fact = editor_.fact(value.id);
      const bool zeros = folded_ && fact.dynamic_axes == 0 && IsTraceable(fact);
      if (binding_[index] == kNone &&
          (value.kind == Kind::kRow || (value.kind == Kind::kCarried && !zeros))) {
        return std::nullopt;
      }
    }
    if (!claims_.empty() && !ClaimsHold()) return std::nullopt;
    return std::move(binding_);
  }

  std::optional<Binding> After(const Binding& earlier) && {
    for (int index = 0; index < std::ssize(earlier); ++index) {
      const Pattern::Value& value = pattern_.values[index];
      if (value.kind == Kind::kCarried) binding_[index] = earlier[value.next];
    }
    for (const Node* node : pattern_.nodes) MatchForward(*node);
    for (int index = 0; index < std::ssize(earlier); ++index) {
      if (binding_[index] == kNone && pattern_.values[index].kind == Kind::kRow)
        return std::nullopt;
    }
    if (binding_[0] == kNone) return std::nullopt;
    return std::move(binding_);
  }

 private:
  using Kind = Pattern::Kind;
  struct Claim {
    std::vector<int> terms;
    TensorId constant = kNone;  // Their sum, or kNone if the one term is zeros.
  };

  // Undoes what `attempt` has bound and claimed, unless it succeeds.
  template <class Attempt>
  bool Try(const Attempt& attempt) {
    const std::size_t bound = trail_.size();
    const std::size_t claimed = claims_.size();
    if (attempt()) return true;
    for (; trail_.size() > bound; trail_.pop_back()) binding_[trail_.back()] = kNone;
    claims_.resize(claimed);
    return false;
  }

  bool Bind(int index, TensorId id) {
    if (binding_[index] != kNone) return binding_[index] == id;
    binding_[index] = id;
    trail_.push_back(index);
    return true;
  }

  // `broadcasts` says that the reader would take a tensor of fewer axes alike.
  bool Match(int index, TensorId id, bool broadcasts) {
    if (!search_.Spend()) return false;
    const Pattern::Value& value = pattern_.values[index];
    if (value.kind == Kind::kShared) return HaveSameValue(editor_, value.id, id);
    if (binding_[index] == id) return true;
    // Each reader of a constant state may have its own copy.
    if (value.kind == Kind::kCarried && binding_[index] != kNone &&
        HaveSameValue(editor_, binding_[index], id)) {
      return true;
    }
    if (binding_[index] == kNone && HaveSameForm(editor_, value.id, id)) {
      if (value.kind == Kind::kCarried) return Bind(index, id);
      if (value.kind == Kind::kRow) return CanBeRow(value, id) && Bind(index, id);
      if (Try([&] { return MatchNode(value.id, id, false); })) return true;
      if (folded_ && MatchSimplified(index, id)) return true;
    }
    return folded_ && ClaimConstant(index, id, broadcasts);
  }

  // Or any state at all would pass for the row of one more step from zeros.
  bool CanBeRow(const Pattern::Value& value, TensorId id) const {
    const Node* ours = editor_.writer(value.id);
    const Node* theirs = editor_.writer(id);
    return !folded_ || (editor_.is_known(value.id) == editor_.is_known(id) &&
                        (ours == nullptr || (theirs != nullptr && ours->op == theirs->op)));
  }

  bool MatchNode(TensorId ours, TensorId theirs, bool swapped) {
    const Node& node = *editor_.writer(ours);
    const Node* other = search_.FreeWriter(theirs);
    if (other == nullptr || !AreWrittenAlike(editor_, ours, theirs)) return false;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const TensorId input = node.inputs[i];
      const TensorId found = other->inputs[swapped ? 1 - i : i];
      const bool same =
          input == kNone || found == kNone
              ? input == found
              : Match(pattern_.IndexOf(input), found, KindOf(node.op) == OpKind::kElementwise);
      if (!same) return false;
    }
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] == kNone || other->outputs[i] == kNone) continue;
      if (!Bind(pattern_.IndexOf(node.outputs[i]), other->outputs[i])) return false;
    }
    return true;
  }

  // With the operands exchanged, or without one that is zero.
  bool MatchSimplified(int index, TensorId id) {
    const TensorId ours = pattern_.values[index].id;
    const Node& node = *editor_.writer(ours);
    const bool commutes = node.op == OpCode::kAdd || node.op == OpCode::kMul;
    if (commutes && Try([&] { return MatchNode(ours, id, true); })) return true;
    const int sides = node.op == OpCode::kAdd ? 2 : node.op == OpCode::kSub ? 1 : 0;
    for (int side = 0; side < sides; ++side) {
      const int dropped = pattern_.IndexOf(node.inputs[1 - side]);
      const auto without = [&] {
        claims_.push_back({{dropped}});
        return Match(pattern_.IndexOf(node.inputs[side]), id, false) && Bind(index, id);
      };
      if (MayVanish(dropped, 0) && Try(without)) return true;
    }
    return node.op == OpCode::kAdd && Try([&] { return MatchMergedBias(index, id); });
  }

  // TFLite's converter makes W x + U h + b one FULLY_CONNECTED once U h is a constant.
  bool MatchMergedBias(int index, TensorId id) {
    constexpr std::size_t kMaxSummands = 16;
    const Node* dense = search_.FreeWriter(id);
    if (dense == nullptr || dense->op != OpCode::kDense || dense->input(2) == kNone ||
        !editor_.is_known(dense->inputs[2])) {
      return false;
    }
    Claim claim{.constant = dense->inputs[2]};
    const Node* product = nullptr;
    std::vector<int> pending = {index};
    for (std::size_t i = 0; i < pending.size() && i < kMaxSummands; ++i) {
      const Pattern::Value& term = pattern_.values[pending[i]];
      const Node* node = term.kind == Kind::kComputed ? editor_.writer(term.id) : nullptr;
      if (!IsTailOf(editor_.fact(term.id).shape, editor_.fact(id).shape)) return false;
      if (!term.on_rows || node == nullptr || !IsOneOf(node->op, {OpCode::kAdd, OpCode::kDense})) {
        claim.terms.push_back(pending[i]);
      } else if (node->op == OpCode::kAdd) {
        for (const TensorId input : node->inputs) pending.push_back(pattern_.IndexOf(input));
      } else {
        if (product != nullptr || !HaveSameForm(editor_, term.id, id)) return false;
        product = node;
        if (node->input(2) != kNone) claim.terms.push_back(pattern_.IndexOf(node->inputs[2]));
      }
    }
    claims_.push_back(std::move(claim));
    return product != nullptr && pending.size() <= kMaxSummands &&
           Match(pattern_.IndexOf(product->inputs[0]), dense->inputs[0], false) &&
           Match(pattern_.IndexOf(product->inputs[1]), dense->inputs[1], false) && Bind(index, id);
  }

  bool MayVanish(int index, int depth) const {
    constexpr int kMaxFactors = 4;
    const Pattern::Value& value = pattern_.values[index];
    if (!value.on_state || !value.on_rows) return value.on_state;
    const Node& node = *editor_.writer(value.id);
    return node.op == OpCode::kMul && depth < kMaxFactors &&
           (MayVanish(pattern_.IndexOf(node.inputs[0]), depth + 1) ||
            MayVanish(pattern_.IndexOf(node.inputs[1]), depth + 1));
  }

  bool ClaimConstant(int index, TensorId id, bool broadcasts) {
    if (!editor_.is_known(id) || !MayVanish(index, 0)) return false;
    const Shape& ours = editor_.fact(pattern_.values[index].id).shape;
    const Shape& theirs = editor_.fact(id).shape;
    if (theirs.size() == 0 || (broadcasts ? !IsTailOf(theirs, ours) : theirs != ours)) return false;
    claims_.push_back({{index}, id});
    return true;
  }

  // A node that no state needs, such as a layer on each step's state, is found among the readers.
  void MatchForward(const Node& node) {
    const TensorId output = *std::max_element(node.outputs.begin(), node.outputs.end());
    const int index = pattern_.IndexOf(output);
    const auto slot = std::ranges::find(node.outputs, output) - node.outputs.begin();
    for (const TensorId input : node.inputs) {
      if (input == kNone || binding_[index] != kNone) continue;
      const int source = pattern_.IndexOf(input);
      if (!pattern_.values[source].on_state && !pattern_.values[source].on_rows) continue;
      for (const Node* reader : editor_.readers(binding_[source])) {
        const TensorId id = reader->output(static_cast<int>(slot));
        if (!search_.Spend() || (id != kNone && Try([&] { return MatchNode(output, id, false); })))
          return;
      }
    }
  }

  // A node's outputs in the first step, or nothing if they do not fold.
  std::vector<Tensor> Evaluate(const Node& node, const std::vector<Tensor>& values) const {
    std::vector<Tensor> tensors;
    Node local = node;
    bool folds = true;
    bool vanishes = false;
    for (TensorId& id : local.inputs) {
      if (id == kNone) continue;
      const Tensor& input = tensors.emplace_back(values[pattern_.IndexOf(id)]);
      id = static_cast<TensorId>(tensors.size()) - 1;
      folds &= input.is_constant();
      vanishes |= node.op == OpCode::kMul && IsAllZero(input);
    }
    if (!IsTraceable(editor_.fact(*std::ranges::max_element(node.outputs)))) return {};
    if (vanishes) return {ZerosLike(editor_.fact(node.outputs[0]))};
    const auto input_count = std::ssize(tensors);
    for (TensorId& id : local.outputs) {
      if (id == kNone) continue;
      tensors.push_back({.type = editor_.fact(id).type, .shape = editor_.fact(id).shape});
      id = static_cast<TensorId>(tensors.size()) - 1;
    }
    if (!folds || !Fold(tensors, local, *Float32Ops()[node.op].def).ok()) return {};
    return {tensors.begin() + input_count, tensors.end()};
  }

  bool ClaimsHold() const {
    std::vector<Tensor> values(binding_.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      const Pattern::Value& value = pattern_.values[i];
      const TensorId id = value.kind == Kind::kShared ? value.id : binding_[i];
      if (value.kind == Kind::kComputed || value.kind == Kind::kRow) continue;
      if (id == kNone) {
        values[i] = ZerosLike(editor_.fact(value.id));
      } else if (editor_.is_known(id)) {
        values[i] = editor_.fact(id);
      }
    }
    for (const Node* node : pattern_.nodes) {
      std::vector<Tensor> outputs = Evaluate(*node, values);
      auto output = outputs.begin();
      for (const TensorId id : node->outputs) {
        if (id != kNone && output != outputs.end())
          values[pattern_.IndexOf(id)] = std::move(*output++);
      }
    }
    return std::all_of(claims_.begin(), claims_.end(), [&](const Claim& claim) {
      std::vector<Tensor> terms;
      for (const int term : claim.terms) terms.push_back(values[term]);
      return claim.constant == kNone ? IsAllZero(terms[0])
                                     : AddUpTo(terms, editor_.fact(claim.constant));
    });
  }

  ChainSearch& search_;
  const Editor& editor_;
  const Pattern& pattern_;
  bool folded_;
  Binding binding_;
  std::vector<int> trail_;  // The bound values, in order.
  std::vector<Claim> claims_;
};

int CountConstantStates(const Editor& editor, const Pattern& pattern, const Binding& step) {
  int count = 0;
  for (std::size_t i = 0; i < step.size(); ++i) {
    if (pattern.values[i].kind != Pattern::Kind::kCarried) continue;
    if (step[i] == kNone || editor.is_known(step[i])) ++count;
  }
  return count;
}

}  // namespace

std::optional<Binding> MatchStepBefore(ChainSearch& search, const Pattern& pattern,
                                       const Binding& later) {
  std::optional<Binding> step = PatternMatcher(search, pattern, /*folded=*/false).Before(later);
  if (step && CountConstantStates(search.editor, pattern, *step) == 0) return step;
  const auto states =
      std::ranges::count(pattern.values, Pattern::Kind::kCarried, &Pattern::Value::kind);
  if (CountConstantStates(search.editor, pattern, later) == states) return step;
  // The update may be whole, and a constant state folded only into the step's results.
  std::optional<Binding> folded = PatternMatcher(search, pattern, /*folded=*/true).Before(later);
  if (!step || !folded) return step ? step : folded;
  return std::ranges::count(*folded, kNone) < std::ranges::count(*step, kNone) ? folded : step;
}

std::optional<Binding> MatchStepAfter(ChainSearch& search, const Pattern& pattern,
                                      const Binding& earlier) {
  return PatternMatcher(search, pattern, /*folded=*/false).After(earlier);
}

}  // namespace rondo::fusion
