#include "ops/common/validate.h"

#include <bit>
#include <string>

#include "ops/common/element.h"

namespace rondo {
namespace {

// "float32, int32 or int64"
std::string NamesOf(TypeSet types) {
  std::string names;
  while (types != 0) {
    const auto type = static_cast<DType>(std::countr_zero(types));
    types &= types - 1;
    if (!names.empty()) names += types == 0 ? " or " : ", ";
    names += NameOf(type);
  }
  return names;
}

bool Contains(TypeSet types, DType type) {
  return type <= DType::kBool && (types & TypeBit(type)) != 0;
}

}  // namespace

Status ExpectTypeIn(const NodeView& node, int index, TypeSet types) {
  if (!node.has_input(index) || Contains(types, node.input(index).type)) return {};
  return Unsupported("input %d is %s, expected %s", index, NameOf(node.input(index).type),
                     NamesOf(types).c_str());
}

Status ExpectOutputTypeIn(DType type, TypeSet types) {
  if (Contains(types, type)) return {};
  return Unsupported("the output type is %s, expected %s",
                     type <= DType::kBool ? NameOf(type) : "unknown", NamesOf(types).c_str());
}

Status ExpectSameEncoding(const NodeView& node, int index, int reference) {
  if (!node.has_input(index)) return {};
  RONDO_TRY(node.ExpectType(index, node.input(reference).type));
  const Quantization* a = node.input(index).quantization.get();
  const Quantization* b = node.input(reference).quantization.get();
  if (a == nullptr || b == nullptr || *a == *b || IsFloating(node.input(index).type)) return {};
  return Unsupported("inputs %d and %d are quantised differently", reference, index);
}

Status CheckRank(int rank) {
  if (rank <= Shape::kMaxRank) return {};
  return Unsupported("rank %d is above the limit of %d", rank, Shape::kMaxRank);
}

Status ExpectRank(const NodeView& node, int index, int lowest, int highest) {
  const Shape& shape = node.input(index).shape;
  if (shape.rank() >= lowest && shape.rank() <= highest) return {};
  return InvalidFile("input %d has shape %s, expected rank %d%s", index, shape.ToString().c_str(),
                     shape.rank() < lowest ? lowest : highest,
                     lowest == highest       ? ""
                     : shape.rank() < lowest ? " or more"
                                             : " or less");
}

Status ExpectElements(const NodeView& node, int index, int count) {
  if (!node.has_input(index)) return {};
  const int found = static_cast<int>(node.input(index).shape.size());
  if (found == count) return {};
  return InvalidFile("input %d has %d elements, expected %d", index, found, count);
}

Result<std::vector<std::int64_t>> CountedInts(const NodeView& node, int index, int count) {
  RONDO_TRY(ExpectElements(node, index, count));
  return node.ConstantInts(index);
}

Result<unsigned> AxesOf(const NodeView& node, int index) {
  RONDO_ASSIGN(const std::vector<std::int64_t> entries, node.ConstantInts(index));
  unsigned axes = 0;
  for (const std::int64_t entry : entries) {
    RONDO_ASSIGN(const int axis, ResolveAxis(entry, node.input(0).shape.rank()));
    axes |= 1U << axis;
  }
  return axes;
}

}  // namespace rondo
