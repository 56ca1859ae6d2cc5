// Adapts a denoiser that takes one frame per call to a new noise, by backprop through its calls.

#include <rondo/host.h>
#include <rondo/runner.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <iterator>

#include "sound.h"

namespace {

constexpr int kCalls = 32;         // The frames of a sample: half a second at 8 kHz.
constexpr std::size_t kMixes = 4;  // Each part of the speech meets so many parts of the noise.
constexpr int kEpochs = 10;

void Check(const rondo::Status& status) {
  if (!status.ok()) Fail(status.message());
}

template <class T>
T Check(rondo::Result<T> result) {
  Check(result.status());
  return *std::move(result);
}

// The noise starts at `offset`, and repeats when it ends.
std::vector<float> Mix(std::span<const float> speech, std::span<const float> noise,
                       std::size_t offset = 0) {
  std::vector<float> mixed(speech.size());
  for (std::size_t i = 0; i < mixed.size(); ++i)
    mixed[i] = speech[i] + noise[(offset + i) % noise.size()];
  return mixed;
}

rondo::Model Adapt(const rondo::Model& model, std::span<const float> speech,
                   std::span<const float> noise) {
  rondo::TrainerOptions options;
  options.state = "auto";  // The GRU's state is an input and an output of the file.
  options.calls = kCalls;
  options.loss = rondo::Loss::kMse;
  options.learning_rate = 0.01F;
  options.batch_size = 4;
  options.clip_norm = 1;
  options.schedule.decay = rondo::Decay::kCosine;
  rondo::Trainer trainer = Check(rondo::Trainer::Prepare(model, options));

  // Consecutive frames are already laid out as [samples, calls, frame].
  const std::size_t samples = speech.size() / kHop / kCalls;
  const auto append = [&](std::vector<float>& frames, std::span<const float> sound) {
    std::copy_n(Analyse(sound).begin(), samples * kCalls * kFrameSize, std::back_inserter(frames));
  };
  std::vector<float> noisy;
  std::vector<float> clean;
  for (std::size_t mix = 0; mix < kMixes; ++mix) {
    append(noisy, Mix(speech, noise, noise.size() * mix / kMixes));
    append(clean, speech);
  }
  Check(trainer.Fit({kMixes * samples, noisy, clean}, {.epochs = kEpochs}));
  return Check(trainer.ToModel());
}

// As a device would: a frame in, a frame out.
std::vector<float> Denoise(const rondo::Model& model, std::span<const float> noisy) {
  rondo::RunnerOptions options;
  options.state = "auto";
  rondo::Runner runner = Check(rondo::Runner::PrepareStream(model, options));
  std::vector<float> frames = Analyse(noisy);
  for (std::size_t first = 0; first < frames.size(); first += kFrameSize) {
    const std::span<float> frame(&frames[first], kFrameSize);
    Check(runner.Run(frame, frame));
  }
  std::vector<float> samples = Synthesise(frames);
  samples.resize(noisy.size());
  return samples;
}

double SignalToNoise(std::span<const float> clean, std::span<const float> heard) {
  double signal = 0;
  double error = 0;
  for (std::size_t i = 0; i < clean.size(); ++i) {
    signal += std::pow(clean[i], 2);
    error += std::pow(heard[i] - clean[i], 2);
  }
  return 10 * std::log10(signal / error);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) {
    std::fputs("usage: denoise MODEL SPEECH.wav NOISE.wav NEW_FOLDER\n", stderr);
    return 2;
  }
  const rondo::Model model = Check(rondo::LoadModel(argv[1]));
  const Sound speech = ReadSound(argv[2]);
  const Sound noise = ReadSound(argv[3]);
  if (speech.rate != noise.rate) Fail("the speech and the noise have different sample rates");
  constexpr std::size_t kShortest = std::size_t{4} * kCalls * kHop;
  if (speech.samples.size() < kShortest || noise.samples.size() < kShortest)
    Fail("each sound needs at least " + std::to_string(kShortest) + " samples");
  const std::filesystem::path folder = argv[4];
  if (std::error_code error; !std::filesystem::create_directories(folder, error))
    Fail(folder.string() + ": " + (error ? error.message() : "it exists already"));

  // It learns from three quarters of each sound, and is judged on the rest.
  const auto known = [](const Sound& sound) {
    return std::span(sound.samples).first(sound.samples.size() * 3 / 4);
  };
  const auto unheard = [&](const Sound& sound) {
    return std::span(sound.samples).subspan(known(sound).size());
  };
  const auto report = [&](const std::string& name, const std::vector<float>& heard) {
    std::printf("%-7s SNR %5.1f dB\n", name.c_str(), SignalToNoise(unheard(speech), heard));
    WriteSound(folder / (name + ".wav"), {speech.rate, heard});
  };
  const std::vector<float> noisy = Mix(unheard(speech), unheard(noise));
  report("noisy", noisy);
  report("before", Denoise(model, noisy));
  const rondo::Model adapted = Adapt(model, known(speech), known(noise));
  report("after", Denoise(adapted, noisy));
  Check(rondo::SaveModel(adapted, folder / std::filesystem::path(argv[1]).filename()));
  return 0;
}
