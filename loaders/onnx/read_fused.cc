// The ops into which onnxruntime's optimiser joins several of the standard's, taken apart again.

#include "loaders/onnx/node_reader.h"

namespace rondo::onnx {
namespace {

using enum OpCode;

TensorId PlusInput(Builder& b, const NodeReader& node, TensorId x, int index) {
  return node.OptionalInput(index) == kNone ? x : b.Op(kAdd, {x, node.Input(index)});
}

TensorId Activated(NodeReader& node, const std::string& activation, const Ids& operands,
                   std::vector<Attribute> attributes) {
  constexpr std::string_view kActivations =
      " Clip Elu HardSigmoid HardSwish LeakyRelu Relu Selu Sigmoid Softplus Softsign Tanh "
      "ThresholdedRelu ";
  if (activation.empty()) return operands[0];
  if (kActivations.find(" " + activation + " ") == kActivations.npos)
    Refuse(Unsupported("the activation '%s' is not supported", activation.c_str()));
  return node.Call(activation, operands, std::move(attributes));
}

// activation(Conv(X, W, B) + Z)
Ids FusedConv(Builder& b, NodeReader& node) {
  const std::string activation = node.String("activation", "");
  const std::vector<float> parameters = node.Floats("activation_params");
  if (parameters.size() > 2) Refuse(InvalidFile("has more than two activation_params"));
  const TensorId y = node.As("Conv", {node.Input(0), node.Input(1), node.OptionalInput(2)})[0];
  Ids operands = {PlusInput(b, node, y, 3)};
  std::vector<Attribute> attributes;
  for (const float parameter : parameters) {
    if (activation == "Clip") {
      operands.push_back(b.Scalar(parameter));
    } else {
      attributes.push_back(FloatAttribute(attributes.empty() ? "alpha" : "beta", parameter));
    }
  }
  return {Activated(node, activation, operands, attributes)};
}

Ids FusedGemm(Builder& /*b*/, NodeReader& node) {
  const std::string activation = node.String("activation", "");
  std::vector<Attribute> attributes;
  for (const char* name : {"alpha", "beta", "gamma"}) {
    const std::string stated = std::string("activation_") + name;
    if (node.Has(stated)) attributes.push_back(FloatAttribute(name, node.Float(stated, 0)));
  }
  const Ids y = node.As("Gemm", {node.Input(0), node.Input(1), node.OptionalInput(2)});
  return {Activated(node, activation, y, attributes)};
}

// transBatch takes an operand's first axis for its rows.
Ids FusedMatMul(Builder& b, NodeReader& node) {
  const auto factor = [&](int index, const std::string& letter) {
    TensorId x = node.Input(index);
    const int rank = b.Rank(x);
    if (node.Flag("transBatch" + letter) && rank > 2)
      x = b.Rearrange(x, MoveAxis(rank, 0, rank - 2));
    if (node.Flag("trans" + letter) && rank > 1)
      x = b.Rearrange(x, MoveAxis(rank, rank - 1, rank - 2));
    return x;
  };
  const TensorId y = node.Call("MatMul", {factor(0, "A"), factor(1, "B")});
  const float alpha = node.Float("alpha", 1);
  return {alpha == 1 ? y : b.Op(kMul, {y, b.Scalar(alpha)})};
}

template <bool kApproximate>
Ids BiasGelu(Builder& b, NodeReader& node) {
  return {b.Op(kGelu, {PlusInput(b, node, node.Input(0), 1)}, GeluAttributes{kApproximate})};
}

Ids QuickGelu(Builder& /*b*/, NodeReader& node) {
  return {
      node.Call("Swish", {node.Input(0)}, {FloatAttribute("alpha", node.Float("alpha", 1.702F))})};
}

Ids SimplifiedLayerNormalization(Builder& /*b*/, NodeReader& node) {
  return node.As("RMSNormalization", node.Inputs());
}

// x, skip, scale, shift unless it is simplified, bias -> y, two moments, the sum before it
template <bool kSimplified>
Ids SkipNormalization(Builder& b, NodeReader& node) {
  const TensorId biased = PlusInput(b, node, node.Input(0), kSimplified ? 3 : 4);
  const TensorId sum = b.Op(kAdd, {biased, node.Input(1)});
  const std::vector<Attribute> epsilon = {FloatAttribute("epsilon", node.Float("epsilon", 1e-12F))};
  const TensorId y = kSimplified ? node.Call("RMSNormalization", {sum, node.Input(2)}, epsilon)
                                 : node.Call("LayerNormalization",
                                             {sum, node.Input(2), node.OptionalInput(3)}, epsilon);
  return {y, kNone, kNone, sum};
}

constexpr Translation kFusedTranslations[] = {
    {"SimplifiedLayerNormalization", 2, &SimplifiedLayerNormalization},
    {"com.microsoft.BiasGelu", 2, &BiasGelu<false>},
    {"com.microsoft.FastGelu", 2, &BiasGelu<true>},
    {"com.microsoft.FusedConv", 4, &FusedConv},
    {"com.microsoft.FusedGemm", 3, &FusedGemm},
    {"com.microsoft.FusedMatMul", 2, &FusedMatMul},
    {"com.microsoft.Gelu", 1, &BiasGelu<false>},
    {"com.microsoft.QuickGelu", 1, &QuickGelu},
    {"com.microsoft.SkipLayerNormalization", 5, &SkipNormalization<false>},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 4, &SkipNormalization<true>},
    {"com.microsoft.TransposeMatMul", 2, &FusedMatMul},
};

}  // namespace

std::span<const Translation> FusedTranslations() { return kFusedTranslations; }

}  // namespace rondo::onnx
