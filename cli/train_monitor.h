// What happens between the steps of `train`: progress, the log, checkpoints and Ctrl-C.

#ifndef RONDO_CLI_TRAIN_MONITOR_H_
#define RONDO_CLI_TRAIN_MONITOR_H_

#include <fstream>
#include <string>

#include "cli/progress.h"
#include "rondo/trainer.h"

namespace rondo::cli {

class TrainMonitor final : public FitObserver {
 public:
  struct Files {
    std::string log;           // Empty for none.
    std::string checkpoint;    // Likewise.
    int checkpoint_every = 0;  // Steps; 0 for the end of each epoch only.
  };

  // From here on, SIGINT, SIGTERM and SIGHUP interrupt the fit at its next step. A second one is
  // fatal.
  TrainMonitor(const Trainer& trainer, Files files, ProgressDisplay& display);

  bool OnStep(const Progress& progress) override;
  bool OnEpoch(const Progress& progress) override;

  // The failure that made it interrupt the fit, if one did.
  const Status& status() const { return status_; }

 private:
  Status Log(const Progress& progress);
  bool Checkpoint(bool due);

  const Trainer& trainer_;
  Files files_;
  ProgressDisplay& display_;
  std::ofstream log_;
  Status status_;
};

}  // namespace rondo::cli

#endif  // RONDO_CLI_TRAIN_MONITOR_H_
