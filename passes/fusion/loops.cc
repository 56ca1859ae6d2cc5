// A loop is replaced only if every result that is read is accounted for: a cell's last state, its
// output at each step, or a value that never changes.

#include <algorithm>

#include "passes/fusion/passes.h"
#include "passes/fusion/rearrange.h"
#include "passes/fusion/step.h"
#include "passes/fusion/trips.h"

namespace rondo::fusion {
namespace {

bool Contains(const std::vector<TensorId>& ids, TensorId id) {
  return std::find(ids.begin(), ids.end(), id) != ids.end();
}

class LoopFuser {
 public:
  LoopFuser(Editor& editor, Tracer& tracer, StepMatcher& matcher, WeightStore& store,
            const Node& loop)
      : editor_(editor),
        tracer_(tracer),
        matcher_(matcher),
        store_(store),
        loop_(loop),
        body_(editor.graph().blocks[loop.blocks[1]]),
        trips_(editor, tracer, loop) {}

  Status Run();

 private:
  // One cell of the loop. Keras's StackedRNNCells has several.
  struct Layer {
    Step step;
    int state_slot;
    int cell_slot;
    std::optional<MaskedOutput> masked_output;
    std::vector<TensorId> outputs;
  };
  // What the loop makes of a value: its last state, or a row of it per trip along `axis`.
  struct Outcome {
    int slot;
    int layer;
    int output;  // A RecurrentOutput.
    int axis = kNone;
  };

  TensorId NextValue(int slot) { return matcher_.WholeSource(body_.outputs[slot]); }
  int SlotOf(const Operand& operand) { return trips_.SlotOf(matcher_.WholeSource(operand.source)); }
  bool IsZero(int slot) { return tracer_.Uniform(loop_.inputs[slot]) == 0.0; }
  TensorId Outside(TensorId id);
  Status FindLayers();
  bool IsRowOf(Layer& layer, TensorId id);
  Result<Outcome> ReadOutcome(int slot);
  Result<TensorId> EmitSequence(const Operand& row, const Layer& layer, bool is_mask);
  Status EmitLayer(Layer& layer);
  TensorId EmitOutcome(const Outcome& result);

