// The interface between the engine and an op. ops/define_op.h shows how to write one.

#ifndef RONDO_ENGINE_OP_H_
#define RONDO_ENGINE_OP_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "engine/graph.h"
#include "engine/routine.h"
#include "kernels/core.h"

namespace rondo {

// A count of operations, each about as long as one multiply-add of a matrix product. Counts are
// multiplied and may be absurd, so they are reals.
using Work = double;

// A node together with the tensors it refers to. Its errors are plain: the engine adds the node.
class NodeView {
 public:
  NodeView(std::span<const Tensor> tensors, const Node& node) : tensors_(tensors), node_(node) {}

  OpCode op() const { return node_.op; }
  template <class A>
  A attributes() const {
    return node_.attributes.as<A>();
  }

  int input_count() const { return static_cast<int>(node_.inputs.size()); }
  int output_count() const { return static_cast<int>(node_.outputs.size()); }
  bool has_input(int index) const { return node_.input(index) != kNone; }
  bool has_output(int index) const { return node_.output(index) != kNone; }
  const Tensor& input(int index) const { return tensors_[node_.inputs[index]]; }
  const Tensor& output(int index) const { return tensors_[node_.outputs[index]]; }

  // The first `required` inputs are present, and there are at most `optional` more.
  Status ExpectInputs(int required, int optional = 0) const;
  // These two pass for an absent input.
  Status ExpectType(int index, DType type) const;
  Status ExpectShape(int index, const Shape& shape) const;
  // An integer input that settles a shape, and so may not depend on the data.
  Result<std::vector<std::int64_t>> ConstantInts(int index) const;

 protected:
  std::span<const Tensor> tensors_;
  const Node& node_;
};

// For an op's shape rule, which validates the node and states its outputs. Real tensors are
// always float32 here. Nothing about the node can be trusted: it may come straight from a file.
class InferContext : public NodeView {
 public:
  InferContext(std::span<Tensor> tensors, const Node& node)
      : NodeView(tensors, node), writable_(tensors) {}

  // Checks the shape against the limits. Does nothing for an absent output.
  Status SetOutput(int index, DType type, const Shape& shape);
  // Whether the rule has stated every output that the node has.
  bool complete() const;

  // For a node that has no kernel. The specialised graph gets what `nodes` returns in its place:
  // they have kernels, and end by writing its outputs.
  using Spelling = std::vector<Node> (*)(Graph& graph, const Node& node);
  void SpellOut(Spelling nodes) { spelling_ = nodes; }
  Spelling spelling() const { return spelling_; }

 private:
  std::span<Tensor> writable_;
  Spelling spelling_ = nullptr;
  int stated_ = 0;
};

// The trades of time against memory that ops are asked to make.
struct MemoryPolicy {
  // Whether to keep copies of the weights in the layout that the kernels read fastest.
  bool pack_weights = true;
  // The most time steps whose activations a recurrent op holds at once; it recomputes the others
  // from saved states. 0 leaves the choice to the op.
  int stretch = 0;
};

enum class BufferKind : std::uint8_t {
  kScratch,          // Lives during the forward step.
  kSaved,            // Written by the forward step; the backward step may read and overwrite it.
  kSavedPerCall,     // The same, with one copy per call, for an op that runs call by call.
  kBackwardScratch,  // Lives during the backward step.
  kPacked,           // Written by Pack from inputs that all calls share; read by both steps.
  kTable,            // A constant, from AddConstants.
};

// For an op's Prepare, which turns a valid node into its kernels' parameters and states their
// needs. Real tensors have the type that the op is instantiated for.
class PrepareContext : public NodeView {
 public:
  struct Buffer {
    BufferKind kind;
    std::size_t bytes;
    Bytes table;
    const TypeSource* entry = nullptr;
  };
  struct Alias {
    int output;
    std::size_t byte_offset;
  };
  // What the op asked for.
  struct Requests {
    std::vector<Buffer> buffers;
    std::vector<Alias> aliases;
    Kernel pack = nullptr;
    std::vector<int> kept_inputs;
    std::vector<int> kept_outputs;
    bool takes_all_calls = false;
    bool offers_to_overwrite = false;
    Routine forward;
  };
  // What the engine knows beyond the graph. The vectors are indexed by tensor; empty is all false.
  struct Setting {
    int max_calls = 1;
    MemoryPolicy policy;
    std::vector<bool> per_call;
    std::vector<bool> needs_gradient;
    // Those that their only reader may overwrite.
    std::vector<bool> expendable;
    kernels::Core target;
  };

  PrepareContext(std::span<const Tensor> tensors, const Node& node, const Setting& setting)
      : NodeView(tensors, node), setting_(setting) {}

  // The most calls that one run has; 1 if no input is per call.
  int max_calls() const;
  const MemoryPolicy& policy() const { return setting_.policy; }
  // The core that the program is for, which need not be the one that prepares it.
  const kernels::Core& target() const { return setting_.target; }
  // Whether Pack may lay weights out for this process's vector kernels.
  bool packs_weights() const { return policy().pack_weights && target().has_caches; }
  // Whether each call has its own copy of the input. Weights and constants are shared. Outputs are
  // per call if any input is.
  bool per_call(int index) const { return Holds(setting_.per_call, node_.input(index)); }
  bool needs_gradient(int index) const {
    return Holds(setting_.needs_gradient, node_.input(index));
  }
  // Whether the node gets a backward step.
  bool has_backward() const;

