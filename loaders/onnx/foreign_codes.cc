#include "loaders/onnx/foreign_codes.h"

#include <algorithm>
#include <map>
#include <set>

#include "loaders/onnx/node_reader.h"
#include "loaders/onnx/tensor_data.h"

namespace rondo::onnx {
namespace {

// The values of those types, with the number of each one's type.
using ForeignValues = std::map<std::string_view, int>;

bool IsForeign(const TensorProto& tensor) {
  return tensor.element_type == kUInt16Type || tensor.element_type == kUInt4Type ||
         tensor.element_type == kInt4Type;
}

// Of the node's input, or 0 if it is of no such type.
int ForeignTypeOf(const NodeProto& node, std::size_t input, const ForeignValues& values) {
  const auto found = input < node.inputs.size() ? values.find(node.inputs[input]) : values.end();
  return found == values.end() ? 0 : found->second;
}

// Four bits clamp sooner than eight, so only stored codes may have them.
bool MakesUInt16(const NodeProto& node, const ForeignValues& values) {
  return node.op_type == "QuantizeLinear" && node.outputs.size() == 1 &&
         ForeignTypeOf(node, 2, values) == kUInt16Type;
}

bool SeesRecoding(const NodeProto& node, const ForeignValues& values) {
  const int codes = ForeignTypeOf(node, 0, values);
  if (ForeignTypeOf(node, 1, values) == 0) {
    if (MakesUInt16(node, values)) return codes != 0;
    if (node.op_type == "DequantizeLinear")
      return (codes == kUInt16Type) != (ForeignTypeOf(node, 2, values) == kUInt16Type);
    if (node.op_type == "GatherBlockQuantized" && codes != kUInt16Type) return false;
  }
  std::set<std::string_view> reads;
  CollectReads(node, reads);
  return std::ranges::any_of(reads, [&](std::string_view name) { return values.contains(name); });
}

TensorProto Recoded(const TensorProto& tensor, const std::string& folder) {
  const Bytes stored = StoredBytes(tensor, folder);
  const Shape shape = Require(MakeShape(tensor.dims));
  if (tensor.element_type == kUInt16Type) {
    std::vector<std::byte> bytes(stored.view().begin(), stored.view().end());
    for (std::size_t high = 1; high < bytes.size(); high += 2) bytes[high] ^= std::byte{0x80};
    return EncodeTensor(tensor.name,
                        MakeConstant(DType::kInt16, shape, Bytes::Own(std::move(bytes))));
  }
  std::vector<std::byte> bytes(shape.size());
  const int sign = tensor.element_type == kInt4Type ? 8 : 0;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    const int nibble = std::to_integer<int>(stored.data()[i / 2]) >> (i % 2 * 4) & 15;
    bytes[i] = static_cast<std::byte>((nibble ^ sign) - sign);
  }
  return EncodeTensor(tensor.name, MakeConstant(DType::kInt8, shape, Bytes::Own(std::move(bytes))));
}

bool CanRecode(const GraphProto& graph) {
  ForeignValues values;
  for (const TensorProto& tensor : graph.initializers) {
    if (IsForeign(tensor)) values.emplace(tensor.name, tensor.element_type);
  }
  if (values.empty()) return false;
  for (const NodeProto& node : graph.nodes) {
    if (MakesUInt16(node, values)) values.emplace(node.outputs[0], kUInt16Type);
  }
  return std::ranges::none_of(
             graph.outputs,
             [&](const ValueInfo& output) { return values.contains(output.name); }) &&
         std::ranges::none_of(graph.nodes,
                              [&](const NodeProto& node) { return SeesRecoding(node, values); });
}

}  // namespace

void RecodeForeignTypes(GraphProto& graph, const std::string& folder) {
  if (!CanRecode(graph)) return;
  for (TensorProto& tensor : graph.initializers) {
    if (IsForeign(tensor)) tensor = Recoded(tensor, folder);
  }
}

}  // namespace rondo::onnx
