#include "passes/inference/inference.h"

#include <algorithm>

#include "ops/registry.h"
#include "passes/inference/rewriter.h"

namespace rondo {

Status OptimizeForInference(Graph& specialised) {
  constexpr Result<bool> (*kRules[])(inference::Rewriter&, const Node&) = {
      &inference::MergeTransposes,     &inference::FoldIntoLayer,  &inference::SinkTranspose,
      &inference::SimplifyConvolution, &inference::GatherBySlices, &inference::ScatterByUpdate};
  if (Float32Ops()[OpCode::kReshape].def == nullptr) return {};  // Every rule ends in one.

  inference::Rewriter rewriter(specialised);
  for (const Node& node : specialised.main().nodes) {
    const auto replaces = [&](auto rule) {
      rewriter.set_name(rewriter.tensor(node.outputs[0]).name);
      const Result<bool> replaced = rule(rewriter, node);
      // A rule fails where its result would be over a limit, or needs an op that this build leaves
      // out. The node is then good as it is.
      return replaced.ok() && *replaced;
    };
    if (!rewriter.IsPlain(node) || std::none_of(std::begin(kRules), std::end(kRules), replaces)) {
      rewriter.Keep(node);
    }
  }
  specialised.main().nodes = std::move(rewriter).Finish();
  RemoveDeadNodes(specialised);
  return {};
}

}  // namespace rondo
