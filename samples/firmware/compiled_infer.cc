// Classifies one recording, with what `rondo compile --name=gesture` wrote.

#include "assets.h"
#include "gesture.h"
#include "report.h"

namespace {

unsigned char arena[GESTURE_ARENA_BYTES];

}  // namespace

void Main() {
  gesture_init(arena);
  float scores[GESTURE_OUTPUT_SIZE];
  if (gesture_run(arena, kRecordings.motion, scores) != GESTURE_OK) Fail("the model did not run");
  for (const float score : scores) Report("score", score);
}
