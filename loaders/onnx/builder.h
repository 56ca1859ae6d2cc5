// Emits nodes, and knows what each of their tensors is like at the model's example shapes.
//
// Ranks and types hold at every size. Sizes and folded values may not, so a translation that needs
// one at run time asks for it with Dims or Dim, which emit the arithmetic.

#ifndef RONDO_LOADERS_ONNX_BUILDER_H_
#define RONDO_LOADERS_ONNX_BUILDER_H_

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/specialize.h"
#include "loaders/onnx/axis_map.h"
#include "loaders/onnx/proto.h"
#include "loaders/onnx/refusal.h"
#include "ops/attributes.h"

namespace rondo::onnx {

using Ids = std::vector<TensorId>;

// A block under construction. Its nodes may read the tensors of the blocks around it, which
// Builder turns into further inputs.
struct Scope {
  Scope* parent = nullptr;
  std::vector<Node> nodes;
  std::map<TensorId, TensorId> captures;  // From the parent's tensor to this block's input.
  // An arm that the example shapes do not take need not be valid at those shapes.
  bool tolerant = false;
};

// What a tensor of codes stands for, on a grid (codes.h).
struct Decoding {
  TensorId reals = kNone;
  TensorId scale = kNone;
  TensorId zero_point = kNone;
  std::int64_t axis = 0;
};

class Builder {
 public:
  // `graph` has its main inputs already. Its variables are optional inputs, which never change.
  // Reading `literally`, it tells nothing of the values of the file's real constants, and bakes
  // none.
  Builder(Graph& graph, OpSet ops, bool literally = false);
  void Finish(const Ids& outputs);

  Graph& graph() const { return graph_; }
  // The name of the tensors made from here on.
  void set_name(std::string name) { name_ = std::move(name); }

  // Emits a node, and refuses an invalid one. Moving a constant's elements gives a fresh constant
  // instead, the same one each time, so that a weight in our layout is still one stored parameter.
  // Small integer arithmetic on constants folds too.
  TensorId Op(OpCode op, Ids inputs, const Attributes& attributes = {});
  Ids Ops(OpCode op, Ids inputs, int count, const Attributes& attributes = {});

  // A narrow float comes back widened.
  TensorId Constant(Tensor tensor);
  // The same for a tensor of the file, which has the current name there.
  TensorId FileConstant(Tensor tensor);
  TensorId Ints(const std::vector<int>& values);  // An int32 vector.
  TensorId Longs(const Int64s& values);           // An int64 vector.
  TensorId Long(std::int64_t value);              // An int64 scalar.
  TensorId Scalar(double value, DType type = DType::kFloat32);
  // `x` as a constant if it depends on constants alone. They can then no longer be trained.
  TensorId Bake(TensorId x);

  TensorId Cast(TensorId x, DType type);
  TensorId Rearrange(TensorId x, const AxisMap& map);
  TensorId Unsqueeze(TensorId x, int axis) { return Rearrange(x, UnsqueezeMap(Rank(x), {axis})); }
  TensorId Squeeze(TensorId x, int axis) { return Rearrange(x, SqueezeMap(Rank(x), {axis})); }
  TensorId ToScalar(TensorId x) { return Rearrange(x, {}); }
  TensorId Concat(Ids parts, int axis = 0);
  // 0, 1, ... up to an int64 scalar.
  TensorId Iota(TensorId count) { return Op(OpCode::kRange, {Long(0), count, Long(1)}); }
  // The int64 sizes of all axes, of axes [first, last), and of one axis as a scalar.
  TensorId Dims(TensorId x);
  TensorId Dims(TensorId x, int first, int last);
  TensorId Dim(TensorId x, int axis);

