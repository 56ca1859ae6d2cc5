#include <cmath>
#include <limits>

#include "ops/common/element.h"
#include "tests/ops/op_case.h"

namespace rondo::testing {
namespace {

using enum OpCode;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

double Normal(double x) { return (1 + std::erf(x / std::sqrt(2.0))) / 2; }

TEST(UnaryOps, MatchTheirDefinitions) {
  struct Row {
    OpCode op;
    double (*function)(double);
    bool positive = false;
    Attributes attributes;
  };
  const Row rows[] = {
      {kAbs, [](double x) { return x < 0 ? -x : x; }},
      {kCeil, std::ceil},
      {kCos, std::cos},
      {kElu, [](double x) { return x > 0 ? x : std::exp(x) - 1; }},
      {kErf, std::erf},
      {kExp, std::exp},
      {kFloor, std::floor},
      {kGelu, [](double x) { return x * Normal(x); }},
      {kGelu,
       [](double x) { return x / 2 * (1 + std::tanh(0.7978845608 * (x + 0.044715 * x * x * x))); },
       false, GeluAttributes{true}},
      {kHardSwish, [](double x) { return x * std::clamp(x + 3, 0.0, 6.0) / 6; }},
      {kLeakyRelu, [](double x) { return x > 0 ? x : -0.25 * x; }, false,
       LeakyReluAttributes{-0.25}},
      {kLog, std::log, true},
      {kLogistic, [](double x) { return 1 / (1 + std::exp(-x)); }},
      {kNeg, [](double x) { return -x; }},
      {kRelu, [](double x) { return std::max(x, 0.0); }},
      {kRelu0To1, [](double x) { return std::clamp(x, 0.0, 1.0); }},
      {kRelu6, [](double x) { return std::clamp(x, 0.0, 6.0); }},
      {kReluN1To1, [](double x) { return std::clamp(x, -1.0, 1.0); }},
      {kRound, std::round},
      {kRsqrt, [](double x) { return 1 / std::sqrt(x); }, true},
      {kSign, [](double x) { return x < 0 ? -1.0 : 1.0; }},
      {kSin, std::sin},
      {kSoftplus, [](double x) { return std::log(1 + std::exp(x)); }},
      {kSqrt, std::sqrt, true},
      {kSquare, [](double x) { return x * x; }},
      {kTanh, std::tanh},
  };
  for (const Row& row : rows) {
    std::vector<double> x = {-6.25, -3.375, -2.25, -0.75, -0.125, 0.25, 0.875, 1.25, 2.75, 6.375};
    std::vector<double> y;
    for (double& value : x)
      y.push_back(row.function(value = row.positive ? std::abs(value) : value));
    ExpectOp({row.op, {In({2, 5}, x)}, row.attributes}, {{{2, 5}, y}});
  }
}

TEST(UnaryOps, HandleTiesExtremesAndIntegers) {
  ExpectForward({kRound, {In({4}, {-2.5, 0.5, 1.5, 2.5})}}, {{{4}, {-2, 0, 2, 2}}});
  ExpectForward({kSoftplus, {In({2}, {-200, 200})}}, {{{2}, {0, 200}}});
  ExpectForward({kLogistic, {In({2}, {-200, 200})}}, {{{2}, {0, 1}}});
  const Argument ints = In({4}, {-3, 0, 2, INT32_MIN}, kInt32);
  ExpectForward({kNeg, {ints}}, {{{4}, {3, 0, -2, INT32_MIN}}});
  ExpectForward({kAbs, {ints}}, {{{4}, {3, 0, 2, INT32_MIN}}});
  ExpectForward({kSign, {ints}}, {{{4}, {-1, 0, 1, -1}}});
  ExpectForward({kSquare, {ints}}, {{{4}, {9, 0, 4, 0}}});
  ExpectForward({kLogicalNot, {In({2}, {0, 1}, kBool)}}, {{{2}, {1, 0}}});
  ExpectForward({kTanh, {Iota({2, 0})}}, {{{2, 0}, {}}});
}

// The element of `argument` that broadcasting puts at `index` of `shape`.
double BroadcastElement(const Argument& argument, const Shape& shape, int index) {
  const Shape& own = argument.tensor.shape;
  int offset = 0;
  for (int back = 1, stride = 1; back <= own.rank(); ++back) {
    offset += index % shape[shape.rank() - back] % own[own.rank() - back] * stride;
    index /= shape[shape.rank() - back];
    stride *= own[own.rank() - back];
  }
  return ValuesOf(argument.tensor)[offset];
}

TEST(BinaryOps, MatchTheirDefinitionsUnderBroadcasting) {
  struct Row {
    OpCode op;
    double (*function)(double, double);
    float lowest = -2;
  };
  const Row rows[] = {
      {kAdd, [](double a, double b) { return a + b; }},
      {kSub, [](double a, double b) { return a - b; }},
      {kMul, [](double a, double b) { return a * b; }},
      {kDiv, [](double a, double b) { return a / b; }, 0.5},
      {kFloorDiv, [](double a, double b) { return std::floor(a / b); }, 0.5},
      {kFloorMod, [](double a, double b) { return a - b * std::floor(a / b); }, 0.5},
      {kMaximum, [](double a, double b) { return std::max(a, b); }},
      {kMinimum, [](double a, double b) { return std::min(a, b); }},
      {kPow, std::pow, 0.5},
      {kPrelu, [](double a, double b) { return a > 0 ? a : a * b; }},
      {kSquaredDifference, [](double a, double b) { return (a - b) * (a - b); }},
  };
  const Shape shapes[][2] = {
      {{2, 9}, {2, 9}}, {{3, 5}, {5}}, {{3, 1}, {3, 4}}, {{}, {}}, {{2, 1, 3, 1}, {2, 1, 2}}};
  for (const Row& row : rows) {
    for (const auto& [first, second] : shapes) {
      const Argument a = Noise(first, row.lowest, 2);
      const Argument b = Noise(second, row.lowest, 1.75);
      Expected y = {*Broadcast(first, second)};
      for (int i = 0; i < static_cast<int>(y.shape.size()); ++i) {
        y.values.push_back(
            row.function(BroadcastElement(a, y.shape, i), BroadcastElement(b, y.shape, i)));
      }
      ExpectOp({row.op, {a, b}}, {y});
      ExpectOp({row.op, {a, b.As(Argument::kParameter)}}, {y});
    }
  }
}

TEST(BinaryOps, ComputeWithIntegers) {
  const std::pair<OpCode, std::vector<double>> rows[] = {
      {kAdd, {9, -5, 5, -9}},      {kSub, {5, -9, 9, -5}},
      {kMul, {14, -14, -14, 14}},  {kDiv, {3, -3, -3, 3}},
      {kFloorDiv, {3, -4, -4, 3}}, {kFloorMod, {1, 1, -1, -1}},
      {kMaximum, {7, 2, 7, -2}},   {kMinimum, {2, -7, -2, -7}},
      {kPow, {49, 49, 0, 0}},      {kSquaredDifference, {25, 81, 81, 25}},
  };
  for (const DType type : {kInt32, DType::kInt64}) {
    for (const auto& [op, y] : rows) {
      ExpectForward({op, {In({2}, {7, -7}, type), In({2, 1}, {2, -2}, type)}}, {{{2, 2}, y}});
    }
  }
  ExpectForward({kPow, {In({}, {-1}, kInt32), In({2}, {-2, -3}, kInt32)}}, {{{2}, {1, -1}}});
  ExpectForward({kFloorMod, {In({2}, {7, -7}), In({2, 1}, {2, -2})}}, {{{2, 2}, {1, 1, -1, -1}}});
}

TEST(BinaryOps, WrapAroundAndRefuseToDivideByZero) {
  const Argument lowest = Longs({INT64_MIN}).As(Argument::kInput);
  for (const OpCode op : {kDiv, kFloorDiv, kMul}) {
    ExpectForward({op, {lowest, Longs({-1})}}, {{{1}, {-0x1p63}}});
  }
  ExpectForward({kFloorMod, {lowest, Longs({-1})}}, {{{1}, {0}}});
  ExpectForward({kAdd, {In({}, {INT32_MAX}, kInt32), In({}, {1}, kInt32)}}, {{{}, {INT32_MIN}}});
  for (const OpCode op : {kDiv, kFloorDiv, kFloorMod}) {
    ExpectRefusal({op, {lowest, Longs({0})}}, "division by zero");
  }
}

TEST(BinaryOps, HaveGradientsAtTheirCorners) {
  using Gradients = std::vector<std::vector<double>>;
  for (const OpCode op : {kMaximum, kMinimum}) {
    EXPECT_EQ(GradientsOfSum({op, {In({1}, {3}), In({1}, {3})}}), (Gradients{{1}, {0}}));
  }
  const Argument two = In({}, {2}).As(Argument::kConstant);
  EXPECT_EQ(GradientsOfSum({kPow, {In({2}, {-3, 0}), two}}), (Gradients{{-6, 0}}));
  EXPECT_EQ(GradientsOfSum({kPow, {In({1}, {0}), In({1}, {0})}}), (Gradients{{0}, {0}}));

  TestGraph g;
  const TensorId x = g.Input({5});
  ExpectSoundGradients(g.Finish({g.Op(kMul, {x, x}), g.Op(kMaximum, {x, x})}));
}

TEST(LogicOps, CompareAndSelect) {
  const std::pair<OpCode, std::vector<double>> rows[] = {
      {kEqual, {0, 1, 0}},     {kNotEqual, {1, 0, 1}}, {kLess, {1, 0, 0}},
      {kLessEqual, {1, 1, 0}}, {kGreater, {0, 0, 1}},  {kGreaterEqual, {0, 1, 1}}};
  for (const auto& [op, y] : rows) {
    for (const DType type : {DType::kFloat32, kInt32, DType::kInt64}) {
      ExpectForward({op, {Iota({3}, type), In({}, {1}, type)}}, {{{3}, y}});
    }
    ExpectForward({op, {In({}, {kNan}), In({}, {kNan})}}, {{{}, {op == kNotEqual ? 1.0 : 0.0}}});
  }
  const Argument row = In({2}, {0, 1}, kBool);
  const Argument column = In({2, 1}, {0, 1}, kBool);
  ExpectForward({kLogicalAnd, {row, column}}, {{{2, 2}, {0, 0, 0, 1}}});
  ExpectForward({kLogicalOr, {row, column}}, {{{2, 2}, {0, 1, 1, 1}}});
  ExpectForward({kEqual, {row, column}}, {{{2, 2}, {1, 0, 0, 1}}});
  ExpectOp({kSelect, {column, Iota({3}), In({}, {9})}}, {{{2, 3}, {9, 9, 9, 0, 1, 2}}});
  for (const DType type : {DType::kInt8, DType::kInt16, DType::kInt64}) {
    ExpectForward({kSelect, {row, Iota({2}, type), In({}, {9}, type)}}, {{{2}, {9, 1}}});
  }
}

TEST(Cast, TruncatesAndSaturates) {
  const Argument x = In({6}, {-1.75, 0.5, 300, 1e30, -kInfinity, kNan});
  const std::pair<DType, std::vector<double>> rows[] = {
      {DType::kInt8, {-1, 0, 127, 127, -128, 0}},
      {DType::kUInt8, {0, 0, 255, 255, 0, 0}},
      {DType::kInt16, {-1, 0, 300, 32767, -32768, 0}},
      {kInt32, {-1, 0, 300, INT32_MAX, INT32_MIN, 0}},
      {DType::kInt64, {-1, 0, 300, 0x1p63, -0x1p63, 0}},
      {kBool, {1, 1, 1, 1, 1, 1}}};
  for (const auto& [type, y] : rows) ExpectForward({kCast, {x}, TypeAttributes{type}}, {{{6}, y}});
  const Argument ints = In({3}, {0, 256, -1}, kInt32);
  ExpectForward({kCast, {ints}, TypeAttributes{DType::kUInt8}}, {{{3}, {0, 0, 255}}});
  ExpectForward({kCast, {ints}, TypeAttributes{kBool}}, {{{3}, {0, 1, 1}}});
  const TypeAttributes real = {DType::kFloat32};
  ExpectForward({kCast, {ints}, real}, {{{3}, {0, 256, -1}}});
  ExpectOp({kCast, {Iota({2})}, real}, {{{2}, {0, 1}}});
  for (const DType type : {DType::kFloat16, DType::kBFloat16}) {
    ExpectForward({kCast, {In({2}, {-1.5, 96}, type)}, real}, {{{2}, {-1.5, 96}}});
    ExpectForward({kDequantize, {In({2}, {-1.5, 96}, type)}}, {{{2}, {-1.5, 96}}});
  }
}

TEST(HalfTypes, RoundEveryValueAndMidpointToTheNearestEven) {
  EXPECT_EQ(WidenHalf(0xc100, DType::kFloat16), -2.5F);
  EXPECT_EQ(WidenHalf(0x0001, DType::kFloat16), 0x1p-24F);
  EXPECT_EQ(WidenHalf(0x7bff, DType::kFloat16), 65504.0F);
  EXPECT_EQ(WidenHalf(0xc020, DType::kBFloat16), -2.5F);
  EXPECT_EQ(NarrowToHalf(65520.0F, DType::kFloat16), 0x7c00);
  for (const DType type : {DType::kFloat16, DType::kBFloat16}) {
    EXPECT_TRUE(std::isnan(WidenHalf(NarrowToHalf(std::nanf(""), type), type)));
    for (std::uint16_t bits = 0; std::isfinite(WidenHalf(bits + 1, type)); ++bits) {
      const float low = WidenHalf(bits, type);
      const float middle = low + (WidenHalf(bits + 1, type) - low) / 2;
      ASSERT_EQ(NarrowToHalf(-low, type), bits | 0x8000);
      ASSERT_EQ(NarrowToHalf(middle, type), bits + bits % 2);
      ASSERT_EQ(NarrowToHalf(std::nextafter(middle, low), type), bits);
    }
  }
}

TEST(Quantize, RoundsHalfAwayFromZeroAndSaturates) {
  const Argument x = In({2, 3}, {0.25, -0.25, 0.2, 1e30, -100, kNan});
  ExpectForward({kQuantize, {x}, TypeAttributes{DType::kInt8}, 1, {{0.5}, {3}}},
                {{{2, 3}, {4, 2, 3, 127, -128, 3}}});
  ExpectForward({kQuantize, {x}, TypeAttributes{DType::kUInt8}, 1, {{0.25, 1}, {10, 200}, 0}},
                {{{2, 3}, {11, 9, 11, 255, 100, 200}}});
  const Argument codes = Iota({2, 2}, DType::kInt16).Quantized({{2, 0.5}, {1, -1}, -1});
  ExpectForward({kDequantize, {codes}}, {{{2, 2}, {-2, 1, 2, 2}}});
  ExpectForward({kQuantize, {codes}, TypeAttributes{kInt32}, 1, {{0.125}, {0}}},
                {{{2, 2}, {-16, 8, 16, 16}}});
}

TEST(ElementwiseOps, RefuseMalformedNodes) {
  const Argument x = Iota({2});
  const Argument codes = Iota({2}, DType::kInt8);
  ExpectRefusal({kTanh, {Iota({2}, kInt32)}}, "input 0 is int32, expected float32");
  ExpectRefusal({kTanh, {x, x}}, "has 2 inputs");
  ExpectRefusal({kAdd, {x, {}}}, "input 1 is missing");
  ExpectRefusal({kAdd, {x, Iota({3})}}, "do not broadcast");
  ExpectRefusal({kAdd, {x, Iota({2}, kInt32)}}, "input 1 is int32");
  ExpectRefusal({kAdd, {codes, codes}}, "is int8, expected float32, int32 or int64");
  ExpectRefusal({kLogicalOr, {x, x}}, "expected bool");
  ExpectRefusal({kSelect, {x, x, x}}, "expected bool");
  ExpectRefusal({kCast, {x}, TypeAttributes{static_cast<DType>(77)}}, "output type is unknown");
  ExpectRefusal({kDequantize, {codes}}, "input has no scale");
  ExpectRefusal({kDequantize, {codes.Quantized({{1, 1, 1}, {0, 0, 0}})}}, "3 scales");
  ExpectRefusal({kDequantize, {codes.Quantized({{1, 1}, {0, 0}, 4})}}, "axis 4");
  ExpectRefusal({kQuantize, {x}, TypeAttributes{DType::kInt8}}, "output has no scale");
}

}  // namespace
}  // namespace rondo::testing
