// Shows how training goes, on standard error: a bar on a terminal, and plain lines otherwise.

#ifndef RONDO_CLI_PROGRESS_H_
#define RONDO_CLI_PROGRESS_H_

#include <chrono>
#include <vector>

#include "rondo/trainer.h"

namespace rondo::cli {

class ProgressDisplay {
 public:
  // `start` is where the run stands now, which is not its beginning if it was resumed.
  ProgressDisplay(int epochs, std::size_t samples, const Progress& start);

  void ShowStep(const Progress& progress);
  void ShowEpoch(const Progress& progress);
  // On a terminal, takes the bar away and draws the loss curve.
  void Finish();

  double seconds() const { return std::chrono::duration<double>(Clock::now() - started_).count(); }

 private:
  using Clock = std::chrono::steady_clock;

  double FractionOf(const Progress& progress) const;
  void DrawBar(const Progress& progress);
  void DrawCurve() const;

  bool terminal_;
  int epochs_;
  std::size_t samples_;
  double first_fraction_;
  Clock::time_point started_ = Clock::now();
  Clock::time_point drawn_;
  std::vector<float> losses_;
};

}  // namespace rondo::cli

#endif  // RONDO_CLI_PROGRESS_H_
