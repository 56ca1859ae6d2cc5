// Parameters by the names that the file gives them, whatever loading has made of them.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "passes/canonical/master_weights.h"
#include "rondo/gradcheck.h"
#include "rondo/inspect.h"
#include "sdk/host/model_files.h"
#include "sdk/model_access.h"
#include "tests/sdk/models.h"

namespace rondo::testing {
namespace {

std::string NamesIn(std::span<const TensorInfo> parameters) {
  std::string text;
  for (const TensorInfo& parameter : parameters)
    text += parameter.name + parameter.shape.ToString() + " ";
  return text;
}

class FileNamesTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!ReadsOnnx()) GTEST_SKIP();
  }

  static Model Decoded(const Bytes& file) { return Must(DecodeModel(file, "", {})); }
  static Trainer TrainerOf(const Model& model, const std::string& trainable) {
    return Must(Trainer::Prepare(model, {.loss = Loss::kMse,
                                         .optimizer = Optimizer::kSgd,
                                         .learning_rate = 0.1F,
                                         .trainable = trainable,
                                         .weight_decay = 0.1F}));
  }
  float LossOf(const Model& model) const {
    return Must(TrainerOf(model, "none").Evaluate(data_)).loss;
  }

  // The file with other values in the tensor that has the old ones. Failing to find those throws.
  static Bytes Patched(const Bytes& file, const Floats& old, const Floats& values) {
    std::vector<std::byte> bytes(file.view().begin(), file.view().end());
    const auto wanted = std::as_bytes(std::span(old));
    const auto found = std::find_end(bytes.begin(), bytes.end(), wanted.begin(), wanted.end());
    if (found == bytes.end()) throw std::runtime_error("the file lacks these values in this order");
    std::memcpy(&*found, values.data(), wanted.size());
    return Bytes::Own(std::move(bytes));
  }

  // One step on the tensor gives what editing those bytes of the file gives, along the gradient
  // that editing them shows.
  void ExpectTrainsExactly(const Bytes& file, const std::string& name) {
    SCOPED_TRACE(name);
    Trainer trainer = TrainerOf(Decoded(file), name);
    ASSERT_EQ(trainer.parameters().size(), 1U);
    EXPECT_EQ(trainer.parameters()[0].name, name);
    const Floats start = WeightsOf(trainer);
    ASSERT_OK(trainer.Accumulate(data_));
    const Floats gradient = GradientsOf(trainer);
    constexpr float kStep = 0.01F;
    const Floats direction = RandomFloats(start.size());
    Floats ahead = start;
    Floats behind = start;
    float slope = 0;
    for (std::size_t i = 0; i < start.size(); ++i) {
      const float move = std::copysign(direction[i], gradient[i]);
      ahead[i] += kStep * move;
      behind[i] -= kStep * move;
      slope += gradient[i] * move;
    }
    const float rise = LossOf(Decoded(Patched(file, start, ahead))) -
                       LossOf(Decoded(Patched(file, start, behind)));
    ASSERT_GT(slope, 1e-3);
    EXPECT_NEAR(rise / (2 * kStep), slope, 0.02 * slope);

    ASSERT_OK(trainer.Update());
    const Model tuned = Must(trainer.ToModel());
    const float expected = LossOf(Decoded(Patched(file, start, WeightsOf(trainer))));
    EXPECT_NEAR(LossOf(tuned), expected, 1e-6);
    for (const FileFormat format : {FileFormat::kCircle, FileFormat::kOnnx})
      EXPECT_NEAR(LossOf(Decoded(Bytes::Own(Must(EncodeModel(tuned, format))))), expected, 1e-6);
    Floats stored(start.size());
    ASSERT_OK(tuned.ReadParameter(name, stored));
    EXPECT_EQ(stored, WeightsOf(trainer));
  }

  const Bytes mixed_ = ReadSourceFile("tests/data/parameters/mixed.onnx");
  const Bytes admitting_ = ReadSourceFile("tests/data/parameters/admitting_gru.onnx");
  const Floats x_ = ReadFloats("tests/data/parameters/x.npy");
  const Floats y_ = ReadFloats("tests/data/parameters/y.npy");
  const DataSet data_{6, x_, y_};
};

TEST_F(FileNamesTest, EachTensorTrainsAsIfTheFileWereEdited) {
  for (const char* name : {"W", "R", "B", "head_weight", "decay", "gamma", "variance", "h0"})
    ExpectTrainsExactly(mixed_, name);
  for (const char* name : {"W", "b", "U"}) ExpectTrainsExactly(admitting_, name);
}

