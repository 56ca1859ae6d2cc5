// A graph in the file's own terms: what the writer translates into, and then serialises.

#ifndef RONDO_LOADERS_CIRCLE_WRITE_MODEL_H_
#define RONDO_LOADERS_CIRCLE_WRITE_MODEL_H_

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "engine/graph.h"
#include "loaders/circle/options.h"
#include "ops/graph/links.h"

namespace rondo::circle {

inline bool Contains(const std::vector<TensorId>& ids, TensorId id) {
  return std::find(ids.begin(), ids.end(), id) != ids.end();
}

struct FileOperator {
  Code code = Code::kCustom;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  Options options;
  OpCode custom_op = {};
  std::vector<int> squeezed_axes;
  std::string variable_name;
  std::vector<TensorId> intermediates;
  // Whether it reads parameters that the training metadata lets change, and ones that it does not.
  bool trainable = false;
  bool frozen = false;
};

struct FileSubgraph {
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  std::vector<FileOperator> operators;
};

// Subgraphs still share one table of tensors.
struct FileModel {
  FileFormat format = FileFormat::kCircle;
  std::vector<Tensor> tensors;
  std::vector<TensorId> handles;      // The tensors that stand for a resource variable.
  std::vector<TensorId> cell_states;  // Those in which a builtin LSTM or RNN keeps its state.
  std::vector<TensorId> complex;      // Those of complex64.
  std::vector<FileSubgraph> subgraphs;
};

Result<FileModel> Translate(const Graph& graph, FileFormat format);

// The first version of the operator that has all that this use of it needs.
int VersionOf(const FileOperator& op, const std::vector<Tensor>& tensors);

// Translates one block of the graph.
class SubgraphWriter {
 public:
  enum class Training : std::uint8_t { kNoParameter, kFrozen, kTrainable };

  // What all subgraphs share. The vectors are indexed by the graph's own tensors.
  struct Shared {
    const Graph& graph;
    FileModel model;
    Links links;
    std::vector<Training> training;
    std::vector<TensorId> zero_biases;
    std::string unsupported;
    std::set<TensorId> counters;  // Of loops. They are never negative.
    // What was derived from a constant, so that its readers in all subgraphs share the result.
    std::map<TensorId, TensorId> plain_codes, float_weights;
    std::map<std::pair<TensorId, int>, TensorId> scales;  // By codes, and the rank of the scales.
  };

  explicit SubgraphWriter(Shared& shared) : shared_(shared) {}

  // Returns the new subgraph's index.
  int Write(int block);

 private:
  // subgraphs.cc
  void WriteNode(const Node& node);
  bool FuseActivation(const Node& node);
  void WriteOutputs(const Block& block, bool is_main);
  void WriteVariables();
  void DropUnreadWidening();
  void NoteCounters(const Node& loop);
  bool for_tflite() const { return shared_.model.format == FileFormat::kTflite; }
  TensorId Copy(TensorId id);
  // An int32 vector: a constant unless the tensor has dynamic axes.
  TensorId ShapeOf(TensorId id);
  Tensor& tensor(TensorId id) const { return shared_.model.tensors[id]; }
  TensorId Add(Tensor tensor);
  // A computed tensor with the name, type and quantisation of `id`.
  TensorId AddLike(TensorId id, const Shape& shape, int dynamic_axes = 0);
  TensorId Ints(const std::vector<int>& values);
  TensorId Int(int value);
  // Emits an operator whose one output is like `like`, and returns that.
  TensorId Compute(Code code, std::vector<TensorId> inputs, TensorId like, Options options = {});
  // The last operator to write the tensor, or null.
  FileOperator* ProducerOf(TensorId id);
  void Emit(FileOperator op);

  // operators.cc. These rework `op`, or return false if no builtin says the same.
  bool ToBuiltin(const Node& node, FileOperator& op);
  bool ToWindow(const Node& node, FileOperator& op);
  bool ToPad(const Node& node, FileOperator& op);
  bool ToBroadcast(FileOperator& op);
  bool MayBeNegative(TensorId indices) const;
  bool ToGather(const Node& node, FileOperator& op);
  void ToSplit(const Node& node, FileOperator& op);
  bool ToInstanceNorm(const Node& node) const;
  void NarrowIndices(FileOperator& op);
  TensorId ZeroBias(const Node& node);

  // tflite_forms.cc. These rework `op` where LiteRT or TFLite Micro would not compute it.
  void WrapIndices(FileOperator& op, int axis);
  void StretchShape(FileOperator& op);
  void IndexEveryAxis(FileOperator& op);
  void PadBeforeSpaceToBatch(FileOperator& op);
  bool NeedsFloat(const FileOperator& op) const;
  void ComputeInFloat(FileOperator& op);
  TensorId Indices(DType type, const Shape& shape, const std::vector<int>& values);
  TensorId DimsOf(TensorId id, DType type);

  // narrow_weights.cc. These rework the finished subgraph of a TFLite file.
  using Widenings = std::map<TensorId, TensorId>;  // From a DEQUANTIZE's output to its constant.
  void SpellOutWidening();
  bool MakeHybrid(FileOperator& op, const Widenings& widenings) const;
  void MakeLookup(FileOperator& op, const Widenings& widenings, bool any_scales) const;
  TensorId WidenInSteps(const FileOperator& op);
  void ScaleAfterLayer(FileOperator layer, TensorId codes, TensorId plain);
  TensorId ScalesOf(TensorId codes, int rank);

  // spectral.cc. These rework `op` for TFLite.
  bool ToRfft(const Node& node, FileOperator& op);
  void ToComplexAbs(const Node& node, FileOperator& op);

  // recurrent.cc. These emit the operators themselves.
  bool WriteGru(const Node& node);
  bool WriteCell(const Node& node);
  void SplitGates(TensorId joined, int count, TensorId* gates);

  Shared& shared_;
  FileSubgraph subgraph_;
  std::map<TensorId, TensorId> spectra_;  // From a DFT's output to the same as complex64.
  bool trainable_ = false;                // Of the node being written.
  bool frozen_ = false;
};

}  // namespace rondo::circle

#endif  // RONDO_LOADERS_CIRCLE_WRITE_MODEL_H_
