#include "base/checksum.h"

#include <array>

namespace rondo {
namespace {

// Four bits at a time, which takes 128 bytes of flash where a table for bytes takes 2 KiB.
constexpr auto kNibbleRemainders = [] {
  std::array<std::uint64_t, 16> table = {};
  for (std::uint64_t nibble = 0; nibble < table.size(); ++nibble) {
    std::uint64_t remainder = nibble;
    for (int bit = 0; bit < 4; ++bit)
      remainder = (remainder >> 1) ^ ((remainder & 1) * 0xc96c5795d7870f42);
    table[nibble] = remainder;
  }
  return table;
}();

}  // namespace

void Checksum::Add(std::span<const std::byte> bytes) {
  std::uint64_t remainder = remainder_;
  for (const std::byte byte : bytes) {
    remainder ^= static_cast<std::uint8_t>(byte);
    remainder = (remainder >> 4) ^ kNibbleRemainders[remainder & 15];
    remainder = (remainder >> 4) ^ kNibbleRemainders[remainder & 15];
  }
  remainder_ = remainder;
}

}  // namespace rondo
