#include "cli/quantize.h"

#include <cmath>

#include "base/error.h"
#include "cli/compare.h"
#include "cli/flags.h"
#include "passes/quantize.h"
#include "sdk/model_access.h"

DEFINE_string(quantize, "", "Store the weights of layers as float16 or int8");

namespace rondo::cli {
namespace {

Result<Quantized> NarrowWeightsOf(const Model& model, DType type) {
  Graph graph = ModelAccess::GraphOf(model);
  RONDO_ASSIGN(const int count, QuantizeWeights(graph, type));
  if (count == 0) {
    return InvalidArgument(
        "no recurrent, dense or convolution layer has float weights wider than %s", NameOf(type));
  }
  RONDO_ASSIGN(Model narrow, FinishModel(std::move(graph), ModelAccess::PassOf(model)));
  RONDO_ASSIGN(const double error, LargestDifference(model, narrow, /*stream=*/false));
  std::string report = Format("Stored %d weight tensors as %s. ", count, NameOf(type));
  report += std::isnan(error)
                ? "The error is unknown: the model does not run on random inputs.\n"
                : Format("On random inputs, the outputs have an error of at most %.2g.\n", error);
  return Quantized{std::move(narrow), std::move(report)};
}

}  // namespace

std::vector<std::string> QuantizeFlags() { return {"quantize"}; }

Result<std::optional<Quantized>> QuantizeWithFlags(const Model& model) {
  if (FLAGS_quantize.empty()) return std::optional<Quantized>();
  constexpr const char* kNames[] = {"float16", "int8"};
  RONDO_ASSIGN(const int index, Choose("quantize", FLAGS_quantize, kNames));
  RONDO_ASSIGN(Quantized result,
               NarrowWeightsOf(model, index == 0 ? DType::kFloat16 : DType::kInt8));
  return std::optional(std::move(result));
}

}  // namespace rondo::cli
