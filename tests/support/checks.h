// Running graphs in tests, and the checks that every op and pass must pass. All runs use an arena
// that is filled with NaN beforehand. Where `inputs` is empty, seeded random ones are used: reals
// in [-1, 1), and integers and booleans that are 0 or 1.

#ifndef RONDO_TESTS_SUPPORT_CHECKS_H_
#define RONDO_TESTS_SUPPORT_CHECKS_H_

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "engine/op.h"
#include "tests/support/test_graph.h"

namespace rondo::testing {

inline const Status& StatusOf(const Status& status) { return status; }
template <class T>
const Status& StatusOf(const Result<T>& result) {
  return result.status();
}

::testing::AssertionResult IsOk(const Status& status);
::testing::AssertionResult FailsWith(const Status& status, const std::string& text);

// For a Status or a Result.
#define ASSERT_OK(...) ASSERT_TRUE(::rondo::testing::IsOk(::rondo::testing::StatusOf(__VA_ARGS__)))
#define EXPECT_OK(...) EXPECT_TRUE(::rondo::testing::IsOk(::rondo::testing::StatusOf(__VA_ARGS__)))
#define EXPECT_ERROR(result, text) \
  EXPECT_TRUE(::rondo::testing::FailsWith(::rondo::testing::StatusOf(result), text))

// One call in float32, at the shapes of the inputs.
Result<std::vector<Tensor>> RunGraph(const Graph& graph, const std::vector<Tensor>& inputs = {});

// The tensor has this shape and these elements, within tolerance * max(1, |expected|).
void ExpectValues(const Tensor& tensor, const Shape& shape, const std::vector<double>& expected,
                  double tolerance = 1e-6);

// Both graphs give outputs of the same types, shapes and values.
void ExpectSameOutputs(const Graph& actual, const Graph& expected,
                       const std::vector<Tensor>& inputs = {}, double tolerance = 1e-5);

// Three calls in one run give what three runs give. The calls are rotations of `inputs`' elements.
void ExpectBatchEqualsSingles(const Graph& graph, const std::vector<Tensor>& inputs = {},
                              const MemoryPolicy& policy = {});

// For every parameter and every real input, the float64 backward matches finite differences and
// the float32 backward matches the float64 one: for one call, and for such three in one run.
void ExpectSoundGradients(const Graph& graph, const std::vector<Tensor>& inputs = {},
                          const MemoryPolicy& policy = {});

// The number of nodes of this op in all blocks.
int CountOps(const Graph& graph, OpCode op);

// The bytes of a file, by its path from the root of the repository.
Bytes ReadSourceFile(const std::string& path);

}  // namespace rondo::testing

#endif  // RONDO_TESTS_SUPPORT_CHECKS_H_
