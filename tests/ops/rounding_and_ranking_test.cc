#include <cmath>
#include <numbers>

#include "ops/elementwise/fake_quant.h"
#include "tests/ops/op_case.h"

namespace rondo::testing {
namespace {

TEST(Atan2, GivesTheAngleInEachQuadrant) {
  constexpr double kEighth = std::numbers::pi / 4;
  ExpectOp({OpCode::kAtan2, {In({2, 1}, {2, -2}), In({2}, {2, -2})}},
           {{{2, 2}, {kEighth, 3 * kEighth, -kEighth, -3 * kEighth}}});
  const std::vector<std::vector<double>> none = {{0, 0}, {0, 0}};
  EXPECT_EQ(GradientsOfSum({OpCode::kAtan2, {In({2}, {0, kInfinity}), In({2}, {0, 1})}}), none);
}

TEST(TopK, SortsTheLargestOfEachRow) {
  ExpectOp({OpCode::kTopK, {In({2, 4}, {1, 4, 2, 3, -1, -4, 0, -3}), Longs({2})}, {}, 2},
           {{{2, 2}, {4, 3, 0, -1}}, {{2, 2}, {1, 3, 2, 0}}});
  for (const DType type : {kFloat32, kInt32, kInt64}) {
    ExpectForward({OpCode::kTopK, {In({5}, {3, 7, 3, 7, 3}, type), Longs({4})}, {}, 2},
                  {{{4}, {7, 7, 3, 3}}, {{4}, {1, 3, 0, 2}}});
  }
  ExpectRefusal({OpCode::kTopK, {Iota({3}), Longs({4})}, {}, 2}, "k is not from 0");
}

TEST(ScatterAdd, SumsTheUpdatesOfOnePlace) {
  ExpectOp({OpCode::kScatterAdd,
            {Iota({3, 2}), In({3, 1}, {2, 0, -1}, kInt32), In({3, 2}, {10, 11, 12, 13, 14, 15})}},
           {{{3, 2}, {12, 14, 2, 3, 28, 31}}});
  ExpectRefusal({OpCode::kScatterAdd, {Iota({3, 2}), Longs({3}), Iota({2})}}, "index 3 is outside");
}

TEST(FakeQuant, RoundsTiesToEvenAndSaturates) {
  const OpCase test = {
      OpCode::kFakeQuant, {In({5}, {-3, 0.25, 0.75, 0.9, 9})}, GridAttributes{0.5, 2, 0, 7}};
  ExpectForward(test, {{{5}, {-1, 0, 1, 1, 2.5}}});
  EXPECT_THAT(GradientsOfSum(test)[0], ::testing::ElementsAre(0, 1, 1, 1, 0));
  ExpectSoundGradients(test.graph(), test.inputs());
  ExpectRefusal({OpCode::kFakeQuant, {Iota({2})}, GridAttributes{0}}, "scale");
  ExpectRefusal({OpCode::kFakeQuant, {Iota({2})}, GridAttributes{1, 256}}, "zero point 256");
}

TEST(DynamicFakeQuant, SpansZeroAndTheWholeTensor) {
  const auto expect = [](const std::vector<double>& x, const std::vector<double>& y) {
    const OpCase test = {OpCode::kDynamicFakeQuant, {In({2, 2}, x)}};
    const Result<std::vector<Tensor>> outputs = RunGraph(test.graph(), test.inputs());
    ASSERT_OK(outputs);
    ExpectValues(outputs->front(), {2, 2}, y);
    EXPECT_THAT(GradientsOfSum(test)[0], ::testing::Each(1));
    ExpectSoundGradients(test.graph(), test.inputs());
  };
  expect({3, 5, 100.5, 510}, {4, 4, 100, 510});
  expect({-0.75, 0.25, 1.5, 254.25}, {-1, 0, 2, 254});
  expect({0, 0, 0, 0}, {0, 0, 0, 0});
}

}  // namespace
}  // namespace rondo::testing
