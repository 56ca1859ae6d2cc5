// What only an LSTM's step has: the output gate and the cell state.

#include <algorithm>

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

// s' = f s + i g, where i is the factor that has f's activation.
std::vector<Step> StepMatcher::MatchLstm(TensorId output, AffineReader& reader) {
  for (const LstmOutput& reading : ReadLstmOutput(output)) {
    Polynomial cell = algebra_.Open(tracer_.Whole(reading.cell_state));
    const float cell_clip = reader.RemoveClip(cell);
    const std::vector<AtomId> atoms = cell.atoms();
    auto previous = std::find_if(atoms.begin(), atoms.end(), [&](AtomId atom) {
      return algebra_.atom(atom).kind == AtomKind::kValue;
    });
    // A first step may start from a stored cell state.
    if (previous == atoms.end()) {
      previous = std::find_if(atoms.begin(), atoms.end(), [&](AtomId atom) {
        return algebra_.atom(atom).kind == AtomKind::kConstant;
      });
    }
    if (previous == atoms.end()) continue;
    Polynomial fresh;
    Polynomial forget;
    cell.Separate(*previous, fresh, forget);
    const std::optional<Activated> o = reader.ReadActivation(reading.gate);
    const std::optional<Activated> f = reader.ReadActivation(forget);
    if (!o || !f || o->Under(f->clip) != f->activation) continue;
    for (const AtomId atom : fresh.atoms()) {
      Polynomial rest;
      Polynomial candidate;
      fresh.Separate(atom, rest, candidate);
      const std::optional<Activated> i = reader.ReadActivation(Polynomial::Of(atom));
      const std::optional<Activated> g = reader.ReadActivation(candidate);
      const std::optional<Activation> named = g ? g->Under(f->clip) : std::nullopt;
      if (!rest.is_zero() || !i || !named || i->Under(f->clip) != f->activation) continue;
      Step start = *StartStep(OpCode::kLstm, output);
      start.cell.attributes = {f->activation, *named, reading.activation, f->clip, cell_clip};
      start.cell_output = reading.cell_state;
      start.cell_state = {algebra_.atom(*previous).elements, algebra_.atom(*previous).elements};
      std::vector<Step> steps =
          MatchSums(start, {i->argument, f->argument, g->argument, o->argument}, reader);
      if (!steps.empty()) return steps;
      Miss("the gates of its LSTM are not sums of two products and their biases");
    }
  }
  return {};
}

}  // namespace rondo::fusion
