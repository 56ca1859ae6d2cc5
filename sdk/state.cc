#include "sdk/state.h"

#include "base/error.h"
#include "passes/state/variables.h"
#include "sdk/model_access.h"

namespace rondo {

Result<Model> WithStateVariables(const Model& model, std::string_view state) {
  if (state.empty()) return model;
  Graph graph = ModelAccess::GraphOf(model);
  RONDO_ASSIGN(const std::vector<PortPair> pairs, ReadStatePairs(graph, state));
  RONDO_TRY(MakeStateVariables(graph, pairs));
  return ModelAccess::Wrap(std::move(graph), ModelAccess::PassOf(model));
}

}  // namespace rondo
