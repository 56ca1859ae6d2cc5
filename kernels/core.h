// What a plan may know of the processor that it will run on.

#ifndef RONDO_KERNELS_CORE_H_
#define RONDO_KERNELS_CORE_H_

#include <cstdint>

namespace rondo::kernels {

// Whether this build may meet a core that has_caches. Firmware drops the code for one.
#if defined(__x86_64__) || defined(__aarch64__)
inline constexpr bool kForLargeCores = true;
#else
inline constexpr bool kForLargeCores = false;
#endif

// What a product rounds its factors to. Its sums, and all that callers see, are float.
enum class Operands : std::uint8_t { kFloat32, kBfloat16, kInt16 };

// The default is a microcontroller without vectors, whose plans are right on any core.
struct Core {
  int lanes = 1;  // Floats in a vector.
  // Whether memory is plenty and its caches decide the speed. Plans then take many rows at once,
  // and pack weights for this process's own instruction set, so they run nowhere else.
  bool has_caches = false;
  // Of the two data caches that each core has to itself.
  int first_cache_bytes = 32 << 10;
  int second_cache_bytes = 512 << 10;
  // For the packed products that are large enough to gain from them.
  Operands operands = Operands::kFloat32;
};

// The core that this process runs on, with its active instruction set.
Core HostCore();

// Whether that core and instruction set have kernels for the operands.
bool IsSupported(Operands operands);
// Those that they multiply fastest.
Operands FastestOperands();

}  // namespace rondo::kernels

#endif  // RONDO_KERNELS_CORE_H_