TEST_F(FileNamesTest, ATrainerOfLayersTakesTheFilesNamesToo) {
  const Model model = Decoded(mixed_);
  Trainer layers = TrainerOf(model, "all");
  Trainer stored = TrainerOf(model, "B");
  ASSERT_OK(layers.Accumulate(data_));
  ASSERT_OK(stored.Accumulate(data_));
  Floats values(32);
  ASSERT_OK(layers.ReadGradient("B", values));
  ExpectNear(values, GradientsOf(stored));
  values = RandomFloats(32);
  ASSERT_OK(layers.WriteParameter("B", values));
  EXPECT_EQ(LossOf(Must(layers.ToModel())),
            LossOf(Decoded(Patched(mixed_, WeightsOf(stored), values))));
  EXPECT_ERROR(layers.ReadParameter("B", std::span(values).first(4)), "has shape [2,16]");
  EXPECT_ERROR(layers.ReadParameter("decay", std::span(values).first(4)), "is not among");
}

TEST_F(FileNamesTest, TheGradientsOfAnyConstantAreSound) {
  const GradcheckReport report =
      Must(Gradcheck(Decoded(mixed_), {.trainable = "decay,gamma,B,h0,dense_0"}));
  EXPECT_EQ(report.gradients.size(), 6U);
  EXPECT_EQ(report.failed, 0);
  for (const CheckedGradient& gradient : report.gradients) EXPECT_GT(gradient.largest, 1e-3);
}

TEST_F(FileNamesTest, LayersComeFirstAndNothingIsTakenTwice) {
  const Model model = Decoded(mixed_);
  const auto names = [&](const char* trainable) {
    return NamesIn(TrainerOf(model, trainable).parameters());
  };
  EXPECT_EQ(names("*"), NamesIn(model.parameters()));
  EXPECT_EQ(names("all,decay"), NamesIn(model.parameters()) + "decay[4] ");
  EXPECT_EQ(names("*bias"), names("*/*bias"));
  EXPECT_EQ(names("file:*bias"), "head_bias[2] ");
  EXPECT_EQ(names("W,W,lstm_1/input_weights"), "lstm_1/input_weights[8,3] W[24] ");
  EXPECT_ERROR(Trainer::Prepare(model, {.trainable = "gamma,gama"}), "no parameter matches 'gama'");
}

TEST_F(FileNamesTest, InspectingShowsEachTensorAndWhereItWent) {
  const InspectReport report = Must(Inspect(Decoded(mixed_)));
  std::map<std::string, std::vector<std::string>> holders;
  for (std::size_t i = 0; i < report.file_tensors.size(); ++i)
    holders[report.file_tensors[i].name + report.file_tensors[i].shape.ToString()] =
        report.holders[i];
  EXPECT_THAT(holders.at("W[2,8,3]"),
              ::testing::ElementsAre("lstm_0/input_weights", "lstm_1/input_weights"));
  EXPECT_THAT(holders.at("head_weight[4,2]"), ::testing::ElementsAre("dense_0/weights"));
  for (const char* outside : {"decay[4]", "gamma[3]", "h0[2,1,2]", "start[1,4]"})
    EXPECT_TRUE(holders.at(outside).empty());
  EXPECT_EQ(holders.size(), 12U);
}

TEST_F(FileNamesTest, AModelThatNoPassHasSeenHasItsConstantsToo) {
  const std::vector<std::byte> file = Must(Decoded(mixed_).Save());
  EXPECT_THAT(NamesIn(TrainerOf(Must(Model::LoadFused(file)), "decay").parameters()),
              ::testing::StartsWith("decay["));
}

