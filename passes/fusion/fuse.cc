#include "passes/fusion/fuse.h"

#include <functional>
#include <initializer_list>
#include <optional>

#include "ops/registry.h"
#include "passes/canonical/compact.h"
#include "passes/fusion/passes.h"
#include "passes/fusion/raise/raise.h"

namespace rondo {
namespace {

using Pass = std::function<void(Editor& editor)>;

// Tidying settles in about one round per stacked layer. Stopping early only leaves some views.
constexpr int kMaxRounds = 16;

// Runs passes, and analyses the graph again only after one has changed it.
class PassRunner {
 public:
  explicit PassRunner(Graph& graph) : graph_(graph) {}

  // Returns whether any pass changed the graph.
  Result<bool> Run(std::initializer_list<Pass> passes) {
    bool changed = false;
    for (const Pass& pass : passes) {
      if (!editor_) {
        Compact(graph_);
        RONDO_ASSIGN(Facts facts, Analyze(graph_, Float32Ops()));
        editor_.emplace(graph_, std::move(facts), Float32Ops());
      }
      pass(*editor_);
      if (!editor_->has_edits()) continue;
      editor_->Commit();
      editor_.reset();
      changed = true;
    }
    return changed;
  }

  Status RunUntilSettled(std::initializer_list<Pass> passes) {
    for (int round = 0; round < kMaxRounds; ++round) {
      RONDO_ASSIGN(const bool changed, Run(passes));
      if (!changed) break;
    }
    return {};
  }

 private:
  Graph& graph_;
  std::optional<Editor> editor_;
};

}  // namespace

Status Fuse(Graph& graph, fusion::Forms& forms) {
  PassRunner runner(graph);
  const auto matching = [&](void (*pass)(Editor&, fusion::Forms&)) -> Pass {
    return [pass, &forms](Editor& editor) { pass(editor, forms); };
  };
  // Norms come first: to the cells' matcher, a scale of ones is the remains of dropout.
  RONDO_TRY(
      runner
          .Run({matching(fusion::GatherSlices), fusion::RestoreSelects, matching(fusion::FuseNorms),
                matching(fusion::FuseLoops), matching(fusion::FuseChains)})
          .status());
  // Chains come before the views are simplified, which would join one stacked layer to the next.
  RONDO_TRY(runner.Run({matching(fusion::RaiseChains), fusion::StackRowUpdates}).status());
  RONDO_TRY(runner.RunUntilSettled({matching(fusion::RaiseLoops)}));
  // The steps of a sequence must be whole again before its last one is told apart.
  RONDO_TRY(runner.RunUntilSettled(
      {fusion::FuseDenseLayers, fusion::RollUpStacks, fusion::SimplifyViews, fusion::LiftRows}));
  return runner.RunUntilSettled({fusion::UseStates, fusion::AbsorbInputViews, fusion::SimplifyViews,
                                 fusion::FuseDenseLayers, fusion::RollUpStacks, fusion::TidyScans});
}

Status Fuse(Graph& graph) {
  fusion::Forms forms;
  return Fuse(graph, forms);
}

}  // namespace rondo
