#include "rondo/runner.h"

#include <algorithm>
#include <cstring>

#include "engine/arena.h"
#include "engine/compiler.h"
#include "engine/executor.h"
#include "engine/specialize.h"
#include "ops/registry.h"
#include "passes/canonical/narrow_weights.h"
#include "passes/running/denormals.h"
#include "passes/running/hoist.h"
#include "passes/running/work_limits.h"
#include "sdk/guarded.h"
#include "sdk/host_core.h"
#include "sdk/model_access.h"
#include "sdk/runner_access.h"

namespace rondo {
namespace {

Result<Graph> SpecializeAsLoaded(const Model& model, const RunnerOptions& options,
                                 const std::vector<Parameter>& trained) {
  const Graph& graph = ModelAccess::GraphOf(model);
  RONDO_TRY(CheckInputShapes(graph, options.input_shapes));
  const std::optional<Graph> narrow = WithNarrowWeights(graph);
  return Specialize(narrow ? *narrow : graph, Float32Ops(), {options.input_shapes, trained});
}

Result<Program> CompileCalls(const Model& model, Result<Graph>& graph,
                             const RunnerOptions& options) {
  if (options.batch_size < 1)
    return InvalidArgument("the batch size is %d, expected 1 or more", options.batch_size);
  RONDO_TRY(graph.status());
  RONDO_TRY(CheckInstructionSet());
  return RunnerAccess::Compile(model, *graph,
                               {.max_calls = graph->variables.empty() ? options.batch_size : 1,
                                .target = HostCoreAt(options.precision)});
}

// The arena holds the shared part, the local part, then the states.
std::size_t ArenaSize(const Program& program, const Graph& graph) {
  std::size_t bytes = SaturatingAdd(program.shared_bytes(), program.local_bytes);
  for (const Variable& variable : graph.variables) {
    bytes = SaturatingAdd(bytes, RoundUp(variable.initial.byte_size(), kArenaAlignment));
  }
  return bytes;
}

void CopyBytes(void* to, const void* from, std::size_t bytes) {
  if (bytes > 0) std::memcpy(to, from, bytes);
}

}  // namespace

struct Runner::Impl {
  // What Run checks of a buffer, in one place.
  struct Expected {
    DType type;
    std::size_t size;
    std::uintptr_t alignment_mask;

    template <class Void>
    bool IsOneCall(const BasicBuffer<Void>& buffer) const {
      return buffer.type == type && buffer.size == size && buffer.data != nullptr &&
             (reinterpret_cast<std::uintptr_t>(buffer.data) & alignment_mask) == 0;
    }
  };
  struct State {
    Bytes initial;
    std::byte* current;
    const std::byte* result;  // Where a call leaves the next value.
  };

  Result<std::size_t> CountCalls(std::span<const ConstBuffer> in,
                                 std::span<const Buffer> out) const;
  Status RunCalls(std::span<const ConstBuffer> in, std::span<const Buffer> out, std::size_t first,
                  int calls);
  Status RunAll(std::span<const ConstBuffer> in, std::span<const Buffer> out);
  Status CheckState(int index, const ConstBuffer& values) const;

