#include "engine/specialize.h"

#include <algorithm>

#include "base/built_ops.h"
#include "base/limits.h"
#include "engine/fold.h"
#include "engine/work.h"

#ifndef RONDO_QUANTIZED
#define RONDO_QUANTIZED 1  // Only ops on codes are ever spelled out.
#endif

namespace rondo {
namespace {

// Loading specialises a graph many times, so folding gets a share of kMaxWork, and more for each
// byte of the model's constants. After that only shape arithmetic folds, and the rest is left to
// the plan.
constexpr Work kFoldingWork = kMaxWork / 8;
constexpr Work kFoldingWorkPerByte = 1024;
constexpr Work kSlightWork = 1 << 15;

bool ShouldFold(std::span<const Tensor> tensors, const Node& node, OpKind kind,
                std::size_t allowance) {
  if (kind == OpKind::kShapeOnly) return true;
  for (const TensorId id : node.inputs) {
    if (id == kNone) continue;
    if (!tensors[id].is_constant()) return false;
    allowance = SaturatingAdd(allowance, SaturatingMultiply(tensors[id].byte_size(), 8));
  }
  std::size_t bytes = 0;
  for (const TensorId id : node.outputs) {
    if (id != kNone) bytes = SaturatingAdd(bytes, tensors[id].byte_size());
  }
  return bytes <= allowance;
}

bool IsTrue(const Tensor& condition) { return condition.values<std::uint8_t>()[0] != 0; }

}  // namespace

Specializer::Specializer(const Graph& source, OpSet ops, SpecializeOptions options)
    : source_(source), ops_(ops), options_(std::move(options)) {}

Status Specializer::Start() {
  const int count = source_.input_count();
  const std::vector<Shape>& shapes = options_.input_shapes;
  if (!shapes.empty() && std::ssize(shapes) != count &&
      shapes.size() != source_.main().inputs.size()) {
    return InvalidArgument("got shapes for %d inputs, but the model has %d",
                           static_cast<int>(shapes.size()), count);
  }
  for (int i = 0; i < std::ssize(source_.main().inputs); ++i) {
    const TensorId id = source_.main().inputs[i];
    if (i >= count && !options_.carry_variables) {
      Bind(id, result_.AddTensor(source_.variables[i - count].initial));
      continue;
    }
    Tensor input = source_.tensors[id];
    if (i < std::ssize(shapes)) input.shape = shapes[i];
    RONDO_TRY(WithContext(CheckShape(input.shape), "input '%s'", input.name.c_str()));
    input.dynamic_axes = 0;
    result_.main().inputs.push_back(result_.AddTensor(std::move(input)));
    Bind(id, result_.main().inputs.back());
  }
  // A copy and a move take less flash than a copying assignment.
  if (options_.carry_variables) result_.variables = std::vector(source_.variables);
  for (const Parameter& parameter : options_.trainable) {
    const TensorId target = result_.AddTensor(source_.tensors[parameter.tensor]);
    result_.tensors[target].storage = Storage::kTrainable;
    result_.parameters.push_back({parameter.name, target, parameter.layer});
    Bind(parameter.tensor, target);
  }
  return {};
}

Status Specializer::Visit(const Node& node) { return VisitIn(0, node); }

const Tensor* Specializer::Find(TensorId id) const {
  if (id < 0 || id >= std::ssize(source_.tensors)) return nullptr;
  if (id < std::ssize(targets_) && targets_[id] != kNone) return &result_.tensors[targets_[id]];
  return source_.tensors[id].is_constant() ? &source_.tensors[id] : nullptr;
}

Result<Graph> Specializer::Finish() && {
  RONDO_ASSIGN(result_.main().outputs, Resolve(source_.main().outputs));
  if (!options_.carry_variables) result_.main().outputs.resize(source_.output_count());
  RemoveDeadNodes(result_);
  return std::move(result_);
}

Result<Specializer::Ids> Specializer::Resolve(const Ids& ids) {
  targets_.resize(source_.tensors.size(), kNone);
  Ids resolved = ids;
  for (TensorId& id : resolved) {
    if (id == kNone) continue;
    if (targets_[id] == kNone) {
      const Tensor& tensor = source_.tensors[id];
      if (!tensor.is_constant())
        return InvalidFile("tensor '%s' is read before it is written", tensor.name.c_str());
      targets_[id] = result_.AddTensor(tensor);
      if (kCountsWork) folding_work_ -= kFoldingWorkPerByte * static_cast<Work>(tensor.data.size());
    }
    id = targets_[id];
  }
  return resolved;
}

void Specializer::Bind(TensorId id, TensorId target) {
  targets_.resize(source_.tensors.size(), kNone);
  if (id != kNone) targets_[id] = target;
}

TensorId Specializer::AddComputedLike(TensorId target) {
  Tensor tensor = result_.tensors[target];
  tensor.storage = Storage::kComputed;
  tensor.data = {};
  return result_.AddTensor(std::move(tensor));
}

int Specializer::AddBlock() {
  result_.blocks.emplace_back();
  return static_cast<int>(result_.blocks.size()) - 1;
}

Status Specializer::VisitIn(int block, const Node& node) {
  const auto visit = [&]() -> Status {
    if (++visits_ > options_.max_nodes) {
      return OutOfMemory(
          "the graph, with its loops unrolled, is above the limit of %d nodes (RONDO_MAX_NODES)",
          kMaxNodes);
    }
    RONDO_ASSIGN(Ids inputs, Resolve(node.inputs));
    const OpKind kind = ops_[node.op].kind;
    if (kHasScans && kind == OpKind::kScan) return VisitScan(block, node, inputs);
    const bool loop = kHasLoops && kind == OpKind::kLoop;
    if (!loop && !(kHasBranches && kind == OpKind::kBranch))
      return VisitOp(block, node, std::move(inputs));
    if (node.blocks.size() != 2 || std::count(inputs.begin(), inputs.end(), kNone) > 0) {
      return InvalidFile("lacks an input or a subgraph");
    }
    return loop ? VisitLoop(block, node, std::move(inputs)) : VisitBranch(block, node, inputs);
  };
  const Status status = visit();
  if (status.ok()) return {};
  return WithContext(status, "%s", DescribeNode(source_.tensors, node, ops_).c_str());
}

Status Specializer::VisitOp(int block, const Node& node, Ids inputs) {
  const OpEntry& entry = ops_[node.op];
  if (entry.def == nullptr) {
    return Unsupported(entry.kind == OpKind::kTransient
                           ? "this use of a tensor list has no fixed shape"
                           : "this build leaves the op out (RONDO_OPS)");
  }
  Node copy{node.op, std::move(inputs), node.outputs, node.attributes};
  for (TensorId& id : copy.outputs) {
    if (id == kNone) continue;
    id = result_.AddTensor(
        {.name = source_.tensors[id].name, .quantization = source_.tensors[id].quantization});
  }
  InferContext context(result_.tensors, copy);
  RONDO_TRY(entry.def->infer(context));
  if (!context.complete())
    return InvalidFile("has %d outputs, which is too many", context.output_count());

  const bool moves = OnlyMoves(entry.kind);
  for (int i = 0; i < context.output_count(); ++i) {
    if (!context.has_output(i)) continue;
    Bind(node.outputs[i], copy.outputs[i]);
    // Moving codes about keeps their meaning, so a pass need not restate it.
    auto& quantization = result_.tensors[copy.outputs[i]].quantization;
    if (moves && quantization == nullptr) {
      const auto& original = context.input(0).quantization;
      if (original != nullptr && original->scales.size() == 1) quantization = original;
    }
  }

  // Nothing reads such a node, and an op's Prepare counts on an output.
  if (std::count(copy.outputs.begin(), copy.outputs.end(), kNone) == context.output_count())
    return {};
  if (!RONDO_QUANTIZED || context.spelling() == nullptr) return FoldOrKeep(block, std::move(copy));
  for (Node& part : context.spelling()(result_, copy)) {
    const OpEntry& op = ops_[part.op];
    if (op.def == nullptr)
      return Unsupported("needs %s, which this build leaves out (RONDO_OPS)", op.name);
    InferContext part_context(result_.tensors, part);
    RONDO_TRY(op.def->infer(part_context));
    RONDO_TRY(FoldOrKeep(block, std::move(part)));
  }
  return {};
}

Status Specializer::FoldOrKeep(int block, Node node) {
  const OpEntry& entry = ops_[node.op];
  if (!ShouldFold(result_.tensors, node, entry.kind, options_.fold_allowance) ||
      !AffordFolding(node)) {
    result_.blocks[block].nodes.push_back(std::move(node));
    return {};
  }
  RONDO_ASSIGN(const std::size_t bytes, Fold(result_.tensors, node, *entry.def));
  folded_bytes_ += bytes;
  if (folded_bytes_ > kMaxFoldedBytes) {
    return OutOfMemory("the folded constants are above the limit of %d MiB (RONDO_MAX_FOLDED_MIB)",
                       RONDO_MAX_FOLDED_MIB);
  }
  return {};
}

bool Specializer::AffordFolding(const Node& node) {
  if (!kCountsWork) return true;
  const Work work = WorkOf(result_.tensors, node, ops_);
  if (work <= kSlightWork) return true;
  if (folding_work_ + work > kFoldingWork) return false;
  folding_work_ += work;
  return true;
}

Status Specializer::VisitLoop(int block, const Node& node, Ids values) {
  if (node.outputs.size() != values.size() ||
      source_.blocks[node.blocks[1]].outputs.size() != values.size()) {
    return InvalidFile("takes %d values, but it or its body returns another number",
                       static_cast<int>(values.size()));
  }
  if (options_.unroll_loops) {
    RONDO_ASSIGN(const bool finished, Unroll(block, node, values));
    return finished ? Status() : EmitLoop(block, node, values);
  }
  Status status = EmitLoop(block, node, values);
  if (status.code() != StatusCode::kUnsupported) return status;

  // A body whose shapes follow its counter has no single plan, but each of its trips has.
  const Result<bool> finished = Unroll(block, node, values);
  if (!finished.ok() || !*finished) return status;
  // What folded in the last trip does not hold for the loop as a whole.
  const auto forget = [&](const Ids& ids) {
    for (const TensorId id : ids) {
      if (id != kNone && targets_[id] != kNone) Bind(id, AddComputedLike(targets_[id]));
    }
  };
  for (const int index : node.blocks) {
    forget(source_.blocks[index].inputs);
    for (const Node& inner : source_.blocks[index].nodes) forget(inner.outputs);
  }
  return {};
}

// Takes trips for as long as the condition folds. Returns whether that finished the loop.
Result<bool> Specializer::Unroll(int block, const Node& node, Ids& values) {
  while (true) {
    RONDO_ASSIGN(const Ids condition, Inline(block, node.blocks[0], values));
    RONDO_TRY(ExpectCondition(condition));
    if (!result_.tensors[condition[0]].is_constant()) return false;
    if (!IsTrue(result_.tensors[condition[0]])) break;
    if (++visits_ > options_.max_nodes)
      return OutOfMemory("the loop does not end within %d nodes (RONDO_MAX_NODES)", kMaxNodes);
    RONDO_ASSIGN(values, Inline(block, node.blocks[1], values));
  }
  for (std::size_t i = 0; i < values.size(); ++i) Bind(node.outputs[i], values[i]);
  return true;
}

Status Specializer::EmitLoop(int block, const Node& node, const Ids& values) {
  const Block& body = source_.blocks[node.blocks[1]];
  const auto changes = [&](std::size_t i) {
    return i >= body.inputs.size() || body.outputs[i] != body.inputs[i];
  };
  Node loop{node.op};
  Ids results;
  for (const int source_block : node.blocks) {
    const int index = AddBlock();
    loop.blocks.push_back(index);
    Ids arguments = values;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!changes(i)) continue;
      arguments[i] = AddComputedLike(values[i]);
      result_.blocks[index].inputs.push_back(arguments[i]);
    }
    RONDO_ASSIGN(results, Inline(index, source_block, arguments));
    if (loop.blocks.size() == 1) {
      RONDO_TRY(ExpectCondition(results));
      result_.blocks[index].outputs = results;
    }
  }
  Ids unchanged;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!changes(i)) {
      unchanged.push_back(values[i]);
      Bind(node.outputs[i], values[i]);
      continue;
    }
    RONDO_TRY(ExpectAlike(values[i], results[i], "one trip and the next"));
    result_.blocks[loop.blocks[1]].outputs.push_back(results[i]);
    loop.inputs.push_back(values[i]);
    loop.outputs.push_back(AddComputedLike(values[i]));
    if (node.outputs[i] != kNone)
      result_.tensors[loop.outputs.back()].name = source_.tensors[node.outputs[i]].name;
    Bind(node.outputs[i], loop.outputs.back());
  }
  loop.inputs.insert(loop.inputs.end(), unchanged.begin(), unchanged.end());
  result_.blocks[block].nodes.push_back(std::move(loop));
  return {};
}