  // Each kernel is invoked once per run, with Frame::calls() calls behind the per-call pointers.
  void TakeAllCalls() { requests_.takes_all_calls = true; }
  // Returns the index for Frame::buffer. Buffers are aligned to kArenaAlignment.
  int AddBuffer(BufferKind kind, std::size_t bytes);
  // A copy of plain values (engine/layout.h), for a part of the params whose size is not fixed.
  template <class T>
  Table<T> AddConstants(std::span<const T> entries) {
    if (entries.empty()) return {};
    requests_.buffers.push_back(
        {BufferKind::kTable, 0, Bytes::Copy(std::as_bytes(entries)), SourceOfType<T>()});
    return {static_cast<int>(requests_.buffers.size()) - 1, static_cast<int>(entries.size())};
  }
  // Runs `kernel` in place of the op's Pack. It only ever runs where the program is prepared.
  void UsePack(Kernel kernel) { requests_.pack = kernel; }
  // The backward step reads this tensor, so it must stay alive until then.
  void KeepInput(int index) { requests_.kept_inputs.push_back(index); }
  void KeepOutput(int index) { requests_.kept_outputs.push_back(index); }
  // Offers that the output is just the bytes of input 0 from `byte_offset` on. If this returns
  // true, the output and its gradient are views that cost nothing, and the kernels see them as
  // absent. A node whose outputs are all views has no steps.
  bool AliasInput(int output_index, std::size_t byte_offset);
  // Offers to make output 0 by changing input 0, which has the same size. If this returns true, the
  // two have one address, and so have their gradients. An op that offers may not keep either.
  bool OverwriteInput() {
    requests_.offers_to_overwrite = true;
    return CanOverwriteInput();
  }
  bool CanOverwriteInput() const;
  // Runs this in place of the op's Forward, such as one for another element type. It takes the
  // same params, and the op's file defines or includes it.
  template <Kernel kKernel>
  void UseForward() {
    UseRoutine(RoutineOf<kKernel, int>(nullptr));
  }
  // The same for a kernel with a file and params of its own.
  void UseRoutine(const Routine& routine) { requests_.forward = routine; }

  Requests TakeRequests() { return std::move(requests_); }

 private:
  static bool Holds(const std::vector<bool>& flags, TensorId id);

  const Setting& setting_;
  Requests requests_;
};

inline constexpr std::size_t kArenaAlignment = 64;

// An op for one scalar type, without its backward, which links separately.
struct OpDef {
  Status (*infer)(InferContext& context);
  Status (*prepare)(PrepareContext& context, void* params);
  std::size_t params_size;
  Routine pack;  // Empty if the op packs nothing.
  Routine forward;
  // Null if the op takes a few operations for each element of its operands (engine/work.h).
  Work (*work)(const NodeView& node);
};

// What a node runs forwards, given what its Prepare asked for.
Routine ForwardOf(const OpDef& def, const PrepareContext::Requests& requests);

enum class OpKind : std::uint8_t {
  kElementwise,  // Each output element comes from the same position of the broadcast inputs.
  kView,         // Each output is a strided window on input 0; other inputs only describe it.
  kMove,         // Copies elements of its real inputs in some other way, without arithmetic.
  kCompute,
  kShapeOnly,  // Reads the shapes of its inputs and not their elements, so it always folds.
  kLoop,       // The engine runs these three itself.
  kBranch,
  kScan,
  kTransient,  // Loaders make it and a pass must replace it: it has no kernel.
};

// A scan runs its one block for each row of some tensors, and carries values from row to row.
//
//   node:   first carried values, scanned [T,...], invariant -> last carried values, stacks [T,...]
//   block:  carried values, a row of each scanned, invariant -> next carried values, a row of each
struct ScanAttributes {
  int carried = 0;
  int scanned = 1;       // At least 1.
  bool reverse = false;  // From the last row to the first. Each result still lands in its own row.
};

inline int RowCount(const Graph& graph, const Node& scan) {
  return graph.tensors[scan.inputs[scan.attributes.as<ScanAttributes>().carried]].shape[0];
}

constexpr bool OnlyMoves(OpKind kind) { return kind == OpKind::kView || kind == OpKind::kMove; }

struct OpEntry {
  const char* name;
  OpKind kind;
  const OpDef* def;  // Null for the last four kinds.
};

// The ops that a program can use, indexed by OpCode.
class OpSet {
 public:
  explicit constexpr OpSet(const OpEntry* entries) : entries_(entries) {}
  const OpEntry& operator[](OpCode op) const { return entries_[static_cast<int>(op)]; }

 private:
  const OpEntry* entries_;
};

// Returns an op's backward, which is empty if it has none.
using BackwardLookup = Routine (*)(OpCode op);

// "ADD node 'sequential/add'": a node is known by its first output.
std::string DescribeNode(std::span<const Tensor> tensors, const Node& node, OpSet ops);

}  // namespace rondo

#endif  // RONDO_ENGINE_OP_H_
