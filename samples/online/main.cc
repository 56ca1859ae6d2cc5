// Learns without end how a heater's temperature follows its power, from readings on standard input.

#include <rondo/host.h>

#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

namespace {

constexpr int kWindow = 25;  // Backprop goes this many readings back, the state much further.
constexpr int kWindowsPerCheckpoint = 100;

using Window = std::array<float, kWindow>;

void Check(const rondo::Status& status) {
  if (status.ok()) return;
  std::fprintf(stderr, "online: %s\n", status.message());
  std::exit(1);
}

template <class T>
T Check(rondo::Result<T> result) {
  Check(result.status());
  return *std::move(result);
}

bool ReadWindow(Window& power, Window& temperature) {
  for (int step = 0; step < kWindow; ++step) {
    if (std::scanf("%f %f", &power[step], &temperature[step]) != 2) return false;
  }
  return true;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("usage: online MODEL CHECKPOINT < READINGS\n", stderr);
    return 2;
  }
  const char* const checkpoint = argv[2];

  rondo::TrainerOptions options;
  options.stream = true;  // Each window starts from the state in which the last one ended.
  options.batch_size = 1;
  options.sample_shapes = {{kWindow, 1}};
  options.loss = rondo::Loss::kMse;
  options.learning_rate = 0.005F;
  options.clip_norm = 1;
  rondo::Trainer trainer =
      Check(rondo::Trainer::Prepare(Check(rondo::LoadModel(argv[1])), options));
  if (std::filesystem::exists(checkpoint)) Check(rondo::RestoreCheckpoint(trainer, checkpoint));

  Window power;
  Window temperature;
  double loss_sum = 0;
  int losses = 0;
  while (ReadWindow(power, temperature)) {
    // The loss is from before the update, so it is the error on readings not yet seen.
    const rondo::Result<rondo::Metrics> step = trainer.Step({1, power, temperature});
    if (step.status().code() == rondo::StatusCode::kNotFinite) continue;  // A sensor's glitch.
    loss_sum += Check(step).loss;
    ++losses;

    if (const long long windows = trainer.progress().step; windows % kWindowsPerCheckpoint == 0) {
      // The new file replaces the old one whole, so the power may fail at any moment.
      Check(rondo::SaveCheckpoint(trainer, checkpoint));
      std::printf("window %lld: RMS error %.3f\n", windows, std::sqrt(loss_sum / losses));
      std::fflush(stdout);
      loss_sum = losses = 0;
    }
  }
  Check(rondo::SaveCheckpoint(trainer, checkpoint));
  if (std::feof(stdin) != 0) return 0;
  std::fputs("online: a reading is not two numbers\n", stderr);
  return 1;
}
