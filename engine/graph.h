// The one graph form. Loaders translate into it, passes rewrite it and writers read it.

#ifndef RONDO_ENGINE_GRAPH_H_
#define RONDO_ENGINE_GRAPH_H_

#include <array>
#include <cassert>
#include <cstring>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "engine/tensor.h"

namespace rondo {

struct Signature;
enum class OpCode : std::uint8_t;  // Listed in ops/op_list.inc.

// An index into Graph::tensors.
using TensorId = int;
// An optional input that is absent, or an output that nobody reads.
inline constexpr TensorId kNone = -1;

// Holds one of the structs of ops/attributes.h. An empty holder reads as that struct's defaults.
class Attributes {
 public:
  Attributes() = default;

  template <class A>
  requires std::is_aggregate_v<A> Attributes(const A& attributes) : tag_(&kTag<A>) {
    static_assert(std::is_trivially_copyable_v<A> && sizeof(A) <= sizeof(bytes_));
    std::memcpy(bytes_.data(), &attributes, sizeof(A));
  }

  template <class A>
  A as() const {
    assert(tag_ == nullptr || tag_ == &kTag<A>);
    A attributes;
    if (tag_ != nullptr) std::memcpy(static_cast<void*>(&attributes), bytes_.data(), sizeof(A));
    return attributes;
  }

 private:
  template <class A>
  static constexpr char kTag = 0;

  const char* tag_ = nullptr;
  std::array<std::byte, 64> bytes_ = {};
};

struct Node {
  OpCode op = {};
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  Attributes attributes;
  // Indices into Graph::blocks: a loop's condition and body, or a branch's two arms.
  std::vector<int> blocks;

  TensorId input(int index) const { return index < std::ssize(inputs) ? inputs[index] : kNone; }
  TensorId output(int index) const { return index < std::ssize(outputs) ? outputs[index] : kNone; }
};

// Nodes in execution order. They read only constants, the block's inputs and the outputs of earlier
// nodes of the same block, and each tensor is written once.
struct Block {
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  std::vector<Node> nodes;
  // In a specialised graph, why this arm of a branch cannot be taken at those shapes. It then has
  // no nodes and no outputs.
  std::string failure;
};

// State that a stream carries from one call to the next. Variables follow the model's own inputs
// and outputs in the main block: each has one more input, its value when a call starts, and one
// more output, its value when the call ends. Passes and ops thus need not know of them.
//
// A variable whose output is its input never changes. It is an optional input, and `initial` is its
// default.
struct Variable {
  std::string name;
  Tensor initial;  // A constant.
};

// A constant that training may change.
struct Parameter {
  std::string name;  // "gru_0/recurrent_weights"
  TensorId tensor = kNone;
  int layer = 0;  // Counts the layers that have parameters, in execution order.
};

// How the file presents one input or output, whichever tensor a pass makes it.
struct Port {
  std::string name;
  std::string signature_name;          // Its key in a TFLite signature, if it has one.
  std::vector<std::string> dim_names;  // Empty, or one per axis. Equal names mean equal sizes.
  std::uint8_t unsettled_axes = 0;     // A bit per dynamic axis whose example size is a guess.
};

enum class FileFormat : std::uint8_t { kCircle, kTflite, kOnnx };

struct Metadata {
  std::string name;
  Bytes data;
};

// What a saved file must keep beside the computation.
struct FileInfo {
  FileFormat format = FileFormat::kCircle;
  std::vector<Port> inputs;  // One per input of the main block, variables excepted.
  std::vector<Port> outputs;
  std::string signature_key;
  std::vector<Metadata> metadata;
  // What the axes mean, and which ports are state. Null until passes/signature/ has run.
  std::shared_ptr<const Signature> signature;
  // Whether the nodes were chosen for the example's ranks, which other sizes may not give.
  bool assumes_ranks = false;
  // Not saved: the file that was read, then those of its external data. No output may name them.
  std::vector<std::string> paths;
};

// All blocks share one table of tensors, so a constant has one id wherever it is read.
//
// A loader states the type and shape of the main block's inputs and of constants only; the rest
// is inferred (engine/analysis.h), because files declare false shapes.
struct Graph {
  std::vector<Tensor> tensors;
  std::vector<Block> blocks = std::vector<Block>(1);
  std::vector<Variable> variables;
  std::vector<Parameter> parameters;
  FileInfo file;
  std::vector<std::string> notes;  // For `inspect`: what a pass left alone, and why.

  Block& main() { return blocks[0]; }
  const Block& main() const { return blocks[0]; }
  // The model's own inputs and outputs.
  int input_count() const { return static_cast<int>(main().inputs.size() - variables.size()); }
  int output_count() const { return static_cast<int>(main().outputs.size() - variables.size()); }
  bool IsOptionalInput(int variable) const {
    return main().inputs[input_count() + variable] == main().outputs[output_count() + variable];
  }
  // Whether a call changes any variable.
  bool HasState() const;

  // Invalidates references into `tensors`.
  TensorId AddTensor(Tensor tensor = {});
};

// Removes the nodes that no output of their block depends on, and sets the unread outputs of the
// others to kNone, except on nodes with blocks. Tensor ids and block indices stay as they are.
void RemoveDeadNodes(Graph& graph);

}  // namespace rondo

#endif  // RONDO_ENGINE_GRAPH_H_
