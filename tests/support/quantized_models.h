// Quantising a model in tests. It is inline, so that a build without RONDO_QUANTIZED has none of
// it.

#ifndef RONDO_TESTS_SUPPORT_QUANTIZED_MODELS_H_
#define RONDO_TESTS_SUPPORT_QUANTIZED_MODELS_H_

#include <vector>

#include "passes/quantize/integer.h"
#include "sdk/model_access.h"
#include "tests/support/checks.h"

namespace rondo::testing {

// Calibrated on one call.
inline Result<Model> InIntegers(const Model& model, const std::vector<Tensor>& inputs = {}) {
  Graph observer = ModelAccess::GraphOf(model);
  std::vector<ValueRange> ranges(observer.tensors.size());
  const std::vector<TensorId> observed = ObserveRanges(observer);
  RONDO_ASSIGN(const std::vector<Tensor> extremes, RunGraph(observer, inputs));
  for (std::size_t i = 0; i < observed.size(); ++i)
    ranges[observed[i]].Include(extremes[i].values<float>()[0]);
  Graph graph = ModelAccess::GraphOf(model);
  RONDO_TRY(QuantizeToIntegers(graph, ranges).status());
  return FinishModel(std::move(graph), nullptr);
}

}  // namespace rondo::testing

#endif  // RONDO_TESTS_SUPPORT_QUANTIZED_MODELS_H_
