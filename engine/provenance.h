// Which element of the user's file each element of a constant is.
//
// Loaders and passes cut, reorder and join the tensors that a file stores. Whatever makes a new
// constant in that way records here where its elements came from, so that the file's names keep
// their meaning however a model is fused.

#ifndef RONDO_ENGINE_PROVENANCE_H_
#define RONDO_ENGINE_PROVENANCE_H_

#include <memory>
#include <string>
#include <vector>

#include "engine/op.h"

namespace rondo {

// A tensor of real numbers as the file stores it.
struct FileTensor : std::enable_shared_from_this<FileTensor> {
  std::string name;  // No two are alike after IdentifyConstants.
  Shape shape;
};

// An element by its row-major position. One that the file lacks, such as the zero that stands in
// for an absent bias, has no tensor.
struct FileElement {
  FileTensor* tensor = nullptr;
  int index = 0;
};

struct Provenance {
  // Element start + i of the constant is element first + i * stride of `tensor`, for i < count.
  struct Run {
    std::shared_ptr<FileTensor> tensor;
    int start = 0;
    int count = 0;
    int first = 0;
    int stride = 0;
  };

  int size() const { return runs.empty() ? 0 : runs.back().start + runs.back().count; }
  void Append(FileElement element);

  std::vector<Run> runs;  // Back to back.
};

FileElement FileElementAt(const Tensor& constant, int index);

// A constant of floats, or of codes that stand for them.
inline bool IsRealConstant(const Tensor& tensor) {
  return tensor.is_constant() && (tensor.type <= DType::kBFloat16 || tensor.quantization);
}

// Marks a real constant that has no provenance yet as the file's tensor of that name, if it has
// one.
void Identify(Tensor& constant, const std::string& name);

// Does so for a graph that a loader has just made. A name that is taken gets "#2" and so on.
void IdentifyConstants(Graph& graph);

// The provenance of each output of a node that moves the elements of constants, or of their join.
Result<std::vector<std::shared_ptr<const Provenance>>> ProvenanceOfMove(
    std::span<const Tensor> tensors, const Node& node, int moved_inputs, const OpDef& def);

}  // namespace rondo

#endif  // RONDO_ENGINE_PROVENANCE_H_
