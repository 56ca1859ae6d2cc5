#include "assets.h"

namespace {

// Weights are read where they lie only if the file is aligned.
[[gnu::section(".assets.model")]] alignas(16) constexpr unsigned char kModel[] = {
#include "gesture.inc"
};

// Stands in for an accelerometer. Each of the eight gestures is a shake towards one corner of a
// cube, at a random speed and with noise.
constexpr Recordings Synthesize() {
  Recordings recordings = {};
  std::uint32_t state = 1;
  const auto random = [&state](int count) {
    state = state * 1664525 + 1013904223;
    return static_cast<int>(state >> 16) % count;
  };
  float* next = recordings.motion;
  for (int sample = 0; sample < kSamples; ++sample) {
    const int label = recordings.labels[sample] = sample % kClasses;
    const int period = 8 + random(8);
    for (int step = 0; step < kSteps; ++step) {
      const int swing = 128 * (step % period) / period;
      for (int axis = 0; axis < kAxes; ++axis) {
        const int sign = (label >> axis) % 2 == 0 ? -1 : 1;
        *next++ = static_cast<float>(sign * swing + random(65) - 32) / 128;
      }
    }
  }
  return recordings;
}

}  // namespace

[[gnu::section(".assets.recordings")]] constexpr Recordings kRecordings = Synthesize();

std::span<const std::byte> ModelFile() { return std::as_bytes(std::span(kModel)); }
