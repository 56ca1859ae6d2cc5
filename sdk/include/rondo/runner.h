// Inference.

#ifndef RONDO_RUNNER_H_
#define RONDO_RUNNER_H_

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "rondo/buffer.h"
#include "rondo/model.h"
#include "rondo/precision.h"

namespace rondo {
struct RunnerAccess;  // Internal, and so not exported.
}  // namespace rondo

#pragma GCC visibility push(default)

namespace rondo {

struct RunnerOptions {
  // The shapes of one call: one per input, or none for the model's own. They may differ from the
  // model's on its dynamic axes, and for a stream in the number of steps too.
  std::vector<Shape> input_shapes;
  // How many calls to compute together, as matrix products. It changes speed and memory only.
  int batch_size = 1;
  // Working memory of at least ArenaBytes, aligned to 64 bytes, which must outlive the runner.
  // Without it the runner allocates its own.
  std::span<std::byte> arena;
  // For a stream of a model whose state is among its inputs and outputs: "auto", or "IN:OUT,..."
  // with names or positions. The runner carries those over, and has only the other ports.
  std::string state;
  Precision precision = Precision::kFloat32;
};

// Runs a model at fixed shapes. Only preparing allocates. A runner is for one thread at a time,
// and any number of runners can share a model.
class Runner {
 public:
  // Each call starts from a fresh state.
  static Result<Runner> Prepare(const Model& model, const RunnerOptions& options = {});
  static Result<std::size_t> ArenaBytes(const Model& model, const RunnerOptions& options = {});

  // Each call continues from the one before. The model's variables carry over, and so does the
  // state of every recurrent layer that would start from a constant. A window fed in pieces gives
  // what the whole window gives; an op that prevents this is refused by name.
  static Result<Runner> PrepareStream(const Model& model, const RunnerOptions& options = {});
  static Result<std::size_t> StreamArenaBytes(const Model& model,
                                              const RunnerOptions& options = {});

  Runner(Runner&& other) noexcept;
  Runner& operator=(Runner&& other) noexcept;
  ~Runner();

  // Of one call.
  std::span<const TensorInfo> inputs() const;
  std::span<const TensorInfo> outputs() const;
  std::size_t arena_bytes() const;

  // One buffer per input and per output, each holding the same number of calls back to back. An
  // output may be given the buffer of an input of its size.
  Status Run(std::span<const ConstBuffer> inputs, std::span<const Buffer> outputs);
  Status Run(const ConstBuffer& input, const Buffer& output) {
    return Run({&input, 1}, {&output, 1});
  }

  // What a stream carries from call to call. Empty for any other runner.
  std::span<const TensorInfo> states() const;
  void ResetState();
  Status ReadState(int index, const Buffer& values) const;
  Status WriteState(int index, const ConstBuffer& values);

 private:
  friend struct RunnerAccess;
  struct [[gnu::visibility("hidden")]] Impl;
  explicit Runner(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace rondo

#pragma GCC visibility pop

#endif  // RONDO_RUNNER_H_
