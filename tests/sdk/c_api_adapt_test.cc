// Adaptation, adapters and teachers from C.

#include <algorithm>

#include "rondo/adapt.h"
#include "tests/sdk/c_api.h"

namespace rondo::testing::c_api {
namespace {

TEST_F(CApi, AdaptsInTheCallersArena) {
  for (std::size_t i = 0; i < x.size(); ++i) x[i] += i / kSampleSize % 2 == 0 ? 1.0F : -1.0F;
  for (std::size_t i = 0; i < kSamples; ++i) labels[i] = i % 2 == 0 ? kClasses : 1;
  alignas(64) static std::byte arena[48 << 10];
  const rondo_trainer_options memory = {
      .struct_size = sizeof memory, .arena = arena, .arena_bytes = sizeof arena, .rank = 2};
  std::string adapter;
  rondo_adapt_options options = {.struct_size = sizeof options,
                                 .seed = 3,
                                 .new_classes = 1,
                                 .trainer = &memory,
                                 .write_adapter = Append,
                                 .context = &adapter};
  rondo_adapt_report report;
  ASSERT_C_OK(rondo_adapt(&model, &data, &options, &loaded, &report, &error));
  EXPECT_EQ(report.outcome, RONDO_ADAPT_ADAPTED);
  EXPECT_EQ(report.classes, kClasses + 1);
  EXPECT_GT(report.accuracy_after, report.accuracy_before + 0.3F);
  EXPECT_LE(report.arena_bytes, sizeof arena);

  rondo_model* applied = nullptr;
  ASSERT_C_OK(rondo_model_apply_adapter(&model, adapter.data(), adapter.size(), &applied, &error));
  EXPECT_EQ(Must(applied->model.Save()), Must(loaded->model.Save()));
  rondo_model_free(applied);

  options.new_classes = 0;
  EXPECT_REFUSED(rondo_adapt(&model, &data, &options, &applied, nullptr, &error), "label 4");
  EXPECT_REFUSED(rondo_adapt(&model, nullptr, nullptr, &applied, nullptr, &error), "data");
  EXPECT_EQ(applied, nullptr);
}

TEST_F(CApi, TrainsAnAdapterWithDropoutAndATeacher) {
  rondo_teacher* teacher = nullptr;
  ASSERT_C_OK(rondo_teacher_create(&model, 0.5F, 2, &teacher, &error));
  Prepare({.rank = 2, .dropout = 0.2F, .seed = 7, .teacher = teacher});
  rondo_teacher_free(teacher);
  ASSERT_C_OK(rondo_trainer_step(trainer, &data, nullptr, &error));
  std::string adapter;
  ASSERT_C_OK(rondo_trainer_write_adapter(trainer, Append, &adapter, &error));

  Trainer expected = Must(Trainer::Prepare(
      model.model,
      {.rank = 2, .dropout = 0.2F, .seed = 7, .teacher = Must(Teacher::From(model.model))}));
  ASSERT_OK(expected.Step(data_set));
  EXPECT_TRUE(std::ranges::equal(std::as_bytes(std::span(adapter)), Must(expected.SaveAdapter())));
}

}  // namespace
}  // namespace rondo::testing::c_api
