// Small models and data for the SDK's tests.

#ifndef RONDO_TESTS_SDK_MODELS_H_
#define RONDO_TESTS_SDK_MODELS_H_

#include <functional>
#include <vector>

#include "rondo/runner.h"
#include "rondo/trainer.h"
#include "tests/support/checks.h"

namespace rondo::testing {

using Floats = std::vector<float>;
using Ids = std::vector<TensorId>;

inline constexpr int kSteps = 6;
inline constexpr int kFeatures = 3;
inline constexpr int kUnits = 7;
inline constexpr int kClasses = 4;

// `layers` gets the input and returns the outputs.
Model BuildModel(const Shape& input, const std::function<Ids(TestGraph&, TensorId)>& layers,
                 int dynamic_axes = 0);

// The outputs of a recurrent op of kUnits, batch first unless the attributes are given.
Ids Recurrent(TestGraph& g, TensorId x, int features, OpCode op = OpCode::kGru,
              const RecurrentAttributes& attributes = {.batch_first = true}, TensorId mask = kNone);
TensorId Dense(TestGraph& g, TensorId x, int in, int out);

// GRU, dense, softmax.
Model Classifier(int steps, int batch = 1);
// Two GRUs and a dense layer at every step: [1,steps,kFeatures] -> [1,steps,kClasses].
Model Tagger(int steps);
// A model file of the repository.
Model LoadSource(const std::string& path, const LoadOptions& options = {});
bool ReadsOnnx();  // A build may leave it out.
Floats ReadFloats(const std::string& npy_path);

Floats RandomFloats(std::size_t count, std::uint64_t seed = 1);
std::vector<std::int32_t> RandomLabels(std::size_t count, int classes = kClasses);

// The first output for any number of calls of a model with one input and one output.
Floats RunAll(Runner& runner, const Floats& x);
// Of all trainable parameters, back to back.
Floats WeightsOf(const Trainer& trainer);
Floats GradientsOf(const Trainer& trainer);
// The gradients of one batch.
Floats GradientsFor(const Model& model, const TrainerOptions& options, const DataSet& batch);

void ExpectNear(const Floats& actual, const Floats& expected, float tolerance = 1e-5F);

// The value of a Result that must be one.
template <class T>
T Must(Result<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().message());
  return *std::move(result);
}

// Calls to malloc and operator new so far.
std::size_t AllocationCount();

}  // namespace rondo::testing

#endif  // RONDO_TESTS_SDK_MODELS_H_
