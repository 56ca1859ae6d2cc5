#include "rondo/update.h"

#include <cmath>
#include <cstring>

#include "base/checksum.h"
#include "tests/sdk/c_api.h"

namespace rondo::testing {
namespace {

class Updates : public ::testing::Test, public ByteSink {
 protected:
  static constexpr std::size_t kHeaderBytes = 56;

  Updates() {
    update_.reserve(1 << 16);
    EXPECT_OK(sender_.Step({4, RandomFloats(4 * kSteps * kFeatures), RandomLabels(4)}));
  }

  Status Write(std::span<const std::byte> bytes) override {
    EXPECT_LE(bytes.size(), 256U);
    update_.insert(update_.end(), bytes.begin(), bytes.end());
    return {};
  }
  float Send(const UpdateOptions& options = {}) {
    update_.clear();
    return Must(WriteUpdate(sender_, base_, *this, options));
  }
  // Changes the update, and leaves its checksum sound.
  template <class T>
  void Forge(std::size_t offset, T value) {
    std::memcpy(&update_[offset], &value, sizeof(value));
    Checksum checksum;
    checksum.Add(std::span(update_).first(update_.size() - 8));
    const std::uint64_t sum = checksum.value();
    std::memcpy(&update_[update_.size() - 8], &sum, 8);
  }
  double DistanceMoved() const {
    const Floats weights = WeightsOf(receiver_);
    double squares = 0;
    for (std::size_t i = 0; i < weights.size(); ++i) squares += std::pow(weights[i] - base_[i], 2);
    return std::sqrt(squares);
  }

  const Model model_ = Classifier(kSteps);
  Trainer sender_ =
      Must(Trainer::Prepare(model_, {.optimizer = Optimizer::kSgd, .learning_rate = 1}));
  Trainer receiver_ = Must(Trainer::Prepare(model_));
  const Floats base_ = WeightsOf(receiver_);
  std::vector<std::byte> update_;
};

TEST_F(Updates, CarryTheWeightsWithoutAllocating) {
  for (const DType type : {DType::kFloat32, DType::kInt8}) {
    receiver_ = Must(Trainer::Prepare(model_));
    const std::size_t allocations = AllocationCount();
    const float norm = Send({type});
    ASSERT_OK(ApplyUpdate(receiver_, update_));
    EXPECT_EQ(AllocationCount(), allocations);
    EXPECT_EQ(update_.size(), UpdateBytes(sender_, {type}));
    EXPECT_NEAR(DistanceMoved(), norm, 0.01 * norm);
    ExpectNear(WeightsOf(receiver_), WeightsOf(sender_), type == DType::kInt8 ? norm / 250 : 1e-7F);
  }
}

TEST_F(Updates, AreClippedByEitherSide) {
  const float norm = Send();
  EXPECT_FLOAT_EQ(Must(ApplyUpdate(receiver_, update_, norm / 4)), norm);
  EXPECT_NEAR(DistanceMoved(), norm / 4, 1e-5);
  receiver_ = Must(Trainer::Prepare(model_));
  EXPECT_FLOAT_EQ(Send({.clip_norm = norm / 2}), norm);
  ASSERT_OK(ApplyUpdate(receiver_, update_, norm));
  EXPECT_NEAR(DistanceMoved(), norm / 2, 1e-5);
}

TEST_F(Updates, AnyDamageIsRefusedAndChangesNothing) {
  Send({DType::kInt8});
  for (std::size_t i = 0; i < update_.size(); ++i) {
    EXPECT_FALSE(ApplyUpdate(receiver_, std::span(update_).first(i)).ok()) << i;
    update_[i] ^= std::byte{0x10};
    EXPECT_FALSE(ApplyUpdate(receiver_, update_).ok()) << i;
    update_[i] ^= std::byte{0x10};
  }
  Forge(kHeaderBytes + 66, std::uint16_t{0x7f80});  // The second block's scale is infinite.
  EXPECT_ERROR(ApplyUpdate(receiver_, update_), "not finite");
  for (const float value : {NAN, INFINITY, 3e38F}) {
    Send();
    Forge(update_.size() - 12, value);
    EXPECT_ERROR(ApplyUpdate(receiver_, update_, 1), "not finite");
  }
  EXPECT_EQ(WeightsOf(receiver_), base_);
}

TEST_F(Updates, FitOneModelAndOneSetOfWeights) {
  Send();
  Trainer other = Must(Trainer::Prepare(Tagger(kSteps)));
  EXPECT_ERROR(ApplyUpdate(other, update_), "another model");
  other = Must(Trainer::Prepare(model_, {.trainable = "last:1"}));
  EXPECT_ERROR(ApplyUpdate(other, update_), "other trainable parameters");
  EXPECT_ERROR(ApplyUpdate(sender_, update_), "other weights");

  // The same head, on layers that have changed.
  const Floats head = WeightsOf(other);
  update_.clear();
  ASSERT_OK(WriteUpdate(other, head, *this));
  const TensorInfo& first = receiver_.parameters()[0];
  ASSERT_OK(receiver_.WriteParameter(first.name, Floats(first.shape.size())));
  other = Must(Trainer::Prepare(Must(receiver_.ToModel()), {.trainable = "last:1"}));
  EXPECT_ERROR(ApplyUpdate(other, update_), "another model");
}

// It was made by setting the bias to i - 1.5.
TEST(FrozenUpdates, Version1Applies) {
  Trainer trainer = Must(
      Trainer::Prepare(LoadSource("bench/workloads/tiny.tflite"), {.trainable = "dense_0/bias"}));
  ASSERT_OK(ApplyUpdate(trainer, ReadSourceFile("tests/data/frozen/v1.update").view()));
  ExpectNear(WeightsOf(trainer), {-1.5F, -0.5F, 0.5F, 1.5F}, 0.01F);
}

}  // namespace

namespace c_api {

TEST_F(CApi, UpdatesGoFromOneTrainerToAnother) {
  Prepare();
  Floats base(rondo_trainer_weight_count(trainer));
  ASSERT_C_OK(rondo_trainer_read_weights(trainer, base.data(), base.size(), &error));
  EXPECT_EQ(base, Read());
  ASSERT_C_OK(rondo_trainer_step(trainer, &data, nullptr, &error));
  const Floats trained = Read();
  const rondo_update_options options = {sizeof options, RONDO_INT8};
  std::string update;
  EXPECT_REFUSED(rondo_trainer_write_update(trainer, base.data(), 1, &options, Append, &update,
                                            nullptr, &error),
                 "got 1 weights");
  ASSERT_C_OK(rondo_trainer_write_update(trainer, base.data(), base.size(), &options, Append,
                                         &update, nullptr, &error));
  EXPECT_EQ(update.size(), rondo_trainer_update_bytes(trainer, RONDO_INT8));

  Prepare();
  EXPECT_EQ(rondo_trainer_apply_update(trainer, update.data(), 99, 0, nullptr, &error),
            RONDO_INVALID_FILE);
  float norm = 0;
  ASSERT_C_OK(rondo_trainer_apply_update(trainer, update.data(), update.size(), 0, &norm, &error));
  EXPECT_GT(norm, 0);
  ExpectNear(Read(), trained, 1e-5F);
}

}  // namespace c_api
}  // namespace rondo::testing
