// The kernels on their own, and the recurrent op in each of its variants.

#include <benchmark/benchmark.h>

#include <vector>

#include "autograd/backward.h"
#include "base/random.h"
#include "bench/checked.h"
#include "engine/arena.h"
#include "engine/executor.h"
#include "engine/specialize.h"
#include "kernels/activation.h"
#include "kernels/dispatch.h"
#include "kernels/matmul.h"
#include "ops/emitter.h"
#include "ops/registry.h"
#include "optim/optimizer.h"

namespace rondo::bench {
namespace {

// Random floats, aligned as an arena's are.
class Floats {
 public:
  explicit Floats(std::size_t size, float bound = 1)
      : arena_(Checked(Arena::Allocate(size * sizeof(float)))), size_(size) {
    Random random(size);
    for (float& value : span()) value = random.Uniform(-bound, bound);
  }
  float* data() const { return reinterpret_cast<float*>(arena_.data()); }
  std::span<float> span() const { return {data(), size_}; }

 private:
  Arena arena_;
  std::size_t size_;
};

void CountFlops(benchmark::State& state, double flops) {
  state.counters["FLOP/s"] = {flops, benchmark::Counter::kIsIterationInvariantRate};
}

enum class Form { kPacked, kPlain, kTransposedB, kTransposedA };

void MatMul(benchmark::State& state, Form form) {
  const int rows = state.range(0), columns = state.range(1), depth = state.range(2);
  const Floats a(rows * depth), b(depth * columns), c(rows * columns);
  kernels::Product<float> product = {
      rows, columns, depth, {a.data(), depth}, {b.data(), columns}, {c.data(), columns}};
  if (form == Form::kTransposedA) product.a = {a.data(), 1, rows};
  if (form == Form::kTransposedB) product.b = {b.data(), 1, depth};
  if (form == Form::kPacked)
    product.packing = kernels::ChoosePacking<float>(rows, columns, depth, kernels::HostCore());
  const Floats packed(product.packing.size);
  if (product.packing) {
    kernels::Pack(product.packing, columns, depth, product.b, packed.data());
    product.b = {packed.data()};
  }
  for ([[maybe_unused]] auto iteration : state) {
    kernels::MatMul(product);
    product.from_end = !product.from_end;
  }
  CountFlops(state, 2.0 * rows * columns * depth);
}

void StepSizes(benchmark::internal::Benchmark* benchmark) {
  for (const int rows : {1, 32}) {
    for (const int units : {20, 32, 64, 128, 256}) benchmark->Args({rows, 3 * units, units});
  }
}
BENCHMARK_CAPTURE(MatMul, packed, Form::kPacked)->Apply(StepSizes);
BENCHMARK_CAPTURE(MatMul, plain, Form::kPlain)->Apply(StepSizes);
BENCHMARK_CAPTURE(MatMul, transposed_b, Form::kTransposedB)->Apply(StepSizes);
BENCHMARK_CAPTURE(MatMul, transposed_a, Form::kTransposedA)
    ->Args({96, 3, 256})
    ->Args({96, 32, 256})
    ->Args({384, 128, 256})
    ->Args({768, 256, 256});

void Activate(benchmark::State& state, ActivationKind kind) {
  constexpr int kCount = 1024;
  const Floats x(kCount, 5), y(kCount);
  for ([[maybe_unused]] auto iteration : state)
    kernels::Activate({kind}, x.data(), y.data(), kCount);
  state.SetItemsProcessed(state.iterations() * kCount);
}
BENCHMARK_CAPTURE(Activate, sigmoid, ActivationKind::kSigmoid);
BENCHMARK_CAPTURE(Activate, tanh, ActivationKind::kTanh);

void Adam(benchmark::State& state) {
  constexpr int kCount = 16384;
  const Floats weights(kCount), gradients(kCount), moments(2 * kCount, 0);
  std::int64_t step = 0;
  for ([[maybe_unused]] auto iteration : state) {
    optim::Update({optim::Method::kAdam}, ++step, 1e-3F, 1, weights.span(), gradients.span(),
                  moments.span());
  }
  state.SetItemsProcessed(state.iterations() * kCount);
}
BENCHMARK(Adam);

struct Variant {
  OpCode op = OpCode::kGru;
  RecurrentAttributes attributes;
  bool masked = false;  // Every fourth step.
  MemoryPolicy policy;
  int steps = 64;
  float input_bound = 1;
};

constexpr int kFeatures = 8;

Graph MakeLayer(const Variant& variant, int units, bool trains) {
  Graph graph;
  Emitter emitter(graph, graph.main().nodes);
  const int gates = GateCount(variant.op) * units;
  graph.main().inputs = {graph.AddTensor({.shape = {variant.steps, 1, kFeatures}})};
  std::vector<TensorId> inputs = graph.main().inputs;
  for (const Shape& shape :
       {Shape{gates, kFeatures}, Shape{gates, units}, Shape{gates}, Shape{gates}}) {
    const Bytes values = Bytes::Copy(std::as_bytes(Floats(shape.size(), 0.1F).span()));
    inputs.push_back(emitter.Constant(MakeConstant(DType::kFloat32, shape, values)));
    if (trains) graph.parameters.push_back({.tensor = inputs.back()});
  }
  if (variant.masked) {
    std::vector<std::byte> mask(variant.steps);
    for (int step = 0; step < variant.steps; ++step) mask[step] = static_cast<std::byte>(step % 4);
    inputs.insert(inputs.end(), {kNone, emitter.Constant(MakeConstant(
                                            DType::kBool, {variant.steps, 1}, Bytes::Own(mask)))});
  }
  graph.main().outputs = {emitter.Ops(variant.op, inputs, 2, variant.attributes)[1]};
  return Checked(Specialize(graph, Float32Ops(), {.trainable = graph.parameters}));
}

// With `trains`, also the packing and the backward pass.
void Recurrent(benchmark::State& state, const Variant& variant) {
  const int units = state.range(0), batch = state.range(1);
  const bool trains = state.range(2) != 0;
  const Program program =
      Checked(CompileWithBackward(MakeLayer(variant, units, trains), Float32Ops(), Float32Backward,
                                  {{batch, variant.policy}, 1}));
  const Arena arena = Checked(Arena::Allocate(program.shared_bytes() + program.local_bytes));
  const Floats x(batch * variant.steps * kFeatures, variant.input_bound),
      weights(program.weight_count, 0.1F);
  const Floats gradients(program.weight_count);
  Executor executor(program, {arena.data(), arena.data() + program.shared_bytes(), weights.data(),
                              gradients.data()});
  executor.BindInput(0, x.data());
  Check(executor.Run(Phase::kSetup));
  const kernels::FlushDenormals flush;
  for ([[maybe_unused]] auto iteration : state) {
    if (trains) Check(executor.Run(Phase::kUpdate));
    Check(executor.Run(Phase::kForward, batch));
    if (trains) Check(executor.Run(Phase::kBackward, batch));
  }
  const int row_flops = trains ? 6 * units + 4 * kFeatures : 2 * (units + kFeatures);
  CountFlops(state, 1.0 * batch * variant.steps * GateCount(variant.op) * units * row_flops);
}

void LayerSizes(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgNames({"units", "batch", "trains"})->ArgsProduct({{32, 35, 128}, {1, 32}, {0, 1}});
  benchmark->Unit(benchmark::kMicrosecond);
}
constexpr Activation kHardSigmoid = {ActivationKind::kHardSigmoid, 0.2F, 0.5F};
BENCHMARK_CAPTURE(Recurrent, gru, Variant{})->Apply(LayerSizes);
BENCHMARK_CAPTURE(Recurrent, reset_before, Variant{.attributes = {.reset_after = false}})
    ->Apply(LayerSizes);
BENCHMARK_CAPTURE(Recurrent, hard_sigmoid, Variant{.attributes = {.gate = kHardSigmoid}})
    ->Apply(LayerSizes);
BENCHMARK_CAPTURE(Recurrent, clipped, Variant{.attributes = {.clip = 3}})->Apply(LayerSizes);
BENCHMARK_CAPTURE(Recurrent, masked, Variant{.masked = true})->Apply(LayerSizes);
BENCHMARK_CAPTURE(Recurrent, lstm, Variant{.op = OpCode::kLstm})->Apply(LayerSizes);
BENCHMARK_CAPTURE(Recurrent, rnn, Variant{.op = OpCode::kRnn})->Apply(LayerSizes);
BENCHMARK_CAPTURE(Recurrent, denormal_input, Variant{.input_bound = 1e-39F})->Apply(LayerSizes);
BENCHMARK_CAPTURE(Recurrent, tenfold_steps, Variant{.steps = 640})->Apply(LayerSizes);
BENCHMARK_CAPTURE(Recurrent, unpacked, Variant{.policy = {.pack_weights = false}})
    ->Apply(LayerSizes);
BENCHMARK_CAPTURE(Recurrent, recomputed, Variant{.policy = {.stretch = 16}})->Apply(LayerSizes);

}  // namespace
}  // namespace rondo::bench
