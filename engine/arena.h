// One block of memory, aligned to kArenaAlignment: the caller's or our own.

#ifndef RONDO_ENGINE_ARENA_H_
#define RONDO_ENGINE_ARENA_H_

#include <cstddef>
#include <memory>
#include <span>

#include "base/heap_guard.h"
#include "rondo/status.h"

namespace rondo {

class Arena {
 public:
  Arena() = default;

  // Refuses more than kMaxArenaBytes.
  static Result<Arena> Allocate(std::size_t bytes);
  // Uses `memory` if it is not null, and allocates otherwise. Memory that is not aligned needs up
  // to kArenaAlignment - 1 more bytes.
  static Result<Arena> BorrowOrAllocate(std::span<std::byte> memory, std::size_t bytes);

  std::byte* data() const { return data_; }

 private:
  struct Free {
    void operator()(std::byte* memory) const { Deallocate(memory); }
  };

  std::unique_ptr<std::byte, Free> owned_;
  std::byte* data_ = nullptr;
};

// The bytes that are lost to aligning this memory.
std::size_t PaddingBefore(const std::byte* memory);

// Refuses more than kMaxArenaBytes.
Status CheckArenaSize(std::size_t bytes);

}  // namespace rondo

#endif  // RONDO_ENGINE_ARENA_H_
