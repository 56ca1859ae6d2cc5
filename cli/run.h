// Running a model on data files' arrays, as `rondo run` does.

#ifndef RONDO_CLI_RUN_H_
#define RONDO_CLI_RUN_H_

#include <vector>

#include "loaders/npy/array.h"
#include "rondo/model.h"

namespace rondo::cli {

// The inputs may hold many calls, whose outputs are stacked in the same way.
Result<std::vector<Array>> RunOnData(const Model& model, const std::vector<Array>& inputs);

}  // namespace rondo::cli

#endif  // RONDO_CLI_RUN_H_
