#include "tests/passes/random_runs.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include "rondo/runner.h"
#include "sdk/model_access.h"

namespace rondo::testing {

Model Loaded(const RandomModel& drawn, bool fuse) {
  return ValueOf(ModelFromLoaded(drawn.graph, {.fuse = fuse}), "loading");
}

void ForEachModel(double least_share, const std::function<bool(const RandomModel&, int)>& check,
                  std::optional<FileFormat> format, bool looks_back) {
  constexpr int kCheckedModels = 24;
  const char* seeds = std::getenv("RONDO_SEEDS");
  const int count = seeds != nullptr ? static_cast<int>(std::strtol(seeds, nullptr, 10))
                                     : static_cast<int>(kCheckedModels / least_share);
  const char* from = seeds != nullptr ? std::strchr(seeds, '@') : nullptr;
  const int first = from != nullptr ? static_cast<int>(std::strtol(from + 1, nullptr, 10)) : 0;
  const auto& result = *::testing::UnitTest::GetInstance()->current_test_info()->result();
  int checked = 0;
  for (int seed = first; seed < first + count; ++seed) {
    if (seeds == nullptr && checked == kCheckedModels) return;
    const int failures = result.total_part_count();
    const RandomModel drawn = MakeRandomModel(
        seed, format.value_or(seed % 2 == 0 ? FileFormat::kTflite : FileFormat::kOnnx), 0,
        looks_back);
    try {
      checked += check(drawn, seed) ? 1 : 0;
    } catch (const std::runtime_error& error) {
      ADD_FAILURE() << error.what();
    }
    if (result.total_part_count() == failures) continue;
    const Result<Model> fused = ModelFromLoaded(drawn.graph, {});
    ADD_FAILURE() << "RONDO_SEEDS=1@" << seed << "\n"
                  << Listing(drawn.graph) << "Fused:\n"
                  << (fused.ok() ? Listing(ModelAccess::GraphOf(*fused)) : "");
  }
  if (count >= kCheckedModels) {
    EXPECT_GE(checked, seeds == nullptr ? kCheckedModels : least_share * count);
  }
}

Window WholeCall(const RandomModel& drawn, int seed) {
  const bool resized = seed % 4 != 0;
  return {drawn.dynamic_batch && resized ? 1 + seed % 5 : drawn.batch,
          drawn.dynamic_steps && resized ? 1 + seed % 7 : drawn.steps};
}

Tensor DataFor(const Tensor& like, TimeAxis time, const Window& window, int salt) {
  Shape shape = like.shape;
  shape[BatchAxis(time)] = window.samples;
  if (time != kNone) shape[time] = window.steps;
  const Shape strides = StridesOf(shape);
  std::vector<std::byte> bytes(shape.size() * SizeOf(like.type));
  for (int i = 0; i < static_cast<int>(shape.size()); ++i) {
    const auto index = [&](int axis) { return i / strides[axis] % shape[axis]; };
    const int sample = window.first_sample + index(BatchAxis(time));
    const int step = time == kNone ? 0 : window.first_step + index(time);
    Random random(((salt * 100 + sample) * 100 + step) * 1000 + i % strides[time == kNone ? 0 : 1]);
    const float real = random.Uniform(-1, 1);
    int integer = static_cast<int>(random.Below(kIntegerLimit));
    if (time == kNone) integer = std::min(integer, window.steps);  // A length.
    const bool flag = integer > 1;
    const void* value = like.type == DType::kFloat32 ? static_cast<const void*>(&real)
                        : like.type == DType::kBool  ? static_cast<const void*>(&flag)
                                                     : &integer;
    std::memcpy(&bytes[i * SizeOf(like.type)], value, SizeOf(like.type));
  }
  return MakeConstant(like.type, shape, Bytes::Own(std::move(bytes)));
}

std::vector<Tensor> InputsFor(const RandomModel& drawn, const Window& window, bool samples_first) {
  std::vector<Tensor> inputs;
  for (int i = 0; i < std::ssize(drawn.inputs); ++i) {
    const TimeAxis time = samples_first && drawn.inputs[i] == 0 ? 1 : drawn.inputs[i];
    inputs.push_back(DataFor(drawn.graph.tensors[drawn.graph.main().inputs[i]], time, window, i));
  }
  return inputs;
}

Result<Arrays> RunWindows(const Model& model, const RandomModel& drawn,
                          const std::vector<Window>& windows, int batch_size, bool stream) {
  RunnerOptions options{.batch_size = batch_size};
  std::vector<std::vector<std::byte>> bytes(drawn.inputs.size());
  for (const Window& window : windows) {
    options.input_shapes.clear();
    for (const Tensor& input : InputsFor(drawn, window)) {
      std::vector<std::byte>& all = bytes[options.input_shapes.size()];
      all.insert(all.end(), input.data.view().begin(), input.data.view().end());
      options.input_shapes.push_back(input.shape);
    }
  }
  alignas(64) static std::byte arena[1 << 21];
  RONDO_ASSIGN(const std::size_t size, stream ? Runner::StreamArenaBytes(model, options)
                                              : Runner::ArenaBytes(model, options));
  options.arena = std::span(arena).first(std::min(size, sizeof(arena)));
  std::fill(options.arena.begin(), options.arena.end(), std::byte{0xff});
  RONDO_ASSIGN(Runner runner,
               stream ? Runner::PrepareStream(model, options) : Runner::Prepare(model, options));
  std::vector<ConstBuffer> inputs;
  for (const TensorInfo& input : runner.inputs()) {
    inputs.emplace_back(input.type, bytes[inputs.size()].data(),
                        windows.size() * input.shape.size());
  }
  Arrays outputs;
  for (const TensorInfo& output : runner.outputs())
    outputs.emplace_back(windows.size() * output.shape.size());
  RONDO_TRY(runner.Run(inputs, std::vector<Buffer>(outputs.begin(), outputs.end())));
  return outputs;
}

Arrays OutputsOf(const Model& model, const RandomModel& drawn, const Window& window) {
  return ValueOf(RunWindows(model, drawn, {window}), "running");
}

void ExpectClose(const Arrays& actual, const Arrays& expected, const std::string& what,
                 float tolerance) {
  ASSERT_EQ(actual.size(), expected.size()) << what;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    ASSERT_EQ(actual[i].size(), expected[i].size()) << what << ", array " << i;
    float scale = 1;
    for (const float value : expected[i]) scale = std::max(scale, std::abs(value));
    for (std::size_t k = 0; k < actual[i].size(); ++k)
      ASSERT_NEAR(actual[i][k], expected[i][k], tolerance * scale) << what << ", array " << i;
  }
}

void ExpectSameGradients(const Arrays& actual, const Arrays& expected) {
  const auto largest = [](const Numbers& values) {
    float magnitude = 0;
    for (const float value : values) magnitude = std::max(magnitude, std::abs(value));
    return magnitude;
  };
  float least_scale = 0;
  for (const Numbers& gradient : expected)
    least_scale = std::max(least_scale, largest(gradient) / 1000);
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    ASSERT_EQ(actual[i].size(), expected[i].size()) << "gradient " << i;
    const float tolerance = 1e-3F * std::max(largest(expected[i]), least_scale);
    for (std::size_t k = 0; k < actual[i].size(); ++k)
      ASSERT_NEAR(actual[i][k], expected[i][k], tolerance) << "gradient " << i;
  }
}

}  // namespace rondo::testing
