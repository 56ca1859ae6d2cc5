// Between ONNX's tensors and element types and ours.

#ifndef RONDO_LOADERS_ONNX_TENSOR_DATA_H_
#define RONDO_LOADERS_ONNX_TENSOR_DATA_H_

#include <string>

#include "loaders/onnx/proto.h"

namespace rondo::onnx {

// Refuses the types that we have no counterpart of, by name.
DType DecodeType(std::int64_t element_type);
int EncodeType(DType type);

// A constant. External data must lie within `folder`, or be linked from there to a file that is
// directly in `store`.
Tensor DecodeExactly(const TensorProto& proto, const std::string& folder,
                     const std::string& store = "");
// The same, with float64 rounded to float32.
Tensor DecodeTensor(const TensorProto& proto, const std::string& folder);
// The elements as the file packs them, for the types below too, which only codes may have.
inline constexpr int kUInt16Type = 4, kUInt4Type = 21, kInt4Type = 22;
Bytes StoredBytes(const TensorProto& proto, const std::string& folder,
                  const std::string& store = "");
TensorProto EncodeTensor(std::string name, const Tensor& tensor);

}  // namespace rondo::onnx

#endif  // RONDO_LOADERS_ONNX_TENSOR_DATA_H_
