#include "tests/support/checks.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <fstream>
#include <iterator>

#include "autograd/check/gradient_check.h"
#include "engine/arena.h"
#include "engine/compiler.h"
#include "engine/executor.h"
#include "engine/specialize.h"
#include "ops/registry.h"

namespace rondo::testing {
namespace {

constexpr int kCalls = 3;

std::vector<Tensor> InputsOrRandom(const Graph& graph, const std::vector<Tensor>& inputs) {
  if (!inputs.empty()) return inputs;
  Random random(7);
  std::vector<Tensor> made;
  for (int i = 0; i < graph.input_count(); ++i) {
    const Tensor& input = graph.tensors[graph.main().inputs[i]];
    if (input.type == DType::kFloat32) {
      made.push_back(RandomTensor(random, input.shape));
      continue;
    }
    std::vector<std::byte> bytes(input.byte_size());
    for (std::size_t at = 0; at < bytes.size(); at += SizeOf(input.type))
      bytes[at] = static_cast<std::byte>(random.Below(2));
    made.push_back(MakeConstant(input.type, input.shape, Bytes::Own(std::move(bytes))));
  }
  return made;
}

Result<Graph> SpecializeFor(const Graph& graph, const std::vector<Tensor>& inputs,
                            SpecializeOptions options = {}) {
  for (const Tensor& input : inputs) options.input_shapes.push_back(input.shape);
  return Specialize(graph, Float32Ops(), std::move(options));
}

// For each input, calls [first, first + count) back to back. Call c is the input rotated by c.
std::vector<Bytes> RotatedCalls(const std::vector<Tensor>& inputs, int first, int count) {
  std::vector<Bytes> result;
  for (const Tensor& input : inputs) {
    const auto data = input.data.view();
    std::vector<std::byte> bytes;
    for (int call = first; call < first + count && !data.empty(); ++call) {
      const std::size_t shift = call * SizeOf(input.type) % data.size();
      std::rotate_copy(data.begin(), data.begin() + shift, data.end(), std::back_inserter(bytes));
    }
    result.push_back(Bytes::Own(std::move(bytes)));
  }
  return result;
}

// Returns each call's outputs.
Result<std::vector<std::vector<Tensor>>> RunCalls(const Graph& specialised,
                                                  const std::vector<Bytes>& inputs, int calls,
                                                  const CompileOptions& options) {
  RONDO_ASSIGN(const Program program, CompileForward(specialised, Float32Ops(), options));
  const std::size_t bytes = program.shared_bytes() + program.local_bytes;
  RONDO_ASSIGN(const Arena arena, Arena::Allocate(bytes));
  std::memset(arena.data(), 0xff, bytes);
  Executor executor(program, {arena.data(), arena.data() + program.shared_bytes()});
  RONDO_TRY(executor.Run(Phase::kSetup));
  std::vector<std::vector<Tensor>> results;
  for (int first = 0; first < calls; first += program.max_calls) {
    const int count = std::min(program.max_calls, calls - first);
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (inputs[i].size() != calls * program.inputs[i].bytes)
        return InvalidArgument("the test's input %d has the wrong type", i);
      executor.BindInput(i, inputs[i].data() + first * program.inputs[i].bytes);
    }
    RONDO_TRY(executor.Run(Phase::kForward, count));
    for (int call = 0; call < count; ++call) {
      std::vector<Tensor>& outputs = results.emplace_back();
      for (const ProgramPort& port : program.outputs) {
        outputs.push_back(MakeConstant(port.type, port.shape,
                                       Bytes::Copy({executor.At(port.value, call), port.bytes})));
      }
    }
  }
  return results;
}

void ExpectSameTensors(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected,
                       double tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    SCOPED_TRACE(Format("output %d", static_cast<int>(i)));
    EXPECT_STREQ(NameOf(actual[i].type), NameOf(expected[i].type));
    ExpectValues(actual[i], expected[i].shape, ValuesOf(expected[i]), tolerance);
  }
}

}  // namespace

::testing::AssertionResult IsOk(const Status& status) {
  return status.ok() ? ::testing::AssertionSuccess()
                     : ::testing::AssertionFailure() << status.message();
}

