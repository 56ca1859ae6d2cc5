// Element-wise arithmetic in a normal form.
//
// Elements expand to a polynomial whose unknowns, the atoms, are whatever is not a sum or a
// product. z h + (1 - z) n, n + z (h - n) and h + (z * -1 + 1) (n - h) are then one expression,
// whatever views lie between their nodes and whichever way round their operands are.

#ifndef RONDO_PASSES_FUSION_ALGEBRA_H_
#define RONDO_PASSES_FUSION_ALGEBRA_H_

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "passes/fusion/forms.h"
#include "passes/fusion/tracer.h"

namespace rondo::fusion {

using AtomId = int;

// Equal but for the rounding of float32 constants.
bool IsNear(double a, double b);

class Polynomial {
 public:
  using Monomial = std::vector<AtomId>;  // Sorted, with repeats for powers.

  Polynomial() = default;
  Polynomial(Monomial atoms, double coefficient) { Add(std::move(atoms), coefficient); }
  static Polynomial Number(double value) { return {{}, value}; }
  static Polynomial Of(AtomId atom) { return {{atom}, 1}; }

  const std::map<Monomial, double>& terms() const { return terms_; }
  bool is_zero() const { return terms_.empty(); }
  double constant_term() const;
  std::optional<double> AsNumber() const;
  // kNone unless this is one atom and nothing more.
  AtomId AsAtom() const;
  // Each atom once, in order.
  std::vector<AtomId> atoms() const;
  // Writes this as `without + atom * with`.
  void Separate(AtomId atom, Polynomial& without, Polynomial& with) const;

  void Add(Monomial atoms, double coefficient);
  Polynomial operator+(const Polynomial& other) const;
  Polynomial operator-(const Polynomial& other) const { return *this + other * -1; }
  Polynomial operator*(const Polynomial& other) const;
  Polynomial operator*(double factor) const;

 private:
  std::map<Monomial, double> terms_;
};

enum class AtomKind : std::uint8_t {
  kValue,       // Anything that is not expanded.
  kConstant,    // Stored in the file.
  kProduct,     // Of FULLY_CONNECTED, before its bias, or of BATCH_MATMUL.
  kActivation,  // activation(argument). All piecewise-linear ones are kClamp.
  kPower,       // argument ^ exponent
  kMean,
  kSum,
};

struct Atom {
  AtomKind kind;
  Elements elements;
  Polynomial argument;
  Activation activation;
  double exponent = 0;
  AtomId product = kNone;  // For a bias, the one product that it is added to, if there is one.
};

// The activation that a node applies to its first input, if it needs no other.
std::optional<Activation> ActivationOf(const Node& node);

class Algebra {
 public:
  enum class Subject : std::uint8_t {
    // Stops at what a matrix product reads, and at a cell state. Looks through dropout's ones.
    // A constant that is the same everywhere is a number, unless it is added to a product.
    kCells,
    // Stops at what a mean reads. Only scalars are numbers, since a scale may be all ones.
    kNorms,
  };

  Algebra(const Editor& editor, Tracer& tracer, Forms& forms, Subject subject);

  // Where the elements come from, past all nodes that leave their values alone.
  // A norm takes a whole tensor, so for those it stops at a part that is cut from a larger one.
  Elements Source(Elements elements);
  Polynomial Expand(const Elements& elements);
  // Like Expand, but opens the first node even if the subject stops there.
  Polynomial Open(const Elements& elements);

  const Atom& atom(AtomId id) const { return atoms_[id]; }
  // The atom if `polynomial` is one of this kind, else null.
  const Atom* AsAtom(const Polynomial& polynomial, AtomKind kind) const;

 private:
  void MarkStop(TensorId id);
  AtomId AddAtom(Atom atom);
  Polynomial Leaf(AtomKind kind, const Elements& source);
  Polynomial OpenSource(const Elements& source);
  std::optional<Polynomial> OpenNode(const Node& node, const Elements& output);
  Polynomial OpenProduct(const Node& node, const Elements& output);
  Polynomial OpenAdd(const Node& node, const Elements& output);
  Polynomial Multiply(Polynomial a, Polynomial b);
  Polynomial Activate(Activation activation, Polynomial argument);
  Polynomial Raise(Polynomial base, double exponent);

  const Editor& editor_;
  Tracer& tracer_;
  Forms& forms_;
  Subject subject_;
  Through through_;
  std::vector<bool> stops_;
  std::deque<Atom> atoms_;
  std::map<Elements, Polynomial> opened_;
  std::map<Elements, AtomId> leaves_;
  int depth_ = 0;
};

}  // namespace rondo::fusion

#endif  // RONDO_PASSES_FUSION_ALGEBRA_H_
