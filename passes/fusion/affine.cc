#include "passes/fusion/affine.h"

#include <cmath>

namespace rondo::fusion {
namespace {

bool IsUnitClamp(const Activation& activation) {
  return activation == Activation{ActivationKind::kClamp, 0, 1};
}

bool IsClip(const Activation& activation) {
  return activation.kind == ActivationKind::kClamp && activation.alpha == -activation.beta &&
         activation.beta > 0 && std::isfinite(activation.beta);
}

// Columns [first, first + count) of each row.
Elements Columns(const Elements& matrix, int length, int first, int count) {
  Elements part{matrix.tensor};
  for (auto row = matrix.indices.begin(); row != matrix.indices.end(); row += length)
    part.indices.insert(part.indices.end(), row + first, row + first + count);
  return part;
}

}  // namespace

std::optional<Activation> NameClamp(const Activation& activation) {
  if (activation.kind != ActivationKind::kClamp) return activation;
  if (std::isfinite(activation.alpha) && std::isfinite(activation.beta)) return activation;
  if (activation.alpha == 0 && activation.beta > 0) return Activation{ActivationKind::kRelu};
  return std::nullopt;
}

std::optional<Activation> Activated::Under(float cell_wide_clip) const {
  if (clip == cell_wide_clip) return activation;
  // The algebra has merged the clip into a piecewise-linear activation.
  if (clip != 0 || activation.kind != ActivationKind::kClamp ||
      activation.alpha < -cell_wide_clip || activation.beta > cell_wide_clip) {
    return std::nullopt;
  }
  const bool is_relu = activation.alpha == 0 && activation.beta == cell_wide_clip;
  return is_relu ? Activation{ActivationKind::kRelu} : activation;
}

float AffineReader::RemoveClip(Polynomial& value) const {
  const Atom* atom = algebra_.AsAtom(value, AtomKind::kActivation);
  if (atom == nullptr || !IsClip(atom->activation)) return 0;
  value = atom->argument;
  return atom->activation.beta;
}

std::optional<Activated> AffineReader::ReadActivation(const Polynomial& value) const {
  std::optional<Activated> activated = ReadOuterActivation(value);
  if (activated) activated->clip = RemoveClip(activated->argument);
  return activated;
}

std::optional<Activated> AffineReader::ReadOuterActivation(const Polynomial& value) const {
  const Atom* atom = algebra_.AsAtom(value, AtomKind::kActivation);
  if (atom == nullptr) return Activated{{}, value};
  if (IsUnitClamp(atom->activation)) {
    // A hard sigmoid's slope is what multiplies the products, and its offset is the bare number.
    for (const auto& [atoms, slope] : atom->argument.terms()) {
      if (atoms.size() != 1) continue;
      const Atom& scaled = algebra_.atom(atoms[0]);
      if (scaled.kind != AtomKind::kProduct && !IsClip(scaled.activation)) continue;
      const double offset = atom->argument.constant_term();
      return Activated{
          {ActivationKind::kHardSigmoid, static_cast<float>(slope), static_cast<float>(offset)},
          (atom->argument - Polynomial::Number(offset)) * (1 / slope)};
    }
  }
  const std::optional<Activation> named = NameClamp(atom->activation);
  if (!named) return std::nullopt;
  return Activated{*named, atom->argument};
}

std::optional<Polynomial> AffineReader::ArgumentOf(const Polynomial& value,
                                                   const Activation& activation, float clip) const {
  if (clip > 0) {
    const std::optional<Activated> activated = ReadActivation(value);
    if (!activated || activated->Under(clip) != activation) return std::nullopt;
    return activated->argument;
  }
  if (activation.kind == ActivationKind::kLinear) return value;
  const Atom* atom = algebra_.AsAtom(value, AtomKind::kActivation);
  if (atom == nullptr) return std::nullopt;
  if (activation.kind == ActivationKind::kHardSigmoid && IsUnitClamp(atom->activation))
    return (atom->argument - Polynomial::Number(activation.beta)) * (1.0 / activation.alpha);
  if (NameClamp(atom->activation) != activation) return std::nullopt;
  return atom->argument;
}

std::optional<Projection> AffineReader::ReadProjection(AtomId product) {
  const Elements& output = algebra_.atom(product).elements;
  const Node& node = *editor_.writer(output.tensor);
  const Shape& shape = editor_.fact(node.inputs[1]).shape;
  if (!editor_.is_stored(node.inputs[1]) || editor_.fact(node.inputs[1]).type != DType::kFloat32 ||
      Product(shape, 0, shape.rank() - 2) != 1 || shape.size() == 0 ||
      !IsTraceable(editor_.fact(node.inputs[0]))) {
    return std::nullopt;
  }
  Projection projection{product, &node, {node.inputs[1]}, {node.inputs[0]}};
  Matrix& weights = projection.weights;
  if (node.op == OpCode::kMatMul) {
    if (node.attributes.as<MatMulAttributes>().transpose_a) return std::nullopt;
    weights.transposed = !node.attributes.as<MatMulAttributes>().transpose_b;
  }
  weights.columns = shape[shape.rank() - (weights.transposed ? 2 : 1)];
  const int width = static_cast<int>(shape.size()) / weights.columns;

  // Each sample must come from one row of the product, and each unit from one column.
  for (int unit = 0; unit < units_; ++unit) weights.rows.push_back(output.indices[unit] % width);
  for (int first = 0; first < output.size(); first += units_) {
    const int row = output.indices[first] / width;
    for (int unit = 0; unit < units_; ++unit) {
      if (output.indices[first + unit] != row * width + weights.rows[unit]) return std::nullopt;
    }
    for (int column = 0; column < weights.columns; ++column)
      projection.operand.indices.push_back(row * weights.columns + column);
  }
  projection.source = algebra_.Source(projection.operand);
  return projection;
}

// W [x, h] is Wx x + Wh h. The state is the last of the joined tensors, or else the first.
void AffineReader::SplitJoinedOperand(std::vector<Projection>& projections) {
  if (projections.size() != 1) return;
  const Elements operand = projections[0].operand;
  const Node* join = editor_.writer(operand.tensor, OpCode::kConcat);
  if (join == nullptr) join = editor_.writer(projections[0].source.tensor, OpCode::kConcat);
  const int length = projections[0].weights.columns;
  if (join == nullptr || length <= units_) return;
  const Shape& last = editor_.fact(join->inputs.back()).shape;
  const int cut = last.rank() > 0 && last.back() == units_ ? length - units_ : units_;
  projections.push_back(projections[0]);
  projections[0].weights.columns = cut;
  projections[1].weights.first_column = cut;
  projections[1].weights.columns = length - cut;
  for (Projection& part : projections) {
    part.operand = Columns(operand, length, part.weights.first_column, part.weights.columns);
    part.source = algebra_.Source(part.operand);
  }
}

std::optional<Affine> AffineReader::ReadAffine(const Polynomial& sum) {
  Affine affine;
  for (const auto& [atoms, coefficient] : sum.terms()) {
    if (atoms.size() != 1 || !IsNear(coefficient, 1)) return std::nullopt;
    const Atom& atom = algebra_.atom(atoms[0]);
    if (atom.kind == AtomKind::kProduct) {
      std::optional<Projection> projection = ReadProjection(atoms[0]);
      if (!projection) return std::nullopt;
      affine.projections.push_back(*std::move(projection));
      continue;
    }
    if (atom.kind != AtomKind::kConstant) return std::nullopt;
    Elements bias = atom.elements;
    for (int i = units_; i < bias.size(); ++i) {
      if (bias.indices[i] != bias.indices[i - units_]) return std::nullopt;
    }
    bias.indices.resize(units_);
    affine.biases.push_back({std::move(bias), atom.product});
  }
  return affine;
}

bool AffineReader::EqualsBiases(const Polynomial& constants,
                                const std::vector<const Elements*>& biases) const {
  int count = units_;
  for (const auto& [atoms, coefficient] : constants.terms()) {
    if (atoms.empty()) continue;
    if (atoms.size() > 1 || algebra_.atom(atoms[0]).kind != AtomKind::kConstant) return false;
    count = algebra_.atom(atoms[0]).elements.size();
  }
  const auto at = [&](const Elements& elements, int i) {
    return elements.tensor == kNone ? 0
                                    : NumberAt(editor_.fact(elements.tensor), elements.indices[i]);
  };
  for (int i = 0; i < count; ++i) {
    double found = 0;
    for (const auto& [atoms, coefficient] : constants.terms())
      found += coefficient * (atoms.empty() ? 1 : at(algebra_.atom(atoms[0]).elements, i));
    double expected = 0;
    for (const Elements* bias : biases) expected += at(*bias, i % units_);
    if (!IsNear(found, expected)) return false;
  }
  return true;
}

}  // namespace rondo::fusion
