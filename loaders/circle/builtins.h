// The numbers by which Circle and TFLite know operators and types.

#ifndef RONDO_LOADERS_CIRCLE_BUILTINS_H_
#define RONDO_LOADERS_CIRCLE_BUILTINS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "ops/op_code.h"

namespace rondo::circle {

inline constexpr char kCircleIdentifier[] = "CIR0";
inline constexpr char kTfliteIdentifier[] = "TFL3";

// Negative codes are Circle's alone.
enum class Code : std::int16_t {
  kCustom = 32,
#define RONDO_BUILTIN(id, code, options, op, ...) k##id = (code),
#include "loaders/circle/builtin_list.inc"
#undef RONDO_BUILTIN
};

// What builtin_list.inc can say of an operator's kernels in TFLite's runtimes.
enum Mark : std::uint8_t {
  kInt32Indices,     // They take the inputs after the first as int32 only.
  kNoIntegerKernel,  // There is none for codes, or it ignores the scales.
};
bool HasMark(Code code, Mark mark);

// The highest code that OperatorCode's one-byte field holds; it stands for all higher ones.
inline constexpr int kLongCode = 127;

struct Builtin {
  Code code;
  std::uint8_t options_kind;
  OpCode op;
};

// Null if Rondo does not read the operator.
const Builtin* FindBuiltin(int code);
// Null if no builtin operator corresponds to the op.
const Builtin* FindBuiltin(OpCode op);
// The name of an operator that Rondo does not read.
std::string NameOfUnreadBuiltin(int code);

// Only what operators pass to each other may be complex64 (read_complex.cc).
inline constexpr int kComplexType = 8;
// Tensor types that hold no numbers.
inline constexpr int kResourceType = 13;
inline constexpr int kListType = 14;

int FileTypeOf(DType type);
std::optional<DType> TypeFromFile(int file_type);

// What may be fused into an operator, by its number in the file less one: 0 is no activation.
inline constexpr OpCode kFusedActivations[] = {OpCode::kRelu, OpCode::kReluN1To1, OpCode::kRelu6,
                                               OpCode::kTanh};
inline constexpr int kFusedTanh = 4;

// Where the builtin LSTM has its operands. Its gates are in the same order as ours.
namespace LstmOperand {
enum : int {
  kInputWeights = 1,
  kRecurrentWeights = 5,
  kPeepholes = 9,
  kBiases = 12,
  kProjection = 16,
  kState = 18,
  kCell = 19,
  kLayerNorm = 20,
  kCount = 24,
};
}
// How LiteRT rounds the input of a hybrid convolution, which has no option to say it.
InputRounding RoundingOfConvolution(Code code, const Quantization& filter);

// An integer LSTM states the scale of its new state on the last of this many extra tensors.
inline constexpr int kLstmIntermediates = 5;

}  // namespace rondo::circle

#endif  // RONDO_LOADERS_CIRCLE_BUILTINS_H_
