// A seeded generator that gives the same numbers on every platform, which <random>'s
// distributions do not, and whose whole state is one integer.

#ifndef RONDO_BASE_RANDOM_H_
#define RONDO_BASE_RANDOM_H_

#include <cstdint>

namespace rondo {

// SplitMix64 (Steele, Lea and Flood, 2014).
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t Next() {
    std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  // Uniform in [0, count).
  std::uint32_t Below(std::uint32_t count) { return ((Next() >> 32) * count) >> 32; }

  // Uniform in [low, high).
  float Uniform(float low, float high) {
    return low +
           (high - low) * static_cast<float>(static_cast<std::uint32_t>(Next() >> 40)) * 0x1p-24F;
  }

 private:
  std::uint64_t state_;
};

}  // namespace rondo

#endif  // RONDO_BASE_RANDOM_H_