Status Specializer::VisitBranch(int block, const Node& node, const Ids& inputs) {
  if (inputs.empty()) return InvalidFile("has no condition");
  RONDO_TRY(ExpectCondition({inputs[0]}));
  for (const int arm : node.blocks) {
    if (source_.blocks[arm].failure.empty() &&
        source_.blocks[arm].outputs.size() != node.outputs.size()) {
      return InvalidFile("has %d outputs, but an arm returns another number",
                         static_cast<int>(node.outputs.size()));
    }
  }
  // The arms of a graph that is specialised already read them from outside.
  const bool passes = !source_.blocks[node.blocks[0]].inputs.empty();
  const Ids arguments(passes ? inputs.begin() + 1 : inputs.end(), inputs.end());
  Ids results;
  if (result_.tensors[inputs[0]].is_constant()) {
    const int taken = IsTrue(result_.tensors[inputs[0]]) ? 0 : 1;
    RONDO_ASSIGN(results, Inline(block, node.blocks[taken], arguments));
    if (options_.visit_untaken_arms) (void)EmitArm(AddBlock(), node.blocks[1 - taken], arguments);
  } else {
    Node branch{node.op, inputs};
    Status failures[2];
    for (int i = 0; i < 2; ++i) {
      branch.blocks.push_back(AddBlock());
      failures[i] = EmitArm(branch.blocks[i], node.blocks[i], arguments);
      if (!failures[i].ok() && result_.blocks[branch.blocks[i]].failure.empty()) return failures[i];
    }
    if (!failures[0].ok() && !failures[1].ok()) return failures[0];
    const Ids first = result_.blocks[branch.blocks[failures[0].ok() ? 0 : 1]].outputs;
    results = result_.blocks[branch.blocks[failures[1].ok() ? 1 : 0]].outputs;
    for (std::size_t i = 0; i < results.size(); ++i) {
      RONDO_TRY(ExpectAlike(first[i], results[i], "the two arms"));
      results[i] = AddComputedLike(results[i]);
    }
    branch.outputs = results;
    result_.blocks[block].nodes.push_back(std::move(branch));
  }
  for (std::size_t i = 0; i < results.size(); ++i) Bind(node.outputs[i], results[i]);
  return {};
}