::testing::AssertionResult FailsWith(const Status& status, const std::string& text) {
  if (!status.ok() && std::string(status.message()).find(text) != std::string::npos)
    return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "expected an error with \"" << text << "\", got "
                                       << (status.ok() ? "success" : status.message());
}

Result<std::vector<Tensor>> RunGraph(const Graph& graph, const std::vector<Tensor>& inputs) {
  const std::vector<Tensor> values = InputsOrRandom(graph, inputs);
  RONDO_ASSIGN(const Graph specialised, SpecializeFor(graph, values));
  RONDO_ASSIGN(auto results, RunCalls(specialised, RotatedCalls(values, 0, 1), 1, {}));
  return std::move(results[0]);
}

void ExpectValues(const Tensor& tensor, const Shape& shape, const std::vector<double>& expected,
                  double tolerance) {
  ASSERT_EQ(tensor.shape.ToString(), shape.ToString());
  const std::vector<double> values = ValuesOf(tensor);
  ASSERT_EQ(values.size(), expected.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i] == expected[i]) continue;
    ASSERT_NEAR(values[i], expected[i], tolerance * std::max(1.0, std::abs(expected[i])))
        << "element " << i;
  }
}

void ExpectSameOutputs(const Graph& actual, const Graph& expected,
                       const std::vector<Tensor>& inputs, double tolerance) {
  const std::vector<Tensor> values = InputsOrRandom(expected, inputs);
  const auto wanted = RunGraph(expected, values);
  ASSERT_OK(wanted);
  const auto found = RunGraph(actual, values);
  ASSERT_OK(found);
  ExpectSameTensors(*found, *wanted, tolerance);
}

void ExpectBatchEqualsSingles(const Graph& graph, const std::vector<Tensor>& inputs,
                              const MemoryPolicy& policy) {
  const std::vector<Tensor> values = InputsOrRandom(graph, inputs);
  const Result<Graph> specialised = SpecializeFor(graph, values);
  ASSERT_OK(specialised);
  const std::vector<Bytes> data = RotatedCalls(values, 0, kCalls);
  const auto singles = RunCalls(*specialised, data, kCalls, {1, policy});
  ASSERT_OK(singles);
  // Room for one more call than is made, as in a short last batch.
  const auto batch = RunCalls(*specialised, data, kCalls, {kCalls + 1, policy});
  ASSERT_OK(batch);
  for (int call = 0; call < kCalls; ++call) {
    SCOPED_TRACE(Format("call %d", call));
    ExpectSameTensors((*batch)[call], (*singles)[call], 1e-5);
  }
}

void ExpectSoundGradients(const Graph& graph, const std::vector<Tensor>& inputs,
                          const MemoryPolicy& policy) {
  const std::vector<Tensor> values = InputsOrRandom(graph, inputs);
  const Result<Graph> specialised =
      SpecializeFor(graph, values, {.trainable = graph.parameters, .unroll_loops = true});
  ASSERT_OK(specialised);
  for (const int calls : {1, kCalls}) {
    const auto reports =
        CheckGradients(*specialised, {Float32Ops(), Float32Backward, Float64Ops(), Float64Backward},
                       {.inputs = RotatedCalls(values, 0, calls),
                        .calls = calls,
                        .policy = policy,
                        .check_inputs = true,
                        .samples = 6});
    ASSERT_OK(reports);
    ASSERT_FALSE(reports->empty());
    for (const GradientReport& report : *reports) {
      EXPECT_TRUE(report.ok()) << report.name << " at " << calls << " calls: float64 error "
                               << report.float64_error << ", float32 error "
                               << report.float32_error;
    }
  }
}

int CountOps(const Graph& graph, OpCode op) {
  int count = 0;
  for (const Block& block : graph.blocks) {
    for (const Node& node : block.nodes) count += node.op == op ? 1 : 0;
  }
  return count;
}

Bytes ReadSourceFile(const std::string& path) {
  std::ifstream file(RONDO_SOURCE_DIR "/" + path, std::ios::binary);
  EXPECT_TRUE(file.is_open()) << path;
  const std::string text(std::istreambuf_iterator<char>(file), {});
  return Bytes::Copy(std::as_bytes(std::span(text)));
}

}  // namespace rondo::testing
