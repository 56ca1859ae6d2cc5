#include "sound.h"

#include <cmath>
#include <complex>
#include <cstdio>
#include <cstdlib>
#include <numbers>
#include <sndfile.hh>
#include <unsupported/Eigen/FFT>

namespace {

// Applied before the transform and after its inverse. Its squares add up to 1 over the hops.
float Taper(int i) { return std::sin(std::numbers::pi_v<float> * static_cast<float>(i) / kWindow); }

using Transform = Eigen::FFT<float>;

}  // namespace

void Fail(const std::string& message) {
  std::fprintf(stderr, "denoise: %s\n", message.c_str());
  std::exit(1);
}

Sound ReadSound(const std::string& path) {
  SndfileHandle file(path);
  if (file.error() != 0) Fail(path + ": " + file.strError());
  Sound sound{file.samplerate(), {}};
  std::vector<float> channels(file.channels());
  while (file.readf(channels.data(), 1) == 1) {
    float& mixed = sound.samples.emplace_back();
    for (const float value : channels) mixed += value / static_cast<float>(channels.size());
  }
  return sound;
}

void WriteSound(const std::string& path, const Sound& sound) {
  SndfileHandle file(path, SFM_WRITE, SF_FORMAT_WAV | SF_FORMAT_FLOAT, 1, sound.rate);
  if (file.write(sound.samples.data(), std::ssize(sound.samples)) != std::ssize(sound.samples))
    Fail(path + ": " + file.strError());
}

// The first frame starts a hop before the sound, so that every sample is in two.
std::vector<float> Analyse(std::span<const float> samples) {
  Transform transform({}, Transform::HalfSpectrum);
  std::vector<float> frames;
  float window[kWindow];
  std::complex<float> spectrum[kWindow];  // Of which only the first half is written.
  const std::span bins(spectrum, kBins);
  for (std::ptrdiff_t start = -kHop; start < std::ssize(samples); start += kHop) {
    for (int i = 0; i < kWindow; ++i) {
      const bool inside = start + i >= 0 && start + i < std::ssize(samples);
      window[i] = inside ? samples[start + i] * Taper(i) : 0;
    }
    transform.fwd(spectrum, window, kWindow);
    for (const std::complex<float>& bin : bins) frames.push_back(bin.real());
    for (const std::complex<float>& bin : bins) frames.push_back(bin.imag());
  }
  return frames;
}

std::vector<float> Synthesise(std::span<const float> frames) {
  Transform transform({}, Transform::HalfSpectrum);
  const std::size_t count = frames.size() / kFrameSize;
  std::vector<float> samples((count + 1) * kHop);
  float window[kWindow];
  std::complex<float> bins[kBins];
  for (std::size_t frame = 0; frame < count; ++frame) {
    const float* const parts = &frames[frame * kFrameSize];
    for (int i = 0; i < kBins; ++i) bins[i] = {parts[i], parts[kBins + i]};
    transform.inv(window, bins, kWindow);
    for (int i = 0; i < kWindow; ++i) samples[frame * kHop + i] += window[i] * Taper(i);
  }
  samples.erase(samples.begin(), samples.begin() + kHop);
  return samples;
}
