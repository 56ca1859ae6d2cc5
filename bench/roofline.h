// What one core can do at best.

#ifndef RONDO_BENCH_ROOFLINE_H_
#define RONDO_BENCH_ROOFLINE_H_

#include <cstddef>

namespace rondo::bench {

// Of independent multiply-adds on the widest vectors.
double PeakFlopsPerSecond(double seconds);

// Of reading an array of this size again and again, to and fro, which gets the most from the
// caches.
double PeakBytesPerSecond(std::size_t bytes, double seconds);

}  // namespace rondo::bench

#endif  // RONDO_BENCH_ROOFLINE_H_
