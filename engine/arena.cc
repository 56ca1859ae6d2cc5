#include "engine/arena.h"

#include <cstdint>

#include "base/limits.h"
#include "engine/op.h"

namespace rondo {

std::size_t PaddingBefore(const std::byte* memory) {
  return -reinterpret_cast<std::uintptr_t>(memory) % kArenaAlignment;
}

Status CheckArenaSize(std::size_t bytes) {
  if (bytes <= kMaxArenaBytes) return {};
  return OutOfMemory(
      "the arena would take %lu MiB, above the limit of %d MiB (RONDO_MAX_ARENA_MIB)",
      static_cast<unsigned long>(bytes >> 20), RONDO_MAX_ARENA_MIB);
}

Result<Arena> Arena::Allocate(std::size_t bytes) {
  RONDO_TRY(CheckArenaSize(bytes));
  Arena arena;
  arena.owned_.reset(static_cast<std::byte*>(TryAllocate(bytes + kArenaAlignment)));
  if (arena.owned_ == nullptr) {
    return OutOfMemory("cannot allocate an arena of %lu bytes", static_cast<unsigned long>(bytes));
  }
  arena.data_ = arena.owned_.get() + PaddingBefore(arena.owned_.get());
  return arena;
}

Result<Arena> Arena::BorrowOrAllocate(std::span<std::byte> memory, std::size_t bytes) {
  if (memory.data() == nullptr) return Allocate(bytes);
  const std::size_t padding = PaddingBefore(memory.data());
  if (memory.size() < bytes + padding) {
    return OutOfMemory("the arena has %lu bytes, but %lu are needed%s",
                       static_cast<unsigned long>(memory.size()),
                       static_cast<unsigned long>(bytes + padding),
                       padding > 0 ? " because it is not aligned to 64 bytes" : "");
  }
  Arena arena;
  arena.data_ = memory.data() + padding;
  return arena;
}

}  // namespace rondo
