// The layout of each operator's options, described once for both reading and writing.

#ifndef RONDO_LOADERS_CIRCLE_OPTIONS_H_
#define RONDO_LOADERS_CIRCLE_OPTIONS_H_

#include <array>
#include <cstdint>

#include "loaders/circle/builtins.h"
#include "ops/attributes.h"

namespace rondo::circle {

// A node's attributes, and what the file's options hold beside them.
struct Options {
  Attributes attributes;
  int activation = 0;  // See kFusedActivations.
  int count = 0;       // Of parts, or a depth multiplier.
  std::array<int, 2> subgraphs = {};
  int input_type = 0;  // As FileTypeOf gives them.
  int output_type = 0;
  int variant = 0;  // Not 0 for shuffled weights, the basic LSTM and other forms that Rondo lacks.
  bool returns_sequence = false;
  bool merges_directions = false;
  bool asymmetric_inputs = false;  // Of a hybrid layer.
};

// Visits fields in the order of their ids. A reader sets each value, and a writer takes it.
class FieldCodec {
 public:
  void Int(int& value, int fallback = 0) { value = Field(value, 4, fallback); }
  void Byte(int& value) { value = Field(value, 1, 0); }
  void Bool(bool& value, bool fallback = false);
  void Float(float& value);
  // An enum whose numbers run from 0 to `last`.
  template <class E>
  void Enum(E& value, E last) {
    value = static_cast<E>(Bounded(static_cast<int>(value), static_cast<int>(last)));
  }

  // False once a field was out of bounds or out of range.
  bool ok() const { return ok_; }

 protected:
  ~FieldCodec() = default;

  // Returns the field's value: the one given when writing. `fallback` is that of an absent field.
  virtual int Field(int value, int bytes, int fallback) = 0;
  void Fail() { ok_ = false; }

 private:
  int Bounded(int value, int last);

  bool ok_ = true;
};

// The scalar fields of a builtin operator's options table.
void VisitBuiltinOptions(Code code, Options& options, FieldCodec& codec);

// Rondo's CUSTOM operators are named kCustomPrefix + NameOf(op). Their options are a FlexBuffers
// vector of 32-bit integers: a count, the fields, and three bytes that describe the root.
inline constexpr char kCustomPrefix[] = "Rondo.";
inline constexpr int kCustomTrailerBytes = 3;
inline constexpr OpCode kCustomOps[] = {
    OpCode::kGru,          OpCode::kLstm,        OpCode::kRnn,           OpCode::kInstanceNorm,
    OpCode::kLayerNorm,    OpCode::kConv,        OpCode::kDepthwiseConv, OpCode::kTransposeConv,
    OpCode::kAveragePool,  OpCode::kMaxPool,     OpCode::kPad,           OpCode::kGather,
    OpCode::kStridedSlice, OpCode::kSqueeze,     OpCode::kScatterNd,     OpCode::kErf,
    OpCode::kSoftplus,     OpCode::kBroadcastTo, OpCode::kDft,           OpCode::kStft,
    OpCode::kComplexAbs,   OpCode::kScatterAdd,  OpCode::kFakeQuant,     OpCode::kDynamicFakeQuant};

// Version 2 of the GRU adds `update_admits`.
constexpr int NewestCustomVersion(OpCode op) { return op == OpCode::kGru ? 2 : 1; }
// The earliest version that can say these attributes, so that most files open in any release.
inline int CustomVersionFor(OpCode op, const Attributes& attributes) {
  return op == OpCode::kGru && attributes.as<RecurrentAttributes>().update_admits ? 2 : 1;
}

// False for an op that the build leaves out, whose fields may go unread. The engine refuses it.
bool KnowsCustomOptions(OpCode op);
// The fields of one of kCustomOps. Their order is part of the file format.
void VisitCustomOptions(OpCode op, int version, Attributes& attributes, FieldCodec& codec);

// The function that a builtin LSTM or RNN means by a fused activation's number.
inline constexpr Activation kCellActivations[] = {{ActivationKind::kLinear},
                                                  {ActivationKind::kRelu},
                                                  {ActivationKind::kClamp, -1, 1},
                                                  {ActivationKind::kClamp, 0, 6},
                                                  {ActivationKind::kTanh}};

}  // namespace rondo::circle

#endif  // RONDO_LOADERS_CIRCLE_OPTIONS_H_
