#include <cmath>

#include "tests/compile/compiled_model.h"

namespace rondo::testing {
namespace {

constexpr int kBatch = 4;

// Two slots of flash, whose power fails after some operations.
struct Flash {
  // As the header declares it.
  struct Storage {
    void* context;
    int (*erase)(void*, int);
    int (*write)(void*, int, std::size_t, const void*, std::size_t);
    int (*read)(void*, int, std::size_t, void*, std::size_t);
  };

  static int Erase(void* context, int slot) {
    auto& flash = *static_cast<Flash*>(context);
    std::string& bytes = flash.slots[slot];
    std::fill_n(bytes.begin(), --flash.power < 0 ? bytes.size() / 2 : bytes.size(), '\xff');
    return flash.power < 0 ? 1 : 0;
  }
  static int Write(void* context, int slot, std::size_t offset, const void* data,
                   std::size_t size) {
    auto& flash = *static_cast<Flash*>(context);
    EXPECT_TRUE(size == flash.page && offset % size == 0 &&
                offset + size <= flash.slots[slot].size());
    if (!flash.worn)
      flash.slots[slot].replace(offset, size / 2, static_cast<const char*>(data), size / 2);
    if (--flash.power < 0) return 1;
    if (!flash.worn) flash.slots[slot].replace(offset, size, static_cast<const char*>(data), size);
    return 0;
  }
  static int Read(void* context, int slot, std::size_t offset, void* data, std::size_t size) {
    auto& flash = *static_cast<Flash*>(context);
    if (slot == flash.unreadable) return 1;
    return flash.slots[slot].copy(static_cast<char*>(data), size, offset) == size ? 0 : 1;
  }

  Flash(std::size_t bytes, std::size_t page_bytes) : page(page_bytes) {
    slots[0] = slots[1] = std::string(bytes, '\xff');
  }
  const Storage* storage() { return &(callbacks = {this, Erase, Write, Read}); }

  std::array<std::string, 2> slots;
  std::size_t page;
  int power = 1 << 20;
  int unreadable = -1;
  bool worn = false;
  Storage callbacks = {};
};

class CompiledTraining : public CompiledModels {
 protected:
  float Train(std::vector<char>& arena) const {
    return Call<float>("net_train", arena.data(), x_.data(), y_.data());
  }

