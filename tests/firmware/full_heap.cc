// Fails each allocation of loading and preparing in turn. Every call must then return an error or
// a result that works, and leave the heap as it found it.

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "assets.h"
#include "report.h"
#include "rondo/runner.h"
#include "rondo/trainer.h"

namespace {

struct Block {
  unsigned char* start;
  std::size_t bytes;
};
Block live[1000];
int live_count = 0;
constexpr unsigned char kFence = 0xF5, kFreed = 0xDD;

int allocations = 0;
int first_failure = -1;
bool failure_lasts = false;

}  // namespace

// The program is linked with --wrap for both.
extern "C" void* __real__malloc_r(void* task, std::size_t bytes);
extern "C" void __real__free_r(void* task, void* start);

extern "C" void* __wrap__malloc_r(void* task, std::size_t bytes) {
  const int index = allocations++;
  if (first_failure >= 0 && (failure_lasts ? index >= first_failure : index == first_failure))
    return nullptr;
  auto* start = static_cast<unsigned char*>(__real__malloc_r(task, bytes + 1));
  if (start == nullptr || live_count == std::ssize(live)) Fail("the test has too little room");
  start[bytes] = kFence;
  live[live_count++] = {start, bytes};
  return start;
}

extern "C" void __wrap__free_r(void* task, void* start) {
  if (start == nullptr) return;
  int i = live_count - 1;
  while (i >= 0 && live[i].start != start) --i;
  if (i < 0) Fail("a block was freed twice");
  if (live[i].start[live[i].bytes] != kFence) Fail("a block was overrun");
  if (live[i].bytes <= 256) std::memset(start, kFreed, live[i].bytes);
  live[i] = live[--live_count];
  __real__free_r(task, start);
}

namespace {

// `make` returns a Result, and `use` a number that shows whether its value works. Of the calls that
// fail, every other one finds the heap full from there on. `stride` spares time.
template <class Make, class Use>
void FailEachAllocation(const char* name, int stride, const Make& make, const Use& use) {
  const int live_before = live_count;
  float expected = 0;
  int total = 0, errors = 0;
  for (int failure = -1; failure < total; failure += failure < 64 ? 1 : stride) {
    {
      allocations = 0;
      first_failure = failure;
      failure_lasts = !failure_lasts;
      auto result = make();
      first_failure = -1;
      if (failure < 0) total = allocations;
      if (result.ok()) {
        const float found = use(*result);
        if (failure < 0) expected = found;
        if (found != expected) Fail("a result differs after a failed allocation");
      } else if (failure >= 0 && result.status().code() == rondo::StatusCode::kOutOfMemory) {
        ++errors;
      } else {
        Fail(result.status().message());
      }
    }
    if (live_count == live_before) continue;
    Report(name, failure);
    Fail("blocks have leaked");
  }
  if (errors == 0) Fail("nothing failed");
  Report(name, errors);
}

float FirstScore(rondo::Runner& runner) {
  float scores[kClasses];
  const std::span recording(kRecordings.motion, kSteps * kAxes);
  if (!runner.Run(recording, scores).ok()) Fail("the runner does not run");
  return scores[0];
}

float FirstLoss(rondo::Trainer& trainer) {
  const rondo::DataSet data(kSamples, kRecordings.motion, kRecordings.labels);
  const auto metrics = trainer.Step(data.Slice(0, 1));
  if (!metrics.ok()) Fail("the trainer does not train");
  return metrics->loss;
}

void CheckFile(std::span<const std::byte> file, int stride) {
  FailEachAllocation(
      "load", stride, [&] { return rondo::Model::LoadFused(file); },
      [](const rondo::Model& model) {
        auto runner = rondo::Runner::Prepare(model);
        return FirstScore(*runner);
      });
  const int live_before = live_count;
  {
    const auto model = rondo::Model::LoadFused(file);
    FailEachAllocation(
        "runner", stride, [&] { return rondo::Runner::Prepare(*model); }, FirstScore);
    FailEachAllocation(
        "trainer", stride, [&] { return rondo::Trainer::Prepare(*model, {.batch_size = 1}); },
        FirstLoss);
    const auto trainer = rondo::Trainer::Prepare(*model, {.batch_size = 1});
    FailEachAllocation(
        "trained model", stride, [&] { return trainer->ToModel(); },
        [](const rondo::Model& trained) {
          return static_cast<float>(trained.parameters().size());
        });
  }
  if (live_count != live_before) Fail("the model outlives its last owner");
}

}  // namespace

void Main() {
  const std::span<const std::byte> file = ModelFile();
  CheckFile(file, 1);
  // Of a file that is not aligned, the model holds a copy, which its runners share.
  alignas(16) static std::byte shifted[20 << 10];
  std::copy(file.begin(), file.end(), shifted + 1);
  CheckFile({shifted + 1, file.size()}, 13);
}
