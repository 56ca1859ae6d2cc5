// The first step of an unrolled layer, after the exporter has folded its zero state away. What is
// left of the recurrent term is a copy of its bias, perhaps summed with the input's, so the biases
// are compared by value and the cell's own stand in for them.

#include <algorithm>

#include "passes/fusion/step.h"

namespace rondo::fusion {

std::optional<Step> StepMatcher::MatchFirst(const Cell& cell, TensorId output) {
  std::optional<Step> step = StartStep(cell.op, output);
  if (!step || step->frame.shape[1] != cell.units() || editor_.writer(output) == nullptr)
    return std::nullopt;
  step->cell = cell;
  AffineReader reader(editor_, algebra_, cell.units());
  const Polynomial value = WithoutZeros(algebra_.Open(tracer_.Whole(output)));
  const bool matches =
      cell.op == OpCode::kGru ? MatchFirstGru(*step, value, reader)
      : cell.op == OpCode::kLstm
          ? MatchFirstLstm(*step, reader)
          : MatchFirstGate(
                *step, 0, reader.ArgumentOf(value, cell.attributes.candidate, cell.attributes.clip),
                reader);
  if (!matches) return std::nullopt;
  FindMasking(*step);
  return step;
}

// An exporter that folds nothing may still write the zero state as several constants.
Polynomial StepMatcher::WithoutZeros(const Polynomial& value) {
  const auto is_zero = [&](AtomId id) {
    const Atom& atom = algebra_.atom(id);
    const TensorId tensor = atom.elements.tensor;
    if (atom.kind == AtomKind::kProduct)
      return tracer_.Uniform(editor_.writer(tensor)->inputs[0]) == 0.0;
    return atom.kind == AtomKind::kValue && tracer_.Uniform(tensor) == 0.0;
  };
  Polynomial rest;
  for (const auto& [atoms, coefficient] : value.terms()) {
    if (std::none_of(atoms.begin(), atoms.end(), is_zero)) rest.Add(atoms, coefficient);
  }
  return rest;
}

// sum = W x + b + c, with the step's x. The candidate of a GRU that resets after has no c here.
bool StepMatcher::MatchFirstGate(Step& step, int index, const std::optional<Polynomial>& sum,
                                 AffineReader& reader) {
  if (!sum) return false;
  const Cell& cell = step.cell;
  const Gate& gate = cell.gates[index];
  std::vector<const Elements*> biases = {&gate.input_bias, &gate.recurrent_bias};
  if (cell.op == OpCode::kGru && cell.attributes.reset_after && index == 2) biases.pop_back();
  const Polynomial terms = WithoutZeros(*sum);
  for (const AtomId atom : terms.atoms()) {
    if (algebra_.atom(atom).kind != AtomKind::kProduct) continue;
    Polynomial constants;
    Polynomial factor;
    terms.Separate(atom, constants, factor);
    const std::optional<Projection> projection = reader.ReadProjection(atom);
    if (!IsNear(factor.AsNumber().value_or(0), 1) || !projection ||
        !IsSameMatrix(editor_, projection->weights, gate.input_weights) ||
        !reader.EqualsBiases(constants, biases) ||
        (step.x.source.tensor != kNone && step.x.source != projection->source)) {
      return false;
    }
    step.x = {projection->operand, projection->source};
    step.products.push_back(algebra_.atom(atom).elements.tensor);
    return true;
  }
  return false;
}

// h' = (1 - z) n or else z n, with n = g(Wn x + bn + r cn)
bool StepMatcher::MatchFirstGru(Step& step, const Polynomial& value, AffineReader& reader) {
  const RecurrentAttributes& attributes = step.cell.attributes;
  const auto matches_gate = [&](int index, AtomId atom) {
    return MatchFirstGate(step, index,
                          reader.ArgumentOf(Polynomial::Of(atom), attributes.gate, attributes.clip),
                          reader);
  };
  for (const AtomId update : value.atoms()) {
    Polynomial closed;
    Polynomial slope;
    value.Separate(update, closed, slope);
    const Polynomial open = closed + slope;
    if (!(attributes.update_admits ? closed : open).is_zero() || !matches_gate(0, update)) continue;
    const std::optional<Polynomial> sum = reader.ArgumentOf(
        attributes.update_admits ? open : closed, attributes.candidate, attributes.clip);
    if (!sum) return false;
    if (!attributes.reset_after) return MatchFirstGate(step, 2, sum, reader);

    AtomId reset = kNone;
    for (const AtomId atom : sum->atoms()) {
      if (algebra_.atom(atom).kind == AtomKind::kActivation) reset = atom;
    }
    Polynomial plain;
    Polynomial scaled;
    sum->Separate(reset, plain, scaled);
    return (reset == kNone || matches_gate(1, reset)) && MatchFirstGate(step, 2, plain, reader) &&
           reader.EqualsBiases(WithoutZeros(scaled), {&step.cell.gates[2].recurrent_bias});
  }
  return false;
}

// s' = i g
bool StepMatcher::MatchFirstLstm(Step& step, AffineReader& reader) {
  const RecurrentAttributes& attributes = step.cell.attributes;
  for (const LstmOutput& reading : ReadLstmOutput(step.output)) {
    if (reading.activation != attributes.output ||
        !MatchFirstGate(step, 3, reader.ArgumentOf(reading.gate, attributes.gate, attributes.clip),
                        reader)) {
      continue;
    }
    Polynomial cell = algebra_.Open(tracer_.Whole(reading.cell_state));
    if (reader.RemoveClip(cell) != attributes.cell_clip) continue;
    cell = WithoutZeros(cell);
    for (const AtomId atom : cell.atoms()) {
      Polynomial rest;
      Polynomial candidate;
      cell.Separate(atom, rest, candidate);
      if (rest.is_zero() &&
          MatchFirstGate(step, 0,
                         reader.ArgumentOf(Polynomial::Of(atom), attributes.gate, attributes.clip),
                         reader) &&
          MatchFirstGate(step, 2,
                         reader.ArgumentOf(candidate, attributes.candidate, attributes.clip),
                         reader)) {
        step.cell_output = reading.cell_state;
        return true;
      }
    }
  }
  return false;
}

}  // namespace rondo::fusion
