// WAV files, and the spectra that the model takes.

#ifndef RONDO_SAMPLES_DENOISE_SOUND_H_
#define RONDO_SAMPLES_DENOISE_SOUND_H_

#include <span>
#include <string>
#include <vector>

inline constexpr int kWindow = 256;
inline constexpr int kHop = kWindow / 2;
inline constexpr int kBins = kWindow / 2 + 1;
inline constexpr int kFrameSize = 2 * kBins;  // The real parts, then the imaginary ones.

struct Sound {
  int rate = 0;
  std::vector<float> samples;
};

[[noreturn]] void Fail(const std::string& message);

// Mixes the channels into one.
Sound ReadSound(const std::string& path);
void WriteSound(const std::string& path, const Sound& sound);

// A frame every kHop samples, back to back. Synthesise undoes it, but for silence at the end.
std::vector<float> Analyse(std::span<const float> samples);
std::vector<float> Synthesise(std::span<const float> frames);

#endif  // RONDO_SAMPLES_DENOISE_SOUND_H_
