#include "passes/training/integer_training.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "engine/analysis.h"
#include "ops/common/element.h"
#include "ops/graph/editor.h"
#include "ops/merged_activation.h"
#include "ops/quantized/codes.h"
#include "ops/registry.h"
#include "passes/canonical/master_weights.h"
#include "passes/predicates.h"

namespace rondo {
namespace {

using enum OpCode;
using quantized::Codes;
using quantized::HasOneScale;
using quantized::HoldsCodes;

Status CannotTrain(const Graph& graph, const Node& node, const char* reason) {
  return Unsupported("cannot train %s, %s", DescribeNode(graph.tensors, node, Float32Ops()).c_str(),
                     reason);
}

// Where an integer layer has its bias, or -1. Its input and its weights come first.
int BiasInput(std::span<const Tensor> tensors, const Node& node) {
  const int input = IsRecurrent(node.op) ? int{RecurrentInput::kInputBias} : 2;
  const bool has = TraitsOf(node.op).role(input) == Role::kBias && node.op != kGru &&
                   node.input(input) != kNone && IsIndex(tensors[node.inputs[input]].type) &&
                   HoldsCodes(tensors[node.inputs[0]]) && HoldsCodes(tensors[node.inputs[1]]);
  return has ? input : -1;
}

Quantization ProductScales(std::span<const Tensor> tensors, const Node& layer) {
  std::vector<float> scales = tensors[layer.inputs[1]].quantization->scales;
  for (float& scale : scales) scale *= tensors[layer.inputs[0]].quantization->scales[0];
  return {scales, std::vector<int>(scales.size())};
}

struct Range {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
};

Range RangeOf(const Tensor& tensor) {
  if (!HasOneScale(tensor)) return {};
  const Codes codes = Codes::Of(tensor);
  return {codes.scale * static_cast<float>(codes.lowest() - codes.zero),
          codes.scale * static_cast<float>(codes.highest() - codes.zero)};
}

class FloatRewriter {
 public:
  FloatRewriter(Graph& graph, std::span<const Parameter> trainable)
      : graph_(graph), stored_(graph.tensors), facts_(stored_.size()), editor_(graph) {
    for (const Parameter& parameter : trainable) facts_[parameter.tensor].affected = true;
  }

  Status Run() {
    for (int block = 0; block < std::ssize(graph_.blocks); ++block) RONDO_TRY(Rewrite(block));
    editor_.Commit();
    return {};
  }

 private:
  Status Rewrite(int index) {
    for (Facts& facts : facts_) facts.dequantized = kNone;
    for (const Node& node : editor_.nodes(index)) {
      if (!IsUnchecked(graph_, node)) RONDO_TRY(Visit(node));
    }
    // Variables, and what nested blocks return, keep their types.
    std::vector<TensorId>& outputs = graph_.blocks[index].outputs;
    for (int i = index == 0 ? graph_.output_count() : 0; i < std::ssize(outputs); ++i) {
      if (!facts_[outputs[i]].is_float) continue;
      const Tensor& codes = stored_[outputs[i]];
      const TensorId real = std::exchange(outputs[i], graph_.AddTensor(codes));
      editor_.EmitAtEnd(index).Add({kQuantize, {real}, {outputs[i]}, TypeAttributes{codes.type}});
    }
    return {};
  }

  struct Facts {
    bool affected = false;
    bool is_float = false;  // And used to hold codes.
    TensorId dequantized = kNone;
    Range range;  // If is_float.
  };

  Status Visit(const Node& node) {
    bool affected = false;
    bool reads_float = false;
    int code_inputs = 0;
    for (const TensorId id : node.inputs) {
      if (id == kNone) continue;
      affected |= facts_[id].affected;
      reads_float |= facts_[id].is_float;
      code_inputs += HoldsCodes(stored_[id]) ? 1 : 0;
    }
    bool writes_codes = false;
    for (const TensorId id : node.outputs) {
      if (id == kNone) continue;
      facts_[id].affected = affected && (stored_[id].quantization || IsFloating(stored_[id].type));
      writes_codes |= HoldsCodes(stored_[id]);
    }
    const bool merely_moves = OnlyMoves(node.op) && code_inputs == 1 && !reads_float;
    if (!affected || merely_moves || !(reads_float || writes_codes)) return {};
    if (!node.blocks.empty() || IsOneOf(node.op, {kCast, kRnn})) {
      return CannotTrain(graph_, node,
                         "which has no float form for its codes; train only the layers after it");
    }
    Convert(node);
    return {};
  }

