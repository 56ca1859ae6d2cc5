// Building small graphs in tests.

#ifndef RONDO_TESTS_SUPPORT_TEST_GRAPH_H_
#define RONDO_TESTS_SUPPORT_TEST_GRAPH_H_

#include <vector>

#include "base/random.h"
#include "ops/emitter.h"

namespace rondo::testing {

Tensor RandomTensor(Random& random, const Shape& shape, float low = -1, float high = 1);

// The elements of a tensor of any computed type.
std::vector<double> ValuesOf(const Tensor& tensor);

struct TestGraphState {
  Graph graph_under_test;
  std::vector<Node> main_nodes;
};

//   TestGraph g;
//   const TensorId x = g.Input({2, 3});
//   ExpectSoundGradients(g.Finish({g.Op(OpCode::kDense, {x, g.Weights({4, 3})})}));
class TestGraph : private TestGraphState, public Emitter {
 public:
  explicit TestGraph(std::uint64_t seed = 1)
      : Emitter(graph_under_test, main_nodes), random_(seed) {}

  // A model input. `dynamic_axes` has a bit per axis.
  TensorId Input(const Shape& shape, DType type = DType::kFloat32, int dynamic_axes = 0);
  // A random float32 constant, listed among the graph's parameters.
  TensorId Weights(const Shape& shape, float low = -1, float high = 1);
  // A copy of the graph so far, with these outputs.
  Graph Finish(const std::vector<TensorId>& outputs) const;

 private:
  Random random_;
};

}  // namespace rondo::testing

#endif  // RONDO_TESTS_SUPPORT_TEST_GRAPH_H_
