#include "tests/sdk/models.h"

#include <atomic>
#include <cstdlib>
#include <new>

#include "loaders/npy/npy.h"
#include "sdk/host/model_files.h"
#include "sdk/model_access.h"

namespace {
std::atomic<std::size_t> allocations = 0;
}  // namespace

// The program is linked with --wrap=malloc, and sends operator new the same way.
extern "C" void* __real_malloc(std::size_t bytes);
extern "C" void* __wrap_malloc(std::size_t bytes) {
  ++allocations;
  return __real_malloc(bytes);
}
void* operator new(std::size_t bytes) { return __wrap_malloc(bytes); }
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return __wrap_malloc(bytes);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

namespace rondo::testing {
namespace {

Floats Concatenated(const Trainer& trainer,
                    Status (Trainer::*read)(std::string_view, std::span<float>) const) {
  Floats all;
  for (const TensorInfo& parameter : trainer.parameters()) {
    all.resize(all.size() + parameter.shape.size());
    EXPECT_OK((trainer.*read)(parameter.name, std::span(all).last(parameter.shape.size())));
  }
  return all;
}

}  // namespace

std::size_t AllocationCount() { return allocations; }

Model BuildModel(const Shape& input, const std::function<Ids(TestGraph&, TensorId)>& layers,
                 int dynamic_axes) {
  TestGraph g;
  Graph graph = g.Finish(layers(g, g.Input(input, DType::kFloat32, dynamic_axes)));
  graph.parameters.clear();
  return Must(FinishModel(std::move(graph), nullptr));
}

Ids Recurrent(TestGraph& g, TensorId x, int features, OpCode op,
              const RecurrentAttributes& attributes, TensorId mask) {
  const int rows = GateCount(op) * kUnits;
  return g.Ops(op,
               {x, g.Weights({rows, features}), g.Weights({rows, kUnits}, -0.5, 0.5),
                g.Weights({rows}), g.Weights({rows}), kNone, mask},
               2, attributes);
}

TensorId Dense(TestGraph& g, TensorId x, int in, int out) {
  return g.Op(OpCode::kDense, {x, g.Weights({out, in}), g.Weights({out})});
}

Model Classifier(int steps, int batch) {
  return BuildModel({batch, steps, kFeatures}, [](TestGraph& g, TensorId x) {
    return Ids{g.Op(OpCode::kSoftmax, {Dense(g, Recurrent(g, x, kFeatures)[1], kUnits, kClasses)})};
  });
}

Model Tagger(int steps) {
  return BuildModel({1, steps, kFeatures}, [](TestGraph& g, TensorId x) {
    return Ids{Dense(g, Recurrent(g, Recurrent(g, x, kFeatures)[0], kUnits)[0], kUnits, kClasses)};
  });
}

Model LoadSource(const std::string& path, const LoadOptions& options) {
  static std::vector<Bytes> files;  // A model borrows its file.
  return Must(Model::Load(files.emplace_back(ReadSourceFile(path)).view(), options));
}

bool ReadsOnnx() {
  const Bytes file = ReadSourceFile("tests/data/parameters/mixed.onnx");
  const Status status = DecodeModel(file, "", {}).status();
  return std::string_view(status.message()).find("RONDO_ONNX") == std::string_view::npos;
}

Floats ReadFloats(const std::string& npy_path) {
  const Array array = Must(ReadNpy(ReadSourceFile(npy_path)));
  Floats values(array.size());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(array[i]);
  return values;
}

Floats RandomFloats(std::size_t count, std::uint64_t seed) {
  Random random(seed);
  Floats values(count);
  for (float& value : values) value = random.Uniform(-1, 1);
  return values;
}

std::vector<std::int32_t> RandomLabels(std::size_t count, int classes) {
  Random random(2);
  std::vector<std::int32_t> labels(count);
  for (std::int32_t& label : labels) label = static_cast<std::int32_t>(random.Below(classes));
  return labels;
}

Floats RunAll(Runner& runner, const Floats& x) {
  Floats y(x.size() / runner.inputs()[0].shape.size() * runner.outputs()[0].shape.size());
  EXPECT_OK(runner.Run(x, y));
  return y;
}

Floats WeightsOf(const Trainer& trainer) { return Concatenated(trainer, &Trainer::ReadParameter); }

Floats GradientsOf(const Trainer& trainer) { return Concatenated(trainer, &Trainer::ReadGradient); }

Floats GradientsFor(const Model& model, const TrainerOptions& options, const DataSet& batch) {
  Trainer trainer = Must(Trainer::Prepare(model, options));
  EXPECT_OK(trainer.Accumulate(batch));
  return GradientsOf(trainer);
}

void ExpectNear(const Floats& actual, const Floats& expected, float tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i)
    ASSERT_NEAR(actual[i], expected[i], tolerance) << "element " << i;
}

}  // namespace rondo::testing
