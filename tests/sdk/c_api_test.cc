// The C API must compute what the C++ SDK does.

#include "tests/sdk/c_api.h"

#include <unistd.h>

#include <cmath>

namespace rondo::testing::c_api {
namespace {

TEST_F(CApi, RunsAWrittenModelInTheCallersArenaWithoutAllocating) {
  std::string file;
  ASSERT_C_OK(rondo_model_write(&model, Append, &file, &error));
  ASSERT_C_OK(rondo_model_load_fused(file.data(), file.size(), &loaded, &error));
  rondo_tensor_info info;
  ASSERT_C_OK(rondo_model_tensor(loaded, RONDO_ROLE_INPUT, 0, &info, &error));
  EXPECT_THAT(std::vector(info.shape.dims, info.shape.dims + info.shape.rank),
              ::testing::ElementsAre(1, kSteps, kFeatures));
  EXPECT_EQ(rondo_model_count(loaded, RONDO_ROLE_PARAMETER), 6);

  alignas(64) static std::byte arena[1 << 16];
  rondo_runner_options options = {.struct_size = sizeof options, .batch_size = 4};
  ASSERT_C_OK(rondo_runner_plan(loaded, &options, &options.arena_bytes, &error));
  ASSERT_LE(options.arena_bytes, sizeof arena);
  options.arena = arena;
  --options.arena_bytes;
  EXPECT_EQ(rondo_runner_prepare(loaded, &options, &runner, nullptr), RONDO_OUT_OF_MEMORY);
  ++options.arena_bytes;
  ASSERT_C_OK(rondo_runner_prepare(loaded, &options, &runner, &error));
  EXPECT_EQ(rondo_runner_arena_bytes(runner), options.arena_bytes);
  rondo_model_free(std::exchange(loaded, nullptr));

  const std::size_t allocations = AllocationCount();
  const rondo_status status = rondo_runner_run(runner, &input, 1, &output, 1, &error);
  EXPECT_EQ(AllocationCount(), allocations);
  ASSERT_C_OK(status);
  Runner expected = Must(Runner::Prepare(model.model, {.batch_size = 4}));
  EXPECT_EQ(y, RunAll(expected, x));
}

TEST_F(CApi, StreamsAndHandsOverItsState) {
  const rondo_shape step = {3, {1, 1, kFeatures}};
  const rondo_runner_options options = {sizeof options, &step, 1};
  size_t bytes = 0;
  ASSERT_C_OK(rondo_runner_plan_stream(&model, &options, &bytes, &error));
  ASSERT_C_OK(rondo_runner_prepare_stream(&model, &options, &runner, &error));
  EXPECT_EQ(rondo_runner_arena_bytes(runner), bytes);
  ASSERT_EQ(rondo_runner_count(runner, RONDO_ROLE_STATE), 1);

  Floats state(kUnits);
  const rondo_buffer out = {RONDO_FLOAT32, state.data(), kUnits};
  const rondo_const_buffer in = {RONDO_FLOAT32, state.data(), kUnits};
  output.size = kClasses;
  for (int t = 0; t < kSteps; ++t) {
    input = {RONDO_FLOAT32, &x[t * kFeatures], kFeatures};
    ASSERT_C_OK(rondo_runner_read_state(runner, 0, &out, &error));
    rondo_runner_reset_state(runner);
    ASSERT_C_OK(rondo_runner_write_state(runner, 0, &in, &error));
    ASSERT_C_OK(rondo_runner_run(runner, &input, 1, &output, 1, &error));
  }
  Runner whole = Must(Runner::Prepare(model.model));
  ExpectNear({y.begin(), y.begin() + kClasses}, RunAll(whole, {&x[0], &x[kSampleSize]}));
  EXPECT_REFUSED(rondo_runner_read_state(runner, SIZE_MAX, &out, &error), "no state");
}

TEST_F(CApi, PassesOnEverySetting) {
  const std::pair<rondo_trainer_options, TrainerOptions> cases[] = {
      {{}, {}},
      {{.trainable = "last:1",
        .optimizer = RONDO_OPTIMIZER_SGD,
        .learning_rate = 0.1F,
        .batch_size = 5,
        .momentum = 0.5F,
        .weight_decay = 0.02F,
        .clip_norm = 0.3F,
        .sum_over_batch = true},
       {.optimizer = Optimizer::kSgd,
        .learning_rate = 0.1F,
        .batch_size = 5,
        .trainable = "last:1",
        .momentum = 0.5F,
        .weight_decay = 0.02F,
        .clip_norm = 0.3F,
        .sum_over_batch = true}},
      {{.optimizer = RONDO_OPTIMIZER_ADAMW,
        .batch_size = 4,
        .beta1 = 0.5F,
        .beta2 = 0.8F,
        .epsilon = 1e-3F,
        .decay = RONDO_DECAY_COSINE,
        .final_fraction = 0.2F,
        .warmup_steps = 2,
        .total_steps = 7,
        .stream = true},
       {.optimizer = Optimizer::kAdamW,
        .batch_size = 4,
        .beta1 = 0.5F,
        .beta2 = 0.8F,
        .epsilon = 1e-3F,
        .schedule = {Decay::kCosine, 2, 7, 0.2F},
        .stream = true}},
      {{.from_model = true, .optimizer = RONDO_OPTIMIZER_RMSPROP, .memory_budget = 20000},
       {.optimizer = Optimizer::kRmsProp, .memory_budget = 20000}}};
  for (const auto& [c_options, options] : cases) {
    Prepare(c_options);
    Trainer expected = Must(Trainer::Prepare(model.model, options));
    EXPECT_EQ(rondo_trainer_memory(trainer).arena_bytes, expected.plan().arena_bytes);
    const rondo_fit_options fit = {.struct_size = sizeof fit, .epochs = 3, .seed = 9};
    rondo_fit_report report;
    ASSERT_C_OK(rondo_trainer_fit(trainer, &data, &fit, &report, &error));
    const Progress progress = Must(expected.Fit(data_set, {.epochs = 3, .seed = 9})).progress;
    EXPECT_EQ(Read(), WeightsOf(expected));
    EXPECT_EQ(report.progress.training.loss, progress.training.loss);
    EXPECT_EQ(report.progress.step, progress.step);
  }
}

TEST_F(CApi, TrainsFromAReaderOnItsOwnWorkersWithoutAllocating) {
  int rounds = 0;
  const rondo_parallel_fn in_turn = [](void* count, void (*task)(void*, int), void* argument) {
    ++*static_cast<int*>(count);
    for (int i = 0; i < 2; ++i) task(argument, i);
  };
  rondo_workers* workers = nullptr;
  ASSERT_C_OK(rondo_workers_create(2, in_turn, &rounds, &workers, &error));
  Prepare({.variable_lengths = true, .workers = workers});
  rondo_workers_free(workers);

  rondo_data read = {
      .struct_size = sizeof read,
      .samples = kSamples,
      .read = [](void* context, size_t i, rondo_const_buffer* in, rondo_const_buffer* out,
                 int* length) -> rondo_status {
        if (i >= kSamples) return RONDO_IO_ERROR;
        const auto& all = *static_cast<const rondo_data*>(context);
        *in = {RONDO_FLOAT32, static_cast<const float*>(all.inputs->data) + i * kSampleSize,
               kSampleSize};
        *out = {RONDO_INT32, static_cast<const std::int32_t*>(all.targets->data) + i, 1};
        *length = 3;
        return RONDO_OK;
      },
      .context = &data,
      .shuffled = true,
      .seed = 4,
      .first = 2,
      .count = 8};
  const std::size_t allocations = AllocationCount();
  const rondo_status stepped = rondo_trainer_step(trainer, &read, nullptr, &error);
  const rondo_status accumulated = rondo_trainer_accumulate(trainer, &read, nullptr, &error);
  EXPECT_EQ(AllocationCount(), allocations);
  ASSERT_C_OK(stepped | accumulated);
  EXPECT_GE(rounds, 2);

  Trainer expected = Must(Trainer::Prepare(model.model, {.variable_lengths = true}));
  const std::vector<std::int32_t> lengths(kSamples, 3);
  const ConstBuffer in[] = {x}, out[] = {labels};
  const DataSet part = DataSet(kSamples, in, out, lengths).Shuffled(4).Slice(2, 8);
  ASSERT_OK(expected.Step(part));
  ASSERT_OK(expected.Accumulate(part));
  ExpectNear(Read(rondo_trainer_read_gradient), GradientsOf(expected));

  data.lengths = lengths.data();
  rondo_metrics metrics;
  ASSERT_C_OK(rondo_trainer_evaluate(trainer, &data, nullptr, 0, &metrics, &error));
  EXPECT_NEAR(metrics.loss, Must(expected.Evaluate({kSamples, in, out, lengths})).loss, 1e-5);

  read.samples = kSamples + 1;
  read.first = read.count = 0;
  EXPECT_EQ(rondo_trainer_step(trainer, &read, nullptr, &error), RONDO_IO_ERROR);
  EXPECT_THAT(error.message, ::testing::HasSubstr("sample 12: the read function returned 5"));
}

TEST_F(CApi, TakesACustomLoss) {
  Prepare({.loss = RONDO_LOSS_CUSTOM});
  data.target_count = 0;
  data.custom_loss = [](void*, size_t, int, const float* values, float* gradient, size_t size) {
    float loss = 0;
    for (size_t i = 0; i < size; ++i) {
      loss += values[i] * values[i] / kClasses;
      gradient[i] += 2 * values[i] / kClasses;
    }
    return loss;
  };
  rondo_metrics metrics;
  ASSERT_C_OK(rondo_trainer_accumulate(trainer, &data, &metrics, &error));
  EXPECT_TRUE(std::isnan(metrics.accuracy));
  ExpectNear(Read(rondo_trainer_read_gradient),
             GradientsFor(model.model, {.loss = Loss::kMse}, {kSamples, x, y}));
}

TEST_F(CApi, ResumesAFitWhoseCallbackEvaluates) {
  struct Watch {
    rondo_trainer* trainer;
    rondo_data other;
    std::string checkpoint;
  };
  const Floats other_x = RandomFloats(x.size(), 7);
  const rondo_const_buffer other_input = {RONDO_FLOAT32, other_x.data(), other_x.size()};
  Prepare({.batch_size = 4});
  Watch watch{trainer, {sizeof data, kSamples, &other_input, 1, &target, 1}};
  rondo_fit_options fit = {
      .struct_size = sizeof fit,
      .epochs = 3,
      .validation = &watch.other,
      .on_step =
          [](void* context, const rondo_progress* progress) {
            auto& [own, other, checkpoint] = *static_cast<Watch*>(context);
            rondo_metrics metrics;
            EXPECT_EQ(rondo_trainer_evaluate(own, &other, nullptr, 0, &metrics, nullptr), RONDO_OK);
            EXPECT_EQ(rondo_trainer_fit(own, &other, nullptr, nullptr, nullptr),
                      RONDO_INVALID_ARGUMENT);
            return progress->step < 4 ||
                   rondo_trainer_write_checkpoint(own, Append, &checkpoint, nullptr) != RONDO_OK;
          },
      .context = &watch};
  rondo_fit_report report;
  ASSERT_C_OK(rondo_trainer_fit(trainer, &data, &fit, &report, &error));
  EXPECT_EQ(report.end, RONDO_FIT_INTERRUPTED);
  std::string saved(rondo_trainer_checkpoint_bytes(trainer), '\0');
  ASSERT_C_OK(rondo_trainer_save_checkpoint(trainer, saved.data(), saved.size(), &error));
  EXPECT_EQ(saved, watch.checkpoint);

  Prepare({.batch_size = 4});
  EXPECT_EQ(rondo_trainer_restore_checkpoint(trainer, saved.data(), 99, &error),
            RONDO_INVALID_FILE);
  ASSERT_C_OK(rondo_trainer_restore_checkpoint(trainer, saved.data(), saved.size(), &error));
  EXPECT_EQ(rondo_trainer_progress(trainer).step, 4);
  fit.on_step = nullptr;
  ASSERT_C_OK(rondo_trainer_fit(trainer, &data, &fit, &report, &error));
  Trainer expected = Must(Trainer::Prepare(model.model, {.batch_size = 4}));
  ASSERT_OK(expected.Fit(data_set, {.epochs = 3}));
  EXPECT_EQ(Read(), WeightsOf(expected));
  EXPECT_EQ(report.progress.validation.loss,
            Must(expected.Evaluate({kSamples, other_x, labels})).loss);
}

TEST_F(CApi, KeepsWrittenParametersThroughFiles) {
  const std::string path = ::testing::TempDir() + "c_api_" + std::to_string(getpid()) + ".circle";
  const Floats bias = {0, 0, 50, 0};
  Prepare();
  ASSERT_C_OK(rondo_trainer_write_parameter(trainer, "dense_0/bias", bias.data(), 4, &error));
  ASSERT_C_OK(rondo_trainer_save_checkpoint_file(trainer, path.c_str(), &error));
  Prepare();
  ASSERT_C_OK(rondo_trainer_restore_checkpoint_file(trainer, path.c_str(), &error));

  std::uint32_t confusion[kClasses][kClasses];
  rondo_metrics metrics;
  ASSERT_EQ(rondo_trainer_class_count(trainer), kClasses);
  ASSERT_C_OK(rondo_trainer_evaluate(trainer, &data, confusion[0], 16, &metrics, &error));
  EXPECT_EQ(confusion[2][2], std::count(labels.begin(), labels.end(), 2));

  ASSERT_C_OK(rondo_trainer_to_model(trainer, &loaded, &error));
  ASSERT_C_OK(rondo_model_save_file(loaded, path.c_str(), &error));
  rondo_model_free(loaded);
  ASSERT_C_OK(rondo_model_load_file(path.c_str(), nullptr, &loaded, &error));
  std::remove(path.c_str());
  Floats read(kClasses);
  ASSERT_C_OK(rondo_model_read_parameter(loaded, "dense_0/bias", read.data(), 4, &error));
  EXPECT_EQ(read, bias);
}

}  // namespace
}  // namespace rondo::testing::c_api
