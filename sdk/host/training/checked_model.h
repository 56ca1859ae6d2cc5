// Judges a trained model by the file that would be saved, since saving may round its weights.

#ifndef RONDO_SDK_HOST_TRAINING_CHECKED_MODEL_H_
#define RONDO_SDK_HOST_TRAINING_CHECKED_MODEL_H_

#include <cstddef>
#include <vector>

#include "base/bytes.h"
#include "rondo/training_run.h"

namespace rondo {

// Tries on the model that came in all that CheckedFile will do with the trained one.
Status RehearseSaving(const Trainer& trainer, const DataSet& data,
                      const TrainingRunOptions& options);

// The bytes of the output, unless they do worse on `data` than the model that came in. Sets the
// report's losses.
Result<Bytes> CheckedFile(Trainer& trainer, const DataSet& data, const TrainingRunOptions& options,
                          TrainingRunReport& report);

// Whether the output is the file that the trainer's model was read from.
bool SavesInPlace(const Trainer& trainer, const TrainingRunOptions& options);

}  // namespace rondo

#endif  // RONDO_SDK_HOST_TRAINING_CHECKED_MODEL_H_
