// Schedules the forward steps of a specialised graph. autograd/ adds the backward ones.

#ifndef RONDO_ENGINE_COMPILER_H_
#define RONDO_ENGINE_COMPILER_H_

#include <vector>

#include "engine/op.h"
#include "engine/scan_steps.h"
#include "engine/schedule.h"

namespace rondo {

struct CompileOptions {
  // A graph with a loop or a branch that depends on the data gets 1, whatever this says.
  int max_calls = 1;
  MemoryPolicy policy;
  // Indexed by tensor: whether the node that makes it may take denormal numbers for zero. If this
  // is empty, none may.
  std::vector<bool> flushable;
  // What the loops may take on top of kMaxLoopWork, because they are known to end.
  Work counted_work = 0;
  kernels::Core target = kernels::HostCore();
  // Whether the program goes into flash as a whole, so that no constant needs a place in the arena.
  bool in_flash = false;
};

class Compiler {
 public:
  // A node that will need a backward step.
  struct Prepared {
    const Node* node;
    PrepareContext::Requests requests;
    StepSpec forward;
    std::vector<Place> buffers;  // Of all kinds.
  };

  // `needs_gradient` is indexed by tensor, or empty.
  Compiler(const Graph& graph, OpSet ops, const CompileOptions& options,
           std::vector<bool> needs_gradient = {});

  Status AddForward();
  // Copies the outputs that are views of inputs, so that a caller may write any output over any
  // input once the run is over.
  void DetachOutputs();

  Schedule& schedule() { return schedule_; }
  const std::vector<Prepared>& prepared() const { return prepared_; }
  bool per_call(TensorId id) const { return setting_.per_call[id]; }
  // How many copies of the tensor a call has: more than 1 in a scan that takes all rows at once.
  int RowsOf(TensorId id) const { return kHasScans && !rows_.empty() ? rows_[id] : 1; }
  // Null for a scan that takes all rows at once, or that has no backward.
  const ScanSteps* StepsOf(const Node& scan) const;
  Place PlaceOf(TensorId id);
  // The tensor that `id` is a view of or has overwritten, or `id` itself.
  TensorId OwnerOf(TensorId id) const { return owners_[id]; }

  // The gradients' places go with the main block's inputs and outputs, or are empty.
  Result<Program> Finish(const std::vector<Place>& input_gradients = {},
                         const std::vector<Place>& output_gradients = {}) &&;

 private:
  Status AddBlock(int block);
  Status AddOp(const Node& node);
  // In engine/compile_control.cc.
  Status AddLoop(const Node& node);
  Status AddBranch(const Node& node);
  Status AddScan(const Node& node);
  bool TakesAllRows(const Node& scan) const;
  Status AddAllRows(const Node& scan);
  Place AddLocal(std::size_t bytes, bool per_call);
  void AddPack(const Prepared& prepared, const Routine& pack, std::vector<Place>& buffers);
  void PlacePerCall(TensorId id, const Place& place);

  const Graph& graph_;
  OpSet ops_;
  PrepareContext::Setting setting_;
  std::vector<bool> flushable_;
  Work counted_work_;
  bool in_flash_;
  Schedule schedule_;
  std::vector<Place> places_;
  std::vector<TensorId> owners_;
  std::vector<int> readers_;  // Being an output of a block counts as one.
  std::vector<Prepared> prepared_;
  std::vector<ScanSteps> scans_;
  std::vector<int> rows_;  // By tensor, or empty.
  int current_rows_ = 1;
  std::size_t weight_count_ = 0;
};

// A program without a backward.
Result<Program> CompileForward(const Graph& graph, OpSet ops, const CompileOptions& options);

}  // namespace rondo

#endif  // RONDO_ENGINE_COMPILER_H_
