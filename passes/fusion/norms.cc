// Every spelling of a normalisation expands to
//
//   scale x s - scale m s + shift,    s = (v + epsilon)^-1/2  or  1 / (v^1/2 + epsilon)
//
// Which elements share their moments m and v then tells an instance norm from a layer norm, and
// both from a group norm, however the tensors were reshaped on the way.

#include <algorithm>
#include <cmath>

#include "passes/fusion/algebra.h"
#include "passes/fusion/passes.h"
#include "passes/fusion/rearrange.h"
#include "passes/fusion/weights.h"

namespace rondo::fusion {
namespace {

// For each element of `shape` in order, its position among the axes that `kept` has a bit for.
std::vector<int> Positions(const Shape& shape, unsigned kept) {
  View view{shape, shape};
  int stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    view.strides[axis] = (kept >> axis & 1) != 0 ? stride : 0;
    if ((kept >> axis & 1) != 0) stride *= shape[axis];
  }
  return Locate(view);
}

// Renumbers groups in the order in which they first appear, so that equal partitions are equal.
std::vector<int> Canonical(std::vector<int> groups) {
  std::vector<int> numbers(*std::max_element(groups.begin(), groups.end()) + 1, kNone);
  int count = 0;
  for (int& group : groups) {
    if (numbers[group] == kNone) numbers[group] = count++;
    group = numbers[group];
  }
  return groups;
}

// result[i] = values[order[i]]
std::vector<int> Permute(const std::vector<int>& values, const std::vector<int>& order) {
  std::vector<int> result = order;
  for (int& index : result) index = values[index];
  return result;
}

// The inverse, if `order` is a permutation.
std::optional<std::vector<int>> Invert(const std::vector<int>& order) {
  std::vector<int> inverse(order.size(), kNone);
  for (int i = 0; i < std::ssize(order); ++i) {
    if (order[i] >= std::ssize(order) || inverse[order[i]] != kNone) return std::nullopt;
    inverse[order[i]] = i;
  }
  return inverse;
}

// One op that would do, and on which layout.
struct Reading {
  OpCode op;
  NormAttributes attributes;
  Layout layout;
  std::vector<int> order;  // For each element of `layout`, its place in the node's output.
  Elements scale;
  Elements shift;
};

class NormMatcher {
 public:
  NormMatcher(Editor& editor, Tracer& tracer, Algebra& algebra, TensorId output)
      : editor_(editor), tracer_(tracer), algebra_(algebra), output_(output) {}

  // Whether the output is a normalisation over any groups of elements at all.
  bool Match();
  std::optional<Reading> ChooseReading();
  // Takes for x the tensor that the mean reads, rather than the one that its elements come from.
  void StartAtTheMean();
  const Elements& x() const { return x_; }
  // Whether some reading had the right groups, whatever else was wrong with it.
  bool has_known_groups() const { return has_known_groups_; }

 private:
  const Atom& atom(AtomId id) const { return algebra_.atom(id); }
  bool IsMoment(AtomId id) const {
    return atom(id).kind == AtomKind::kMean || atom(id).kind == AtomKind::kSum;
  }
  Polynomial Evaluate(Polynomial value, const std::vector<AtomId>& kept = {});
  Elements OperandOf(AtomId moment) const {
    return tracer_.Whole(editor_.writer(atom(moment).elements.tensor)->inputs[0]);
  }
  bool AveragesAlike(AtomId moment, double coefficient, const Elements& frame,
                     const Elements& operand);
  bool IsMeanOfX(const Polynomial& value, const Elements& frame);
  bool IsSquareOfX(const Polynomial& value, Elements& frame);
  bool MatchVariance(const Polynomial& variance);
  bool MatchDivisor(const Atom& power);
  bool MatchAffine(Reading& reading, unsigned parameter_axes);
  std::optional<Reading> ReadAs(const Layout& layout, const std::vector<int>& order);

