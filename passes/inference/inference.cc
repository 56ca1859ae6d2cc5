#include "passes/inference/inference.h"

#include <algorithm>

#include "ops/registry.h"
#include "passes/inference/arranger.h"

namespace rondo {

Status OptimizeForInference(Graph& specialised) {
  constexpr Result<bool> (*kRules[])(inference::Arranger&, const Node&) = {
      &inference::MergeTransposes,     &inference::FoldIntoLayer,  &inference::SinkTranspose,
      &inference::SimplifyConvolution, &inference::GatherBySlices, &inference::ScatterByUpdate};
  if (Float32Ops()[OpCode::kReshape].def == nullptr) return {};  // Every rule ends in one.

  inference::Arranger editor(specialised);
  for (const Node& node : specialised.main().nodes) {
    const auto replaces = [&](auto rule) {
      editor.EmitAt(node);
      const Result<bool> replaced = rule(editor, node);
      // A rule fails where its result would be over a limit, or needs an op that this build leaves
      // out. The node is then good as it is.
      return replaced.ok() && *replaced;
    };
    if (!editor.IsPlain(node) || std::none_of(std::begin(kRules), std::end(kRules), replaces)) {
      editor.Track(node);
    }
  }
  editor.Commit();
  return {};
}

}  // namespace rondo
