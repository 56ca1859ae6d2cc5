// Part of the migration of version 1 checkpoints, which know their data by a weaker id.

#ifndef RONDO_SDK_HOST_TRAINING_VERSION1_DATA_ID_H_
#define RONDO_SDK_HOST_TRAINING_VERSION1_DATA_ID_H_

#include <cstdint>

#include "rondo/trainer.h"

namespace rondo {

// The id that the command gave such a run: from all targets, and the inputs of up to a thousand
// samples. `data` is whole, also where `split` says that the fit's validation data is a part of it.
Result<std::uint64_t> Version1DataId(const Trainer& trainer, const DataSet& data,
                                     const FitOptions& fit, bool split);

}  // namespace rondo

#endif  // RONDO_SDK_HOST_TRAINING_VERSION1_DATA_ID_H_
