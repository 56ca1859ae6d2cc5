#include "bench/roofline.h"

#include <vector>

#include "bench/timing.h"

namespace rondo::bench {
namespace {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif
using Vector [[gnu::vector_size(kVectorBytes)]] = float;

// The compiler must have the value in a vector register, and knows nothing of it afterwards.
void Touch(Vector& value) {
#if defined(__x86_64__)
  asm volatile("" : "+x"(value));
#else
  asm volatile("" : "+w"(value));
#endif
}

struct alignas(64) Block {
  Vector vectors[8];
};

void Read(const Block& block) {
  for (Vector value : block.vectors) Touch(value);
}

}  // namespace

double PeakFlopsPerSecond(double seconds) {
  constexpr int kSums = 12, kRounds = 4096;
  const double time = LeastTime(seconds, [] {
    Vector sums[kSums] = {}, factor = {};
    Touch(factor);
    for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
      for (Vector& sum : sums) {
        Vector next = sum * factor + factor;
        Touch(next);
        sum = next;
      }
    }
  });
  return 2.0 * kSums * kRounds * kVectorBytes / sizeof(float) / time;
}

double PeakBytesPerSecond(std::size_t bytes, double seconds) {
  const std::vector<Block> blocks((bytes + sizeof(Block) - 1) / sizeof(Block));
  const double time = LeastTime(seconds, [&] {
    for (auto block = blocks.begin(); block != blocks.end(); ++block) Read(*block);
    for (auto block = blocks.rbegin(); block != blocks.rend(); ++block) Read(*block);
  });
  return 2.0 * static_cast<double>(blocks.size() * sizeof(Block)) / time;
}

}  // namespace rondo::bench
