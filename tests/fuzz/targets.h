// What the fuzzers do with a file, and what the tests replay. Each target returns the reader's
// verdict, and aborts if Rondo breaks a promise. Crashes are for the sanitizers to see.

#ifndef RONDO_TESTS_FUZZ_TARGETS_H_
#define RONDO_TESTS_FUZZ_TARGETS_H_

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "base/bytes.h"
#include "rondo/status.h"

namespace rondo::fuzz {

// For Circle, TFLite and ONNX. The verdict covers one plain run too.
Status TryModel(const Bytes& file);
Status TryNpy(const Bytes& file);
Status TryCsv(const Bytes& file);
Status TryWav(const Bytes& file);
Status TryGzip(const Bytes& file);
Status TryDates(const Bytes& file);
Status TryCheckpoint(const Bytes& file);
Status TrySlot(const Bytes& file);
Status TryAdapter(const Bytes& file);
Status TryUpdate(const Bytes& file);

inline void Expect(bool holds, const char* promise, const char* detail = "") {
  if (holds) return;
  std::fprintf(stderr, "Broken promise: %s. %s\n", promise, detail);
  std::abort();
}

template <class T>
T ExpectValue(Result<T> result, const char* promise) {
  Expect(result.ok(), promise, result.status().message());
  return *std::move(result);
}

}  // namespace rondo::fuzz

#endif  // RONDO_TESTS_FUZZ_TARGETS_H_
