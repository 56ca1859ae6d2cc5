// The model and the recordings, which stay in flash.

#ifndef RONDO_SAMPLES_FIRMWARE_ASSETS_H_
#define RONDO_SAMPLES_FIRMWARE_ASSETS_H_

#include <cstddef>
#include <cstdint>
#include <span>

inline constexpr int kSamples = 32;
inline constexpr int kSteps = 60;
inline constexpr int kAxes = 3;
inline constexpr int kClasses = 8;

struct Recordings {
  float motion[kSamples * kSteps * kAxes];
  std::int32_t labels[kSamples];
};

extern const Recordings kRecordings;

std::span<const std::byte> ModelFile();

#endif  // RONDO_SAMPLES_FIRMWARE_ASSETS_H_
