// Codes of the types that Rondo lacks, as codes of its own that stand for the same reals.

#ifndef RONDO_LOADERS_ONNX_FOREIGN_CODES_H_
#define RONDO_LOADERS_ONNX_FOREIGN_CODES_H_

#include <string>

#include "loaders/onnx/proto.h"

namespace rondo::onnx {

// Stored codes of 4 bits become int8. Codes of uint16 become int16, by taking 2^15 from them and
// from their zero points. A graph in which anything but dequantising would see the change is left
// as it is, to be refused for those types.
void RecodeForeignTypes(GraphProto& graph, const std::string& folder);

}  // namespace rondo::onnx

#endif  // RONDO_LOADERS_ONNX_FOREIGN_CODES_H_
