// A whole training run on files, with the guards of `rondo train`. Link rondo::host.

#ifndef RONDO_TRAINING_RUN_H_
#define RONDO_TRAINING_RUN_H_

#include <cstdint>
#include <string>
#include <vector>

#include "rondo/model.h"
#include "rondo/trainer.h"

#pragma GCC visibility push(default)

namespace rondo {

struct TrainingRunOptions {
  // Where the model goes, as for SaveModel. It may be the model's own file.
  std::string output;
  // If not empty, saved after each epoch and on an interruption. It replaces only the checkpoint of
  // a finished run, or the one that it resumes.
  std::string checkpoint;
  int checkpoint_every = 0;  // If positive, it is saved after every so many steps as well.
  bool resume = false;       // Goes on from the checkpoint, if there is one yet.
  // If not empty, gets a line of JSON per epoch. It replaces only such a log.
  std::string log;
  // In place of FitOptions::validation, holds out this share of the data, drawn by the fit's seed;
  // of a stream, its end.
  double validation_split = 0;
  // Saves the model even if its loss on the training data is higher than the original's.
  bool allow_worse = false;
  // The files that the data comes from. Nothing is written to them, nor to the model's.
  std::vector<std::string> inputs;
  // How the model was loaded. The new file is read back in the same way.
  LoadOptions load;
  // If not empty, gets what has trained, alone (Trainer::SaveAdapter).
  std::string adapter;
};

struct TrainingRunReport {
  FitReport fit;
  // After FitEnd::kInterrupted nothing but this checkpoint was saved. If the options name none, it
  // is OUTPUT.checkpoint, or the first of OUTPUT.2.checkpoint and so on that does not exist.
  std::string checkpoint;
  // Otherwise these are on the training data: of the saved file, and of the model that came in.
  float loss = 0;
  float original_loss = 0;
  std::vector<std::string> notes;  // Sentences for the user.
};

// What TrainingRunOptions::validation_split does, for a Fit that saves nothing.
struct ValidationSplit {
  DataSet training;
  DataSet validation;
  std::uint64_t data_id;  // For FitOptions.
};
Result<ValidationSplit> SplitForValidation(const Trainer& trainer, const DataSet& data,
                                           const FitOptions& fit, double share);

// Claims the destinations, resumes, fits, checks the file that would be saved, and saves it. What
// would keep the result from being saved is refused before the first step. A file that does worse
// on the training data than the trainer's model is an error, and replaces nothing.
//
// To stop at a signal, return false from the fit's observer.
Result<TrainingRunReport> FitAndSave(Trainer& trainer, const DataSet& data, const FitOptions& fit,
                                     const TrainingRunOptions& options);

}  // namespace rondo

#pragma GCC visibility pop

#endif  // RONDO_TRAINING_RUN_H_
