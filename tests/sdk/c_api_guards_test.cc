// The C API must keep its layouts, and refuse whatever is malformed.

#include <cmath>
#include <cstring>

#include "tests/sdk/c_api.h"

namespace rondo::testing::c_api {
namespace {

// Programs already built depend on these. A struct with a struct_size may only get larger.
TEST_F(CApi, KeepsItsLayouts) {
  if (sizeof(void*) != 8) GTEST_SKIP();
  EXPECT_THAT(
      (std::vector{sizeof(rondo_error), sizeof(rondo_shape), sizeof(rondo_buffer),
                   sizeof(rondo_tensor_info), sizeof(rondo_training_plan), sizeof(rondo_metrics),
                   sizeof(rondo_progress), sizeof(rondo_fit_report)}),
      ::testing::ElementsAre(512, 36, 24, 72, 56, 16, 72, 80));
  EXPECT_THAT(
      (std::vector{sizeof(rondo_load_options), sizeof(rondo_runner_options),
                   sizeof(rondo_trainer_options), sizeof(rondo_data), sizeof(rondo_fit_options)}),
      ::testing::ElementsAre(40, 64, 280, 120, 72));
}

TEST_F(CApi, TakesTheOptionsOfALaterReleaseUnlessTheyAskForMore) {
  struct {
    rondo_runner_options known;
    std::size_t added;
  } later = {{sizeof later}, 0};
  size_t bytes = 0;
  ASSERT_C_OK(rondo_runner_plan(&model, &later.known, &bytes, &error));
  later.added = 1;
  EXPECT_EQ(rondo_runner_plan(&model, &later.known, &bytes, &error), RONDO_UNSUPPORTED);
  for (const size_t size : {size_t{0}, sizeof(void*), SIZE_MAX}) {
    later.known.struct_size = size;
    EXPECT_REFUSED(rondo_runner_plan(&model, &later.known, &bytes, &error), "struct_size");
  }
}

TEST_F(CApi, KeepsTheCauseOfALongMessage) {
  const std::string path = "/no" + std::string(2000, '/') + "such";
  loaded = &model;
  EXPECT_EQ(rondo_model_load_file(path.c_str(), nullptr, &loaded, &error), RONDO_IO_ERROR);
  ASSERT_EQ(std::exchange(loaded, nullptr), nullptr);
  EXPECT_EQ(std::strlen(error.message), sizeof error.message - 1);
  EXPECT_THAT(error.message, ::testing::EndsWith(std::strerror(ENOENT)));
}

// Each argument that is a pointer, in turn, is null in a call that is otherwise the same.
// `optional` has a bit for each that may be.
template <class... Parameters>
void ExpectNullChecks(rondo_status (*function)(Parameters...), unsigned optional,
                      std::type_identity_t<Parameters>... arguments) {
  for (unsigned victim = 0; victim + 1 < sizeof...(Parameters); ++victim) {
    unsigned position = 0;
    bool is_pointer = false;
    const auto pick = [&]<class T>(T argument) {
      if (position++ != victim) return argument;
      is_pointer = std::is_pointer_v<T>;
      return T();
    };
    const std::tuple<Parameters...> changed{pick(arguments)...};
    if (!is_pointer || (optional >> victim & 1) != 0) continue;
    EXPECT_EQ(std::apply(function, changed), RONDO_INVALID_ARGUMENT) << "argument " << victim;
  }
}
#define EXPECT_NULL_CHECKS(function, ...)            \
  {                                                  \
    SCOPED_TRACE(#function);                         \
    ExpectNullChecks(function, __VA_ARGS__, &error); \
  }

TEST_F(CApi, ChecksEveryPointer) {
  Prepare();
  ASSERT_C_OK(rondo_runner_prepare_stream(&model, nullptr, &runner, &error));
  rondo_runner* new_runner;
  rondo_trainer* new_trainer;
  rondo_workers* workers;
  rondo_tensor_info info;
  rondo_training_plan plan;
  rondo_metrics metrics;
  size_t bytes;
  std::uint32_t cells[16];
  float values[kUnits] = {};
  const rondo_buffer out = {RONDO_FLOAT32, values, kUnits};
  const rondo_const_buffer in = {RONDO_FLOAT32, values, kUnits};
  const char* const name = "dense_0/bias";
  const rondo_parallel_fn run = [](void*, void (*)(void*, int), void*) {};
  EXPECT_NULL_CHECKS(rondo_model_load, 0b100, values, 4, nullptr, &loaded);
  EXPECT_NULL_CHECKS(rondo_model_load_fused, 0, values, 4, &loaded);
  EXPECT_NULL_CHECKS(rondo_model_load_file, 0b10, name, nullptr, &loaded);
  EXPECT_NULL_CHECKS(rondo_model_tensor, 0, &model, RONDO_ROLE_INPUT, 0, &info);
  EXPECT_NULL_CHECKS(rondo_model_read_parameter, 0, &model, name, values, 4);
  EXPECT_NULL_CHECKS(rondo_model_write, 0b100, &model, Append, nullptr);
  EXPECT_NULL_CHECKS(rondo_model_save_file, 0, &model, name);
  for (const auto prepare : {rondo_runner_prepare, rondo_runner_prepare_stream})
    EXPECT_NULL_CHECKS(prepare, 0b10, &model, nullptr, &new_runner);
  for (const auto measure : {rondo_runner_plan, rondo_runner_plan_stream})
    EXPECT_NULL_CHECKS(measure, 0b10, &model, nullptr, &bytes);
  EXPECT_NULL_CHECKS(rondo_runner_tensor, 0, runner, RONDO_ROLE_INPUT, 0, &info);
  EXPECT_NULL_CHECKS(rondo_runner_run, 0, runner, &input, 1, &output, 1);
  EXPECT_NULL_CHECKS(rondo_runner_read_state, 0, runner, 0, &out);
  EXPECT_NULL_CHECKS(rondo_runner_write_state, 0, runner, 0, &in);
  EXPECT_NULL_CHECKS(rondo_workers_create, 0b100, 2, run, nullptr, &workers);
  EXPECT_NULL_CHECKS(rondo_workers_create_pool, 0, 2, &workers);
  EXPECT_NULL_CHECKS(rondo_trainer_prepare, 0b10, &model, nullptr, &new_trainer);
  EXPECT_NULL_CHECKS(rondo_trainer_plan, 0b10, &model, nullptr, &plan);
  EXPECT_NULL_CHECKS(rondo_trainer_tensor, 0, trainer, RONDO_ROLE_INPUT, 0, &info);
  EXPECT_NULL_CHECKS(rondo_trainer_fit, 0b1100, trainer, &data, nullptr, nullptr);
  for (const auto step : {rondo_trainer_step, rondo_trainer_accumulate})
    EXPECT_NULL_CHECKS(step, 0b100, trainer, &data, nullptr);
  EXPECT_NULL_CHECKS(rondo_trainer_update, 0, trainer);
  EXPECT_NULL_CHECKS(rondo_trainer_evaluate, 0, trainer, &data, cells, 16, &metrics);
  for (const auto read : {rondo_trainer_read_parameter, rondo_trainer_read_gradient})
    EXPECT_NULL_CHECKS(read, 0, trainer, name, values, 4);
  EXPECT_NULL_CHECKS(rondo_trainer_write_parameter, 0, trainer, name, values, 4);
  EXPECT_NULL_CHECKS(rondo_trainer_to_model, 0, trainer, &loaded);
  EXPECT_NULL_CHECKS(rondo_trainer_save_checkpoint, 0, trainer, values, 4);
  EXPECT_NULL_CHECKS(rondo_trainer_write_checkpoint, 0b100, trainer, Append, nullptr);
  EXPECT_NULL_CHECKS(rondo_trainer_restore_checkpoint, 0, trainer, values, 4);
  EXPECT_NULL_CHECKS(rondo_trainer_save_checkpoint_file, 0, trainer, name);
  EXPECT_NULL_CHECKS(rondo_trainer_restore_checkpoint_file, 0, trainer, name);

  rondo_runner_reset_state(nullptr);
  rondo_trainer_reset_state(nullptr);
  EXPECT_EQ(rondo_model_count(nullptr, 0) + rondo_runner_count(nullptr, 0) +
                rondo_runner_arena_bytes(nullptr) + rondo_trainer_count(nullptr, 0) +
                rondo_trainer_memory(nullptr).arena_bytes + rondo_trainer_loss(nullptr) +
                rondo_trainer_class_count(nullptr) + rondo_trainer_progress(nullptr).epoch +
                rondo_trainer_checkpoint_bytes(nullptr),
            0);
}

TEST_F(CApi, ChecksEveryLengthAndEnumeration) {
  const rondo_shape too_deep = {9}, negative = {2, {-5, 3}};
  const std::pair<rondo_trainer_options, const char*> cases[] = {
      {{.loss = 259}, "loss 259"},
      {{.further_loss_count = 1}, "further_losses is NULL"},
      {{.optimizer = 5}, "optimizer 5"},
      {{.learning_rate = NAN}, "learning rate"},
      {{.batch_size = -1}, "batch size"},
      {{.decay = -1}, "decay -1"},
      {{.input_count = 1}, "shapes is NULL"},
      {{.sample_shapes = &too_deep, .input_count = 1}, "rank 9"},
      {{.sample_shapes = &negative, .input_count = 1}, "dimension of -5"},
      {{.sample_shapes = &negative, .input_count = SIZE_MAX}, "cannot have"},
      {{.arena_bytes = 64}, "arena is NULL"},
      {{.arena = x.data()}, "no arena_bytes"}};
  for (auto [options, text] : cases) {
    options.struct_size = sizeof options;
    EXPECT_REFUSED(rondo_trainer_prepare(&model, &options, &trainer, &error), text);
  }

  Prepare();
  ASSERT_C_OK(rondo_runner_prepare(&model, nullptr, &runner, &error));
  rondo_tensor_info info;
  EXPECT_REFUSED(rondo_model_tensor(&model, RONDO_ROLE_INPUT, 1, &info, &error), "no tensor 1");
  EXPECT_REFUSED(rondo_model_tensor(&model, 77, 0, &info, &error), "no tensor 0");
  EXPECT_REFUSED(rondo_runner_run(runner, &input, 2, &output, 1, &error), "got 2 input buffers");
  --output.size;
  EXPECT_REFUSED(rondo_runner_run(runner, &input, 1, &output, 1, &error), "has 47 elements");
  ++data.samples;
  EXPECT_REFUSED(rondo_trainer_step(trainer, &data, nullptr, &error), "expected 13");
  input.type = 256;
  EXPECT_REFUSED(rondo_trainer_step(trainer, &data, nullptr, &error), "element type 256");
}

}  // namespace
}  // namespace rondo::testing::c_api
