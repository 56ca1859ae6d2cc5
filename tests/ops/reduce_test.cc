// The ops that look along axes: reductions, softmax and normalisation.

#include <cmath>
#include <limits>

#include "tests/ops/op_case.h"

namespace rondo::testing {
namespace {

using enum OpCode;

TEST(CumSum, RunsEitherWayWithOrWithoutItsOwnElement) {
  const auto test = [](const Argument& x, int axis, CumSumAttributes attributes) {
    return OpCase{kCumSum, {x, Longs({axis})}, attributes};
  };
  ExpectOp(test(Iota({2, 3}), 1, {}), {{{2, 3}, {0, 1, 3, 3, 7, 12}}});
  ExpectOp(test(Iota({2, 3}), -1, {.exclusive = true}), {{{2, 3}, {0, 0, 1, 0, 3, 7}}});
  ExpectOp(test(Iota({2, 2, 2}), 1, {.reverse = true}), {{{2, 2, 2}, {2, 4, 2, 3, 10, 12, 6, 7}}});
  ExpectOp(test(Iota({3, 2}), 0, {true, true}), {{{3, 2}, {6, 8, 4, 5, 0, 0}}});
  ExpectForward(test(In({3}, {-1, 5, -7}, kInt64), 0, {}), {{{3}, {-1, 4, -3}}});
  ExpectForward(test(In({2}, {INT32_MAX, 1}, kInt32), 0, {}), {{{2}, {INT32_MAX, INT32_MIN}}});
  ExpectRefusal(test(Iota({2, 3}), 2, {}), "axis");
}

TEST(Reductions, MatchTheirDefinitionsOverEverySetOfAxes) {
  struct Row {
    OpCode op;
    double identity;
    double (*combine)(double, double);
  };
  const Row rows[] = {{kSum, 0, [](double a, double b) { return a + b; }},
                      {kMean, 0, [](double a, double b) { return a + b; }},
                      {kReduceProd, 1, [](double a, double b) { return a * b; }},
                      {kReduceMax, -kInfinity, std::fmax},
                      {kReduceMin, kInfinity, std::fmin}};
  const Argument x = Noise({2, 3, 5});
  const std::vector<double> values = ValuesOf(x.tensor);
  for (const Row& row : rows) {
    for (int mask = 0; mask < 8; ++mask) {
      Expected y = {x.tensor.shape};
      std::vector<std::int64_t> axes;
      for (int axis = 0; axis < 3; ++axis) {
        if ((mask >> axis & 1) == 0) continue;
        axes.push_back(axis - 3);
        y.shape[axis] = 1;
      }
      y.values.assign(y.shape.size(), row.identity);
      for (int i = 0; i < 30; ++i) {
        const Shape& s = y.shape;
        double& result = y.values[(i / 15 % s[0] * s[1] + i / 5 % 3 % s[1]) * s[2] + i % 5 % s[2]];
        result = row.combine(result, values[i] * (row.op == kMean ? y.values.size() / 30.0 : 1));
      }
      ExpectOp({row.op, {x, Longs(axes)}, ReduceAttributes{true}}, {y});
    }
    if (row.op != kMean)
      ExpectForward({row.op, {Iota({0, 1}), Longs({0})}}, {{{1}, {row.identity}}});
  }
}

TEST(Reductions, TakeIntegersAndBooleans) {
  const std::pair<OpCode, std::vector<double>> rows[] = {{kSum, {-7, 5}},
                                                         {kMean, {-3, 2}},
                                                         {kReduceProd, {12, 0}},
                                                         {kReduceMax, {-3, 5}},
                                                         {kReduceMin, {-4, 0}}};
  for (const auto& [op, y] : rows) {
    ExpectForward({op, {In({2, 2}, {-3, -4, 5, 0}, DType::kInt32), Longs({1, 1})}}, {{{2}, y}});
  }
  const Argument flags = In({3, 2}, {0, 0, 0, 1, 1, 1}, DType::kBool);
  ExpectForward({kReduceAll, {flags, Longs({1})}}, {{{3}, {0, 0, 1}}});
  ExpectForward({kReduceAny, {flags, Longs({1})}}, {{{3}, {0, 1, 1}}});
  ExpectRefusal({kSum, {flags, Longs({1})}}, "input 0 is bool");
  ExpectRefusal({kSum, {Iota({2}), Longs({1})}}, "axis 1 is outside");
}

TEST(Reductions, HaveGradientsAtTiesAndZeros) {
  EXPECT_THAT(GradientsOfSum({kReduceMax, {In({3}, {2, 1, 2}), Longs({0})}})[0],
              ::testing::ElementsAre(0.5, 0, 0.5));
  ExpectOp({kReduceProd, {In({2, 3}, {2, 0, 3, 0, 0, 4}), Longs({1})}}, {{{2}, {0, 0}}});
}

TEST(Reductions, FindTheFirstExtreme) {
  for (const DType type : {DType::kFloat32, DType::kInt8, DType::kInt64}) {
    const Argument x = In({2, 3}, {1, 4, 4, 2, -1, -1}, type);
    ExpectForward({kArgMax, {x}, ArgAttributes{-1}}, {{{2}, {1, 0}}});
    ExpectForward({kArgMin, {x}, ArgAttributes{-1}}, {{{2}, {0, 1}}});
    ExpectForward({kArgMax, {x}, ArgAttributes{0, DType::kInt32}}, {{{3}, {1, 0, 0}}});
  }
  ExpectRefusal({kArgMax, {Iota({0, 2})}}, "is empty");
  ExpectRefusal({kArgMax, {Iota({2})}, ArgAttributes{0, DType::kBool}}, "output type is bool");
}

TEST(RowOps, RescaleTheLastAxis) {
  const double two = std::log(2.0);
  const Argument x = In({2, 3}, {0, two, 0, 1, 1, 1 + 2 * two});
  ExpectOp({kSoftmax, {x}}, {{{2, 3}, {0.25, 0.5, 0.25, 1 / 6.0, 1 / 6.0, 4 / 6.0}}});
  ExpectOp({kSoftmax, {x}, SoftmaxAttributes{-1}},
           {{{2, 3}, {0.4, 0.2, 0.4, 4 / 9.0, 4 / 9.0, 1 / 9.0}}});
  const double six = std::log(6.0);
  ExpectOp({kLogSoftmax, {x}}, {{{2, 3}, {-2 * two, -two, -2 * two, -six, -six, 2 * two - six}}});
  ExpectOp({kL2Normalize, {In({2, 2}, {3, -4, 0, 2})}}, {{{2, 2}, {0.6, -0.8, 0, 1}}});
  ExpectForward({kL2Normalize, {In({2}, {0, 0})}}, {{{2}, {0, 0}}});
  ExpectForward({kSoftmax, {In({2}, {1000, -kInfinity})}}, {{{2}, {1, 0}}});
  ExpectForward({kLogSoftmax, {In({2}, {1000, 0})}}, {{{2}, {0, -1000}}});
  ExpectRefusal({kSoftmax, {Iota({})}}, "expected rank 1 or more");
}

TEST(Norms, MatchTheirDefinitions) {
  // For each element of [2,3,4]: the group that it shares its moments with, and its scale's index.
  struct Row {
    OpCode op;
    int axis;
    int entries;
    int (*group)(int);
    int (*entry)(int);
  };
  const Row rows[] = {
      {kLayerNorm, -1, 4, [](int i) { return i / 4; }, [](int i) { return i % 4; }},
      {kLayerNorm, 1, 12, [](int i) { return i / 12; }, [](int i) { return i % 12; }},
      {kInstanceNorm, 1, 3, [](int i) { return i / 4; }, [](int i) { return i / 4 % 3; }},
      {kInstanceNorm, -1, 4, [](int i) { return i / 12 * 4 + i % 4; }, [](int i) { return i % 4; }},
  };
  const Argument x = Noise({2, 3, 4});
  const std::vector<double> values = ValuesOf(x.tensor);
  for (const Row& row : rows) {
    for (const int entries : {row.entries, 1, 0}) {
      const bool outside = entries == 1;
      OpCase test = {row.op, {x}, NormAttributes{row.axis, 0.125, outside}};
      std::vector<double> scale = {1};
      std::vector<double> shift = {0};
      if (entries > 0) {
        test.arguments = {x, Noise({entries}, 1, 2).As(Argument::kParameter), Noise({entries})};
        scale = ValuesOf(test.arguments[1].tensor);
        shift = ValuesOf(test.arguments[2].tensor);
      }
      Expected y = {x.tensor.shape};
      for (int i = 0; i < 24; ++i) {
        double count = 0, sum = 0, squares = 0;
        for (int j = 0; j < 24; ++j) {
          if (row.group(j) != row.group(i)) continue;
          count += 1;
          sum += values[j];
          squares += values[j] * values[j];
        }
        const double mean = sum / count;
        const double variance = squares / count - mean * mean;
        const double deviation =
            outside ? std::sqrt(variance) + 0.125 : std::sqrt(variance + 0.125);
        const std::size_t entry = row.entry(i) % scale.size();
        y.values.push_back(scale[entry] * (values[i] - mean) / deviation + shift[entry]);
      }
      ExpectOp(test, {y});
    }
  }
  ExpectRefusal({kLayerNorm, {x, Iota({3})}}, "input 1 has 3 elements, expected 4");
  ExpectRefusal({kInstanceNorm, {x, {}, Iota({3})}}, "input 2 has 3 elements, expected 4");
  ExpectRefusal({kInstanceNorm, {x}, NormAttributes{0}}, "the second or the last");
}

}  // namespace
}  // namespace rondo::testing
