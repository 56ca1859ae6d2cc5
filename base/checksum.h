// CRC-64/XZ, fed in pieces.

#ifndef RONDO_BASE_CHECKSUM_H_
#define RONDO_BASE_CHECKSUM_H_

#include <cstddef>
#include <cstdint>
#include <span>

namespace rondo {

class Checksum {
 public:
  void Add(std::span<const std::byte> bytes);
  std::uint64_t value() const { return ~remainder_; }

 private:
  std::uint64_t remainder_ = ~std::uint64_t{0};
};

}  // namespace rondo

#endif  // RONDO_BASE_CHECKSUM_H_
