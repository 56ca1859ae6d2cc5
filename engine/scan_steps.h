// The steps that take a scan's body through its rows, forwards and in reverse.
//
// The forward loop keeps nothing of a row but the carried values that it started from, and the
// reverse loop computes each row again just before its backward steps. The activations of one row
// then stay in the cache, which is faster than fetching those of all rows from memory.
//
// With a stretch of k rows, only every k-th row's carried values are kept, and the reverse loop
// first recomputes the others of each stretch: T / k + k sets in all, for one more forward pass.

#ifndef RONDO_ENGINE_SCAN_STEPS_H_
#define RONDO_ENGINE_SCAN_STEPS_H_

#include <vector>

#include "engine/schedule.h"

namespace rondo {

struct Node;

// Chooses row (counter / divisor) % count of one side of a transfer. By default, neither has rows.
struct Row {
  Place counter;  // An int that all calls share.
  int count = 1;
  int divisor = 1;
  bool from_end = false;
  // Whether the rows are the target's. One is then written only if the divisor divides the counter.
  bool of_target = false;

  Row AsTarget() const { return {counter, count, divisor, from_end, true}; }
};

// Copies `bytes` for each call, unless another kind of control::Transfer is given.
void AddTransfer(Schedule& schedule, Phase phase, const Place& from, const Place& to,
                 std::size_t bytes, const Row& row = {}, const Routine& transfer = {});

struct Assignment {
  Place from;
  Place to;
  std::size_t bytes;
};

// Makes them as if at once, though one may read what another writes.
void AddAssignments(Schedule& schedule, Phase phase, std::vector<Assignment> assignments);

struct ReverseLoop {
  Row row;
  int head;
};

// The places of `row`, `current` and `next` are those of the recording.
struct ScanSteps {
  struct Carried {
    Place first;
    Place current;
    Place next;
    std::size_t bytes;
    Place saved;  // At the start of each stretch, if the scan has a backward.
  };
  struct Rows {
    Place all;
    Place row;
    std::size_t bytes;  // Of a row.
  };

  // Returns where the last carried values are.
  std::vector<Place> AddForward(Schedule& schedule) const;
  // After this the recording's places hold one row's values. Its backward steps come next.
  ReverseLoop StartReverse(Schedule& schedule) const;
  static void FinishReverse(Schedule& schedule, const ReverseLoop& loop);

  const Node* node = nullptr;
  int rows = 0;
  bool reverse = false;
  int stretch = 1;
  Recording body;
  std::vector<Carried> carried;
  std::vector<Rows> scanned;
  std::vector<Rows> stacked;

 private:
  Row SavedRow(const Place& counter) const { return {counter, (rows - 1) / stretch + 1, stretch}; }
  void AddBody(Schedule& schedule, Phase phase, const Place& counter, const Relocation& at) const;
  void AddCarry(Schedule& schedule, Phase phase, const Relocation& at) const;
  void AddStretch(Schedule& schedule, const Place& counter, const std::vector<Place>& kept) const;
};

}  // namespace rondo

#endif  // RONDO_ENGINE_SCAN_STEPS_H_
