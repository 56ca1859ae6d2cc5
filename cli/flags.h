// The flags that several commands share, and what they set.

#ifndef RONDO_CLI_FLAGS_H_
#define RONDO_CLI_FLAGS_H_

#include <gflags/gflags.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "rondo/model.h"
#include "rondo/trainer_options.h"
#include "rondo/try.h"

DECLARE_bool(fuse);
DECLARE_bool(json);
DECLARE_bool(stream);
DECLARE_int32(batch_size);
DECLARE_int32(calls);
DECLARE_string(adapter);
DECLARE_string(lengths);
DECLARE_string(output);
DECLARE_string(state);
DECLARE_string(sample_weights);
DECLARE_string(x);
DECLARE_string(y);
DECLARE_uint64(seed);

namespace rondo::cli {

bool IsSet(const char* flag);

// The flags given, followed by those of each further list and by those that loading a model takes.
std::vector<std::string> WithModelFlags(std::vector<std::string> flags,
                                        const std::vector<std::string>& more = {});

// From --fuse and --input_shape. The second also applies any --adapter.
Result<LoadOptions> LoadOptionsFromFlags();
Result<Model> LoadModelWithFlags(const std::string& path);
// An error of loading, with advice if --input_shape has commas where it should have an x.
Status WithShapeHint(const Status& status);

// The files of a flag that takes several, between commas. An existing file's name is taken whole.
std::vector<std::string> SplitPaths(const std::string& list);

// The index of a flag's value among its choices.
Result<int> Choose(const char* flag, const std::string& value,
                   std::span<const char* const> choices);

// As --loss spells it.
const char* NameOf(Loss loss);
// The models that --loss names.
std::vector<std::string> LossFiles();
// Whether --class_weights leaves them to the labels.
bool BalancesClasses();

// 0 without one.
Result<std::size_t> MemoryBudgetFromFlags();

// The model's defaults, with --loss, --batch_size, --stream, --state, --calls and --memory_budget
// applied.
Result<TrainerOptions> TrainerOptionsFromFlags(const Model& model);

Result<Precision> PrecisionFromFlags();

// From --threads; null for one.
Result<std::unique_ptr<Workers>> WorkersFromFlags();

}  // namespace rondo::cli

#endif  // RONDO_CLI_FLAGS_H_
