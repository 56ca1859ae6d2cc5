// Operators on complex64 tensors, which we hold as reals with a further, last axis of 2.

#include <numeric>

#include "loaders/circle/subgraph_reader.h"
#include "ops/common/element.h"

namespace rondo::circle {

bool SubgraphReader::IsComplex(const Ints* indices, int first, int last) const {
  for (int i = first; i < std::min(last, Length(indices)); ++i) {
    const fb::Tensor* declared = At(subgraph_->tensors(), indices->Get(i));
    if (declared != nullptr && declared->type() == kComplexType) return true;
  }
  return false;
}

// RFFT2D of x [...,h,w] with the lengths {H,W}: a real transform along w, and a complex one along
// h.
Status SubgraphReader::ReadRfft() {
  const int rank = DeclaredRank(0);
  const TensorId given = node_.input(1);
  if (rank < 2 || rank >= Shape::kMaxRank || given == kNone || !tensor(given).is_constant() ||
      tensor(given).type != DType::kInt32 || tensor(given).shape.size() != 2) {
    return Unsupported("RFFT2D needs an input of rank 2 to 7, and two constant lengths");
  }
  const int height = tensor(given).values<int>()[0], width = tensor(given).values<int>()[1];
  node_.inputs = {emit_.ExpandDims(node_.inputs[0], rank), emit_.Int(width)};
  node_.attributes = DftAttributes{.onesided = true};
  const Ints* dynamic = Declared(0)->dynamic_shape();
  if (height == 1 && Declared(0)->shape()->Get(rank - 2) == 1 &&
      (Length(dynamic) != rank || dynamic->Get(rank - 2) == 1)) {
    return {};
  }
  std::vector<int> swap(rank + 1);
  std::iota(swap.begin(), swap.end(), 0);
  std::swap(swap[rank - 2], swap[rank - 1]);
  const TensorId rows = emit_.Op(OpCode::kDft, node_.inputs, node_.attributes);
  const TensorId both = emit_.Op(OpCode::kDft, {emit_.Transpose(rows, swap), emit_.Int(height)});
  node_ = {OpCode::kTranspose, {both, emit_.Ints(swap)}, node_.outputs};
  return {};
}

// Comes after ReadBuiltin, for an operator that has a complex operand or should have one.
Status SubgraphReader::ReadComplex(Code code) {
  const bool takes = IsComplex(operator_->inputs(), 0, 1), gives = IsComplex(operator_->outputs());
  const bool moves = KindOf(node_.op) == OpKind::kView || code == Code::kConcatenation;
  const bool parts = code == Code::kComplexAbs || code == Code::kReal || code == Code::kImag;
  const int rank = DeclaredRank(0);
  const auto append = [&](int entry) {
    const TensorId list = emit_.Op(OpCode::kCast, {node_.input(1)}, TypeAttributes{DType::kInt32});
    node_.inputs = {node_.inputs[0], emit_.Op(OpCode::kConcat, {list, emit_.Ints({entry})})};
    return Status();
  };
  if (code == Code::kRfft2d && !takes && gives) return ReadRfft();
  if (takes && (moves ? gives : parts && !gives)) {
    switch (code) {
      case Code::kComplexAbs:
        return {};
      case Code::kReal:
      case Code::kImag:
        node_.inputs = {node_.inputs[0], emit_.Int(code == Code::kImag ? 1 : 0)};
        node_.attributes = GatherAttributes{.axis = -1};
        return {};
      case Code::kReshape:
        return append(2);
      case Code::kTranspose:
        if (node_.input(1) == kNone || !tensor(node_.inputs[1]).is_constant()) break;
        [[fallthrough]];
      case Code::kSqueeze:
        // An axis that counts from the end has one more to pass.
        if (node_.input(1) != kNone && IsIndex(tensor(node_.inputs[1]).type)) {
          std::vector<int> axes;
          for (const std::int64_t axis : IntsOf(tensor(node_.inputs[1])))
            axes.push_back(SaturateToInt(axis < 0 ? axis + rank : axis));
          if (code == Code::kTranspose) axes.push_back(rank);
          node_.inputs[1] = emit_.Ints(axes);
        }
        return {};
      case Code::kConcatenation:
      case Code::kExpandDims:
      case Code::kUnpack: {
        const int axis = node_.attributes.as<AxisAttributes>().axis;
        if (axis < 0 && axis > INT32_MIN) node_.attributes = AxisAttributes{axis - 1};
        return {};
      }
      case Code::kStridedSlice:
        if (node_.attributes.as<StridedSliceAttributes>().ellipsis_mask == 0) return {};
        break;
      default:
        break;
    }
  }
  return Unsupported(
      "this %s is not supported with complex numbers; take their magnitudes or parts first",
      NameOf(node_.op));
}

}  // namespace rondo::circle
