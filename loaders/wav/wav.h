// WAV files of integer or floating-point samples.

#ifndef RONDO_LOADERS_WAV_WAV_H_
#define RONDO_LOADERS_WAV_WAV_H_

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "loaders/npy/stored_array.h"

namespace rondo {

struct Sound {
  StoredArray
      samples;  // [frames, channels]. They stay in the file, and are decoded as they are read.
  int sample_rate = 0;
  std::size_t unclaimed_bytes = 0;  // At the end of the file, past all that its header counts.
};

bool IsWav(std::span<const std::byte> start);

// The samples are float32 with a full scale of 1; or, if `as_int16`, those of a 16-bit file as they
// are.
Result<Sound> OpenWav(const std::shared_ptr<ByteSource>& file, bool as_int16 = false);

// What precedes so many float32 samples, counting those of all channels.
Result<std::vector<std::byte>> WavHeader(std::size_t samples, int channels, int sample_rate);

}  // namespace rondo

#endif  // RONDO_LOADERS_WAV_WAV_H_
