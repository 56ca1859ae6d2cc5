// Turns unrolled steps into a SCAN. If their results read only the state before each update, the
// exporter has dropped the last row, which is put back.

#include <algorithm>
#include <map>

#include "ops/traits.h"
#include "passes/fusion/raise/raise.h"
#include "passes/fusion/raise/scan_builder.h"
#include "passes/fusion/raise/unrolled.h"
#include "passes/fusion/rearrange.h"
#include "passes/predicates.h"

namespace rondo::fusion {
namespace {

// Stored weights are moved and widened inside the body, where they keep their roles.
void Share(Editor& editor, ScanBuilder& builder, TensorId id, int depth) {
  constexpr int kMaxMoves = 8;
  if (id == kNone || builder.copier().IsBound(id) || editor.graph().tensors[id].is_constant())
    return;
  const Tensor& fact = editor.fact(id);
  const Node* writer = editor.writer(id);
  if (IsShapeArithmetic(editor, id)) {
    builder.copier().Bind(id, editor.Constant(MakeConstant(fact.type, fact.shape, fact.data)));
  } else if (editor.is_stored(id) && writer != nullptr && depth < kMaxMoves) {
    for (const TensorId input : writer->inputs) Share(editor, builder, input, depth + 1);
    builder.copier().Copy(*writer);
  } else {
    builder.Share(id, id);
  }
}

// A result without the axis that it gets in order to be joined with the other steps'.
TensorId BeforeStacking(const Editor& editor, const Pattern& pattern, int result) {
  const TensorId id = pattern.values[result].id;
  const Node& node = *editor.writer(id);
  const Layout layout = editor.layout(id);
  const bool adds_axis =
      node.op == OpCode::kExpandDims || (node.op == OpCode::kReshape && layout.dynamic_axes == 0 &&
                                         editor.fact(node.inputs[0]).dynamic_axes == 0);
  return adds_axis && layout.shape.size() > 0 ? node.inputs[0] : id;
}

// Whether the chain gathers a row from each index of an axis in turn, but for the last.
bool LeavesLastRow(const Editor& editor, const Unrolled& chain, int row) {
  const int steps = static_cast<int>(chain.steps.size());
  const Node* first = editor.writer(chain.steps[0][row], OpCode::kGather);
  if (first == nullptr) return false;
  const Tensor& sequence = editor.fact(first->inputs[0]);
  int axis = first->attributes.as<GatherAttributes>().axis;
  if (axis < 0) axis += sequence.shape.rank();
  if ((sequence.dynamic_axes >> axis & 1) != 0 || sequence.shape[axis] != steps + 1) return false;
  for (int t = 0; t < steps; ++t) {
    const Node* node = editor.writer(chain.steps[t][row], OpCode::kGather);
    if (node == nullptr || node->inputs[0] != first->inputs[0] ||
        !AreWrittenAlike(editor, node->outputs[0], first->outputs[0]) ||
        !editor.is_known(node->inputs[1]) || editor.fact(node->inputs[1]).shape.rank() != 0 ||
        IntsOf(editor.fact(node->inputs[1]))[0] != t) {
      return false;
    }
  }
  return true;
}

// By result, a join of a constant and then all its steps: each row gives out what the row before
// has left. Empty unless the chain can take one more step, on rows that nobody reads.
std::map<int, const Node*> FindDelayedResults(const Editor& editor, const Unrolled& chain) {
  for (int index = 0; index < std::ssize(chain.pattern.values); ++index) {
    if (chain.pattern.values[index].kind == Pattern::Kind::kRow &&
        !LeavesLastRow(editor, chain, index))
      return {};
  }
  std::map<int, const Node*> joins;
  for (const auto& [index, places] : chain.results) {
    const Node* join = editor.sole_reader(places[0].second);
    if (join != nullptr && IsJoin(join->op) && places.size() == chain.steps.size() &&
        std::ranges::equal(std::span(join->inputs).subspan(1), places, {}, {},
                           &std::pair<int, TensorId>::second) &&
        editor.is_known(join->inputs[0]) && editor.layout(join->inputs[0]).dynamic_axes == 0 &&
        HaveSameForm(editor, join->inputs[0], join->inputs[1])) {
      joins[index] = join;
    }
  }
  return joins;
}

// The state that takes the value of `source` and starts from zeros, or kNone.
TensorId FindStateFromZeros(const Editor& editor, const Unrolled& chain, TensorId source) {
  for (std::size_t i = 0; i < chain.pattern.values.size(); ++i) {
    const Pattern::Value& value = chain.pattern.values[i];
    const TensorId first = chain.steps[0][i];
    if (value.kind == Pattern::Kind::kCarried && chain.pattern.values[value.next].id == source &&
        (first == kNone || (editor.is_known(first) && IsAllZero(editor.fact(first))))) {
      return value.id;
    }
  }
  return kNone;
}

void EmitScan(Editor& editor, const Unrolled& chain, const std::map<int, const Node*>& delayed) {
  const Pattern& pattern = chain.pattern;
  const int steps = static_cast<int>(chain.steps.size());
  ScanBuilder builder(editor.EmitAt(*pattern.nodes.back()));
  std::vector<TensorId> outputs;
  for (const Node* node : pattern.nodes) {
    for (const TensorId id : node->inputs) {
      if (id == kNone || builder.copier().IsBound(id)) continue;
      const int index = pattern.IndexOf(id);
      const Pattern::Value& value = pattern.values[index];
      if (value.kind == Pattern::Kind::kShared) {
        Share(editor, builder, id, 0);
      } else if (value.kind == Pattern::Kind::kRow) {
        std::vector<TensorId> rows;
        for (const Binding& step : chain.steps) rows.push_back(step[index]);
        if (!delayed.empty()) {
          const Node& gather = *editor.writer(id);
          rows.push_back(
              editor.Op(OpCode::kGather, {gather.inputs[0], editor.Int(steps)}, gather.attributes));
        }
        builder.Scan(id, editor.Op(OpCode::kPack, std::move(rows)));
      } else {
        const TensorId first = chain.steps[0][index];
        builder.Carry(id, first != kNone ? first : editor.Constant(ZerosLike(editor.fact(id))));
        outputs.push_back(pattern.values[value.next].id);
      }
    }
    builder.copier().Copy(*node);
  }
  std::vector<TensorId> sources;
  std::vector<TensorId> results;
  for (const auto& result : chain.results) {
    const TensorId source = sources.emplace_back(BeforeStacking(editor, pattern, result.first));
    TensorId given = source;
    if (const auto join = delayed.find(result.first); join != delayed.end()) {
      const TensorId first = join->second->inputs[0];
      given = IsAllZero(editor.fact(first)) ? FindStateFromZeros(editor, chain, source) : kNone;
      if (given == kNone) {
        results.push_back(builder.Carry(Reshape(editor, first, editor.layout(source))));
        outputs.push_back(source);
        continue;
      }
    }
    results.push_back(builder.copier().CopyOf(given));
  }
  const std::size_t carried = outputs.size();
  for (TensorId& id : outputs) id = builder.copier().CopyOf(id);
  outputs.insert(outputs.end(), results.begin(), results.end());
  outputs = builder.Finish(std::move(outputs));
  std::size_t index = 0;
  for (const auto& result : chain.results) {
    const std::vector<TensorId> rows =
        editor.Ops(OpCode::kUnpack, {outputs[carried + index]}, steps + (delayed.empty() ? 0 : 1));
    const auto row_like = [&](int t, TensorId id) {
      editor.Describe(rows[t], editor.layout(sources[index]));
      return Reshape(editor, rows[t], editor.layout(id));
    };
    const auto join = delayed.find(result.first);
    const int delay = join == delayed.end() ? 0 : 1;
    for (const auto& [t, id] : result.second) editor.Replace(id, row_like(t + delay, id));
    if (delay > 0) {
      Node whole = *join->second;
      whole.inputs[0] = row_like(0, whole.inputs[0]);
      editor.Replace(whole.outputs[0], editor.Op(whole.op, whole.inputs, whole.attributes));
    }
    ++index;
  }
}

}  // namespace

void RaiseChains(Editor& editor, Forms& forms) {
  const std::vector<Unrolled> chains = FindUnrolled(editor);
  if (chains.empty() || !forms.AdmitLater()) return;
  for (const Unrolled& chain : chains) EmitScan(editor, chain, FindDelayedResults(editor, chain));
  // Two chains that feed each other make a cycle, though neither does by itself.
  if (!editor.Preview()) editor.Discard();
}

}  // namespace rondo::fusion
