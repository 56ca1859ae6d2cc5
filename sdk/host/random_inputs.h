// Made-up inputs and room for outputs, for the calls that need no data.

#ifndef RONDO_SDK_HOST_RANDOM_INPUTS_H_
#define RONDO_SDK_HOST_RANDOM_INPUTS_H_

#include <optional>
#include <span>
#include <vector>

#include "base/random.h"
#include "loaders/npy/array.h"
#include "rondo/runner.h"

namespace rondo {

// `count` of each tensor, back to back. Reals are in [-1, 1), quantised codes take any value, and
// other integers are below `integer_limit`.
std::vector<Array> RandomArrays(std::span<const TensorInfo> infos, int count, int integer_limit,
                                Random& random);

// The largest of a few limits for RandomArrays with which the model runs. Its integer inputs may
// be indices or lengths, whose range no file states.
int FindIntegerLimit(const Model& model, const RunnerOptions& options = {});

// The values to give an input that is one integer: none for random ones, and then those that the
// graph tests for. No random one would be the sample rate that picks a branch.
std::vector<std::optional<int>> SettingsOf(const Model& model);
void ApplySetting(std::span<const TensorInfo> infos, int setting, std::vector<Array>& arrays);

std::vector<ConstBuffer> BuffersOf(const std::vector<Array>& arrays);

// Runs `calls` calls. Their outputs are stacked along the leading dimension.
Result<std::vector<Array>> RunCalls(Runner& runner, std::span<const ConstBuffer> inputs,
                                    std::size_t calls);

}  // namespace rondo

#endif  // RONDO_SDK_HOST_RANDOM_INPUTS_H_