  Program program;
  Arena arena;
  std::size_t arena_bytes = 0;
  Executor executor;
  std::size_t input_count = 0;
  std::size_t output_count = 0;
  std::vector<Expected> expected;  // For the inputs, then the outputs.
  std::vector<State> states;
  std::vector<TensorInfo> input_infos;
  std::vector<TensorInfo> output_infos;
  std::vector<TensorInfo> state_infos;
};

Result<std::size_t> Runner::Impl::CountCalls(std::span<const ConstBuffer> in,
                                             std::span<const Buffer> out) const {
  if (in.size() != input_infos.size() || out.size() != output_infos.size()) {
    return InvalidArgument("got %d inputs and %d outputs, but the model has %d and %d",
                           static_cast<int>(in.size()), static_cast<int>(out.size()),
                           static_cast<int>(input_infos.size()),
                           static_cast<int>(output_infos.size()));
  }
  std::size_t calls = 1;
  for (std::size_t i = 0; i < in.size(); ++i) {
    if (expected[i].size == 0) continue;
    calls = std::max<std::size_t>(in[i].size / expected[i].size, 1);
    break;
  }
  for (std::size_t i = 0; i < in.size(); ++i)
    RONDO_TRY(CheckBuffer(in[i], "input", input_infos[i], calls));
  for (std::size_t i = 0; i < out.size(); ++i) {
    RONDO_TRY(
        CheckBuffer({out[i].type, out[i].data, out[i].size}, "output", output_infos[i], calls));
  }
  return calls;
}

[[gnu::always_inline]] inline Status Runner::Impl::RunCalls(std::span<const ConstBuffer> in,
                                                            std::span<const Buffer> out,
                                                            std::size_t first, int calls) {
  for (int i = 0; i < std::ssize(in); ++i)
    executor.BindInput(i,
                       static_cast<const std::byte*>(in[i].data) + first * program.inputs[i].bytes);
  RONDO_TRY(executor.Run(Phase::kForward, calls));
  for (const State& state : states) CopyBytes(state.current, state.result, state.initial.size());
  for (std::size_t i = 0; i < out.size(); ++i) {
    const ProgramPort& port = program.outputs[i];
    for (int call = 0; call < calls; ++call) {
      CopyBytes(static_cast<std::byte*>(out[i].data) + (first + call) * port.bytes,
                executor.At(port.value, call), port.bytes);
    }
  }
  return {};
}

[[gnu::noinline]] Status Runner::Impl::RunAll(std::span<const ConstBuffer> in,
                                              std::span<const Buffer> out) {
  RONDO_ASSIGN(const std::size_t calls, CountCalls(in, out));
  const std::size_t batch = program.max_calls;
  for (std::size_t first = 0; first < calls; first += batch)
    RONDO_TRY(RunCalls(in, out, first, static_cast<int>(std::min(batch, calls - first))));
  return {};
}

Status Runner::Impl::CheckState(int index, const ConstBuffer& values) const {
  if (index < 0 || index >= std::ssize(states)) {
    return InvalidArgument("there is no state %d: the runner has %d", index,
                           static_cast<int>(states.size()));
  }
  return CheckBuffer(values, "state", state_infos[index], 1);
}

Result<Graph> RunnerAccess::SpecializeCall(const Model& model, const RunnerOptions& options,
                                           const std::vector<Parameter>& trained) {
  if (!options.state.empty()) return InvalidArgument("`state` is for a stream");
  Result<Graph> graph = SpecializeAsLoaded(model, options, trained);
  const ModelSource* source = ModelAccess::SourceOf(model);
  if (!RONDO_CONVERSION || graph.ok() || source == nullptr) return graph;
  const Result<Model> reloaded = source->LoadAt(options.input_shapes);
  return reloaded.ok() ? SpecializeAsLoaded(*reloaded, options, trained) : std::move(graph);
}

Result<Program> RunnerAccess::Compile(const Model& model, Graph& graph, CompileOptions options) {
  if (const InferencePass optimize = ModelAccess::PassOf(model)) RONDO_TRY(optimize(graph));
  // Whole sequences are faster where there are caches, and take memory everywhere.
  HoistFromScans(graph, /*whole_sequences=*/options.target.has_caches);
  options.flushable = FindFlushable(graph);
  options.counted_work = CountedWork(graph, Float32Ops());
  return CompileForward(graph, Float32Ops(), options);
}

Result<Runner> RunnerAccess::Prepare(const Model& model, Result<Graph> graph,
                                     const RunnerOptions& options) {
  auto impl = std::make_unique<Runner::Impl>();
  RONDO_ASSIGN(impl->program, CompileCalls(model, graph, options));
  Program& program = impl->program;
  impl->arena_bytes = ArenaSize(program, *graph);
  RONDO_ASSIGN(impl->arena, Arena::BorrowOrAllocate(options.arena, impl->arena_bytes));
  std::byte* const local = impl->arena.data() + program.shared_bytes();
  impl->executor = Executor(program, {impl->arena.data(), local});
  RONDO_TRY(impl->executor.Run(Phase::kSetup));
  program.ReleaseFoldedConstants();

  const auto describe = [&](std::span<const TensorInfo> infos,
                            const std::vector<ProgramPort>& ports) {
    std::vector<TensorInfo> result(infos.begin(), infos.end());
    for (std::size_t i = 0; i < result.size(); ++i) {
      result[i].shape = ports[i].shape;
      result[i].dynamic_axes = 0;
      impl->expected.push_back({ports[i].type, ports[i].shape.size(), SizeOf(ports[i].type) - 1});
    }
    return result;
  };
  impl->input_infos = describe(model.inputs(), program.inputs);
  impl->output_infos = describe(model.outputs(), program.outputs);
  impl->input_count = impl->input_infos.size();
  impl->output_count = impl->output_infos.size();
  std::byte* free = local + program.local_bytes;
  for (const Variable& variable : graph->variables) {
    const ProgramPort& result = program.outputs[impl->output_infos.size() + impl->states.size()];
    if (result.type != variable.initial.type || result.bytes != variable.initial.byte_size()) {
      return Unsupported("variable '%s' is %s, but a call leaves it as %s%s", variable.name.c_str(),
                         Describe(variable.initial).c_str(), NameOf(result.type),
                         result.shape.ToString().c_str());
    }
    impl->executor.BindInput(static_cast<int>(impl->input_count + impl->states.size()), free);
    impl->states.push_back({variable.initial.data, free, impl->executor.At(result.value)});
    impl->state_infos.push_back(InfoOf(variable.name, variable.initial));
    free += RoundUp(result.bytes, kArenaAlignment);
  }
  Runner runner(std::move(impl));
  runner.ResetState();
  return runner;
}

Result<std::size_t> RunnerAccess::ArenaBytes(const Model& model, Result<Graph> graph,
                                             const RunnerOptions& options) {
  RONDO_ASSIGN(const Program program, CompileCalls(model, graph, options));
  return ArenaSize(program, *graph);
}

Result<Runner> Runner::Prepare(const Model& model, const RunnerOptions& options) {
  return Guarded(model, [&] {
    return RunnerAccess::Prepare(model, RunnerAccess::SpecializeCall(model, options), options);
  });
}

Result<std::size_t> Runner::ArenaBytes(const Model& model, const RunnerOptions& options) {
  return Guarded(model, [&] {
    return RunnerAccess::ArenaBytes(model, RunnerAccess::SpecializeCall(model, options), options);
  });
}

Runner::Runner(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Runner::Runner(Runner&& other) noexcept = default;
Runner& Runner::operator=(Runner&& other) noexcept = default;
Runner::~Runner() = default;

std::span<const TensorInfo> Runner::inputs() const { return impl_->input_infos; }
std::span<const TensorInfo> Runner::outputs() const { return impl_->output_infos; }
std::span<const TensorInfo> Runner::states() const { return impl_->state_infos; }
std::size_t Runner::arena_bytes() const { return impl_->arena_bytes; }

Status Runner::Run(std::span<const ConstBuffer> inputs, std::span<const Buffer> outputs) {
  Impl& impl = *impl_;
#ifndef __OPTIMIZE_SIZE__
  // A streamed step can take a tenth of a microsecond, so one sound call skips the general check.
  bool one_call = inputs.size() == impl.input_count && outputs.size() == impl.output_count;
  const Impl::Expected* expected = impl.expected.data();
  for (const ConstBuffer& input : inputs) one_call = one_call && expected++->IsOneCall(input);
  for (const Buffer& output : outputs) one_call = one_call && expected++->IsOneCall(output);
  if (one_call) [[likely]]
    return impl.RunCalls(inputs, outputs, 0, 1);
#endif
  return impl.RunAll(inputs, outputs);
}

void Runner::ResetState() {
  for (const Impl::State& state : impl_->states)
    CopyBytes(state.current, state.initial.data(), state.initial.size());
}

Status Runner::ReadState(int index, const Buffer& values) const {
  RONDO_TRY(impl_->CheckState(index, {values.type, values.data, values.size}));
  CopyBytes(values.data, impl_->states[index].current, impl_->states[index].initial.size());
  return {};
}

Status Runner::WriteState(int index, const ConstBuffer& values) {
  RONDO_TRY(impl_->CheckState(index, values));
  CopyBytes(impl_->states[index].current, values.data, impl_->states[index].initial.size());
  return {};
}

}  // namespace rondo
