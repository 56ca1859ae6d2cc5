#include "cli/train_monitor.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "cli/json.h"
#include "rondo/host.h"

namespace rondo::cli {
namespace {

std::atomic<bool> interrupted = false;

void Interrupt(int signal) {
  interrupted = true;
  std::signal(signal, SIG_DFL);
}

// A run that was cut off may have logged epochs, or part of a line, beyond its checkpoint.
void KeepFirstLines(const std::string& path, int count) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return;
  std::ifstream file(path);
  std::size_t bytes = 0;
  for (std::string line; count > 0 && std::getline(file, line) && !file.eof(); --count)
    bytes += line.size() + 1;
  std::filesystem::resize_file(path, bytes, ignored);
}

}  // namespace

TrainMonitor::TrainMonitor(const Trainer& trainer, Files files, ProgressDisplay& display)
    : trainer_(trainer), files_(std::move(files)), display_(display) {
  std::signal(SIGINT, Interrupt);
  std::signal(SIGTERM, Interrupt);
  if (std::signal(SIGHUP, Interrupt) == SIG_IGN) std::signal(SIGHUP, SIG_IGN);  // Under nohup.
  // Ctrl-C also ends whatever reads our progress, and that must not keep us from saving.
  std::signal(SIGPIPE, SIG_IGN);
}

bool TrainMonitor::OnStep(const Progress& progress) {
  display_.ShowStep(progress);
  return Checkpoint(files_.checkpoint_every > 0 && progress.step % files_.checkpoint_every == 0);
}

bool TrainMonitor::OnEpoch(const Progress& progress) {
  display_.ShowEpoch(progress);
  if (!files_.log.empty()) status_ = Log(progress);
  return status_.ok() && Checkpoint(true);
}

Status TrainMonitor::Log(const Progress& progress) {
  if (!log_.is_open()) {
    KeepFirstLines(files_.log, progress.epoch - 1);
    log_.open(files_.log, std::ios::app);
  }
  Json line = Json::Object().Set("epoch", progress.epoch).Set("loss", progress.training.loss);
  if (progress.training.accuracy) line.Set("accuracy", *progress.training.accuracy);
  if (progress.validation) line.Set("validation_loss", progress.validation->loss);
  if (progress.validation && progress.validation->accuracy)
    line.Set("validation_accuracy", *progress.validation->accuracy);
  line.Set("learning_rate", progress.learning_rate).Set("step", progress.step);
  log_ << line.Dump() << std::endl;
  return log_ ? Status()
              : IoError("cannot write '%s': %s", files_.log.c_str(), std::strerror(errno));
}

// Returns whether to go on.
bool TrainMonitor::Checkpoint(bool due) {
  if (due && !files_.checkpoint.empty()) status_ = SaveCheckpoint(trainer_, files_.checkpoint);
  return status_.ok() && !interrupted;
}

}  // namespace rondo::cli