  Editor& editor_;
  Tracer& tracer_;
  Algebra& algebra_;
  TensorId output_;
  Polynomial value_;
  Polynomial normalized_;  // (x - m) s
  AtomId mean_ = kNone;
  Elements x_;               // For each element of the output, its own.
  std::vector<int> groups_;  // For each element of x's tensor, which moments it has.
  NormAttributes attributes_;
  bool has_known_groups_ = false;
};

// Turns the constants that are one number everywhere into that number.
Polynomial NormMatcher::Evaluate(Polynomial value, const std::vector<AtomId>& kept) {
  for (const AtomId id : value.atoms()) {
    if (atom(id).kind != AtomKind::kConstant || std::count(kept.begin(), kept.end(), id) > 0)
      continue;
    const std::optional<double> number = tracer_.Uniform(atom(id).elements.tensor);
    if (!number) continue;
    Polynomial without;
    Polynomial with;
    value.Separate(id, without, with);
    value = without + with * *number;
  }
  return value;
}

// Whether coefficient * moment gives each element of x in `frame` the mean over its own group, with
// the same groups as all other moments. `operand` is the element of x behind each one reduced.
bool NormMatcher::AveragesAlike(AtomId moment, double coefficient, const Elements& frame,
                                const Elements& operand) {
  const Node& node = *editor_.writer(atom(moment).elements.tensor);
  const Tensor& input = editor_.fact(node.inputs[0]);
  const std::optional<std::vector<int>> places = Invert(operand.indices);
  if (operand.tensor != x_.tensor || frame.tensor != x_.tensor || operand.size() != x_.size() ||
      !places || !editor_.is_known(node.inputs[1])) {
    return false;
  }
  unsigned reduced = 0;
  for (const std::int64_t axis : IntsOf(editor_.fact(node.inputs[1])))
    reduced |= 1U << *ResolveAxis(axis, input.shape.rank());
  if (atom(moment).kind == AtomKind::kSum) {
    if ((reduced & input.dynamic_axes) != 0) return false;
    coefficient *= x_.size() / static_cast<double>(editor_.fact(node.outputs[0]).shape.size());
  }
  const std::vector<int> groups = Permute(Positions(input.shape, ~reduced), *places);
  if (groups_.empty()) groups_ = Canonical(groups);
  return IsNear(coefficient, 1) &&
         Permute(groups, frame.indices) == atom(moment).elements.indices &&
         Canonical(groups) == groups_;
}

bool NormMatcher::IsMeanOfX(const Polynomial& value, const Elements& frame) {
  if (value.terms().size() != 1) return false;
  const auto& [atoms, coefficient] = *value.terms().begin();
  return atoms.size() == 1 && IsMoment(atoms[0]) &&
         AveragesAlike(atoms[0], coefficient, frame, algebra_.Source(OperandOf(atoms[0])));
}

// Whether value = (x - m)^2, or x^2. Sets `frame` to the elements of x.
bool NormMatcher::IsSquareOfX(const Polynomial& value, Elements& frame) {
  for (const AtomId id : value.atoms()) {
    if (atom(id).kind != AtomKind::kValue) continue;
    frame = atom(id).elements;
    const Polynomial x = Polynomial::Of(id);
    Polynomial without;
    Polynomial with;
    value.Separate(id, without, with);
    const Polynomial mean = (x - with) * 0.5;
    return (value - (x - mean) * (x - mean)).is_zero() &&
           (mean.is_zero() || IsMeanOfX(mean, frame));
  }
  return false;
}

// mean((x - m)^2), or mean(x^2) - m^2
bool NormMatcher::MatchVariance(const Polynomial& variance) {
  bool centred = false;
  int corrections = 0;
  int squares = 0;
  for (const auto& [atoms, coefficient] : variance.terms()) {
    if (atoms.size() == 2 && atoms[0] == atoms[1] && coefficient < 0 &&
        IsMeanOfX({{atoms[0]}, std::sqrt(-coefficient)}, x_)) {
      ++corrections;
      continue;
    }
    if (atoms.size() != 1 || !IsMoment(atoms[0])) return false;
    const Polynomial square = algebra_.Open(OperandOf(atoms[0]));
    Elements operand;
    if (!IsSquareOfX(square, operand) || !AveragesAlike(atoms[0], coefficient, x_, operand))
      return false;
    centred = square.terms().size() > 1;
    ++squares;
  }
  return squares == 1 && corrections == (centred ? 0 : 1);
}

bool NormMatcher::MatchDivisor(const Atom& power) {
  Polynomial base = Evaluate(power.argument);
  attributes_.epsilon = static_cast<float>(base.constant_term());
  base = base - Polynomial::Number(base.constant_term());
  attributes_.epsilon_outside_root = power.exponent == -1;
  if (!(attributes_.epsilon >= 0)) return false;
  if (power.exponent == -0.5) return MatchVariance(base);
  const Atom* root = algebra_.AsAtom(base, AtomKind::kPower);
  return power.exponent == -1 && root != nullptr && root->exponent == 0.5 &&
         MatchVariance(root->argument);
}

bool NormMatcher::Match() {
  value_ = algebra_.Open(tracer_.Whole(output_));
  AtomId x = kNone;
  AtomId mean = kNone;
  AtomId power = kNone;
  for (const AtomId id : value_.atoms()) {
    if (atom(id).kind == AtomKind::kConstant) continue;
    AtomId& slot = IsMoment(id) ? mean : atom(id).kind == AtomKind::kPower ? power : x;
    if (slot != kNone) return false;
    slot = id;
  }
  if (x == kNone || mean == kNone || power == kNone) return false;
  mean_ = mean;
  x_ = atom(x).elements;
  if (editor_.fact(x_.tensor).shape.size() != x_.indices.size() || !Invert(x_.indices))
    return false;
  const double count =
      x_.size() / static_cast<double>(editor_.fact(atom(mean).elements.tensor).shape.size());
  const Polynomial average({mean}, atom(mean).kind == AtomKind::kSum ? 1 / count : 1);
  normalized_ = (Polynomial::Of(x) - average) * Polynomial::Of(power);
  return IsMeanOfX(average, x_) && MatchDivisor(atom(power));
}

void NormMatcher::StartAtTheMean() {
  const Elements operand = OperandOf(mean_);
  const std::vector<int> sources = algebra_.Source(operand).indices;
  x_ = {operand.tensor, Permute(*Invert(sources), x_.indices)};
  groups_ = Permute(groups_, sources);
}

// Whether the output is scale * normalized + shift, with vectors along `parameter_axes`.
bool NormMatcher::MatchAffine(Reading& reading, unsigned parameter_axes) {
  const std::vector<int> positions = Positions(reading.layout.shape, parameter_axes);
  std::map<AtomId, Elements> vectors;
  std::vector<AtomId> kept;
  for (const AtomId id : value_.atoms()) {
    if (atom(id).kind != AtomKind::kConstant) continue;
    const std::vector<int> indices = Permute(atom(id).elements.indices, reading.order);
    Elements vector{atom(id).elements.tensor, std::vector<int>(positions.back() + 1)};
    for (std::size_t i = 0; i < positions.size(); ++i) vector.indices[positions[i]] = indices[i];
    if (Permute(vector.indices, positions) != indices) continue;
    // A constant that is stored once must not become several parameters.
    const bool single = editor_.fact(vector.tensor).shape.size() == 1;
    if (single && reading.op == OpCode::kInstanceNorm) vector.indices.resize(1);
    if (Canonical(vector.indices).back() != vector.size() - 1) continue;
    vectors[id] = std::move(vector);
    kept.push_back(id);
  }
  const Polynomial value = Evaluate(value_, kept);
  Polynomial expected = normalized_;
  Polynomial shift;
  for (const auto& [id, vector] : vectors) {
    const bool adds = value.terms().contains({id});
    Elements& operand = adds ? reading.shift : reading.scale;
    if (operand.tensor != kNone) return false;
    operand = vector;
    if (adds) shift = Polynomial::Of(id);
    if (!adds) expected = expected * Polynomial::Of(id);
  }
  return (value - expected - shift).is_zero();
}

std::optional<Reading> NormMatcher::ReadAs(const Layout& layout, const std::vector<int>& order) {
  const Shape& shape = layout.shape;
  const std::vector<int> groups = Canonical(Permute(groups_, Permute(x_.indices, order)));
  std::optional<Reading> best;
  int best_score = -1;
  const auto consider = [&](OpCode op, int axis, unsigned group_axes, unsigned parameter_axes) {
    Reading reading{op, attributes_, layout, order};
    reading.attributes.axis = axis;
    if (Positions(shape, group_axes) != groups) return;
    has_known_groups_ = true;
    if (!MatchAffine(reading, parameter_axes)) return;
    // Zeros alone are no evidence: tf_keras leaves some in a layer norm, one for each row.
    const bool shifts =
        reading.shift.tensor != kNone && tracer_.Uniform(reading.shift.tensor) != 0.0;
    const bool likelier = op == OpCode::kInstanceNorm || axis == shape.rank() - 1;
    const int score = 2 * (reading.scale.tensor != kNone) + 2 * shifts + likelier;
    if (score <= best_score) return;
    best = std::move(reading);
    best_score = score;
  };
  for (int axis = shape.rank() - 1; axis >= 0; --axis)
    consider(OpCode::kLayerNorm, axis, (1U << axis) - 1, ~((1U << axis) - 1));
  for (const int axis : {shape.rank() - 1, 1}) {
    if (shape.rank() >= 3) consider(OpCode::kInstanceNorm, axis, 1U | 1U << axis, 1U << axis);
  }
  return best;
}

std::optional<Reading> NormMatcher::ChooseReading() {
  const Layout source = editor_.layout(x_.tensor);
  Layout own = editor_.layout(output_);
  const int rank = own.shape.rank();
  // A group norm with a group per channel ends in an axis of size 1.
  if (rank > source.shape.rank() && own.shape.back() == 1)
    own.shape = WithoutAxis(own.shape, rank - 1);
  const std::optional<Reading> at_source = ReadAs(source, *Invert(x_.indices));
  const std::optional<Reading> in_place = ReadAs(own, tracer_.Whole(output_).indices);
  if (!in_place) return at_source;
  if (at_source)
    return in_place->op == at_source->op && own.shape.rank() == source.shape.rank() ? in_place
                                                                                    : at_source;
  // Only by splitting the channels can a group norm pass for one of the others.
  const auto count_axes = [](const Shape& shape) {
    return std::count_if(shape.begin(), shape.end(), [](int dim) { return dim > 1; });
  };
  const bool splits = count_axes(own.shape) > count_axes(source.shape);
  return splits && in_place->scale.tensor == kNone ? std::nullopt : in_place;
}

// The results of arithmetic shortly after a square root.
std::vector<bool> FindCandidates(const Editor& editor, int block) {
  constexpr int kReach = 14;
  std::vector<int> reach(editor.facts().size());
  std::vector<bool> candidates(reach.size());
  for (const Node& node : editor.nodes(block)) {
    int left = 0;
    for (const TensorId id : node.inputs) left = std::max(left, id == kNone ? 0 : reach[id] - 1);
    if (node.op == OpCode::kRsqrt || node.op == OpCode::kSqrt || node.op == OpCode::kPow)
      left = kReach;
    if (KindOf(node.op) > OpKind::kView || node.output(0) == kNone) continue;
    reach[node.outputs[0]] = left;
    candidates[node.outputs[0]] = left > 0 && KindOf(node.op) == OpKind::kElementwise &&
                                  node.inputs.size() == 2 &&
                                  IsTraceable(editor.fact(node.outputs[0]));
  }
  return candidates;
}

TensorId EmitNorm(Editor& editor, WeightStore& store, const Reading& reading, const Elements& x,
                  TensorId output) {
  std::vector<TensorId> inputs = {
      Rearrange(editor, {x.tensor, Permute(x.indices, reading.order)}, reading.layout)};
  if (inputs[0] == kNone) return kNone;
  for (const Elements* vector : {&reading.scale, &reading.shift}) {
    inputs.push_back(vector->tensor == kNone ? kNone : store.Assemble({*vector}, {vector->size()}));
  }
  const TensorId norm = editor.Op(reading.op, inputs, reading.attributes);
  return Rearrange(editor, {editor.Describe(norm, reading.layout), *Invert(reading.order)},
                   editor.layout(output));
}

// No views may lead from x's source to the norm, as with two dynamic axes that were merged.
TensorId EmitMatch(Editor& editor, WeightStore& store, NormMatcher& matcher, Forms& forms,
                   TensorId output) {
  std::optional<Reading> reading = matcher.ChooseReading();
  if (!reading) return kNone;
  const TensorId norm = EmitNorm(editor, store, *reading, matcher.x(), output);
  if (norm != kNone || !forms.AdmitLater()) return norm;
  matcher.StartAtTheMean();
  reading = matcher.ChooseReading();
  return reading ? EmitNorm(editor, store, *reading, matcher.x(), output) : kNone;
}

}  // namespace

