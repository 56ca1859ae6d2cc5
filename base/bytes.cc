#include "base/bytes.h"

#include <cstdint>

namespace rondo {

Bytes Bytes::Own(std::vector<std::byte> bytes) {
  // Not make_shared, here or wherever firmware goes: without RTTI it links 1 KB of libstdc++'s.
  auto owner = std::make_unique<const std::vector<std::byte>>(std::move(bytes));
  const std::span<const std::byte> view(*owner);
  return Bytes(view, std::move(owner));
}

Bytes Bytes::Copy(std::span<const std::byte> bytes) { return Own({bytes.begin(), bytes.end()}); }

Bytes Bytes::Slice(std::span<const std::byte> part, std::size_t alignment) const {
  const bool aligned = reinterpret_cast<std::uintptr_t>(part.data()) % alignment == 0;
  return aligned ? Bytes(part, owner_) : Copy(part);
}

}  // namespace rondo
