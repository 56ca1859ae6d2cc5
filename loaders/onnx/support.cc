#include "loaders/onnx/support.h"

#include <set>

#include "loaders/onnx/node_reader.h"

namespace rondo::onnx {
namespace {

// Before this one, broadcasting was an attribute with other rules.
constexpr int kOldestOpset = 7;
constexpr int kNewestOpset = 29;
// An established op changes only by gaining attributes, inputs, outputs and types, and a node that
// uses one that we do not know is refused. So it is read for this many opsets more.
constexpr int kLaterOpsets = 10;

// The ops that are not established: the same node has changed its meaning since opset 13, or the op
// came after opset 22.
bool MayBeRedefined(const std::string& op_type) {
  constexpr std::string_view kOps =
      " Attention AveragePool CausalConvWithState CumProd DFT Expm1 GeGLU GroupNormalization "
      "GroupedMatMul HammingWindow LinearAttention Log1p LogCumSumExp MaxPool RMSNormalization "
      "Resize "
      "RotaryEmbedding STFT SwiGLU Swish ";
  return kOps.find(" " + op_type + " ") != kOps.npos;
}

struct Lacks {
  std::set<std::string> ops;
  std::set<std::string> domains;
  std::set<std::string> doubtful;  // Ops at an opset after the newest.
  std::set<std::int64_t> opsets;   // Of the standard ops.
};

bool HasDomain(const std::string& domain) { return domain.empty() || domain == kOnnxRuntimeDomain; }

void CollectLacks(const GraphProto& graph, std::int64_t model_opset, Lacks& lacks) {
  for (const NodeProto& node : graph.nodes) {
    const std::int64_t opset = node.opset > 0 ? node.opset : model_opset;
    if (!HasDomain(node.domain)) lacks.domains.insert(node.domain);
    // A domain that is written into the type would pass for the real one.
    const bool dotted = node.op_type.find('.') != std::string::npos;
    if (dotted || !HasDomain(node.domain) || !Translations().contains(QualifiedType(node)))
      lacks.ops.insert(QualifiedType(node));
    if (node.domain.empty()) {
      lacks.opsets.insert(opset);
      if (opset > kNewestOpset && MayBeRedefined(node.op_type)) lacks.doubtful.insert(node.op_type);
    }
    for (const Attribute& attribute : node.attributes) {
      for (const GraphProto& inner : attribute.graphs) CollectLacks(inner, model_opset, lacks);
    }
  }
}

std::string Joined(const std::set<std::string>& names) {
  std::string list;
  for (const std::string& name : names) list += (list.empty() ? "" : ", ") + name;
  return list;
}

std::string AdviceOn(const std::set<std::string>& domains) {
  if (domains.empty()) return "";
  std::string advice = Format("; Rondo has no ops of the domain%s %s",
                              domains.size() > 1 ? "s" : "", Joined(domains).c_str());
  if (domains.contains("com.microsoft.nchwc")) {
    advice +=
        ". onnxruntime laid the file out for one processor; have it save at the level "
        "ORT_ENABLE_EXTENDED";
  }
  return advice;
}

}  // namespace

void CheckSupport(const ModelProto& model) {
  Lacks lacks;
  CollectLacks(model.graph, model.opset, lacks);
  if (!lacks.ops.empty()) {
    Refuse(Unsupported("unsupported ONNX ops: %s%s", Joined(lacks.ops).c_str(),
                       AdviceOn(lacks.domains).c_str()));
  }
  for (const std::int64_t opset : lacks.opsets) {
    if (opset <= 0)
      Refuse(InvalidFile("the file is truncated or is no ONNX model: it has no opset for its ops"));
    if (opset < kOldestOpset || opset > kNewestOpset + kLaterOpsets) {
      Refuse(Unsupported("opset %s is not supported; convert the model to one from %d to %d",
                         std::to_string(opset).c_str(), kOldestOpset, kNewestOpset));
    }
  }
  if (!lacks.doubtful.empty()) {
    Refuse(Unsupported("opset %s may have redefined %s; convert the model to one from %d to %d",
                       std::to_string(*lacks.opsets.rbegin()).c_str(),
                       Joined(lacks.doubtful).c_str(), kOldestOpset, kNewestOpset));
  }
  for (const ValueInfo& output : model.graph.outputs) {
    if (output.is_container)
      Refuse(Unsupported("output '%s' is not a tensor", output.name.c_str()));
  }
  if (model.graph.outputs.empty()) Refuse(InvalidFile("the model has no outputs"));
}

}  // namespace rondo::onnx
