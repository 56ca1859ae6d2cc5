// The SELECTs after a step, with which Keras skips the samples that have no such step.

#include "passes/fusion/step.h"

namespace rondo::fusion {

TensorId StepMatcher::Unmasked(TensorId id) {
  const Node* select = editor_.writer(id, OpCode::kSelect);
  return select == nullptr ? id : WholeSource(select->inputs[1]);
}

// The condition of a SELECT that takes `taken` where it is set, if it has one value per sample.
std::optional<Operand> StepMatcher::MaskOf(const Node& select, TensorId taken,
                                           const Layout& frame) {
  if (select.op != OpCode::kSelect || select.inputs[1] != taken || select.inputs[2] == taken ||
      editor_.fact(select.outputs[0]).shape.size() != frame.shape.size()) {
    return std::nullopt;
  }
  const Elements read = tracer_.Operand(select, 0, tracer_.Whole(select.outputs[0]));
  const Elements source = algebra_.Source(read);
  Operand mask{{read.tensor}, {source.tensor}};
  for (int i = 0; i < source.size(); ++i) {
    if (i % frame.shape[1] == 0) {
      mask.read.indices.push_back(read.indices[i]);
      mask.source.indices.push_back(source.indices[i]);
    }
    if (source.indices[i] != mask.source.indices.back()) return std::nullopt;
  }
  return mask;
}

// A step is masked if nothing sees its result but SELECTs on one mask.
void StepMatcher::FindMasking(Step& step) {
  Masking masking;
  const auto fallback = [&](const Node& select) {
    const Elements read = tracer_.Operand(select, 2, tracer_.Whole(select.outputs[0]));
    return Operand{read, algebra_.Source(read)};
  };
  const auto holds = [&](const Node& select, const Operand& state) {
    const Operand other = fallback(select);
    return other.source == state.source || (IsZero(other) && IsZero(state));
  };
  if (editor_.is_output(step.output)) return;
  for (const Node* reader : editor_.readers(step.output)) {
    if (reader->op == OpCode::kShape) continue;
    std::optional<Operand> mask = MaskOf(*reader, step.output, step.frame);
    if (!mask || (masking.mask.read.tensor != kNone && mask->source != masking.mask.source)) return;
    masking.mask = *std::move(mask);
    const bool zeroed = IsZero(fallback(*reader));
    const bool held = holds(*reader, step.state);
    if (zeroed) masking.zeroed.push_back(reader->outputs[0]);
    if (held) masking.held.push_back(reader->outputs[0]);
    if (!zeroed && !held) masking.others.push_back(reader->outputs[0]);
  }
  if (masking.mask.read.tensor == kNone) return;
  if (step.cell_output != kNone) {
    for (const Node* reader : editor_.readers(step.cell_output)) {
      const std::optional<Operand> mask = MaskOf(*reader, step.cell_output, step.frame);
      if (mask && mask->source == masking.mask.source && holds(*reader, step.cell_state))
        masking.held_cell = reader->outputs[0];
    }
  }
  step.masking = std::move(masking);
}

}  // namespace rondo::fusion