  Editor& editor_;
  Tracer& tracer_;
  StepMatcher& matcher_;
  WeightStore& store_;
  const Node& loop_;
  const Block& body_;
  Trips trips_;
  std::vector<Layer> layers_;
};

// The tensor ahead of the loop that has the elements of this one in every trip, or kNone.
TensorId LoopFuser::Outside(TensorId id) {
  if (editor_.writer(id) != nullptr) id = matcher_.WholeSource(id);
  return id == kNone || editor_.graph().tensors[id].is_constant() ? id : editor_.outer(id);
}

Status LoopFuser::FindLayers() {
  const char* reason = "its body is not the step of a GRU, simple RNN or LSTM";
  for (int slot = 0; slot < std::ssize(body_.inputs); ++slot) {
    const TensorId next = NextValue(slot);
    const TensorId output = next == kNone ? kNone : matcher_.Unmasked(next);
    if (output == kNone) continue;
    for (Step& step : matcher_.Match(output)) {
      if (SlotOf(step.state) != slot || !step.IsNextState(next)) continue;
      const int cell_slot = SlotOf(step.cell_state);
      if (step.cell.op == OpCode::kLstm && (cell_slot == kNone || step.next_cell_state() == kNone ||
                                            NextValue(cell_slot) != step.next_cell_state())) {
        continue;
      }
      layers_.push_back({std::move(step), slot, cell_slot});
      break;
    }
    if (matcher_.near_miss() != nullptr) reason = matcher_.near_miss();
  }
  std::sort(layers_.begin(), layers_.end(), [&](const Layer& a, const Layer& b) {
    return editor_.writer(a.step.output) < editor_.writer(b.step.output);
  });
  return layers_.empty() ? Unsupported("%s", reason) : Status();
}

// Whether a tensor of the body is the layer's sequence at this trip. The first to ask settles what
// that holds at masked steps.
bool LoopFuser::IsRowOf(Layer& layer, TensorId id) {
  const std::optional<Masking>& masking = layer.step.masking;
  if (!masking) return id == layer.step.output;
  bool previous = Contains(masking->held, id) && IsZero(layer.state_slot);
  if (Contains(masking->others, id)) {
    const int slot = trips_.SlotOf(matcher_.WholeSource(editor_.writer(id)->inputs[2]));
    previous = slot != kNone && NextValue(slot) == id && IsZero(slot);
  }
  if (!previous && !Contains(masking->zeroed, id)) return false;
  const MaskedOutput kind = previous ? MaskedOutput::kPrevious : MaskedOutput::kZero;
  if (!layer.masked_output) layer.masked_output = kind;
  return layer.masked_output == kind;
}

Result<LoopFuser::Outcome> LoopFuser::ReadOutcome(int slot) {
  const Status unknown = Unsupported("its result %d is not a state or an output of the cell", slot);
  TensorId value = NextValue(slot);
  int axis = kNone;
  if (const Node* update = editor_.writer(value, OpCode::kUpdateSlice)) {
    const Shape& rows = editor_.fact(value).shape;
    const Shape& row = editor_.fact(update->inputs[1]).shape;
    if (row != rows) {
      axis =
          static_cast<int>(std::mismatch(row.begin(), row.end(), rows.begin()).first - row.begin());
      if (row[axis] != 1 || WithoutAxis(row, axis) != WithoutAxis(rows, axis) ||
          matcher_.WholeSource(update->inputs[0]) != body_.inputs[slot] ||
          !trips_.IsTripNumber({update->inputs[2], {axis}})) {
        return unknown;
      }
      if (!trips_.Cover(rows[axis], editor_.fact(value).is_dynamic(axis)))
        return Unsupported("it does not take exactly one trip per step of its output");
    }
    value = matcher_.WholeSource(update->inputs[1]);
  }
  for (int index = 0; index < std::ssize(layers_) && value != kNone; ++index) {
    Layer& layer = layers_[index];
    if (axis == kNone && layer.step.IsNextState(value))
      return Outcome{slot, index, RecurrentOutput::kState};
    if (axis == kNone && value == layer.step.next_cell_state())
      return Outcome{slot, index, RecurrentOutput::kCell};
    if (IsRowOf(layer, value)) return Outcome{slot, index, RecurrentOutput::kSequence, axis};
  }
  return unknown;
}

// The [T,B,F] tensor, or [T,B] for a mask, of which the body reads a row in each trip.
Result<TensorId> LoopFuser::EmitSequence(const Operand& row, const Layer& layer, bool is_mask) {
  const char* what = is_mask ? "mask" : "input";
  const Node* gather = editor_.writer(matcher_.WholeSource(row.source), OpCode::kGather);
  const TensorId table = gather == nullptr ? kNone : Outside(gather->inputs[0]);
  if (table == kNone || gather->attributes.as<GatherAttributes>().batch_dims != 0 ||
      editor_.fact(gather->inputs[1]).shape.size() != 1 ||
      !trips_.IsTripNumber({gather->inputs[1], {0}})) {
    return Unsupported("the cell's %s is not the current row of a sequence", what);
  }
  const Layout stored = editor_.layout(gather->inputs[0]);
  const int axis =
      *ResolveAxis(gather->attributes.as<GatherAttributes>().axis, stored.shape.rank());
  const int steps = stored.shape[axis];
  if (!trips_.Cover(steps, stored.is_dynamic(axis)))
    return Unsupported("it does not take exactly one trip per step of its %s", what);

  Layout layout;
  layout.push_back(steps, stored.is_dynamic(axis));
  layout.push_back(layer.step.frame.shape[0], layer.step.frame.is_dynamic(0));
  if (!is_mask) layout.push_back(layer.step.cell.features(), false);
  TensorId sequence = Reshape(editor_, table, stored);
  if (Product(stored.shape, 0, axis) != 1)
    sequence = axis == 1 ? SwapAxes(editor_, sequence) : kNone;
  sequence = Reshape(editor_, sequence, layout);
  if (sequence == kNone) return Unsupported("its %s has a layout that the op lacks", what);
  return sequence;
}

Status LoopFuser::EmitLayer(Layer& layer) {
  const Step& step = layer.step;
  RecurrentOperands operands{.masked_output = layer.masked_output.value_or(MaskedOutput::kZero)};
  for (const Layer* below = layers_.data(); below != &layer; ++below) {
    // What the layer below gives at a masked step matters to no layer with the same mask.
    const std::optional<Masking>& masking = below->step.masking;
    if (matcher_.WholeSource(step.x.source) == below->step.output &&
        below->step.frame.shape[0] == step.frame.shape[0] &&
        (!masking || (step.masking && step.masking->mask.source == masking->mask.source))) {
      operands.x = below->outputs[RecurrentOutput::kSequence];
    }
  }
  if (operands.x == kNone) {
    RONDO_ASSIGN(operands.x, EmitSequence(step.x, layer, /*is_mask=*/false));
  }
  if (step.masking) {
    RONDO_ASSIGN(operands.mask, EmitSequence(step.masking->mask, layer, /*is_mask=*/true));
  }
  for (const auto& [slot, state] : {std::pair(layer.state_slot, &operands.state),
                                    std::pair(layer.cell_slot, &operands.cell_state)}) {
    if (slot == kNone || IsZero(slot)) continue;
    *state = Reshape(editor_, loop_.inputs[slot], step.frame);
    if (*state == kNone) return Unsupported("its state has a layout that the op lacks");
  }
  layer.outputs = EmitRecurrent(editor_, store_, step.cell, operands);
  return {};
}

TensorId LoopFuser::EmitOutcome(const Outcome& result) {
  const Layer& layer = layers_[result.layer];
  const Layout wanted = editor_.layout(loop_.outputs[result.slot]);
  TensorId value = layer.outputs[result.output];
  if (result.axis != kNone) {
    const int before = Product(wanted.shape, 0, result.axis);
    if (before != 1 && before != layer.step.frame.shape[0]) return kNone;
    if (before != 1) value = SwapAxes(editor_, value);
  } else if (result.output == RecurrentOutput::kSequence) {
    Emitter& emit = editor_;
    // TFLite's GATHER does not count from the end.
    const TensorId last =
        emit.Op(OpCode::kStridedSlice, {value, emit.Ints({-1}), emit.Ints({0}), emit.Ints({1})},
                StridedSliceAttributes{.shrink_axis_mask = 1});
    value = editor_.Describe(last, layer.step.frame);
  }
  return Reshape(editor_, value, wanted);
}

Status LoopFuser::Run() {
  RONDO_TRY(FindLayers());
  std::vector<Outcome> results;
  std::vector<std::pair<TensorId, TensorId>> replacements;
  for (int slot = 0; slot < std::ssize(loop_.outputs); ++slot) {
    const TensorId id = loop_.outputs[slot];
    if (id == kNone || (editor_.readers(id).empty() && !editor_.is_output(id))) continue;
    if (body_.outputs[slot] == body_.inputs[slot]) {
      replacements.emplace_back(id, loop_.inputs[slot]);
    } else {
      RONDO_ASSIGN(const Outcome result, ReadOutcome(slot));
      results.push_back(result);
    }
  }
  editor_.EmitAt(loop_);
  for (Layer& layer : layers_) RONDO_TRY(EmitLayer(layer));
  for (const Outcome& result : results) {
    replacements.emplace_back(loop_.outputs[result.slot], EmitOutcome(result));
    if (replacements.back().second == kNone)
      return Unsupported("its result %d has a layout that the op lacks", result.slot);
  }
  for (const auto& [original, replacement] : replacements) editor_.Replace(original, replacement);
  return {};
}

}  // namespace

void FuseLoops(Editor& editor, Forms& forms) {
  Tracer tracer(editor);
  WeightStore store(editor, tracer);
  std::optional<StepMatcher> matcher;
  for (const int block : editor.blocks()) {
    for (const Node& node : editor.nodes(block)) {
      if (node.op != OpCode::kWhile) continue;
      if (!Contains(editor.blocks(), node.blocks[1])) {
        editor.Note(node, "its shapes change from trip to trip, or another loop shares its body");
        continue;
      }
      if (!matcher) matcher.emplace(editor, tracer, forms);
      const Status status = LoopFuser(editor, tracer, *matcher, store, node).Run();
      if (!status.ok()) editor.Note(node, status.message());
    }
  }
}

}  // namespace rondo::fusion
