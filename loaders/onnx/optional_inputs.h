// From IR version 4 on, an initializer that is also listed as an input is that input's default.
// Some exporters list every initializer, though, and a weight has to stay a constant to train.

#ifndef RONDO_LOADERS_ONNX_OPTIONAL_INPUTS_H_
#define RONDO_LOADERS_ONNX_OPTIONAL_INPUTS_H_

#include <vector>

#include "loaders/onnx/proto.h"

namespace rondo::onnx {

struct OptionalInput {
  const ValueInfo* input;
  const TensorProto* value;
};

// In the order of the inputs. In a file that lists weights, they are only the initial states of its
// recurrent nodes.
std::vector<OptionalInput> FindOptionalInputs(const ModelProto& model);

}  // namespace rondo::onnx

#endif  // RONDO_LOADERS_ONNX_OPTIONAL_INPUTS_H_
