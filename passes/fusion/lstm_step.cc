// What only an LSTM's step has: the output gate and the cell state.

#include "passes/fusion/step.h"

namespace rondo::fusion {

std::vector<StepMatcher::LstmOutput> StepMatcher::ReadLstmOutput(TensorId output) {
  const Node* product = editor_.writer(output, OpCode::kMul);
  if (product == nullptr) return {};
  const Elements whole = tracer_.Whole(output);
  std::vector<LstmOutput> readings;
  for (int side = 0; side < 2; ++side) {
    const Polynomial gate = algebra_.Expand(tracer_.Operand(*product, side, whole));
    const TensorId other = WholeSource(tracer_.Operand(*product, 1 - side, whole));
    if (algebra_.AsAtom(gate, AtomKind::kActivation) == nullptr || other == kNone ||
        editor_.writer(other) == nullptr) {
      continue;
    }
    const Node& node = *editor_.writer(other);
    if (const std::optional<Activation> activation = ActivationOf(node)) {
      const TensorId cell_state = WholeSource(node.inputs[0]);
      if (cell_state != kNone) readings.push_back({gate, *NameClamp(*activation), cell_state});
    } else {
      readings.push_back({gate, {}, other});
    }
  }
  return readings;
}

// The operands of the two products come first, because the algebra cannot tell an s that is zeros,
// or the result of another layer, from the rest.
std::vector<StepMatcher::CellUpdate> StepMatcher::ReadCellUpdates(TensorId id,
                                                                  const Polynomial& cell) {
  std::vector<CellUpdate> updates;
  const auto writer = [&](TensorId tensor) {
    return tensor == kNone ? nullptr : editor_.writer(tensor);
  };
  const Node* sum = writer(id);
  for (int bounds = 0; bounds < 2 && sum != nullptr && sum->op != OpCode::kAdd; ++bounds)
    sum = sum->input(0) == kNone ? nullptr : writer(WholeSource(sum->inputs[0]));
  for (int term = 0; term < 2 && sum != nullptr && sum->op == OpCode::kAdd; ++term) {
    const Node* product = editor_.writer(WholeSource(sum->inputs[term]), OpCode::kMul);
    for (int side = 0; side < 2 && product != nullptr; ++side) {
      const Elements whole = tracer_.Whole(product->outputs[0]);
      if (whole.indices.size() != editor_.fact(id).shape.size()) break;
      const Elements previous = tracer_.Operand(*product, side, whole);
      const Polynomial forget = algebra_.Expand(tracer_.Operand(*product, 1 - side, whole));
      const Polynomial value = algebra_.Expand(previous);
      const Elements source = algebra_.Source(previous);
      const bool plain = algebra_.AsAtom(value, AtomKind::kValue) && tracer_.IsWhole(source);
      updates.push_back({{previous, source}, forget, cell - forget * value, !plain});
    }
  }
  for (const AtomId atom : cell.atoms()) {
    const Atom& previous = algebra_.atom(atom);
    if (previous.kind != AtomKind::kValue && previous.kind != AtomKind::kConstant) continue;
    CellUpdate& update = updates.emplace_back(CellUpdate{{previous.elements, previous.elements}});
    cell.Separate(atom, update.fresh, update.forget);
  }
  return updates;
}

// s' = f s + i g, where i is the factor that has f's activation.
std::vector<Step> StepMatcher::MatchLstm(TensorId output, AffineReader& reader) {
  for (const LstmOutput& reading : ReadLstmOutput(output)) {
    Polynomial cell = algebra_.Open(tracer_.Whole(reading.cell_state));
    const float cell_clip = reader.RemoveClip(cell);
    for (const CellUpdate& update : ReadCellUpdates(reading.cell_state, cell)) {
      const std::optional<Activated> o = reader.ReadActivation(reading.gate);
      const std::optional<Activated> f = reader.ReadActivation(update.forget);
      if (!o || !f || o->Under(f->clip) != f->activation) continue;
      for (const AtomId atom : update.fresh.atoms()) {
        Polynomial rest;
        Polynomial candidate;
        update.fresh.Separate(atom, rest, candidate);
        const std::optional<Activated> i = reader.ReadActivation(Polynomial::Of(atom));
        const std::optional<Activated> g = reader.ReadActivation(candidate);
        const std::optional<Activation> named = g ? g->Under(f->clip) : std::nullopt;
        if (!rest.is_zero() || !i || !named || i->Under(f->clip) != f->activation) continue;
        Step start = *StartStep(OpCode::kLstm, output);
        start.cell.attributes = {f->activation, *named, reading.activation, f->clip, cell_clip};
        start.cell_output = reading.cell_state;
        start.cell_state = update.previous;
        std::vector<Step> steps =
            MatchSums(start, {i->argument, f->argument, g->argument, o->argument}, reader);
        if (!steps.empty() && (!update.later_form || forms_.AdmitLater())) return steps;
        Miss("the gates of its LSTM are not sums of two products and their biases");
      }
    }
  }
  return {};
}

}  // namespace rondo::fusion
