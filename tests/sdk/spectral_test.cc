// Models with Fourier transforms, saved and streamed.

#include <cmath>

#include "sdk/host/model_files.h"
#include "sdk/model_access.h"
#include "tests/sdk/models.h"
#include "tests/support/test_graph.h"

namespace rondo::testing {
namespace {

// Spectra of the signals, of their magnitudes, and the signals of the spectra.
Graph SpectraOf(int length, int dynamic_axes = 0) {
  TestGraph g;
  const TensorId x = g.Input({2, 20, 1}, DType::kFloat32, dynamic_axes);
  std::vector<float> ramp;
  for (int i = 0; i < length; ++i) ramp.push_back(0.5F + 0.125F * static_cast<float>(i));
  const TensorId frames =
      g.Op(OpCode::kStft, {x, g.Int(3), g.Constant(MakeConstant({length}, ramp))},
           DftAttributes{.onesided = true});
  return g.Finish({g.Op(OpCode::kComplexAbs, {frames}), frames,
                   g.Op(OpCode::kDft, {frames, g.Int(length)}, DftAttributes{true, true}),
                   g.Op(OpCode::kComplexAbs, {g.Op(OpCode::kDft, {frames, g.Int(3)})})});
}

TEST(SpectralModels, AreTheSameInCircleAndTflite) {
  Random random(1);
  for (const int length : {8, 7}) {
    for (const int dynamic_axes : {0, 0b11}) {
      const Graph graph = SpectraOf(length, dynamic_axes);
      const Tensor x = RandomTensor(random, dynamic_axes == 0 ? Shape{2, 20, 1} : Shape{3, 14, 1});
      for (const FileFormat format : {FileFormat::kCircle, FileFormat::kTflite}) {
        Model model = Must(FinishModel(graph, nullptr));
        for (int round = 0; round < 2; ++round) {
          model = Must(DecodeModel(Bytes::Own(Must(EncodeModel(model, format))), "", {}));
          const Graph& copy = ModelAccess::GraphOf(model);
          ExpectSameOutputs(copy, graph, {x});
          EXPECT_TRUE(copy.parameters.empty()) << "a transform has no weights";
          EXPECT_EQ(CountOps(copy, OpCode::kComplexAbs), format == FileFormat::kCircle ? 2
                                                         : length == 8                 ? 1
                                                                                       : 0);
        }
      }
    }
  }
}

TEST(SpectralModels, TheFirstCustomOperatorsStillOpen) {
  Random random(1);
  const Model frozen =
      Must(DecodeModel(ReadSourceFile("tests/data/frozen/spectral.circle"), "", {}));
  ExpectSameOutputs(ModelAccess::GraphOf(frozen), SpectraOf(8), {RandomTensor(random, {2, 20, 1})});
}

TEST(SpectralModels, StreamWithTheOverlapAsHistory) {
  const auto model_of = [](int samples) {
    TestGraph g;
    const TensorId padded =
        g.Op(OpCode::kPad,
             {g.Input({1, samples, 1}), g.Constant(MakeConstant<int>({3, 2}, {0, 0, 6, 0, 0, 0}))});
    const TensorId frames =
        g.Op(OpCode::kStft, {padded, g.Int(2), kNone, g.Int(8)}, DftAttributes{.onesided = true});
    const TensorId y = g.Op(
        OpCode::kGru, {g.Op(OpCode::kComplexAbs, {frames}), g.Weights({6, 5}), g.Weights({6, 2})},
        RecurrentAttributes{.batch_first = true});
    return Must(FinishModel(g.Finish({y}), nullptr));
  };
  std::vector<float> x;
  for (int i = 0; i < 24; ++i) x.push_back(0.2F * std::sin(static_cast<float>(i * i)));
  Runner whole = Must(Runner::Prepare(model_of(24)));
  Runner stream = Must(Runner::PrepareStream(model_of(12), {.input_shapes = {{1, 4, 1}}}));
  EXPECT_THAT(RunAll(stream, x),
              ::testing::Pointwise(::testing::FloatNear(1e-5F), RunAll(whole, x)));
  EXPECT_ERROR(Runner::PrepareStream(model_of(12), {.input_shapes = {{1, 3, 1}}}), "stride of 2");
}

}  // namespace
}  // namespace rondo::testing
