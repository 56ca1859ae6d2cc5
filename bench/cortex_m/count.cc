// Runs the model in net.h on the samples in data.h, and prints its results and its instructions.

#include "data.h"
#include "net.h"
#include "report.h"

namespace {

alignas(16) unsigned char arena[NET_ARENA_BYTES];

}  // namespace

void Main() {
  net_init(arena);
#ifdef NET_BATCH_SIZE
  for (int step = 0; step < kTrainingSteps; ++step) {
    StartCounting();
    const float loss = net_train(arena, kX, kLabels);
    Report("instructions", static_cast<int>(InstructionsCounted()));
    Report("result", loss);
  }
#else
  float scores[NET_OUTPUT_SIZE];
  StartCounting();
  const int status = net_run(arena, kX, scores);
  Report("instructions", static_cast<int>(InstructionsCounted()));
  if (status != 0) Fail("net_run failed");
  for (const float score : scores) Report("result", score);
#endif
}
