#include "engine/compiler.h"

#include <algorithm>
#include <numeric>

#include "base/float_mode.h"
#include "base/limits.h"
#include "engine/analysis.h"

namespace rondo {
namespace {

// Whether the data chooses the steps that run, which all calls would have to agree on.
bool Diverges(const Graph& graph, const Block& block, OpSet ops) {
  return std::any_of(block.nodes.begin(), block.nodes.end(), [&](const Node& node) {
    return !node.blocks.empty() && (!kHasScans || ops[node.op].kind != OpKind::kScan ||
                                    Diverges(graph, graph.blocks[node.blocks[0]], ops));
  });
}

// The earliest phase that can read the place.
Phase AvailableFrom(const Place& place) {
  if (place.base == kLocalBase || place.call_stride > 0) return Phase::kForward;
  return place.base == kWeightsBase || place.base == kPackedBase ? Phase::kUpdate : Phase::kSetup;
}

}  // namespace

Compiler::Compiler(const Graph& graph, OpSet ops, const CompileOptions& options,
                   std::vector<bool> needs_gradient)
    : graph_(graph),
      ops_(ops),
      setting_{Diverges(graph, graph.main(), ops) ? 1 : options.max_calls,
               options.policy,
               std::vector<bool>(graph.tensors.size()),
               std::move(needs_gradient),
               std::vector<bool>(graph.tensors.size()),
               options.target},
      flushable_(options.flushable),
      counted_work_(options.counted_work),
      in_flash_(RONDO_EMITS && options.in_flash),
      schedule_(setting_.max_calls, static_cast<int>(graph.main().inputs.size())),
      places_(graph.tensors.size()),
      owners_(graph.tensors.size()),
      readers_(CountReaders(graph)) {
  std::iota(owners_.begin(), owners_.end(), 0);
  std::uint32_t base = kFirstInputBase;
  for (const TensorId id : graph.main().inputs) {
    const std::size_t bytes = graph.tensors[id].byte_size();
    // The caller may pass null for an empty input, which kernels would take for an absent one.
    PlacePerCall(
        id, bytes > 0 ? Place{.base = base, .call_stride = bytes} : schedule_.AddLocal(0, true));
    ++base;
  }
  for (const Parameter& parameter : graph.parameters) {
    const Tensor& tensor = graph.tensors[parameter.tensor];
    places_[parameter.tensor] = {.base = kWeightsBase,
                                 .offset = weight_count_ * SizeOf(tensor.type)};
    weight_count_ += tensor.shape.size();
  }
}

Status Compiler::AddForward() {
  RONDO_TRY(AddBlock(0));
  for (const TensorId id : graph_.main().outputs) schedule_.KeepAlive(PlaceOf(id));
  return {};
}

void Compiler::DetachOutputs() {
  for (const TensorId id : graph_.main().outputs) {
    const std::uint32_t base = PlaceOf(id).base;
    if (base < kFirstInputBase || !per_call(id)) continue;
    const std::size_t bytes = graph_.tensors[id].byte_size();
    const Place copy = schedule_.AddLocal(bytes, true);
    schedule_.AddCopy(Phase::kForward, places_[id], copy, bytes);
    places_[id] = copy;
  }
  for (const TensorId id : graph_.main().outputs) schedule_.KeepAlive(places_[id]);
}

Place Compiler::PlaceOf(TensorId id) {
  if (id == kNone) return {};
  if (places_[id].is_absent() && graph_.tensors[id].is_constant())
    places_[id] = schedule_.AddConstant(graph_.tensors[id], in_flash_);
  return places_[id];
}

void Compiler::PlacePerCall(TensorId id, const Place& place) {
  places_[id] = place;
  setting_.per_call[id] = true;
}

Place Compiler::AddLocal(std::size_t bytes, bool per_call) {
  if (!kHasScans || !per_call) return schedule_.AddLocal(bytes, per_call);
  Place place = schedule_.AddLocal(SaturatingMultiply(bytes, current_rows_), true);
  place.call_stride = bytes;
  return place;
}

Status Compiler::AddBlock(int block) {
  for (const Node& node : graph_.blocks[block].nodes) {
    const OpKind kind = ops_[node.op].kind;
    const Status status = kHasLoops && kind == OpKind::kLoop        ? AddLoop(node)
                          : kHasBranches && kind == OpKind::kBranch ? AddBranch(node)
                          : kHasScans && kind == OpKind::kScan      ? AddScan(node)
                                                                    : AddOp(node);
    if (!status.ok())
      return WithContext(status, "%s", DescribeNode(graph_.tensors, node, ops_).c_str());
  }
  return {};
}

Status Compiler::AddOp(const Node& node) {
  const OpEntry& entry = ops_[node.op];
  if (entry.def == nullptr) return Unsupported("this build leaves the op out (RONDO_OPS)");
  PrepareContext context(graph_.tensors, node, setting_);
  Prepared prepared{&node};
  StepSpec& step = prepared.forward;
  step.params = schedule_.AddParams(entry.def->params_size);
  RONDO_TRY(entry.def->prepare(context, schedule_.params(step.params)));
  prepared.requests = context.TakeRequests();
  const PrepareContext::Requests& requests = prepared.requests;

  bool any_per_call = false;
  bool only_constants = true;
  for (int i = 0; i < context.input_count(); ++i) {
    // The other inputs of a view only describe it, which Prepare has dealt with.
    const bool read = entry.kind != OpKind::kView || i == 0;
    step.operands.push_back(read ? PlaceOf(node.inputs[i]) : Place{});
    any_per_call |= context.per_call(i);
    only_constants &= AvailableFrom(step.operands.back()) == Phase::kSetup;
  }

  for (const PrepareContext::Alias& alias : requests.aliases) {
    const TensorId id = node.outputs[alias.output];
    places_[id] = step.operands[0];
    places_[id].offset += alias.byte_offset;
    owners_[id] = owners_[node.inputs[0]];
    setting_.per_call[id] = context.per_call(0);
  }
  std::size_t output_bytes = 0;
  for (const TensorId id : node.outputs) {
    const bool computed = id != kNone && owners_[id] == id;
    if (computed) {
      const std::size_t bytes = graph_.tensors[id].byte_size();
      if (requests.offers_to_overwrite && context.CanOverwriteInput()) {
        places_[id] = step.operands[0];
        owners_[id] = owners_[node.inputs[0]];
      } else {
        places_[id] = only_constants ? schedule_.AddShared(Phase::kSetup, bytes)
                                     : AddLocal(bytes, any_per_call);
      }
      setting_.per_call[id] = any_per_call;
      if (kHasScans && current_rows_ > 1 && any_per_call) rows_[id] = current_rows_;
      // Any other op might read its output again in its backward step.
      setting_.expendable[id] =
          requests.offers_to_overwrite && !only_constants && readers_[id] == 1;
      output_bytes += bytes;
    }
    step.operands.push_back(computed ? places_[id] : Place{});
  }
  if (output_bytes == 0) return {};

  step.routine = ForwardOf(*entry.def, requests);
  step.input_count = context.input_count();
  step.output_count = context.output_count();
  step.buffer_count = static_cast<int>(requests.buffers.size());
  step.mode = !any_per_call              ? CallMode::kOnce
              : requests.takes_all_calls ? CallMode::kAll
                                         : CallMode::kEach;
  step.rows = any_per_call ? current_rows_ : 1;
  step.label = schedule_.AddLabel(DescribeNode(graph_.tensors, node, ops_));
  step.flushes = FloatMode::kCanFlush && !flushable_.empty() &&
                 flushable_[*std::max_element(node.outputs.begin(), node.outputs.end())];

  prepared.buffers.resize(requests.buffers.size());
  for (std::size_t i = 0; i < requests.buffers.size(); ++i) {
    const PrepareContext::Buffer& buffer = requests.buffers[i];
    if (buffer.kind == BufferKind::kTable)
      prepared.buffers[i] = schedule_.AddConstant({.data = buffer.table, .entry = buffer.entry});
  }
  AddPack(prepared, requests.pack != nullptr ? Routine{requests.pack} : entry.def->pack,
          prepared.buffers);
  for (std::size_t i = 0; i < requests.buffers.size(); ++i) {
    const PrepareContext::Buffer& buffer = requests.buffers[i];
    if (buffer.kind != BufferKind::kPacked && buffer.kind != BufferKind::kTable) {
      prepared.buffers[i] =
          AddLocal(buffer.bytes, any_per_call && buffer.kind == BufferKind::kSavedPerCall);
    }
    step.operands.push_back(buffer.kind == BufferKind::kBackwardScratch ? Place{}
                                                                        : prepared.buffers[i]);
  }
  schedule_.AddStep(only_constants ? Phase::kSetup : Phase::kForward, step);
  if (context.has_backward()) prepared_.push_back(std::move(prepared));
  return {};
}

// Packs as seldom as the shared inputs change: once, after each update, or in every run.
void Compiler::AddPack(const Prepared& prepared, const Routine& pack, std::vector<Place>& buffers) {
  const auto& requested = prepared.requests.buffers;
  if (std::none_of(requested.begin(), requested.end(), [](const PrepareContext::Buffer& buffer) {
        return buffer.kind == BufferKind::kPacked;
      })) {
    return;
  }
  StepSpec step = prepared.forward;
  step.routine = pack;
  step.mode = CallMode::kOnce;
  Phase phase = Phase::kSetup;
  for (int i = 0; i < std::ssize(step.operands); ++i) {
    const TensorId id = i < step.input_count ? prepared.node->inputs[i] : kNone;
    if (id == kNone || per_call(id)) step.operands[i] = {};
    phase = std::max(phase, AvailableFrom(step.operands[i]));
  }
  for (std::size_t i = 0; i < requested.size(); ++i) {
    if (requested[i].kind == BufferKind::kPacked) {
      buffers[i] = phase == Phase::kForward ? schedule_.AddLocal(requested[i].bytes, false)
                                            : schedule_.AddShared(phase, requested[i].bytes);
    }
    step.operands.push_back(buffers[i]);
  }
  schedule_.AddStep(phase, step);
}

Result<Program> Compiler::Finish(const std::vector<Place>& input_gradients,
                                 const std::vector<Place>& output_gradients) && {
  const auto ports = [&](const std::vector<TensorId>& ids, const std::vector<Place>& gradients) {
    std::vector<Schedule::Port> result;
    for (std::size_t i = 0; i < ids.size(); ++i) {
      result.push_back(
          {&graph_.tensors[ids[i]], PlaceOf(ids[i]), gradients.empty() ? Place{} : gradients[i]});
    }
    return result;
  };
  Result<Program> program = std::move(schedule_).Finish(
      ports(graph_.main().inputs, input_gradients), ports(graph_.main().outputs, output_gradients));
  if (program.ok()) {
    program->weight_count = weight_count_;
    if (kHasLoops) program->max_loop_work = WholeWork(kMaxLoopWork + counted_work_);
  }
  return program;
}

Result<Program> CompileForward(const Graph& graph, OpSet ops, const CompileOptions& options) {
  Compiler compiler(graph, ops, options);
  RONDO_TRY(compiler.AddForward());
  compiler.DetachOutputs();
  return std::move(compiler).Finish();
}

}  // namespace rondo
