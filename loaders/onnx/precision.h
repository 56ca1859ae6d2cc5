// The file's float64, float16 and bfloat16 values, all of which a float32 tensor stands for.
//
// float64 is followed exactly where it holds constants, integers or quotients of integers, and as a
// pair of float32 through the arithmetic on data that may cancel. The rest is done in float32,
// unless that could lose the digits that the file chose float64 for: then the node is refused.

#ifndef RONDO_LOADERS_ONNX_PRECISION_H_
#define RONDO_LOADERS_ONNX_PRECISION_H_

#include <functional>
#include <optional>
#include <vector>

#include "loaders/onnx/builder.h"

namespace rondo::onnx {

// How a value grows with float32 data, whose size is unknown. A layer's result counts as steady.
enum class Growth : std::uint8_t { kSteady, kScaled, kComputed, kExponential };

// A value that the file names.
struct Stated {
  TensorId id = kNone;
  // float64; or a narrow float, if a Cast has asked for a rounding that nothing has done yet.
  DType type = DType::kFloat32;

  // The rest is for float64.
  bool exact = true;            // Whether `id` holds every digit.
  double size = 0;              // An estimate of the largest magnitude.
  std::optional<Tensor> known;  // The elements, if they never change.
  TensorId whole = kNone;       // The value as int64, or its numerator.
  TensorId divisor = kNone;
  Growth growth = Growth::kSteady;
  TensorId low = kNone;  // What `id` lacks, if that is followed.

  bool is_double() const { return type == DType::kFloat64; }
};

// A constant of any type, float64 too.
Stated StatedConstant(Builder& b, const Tensor& constant);

// The outputs of a node. `translate` emits it for the given inputs, and may be called again.
std::vector<Stated> ReadPrecisely(Builder& b, const NodeProto& node, std::vector<Stated> inputs,
                                  const std::string& folder,
                                  const std::function<Ids(const Ids&)>& translate);

}  // namespace rondo::onnx

#endif  // RONDO_LOADERS_ONNX_PRECISION_H_
