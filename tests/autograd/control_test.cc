#include "tests/support/control.h"

#include "autograd/backward.h"
#include "engine/specialize.h"
#include "ops/registry.h"
#include "tests/support/checks.h"

namespace rondo::testing {
namespace {

Tensor Truth(bool value) {
  return MakeConstant(DType::kBool, {}, Bytes::Own({static_cast<std::byte>(value)}));
}

// The arms read weights that are not among the IF's inputs, share one, return an input, a weight
// and a view as they are, and nest.
TEST(BranchGradientTest, FollowsTheArmThatRan) {
  using enum OpCode;
  TestGraph g;
  const TensorId outer = g.Input({}, DType::kBool);
  const TensorId inner = g.Input({}, DType::kBool);
  const TensorId x = g.Op(kTanh, {g.Op(kDense, {g.Input({1, 3}), g.Weights({3, 3})})});
  const TensorId shared = g.Weights({3, 3});
  const TensorId own = g.Weights({3, 3});
  const TensorId row = g.Weights({1, 3});
  const Body product = [&](Emitter& e, const Ids& v) { return Ids{e.Op(kDense, {v[0], shared})}; };
  const Body view = [](Emitter& e, const Ids& v) { return Ids{e.Reshape(v[0], {1, 3})}; };
  const Ids results = Control(
      g, kIf, {outer, inner, x}, 2,
      [&](Emitter& e, const Ids& v) {
        const TensorId y = e.Op(kLogistic, {e.Op(kDense, {v[1], own})});
        return Ids{Control(e, kIf, {v[0], y}, 1, product, view)[0], row};
      },
      [&](Emitter& e, const Ids& v) {
        return Ids{product(e, {v[1]})[0], v[1]};
      });
  const Graph graph = g.Finish({g.Op(kMul, {results[0], x}), results[1]});
  Random random(0);
  for (const int taken : {0b00, 0b01, 0b10, 0b11}) {
    SCOPED_TRACE(taken);
    ExpectSoundGradients(graph, {Truth(taken & 1), Truth(taken & 2), RandomTensor(random, {1, 3})});
  }
}

TEST(LoopGradientTest, WeightsThatOnlyTheBodyReadsAreRefused) {
  using enum OpCode;
  TestGraph g;
  const TensorId weights = g.Weights({1, 1});
  const Graph graph = g.Finish(Control(
      g, kWhile, {g.Input({1, 1})}, 1,
      [](Emitter& e, const Ids& v) {
        return Ids{e.Op(kGreater, {v[0], e.Float(1)})};
      },
      [&](Emitter& e, const Ids& v) {
        return Ids{e.Op(kDense, {v[0], weights})};
      }));
  const Result<Graph> specialised =
      Specialize(graph, Float32Ops(), {.trainable = graph.parameters, .unroll_loops = true});
  ASSERT_OK(specialised);
  EXPECT_ERROR(
      CompileWithBackward(*specialised, Float32Ops(), Float32Backward, {.output_count = 1}),
      "WHILE node 'control' has no gradient, because its trips depend on the data");
}

}  // namespace
}  // namespace rondo::testing