void FuseNorms(Editor& editor, Forms& forms) {
  Tracer tracer(editor);
  WeightStore store(editor, tracer);
  for (const int block : editor.blocks()) {
    const std::vector<bool> candidates = FindCandidates(editor, block);
    // From the end, so that the longest match wins and the nodes within it are passed over.
    std::vector<bool> needed(candidates.size());
    for (const TensorId id : editor.graph().blocks[block].outputs) needed[id] = true;
    std::optional<Algebra> algebra;
    TensorId noted = kNone;
    const std::vector<Node>& nodes = editor.nodes(block);
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      const auto is_needed = [&](TensorId id) { return id != kNone && needed[id]; };
      if (std::none_of(node->outputs.begin(), node->outputs.end(), is_needed)) continue;
      const TensorId output = node->outputs[0];
      if (output != kNone && candidates[output]) {
        if (!algebra) algebra.emplace(editor, tracer, forms, Algebra::Subject::kNorms);
        NormMatcher matcher(editor, tracer, *algebra, output);
        if (matcher.Match()) {
          editor.EmitAt(*node);
          const TensorId norm = EmitMatch(editor, store, matcher, forms, output);
          if (norm != kNone) {
            editor.Replace(output, norm);
            needed[matcher.x().tensor] = true;
            algebra.reset();  // It holds several lists as long as the tensor.
            continue;
          }
          if (!matcher.has_known_groups() &&
              std::exchange(noted, matcher.x().tensor) != matcher.x().tensor)
            editor.Note(*node, "it normalises over other axes than an instance or layer norm");
        }
      }
      for (const TensorId id : node->inputs) {
        if (id != kNone) needed[id] = true;
      }
    }
  }
}

}  // namespace rondo::fusion