  void Convert(const Node& original) {
    editor_.EmitAt(original);
    Node node = original;
    const int bias = BiasInput(stored_, node);
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      TensorId& id = node.inputs[i];
      if (id == kNone || facts_[id].is_float) continue;
      // A GRU's biases have scales of their own.
      const bool is_bias = i == bias || (node.op == kGru && stored_[id].quantization != nullptr);
      if (!is_bias && !HoldsCodes(stored_[id])) continue;
      if (stored_[id].quantization == nullptr) {
        graph_.tensors[id].quantization =
            std::make_shared<const Quantization>(ProductScales(stored_, original));
      }
      editor_.set_name(stored_[id].name);
      if (facts_[id].dequantized == kNone) facts_[id].dequantized = editor_.Op(kDequantize, {id});
      id = facts_[id].dequantized;
    }
    if (IsOneOf(node.op, {kQuantize, kDequantize}))
      node = {kCast, node.inputs, node.outputs, TypeAttributes{DType::kFloat32}};
    if (const TensorId cell = original.input(RecurrentInput::kInitialCell);
        node.op == kLstm && cell != kNone) {
      auto attributes = node.attributes.as<RecurrentAttributes>();
      const float limit = RangeOf(stored_[cell]).high;
      if (attributes.cell_clip <= 0 || attributes.cell_clip > limit) attributes.cell_clip = limit;
      node.attributes = attributes;
    }
    for (std::size_t i = 0; i < original.outputs.size(); ++i) {
      const TensorId id = original.outputs[i];
      if (id == kNone || !HoldsCodes(stored_[id])) continue;
      graph_.tensors[id].type = DType::kFloat32;
      graph_.tensors[id].quantization = nullptr;
      facts_[id].is_float = true;
      node.outputs[i] = Saturate(original, id);
    }
    editor_.Add(std::move(node));
  }

  // What is known of a node's result before it becomes codes.
  Range NaturalRange(const Node& node) const {
    if (IsOneOf(node.op, {kLogistic, kSoftmax})) return {0, 1};
    if (IsOneOf(node.op, {kTanh, kGru})) return {-1, 1};
    if (!OnlyMoves(node.op) && !IsClamp(node.op) && TraitsOf(node.op).family != Family::kPool &&
        node.op != kQuantize) {
      return {};
    }
    Range all{0, 0};
    for (const TensorId id : node.inputs) {
      if (id == kNone || IsIndex(stored_[id].type)) continue;
      const Range range = facts_[id].is_float   ? facts_[id].range
                          : facts_[id].affected ? Range()
                                                : RangeOf(stored_[id]);
      all = {std::min(all.low, range.low), std::max(all.high, range.high)};
    }
    return all;
  }

  // Emits the steps from the node's float result to `output`, and returns the former.
  TensorId Saturate(const Node& node, TensorId output) {
    Range& range = facts_[output].range = NaturalRange(node);
    if (!HasOneScale(stored_[output])) return output;
    const Codes to = Codes::Of(stored_[output]);
    const Range limits = RangeOf(stored_[output]);
    std::vector<std::pair<OpCode, float>> steps;
    const Tensor& x = stored_[node.inputs[0]];
    if (OnlyMoves(node.op) && node.op != kConcat && HasOneScale(x) && Codes::Of(x) != to) {
      // Converters do write such nodes. They copy codes, which then mean other numbers.
      const Codes from = Codes::Of(x);
      steps = {{kMul, to.scale / from.scale},
               {kAdd, to.scale * static_cast<float>(from.zero - to.zero)}};
      range = limits;
    }
    const float slack = 1.5F * to.scale;  // The highest code of a sigmoid is one step below 1.
    if (range.low < limits.low - slack) steps.emplace_back(kMaximum, range.low = limits.low);
    if (range.high > limits.high + slack) steps.emplace_back(kMinimum, range.high = limits.high);
    if (steps.empty()) return output;

    editor_.set_name(stored_[output].name);
    const TensorId raw = graph_.AddTensor(graph_.tensors[output]);
    TensorId value = raw;
    for (const auto& [op, operand] : std::span(steps).first(steps.size() - 1))
      value = editor_.Op(op, {value, editor_.Float(operand)});
    editor_.Add({steps.back().first, {value, editor_.Float(steps.back().second)}, {output}});
    return raw;
  }

