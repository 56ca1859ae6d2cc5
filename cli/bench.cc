// rondo bench

#include <cstdio>

#include "cli/command.h"
#include "cli/flags.h"
#include "cli/json.h"
#include "cli/text.h"
#include "rondo/benchmark.h"

DEFINE_string(mode, "infer",
              "infer for whole calls, step for one step of a stream, or train for forward, "
              "backward and Adam");
DEFINE_double(seconds, 1, "How long to measure (default 1)");

namespace rondo::cli {
namespace {

Status Bench(const Arguments& arguments) {
  static constexpr const char* kModes[] = {"infer", "step", "train"};  // As in BenchmarkMode.
  RONDO_ASSIGN(const int mode, Choose("mode", FLAGS_mode, kModes));
  const int batch = IsSet("batch_size") ? FLAGS_batch_size : 1;
  RONDO_ASSIGN(const Model model, LoadModelWithFlags(arguments[0]));
  RONDO_ASSIGN(const TrainerOptions training, TrainerOptionsFromFlags(model));
  RONDO_ASSIGN(const std::unique_ptr<Workers> workers, WorkersFromFlags());
  BenchmarkOptions options{static_cast<BenchmarkMode>(mode), batch,         FLAGS_seconds,
                           training.memory_budget,           workers.get(), FLAGS_state};
  if (IsSet("calls")) options.calls = FLAGS_calls;
  options.precision = training.precision;
  RONDO_ASSIGN(const BenchmarkReport timing, Benchmark(model, options));
  if (FLAGS_json) {
    std::puts(Json::Object()
                  .Set("mode", FLAGS_mode)
                  .Set("batch_size", batch)
                  .Set("min_us", timing.min_us)
                  .Set("median_us", timing.median_us)
                  .Set("calls", timing.calls)
                  .Set("arena_bytes", timing.arena_bytes)
                  .Set("isa", timing.isa)
                  .Dump()
                  .c_str());
  } else {
    std::printf("%s at batch %d: median %.3f us, least %.3f us, over %zu calls on %s in %s\n",
                FLAGS_mode.c_str(), batch, timing.median_us, timing.min_us, timing.calls,
                timing.isa.c_str(), HumanBytes(timing.arena_bytes).c_str());
  }
  return {};
}

}  // namespace

Command BenchCommand() {
  return {"bench",
          "Time one call of the SDK on random data",
          "MODEL --mode=infer|step|train [--batch_size=N] [--json]",
          1,
          WithModelFlags({"mode", "batch_size", "threads", "memory_budget", "seconds", "json",
                          "state", "calls", "precision"}),
          Bench};
}

}  // namespace rondo::cli
