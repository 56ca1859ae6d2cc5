// In a benchmark, any error ends the run.

#ifndef RONDO_BENCH_CHECKED_H_
#define RONDO_BENCH_CHECKED_H_

#include <stdexcept>
#include <utility>

#include "rondo/status.h"

namespace rondo::bench {

inline void Check(const Status& status) {
  if (!status.ok()) throw std::runtime_error(status.message());
}

template <class T>
T Checked(Result<T> result) {
  if (!result.ok()) Check(result.status());
  return *std::move(result);
}

}  // namespace rondo::bench

#endif  // RONDO_BENCH_CHECKED_H_
