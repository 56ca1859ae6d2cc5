#include "passes/fusion/algebra.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/traits.h"

namespace rondo::fusion {
namespace {

// No cell or normalisation comes near these. Anything larger is left as one atom.
constexpr std::size_t kMaxTerms = 32;
constexpr std::size_t kMaxDegree = 6;
constexpr int kMaxDepth = 48;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

Activation Clamp(double low, double high) {
  return {ActivationKind::kClamp, static_cast<float>(low), static_cast<float>(high)};
}

bool IsSmall(const Polynomial& polynomial) {
  return polynomial.terms().size() <= kMaxTerms &&
         std::all_of(polynomial.terms().begin(), polynomial.terms().end(), [](const auto& term) {
           return term.first.size() <= kMaxDegree && std::isfinite(term.second);
         });
}

// An LSTM's cell state goes into the next step's product, and through an activation or else
// straight into the product with a second gate.
bool LooksLikeCellState(const Editor& editor, TensorId id) {
  bool multiplied = false;
  bool activated = false;
  int gates = 0;
  for (const Node* node : editor.readers(id)) {
    activated |= ActivationOf(*node).has_value();
    if (node->op != OpCode::kMul) continue;
    multiplied = true;
    const TensorId other = node->inputs[node->inputs[0] == id ? 1 : 0];
    if (editor.writer(other, OpCode::kLogistic) != nullptr) ++gates;
  }
  return (multiplied && activated) || gates == 2;
}

}  // namespace

bool IsNear(double a, double b) { return std::abs(a - b) <= 1e-6 * std::max(1.0, std::abs(b)); }

void Polynomial::Add(Monomial atoms, double coefficient) {
  const auto term = terms_.try_emplace(std::move(atoms), 0).first;
  term->second += coefficient;
  // Terms cancel up to rounding, but a small number such as an epsilon stays.
  if (std::abs(term->second) <= 1e-6 * std::abs(coefficient)) terms_.erase(term);
}

double Polynomial::constant_term() const {
  const auto term = terms_.find({});
  return term == terms_.end() ? 0 : term->second;
}

std::optional<double> Polynomial::AsNumber() const {
  if (terms_.size() > (terms_.contains({}) ? 1 : 0)) return std::nullopt;
  return constant_term();
}

AtomId Polynomial::AsAtom() const {
  if (terms_.size() != 1) return kNone;
  const auto& [atoms, coefficient] = *terms_.begin();
  return atoms.size() == 1 && IsNear(coefficient, 1) ? atoms[0] : kNone;
}

std::vector<AtomId> Polynomial::atoms() const {
  std::vector<AtomId> all;
  for (const auto& term : terms_) all.insert(all.end(), term.first.begin(), term.first.end());
  std::sort(all.begin(), all.end());
  all.erase(std::unique(all.begin(), all.end()), all.end());
  return all;
}

void Polynomial::Separate(AtomId atom, Polynomial& without, Polynomial& with) const {
  without = with = {};
  for (const auto& term : terms_) {
    Monomial rest = term.first;
    const auto found = std::find(rest.begin(), rest.end(), atom);
    Polynomial& part = found == rest.end() ? without : with;
    if (found != rest.end()) rest.erase(found);
    part.Add(std::move(rest), term.second);
  }
}

Polynomial Polynomial::operator+(const Polynomial& other) const {
  Polynomial sum = *this;
  for (const auto& [atoms, coefficient] : other.terms_) sum.Add(atoms, coefficient);
  return sum;
}

Polynomial Polynomial::operator*(const Polynomial& other) const {
  Polynomial product;
  for (const auto& [a, a_coefficient] : terms_) {
    for (const auto& [b, b_coefficient] : other.terms_) {
      Monomial atoms(a.size() + b.size());
      std::merge(a.begin(), a.end(), b.begin(), b.end(), atoms.begin());
      product.Add(std::move(atoms), a_coefficient * b_coefficient);
    }
  }
  return product;
}

Polynomial Polynomial::operator*(double factor) const { return *this * Number(factor); }

std::optional<Activation> ActivationOf(const Node& node) {
  switch (node.op) {
    case OpCode::kLogistic:
      return Activation{ActivationKind::kSigmoid};
    case OpCode::kTanh:
      return Activation{ActivationKind::kTanh};
    case OpCode::kElu:
      return Activation{ActivationKind::kElu, 1};
    case OpCode::kSoftplus:
      return Activation{ActivationKind::kSoftplus};
    case OpCode::kLeakyRelu:
      return Activation{ActivationKind::kLeakyRelu,
                        node.attributes.as<LeakyReluAttributes>().alpha};
    case OpCode::kRelu:
      return Clamp(0, kInfinity);
    case OpCode::kRelu6:
      return Clamp(0, 6);
    case OpCode::kRelu0To1:
      return Clamp(0, 1);
    case OpCode::kReluN1To1:
      return Clamp(-1, 1);
    default:
      return std::nullopt;
  }
}

Algebra::Algebra(const Editor& editor, Tracer& tracer, Forms& forms, Subject subject)
    : editor_(editor),
      tracer_(tracer),
      forms_(forms),
      subject_(subject),
      through_(subject == Subject::kCells ? Through::kOnes : Through::kMoves),
      stops_(editor.facts().size()) {
  for (const int block : editor.blocks()) {
    for (const Node& node : editor.nodes(block)) {
      if (subject == Subject::kNorms) {
        if (node.op == OpCode::kMean || node.op == OpCode::kSum) MarkStop(node.inputs[0]);
      } else if (IsMatrixProduct(node.op)) {
        MarkStop(node.inputs[0]);
      } else if (node.op == OpCode::kAdd || node.op == OpCode::kMul ||
                 node.op == OpCode::kMaximum || node.op == OpCode::kMinimum) {
        if (LooksLikeCellState(editor, node.outputs[0])) MarkStop(node.outputs[0]);
      }
    }
  }
}

// Marks the tensor and every source that a trace from it may reach.
void Algebra::MarkStop(TensorId id) {
  std::vector<TensorId> pending = {id};
  while (!pending.empty()) {
    const TensorId next = pending.back();
    pending.pop_back();
    if (stops_[next]) continue;
    stops_[next] = true;
    const Node* node = editor_.writer(next);
    if (node == nullptr) continue;
    if (IsJoin(node->op)) {
      pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
    } else if (OnlyMoves(node->op) || node->op == OpCode::kCast) {
      pending.push_back(node->inputs[0]);
    } else if (node->op == OpCode::kMul && through_ == Through::kOnes) {
      for (int side = 0; side < 2; ++side) {
        if (tracer_.Uniform(node->inputs[1 - side]) == 1.0) pending.push_back(node->inputs[side]);
      }
    }
  }
}

const Atom* Algebra::AsAtom(const Polynomial& polynomial, AtomKind kind) const {
  const AtomId id = polynomial.AsAtom();
  return id != kNone && atoms_[id].kind == kind ? &atoms_[id] : nullptr;
}

AtomId Algebra::AddAtom(Atom atom) {
  atoms_.push_back(std::move(atom));
  return static_cast<AtomId>(atoms_.size()) - 1;
}

Polynomial Algebra::Leaf(AtomKind kind, const Elements& source) {
  const auto [leaf, is_new] = leaves_.try_emplace(source, kNone);
  if (is_new) leaf->second = AddAtom({kind, source});
  return Polynomial::Of(leaf->second);
}

Elements Algebra::Source(Elements elements) {
  if (subject_ == Subject::kCells || editor_.is_stored(elements.tensor))
    return tracer_.Trace(std::move(elements), through_);
  Elements source = tracer_.Trace(elements, through_);
  if (editor_.fact(source.tensor).shape.size() <= source.indices.size() || !forms_.AdmitLater())
    return source;
  return tracer_.EarliestWhole(std::move(elements), through_).value_or(source);
}

Polynomial Algebra::Expand(const Elements& elements) {
  const Elements source = Source(elements);
  return stops_[source.tensor] ? Leaf(AtomKind::kValue, source) : OpenSource(source);
}

Polynomial Algebra::Open(const Elements& elements) { return OpenSource(Source(elements)); }

Polynomial Algebra::OpenSource(const Elements& source) {
  const TensorId id = source.tensor;
  const Tensor& fact = editor_.fact(id);
  if (fact.type != DType::kFloat32 || depth_ == kMaxDepth) return Leaf(AtomKind::kValue, source);
  const Node* node = editor_.writer(id);
  if (editor_.is_stored(id) || node == nullptr || node->op == OpCode::kFill) {
    const bool symbol =
        editor_.is_stored(id) && subject_ == Subject::kNorms && fact.shape.rank() > 0;
    const std::optional<double> number = symbol ? std::nullopt : tracer_.Uniform(id);
    if (number && std::isfinite(*number)) return Polynomial::Number(*number);
    return Leaf(editor_.is_stored(id) ? AtomKind::kConstant : AtomKind::kValue, source);
  }
  if (const auto found = opened_.find(source); found != opened_.end()) return found->second;
  ++depth_;
  std::optional<Polynomial> opened = OpenNode(*node, source);
  --depth_;
  if (!opened || !IsSmall(*opened)) return opened_[source] = Leaf(AtomKind::kValue, source);
  return opened_[source] = *std::move(opened);
}

std::optional<Polynomial> Algebra::OpenNode(const Node& node, const Elements& output) {
  const auto input = [&](int index) { return Expand(tracer_.Operand(node, index, output)); };
  switch (node.op) {
    case OpCode::kAdd:
      return OpenAdd(node, output);
    case OpCode::kSub:
      return input(0) - input(1);
    case OpCode::kNeg:
      return input(0) * -1;
    case OpCode::kMul:
      return Multiply(input(0), input(1));
    case OpCode::kDiv:
      if (const std::optional<double> divisor = tracer_.Uniform(node.inputs[1]))
        return Multiply(input(0), Polynomial::Number(1 / *divisor));
      return Multiply(input(0), Raise(input(1), -1));
    default:
      break;
  }
  if (subject_ == Subject::kCells) {
    if (IsMatrixProduct(node.op)) return OpenProduct(node, output);
    if (const std::optional<Activation> activation = ActivationOf(node))
      return Activate(*activation, input(0));
    if (node.op != OpCode::kMinimum && node.op != OpCode::kMaximum) return std::nullopt;
    for (int side = 0; side < 2; ++side) {
      const std::optional<double> bound = tracer_.Uniform(node.inputs[1 - side]);
      if (!bound) continue;
      const bool above = node.op == OpCode::kMaximum;
      return Activate(above ? Clamp(*bound, kInfinity) : Clamp(-kInfinity, *bound), input(side));
    }
    return std::nullopt;
  }
  switch (node.op) {
    case OpCode::kSquare:
      return Raise(input(0), 2);
    case OpCode::kSquaredDifference:
      return Raise(input(0) - input(1), 2);
    case OpCode::kSqrt:
      return Raise(input(0), 0.5);
    case OpCode::kRsqrt:
      return Raise(input(0), -0.5);
    case OpCode::kPow:
      if (const std::optional<double> exponent = tracer_.Uniform(node.inputs[1]))
        return Raise(input(0), *exponent);
      return std::nullopt;
    case OpCode::kMean:
      return Polynomial::Of(AddAtom({AtomKind::kMean, output}));
    case OpCode::kSum:
      return Polynomial::Of(AddAtom({AtomKind::kSum, output}));
    default:
      return std::nullopt;
  }
}

Polynomial Algebra::OpenProduct(const Node& node, const Elements& output) {
  const AtomId product = AddAtom({AtomKind::kProduct, output});
  if (node.input(2) == kNone) return Polynomial::Of(product);
  Elements bias{node.inputs[2], output.indices};
  const int columns = editor_.fact(output.tensor).shape.back();
  for (int& index : bias.indices) index %= columns;
  const AtomKind kind = editor_.is_stored(bias.tensor) ? AtomKind::kConstant : AtomKind::kValue;
  return Polynomial::Of(product) +
         Polynomial::Of(AddAtom({.kind = kind, .elements = std::move(bias), .product = product}));
}

// Each bias is an atom of its own, since a file may use one constant for two of them.
Polynomial Algebra::OpenAdd(const Node& node, const Elements& output) {
  const Shape& shape = editor_.fact(output.tensor).shape;
  for (int side = 0; side < 2 && subject_ == Subject::kCells; ++side) {
    if (!editor_.is_stored(node.inputs[side])) continue;
    Elements bias = Source(tracer_.Operand(node, side, output));
    const Shape& stored = editor_.fact(bias.tensor).shape;
    if (stored.rank() == 0 || shape.rank() == 0 || (stored.size() == 1 && shape.back() != 1))
      continue;
    const Polynomial sum = Expand(tracer_.Operand(node, 1 - side, output));
    const bool affine = std::any_of(sum.terms().begin(), sum.terms().end(), [&](const auto& term) {
      return AsAtom({term.first, term.second}, AtomKind::kProduct) != nullptr;
    });
    if (!affine) continue;
    return sum + Polynomial::Of(AddAtom({.kind = AtomKind::kConstant,
                                         .elements = std::move(bias),
                                         .product = sum.AsAtom()}));
  }
  return Expand(tracer_.Operand(node, 0, output)) + Expand(tracer_.Operand(node, 1, output));
}

Polynomial Algebra::Multiply(Polynomial a, Polynomial b) {
  for (int side = 0; side < 2; ++side, std::swap(a, b)) {
    // relu6(x + 3) / 6 is clamp(x / 6 + 1 / 2, 0, 1).
    const Atom* clamp = AsAtom(a, AtomKind::kActivation);
    const std::optional<double> factor = b.AsNumber();
    if (clamp != nullptr && clamp->activation.kind == ActivationKind::kClamp && factor > 0.0 &&
        IsNear(clamp->activation.beta * *factor, 1)) {
      return Activate(Clamp(clamp->activation.alpha * *factor, 1), clamp->argument * *factor);
    }
    // What divides a sum is a count, not a scale.
    const Atom* constant = AsAtom(b, AtomKind::kConstant);
    if (constant != nullptr && AsAtom(a, AtomKind::kSum) != nullptr) {
      if (const std::optional<double> number = tracer_.Uniform(constant->elements.tensor))
        return a * *number;
    }
  }
  return a * b;
}

Polynomial Algebra::Activate(Activation activation, Polynomial argument) {
  const Atom* inner = AsAtom(argument, AtomKind::kActivation);
  if (activation.kind == ActivationKind::kClamp && inner != nullptr &&
      inner->activation.kind == ActivationKind::kClamp) {
    const Activation both = Clamp(std::max(activation.alpha, inner->activation.alpha),
                                  std::min(activation.beta, inner->activation.beta));
    if (both.alpha < both.beta) return Activate(both, inner->argument);
  }
  return Polynomial::Of(AddAtom(
      {.kind = AtomKind::kActivation, .argument = std::move(argument), .activation = activation}));
}

Polynomial Algebra::Raise(Polynomial base, double exponent) {
  if (exponent == 2) return base * base;
  const Atom* root = AsAtom(base, AtomKind::kPower);
  if (root != nullptr && root->exponent == 0.5 && exponent == -1)
    return Raise(root->argument, -0.5);
  return Polynomial::Of(
      AddAtom({.kind = AtomKind::kPower, .argument = std::move(base), .exponent = exponent}));
}

}  // namespace rondo::fusion