  Graph& graph_;
  const std::vector<Tensor> stored_;  // As they were.
  std::vector<Facts> facts_;
  Editor editor_;
};

// The tensors that a constant's codes are moved into, or nothing if some reader needs their scale
// to stay as it is.
std::optional<std::vector<TensorId>> CopiesOf(const Links& links, TensorId constant) {
  std::vector<TensorId> holders = {constant};
  for (std::size_t i = 0; i < holders.size(); ++i) {
    if (links.is_output(holders[i])) return std::nullopt;
    for (const Node* node : links.readers(holders[i])) {
      if (KindOf(node->op) == OpKind::kView || node->op == kGather) {
        for (const TensorId id : node->outputs) {
          if (id != kNone && node->inputs[0] == holders[i]) holders.push_back(id);
        }
      } else if (OnlyMoves(node->op) || !node->blocks.empty() || TraitsOf(node->op).keeps_scale) {
        return std::nullopt;
      }
    }
  }
  holders.erase(holders.begin());
  return holders;
}

}  // namespace

Status ComputeInFloat(Graph& graph, std::span<const Parameter> trainable) {
  if (std::none_of(graph.tensors.begin(), graph.tensors.end(), HoldsCodes)) return {};
  SplitActivations(graph);
  return FloatRewriter(graph, trainable).Run();
}

Status SpreadScales(Graph& graph, std::span<const Tensor> before) {
  const Links links(graph);
  for (const Parameter& parameter : graph.parameters) {
    Tensor& tensor = graph.tensors[parameter.tensor];
    const Tensor& old = before[parameter.tensor];
    if (tensor.quantization == old.quantization) continue;
    const auto differs = [&](TensorId id) {
      const Quantization* label = graph.tensors[id].quantization.get();
      return label != nullptr && label->scales != old.quantization->scales;
    };
    const std::optional<std::vector<TensorId>> copies = CopiesOf(links, parameter.tensor);
    if (!copies || std::any_of(copies->begin(), copies->end(), differs)) {
      RONDO_ASSIGN(tensor, Requantized(tensor, old));
      continue;
    }
    for (const TensorId id : *copies) {
      std::shared_ptr<const Quantization>& label = graph.tensors[id].quantization;
      if (label == nullptr) continue;
      label = std::make_shared<const Quantization>(
          Quantization{tensor.quantization->scales, label->zero_points, label->axis});
    }
  }
  return {};
}

Status RescaleBiases(Graph& graph, std::span<const Tensor> before) {
  const std::vector<Tensor> trained = graph.tensors;
  std::vector<bool> rescaled(trained.size());
  for (Block& block : graph.blocks) {
    for (Node& node : block.nodes) {
      const int input = BiasInput(trained, node);
      if (input < 0) continue;
      const auto changed = [&](int i) {
        return trained[node.inputs[i]].quantization != before[node.inputs[i]].quantization;
      };
      if (!changed(0) && !changed(1) && !changed(input)) continue;
      TensorId& id = node.inputs[input];
      Tensor bias = trained[id];
      if (!bias.is_constant()) return CannotTrain(graph, node, "whose bias is not a constant");
      const Quantization from =
          bias.quantization != nullptr ? *bias.quantization : ProductScales(before, node);
      const Quantization to = ProductScales(trained, node);
      std::vector<std::byte> codes(bias.byte_size());
      for (int i = 0; i < static_cast<int>(bias.shape.size()); ++i) {
        const double value = static_cast<double>(LoadInteger(bias.data.data(), bias.type, i)) *
                             from.scales[i % from.scales.size()];
        const double code = value == 0 ? 0 : std::round(value / to.scales[i % to.scales.size()]);
        if (!(std::abs(code) < static_cast<double>(LimitsOf(bias.type).highest)))
          return CannotTrain(graph, node,
                             "whose bias has outgrown its scale; train its weights too");
        StoreInteger(codes.data(), bias.type, i, static_cast<std::int64_t>(code));
      }
      bias.data = Bytes::Own(std::move(codes));
      bias.quantization = std::make_shared<const Quantization>(to);
      if (!rescaled[id]) {
        rescaled[id] = true;
        graph.tensors[id] = std::move(bias);
      } else if (*graph.tensors[id].quantization != to) {
        id = graph.AddTensor(std::move(bias));  // Layers that shared it now differ in scale.
      }
    }
  }
  return {};
}

}  // namespace rondo
