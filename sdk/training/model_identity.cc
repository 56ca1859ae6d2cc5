#include "sdk/training/model_identity.h"

#include "base/checksum.h"
#include "ops/movement/view.h"
#include "ops/traits.h"
#include "sdk/model_access.h"

namespace rondo {
namespace {

class Digest {
 public:
  // None of these may have padding.
  template <class... T>
  void Add(const T&... values) {
    (checksum_.Add(std::as_bytes(std::span(&values, 1))), ...);
  }
  template <class Range>
  void AddAll(const Range& range) {
    checksum_.Add(std::as_bytes(std::span(range.begin(), range.end())));
  }
  void AddForm(const Tensor& tensor) {
    Add(tensor.type, tensor.shape.rank());
    AddAll(tensor.shape);
    if (tensor.quantization == nullptr) return;
    AddAll(tensor.quantization->scales);
    AddAll(tensor.quantization->zero_points);
    if (tensor.quantization->scales.size() > 1) Add(tensor.quantization->axis);
  }
  void AddAttributes(const Node& node);

  // A CRC is linear, so two paths from one tensor could cancel in the next. The product is not.
  std::uint64_t value() const { return checksum_.value() * 0x9e3779b97f4a7c15; }

 private:
  Checksum checksum_;
};

// The bytes of the attributes will do, unless they have padding or their defaults are not zeros.
void Digest::AddAttributes(const Node& node) {
  using enum OpCode;
  const OpCode op = node.op;
  const Attributes& attributes = node.attributes;
  if (IsRecurrent(op)) {
    const auto cell = attributes.as<RecurrentAttributes>();
    for (const Activation& activation : {cell.gate, cell.candidate, cell.output})
      Add(activation.kind, activation.alpha, activation.beta);
    Add(cell.clip, cell.cell_clip, cell.batch_first, cell.reverse, cell.reset_after,
        cell.masked_output, cell.coupling, cell.update_admits);
  } else if (HasWindow(op)) {
    const auto window = attributes.as<WindowAttributes>();
    Add(window.stride, window.dilation, window.size, window.pad_before, window.pad_after,
        window.padding, window.ceil_mode, window.count_padding);
  } else if (op == kInstanceNorm || op == kLayerNorm) {
    const auto norm = attributes.as<NormAttributes>();
    Add(norm.axis, norm.epsilon, norm.epsilon_outside_root);
  } else if (op == kArgMax || op == kArgMin) {
    Add(attributes.as<ArgAttributes>().axis);
  } else if (op == kScan) {
    const auto scan = attributes.as<ScanAttributes>();
    Add(scan.carried, scan.scanned, scan.reverse);
  } else if (op == kSoftmax) {
    Add(attributes.as<SoftmaxAttributes>().beta);
  } else if (op != kDense && op != kCast && op != kQuantize && op != kShape) {
    // Those four have theirs in their output's form.
    AddAll(std::as_bytes(std::span(&attributes, 1)).subspan(sizeof(void*)));
  }
}

// Each tensor's id covers all that it is computed from.
class GraphDigest {
 public:
  GraphDigest(const Graph& graph, std::span<std::uint64_t> zeros)
      : graph_(graph),
        tensors_(zeros.first(graph.tensors.size())),
        blocks_(zeros.last(graph.blocks.size())) {}

  std::uint64_t OfBlock(int index) {
    if (blocks_[index] != 0) return blocks_[index];
    blocks_[index] = 1;
    const Block& block = graph_.blocks[index];
    for (std::size_t i = 0; i < block.inputs.size(); ++i) tensors_[block.inputs[i]] = i + 1;
    for (const Node& node : block.nodes) Visit(node);
    Digest digest;
    for (const TensorId id : block.outputs) AddTensor(digest, id);
    return blocks_[index] = digest.value();
  }

 private:
  std::uint64_t OfTensor(TensorId id) {
    if (tensors_[id] == 0) {
      Digest digest;
      digest.AddAll(graph_.tensors[id].data.view());
      tensors_[id] = digest.value() | 1;
    }
    return tensors_[id];
  }

  void AddTensor(Digest& digest, TensorId id) {
    digest.Add(OfTensor(id));
    digest.AddForm(graph_.tensors[id]);
  }

  void Visit(const Node& node) {
    const OpCode op = node.op;
    if (OnlyReshapes(op) && node.input(0) != kNone && node.output(0) != kNone) {
      tensors_[node.outputs[0]] = OfTensor(node.inputs[0]);
      return;
    }
    Digest digest;
    digest.AddAll(std::string_view(NameOf(op)));
    digest.AddAttributes(node);
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (node.inputs[i] == kNone) continue;
      digest.Add(i);
      AddTensor(digest, node.inputs[i]);
    }
    for (const int block : node.blocks) digest.Add(OfBlock(block));
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] != kNone) tensors_[node.outputs[i]] = digest.value() + i;
    }
  }

  const Graph& graph_;
  std::span<std::uint64_t> tensors_;
  std::span<std::uint64_t> blocks_;
};

}  // namespace

std::uint64_t FileIdOf(std::span<const Bytes> files) {
  Checksum checksum;  // That of nothing is 0.
  for (const Bytes& file : files) checksum.Add(file.view());
  return checksum.value();
}

std::uint64_t GraphIdOf(const Graph& graph, std::span<std::uint64_t> zeros) {
  Digest digest;
  digest.Add(GraphDigest(graph, zeros).OfBlock(0));
  for (const Variable& variable : graph.variables) digest.AddAll(variable.initial.data.view());
  return digest.value();
}

std::uint64_t IdOfModel(const Model& model) {
  if (const std::uint64_t id = FileIdOf(ModelAccess::ImplOf(model).files); id != 0) return id;
  const Graph& graph = ModelAccess::GraphOf(model);
  std::vector<std::uint64_t> zeros(graph.tensors.size() + graph.blocks.size());
  return GraphIdOf(graph, zeros);
}

}  // namespace rondo
