// Nodes made of random parts, as a damaged file would give.

#include <climits>

#include "ops/registry.h"
#include "tests/ops/op_case.h"

namespace rondo::testing {
namespace {

using enum OpCode;

class RandomNode {
 public:
  explicit RandomNode(std::uint64_t seed) : random_(seed) {}

  OpCase Make(OpCode op) {
    OpCase test = {op, {}, AttributesFor(op), Below(8) == 0 ? Below(3) : 1};
    const int rank = Below(2) == 0 ? 4 : Below(4);
    const Argument first = Data(rank).As(Below(4) == 0 ? Argument::kConstant : Argument::kInput);
    for (int i = 0, count = 1 + Below(2) + Below(2) * Below(3); i < count; ++i) {
      const int kind = i == 0 ? 0 : Below(12);
      test.arguments.push_back(kind < 3    ? first
                               : kind < 5  ? Data(rank)
                               : kind == 5 ? Argument{}
                                           : Indices(rank));
    }
    return test;
  }

 private:
  int Below(int count) { return static_cast<int>(random_.Below(count)); }

  std::int64_t Long() {
    constexpr std::int64_t kExtremes[] = {INT64_MIN, INT64_MAX, INT_MIN,
                                          INT_MAX,   1 << 30,   -(1 << 28)};
    return Below(12) == 0 ? kExtremes[Below(6)] : Below(3) == 0 ? Below(7) - 3 : Below(3);
  }
  int Int() { return static_cast<int>(Long()); }
  std::array<int, 2> Pair() { return Below(3) == 0 ? std::array{Int(), Int()} : std::array{1, 1}; }

  Argument Data(int rank) {
    Shape shape;
    for (int axis = 0; axis < rank; ++axis) shape.push_back(Below(12) == 0 ? 0 : 1 + Below(2));
    return Iota(shape, Below(4) == 0 ? static_cast<DType>(2 + Below(8)) : DType::kFloat32);
  }

  Argument Indices(int rank) {
    std::vector<std::int64_t> values(std::array{1, rank, 2 * rank, Below(3)}[Below(4)]);
    for (std::int64_t& value : values) value = Long();
    return Longs(values).As(Below(8) == 0 ? Argument::kInput : Argument::kConstant);
  }

  Attributes AttributesFor(OpCode op) {
    const auto in = [op](OpCode first, OpCode last) { return op >= first && op <= last; };
    if (op == kExpandDims || op == kSplit || op == kUnpack || op == kConcat || op == kPack) {
      return AxisAttributes{Int()};
    }
    if (op == kCast || op == kQuantize || op == kShape)
      return TypeAttributes{static_cast<DType>(Below(11))};
    if (op == kStridedSlice) {
      return StridedSliceAttributes{Int(), Int(), Below(2) * Int(), Below(2) * Int(),
                                    Below(2) * Int()};
    }
    if (op == kGather) return GatherAttributes{Int(), Below(2) * Int()};
    if (op == kPad) return PadAttributes{static_cast<PadMode>(Below(4))};
    if (op == kArgMax || op == kArgMin) return ArgAttributes{Int()};
    if (op == kInstanceNorm || op == kLayerNorm) return NormAttributes{Int(), 1};
    if (in(kConv, kMaxPool)) {
      return WindowAttributes{
          Pair(), Pair(), Pair(), Pair(), Pair(), static_cast<Padding>(Below(4)), Below(2) == 0};
    }
    return {};
  }

  Random random_;
};

TEST(MalformedNodes, RunOrAreRefusedByName) {
  int runs = 0;
  for (int code = 0; code < static_cast<int>(kCount); ++code) {
    const auto op = static_cast<OpCode>(code);
    if (Float32Ops()[op].def == nullptr) continue;
    RandomNode nodes(code);
    for (int trial = 0; trial < (KindOf(op) == OpKind::kElementwise ? 20 : 100); ++trial) {
      const OpCase test = nodes.Make(op);
      Graph graph = test.graph();
      // Nobody reads the result.
      if (trial % 8 == 0 && test.outputs == 1) {
        graph.main().nodes[0].outputs = {kNone};
        graph.main().outputs.clear();
        graph.file.outputs.clear();
      }
      const auto result = RunGraph(graph, test.inputs());
      if (result.ok()) {
        ++runs;
      } else {
        ASSERT_THAT(result.status().message(), ::testing::HasSubstr(NameOf(op)));
      }
    }
  }
  EXPECT_GT(runs, 200);
}

}  // namespace
}  // namespace rondo::testing
