// From blocks to subgraphs: control flow, fused activations, outputs and variables.

#include <algorithm>

#include "loaders/circle/metadata.h"
#include "loaders/circle/write/model.h"
#include "ops/movement/view.h"

namespace rondo::circle {
namespace {

bool TakesActivation(Code code) {
  constexpr Code kCodes[] = {Code::kAdd,         Code::kSub,     Code::kMul,
                             Code::kDiv,         Code::kConv,    Code::kDepthwiseConv,
                             Code::kAveragePool, Code::kMaxPool, Code::kFullyConnected,
                             Code::kInstanceNorm};
  return std::count(std::begin(kCodes), std::end(kCodes), code) > 0;
}

bool HaveSameCodes(const Tensor& a, const Tensor& b) {
  return a.quantization && b.quantization ? *a.quantization == *b.quantization
                                          : a.quantization == b.quantization;
}

}  // namespace

Result<FileModel> Translate(const Graph& graph, FileFormat format) {
  using Training = SubgraphWriter::Training;
  SubgraphWriter::Shared shared{graph,
                                {.format = format, .tensors = graph.tensors},
                                Links(graph),
                                std::vector<Training>(graph.tensors.size()),
                                std::vector<TensorId>(graph.tensors.size(), kNone)};
  if (FindMetadata(graph, kTrainableEntry) != nullptr) {
    RONDO_ASSIGN(const std::optional<TrainingMetadata> metadata, ReadTrainingMetadata(graph));
    for (std::size_t i = 0; metadata && i < graph.parameters.size(); ++i) {
      shared.training[graph.parameters[i].tensor] =
          metadata->trainable[i] ? Training::kTrainable : Training::kFrozen;
    }
  }
  SubgraphWriter(shared).Write(0);
  if (!shared.unsupported.empty()) {
    return Unsupported("%s has no operator for these ops as the model uses them:%s",
                       format == FileFormat::kTflite ? "TFLite" : "Circle",
                       shared.unsupported.c_str());
  }
  return std::move(shared.model);
}

int SubgraphWriter::Write(int block) {
  const Block& source = shared_.graph.blocks[block];
  const int index = static_cast<int>(shared_.model.subgraphs.size());
  shared_.model.subgraphs.emplace_back();
  subgraph_.inputs = source.inputs;
  for (const Node& node : source.nodes) WriteNode(node);
  trainable_ = frozen_ = false;
  WriteOutputs(source, block == 0);
  if (block == 0) WriteVariables();
  if (for_tflite()) SpellOutWidening();
  DropUnreadWidening();
  shared_.model.subgraphs[index] = std::move(subgraph_);
  return index;
}

void SubgraphWriter::WriteNode(const Node& node) {
  trainable_ = frozen_ = false;
  for (const TensorId id : node.inputs) {
    if (id == kNone) continue;
    trainable_ |= shared_.training[id] == Training::kTrainable;
    frozen_ |= shared_.training[id] == Training::kFrozen;
    if (node.op == OpCode::kDequantize) shared_.training[node.outputs[0]] = shared_.training[id];
  }
  if (FuseActivation(node)) return;
  if (IsRecurrent(node.op) && (node.op == OpCode::kGru ? WriteGru(node) : WriteCell(node))) return;

  // The builtin GRU's [1,1,H] output is reshaped to our [1,H]. Let a further reshape replace that
  // one, or each round of saving and loading would add another.
  if (OnlyReshapes(node.op) && subgraph_.operators.size() >= 2) {
    FileOperator& last = subgraph_.operators.back();
    FileOperator& gru = *(subgraph_.operators.end() - 2);
    if (gru.code == Code::kGru && last.inputs == std::vector{gru.outputs[0], last.inputs.back()} &&
        last.outputs[0] == node.inputs[0] && shared_.links.use_count(node.inputs[0]) == 1 &&
        tensor(node.outputs[0]).shape == tensor(gru.outputs[0]).shape) {
      gru.outputs[0] = node.outputs[0];
      subgraph_.operators.pop_back();
      return;
    }
  }

  FileOperator op{.inputs = node.inputs, .outputs = node.outputs, .options = {node.attributes}};
  while (!op.inputs.empty() && op.inputs.back() == kNone) op.inputs.pop_back();
  const FileOperator custom = op;
  if (node.op == OpCode::kWhile) NoteCounters(node);
  for (std::size_t i = 0; i < node.blocks.size(); ++i) {
    const int index = op.options.subgraphs[i] = SubgraphWriter(shared_).Write(node.blocks[i]);
    for (const FileOperator& inner : shared_.model.subgraphs[index].operators) {
      trainable_ |= inner.trainable;
      frozen_ |= inner.frozen;
    }
  }
  if (!ToBuiltin(node, op)) {
    op = custom;
    op.custom_op = node.op;
    const std::string name = Format(" %s ", NameOf(node.op));
    const bool possible = shared_.model.format == FileFormat::kCircle &&
                          std::count(std::begin(kCustomOps), std::end(kCustomOps), node.op) > 0;
    if (!possible && (shared_.unsupported + ' ').find(name) == std::string::npos) {
      shared_.unsupported += name.substr(0, name.size() - 1);
    }
  }
  if (for_tflite() && NeedsFloat(op)) ComputeInFloat(op);
  Emit(std::move(op));
}

// Tanh is left out, because TFLite's kernels ignore it as a fused activation.
bool SubgraphWriter::FuseActivation(const Node& node) {
  const auto* end = kFusedActivations + kFusedTanh - 1;
  const auto* activation = std::find(kFusedActivations, end, node.op);
  if (activation == end || shared_.links.use_count(node.inputs[0]) != 1 ||
      !HaveSameCodes(tensor(node.inputs[0]), tensor(node.outputs[0]))) {
    return false;
  }
  FileOperator* producer = ProducerOf(node.inputs[0]);
  if (producer == nullptr || !TakesActivation(producer->code) ||
      producer->options.activation != 0) {
    return false;
  }
  producer->options.activation = static_cast<int>(activation - kFusedActivations) + 1;
  producer->outputs[0] = node.outputs[0];
  return true;
}

// Runtimes expect each output to be a tensor of its own, which also lets it have its own name. Only
// a loop's values may pass through untouched.
void SubgraphWriter::WriteOutputs(const Block& block, bool is_main) {
  const FileInfo& info = shared_.graph.file;
  for (std::size_t i = 0; is_main && i < info.inputs.size(); ++i) {
    tensor(block.inputs[i]).name = info.inputs[i].name;
  }
  const int count = is_main ? shared_.graph.output_count() : static_cast<int>(block.outputs.size());
  for (int i = 0; i < count; ++i) {
    TensorId id = block.outputs[i];
    const bool named = is_main && i < std::ssize(info.outputs);
    const bool passes_through =
        is_main ? named && Contains(block.inputs, id) && tensor(id).name == info.outputs[i].name
                : i < std::ssize(block.inputs) && block.inputs[i] == id;
    const bool own = !tensor(id).is_constant() && !Contains(block.inputs, id) &&
                     !Contains(subgraph_.outputs, id);
    if (!own && !passes_through) id = Copy(id);
    if (named) tensor(id).name = info.outputs[i].name;
    subgraph_.outputs.push_back(id);
  }
}

TensorId SubgraphWriter::Copy(TensorId id) {
  return Compute(Code::kReshape, {id, ShapeOf(id)}, id);
}

TensorId SubgraphWriter::ShapeOf(TensorId id) {
  const Shape shape = tensor(id).shape;
  if (tensor(id).dynamic_axes == 0) return Ints({shape.begin(), shape.end()});
  const TensorId dims = Add({.type = DType::kInt32, .shape = {shape.rank()}});
  Emit({Code::kShape, {id}, {dims}, {.output_type = FileTypeOf(DType::kInt32)}});
  return dims;
}

// Each variable that no builtin cell keeps is read first, assigned last, and set up once.
void SubgraphWriter::WriteVariables() {
  const Graph& graph = shared_.graph;
  FileModel& model = shared_.model;
  subgraph_.inputs.resize(graph.input_count());
  FileSubgraph initializer;
  std::vector<FileOperator> prologue = {{Code::kCallOnce}};
  for (int i = 0; i < std::ssize(graph.variables); ++i) {
    const Variable& variable = graph.variables[i];
    const TensorId start = graph.main().inputs[graph.input_count() + i];
    if (Contains(model.cell_states, start)) {
      tensor(start).name = variable.name;
      continue;
    }
    std::string name = variable.name;
    for (int j = 0; j < i; ++j) {
      if (graph.variables[j].name == name) name += Format("_%d", i);
    }
    const auto open = [&](std::vector<FileOperator>& operators) {
      model.handles.push_back(Add({.name = name}));
      operators.push_back(
          {.code = Code::kVarHandle, .outputs = {model.handles.back()}, .variable_name = name});
      return model.handles.back();
    };
    const TensorId first_handle = open(initializer.operators);
    initializer.operators.push_back({Code::kAssignVariable, {first_handle, Add(variable.initial)}});
    const TensorId handle = open(prologue);
    prologue.push_back({Code::kReadVariable, {handle}, {start}});
    Emit({Code::kAssignVariable, {handle, graph.main().outputs[graph.output_count() + i]}});
  }
  if (initializer.operators.empty()) return;
  prologue[0].options.subgraphs[0] = static_cast<int>(model.subgraphs.size());
  model.subgraphs.push_back(std::move(initializer));
  subgraph_.operators.insert(subgraph_.operators.begin(), prologue.begin(), prologue.end());
}

// Layers may have been given their weights in another form than the graph widens them to, and
// magnitudes a spectrum in place of its parts.
void SubgraphWriter::DropUnreadWidening() {
  std::set<TensorId> read(subgraph_.outputs.begin(), subgraph_.outputs.end());
  std::vector<FileOperator> kept;
  for (auto op = subgraph_.operators.rbegin(); op != subgraph_.operators.rend(); ++op) {
    constexpr Code kMayBeUnread[] = {Code::kDequantize, Code::kMul,  Code::kReshape, Code::kSqueeze,
                                     Code::kExpandDims, Code::kPack, Code::kReal,    Code::kImag};
    if (std::count(std::begin(kMayBeUnread), std::end(kMayBeUnread), op->code) > 0 &&
        !read.contains(op->outputs[0]))
      continue;
    read.insert(op->inputs.begin(), op->inputs.end());
    kept.push_back(std::move(*op));
  }
  std::reverse(kept.begin(), kept.end());
  subgraph_.operators = std::move(kept);
}

// A counter starts at a constant and grows by one, neither of which is negative.
void SubgraphWriter::NoteCounters(const Node& loop) {
  const Block& body = shared_.graph.blocks[loop.blocks[1]];
  const auto is_count = [this](TensorId id) {
    return tensor(id).is_constant() && IsIndex(tensor(id).type) && tensor(id).shape.size() == 1 &&
           IntsOf(tensor(id))[0] >= 0;
  };
  for (const Node& node : body.nodes) {
    if (node.op != OpCode::kAdd || !is_count(node.inputs[1])) continue;
    for (std::size_t i = 0; i < body.inputs.size(); ++i) {
      if (body.inputs[i] == node.inputs[0] && body.outputs[i] == node.outputs[0] &&
          is_count(loop.inputs[i])) {
        shared_.counters.insert(body.inputs[i]);
      }
    }
  }
}

TensorId SubgraphWriter::Add(Tensor tensor) {
  shared_.model.tensors.push_back(std::move(tensor));
  return static_cast<TensorId>(shared_.model.tensors.size()) - 1;
}

TensorId SubgraphWriter::AddLike(TensorId id, const Shape& shape, int dynamic_axes) {
  return Add({.name = tensor(id).name,
              .type = tensor(id).type,
              .dynamic_axes = static_cast<std::uint8_t>(dynamic_axes),
              .shape = shape,
              .quantization = tensor(id).quantization});
}

TensorId SubgraphWriter::Ints(const std::vector<int>& values) {
  return Add(MakeConstant({static_cast<int>(values.size())}, values));
}

TensorId SubgraphWriter::Int(int value) { return Add(MakeConstant<int>({}, {value})); }

TensorId SubgraphWriter::Compute(Code code, std::vector<TensorId> inputs, TensorId like,
                                 Options options) {
  const TensorId output = AddLike(like, tensor(like).shape, tensor(like).dynamic_axes);
  Emit({code, std::move(inputs), {output}, options});
  return output;
}

FileOperator* SubgraphWriter::ProducerOf(TensorId id) {
  for (auto op = subgraph_.operators.rbegin(); op != subgraph_.operators.rend(); ++op) {
    if (Contains(op->outputs, id)) return &*op;
  }
  return nullptr;
}

void SubgraphWriter::Emit(FileOperator op) {
  op.trainable = trainable_;
  op.frozen = frozen_;
  subgraph_.operators.push_back(std::move(op));
}

}  // namespace rondo::circle
