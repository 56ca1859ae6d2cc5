// A run's log: a line of JSON per epoch.

#ifndef RONDO_SDK_HOST_TRAINING_EPOCH_LOG_H_
#define RONDO_SDK_HOST_TRAINING_EPOCH_LOG_H_

#include <span>
#include <string>

#include "rondo/host.h"

namespace rondo {

class EpochLog {
 public:
  // Refuses a file that holds anything but such a log, and leaves that as it is until Add.
  static Result<EpochLog> Claim(const std::string& path, std::span<const std::string> others);

  // The first call keeps the old lines of earlier epochs, which are those of the run that this one
  // resumes. A run that was cut off may have logged more, or part of a line.
  Status Add(const Progress& progress);

 private:
  explicit EpochLog(Destination file) : file_(std::move(file)) {}

  Destination file_;
  std::string old_text_;
};

}  // namespace rondo

#endif  // RONDO_SDK_HOST_TRAINING_EPOCH_LOG_H_
