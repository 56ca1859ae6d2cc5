// The steps that belong to no op: copies, jumps, and a scan's counters and rows.

#ifndef RONDO_ENGINE_RUNTIME_CONTROL_H_
#define RONDO_ENGINE_RUNTIME_CONTROL_H_

#include <cstring>

#include "engine/runtime/frame.h"

namespace rondo::control {

struct Size {
  std::uint32_t bytes;
};

inline void Copy(Frame& frame) {
  std::memmove(frame.output<std::byte>(0), frame.input<std::byte>(0), frame.params<Size>().bytes);
}

inline void Zero(Frame& frame) {
  std::memset(frame.output<std::byte>(0), 0,
              std::size_t{frame.params<Size>().bytes} * frame.calls());
}

inline void Refuse(Frame& frame) { frame.Fail(Fault::kUnsuitedArm); }

struct JumpParams {
  int distance;
  std::int64_t work;
};

// Jumps unless there is a condition and it holds.
inline void Jump(Frame& frame) {
  const auto [distance, work] = frame.params<JumpParams>();
  const auto* condition = frame.input<std::uint8_t>(0);
  if (condition == nullptr || *condition == 0) frame.Jump(distance, work);
}

struct TransferParams {
  std::uint32_t bytes;
  std::uint32_t from_stride;
  std::uint32_t to_stride;
  int count;
  int divisor;
  bool from_end;
  bool of_target;
};

// Calls Mover::Move(from, to, bytes) for each call. A counter chooses the row of one side.
template <class Mover>
struct Transfer {
  static void Run(Frame& frame) {
    const auto& params = frame.params<TransferParams>();
    const auto* from = frame.input<std::byte>(0);
    auto* to = frame.output<std::byte>(0);
    if (const int* counter = frame.input<int>(1)) {
      int row = *counter;
      if (params.divisor > 1) {
        if (params.of_target && row % params.divisor != 0) return;
        row /= params.divisor;
      }
      if (row >= params.count) row %= params.count;
      const std::size_t offset =
          std::size_t{params.bytes} * (params.from_end ? params.count - 1 - row : row);
      if (params.of_target) {
        to += offset;
      } else {
        from += offset;
      }
    }
    for (std::size_t call = 0, calls = frame.calls(); call < calls; ++call)
      Mover::Move(from + call * params.from_stride, to + call * params.to_stride, params.bytes);
  }
};

struct Assign {
  static void Move(const std::byte* from, std::byte* to, std::size_t bytes) {
    std::memcpy(to, from, bytes);
  }
};

// counter = value, or given another counter, the start of its stretch of `value` rows.
inline void Start(Frame& frame) {
  const int value = frame.params<int>();
  const int* other = frame.input<int>(0);
  *frame.output<int>(0) = other == nullptr ? value : *other / value * value;
}

struct CountParams {
  int distance;
  int step;
  int last;  // Unless another counter says.
};

// Jumps back with the next value, unless this one was the last.
inline void Count(Frame& frame) {
  const auto [distance, step, last] = frame.params<CountParams>();
  const int* other = frame.input<int>(0);
  int& counter = *frame.output<int>(0);
  if (counter == (other != nullptr ? *other : last)) return;
  counter += step;
  frame.Jump(distance, 0);
}

// Jumps unless the row is the last of its stretch, or of all.
inline void WithinStretch(Frame& frame) {
  const auto [distance, stretch, last] = frame.params<CountParams>();
  const int row = *frame.input<int>(0);
  if (row != last && (row + 1) % stretch != 0) frame.Jump(distance, 0);
}

}  // namespace rondo::control

#endif  // RONDO_ENGINE_RUNTIME_CONTROL_H_