Status Specializer::VisitScan(int block, const Node& node, const Ids& inputs) {
  const auto [carried, scanned, reverse] = node.attributes.as<ScanAttributes>();
  if (node.blocks.size() != 1 || std::count(inputs.begin(), inputs.end(), kNone) > 0)
    return InvalidFile("lacks an input or its body");
  const Block& body = source_.blocks[node.blocks[0]];
  if (carried < 0 || scanned < 1 || body.inputs.size() > inputs.size() ||
      std::ssize(body.inputs) - scanned < carried || std::ssize(body.outputs) < carried ||
      body.outputs.size() != node.outputs.size())
    return InvalidFile("its body takes or returns another number of values");

  Node scan{node.op, inputs, {}, node.attributes, {AddBlock()}};
  Ids arguments(inputs.begin(), inputs.begin() + std::ssize(body.inputs));
  const Shape first = result_.tensors[inputs[carried]].shape;
  for (int i = 0; i < carried + scanned; ++i) {
    arguments[i] = AddComputedLike(inputs[i]);
    result_.blocks[scan.blocks[0]].inputs.push_back(arguments[i]);
    if (i < carried) continue;
    Shape& shape = result_.tensors[arguments[i]].shape;
    if (shape.rank() == 0 || shape[0] != first[0]) {
      return InvalidFile("scans tensors of shapes %s and %s, which have no rows in common",
                         first.ToString().c_str(), shape.ToString().c_str());
    }
    shape = WithoutAxis(shape, 0);
  }
  RONDO_ASSIGN(const Ids results, Inline(scan.blocks[0], node.blocks[0], arguments));
  for (int i = 0; i < std::ssize(results); ++i) {
    if (i < carried) RONDO_TRY(ExpectAlike(inputs[i], results[i], "one step and the next"));
    scan.outputs.push_back(AddComputedLike(i < carried ? inputs[i] : results[i]));
    Tensor& output = result_.tensors[scan.outputs[i]];
    if (node.outputs[i] != kNone) output.name = source_.tensors[node.outputs[i]].name;
    Bind(node.outputs[i], scan.outputs[i]);
    if (i < carried) continue;
    if (output.shape.rank() == Shape::kMaxRank) return Unsupported("a stack has too high a rank");
    output.shape = WithAxis(output.shape, 0, first[0]);
    RONDO_TRY(CheckShape(output.shape));
  }
  result_.blocks[scan.blocks[0]].outputs = results;
  result_.blocks[block].nodes.push_back(std::move(scan));
  return {};
}

