// A run's checkpoint on disk.

#ifndef RONDO_SDK_HOST_TRAINING_CHECKPOINT_FILES_H_
#define RONDO_SDK_HOST_TRAINING_CHECKPOINT_FILES_H_

#include <string>

#include "rondo/host.h"

namespace rondo {

// Refuses to let a new run replace anything but the checkpoint of a finished one.
Status CheckNoWorkIsLost(const Destination& file);

// Restores the checkpoint, if the file exists. A run that saves `in_place` may have replaced the
// model that the checkpoint belongs to.
Status ResumeFrom(const Destination& file, Trainer& trainer, bool in_place);

Status WriteCheckpoint(const Trainer& trainer, Destination& file);

// For a run that was given no checkpoint: saves to a name after `output` that is free, and returns
// that name.
Result<std::string> WriteSpareCheckpoint(const Trainer& trainer, const std::string& output);

// Notes in the checkpoint that its run has come to an end.
Status MarkFinished(Destination& file);

}  // namespace rondo

#endif  // RONDO_SDK_HOST_TRAINING_CHECKPOINT_FILES_H_
