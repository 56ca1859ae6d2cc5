// A plan as the structs of sdk/firmware: kImage, kInference, any kDefaultN for input N, and for
// training kTraining and kFormat.

#ifndef RONDO_SDK_HOST_COMPILE_DESCRIPTION_H_
#define RONDO_SDK_HOST_COMPILE_DESCRIPTION_H_

#include <string>

#include "sdk/host/compile/checkpoint.h"
#include "sdk/host/compile/tables.h"

namespace rondo::emit {

// Returns their definitions, which go after the text of `tables`. `pattern` is for training.
Result<std::string> DescribePlan(const FirmwarePlan& plan, const CheckpointPattern& pattern,
                                 std::size_t page_bytes, Tables& tables);

}  // namespace rondo::emit

#endif  // RONDO_SDK_HOST_COMPILE_DESCRIPTION_H_
