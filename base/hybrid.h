// How a hybrid layer rounds its inputs.

#ifndef RONDO_BASE_HYBRID_H_
#define RONDO_BASE_HYBRID_H_

#include <cstdint>

namespace rondo {

// A *hybrid* layer of TFLite has int8 weights and float inputs, which it rounds to 8 bits before it
// multiplies. The codes span an input's range, which is first made symmetric about zero or not.
// Saved files hold these numbers.
enum class InputRounding : std::uint8_t { kExact = 0, kSymmetric = 1, kAsymmetric = 2 };

}  // namespace rondo

#endif  // RONDO_BASE_HYBRID_H_
