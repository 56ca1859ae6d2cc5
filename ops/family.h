// Two of an op's traits (ops/traits.h), by which a function of one element is also declared.

#ifndef RONDO_OPS_FAMILY_H_
#define RONDO_OPS_FAMILY_H_

#include <cstdint>

namespace rondo {

// The ops of one family have the same operands and attributes, so a pass can treat them alike.
enum class Family : std::uint8_t {
  kOther,
  kFunction,     // x: a function of one real number, which on codes is a table.
  kClamp,        // Likewise, and it leaves a range of x as it is.
  kJoin,         // x...; AxisAttributes
  kReduction,    // x, axes; ReduceAttributes
  kProduct,      // Two factors, then perhaps a bias.
  kConvolution,  // x, filter, bias?; WindowAttributes
  kPool,         // x; WindowAttributes
};

// What an op makes of an error as small as a denormal.
enum class Tiny : std::uint8_t {
  kDrowns,     // It is lost in the result, and so is the op's own.
  kVanishes,   // An operand's is lost, but the result may be denormal.
  kPasses,     // It stays about as small.
  kMagnifies,  // It may change the result by any amount.
};

}  // namespace rondo

#endif  // RONDO_OPS_FAMILY_H_
