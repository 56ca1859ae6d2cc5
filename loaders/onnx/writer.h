// Writes ONNX models.

#ifndef RONDO_LOADERS_ONNX_WRITER_H_
#define RONDO_LOADERS_ONNX_WRITER_H_

#include <cstddef>
#include <vector>

#include "engine/op.h"

namespace rondo {

// Whether ONNX's GRU, LSTM or RNN can stand for this recurrent node. The others, such as one with a
// mask, must be lowered before writing.
bool FitsOnnxCell(const Node& node);

// `graph` is a canonical graph that came from an ONNX file, after InferShapes. The result holds
// standard ops only, and has the inputs, outputs and metadata of that file.
Result<std::vector<std::byte>> WriteOnnx(const Graph& graph);

}  // namespace rondo

#endif  // RONDO_LOADERS_ONNX_WRITER_H_
