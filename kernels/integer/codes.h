// Kernels that take codes one by one: converting, rescaling and combining them.

#ifndef RONDO_KERNELS_INTEGER_CODES_H_
#define RONDO_KERNELS_INTEGER_CODES_H_

#include <array>

#include "kernels/integer/fixed_point.h"
#include "kernels/integer/format.h"

namespace rondo::kernels {

// steps = round(x / scale), with ties away from zero, and 0 for NaN.
void QuantizeFloats(const float* x, float scale, const CodeRange& range, int count, void* codes);
void DequantizeCodes(const void* codes, const CodeFormat& format, float scale, int count, float* y);

void LoadSteps(const void* codes, const CodeFormat& format, int count, std::int32_t* steps);

// codes [rows,columns] = scaling (sums + bias), with a multiplier and a bias for each column.
struct Requantization {
  int rows = 1;
  int columns = 0;
  const std::int32_t* sums = nullptr;
  int sums_stride = 0;
  const std::int32_t* bias = nullptr;  // Optional. Adding it saturates.
  Scaling scaling;
  CodeRange range;
  void* codes = nullptr;
  int codes_stride = 0;
};
void Requantize(const Requantization& job);

// y = table[x], with 256 entries. The two may be the same.
void LookUpCodes(const std::uint8_t* table, const std::uint8_t* x, int count, std::uint8_t* y);

// y = to_output (a' op b'), where a' = to_common (a 2^headroom). A product takes a and b as they
// are, and a comparison gives bools.
struct CodeCombination {
  enum class Op : std::uint8_t { kAdd, kSub, kMul, kSquaredDifference, kMax, kMin, kCompare };
  enum Outcome { kLess = 1, kEqual = 2, kGreater = 4 };

  Op op = Op::kAdd;
  int true_outcomes = 0;  // For kCompare.
  std::array<CodeFormat, 2> inputs = {};
  int headroom = 0;
  std::array<Multiplier, 2> to_common = {};
  Multiplier to_output;
  CodeRange range;
};
// An input that is `repeated` has one element for all.
void CombineCodes(const CodeCombination& combination, std::array<const void*, 2> inputs,
                  std::array<bool, 2> repeated, int count, void* y);

// For softmax. The first takes x with `integer_bits` before the point. Both give fractions.
std::int32_t ExpOfNegative(std::int32_t x, int integer_bits);
std::int32_t ReciprocalOfOnePlus(std::int32_t fraction);

}  // namespace rondo::kernels

#endif  // RONDO_KERNELS_INTEGER_CODES_H_
