// Trains every weight with Adam, with what `rondo compile --name=gesture --train` wrote.

#include <cmath>

#include "assets.h"
#include "gesture.h"
#include "report.h"

namespace {

constexpr int kEpochs = 6;

unsigned char arena[GESTURE_ARENA_BYTES];

}  // namespace

void Main() {
  gesture_init(arena);
  for (int epoch = 0; epoch < kEpochs; ++epoch) {
    float total = 0;
    for (int first = 0; first < kSamples; first += GESTURE_BATCH_SIZE) {
      const float loss = gesture_train(arena, kRecordings.motion + first * GESTURE_X_SIZE,
                                       kRecordings.labels + first);
      if (std::isnan(loss)) Fail("the step was refused");  // gesture_error tells why.
      total += loss * GESTURE_BATCH_SIZE;
    }
    Report("loss", total / kSamples);
  }
}
