#include "passes/fusion/raise/pattern.h"

#include <algorithm>
#include <cstring>
#include <queue>
#include <tuple>

#include "ops/traits.h"

namespace rondo::fusion {
namespace {

// Matching recurses through the nodes of a step.
constexpr std::size_t kMaxStepNodes = 1024;
constexpr std::int64_t kSearchWorkPerNode = 256;
constexpr std::int64_t kSearchWork = 1 << 20;

// The bytes will do, unless the struct has padding.
bool HaveSameAttributes(const Node& a, const Node& b) {
  const auto agree = [&](auto fields) { return fields(a.attributes) == fields(b.attributes); };
  const Family family = TraitsOf(a.op).family;
  if (family == Family::kConvolution || family == Family::kPool) {
    return agree([](const Attributes& attributes) {
      const auto w = attributes.as<WindowAttributes>();
      return std::tuple(w.stride, w.dilation, w.size, w.pad_before, w.pad_after, w.padding,
                        w.ceil_mode, w.count_padding);
    });
  }
  if (a.op == OpCode::kInstanceNorm || a.op == OpCode::kLayerNorm) {
    return agree([](const Attributes& attributes) {
      const auto norm = attributes.as<NormAttributes>();
      return std::tuple(norm.axis, norm.epsilon, norm.epsilon_outside_root);
    });
  }
  if (a.op == OpCode::kArgMax || a.op == OpCode::kArgMin)
    return agree([](const Attributes& attributes) { return attributes.as<ArgAttributes>().axis; });
  return std::ranges::equal(std::as_bytes(std::span(&a.attributes, 1)),
                            std::as_bytes(std::span(&b.attributes, 1)));
}

bool HaveSameData(const Tensor& a, const Tensor& b) {
  return a.data.size() == b.data.size() &&
         (a.data.size() == 0 || a.data.data() == b.data.data() ||
          std::memcmp(a.data.data(), b.data.data(), a.data.size()) == 0);
}

class PatternFinder {
 public:
  explicit PatternFinder(ChainSearch& search) : search_(search), editor_(search.editor) {}

  std::optional<Pattern> Run(const StepEnds& ends) && {
    for (const auto& [last, earlier] : ends) {
      if (last == kNone || earlier == kNone || Pair(last, earlier) == kNone) return std::nullopt;
    }
    // The deepest first, so that a step's results are known before the next step's state is
    // reached.
    while (!pending_.empty()) {
      const int index = pending_.top().second;
      pending_.pop();
      if (!search_.Spend() || !Classify(index) || pattern_.nodes.size() > kMaxStepNodes)
        return std::nullopt;
    }
    std::sort(pattern_.nodes.begin(), pattern_.nodes.end());
    Propagate();
    const auto goes_round = [&](const Pattern::Value& value) {
      return value.kind == Kind::kCarried && pattern_.values[value.next].on_state &&
             pattern_.values[value.next].kind == Kind::kComputed;
    };
    const std::vector<Pattern::Value>& values = pattern_.values;
    if (!values[0].on_state || std::none_of(values.begin(), values.end(), goes_round))
      return std::nullopt;
    return std::move(pattern_);
  }

 private:
  using Kind = Pattern::Kind;

  // Returns the value's index, or kNone if it has another partner already.
  int Pair(TensorId id, TensorId earlier) {
    const auto [entry, is_new] =
        pattern_.indices.try_emplace(id, static_cast<int>(pattern_.values.size()));
    const int index = entry->second;
    if (!is_new) return partners_[index] == earlier ? index : kNone;
    pattern_.values.push_back({id});
    partners_.push_back(earlier);
    if (earlier != id) laters_.try_emplace(earlier, index);
    pending_.emplace(search_.depths[id], index);
    return index;
  }

  // An operand that folds must be equal in both, since it may settle shapes or be a layer's
  // weights. Only a single number may change, as the time does.
  bool AreAlike(const Node& node, TensorId a, TensorId b) const {
    if (a == kNone || b == kNone) return a == b;
    const Tensor& fact = editor_.fact(a);
    if (!HaveSameForm(editor_, a, b)) return false;
    if (!fact.is_constant() && !editor_.fact(b).is_constant()) return true;
    const bool number = KindOf(node.op) == OpKind::kElementwise && fact.type == DType::kFloat32 &&
                        fact.shape.size() == 1;
    return number || HaveSameData(fact, editor_.fact(b));
  }