TEST_F(FileNamesTest, LayersKeepTheirNamesWhereMoreFusesThanAtFirst) {
  const Model model = Decoded(admitting_);
  const std::string names =
      "gru_0/input_weights[12,3] gru_0/recurrent_weights[12,4] gru_0/input_bias[12] "
      "dense_2/weights[2,4] dense_2/bias[2] ";
  EXPECT_EQ(NamesIn(model.parameters()), names);
  const std::vector<std::byte> file = Must(model.Save());
  EXPECT_EQ(NamesIn(Must(Model::LoadFused(file)).parameters()), names);
  EXPECT_EQ(NamesIn(Decoded(Bytes::Own(Must(EncodeModel(model, FileFormat::kOnnx)))).parameters()),
            names);

  // The cell was the dense layers 0 and 1.
  Trainer former = TrainerOf(model, "dense_0/weights");
  Trainer stored = TrainerOf(model, "W");
  ASSERT_OK(former.Step(data_));
  ASSERT_OK(stored.Step(data_));
  EXPECT_EQ(NamesIn(former.parameters()), "dense_0/weights[12,3] ");
  Floats weights(36);
  ASSERT_OK(Must(former.ToModel()).ReadParameter("dense_0/weights", weights));
  EXPECT_EQ(weights, WeightsOf(stored));
}

TEST(FileNames, ANumberThatFusingAbsorbsAtOneReaderTrainsAtAll) {
  using enum OpCode;
  TestGraph g;
  const TensorId x = g.Input({1, 4});
  const TensorId epsilon = g.Float(0.5F);
  g.graph().tensors[epsilon].name = "epsilon";
  const auto mean = [&](TensorId id) {
    return g.Op(kMean, {id, g.Ints({1})}, ReduceAttributes{true});
  };
  const TensorId centre = mean(x);
  const TensorId variance = mean(g.Op(kSquaredDifference, {x, centre}));
  const TensorId normal =
      g.Op(kMul, {g.Op(kSub, {x, centre}), g.Op(kRsqrt, {g.Op(kAdd, {variance, epsilon})})});
  const Model unfused = Must(
      ModelFromLoaded(g.Finish({g.Op(kMul, {g.Op(kTanh, {normal}), epsilon})}), {.fuse = false}));
  const std::vector<std::byte> file = Must(unfused.Save());
  const Model fused = Must(Model::Load(file));
  ASSERT_EQ(CountOps(ModelAccess::GraphOf(fused), kLayerNorm), 1);
  const Floats input = RandomFloats(4);
  const Floats target = RandomFloats(4, 2);
  ExpectNear(GradientsFor(fused, {.trainable = "epsilon"}, {1, input, target}),
             GradientsFor(unfused, {.trainable = "epsilon"}, {1, input, target}));
}

TEST(FileNames, OneGateOfAJoinedMatrixTrainsAlone) {
  for (const DType type : {DType::kFloat32, DType::kFloat16}) {
    TestGraph g;
    Ids w;
    for (const char* name : {"Wz", "Wr", "Wn", "Uz", "Ur", "Un"}) {
      Tensor tensor = g.graph().tensors[g.Weights({2, 2})];
      tensor.name = name;
      if (type != DType::kFloat32) {
        const Floats values(tensor.values<float>().begin(), tensor.values<float>().end());
        tensor.type = type;
        ASSERT_OK(StoreValues(tensor, values));
      }
      w.push_back(g.Constant(tensor));
      if (type != DType::kFloat32) w.back() = g.Op(OpCode::kDequantize, {w.back()});
    }
    using enum OpCode;
    TensorId h = g.Weights({1, 2});
    for (const TensorId x : g.Ops(kUnpack, {g.Input({1, 3, 2})}, 3, AxisAttributes{1})) {
      const auto sum = [&](int gate, TensorId state) {
        return g.Op(kAdd, {g.Op(kDense, {x, w[gate]}), g.Op(kDense, {state, w[3 + gate]})});
      };
      const TensorId n = g.Op(kTanh, {sum(2, g.Op(kMul, {g.Op(kLogistic, {sum(1, h)}), h}))});
      h = g.Op(kAdd, {n, g.Op(kMul, {g.Op(kLogistic, {sum(0, h)}), g.Op(kSub, {h, n})})});
    }
    const Model model = Must(ModelFromLoaded(g.Finish({h}), {}));
    Trainer trainer = Must(Trainer::Prepare(
        model, {.optimizer = Optimizer::kAdamW, .learning_rate = 0.1F, .trainable = "Wr"}));
    ASSERT_OK(trainer.Step({1, RandomFloats(6), RandomFloats(2)}));
    Floats before(12);
    Floats after(12);
    ASSERT_OK(model.ReadParameter("gru_0/input_weights", before));
    ASSERT_OK(Must(trainer.ToModel()).ReadParameter("gru_0/input_weights", after));
    for (int i = 0; i < 12; ++i) EXPECT_EQ(after[i] != before[i], i / 4 == 1) << i;
  }
}

}  // namespace
}  // namespace rondo::testing
