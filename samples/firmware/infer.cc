// Classifies one recording.

#include "assets.h"
#include "report.h"
#include "rondo/runner.h"

namespace {

// Runner::ArenaBytes gives the least. A workstation's vector kernels also keep packed weights here.
#ifdef __thumb__
alignas(64) std::byte arena[2 << 10];
#else
alignas(64) std::byte arena[64 << 10];
#endif

}  // namespace

void Main() {
  const auto model = rondo::Model::LoadFused(ModelFile());
  if (!model.ok()) Fail(model.status().message());
  auto runner = rondo::Runner::Prepare(*model, {.arena = arena});
  if (!runner.ok()) Fail(runner.status().message());

  float scores[kClasses];
  const std::span recording(kRecordings.motion, kSteps * kAxes);
  if (const auto status = runner->Run(recording, scores); !status.ok()) Fail(status.message());
  for (const float score : scores) Report("score", score);
}
