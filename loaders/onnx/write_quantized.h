// Rounded activations and the layers that read them, in the forms of onnxruntime's quantiser.

#ifndef RONDO_LOADERS_ONNX_WRITE_QUANTIZED_H_
#define RONDO_LOADERS_ONNX_WRITE_QUANTIZED_H_

#include "loaders/onnx/node_writer.h"

namespace rondo::onnx {

// FAKE_QUANT and DYNAMIC_FAKE_QUANT, as a pair of nodes.
Values WriteRounding(NodeWriter& w, const Node& node);

// The real result of a MatMulInteger or a ConvInteger on these operands, if the codes of x are at
// hand and the weights are codes that the op can take. Otherwise absent.
Value IntegerMatMul(NodeWriter& w, const Value& x, const Value& weights /* [out,in] */);
Value IntegerConv(NodeWriter& w, const Value& x, const Value& filter,
                  std::vector<Attribute> attributes);

// Rows of a table. Those of uint8 codes are widened afterwards, so that a layer can take the codes.
Value GatherCodes(NodeWriter& w, const Value& table, const Value& indices, int axis);

// Whether the node, whose input is `x`, is a DynamicQuantizeLSTM.
bool IsIntegerLstm(NodeWriter& w, const Node& node, const Value& x);
// Its inputs, from those of an LSTM that lack W and R.
Values IntegerLstmInputs(NodeWriter& w, const Node& node, Values inputs);

}  // namespace rondo::onnx

#endif  // RONDO_LOADERS_ONNX_WRITE_QUANTIZED_H_
