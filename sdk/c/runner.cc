#include "rondo/runner.h"

#include "sdk/c/boundary.h"

struct rondo_runner {
  explicit rondo_runner(rondo::Runner&& prepared)
      : inputs(prepared.inputs().size()),
        outputs(prepared.outputs().size()),
        runner(std::move(prepared)) {}

  // Room for a call's buffers, so that running allocates nothing.
  std::vector<rondo::ConstBuffer> inputs;
  std::vector<rondo::Buffer> outputs;
  rondo::Runner runner;  // Last, so that a failure to allocate those leaves it its owner.
};

namespace rondo::c {
namespace {

Result<RunnerOptions> ReadRunnerOptions(const rondo_runner_options* options) {
  RONDO_ASSIGN(const rondo_runner_options given, ReadGrowing("rondo_runner_options", options));
  RunnerOptions result;
  if (given.batch_size != 0) result.batch_size = given.batch_size;
  if (given.state != nullptr) result.state = given.state;
  RONDO_TRY(ReadEnum("precision", given.precision, Precision::kMixed, result.precision));
  RONDO_TRY(ReadShapes(given.input_shapes, given.input_count, result.input_shapes));
  RONDO_TRY(ReadArena(given.arena, given.arena_bytes, result.arena));
  return result;
}

// Calls one of Runner's static functions.
template <class T>
Result<T> WithOptions(Result<T> (*function)(const Model&, const RunnerOptions&),
                      const rondo_model* model, const rondo_runner_options* options) {
  RONDO_REQUIRE(model);
  RONDO_ASSIGN(const RunnerOptions result,
               HeapGuard().Run([&] { return ReadRunnerOptions(options); }));
  return function(model->model, result);
}

std::span<const TensorInfo> TensorsOf(const Runner& runner, rondo_role role) {
  if (role == RONDO_ROLE_INPUT) return runner.inputs();
  if (role == RONDO_ROLE_OUTPUT) return runner.outputs();
  if (role == RONDO_ROLE_STATE) return runner.states();
  return {};
}

Status CheckState(const rondo_runner* runner, std::size_t index) {
  RONDO_REQUIRE(runner);
  const std::size_t count = runner->runner.states().size();
  if (index < count) return {};
  return InvalidArgument("there is no state %lu: the runner has %d",
                         static_cast<unsigned long>(index), static_cast<int>(count));
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

rondo_status rondo_runner_prepare(const rondo_model* model, const rondo_runner_options* options,
                                  rondo_runner** runner, rondo_error* error) {
  return Make(runner, error, [&] { return WithOptions(Runner::Prepare, model, options); });
}

rondo_status rondo_runner_plan(const rondo_model* model, const rondo_runner_options* options,
                               size_t* arena_bytes, rondo_error* error) {
  return Call(error, [&]() -> Status {
    RONDO_REQUIRE(arena_bytes);
    RONDO_ASSIGN(*arena_bytes, WithOptions(Runner::ArenaBytes, model, options));
    return {};
  });
}

rondo_status rondo_runner_prepare_stream(const rondo_model* model,
                                         const rondo_runner_options* options, rondo_runner** runner,
                                         rondo_error* error) {
  return Make(runner, error, [&] { return WithOptions(Runner::PrepareStream, model, options); });
}

rondo_status rondo_runner_plan_stream(const rondo_model* model, const rondo_runner_options* options,
                                      size_t* arena_bytes, rondo_error* error) {
  return Call(error, [&]() -> Status {
    RONDO_REQUIRE(arena_bytes);
    RONDO_ASSIGN(*arena_bytes, WithOptions(Runner::StreamArenaBytes, model, options));
    return {};
  });
}

void rondo_runner_free(rondo_runner* runner) { delete runner; }

size_t rondo_runner_count(const rondo_runner* runner, rondo_role role) {
  return runner == nullptr ? 0 : TensorsOf(runner->runner, role).size();
}

rondo_status rondo_runner_tensor(const rondo_runner* runner, rondo_role role, size_t index,
                                 rondo_tensor_info* info, rondo_error* error) {
  return Call(error, [&] {
    RONDO_REQUIRE(runner);
    return DescribeTensor(TensorsOf(runner->runner, role), index, info);
  });
}

size_t rondo_runner_arena_bytes(const rondo_runner* runner) {
  return runner == nullptr ? 0 : runner->runner.arena_bytes();
}

rondo_status rondo_runner_run(rondo_runner* runner, const rondo_const_buffer* inputs,
                              size_t input_count, const rondo_buffer* outputs, size_t output_count,
                              rondo_error* error) {
  return Call(error, [&] {
    RONDO_REQUIRE(runner);
    RONDO_TRY(ReadBuffers("input", inputs, input_count, std::span(runner->inputs)));
    RONDO_TRY(ReadBuffers("output", outputs, output_count, std::span(runner->outputs)));
    return runner->runner.Run(runner->inputs, runner->outputs);
  });
}

void rondo_runner_reset_state(rondo_runner* runner) {
  if (runner != nullptr) runner->runner.ResetState();
}

rondo_status rondo_runner_read_state(const rondo_runner* runner, size_t index,
                                     const rondo_buffer* values, rondo_error* error) {
  return Call(error, [&] {
    RONDO_REQUIRE(values);
    RONDO_TRY(CheckState(runner, index));
    Buffer buffer;
    RONDO_TRY(ReadBuffer(*values, buffer));
    return runner->runner.ReadState(static_cast<int>(index), buffer);
  });
}

rondo_status rondo_runner_write_state(rondo_runner* runner, size_t index,
                                      const rondo_const_buffer* values, rondo_error* error) {
  return Call(error, [&] {
    RONDO_REQUIRE(values);
    RONDO_TRY(CheckState(runner, index));
    ConstBuffer buffer;
    RONDO_TRY(ReadBuffer(*values, buffer));
    return runner->runner.WriteState(static_cast<int>(index), buffer);
  });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace rondo::c
