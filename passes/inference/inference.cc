#include "passes/inference/inference.h"

#include <algorithm>

#include "ops/registry.h"
#include "ops/traits.h"
#include "passes/inference/arranger.h"

namespace rondo {
namespace {

// A convolution in reals may have a filter of int8.
bool IsPlainButForFilter(const inference::Arranger& editor, Node node) {
  if (!IsConvolution(node.op)) return false;
  node.inputs[1] = kNone;
  return editor.IsPlain(node);
}

}  // namespace

Status OptimizeForInference(Graph& specialised) {
  constexpr Result<bool> (*kRules[])(inference::Arranger&, const Node&) = {
      &inference::MergeTransposes,     &inference::FoldIntoLayer,  &inference::SinkTranspose,
      &inference::SimplifyConvolution, &inference::GatherBySlices, &inference::ScatterByUpdate};
  if (Float32Ops()[OpCode::kReshape].def == nullptr) return {};  // Every rule ends in one.

  inference::Arranger editor(specialised);
  for (const Node& node : specialised.main().nodes) {
    const auto replaces = [&](auto rule) {
      editor.EmitAt(node);
      const Result<bool> applied = rule(editor, node);
      // A rule fails where its result would be over a limit, or needs an op that this build leaves
      // out. The node is then good as it is.
      return applied.ok() && *applied;
    };
    const bool replaced =
        editor.IsPlain(node)
            ? std::any_of(std::begin(kRules), std::end(kRules), replaces)
            : IsPlainButForFilter(editor, node) && replaces(&inference::SimplifyConvolution);
    if (!replaced) editor.Track(node);
  }
  editor.Commit();
  return {};
}

}  // namespace rondo
