#include "engine/planner.h"

#include <algorithm>
#include <vector>

#include "engine/op.h"

namespace rondo {
namespace {

// A heap replayed at planning time: best fit, with freed neighbours joined. It takes time about
// linear in the buffers, which matters for loops unrolled over thousands of steps.
class FreeList {
 public:
  std::size_t size() const { return size_; }

  std::size_t Take(std::size_t bytes) {
    auto best = gaps_.end();
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      if (gap->bytes >= bytes && (best == gaps_.end() || gap->bytes < best->bytes)) best = gap;
    }
    if (best == gaps_.end()) {
      // The block grows, by less if it ends in a gap.
      std::size_t offset = size_;
      if (!gaps_.empty() && gaps_.back().end() == size_) {
        offset = gaps_.back().offset;
        gaps_.pop_back();
      }
      size_ = offset + bytes;
      return offset;
    }
    const std::size_t offset = best->offset;
    *best = {offset + bytes, best->bytes - bytes};
    if (best->bytes == 0) gaps_.erase(best);
    return offset;
  }

  void Give(std::size_t offset, std::size_t bytes) {
    auto gap = std::find_if(gaps_.begin(), gaps_.end(),
                            [&](const Gap& other) { return other.end() >= offset; });
    if (gap != gaps_.end() && gap->end() == offset) {
      gap->bytes += bytes;
    } else {
      gap = gaps_.insert(gap, {offset, bytes});
    }
    if (const auto next = gap + 1; next != gaps_.end() && next->offset == gap->end()) {
      gap->bytes += next->bytes;
      gaps_.erase(next);
    }
  }

 private:
  struct Gap {
    std::size_t offset;
    std::size_t bytes;
    std::size_t end() const { return offset + bytes; }
  };

  std::vector<Gap> gaps_;  // In order of offset.
  std::size_t size_ = 0;
};

}  // namespace

std::size_t PlanBuffers(std::span<PlannedBuffer> buffers) {
  int steps = 0;
  std::size_t total = 0;
  for (const PlannedBuffer& buffer : buffers) {
    steps = std::max(steps, buffer.last + 1);
    total = SaturatingAdd(total, SaturatingAdd(buffer.bytes, kArenaAlignment));
  }
  if (total == SIZE_MAX) return SIZE_MAX;

  // For each step, linked lists of the buffers that are born and that die there.
  struct Links {
    int born = -1;
    int dying = -1;
  };
  std::vector<Links> heads(steps);
  std::vector<Links> next(buffers.size());
  for (int i = static_cast<int>(buffers.size()) - 1; i >= 0; --i) {
    if (buffers[i].bytes == 0) continue;
    next[i].born = std::exchange(heads[buffers[i].first].born, i);
    next[i].dying = std::exchange(heads[buffers[i].last].dying, i);
  }

  FreeList memory;
  for (const Links& head : heads) {
    for (int i = head.born; i >= 0; i = next[i].born) {
      buffers[i].offset = memory.Take(RoundUp(buffers[i].bytes, kArenaAlignment));
    }
    for (int i = head.dying; i >= 0; i = next[i].dying) {
      memory.Give(buffers[i].offset, RoundUp(buffers[i].bytes, kArenaAlignment));
    }
  }
  return memory.size();
}

}  // namespace rondo