  Floats x_ = RandomFloats(kBatch * kWindow);
  std::vector<std::int32_t> y_ = {2, -1, 0, 3};
};

TEST_F(CompiledTraining, TakesTheWorkstationsStepsInItsBudget) {
  const Model model = Classifier(kSteps);
  const TrainerOptions options{.optimizer = Optimizer::kAdamW,
                               .learning_rate = 0.05F,
                               .batch_size = kBatch,
                               .clip_norm = 0.1F,
                               .schedule = {Decay::kCosine, 1, 4},
                               .rank = 2,
                               .dropout = 0.25F,
                               .seed = 7};
  const FirmwareReport roomy = Must(CompileFirmware(model, "out", {.training = options}));
  const std::size_t budget = roomy.arena_bytes + roomy.stack_bytes - 1;
  const FirmwareReport report =
      Must(CompileFirmware(model, "out", {.memory_budget = budget, .training = options}));
  EXPECT_GT(report.stretch, 0);
  EXPECT_LE(report.arena_bytes + report.stack_bytes, budget);
  ASSERT_NO_FATAL_FAILURE(Build());

  Trainer trainer = Must(Trainer::Prepare(model, options));
  const DataSet batch(kBatch, x_, y_);
  std::vector<char> arena = Start(report);
  std::vector<char> singly = Start(report);
  for (int step = 0; step < 4; ++step) {
    EXPECT_NEAR(Train(arena), Must(trainer.Step(batch)).loss, 1e-5);
    for (int i = 0; i < kBatch; ++i)
      Call<float>("net_accumulate", singly.data(), &x_[i * kWindow], &y_[i], 1.0F);
    EXPECT_EQ(Call("net_update", singly.data()), 0);
  }
  const Floats learnt = RunOnce(arena, x_.data());
  ExpectNear(learnt, RunOnWorkstation(Must(trainer.ToModel()), x_));
  EXPECT_EQ(RunOnce(singly, x_.data()), learnt);
  EXPECT_NEAR(Call<float>("net_loss", arena.data(), x_.data(), y_.data()), -std::log(learnt[y_[0]]),
              1e-5);

  // Bad data changes nothing, and the next step goes on as if it had not come.
  y_[2] = kClasses;
  EXPECT_TRUE(std::isnan(Train(arena)));
  EXPECT_EQ(Call("net_error", arena.data()), 7);
  y_[2] = 0;
  const float kept = std::exchange(x_.back(), std::nanf(""));
  EXPECT_TRUE(std::isnan(Train(arena)));
  EXPECT_EQ(Call("net_error", arena.data()), 6);
  x_.back() = kept;
  EXPECT_EQ(Train(arena), Train(singly));
  EXPECT_EQ(RunOnce(arena, x_.data()), RunOnce(singly, x_.data()));

  Flash flash(report.checkpoint_bytes, 256);
  ASSERT_EQ(Call("net_save", arena.data(), flash.storage()), 0);
  Write("slot", flash.slots[0]);
  ExpectNear(RunOnWorkstation(Must(ApplyFirmwareCheckpoint(model, {"slot"})), x_),
             RunOnce(arena, x_.data()));
}

TEST_F(CompiledTraining, CarriesStreamsFromWindowToWindow) {
  const Model model = Tagger(kSteps);
  const TrainerOptions options{
      .optimizer = Optimizer::kSgd, .learning_rate = 0.5F, .batch_size = kBatch, .stream = true};
  const FirmwareReport report =
      Must(CompileFirmware(model, "out", {.stream = true, .training = options}));
  ASSERT_NO_FATAL_FAILURE(Build());
  Trainer trainer = Must(Trainer::Prepare(model, options));
  const Floats y = RandomFloats(kBatch * kSteps * kClasses, 2);
  std::vector<char> arena = Start(report);
  for (int step = 0; step < 4; ++step) {
    if (step == 2) {
      trainer.ResetState();
      Call<void>("net_reset_training", arena.data());
    }
    EXPECT_NEAR(Call<float>("net_train", arena.data(), x_.data(), y.data()),
                Must(trainer.Step(DataSet(kBatch, x_, y))).loss, 1e-5)
        << step;
  }
}

TEST_F(CompiledTraining, FillsUpAFixedBatch) {
  const Model model = Classifier(kSteps, 3);
  const TrainerOptions options{.learning_rate = 0.05F, .batch_size = kBatch};
  const FirmwareReport report = Must(CompileFirmware(model, "out", {.training = options}));
  ASSERT_NO_FATAL_FAILURE(Build());
  Trainer trainer = Must(Trainer::Prepare(model, options));
  std::vector<char> arena = Start(report);
  for (int step = 0; step < 3; ++step)
    EXPECT_NEAR(Train(arena), Must(trainer.Step(DataSet(kBatch, x_, y_))).loss, 1e-5);
}

TEST_F(CompiledTraining, ACheckpointSurvivesAPowerCutAnywhere) {
  constexpr std::size_t kPage = 100;
  const Model model = Classifier(kSteps);
  const TrainerOptions options{
      .learning_rate = 0.05F, .batch_size = kBatch, .freeze = "dense_0/bias"};
  const FirmwareReport report =
      Must(CompileFirmware(model, "out", {.training = options, .page_bytes = kPage}));
  ASSERT_NO_FATAL_FAILURE(Build());
  std::vector<char> arena = Start(report);
  Flash flash(report.checkpoint_bytes, kPage);
  EXPECT_EQ(Call("net_restore", arena.data(), flash.storage()), 10);
  for (int save = 0; save < 3; ++save) {
    Train(arena);
    ASSERT_EQ(Call("net_save", arena.data(), flash.storage()), 0);
  }
  const Floats older = RunOnce(arena, x_.data());
  Train(arena);
  const Floats newer = RunOnce(arena, x_.data());
  ASSERT_NE(older, newer);

  Flash whole = flash;
  ASSERT_EQ(Call("net_save", std::vector(arena).data(), whole.storage()), 0);
  const int operations = flash.power - whole.power;
  for (int power = 0; power <= operations; ++power) {
    Flash cut = flash;
    cut.power = power;
    std::vector<char> saving = arena;
    EXPECT_EQ(Call("net_save", saving.data(), cut.storage()), power == operations ? 0 : 9);
    std::vector<char> woken = Start(report);
    ASSERT_EQ(Call("net_restore", woken.data(), cut.storage()), 0) << power;
    const Floats found = RunOnce(woken, x_.data());
    // The half of the last page that was lost may have been padding.
    EXPECT_TRUE(found == (power == operations ? newer : older) ||
                (power == operations - 1 && found == newer))
        << power;
    if (power % 16 != 0 && power != operations) continue;
    Write("0", cut.slots[0]);
    Write("1", cut.slots[1]);
    ExpectNear(RunOnWorkstation(Must(ApplyFirmwareCheckpoint(model, {"0", "1"})), x_), found);
  }

  // The optimizer goes on where it was.
  std::vector<char> woken = Start(report);
  ASSERT_EQ(Call("net_restore", woken.data(), flash.storage()), 0);
  Train(woken);
  EXPECT_EQ(RunOnce(woken, x_.data()), newer);
  flash.unreadable = 0;  // The newest.
  const std::array<std::string, 2> before = flash.slots;
  EXPECT_EQ(Call("net_save", woken.data(), flash.storage()), 9);
  EXPECT_EQ(flash.slots, before);
  flash.unreadable = -1;
  flash.worn = true;
  EXPECT_EQ(Call("net_save", woken.data(), flash.storage()), 9);

  Write("0", flash.slots[0]);
  Write("1", flash.slots[1]);
  EXPECT_ERROR(ApplyFirmwareCheckpoint(model, {"1"}), "not a Rondo checkpoint");
  EXPECT_ERROR(ApplyFirmwareCheckpoint(Tagger(kSteps), {"0"}), "another model");
}

TEST_F(CompiledTraining, ACheckpointSuitsAnotherBuildOfItsModelAlone) {
  // The two differ in a frozen layer.
  const auto with_gain = [](float gain) {
    return BuildModel({1, kWindow}, [gain](TestGraph& g, TensorId x) {
      const TensorId scaled = g.Op(OpCode::kMul, {x, g.Constant(MakeConstant<float>({1}, {gain}))});
      return Ids{
          g.Op(OpCode::kSoftmax, {Dense(g, scaled, kWindow, kClasses)}, SoftmaxAttributes{})};
    });
  };
  const TrainerOptions first{.batch_size = kBatch};
  const TrainerOptions reworded{
      .learning_rate = 0.1F, .batch_size = 2, .trainable = "dense_0", .sample_shapes = {{kWindow}}};
  const FirmwareReport report = Must(CompileFirmware(with_gain(2), "out", {.training = first}));
  const FirmwareReport later =
      Must(CompileFirmware(with_gain(2), "out", {.name = "later", .training = reworded}));
  const FirmwareReport other =
      Must(CompileFirmware(with_gain(3), "out", {.name = "other", .training = first}));
  EXPECT_ERROR(CompileFirmware(with_gain(2), "out", {.name = "Later"}), "only in case");
  ASSERT_NO_FATAL_FAILURE(Build());
  Flash flash(later.checkpoint_bytes, 256);
  std::vector<char> arena = Start(report);
  Train(arena);
  ASSERT_EQ(Call("net_save", arena.data(), flash.storage()), 0);
  EXPECT_EQ(Call("other_restore", Start(other, "other_init").data(), flash.storage()), 10);
  std::vector<char> updated = Start(later, "later_init");
  ASSERT_EQ(Call("later_restore", updated.data(), flash.storage()), 0);
  EXPECT_EQ(RunOnce(updated, x_.data(), kClasses, "later_run"), RunOnce(arena, x_.data()));
  ASSERT_EQ(Call("later_save", updated.data(), flash.storage()), 0);
  flash.slots[0].assign(flash.slots[0].size(), '\xff');
  EXPECT_EQ(Call("net_restore", arena.data(), flash.storage()), 0);
}

TEST_F(CompiledTraining, KeepsAnIntegerModelsPortsAndTakesShapesFromTheSamples) {
  Must(CompileFirmware(LoadSource("tests/data/quantized/classifier_uint8.tflite"), "codes",
                       {.training = TrainerOptions()}));
  EXPECT_THAT(Read("codes/net.h"), ::testing::HasSubstr("const uint8_t* input, uint8_t* output)"));
  const Model any_length = BuildModel(
      {1, kSteps, kFeatures},
      [](TestGraph& g, TensorId x) { return Ids{Recurrent(g, x, kFeatures)[1]}; }, 1 << 1);
  Must(CompileFirmware(any_length, "out",
                       {.training = TrainerOptions{.sample_shapes = {{9, kFeatures}}}}));
  EXPECT_THAT(Read("out/net.h"), ::testing::HasSubstr("NET_INPUT_SHAPE {1, 9, 3}"));
}

}  // namespace
}  // namespace rondo::testing