  DType Type(TensorId x) const { return Example(x).type; }
  int Rank(TensorId x) const { return Example(x).shape.rank(); }
  Shape ExampleShape(TensorId x) const { return Example(x).shape; }
  bool HasExample(TensorId x) const { return oracle_.Find(Known(x)) != nullptr; }
  // With `data` if it folds. The reference lasts until the next node.
  const Tensor& Example(TensorId x) const;
  // The node of the current block that writes `x`, or null. It lasts until the next node.
  const Node* Producer(TensorId x) const;
  // The tensor that Rearrange made `x` of, or kNone, and how.
  std::pair<TensorId, AxisMap> RearrangedFrom(TensorId x) const {
    return {facts(x).source, facts(x).map};
  }
  // Whether `x` is a constant, or a narrow constant widened.
  bool IsStored(TensorId x) const { return facts(x).stored != kNone; }
  // That constant. Refuses any other `x`.
  TensorId StoredConstant(TensorId x) const;
  bool IsZeros(TensorId x) const { return facts(x).zeros; }
  bool HasFixedShape(TensorId x) const { return !facts(x).shape_varies; }
  // Whether Example(x).data is its value at every size of the dynamic axes, and in every trip.
  bool HasFixedValue(TensorId x) const;
  // The value of a constant: of integers, or of a single float.
  std::optional<Int64s> ConstantInts(TensorId x) const;
  std::optional<float> ConstantFloat(TensorId x) const;

  Decoding DecodingOf(TensorId codes) const { return facts(codes).decoding; }
  void SetDecoding(TensorId codes, Decoding decoding);

  Scope& scope() const { return *scope_; }
  Scope& NewScope();
  void Enter(Scope& scope) { scope_ = &scope; }
  // An input of the current block. In examples it holds `first`, its value in the first trip.
  TensorId Argument(TensorId first);
  // `x` as the current block can read it.
  TensorId Local(TensorId x) { return LocalTo(*scope_, x); }
  // Emits a WHILE or an IF, adding its blocks to the graph.
  Ids Control(OpCode op, Ids inputs, int count, Block first, Block second);

 private:
  // In rising order: a value depends on the most that any of its inputs does.
  enum class Dependence : std::uint8_t { kConstants, kFixedShapes, kAnything };

  struct Facts {
    const Scope* scope = nullptr;
    int producer = kNone;         // Among the scope's nodes.
    TensorId stands_for = kNone;  // For a block's input, the tensor that the oracle knows.
    TensorId stored = kNone;
    TensorId source = kNone;  // With `map`, if this tensor is another one rearranged.
    AxisMap map;
    Decoding decoding;
    Dependence dependence = Dependence::kConstants;
    bool shape_varies = false;
    bool zeros = false;
    bool from_window = false;  // Whether it has the layout of a convolution's output.
  };

  const Facts& facts(TensorId x) const { return facts_[x]; }
  TensorId Add(Tensor tensor, Facts known);
  TensorId AddConstant(Tensor tensor);
  TensorId Widen(TensorId stored);
  TensorId LocalTo(Scope& scope, TensorId x);
  TensorId Known(TensorId x) const;
  Facts Derive(const Node& node) const;
  Ids Emit(Node node, int count);
  void NoteExample(TensorId x);
  std::optional<TensorId> BeforeLayoutChange(OpCode op, Ids inputs, const Attributes& attributes);
  bool FoldsToConstants(const Node& node) const;
  std::vector<std::shared_ptr<const Provenance>> ProvenanceOf(const Node& move) const;
  std::string KeyOf(const Node& node, int count) const;
  TensorId RearrangeByOps(TensorId x, const AxisMap& map);

  Graph& graph_;
  OpSet ops_;
  bool literally_;
  Specializer oracle_;
  std::deque<Facts> facts_;  // One per tensor of the graph.
  std::deque<Scope> scopes_;
  Scope* scope_;
  std::map<std::string, Ids> folded_;
  std::string name_;
};

}  // namespace rondo::onnx

#endif  // RONDO_LOADERS_ONNX_BUILDER_H_
