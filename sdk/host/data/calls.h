// Runs a model on data files, a few calls at a time.

#ifndef RONDO_SDK_HOST_DATA_CALLS_H_
#define RONDO_SDK_HOST_DATA_CALLS_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "sdk/host/data/samples.h"

namespace rondo {

// A file as a runner takes it: calls stacked along the leading dimension.
struct CallData {
  Samples samples;
  std::vector<std::int64_t> shape;
  int batch_axis = -1;  // Of the input. It is known only if some input is a table.
};

// One file per input of the model. NaN is refused, unless the reading takes missing values.
Result<std::vector<CallData>> ReadInputs(const Model& model, std::span<const std::string> paths,
                                         const Reading& reading);

struct CallOptions {
  bool stream = false;
  // The model is from WithStateVariables. Without `stream`, the inputs are samples of many calls.
  bool state = false;
  // Windows go through one by one even if some output has no batch axis, as statistics have not.
  bool any_output_stacks = false;
  // Each output is handed over whole before the next, which meanwhile waits in memory.
  bool in_order = false;
  std::vector<bool> skipped;  // By output. It may be empty.
  Precision precision = Precision::kFloat32;
};

// Gets the parts of each output in order, from element 0 on. An empty output has one part.
using OutputTaker = std::function<Status(std::size_t output, const Elements& part)>;

// The outputs are stacked as the inputs are.
Status RunOnData(const Model& model, std::span<const CallData> inputs, const CallOptions& options,
                 const OutputTaker& take);
// The same into memory.
Result<std::vector<Array>> RunOnData(const Model& model, std::span<const CallData> inputs,
                                     const CallOptions& options = {});

}  // namespace rondo

#endif  // RONDO_SDK_HOST_DATA_CALLS_H_
