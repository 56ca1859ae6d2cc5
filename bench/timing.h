#ifndef RONDO_BENCH_TIMING_H_
#define RONDO_BENCH_TIMING_H_

#include <algorithm>
#include <ctime>
#include <limits>

namespace rondo::bench {

// Unlike the wall clock, it stands still while another program has the core.
inline double ProcessorSeconds() {
  timespec now = {};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

// The least time that one call took, over about `seconds` of calls. Whatever else the machine does
// only ever adds time. Short calls are timed in groups, beside which the clock costs nothing.
template <class Call>
double LeastTime(double seconds, const Call& call) {
  constexpr double kShortestGroup = 200e-6;
  const double deadline = ProcessorSeconds() + seconds;
  double least = std::numeric_limits<double>::infinity();
  for (int group = 1;;) {
    const double start = ProcessorSeconds();
    for (int i = 0; i < group; ++i) call();
    const double end = ProcessorSeconds();
    if (end - start < kShortestGroup) {
      group *= 2;
      continue;
    }
    least = std::min(least, (end - start) / group);
    if (end >= deadline) return least;
  }
}

}  // namespace rondo::bench

#endif  // RONDO_BENCH_TIMING_H_
