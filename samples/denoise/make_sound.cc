// Writes a made-up sound at 8 kHz: something like speech, a hiss, or the whine of a motor.

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <numbers>
#include <random>
#include <sndfile.hh>
#include <string_view>
#include <vector>

namespace {

constexpr int kRate = 8000;
constexpr double kTurn = 2 * std::numbers::pi;
constexpr double kLevel = 0.05;  // The RMS of each sound.

using Wave = std::vector<double>;

// The standard fixes the engine's numbers, but not those of its distributions.
double Between(double low, double high, std::mt19937& random) {
  return low + (high - low) * static_cast<double>(random()) / std::mt19937::max();
}

// Syllables with pauses: the harmonics of a gliding pitch, shaped by two formants.
void Speak(Wave& wave, std::mt19937& random) {
  for (std::size_t at = 0; at < wave.size();) {
    const int length = static_cast<int>(Between(0.12, 0.35, random) * kRate);
    const double pitch = Between(100, 220, random);
    const double glide = Between(-0.2, 0.2, random);
    const double loudness = Between(0.5, 1, random);
    const double formants[] = {Between(300, 800, random), Between(900, 2300, random)};
    for (int harmonic = 1; harmonic * pitch < 0.4 * kRate; ++harmonic) {
      double gain = 0;
      for (const double formant : formants)
        gain += 500 / formant / (1 + std::pow((harmonic * pitch - formant) / 100, 2));
      for (int i = 0; i < length && at + i < wave.size(); ++i) {
        const double part = static_cast<double>(i) / length;
        const double turns = pitch * i / kRate * (1 + glide * part / 2);
        wave[at + i] +=
            loudness * gain * std::sin(kTurn / 2 * part) * std::sin(kTurn * harmonic * turns);
      }
    }
    at += length + static_cast<int>(Between(0.02, 0.25, random) * kRate);
  }
}

void Hiss(Wave& wave, std::mt19937& random) {
  for (double& sample : wave) sample = Between(-1, 1, random);
}

// Harmonics in the band of a voice, from a speed that wanders.
void Whine(Wave& wave, std::mt19937& random) {
  const double offset = Between(0, kTurn, random);
  double turns = 0;
  for (std::size_t i = 0; i < wave.size(); ++i) {
    const double seconds = static_cast<double>(i) / kRate;
    turns += (410 + 25 * std::sin(2.3 * seconds + offset) + 10 * std::sin(7.1 * seconds)) / kRate;
    for (int harmonic = 1; harmonic <= 7; ++harmonic)
      wave[i] += std::sin(kTurn * harmonic * turns) / std::sqrt(harmonic);
    wave[i] += Between(-0.2, 0.2, random);
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view kind = argc == 4 ? argv[1] : "";
  const auto make = kind == "speech"  ? Speak
                    : kind == "hiss"  ? Hiss
                    : kind == "motor" ? Whine
                                      : nullptr;
  const double seconds = make == nullptr ? 0 : std::strtod(argv[2], nullptr);
  if (!(seconds >= 1 && seconds <= 3600)) {
    std::fputs("usage: make_sound speech|hiss|motor SECONDS OUT.wav\n", stderr);
    return 2;
  }
  Wave wave(static_cast<std::size_t>(seconds * kRate));
  std::mt19937 random(wave.size());  // Another length gives another sound.
  make(wave, random);
  double power = 0;
  for (const double sample : wave) power += sample * sample / static_cast<double>(wave.size());
  for (double& sample : wave) sample *= kLevel / std::sqrt(power);

  SndfileHandle file(argv[3], SFM_WRITE, SF_FORMAT_WAV | SF_FORMAT_PCM_16, 1, kRate);
  if (file.write(wave.data(), std::ssize(wave)) == std::ssize(wave)) return 0;
  std::fprintf(stderr, "make_sound: %s: %s\n", argv[3], file.strError());
  return 1;
}
