// Loads a model, then runs, streams, trains, saves and reloads it. Any step may refuse.

#include <cstring>
#include <vector>

#include "base/error.h"
#include "base/random.h"
#include "engine/specialize.h"
#include "ops/registry.h"
#include "rondo/runner.h"
#include "rondo/trainer.h"
#include "sdk/host/model_files.h"
#include "sdk/model_access.h"
#include "tests/fuzz/targets.h"

namespace rondo::fuzz {
namespace {

// Inputs and outputs are the caller's memory, so no limit of Rondo's bounds them.
constexpr std::size_t kMaxCallerElements = 1 << 16;

// Tame values are reals in [-1, 1) and otherwise zeros. Wild ones are any bits, and so include NaN
// and indices out of range.
enum class Values { kTame, kWild };

std::vector<std::byte> MakeValues(DType type, std::size_t count, Values values) {
  std::vector<std::byte> bytes(count * SizeOf(type));
  Random random(count);
  if (values == Values::kWild) {
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random.Next());
  } else if (type == DType::kFloat32) {
    for (std::size_t i = 0; i < count; ++i) {
      const float value = random.Uniform(-1, 1);
      std::memcpy(&bytes[i * sizeof(value)], &value, sizeof(value));
    }
  }
  return bytes;
}

bool AreSmall(std::span<const TensorInfo> tensors) {
  std::size_t elements = 0;
  for (const TensorInfo& tensor : tensors) elements += tensor.shape.size();
  return elements <= kMaxCallerElements;
}

// `count` of each tensor, in a block of exactly that size.
template <class BufferType>
struct Arrays {
  Arrays(std::span<const TensorInfo> tensors, std::size_t count, Values values) {
    for (const TensorInfo& tensor : tensors) {
      const std::size_t size = count * tensor.shape.size();
      memory.push_back(MakeValues(tensor.type, size, values));
      buffers.emplace_back(tensor.type, memory.back().data(), size);
    }
  }

  std::vector<std::vector<std::byte>> memory;
  std::vector<BufferType> buffers;
};

Status RunCalls(Result<Runner> runner, int calls, Values values) {
  RONDO_TRY(runner.status());
  if (!AreSmall(runner->inputs()) || !AreSmall(runner->outputs())) return {};
  const Arrays<ConstBuffer> inputs(runner->inputs(), calls, values);
  const Arrays<Buffer> outputs(runner->outputs(), calls, Values::kTame);
  return runner->Run(inputs.buffers, outputs.buffers);
}

// A sanitizer cannot see a kernel stray within the arena. With constant inputs every node is folded
// instead, and each of its operands is a block of its own.
Status FoldWhole(const Model& model) {
  if (!AreSmall(model.inputs())) return {};
  Graph graph = ModelAccess::GraphOf(model);
  std::vector<TensorId>& inputs = graph.main().inputs;
  for (int left = graph.input_count(); left > 0; --left) {
    Tensor& input = graph.tensors[inputs.front()];
    input.storage = Storage::kConstant;
    input.data = Bytes::Own(MakeValues(input.type, input.shape.size(), Values::kTame));
    inputs.erase(inputs.begin());
  }
  graph.file.inputs.clear();
  return Specialize(graph, Float32Ops(), {.unroll_loops = true}).status();
}

// With each dynamic axis one longer.
Status RunLonger(const Model& model) {
  RunnerOptions options;
  bool dynamic = false;
  for (const TensorInfo& input : model.inputs()) {
    Shape& shape = options.input_shapes.emplace_back(input.shape);
    for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] += (input.dynamic_axes >> axis) & 1;
    dynamic |= input.dynamic_axes != 0;
  }
  return dynamic ? RunCalls(Runner::Prepare(model, options), 1, Values::kTame) : Status();
}

Status TrainOneStep(const Model& model) {
  constexpr int kSamples = 3;
  RONDO_ASSIGN(TrainerOptions options, TrainerOptions::For(model));
  options.batch_size = kSamples;
  options.add_biases = true;
  RONDO_ASSIGN(Trainer trainer, Trainer::Prepare(model, options));
  if (!AreSmall(trainer.inputs()) || !AreSmall(trainer.targets())) return {};
  const Arrays<ConstBuffer> inputs(trainer.inputs(), kSamples, Values::kTame);
  const Arrays<ConstBuffer> targets(trainer.targets(), kSamples, Values::kTame);
  RONDO_TRY(trainer.Step({kSamples, inputs.buffers, targets.buffers}).status());
  RONDO_ASSIGN(const Model trained, trainer.ToModel());
  return trained.Save().status();
}

void SaveAndReload(const Model& model, FileFormat format) {
  Result<std::vector<std::byte>> saved = EncodeModel(model, format);
  if (!saved.ok()) return;
  const Status status = DecodeModel(Bytes::Own(*std::move(saved)), "", {.fuse = false}).status();
  Expect(status.ok() || status.code() == StatusCode::kOutOfMemory, "a saved model loads",
         status.message());
}

}  // namespace

Status TryModel(const Bytes& file) {
  // With no folder, a file cannot make the reader open another.
  RONDO_ASSIGN(const Model model, DecodeModel(file, "", {}));
  RONDO_TRY(RunCalls(Runner::Prepare(model), 1, Values::kTame));
  (void)FoldWhole(model);
  (void)RunLonger(model);
  (void)RunCalls(Runner::Prepare(model, {.batch_size = 2}), 3, Values::kWild);
  (void)RunCalls(Runner::PrepareStream(model), 2, Values::kTame);
  (void)TrainOneStep(model);
  SaveAndReload(model, FileFormat::kCircle);
  const FileFormat own = ModelAccess::GraphOf(model).file.format;
  SaveAndReload(model, own == FileFormat::kOnnx ? own : FileFormat::kTflite);
  return {};
}

}  // namespace rondo::fuzz
