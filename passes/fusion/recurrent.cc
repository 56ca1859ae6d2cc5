// Tidying around recurrent nodes, whether a pass or a loader made them.

#include <algorithm>

#include "passes/fusion/passes.h"
#include "passes/fusion/rearrange.h"

namespace rondo::fusion {
namespace {

bool IsFloatRecurrent(const Editor& editor, const Node* node) {
  return node != nullptr && IsRecurrent(node->op) &&
         editor.fact(node->inputs[RecurrentInput::kX]).type == DType::kFloat32 &&
         editor.fact(node->inputs[RecurrentInput::kX]).shape.size() > 0;
}

// The state's layout, if `elements` are the step that a recurrent node took last.
std::optional<Layout> ReadLastStep(const Editor& editor, Tracer& tracer, const Elements& elements) {
  const Node* node = editor.writer(elements.tensor);
  if (!IsFloatRecurrent(editor, node) ||
      node->output(RecurrentOutput::kSequence) != elements.tensor)
    return std::nullopt;
  const auto attributes = node->attributes.as<RecurrentAttributes>();
  const TensorId initial = node->input(RecurrentInput::kInitialState);
  const bool masked =
      node->input(RecurrentInput::kMask) != kNone || node->input(RecurrentInput::kLengths) != kNone;
  const bool rows_hold = attributes.masked_output == MaskedOutput::kPrevious &&
                         (initial == kNone || tracer.Uniform(initial) == 0.0);
  if (masked && !rows_hold) return std::nullopt;

  const Layout sequence = editor.layout(elements.tensor);
  const int time = attributes.time_axis();
  const Shape strides = StridesOf(sequence.shape);
  const View last{WithoutAxis(sequence.shape, time), WithoutAxis(strides, time),
                  attributes.reverse ? 0 : (sequence.shape[time] - 1) * strides[time]};
  if (elements.indices.size() != last.shape.size()) return std::nullopt;
  if (Locate(last) != elements.indices) return std::nullopt;
  return Layout{last.shape, sequence.is_dynamic(1 - time) ? 1U : 0U};
}

// The elements of a [first, second, ...] tensor after exchanging those axes if `swapped`, and then
// reversing `reversed` unless that is kNone.
std::vector<int> Arranged(const Shape& shape, bool swapped, int reversed) {
  View view{shape, StridesOf(shape)};
  if (swapped) {
    std::swap(view.shape[0], view.shape[1]);
    std::swap(view.strides[0], view.strides[1]);
  }
  if (reversed != kNone) {
    view.offset = (view.shape[reversed] - 1) * view.strides[reversed];
    view.strides[reversed] *= -1;
  }
  return Locate(view);
}

struct Origin {
  TensorId x = kNone;
  bool swapped = false;
  bool reversed = false;
};

// The earliest tensor from which the node could read its input by other attributes.
Origin FindOrigin(const Editor& editor, Tracer& tracer, const Node& node) {
  const TensorId x = node.inputs[RecurrentInput::kX];
  const Shape& shape = editor.fact(x).shape;
  const int time = node.attributes.as<RecurrentAttributes>().time_axis();
  Origin origin;
  for (std::optional<Elements> source = tracer.Hop(tracer.Whole(x)); source;
       source = tracer.Hop(*source)) {
    for (const bool swapped : {true, false}) {
      if (editor.fact(source->tensor).shape !=
          (swapped ? Shape{shape[1], shape[0], shape[2]} : shape))
        continue;
      for (const bool reversed : {true, false}) {
        // Lengths count from the start, so they pin the direction.
        if (reversed && node.input(RecurrentInput::kLengths) != kNone) continue;
        if (Arranged(editor.fact(source->tensor).shape, swapped, reversed ? time : kNone) ==
            source->indices)
          origin = {source->tensor, swapped, reversed};
      }
    }
  }
  return origin;
}

// Views that undo the change on the sequence then merge with those that follow, or are taken in by
// the next layer.
bool IsReadByViewsOnly(const Editor& editor, TensorId sequence) {
  const std::vector<const Node*>& readers = editor.readers(sequence);
  return std::all_of(readers.begin(), readers.end(), [](const Node* reader) {
    return KindOf(reader->op) == OpKind::kView || IsRecurrent(reader->op) ||
           reader->op == OpCode::kShape;
  });
}

}  // namespace

void UseStates(Editor& editor) {
  Tracer tracer(editor);
  std::vector<bool> from_sequence(editor.facts().size());
  for (const Node& node : editor.nodes(0)) {
    if (IsFloatRecurrent(editor, &node)) {
      for (const int input : {RecurrentInput::kInitialState, RecurrentInput::kInitialCell}) {
        const TensorId state = node.input(input);
        if (state == kNone) continue;
        const Node* spread = editor.writer(state, OpCode::kBroadcastTo);
        if (tracer.Uniform(state) == 0.0) {
          editor.Modify(node).inputs[input] = kNone;
        } else if (spread != nullptr && editor.layout(spread->inputs[0]) ==
                                            Layout{{1, editor.fact(state).shape.back()}}) {
          editor.Modify(node).inputs[input] = spread->inputs[0];
        }
      }
      if (node.outputs[0] != kNone) from_sequence[node.outputs[0]] = true;
    }
    if (!OnlyMoves(node.op)) continue;
    if (!from_sequence[node.inputs[0]]) continue;
    for (const TensorId output : node.outputs) {
      if (output == kNone) continue;
      const Elements source = tracer.Trace(tracer.Whole(output));
      const std::optional<Layout> layout = ReadLastStep(editor, tracer, source);
      from_sequence[output] = !layout;
      if (!layout) continue;
      const Node& recurrent = *editor.writer(source.tensor);
      if (recurrent.output(RecurrentOutput::kState) == kNone) {
        const TensorId state = editor.graph().AddTensor({.name = editor.fact(source.tensor).name});
        std::vector<TensorId>& outputs = editor.Modify(recurrent).outputs;
        if (std::ssize(outputs) <= RecurrentOutput::kState)
          outputs.resize(RecurrentOutput::kState + 1, kNone);
        outputs[RecurrentOutput::kState] = editor.Describe(state, *layout);
      }
      editor.EmitAt(node);
      const TensorId value =
          Reshape(editor, recurrent.outputs[RecurrentOutput::kState], editor.layout(output));
      if (value != kNone) editor.Replace(output, value);
    }
  }
}

void AbsorbInputViews(Editor& editor) {
  Tracer tracer(editor);
  for (const Node& node : editor.nodes(0)) {
    if (!IsFloatRecurrent(editor, &node)) continue;
    const TensorId sequence = node.outputs[RecurrentOutput::kSequence];
    if (sequence != kNone && !IsReadByViewsOnly(editor, sequence)) continue;
    const Origin origin = FindOrigin(editor, tracer, node);
    if (!origin.swapped && !origin.reversed) continue;

    Emitter& emit = editor.EmitAt(node);
    auto attributes = node.attributes.as<RecurrentAttributes>();
    const int time = attributes.time_axis();
    attributes.batch_first ^= origin.swapped;
    attributes.reverse ^= origin.reversed;
    std::vector<TensorId> inputs = node.inputs;
    inputs[RecurrentInput::kX] = origin.x;
    if (TensorId mask = node.input(RecurrentInput::kMask); mask != kNone) {
      if (origin.reversed) mask = ReverseAxis(editor, mask, time);
      inputs[RecurrentInput::kMask] = origin.swapped ? SwapAxes(editor, mask) : mask;
    }
    std::vector<TensorId> outputs =
        emit.Ops(node.op, inputs, static_cast<int>(node.outputs.size()), attributes);
    if (sequence != kNone) {
      Layout layout = editor.layout(origin.x);
      layout.shape[2] = editor.fact(sequence).shape[2];
      TensorId& rows = outputs[RecurrentOutput::kSequence];
      editor.Describe(rows, layout);
      if (origin.swapped) rows = SwapAxes(editor, rows);
      if (origin.reversed) rows = ReverseAxis(editor, rows, time);
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (node.outputs[i] != kNone) editor.Replace(node.outputs[i], outputs[i]);
    }
  }
}

}  // namespace rondo::fusion
