// The field numbers of the messages in proto.h.

#ifndef RONDO_LOADERS_ONNX_FIELDS_H_
#define RONDO_LOADERS_ONNX_FIELDS_H_

#include <cstdint>

namespace rondo::onnx {

struct ModelField {
  enum : std::uint32_t {
    kIrVersion = 1,
    kProducer = 2,
    kDomain = 4,
    kVersion = 5,
    kDescription = 6,
    kGraph = 7,
    kOpset = 8,
    kMetadata = 14,
    kFunction = 25,
  };
};

struct FunctionField {
  enum : std::uint32_t {
    kName = 1,
    kInput = 4,
    kOutput = 5,
    kNode = 7,
    kOpset = 9,
    kDomain = 10,
    kDefault = 11,
    kOverload = 13,
  };
};

struct OpsetField {
  enum : std::uint32_t { kDomain = 1, kVersion = 2 };
};

struct KeyValueField {
  enum : std::uint32_t { kKey = 1, kValue = 2 };
};

struct GraphField {
  enum : std::uint32_t {
    kNode = 1,
    kName = 2,
    kInitializer = 5,
    kInput = 11,
    kOutput = 12,
    kSparseInitializer = 15,
  };
};

struct NodeField {
  enum : std::uint32_t {
    kInput = 1,
    kOutput = 2,
    kOpType = 4,
    kAttribute = 5,
    kDomain = 7,
    kOverload = 8,
  };
};

struct AttributeField {
  enum : std::uint32_t {
    kName = 1,
    kFloat = 2,
    kInt = 3,
    kString = 4,
    kTensor = 5,
    kGraph = 6,
    kFloats = 7,
    kInts = 8,
    kStrings = 9,
    kType = 20,
    kReference = 21,
  };
};

struct TensorField {
  enum : std::uint32_t {
    kDims = 1,
    kElementType = 2,
    kSegment = 3,
    kFloats = 4,
    kInt32s = 5,
    kInt64s = 7,
    kName = 8,
    kRaw = 9,
    kDoubles = 10,
    kExternal = 13,
    kLocation = 14,
  };
};

// A value's type nests as type { tensor { element type, shape { dimension { size or name } } } }.
struct ValueField {
  enum : std::uint32_t {
    kName = 1,
    kType = 2,
    kTensor = 1,
    kElementType = 1,
    kTensorShape = 2,
    kDimension = 1,
    kDimensionSize = 1,
    kDimensionName = 2,
  };
};

}  // namespace rondo::onnx

#endif  // RONDO_LOADERS_ONNX_FIELDS_H_
