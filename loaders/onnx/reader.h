// Reads ONNX models.

#ifndef RONDO_LOADERS_ONNX_READER_H_
#define RONDO_LOADERS_ONNX_READER_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/op.h"

namespace rondo {

// Whether the bytes start as an ONNX model does. The format has no magic number, so try this last.
bool LooksLikeOnnx(std::span<const std::byte> file);

struct OnnxOptions {
  std::vector<Shape> input_shapes;  // Empty, or one per input: the example shapes.
  std::string folder;               // Where external data lies. Empty refuses external data.
  // Neither merges real constants nor drops those of telling values, so that any can train.
  bool literally = false;
  // If given, the first reading of a file fills this with its external tensors' elements. Later
  // ones take them from here, whatever has become of their files.
  std::vector<Bytes>* external = nullptr;
  // If the model's file is a link, as in a cache, the folder that really holds it. External data
  // may be linked to its neighbours there, which the model could have named itself.
  std::string store;
};

// The graph's constants may share `file`.
Result<Graph> ReadOnnx(const Bytes& file, OpSet ops, const OnnxOptions& options = {});

// The ONNX op types that ReadOnnx translates, in alphabetical order.
std::vector<std::string_view> ReadableOnnxOps();

}  // namespace rondo

#endif  // RONDO_LOADERS_ONNX_READER_H_
