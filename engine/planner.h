// Lays out buffers in one block of memory, knowing only their sizes and lifetimes.

#ifndef RONDO_ENGINE_PLANNER_H_
#define RONDO_ENGINE_PLANNER_H_

#include <cstddef>
#include <span>

namespace rondo {

struct PlannedBuffer {
  std::size_t bytes = 0;
  int first = 0;  // The first and the last step that use it.
  int last = 0;
  std::size_t offset = 0;  // The result: a multiple of kArenaAlignment.
};

// Sets the offsets so that buffers alive at the same step do not overlap, and returns the size of
// the block, or SIZE_MAX if that overflows.
std::size_t PlanBuffers(std::span<PlannedBuffer> buffers);

}  // namespace rondo

#endif  // RONDO_ENGINE_PLANNER_H_
