#ifndef RONDO_BENCH_TIMING_H_
#define RONDO_BENCH_TIMING_H_

#include <algorithm>
#include <chrono>
#include <limits>

namespace rondo::bench {

// The least time that one call took, in seconds, over about `seconds` of calls. Whatever else the
// machine does only ever adds time. Short calls are timed in groups, beside which the clock is
// free.
template <class Call>
double LeastTime(double seconds, const Call& call) {
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;
  constexpr Seconds kShortestGroup(50e-6);
  const auto deadline = Clock::now() + Seconds(seconds);
  double least = std::numeric_limits<double>::infinity();
  for (int group = 1;;) {
    const auto start = Clock::now();
    for (int i = 0; i < group; ++i) call();
    const auto end = Clock::now();
    if (end - start < kShortestGroup) {
      group *= 2;
      continue;
    }
    least = std::min(least, Seconds(end - start).count() / group);
    if (end >= deadline) return least;
  }
}

}  // namespace rondo::bench

#endif  // RONDO_BENCH_TIMING_H_