// Each arm may be meant for other sizes of the dynamic axes, as when one is for each sample rate.
// One that does not fit these sizes gets a `failure`, which is an error only if a call takes it.
Status Specializer::EmitArm(int arm, int source_block, const Ids& arguments) {
  const TensorId first_new = static_cast<TensorId>(result_.tensors.size());
  Result<Ids> results = Inline(arm, source_block, arguments);
  if (results.ok()) {
    result_.blocks[arm].outputs = *std::move(results);
    return {};
  }
  const auto is_dynamic = [&](TensorId id) { return source_.tensors[id].dynamic_axes != 0; };
  if (results.status().code() == StatusCode::kInvalidFile &&
      (!source_.blocks[source_block].failure.empty() ||
       std::any_of(source_.main().inputs.begin(), source_.main().inputs.end(), is_dynamic))) {
    result_.blocks[arm] = {.failure = results.status().message()};
    std::replace_if(
        targets_.begin(), targets_.end(), [&](TensorId id) { return id >= first_new; }, kNone);
  }
  return results.status();
}

Result<Specializer::Ids> Specializer::Inline(int block, int source_block, const Ids& arguments) {
  const Block& inner = source_.blocks[source_block];
  if (kHasBranches && !inner.failure.empty())
    return Status(StatusCode::kInvalidFile, inner.failure);
  if (inner.inputs.size() != arguments.size()) {
    return InvalidFile("passes %d values to a subgraph that takes %d",
                       static_cast<int>(arguments.size()), static_cast<int>(inner.inputs.size()));
  }
  if (depth_ >= kMaxNesting)
    return OutOfMemory("nesting is above the limit of %d (RONDO_MAX_NESTING)", kMaxNesting);
  for (std::size_t i = 0; i < arguments.size(); ++i) Bind(inner.inputs[i], arguments[i]);
  ++depth_;
  Status status;
  for (auto node = inner.nodes.begin(); node != inner.nodes.end() && status.ok(); ++node)
    status = VisitIn(block, *node);
  --depth_;
  RONDO_TRY(std::move(status));
  return Resolve(inner.outputs);
}