  bool Classify(int index) {
    const TensorId id = pattern_.values[index].id;
    const TensorId earlier = partners_[index];
    if (pattern_.values[index].kind == Kind::kComputed) return true;
    if (HaveSameValue(editor_, id, earlier)) {
      pattern_.values[index].kind = Kind::kShared;
      return true;
    }
    if (const auto later = laters_.find(id); later != laters_.end() && !editor_.is_known(id)) {
      pattern_.values[index].kind = Kind::kCarried;
      pattern_.values[index].next = later->second;
      return true;
    }
    const Node* node = search_.FreeWriter(id);
    const Node* other = search_.FreeWriter(earlier);
    const auto alike = [&](TensorId a, TensorId b) { return AreAlike(*node, a, b); };
    if (node == nullptr || other == nullptr || node == other || editor_.is_known(id) ||
        search_.depths[id] < search_.depths[earlier] || !AreWrittenAlike(editor_, id, earlier) ||
        !std::ranges::equal(node->inputs, other->inputs, alike)) {
      const Tensor& row = editor_.fact(id);
      return row.quantization == nullptr && row.shape.rank() < Shape::kMaxRank &&
             (!row.is_constant() || row.type == DType::kFloat32);
    }
    pattern_.nodes.push_back(node);
    for (std::size_t i = 0; i < node->outputs.size(); ++i) {
      if (node->outputs[i] == kNone) continue;
      const int output = Pair(node->outputs[i], other->outputs[i]);
      if (output == kNone || pattern_.values[output].kind != Kind::kRow) return false;
      pattern_.values[output].kind = Kind::kComputed;
    }
    for (std::size_t i = 0; i < node->inputs.size(); ++i) {
      if (node->inputs[i] != kNone && Pair(node->inputs[i], other->inputs[i]) == kNone)
        return false;
    }
    return true;
  }

  void Propagate() {
    for (Pattern::Value& value : pattern_.values) {
      value.on_state = value.kind == Kind::kCarried;
      value.on_rows = value.kind == Kind::kRow;
    }
    for (const Node* node : pattern_.nodes) {
      Pattern::Value all;
      for (const TensorId id : node->inputs) {
        if (id == kNone) continue;
        all.on_state |= pattern_.values[pattern_.IndexOf(id)].on_state;
        all.on_rows |= pattern_.values[pattern_.IndexOf(id)].on_rows;
      }
      for (const TensorId id : node->outputs) {
        if (id == kNone) continue;
        pattern_.values[pattern_.IndexOf(id)].on_state = all.on_state;
        pattern_.values[pattern_.IndexOf(id)].on_rows = all.on_rows;
      }
    }
  }

  ChainSearch& search_;
  const Editor& editor_;
  Pattern pattern_;
  std::vector<TensorId> partners_;            // By value, its tensor in the step before.
  std::unordered_map<TensorId, int> laters_;  // The inverse.
  std::priority_queue<std::pair<int, int>> pending_;
};

}  // namespace

ChainSearch::ChainSearch(const Editor& graph_editor)
    : editor(graph_editor),
      depths(editor.facts().size()),
      budget(kSearchWork + kSearchWorkPerNode * std::ssize(editor.nodes(0))) {
  for (const Node& node : editor.nodes(0)) {
    int depth = 0;
    for (const TensorId id : node.inputs) depth = std::max(depth, id == kNone ? 0 : depths[id]);
    // A recurrent op is faster as it is, and each op on codes rounds in its own way.
    bool apart = !node.blocks.empty() || IsRecurrent(node.op);
    for (const TensorId id : node.outputs) {
      if (id == kNone) continue;
      depths[id] = editor.is_known(id) ? 0 : depth + 1;
      apart |= editor.fact(id).quantization != nullptr;
    }
    taken.push_back(apart);
  }
}

const Node* ChainSearch::FreeWriter(TensorId id) const {
  const Node* node = editor.writer(id);
  return node == nullptr || taken[IndexOf(node)] ? nullptr : node;
}

std::optional<Pattern> FindPattern(ChainSearch& search, const StepEnds& ends) {
  return PatternFinder(search).Run(ends);
}

Tensor ZerosLike(const Tensor& tensor) {
  return MakeConstant(tensor.type, tensor.shape,
                      Bytes::Own(std::vector<std::byte>(tensor.byte_size())));
}

bool HaveSameForm(const Editor& editor, TensorId a, TensorId b) {
  const Tensor& first = editor.fact(a);
  const Tensor& second = editor.fact(b);
  const Quantization none;
  return first.type == second.type && editor.layout(a) == editor.layout(b) &&
         (first.quantization ? *first.quantization : none) ==
             (second.quantization ? *second.quantization : none);
}

bool HaveSameValue(const Editor& editor, TensorId a, TensorId b) {
  return a == b || (editor.is_known(a) && editor.is_known(b) && HaveSameForm(editor, a, b) &&
                    HaveSameData(editor.fact(a), editor.fact(b)));
}

bool AreWrittenAlike(const Editor& editor, TensorId a, TensorId b) {
  const Node& first = *editor.writer(a);
  const Node& second = *editor.writer(b);
  return first.op == second.op && first.inputs.size() == second.inputs.size() &&
         first.outputs.size() == second.outputs.size() && HaveSameForm(editor, a, b) &&
         std::ranges::find(first.outputs, a) - first.outputs.begin() ==
             std::ranges::find(second.outputs, b) - second.outputs.begin() &&
         HaveSameAttributes(first, second);
}

}  // namespace rondo::fusion
