// Reading a gate: an activation of a sum of matrix products and biases.

#ifndef RONDO_PASSES_FUSION_AFFINE_H_
#define RONDO_PASSES_FUSION_AFFINE_H_

#include <optional>
#include <vector>

#include "passes/fusion/algebra.h"
#include "passes/fusion/cell.h"

namespace rondo::fusion {

// operand [B,K] times the transpose of weights [H,K].
struct Projection {
  AtomId atom = kNone;
  const Node* node = nullptr;
  Matrix weights;
  Elements operand;  // As the node reads it.
  Elements source;   // Where that comes from.
};

struct Affine {
  struct Bias {
    Elements elements;  // [H]
    AtomId product;     // As in Atom.
  };
  std::vector<Projection> projections;
  std::vector<Bias> biases;
};

struct Activated {
  Activation activation;
  Polynomial argument;
  float clip = 0;  // If positive, the activation sees the argument bounded to [-clip, clip].

  // The activation as a cell with this clip would name it, if such a cell can have it.
  std::optional<Activation> Under(float cell_wide_clip) const;
};

// Reads polynomials over [B,H] elements.
class AffineReader {
 public:
  AffineReader(const Editor& editor, Algebra& algebra, int units)
      : editor_(editor), algebra_(algebra), units_(units) {}

  // Anything that is not one activation is the linear one.
  std::optional<Activated> ReadActivation(const Polynomial& value) const;
  // The argument, if `value` is `activation` of something that `clip` bounds.
  std::optional<Polynomial> ArgumentOf(const Polynomial& value, const Activation& activation,
                                       float clip) const;
  // If `value` bounds something to [-c, c], makes it that and returns c. Otherwise returns 0.
  float RemoveClip(Polynomial& value) const;

  std::optional<Affine> ReadAffine(const Polynomial& sum);
  // Makes two projections of a single one whose operand joins x and the state.
  void SplitJoinedOperand(std::vector<Projection>& projections);
  std::optional<Projection> ReadProjection(AtomId product);
  // Whether `constants` equals the sum of these biases in every row. Absent ones are zero.
  bool EqualsBiases(const Polynomial& constants, const std::vector<const Elements*>& biases) const;

 private:
  std::optional<Activated> ReadOuterActivation(const Polynomial& value) const;

  const Editor& editor_;
  Algebra& algebra_;
  int units_;
};

// A kClamp as the recurrent op names it, if it has a name for it.
std::optional<Activation> NameClamp(const Activation& activation);

}  // namespace rondo::fusion

#endif  // RONDO_PASSES_FUSION_AFFINE_H_