Status Specializer::ExpectCondition(const Ids& ids) const {
  if (ids.size() == 1 && result_.tensors[ids[0]].type == DType::kBool &&
      result_.tensors[ids[0]].shape.size() == 1)
    return {};
  return InvalidFile("its condition is not a single bool");
}

Status Specializer::ExpectAlike(TensorId a, TensorId b, const char* what) const {
  const Tensor& first = result_.tensors[a];
  const Tensor& second = result_.tensors[b];
  const bool scalars = first.shape.size() == 1 && second.shape.size() == 1;
  if (first.type == second.type && (scalars || first.shape == second.shape)) return {};
  return Unsupported("'%s' differs between %s: %s and %s", second.name.c_str(), what,
                     Describe(first).c_str(), Describe(second).c_str());
}

Result<Graph> Specialize(const Graph& graph, OpSet ops, SpecializeOptions options) {
  Specializer specializer(graph, ops, std::move(options));
  RONDO_TRY(specializer.Start());
  for (const Node& node : graph.main().nodes) RONDO_TRY(specializer.Visit(node));
  for (TensorId id = 0; graph.file.assumes_ranks && id < std::ssize(graph.tensors); ++id) {
    const Tensor* found = specializer.Find(id);
    if (found != nullptr && found->shape.rank() != graph.tensors[id].shape.rank())
      return Unsupported("'%s' has another rank at these sizes; load at them", found->name.c_str());
  }
  return std::move(specializer).Finish();
}

}  // namespace rondo
