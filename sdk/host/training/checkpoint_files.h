// A run's checkpoint on disk.

#ifndef RONDO_SDK_HOST_TRAINING_CHECKPOINT_FILES_H_
#define RONDO_SDK_HOST_TRAINING_CHECKPOINT_FILES_H_

#include <functional>
#include <string>

#include "rondo/host.h"

namespace rondo {

// Refuses to let a new run replace anything but the checkpoint of a finished one.
Status CheckNoWorkIsLost(const Destination& file);

// Restores the checkpoint, if the file exists. One of version 1 that has `version1_id` for its data
// gets `data_id` in its place.
using LazyId = std::function<Result<std::uint64_t>()>;
Status ResumeFrom(const Destination& file, Trainer& trainer, std::uint64_t data_id,
                  const LazyId& version1_id);

Status WriteCheckpoint(const Trainer& trainer, Destination& file);

// For a run that was given no checkpoint: saves to a name after `output` that is free, and returns
// that name.
Result<std::string> WriteSpareCheckpoint(const Trainer& trainer, const std::string& output);

// Replaces the checkpoint, if there is one yet, by what `amend` makes of its bytes.
Status AmendCheckpoint(Destination& file, const std::function<Status(std::span<std::byte>)>& amend);

}  // namespace rondo

#endif  // RONDO_SDK_HOST_TRAINING_CHECKPOINT_FILES_H_
