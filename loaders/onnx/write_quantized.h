// Rounded activations and the layers that read them, in the forms of onnxruntime's quantiser.

#ifndef RONDO_LOADERS_ONNX_WRITE_QUANTIZED_H_
#define RONDO_LOADERS_ONNX_WRITE_QUANTIZED_H_

#include "loaders/onnx/node_writer.h"

namespace rondo::onnx {

// FAKE_QUANT and DYNAMIC_FAKE_QUANT, as a pair of nodes.
Values WriteRounding(NodeWriter& w, const Node& node);

// The real result of a MatMulInteger or a ConvInteger on these operands, if x has been quantised
// dynamically and the weights are codes that the op can take. Otherwise absent.
Value IntegerMatMul(NodeWriter& w, const Value& x, const Value& weights /* [out,in] */);
Value IntegerConv(NodeWriter& w, const Value& x, const Value& filter,
                  std::vector<Attribute> attributes);

// From an LSTM node and its ONNX inputs, those of a DynamicQuantizeLSTM if it is one. Otherwise
// none.
Values IntegerLstmInputs(NodeWriter& w, const Node& node, Values inputs);

}  // namespace rondo::onnx

#endif  // RONDO_LOADERS_ONNX_WRITE_QUANTIZED_H_
