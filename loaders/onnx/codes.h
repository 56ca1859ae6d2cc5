// Between real values and the integer codes that stand for them.
//
// Codes are computed only if a file puts them out or does integer arithmetic on them. What is
// dequantised again never leaves the reals: it is a FAKE_QUANT, which a gradient can pass. Stored
// codes become a narrow constant, which trains through float masters.

#ifndef RONDO_LOADERS_ONNX_CODES_H_
#define RONDO_LOADERS_ONNX_CODES_H_

#include "loaders/onnx/builder.h"

namespace rondo::onnx {

// real = scale (code - zero point)
struct Grid {
  TensorId scale = kNone;
  TensorId zero_point = kNone;  // kNone for 0.
  std::int64_t axis = 1;        // Along which the two lie, if they are vectors or there are blocks.
  std::int64_t block_size = 0;  // How many positions of that axis share an entry. 0 for no blocks.
};

TensorId Quantize(Builder& b, TensorId x, const Grid& grid, DType type);
// The uint8 codes that span x and 0, their scale and their zero point.
Ids QuantizeDynamically(Builder& b, TensorId x);

// Stored codes give another constant each time.
TensorId DequantizeAnew(Builder& b, TensorId codes, const Grid& grid,
                        InputRounding rounding = InputRounding::kExact);
// Here they give the same one, so that weights that several nodes read are one parameter.
TensorId Dequantize(Builder& b, TensorId codes, const Grid& grid,
                    InputRounding rounding = InputRounding::kExact);

// onnxruntime's quantiser writes a layer as Mul(Cast(MatMulInteger or ConvInteger), Mul(scales)).
// This makes the two scales inputs 4 and 5 of the product, which then gives the real result.
void JoinScalesToProducts(GraphProto& graph);

}  // namespace rondo::onnx

#endif  // RONDO_LOADERS_ONNX_CODES_H_
