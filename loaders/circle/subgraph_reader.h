// The reader's inner workings, shared by the read*.cc files.

#ifndef RONDO_LOADERS_CIRCLE_SUBGRAPH_READER_H_
#define RONDO_LOADERS_CIRCLE_SUBGRAPH_READER_H_

#include <string>
#include <string_view>
#include <vector>

// The same limit in 32 bits. In 64, dividing it brings 750 bytes of libgcc into firmware.
#include "flatbuffers/base.h"
#undef FLATBUFFERS_MAX_BUFFER_SIZE
#define FLATBUFFERS_MAX_BUFFER_SIZE 0x7fffffffU

#include "circle_generated.h"
#include "loaders/circle/options.h"
#include "ops/emitter.h"

namespace rondo::circle {

// The small reader, for firmware, takes what Rondo saves for a fused model without variables. It
// refuses other operators, and skips signatures and metadata.
inline constexpr bool kFullReader = RONDO_SMALL_READER == 0;
[[gnu::cold]] Status NotInSmallReader(int code);

using Ints = flatbuffers::Vector<std::int32_t>;

// Absent lists and strings read as empty.
template <class T>
int Length(const flatbuffers::Vector<T>* list) {
  return list == nullptr ? 0 : static_cast<int>(list->size());
}
inline std::string_view Text(const flatbuffers::String* text) {
  return text == nullptr ? "" : std::string_view(text->c_str(), text->size());
}
// Null for an index outside the list.
template <class T>
const T* At(const flatbuffers::Vector<flatbuffers::Offset<T>>* list, std::uint32_t index) {
  return list != nullptr && index < list->size() ? list->Get(index) : nullptr;
}

int CodeOf(const fb::OperatorCode& code);
// Whether Rondo has a translation for the operator.
bool IsKnown(const fb::OperatorCode& code);

// A resource variable, or a tensor that a builtin LSTM or RNN keeps its state in.
struct State {
  std::string name;
  TensorId at_start = kNone;  // Holds the initial value as a constant until the file is read.
  TensorId current = kNone;
  bool read_in_block = false;
  bool assigned = false;  // In a call, if only to the value that it had.
};

// What all subgraphs of a verified file share.
struct FileReader {
  // A small file can point many times at the same large part, so whatever reading allocates is
  // charged to a budget in proportion to the file.
  Status Spend(std::size_t bytes);
  Result<std::span<const std::byte>> BufferAt(std::uint32_t index) const;
  // The tensor's name, type and quantisation, which is all that is trusted of a computed one.
  Result<Tensor> Declare(const fb::Tensor& source);
  // The same with its shape and dynamic axes.
  Result<Tensor> DeclareWithShape(const fb::Tensor& source);

  // The last constant made from each buffer.
  struct Constant {
    const fb::Tensor* source = nullptr;
    const fb::Subgraph* subgraph = nullptr;
    TensorId id = kNone;
    // If it holds the scales of channels: the codes that it was last applied to, and the result.
    TensorId codes = kNone;
    TensorId scaled = kNone;
  };

  Bytes file;
  const fb::Model& model;
  flatbuffers::Verifier& verifier;
  std::size_t budget;
  Graph graph;
  std::vector<Constant> constants;
  std::vector<State> states;
  // For each operator of the main subgraph, the number of tensors once it was read.
  std::vector<TensorId> operator_ends;
  std::span<const std::byte> input_roundings;  // By buffer, from kHybridEntry.
  bool has_dead_nodes = false;
};

// Translates one use of a subgraph into one block.
class SubgraphReader {
 public:
  enum class Role : std::uint8_t { kMain, kNested, kInitializer };

  SubgraphReader(FileReader& file, const SubgraphReader* parent, Role role)
      : file_(file), parent_(parent), role_(role), emit_(file.graph, block_.nodes) {}

  Result<Block> Read(int index);

 private:
  // What a tensor of the file stands for at this point of the subgraph.
  struct Slot {
    TensorId id = kNone;
    TensorId dequantized = kNone;
    TensorId codes = kNone;   // The constant that it is the DEQUANTIZE of.
    TensorId scaled = kNone;  // For scales: the codes that have them, which `dequantized` widens.
    int state = -1;           // An index into FileReader::states.
  };

  // read_tensors.cc
  Status CheckIndices(const Ints* indices, int lowest) const;
  Result<TensorId> Use(int index);
  Result<TensorId> Define(int index, bool with_shape = false);
  Result<TensorId> AddStateTensor(int index, Tensor tensor);
  Tensor& tensor(TensorId id) const { return file_.graph.tensors[id]; }
  // The declaration of the operator's input, or null for an absent one.
  const fb::Tensor* Declared(int input) const;
  int DeclaredRank(int input) const;
  Result<int> ConstantInt(TensorId id) const;

  // read_operators.cc. These rework `node_`, which Finish then appends.
  Status ReadOperator();
  Status ReadOptions(const Builtin& builtin);
  Result<const Ints*> IntsOption() const;
  Status ReadOperands(bool tolerate_unset);
  Status ReadBuiltin(Code code);
  Status ReadReshape();
  Status ReadBlocks();
  Status Decompose(Code code);
  Status Finish();

  // read_narrow_weights.cc
  void NoteHybridWeights(Code code, TensorId weights);
  void DequantizeWeights(Code code);
  Status AbsorbScales();
  Result<TensorId> WithScales(TensorId codes, int axis);
  void AbsorbBias();

  // read_complex.cc
  // Whether any of these tensors, from position `first` to before `last`, is declared so.
  bool IsComplex(const Ints* indices, int first = 0, int last = INT32_MAX) const;
  Status ReadComplex(Code code);
  Status ReadRfft();

  // read_custom.cc
  Status ReadCustom(const fb::OperatorCode& code);
  Status ReadOwnCustom(OpCode op, int version);
  Status ReadListType();

  // read_variables.cc
  Status ReadVariableOperator(Code code);
  Status ReadHandle();

  // read_recurrent.cc
  struct Direction;
  Status ReadGru(const std::array<int, 5>& order, bool keeps_time_axis);
  Status ReadCells(Code code);
  Status ReadDirection(const Direction& direction, TensorId x, TensorId sequence);
  Result<TensorId> JoinGates(int first, int count, bool real);

  FileReader& file_;
  const SubgraphReader* parent_;
  Role role_;
  const fb::Subgraph* subgraph_ = nullptr;
  std::vector<Slot> slots_;
  Block block_;
  Emitter emit_;

  // The operator being read.
  const fb::Operator* operator_ = nullptr;
  const fb::Operator* previous_operator_ = nullptr;
  TensorId scaled_product_ = kNone;  // The output of the last layer that absorbed its scales.
  int scaled_channels_ = 0;
  Options options_;
  Node node_;
};

}  // namespace rondo::circle

#endif  // RONDO_LOADERS_CIRCLE_SUBGRAPH_READER_H_
