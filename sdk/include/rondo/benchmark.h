// Times a runner or a trainer on random data. Link rondo::host.

#ifndef RONDO_BENCHMARK_H_
#define RONDO_BENCHMARK_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#include "rondo/model.h"
#include "rondo/precision.h"
#include "rondo/trainer_options.h"

#pragma GCC visibility push(default)

namespace rondo {

enum class BenchmarkMode : std::uint8_t {
  kInfer,  // Whole calls.
  kStep,   // One step of a stream.
  kTrain,  // Forward, backward and Adam.
};

struct BenchmarkOptions {
  BenchmarkMode mode = BenchmarkMode::kInfer;
  int batch_size = 1;
  double seconds = 1;  // How long to measure: up to an hour.
  // These two go with kTrain, and are as in TrainerOptions.
  std::size_t memory_budget = 0;
  Workers* workers = nullptr;
  // As in TrainerOptions. A step is then one call, and the other modes take samples of `calls`.
  std::string state;
  int calls = 64;
  std::function<Status()> poll;  // Called often. An error from it ends the work, and is passed on.
  Precision precision = Precision::kFloat32;
};

// Times are of one call to Runner::Run or Trainer::Step.
struct BenchmarkReport {
  double min_us = 0;
  double median_us = 0;
  std::size_t calls = 0;
  std::size_t arena_bytes = 0;
  std::string isa;  // The instruction set of the kernels.
};

Result<BenchmarkReport> Benchmark(const Model& model, const BenchmarkOptions& options = {});

}  // namespace rondo

#pragma GCC visibility pop

#endif  // RONDO_BENCHMARK_H_
