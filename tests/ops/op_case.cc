#include "tests/ops/op_case.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "autograd/backward.h"
#include "engine/arena.h"
#include "engine/executor.h"
#include "engine/specialize.h"
#include "ops/common/element.h"
#include "ops/registry.h"
#include "passes/axes/axis.h"

namespace rondo::testing {
namespace {

void ExpectOutputs(const OpCase& test, const std::vector<Expected>& outputs) {
  const auto found = RunGraph(test.graph(), test.inputs());
  ASSERT_OK(found);
  ASSERT_EQ(found->size(), outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    ExpectValues((*found)[i], outputs[i].shape, outputs[i].values, 2e-6);
  }
}

std::string NameOf(const OpCase& test) {
  std::string name = NameOf(test.op);
  for (const Argument& argument : test.arguments) {
    name += argument.role == Argument::kAbsent ? " -" : " " + Describe(argument.tensor);
  }
  return name;
}

// The tensor with the elements of the next position along an axis in place of those at `position`.
Tensor WithNeighbourAt(Tensor tensor, int axis, int position) {
  const std::size_t run = StridesOf(tensor.shape)[axis] * SizeOf(tensor.type);
  const int size = tensor.shape[axis];
  std::vector<std::byte> bytes(tensor.data.view().begin(), tensor.data.view().end());
  for (std::size_t first = 0; first < bytes.size(); first += run * size)
    std::copy_n(&bytes[first + (position + 1) % size * run], run, &bytes[first + position * run]);
  tensor.data = Bytes::Own(std::move(bytes));
  return tensor;
}

// Where the op claims to keep positions apart, changing one changes no result of another.
void ExpectSoundAxisRule(const OpCase& test) {
  const std::vector<Tensor> inputs = test.inputs();
  const Result<Graph> graph = Specialize(test.graph(), Float32Ops());
  const Result<std::vector<Tensor>> before = RunGraph(test.graph(), inputs);
  ASSERT_OK(graph);
  ASSERT_OK(before);
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    const Shape& shape = inputs[input].shape;
    for (int axis = 0; axis < shape.rank() && shape.size() > 0; ++axis) {
      if (shape[axis] < 2) continue;
      std::vector<int> axes(inputs.size(), -1);
      axes[input] = axis;
      const AxisTrace trace = FollowAxis(*graph, axes, AxisKind::kBatch);
      for (int position = 0; position < shape[axis]; ++position) {
        std::vector<Tensor> changed = inputs;
        changed[input] = WithNeighbourAt(inputs[input], axis, position);
        const Result<std::vector<Tensor>> after = RunGraph(test.graph(), changed);
        for (std::size_t output = 0; after.ok() && output < after->size(); ++output) {
          const Course course = trace.courses[graph->main().outputs[output]];
          if (course.kind != Course::kAlong) continue;
          const std::vector<double> was = ValuesOf((*before)[output]);
          const std::vector<double> is = ValuesOf((*after)[output]);
          for (int i = 0; i < std::ssize(is); ++i) {
            const bool same = is[i] == was[i] || (std::isnan(is[i]) && std::isnan(was[i]));
            ASSERT_TRUE(same || i / course.stride % shape[axis] == position)
                << "the op mixes axis " << axis << " of model input " << input;
          }
        }
      }
    }
  }
}

}  // namespace

Argument Argument::Quantized(Quantization quantization) const {
  Argument result = *this;
  result.tensor.quantization = std::make_shared<Quantization>(std::move(quantization));
  return result;
}

Argument In(const Shape& shape, const std::vector<double>& values, DType type) {
  std::vector<std::byte> bytes(values.size() * SizeOf(type));
  for (int i = 0; i < std::ssize(values); ++i) {
    if (IsFloating(type)) {
      StoreReal(bytes.data(), type, i, static_cast<float>(values[i]));
    } else {
      StoreInteger(bytes.data(), type, i, static_cast<std::int64_t>(values[i]));
    }
  }
  return {Argument::kInput, MakeConstant(type, shape, Bytes::Own(std::move(bytes)))};
}

Argument Iota(const Shape& shape, DType type) {
  std::vector<double> values(shape.size());
  std::iota(values.begin(), values.end(), 0);
  return In(shape, values, type);
}

Argument Noise(const Shape& shape, float low, float high) {
  Random random(shape.size() + static_cast<int>(100 * (high - low)));
  return {Argument::kInput, RandomTensor(random, shape, low, high)};
}

Argument Longs(const std::vector<std::int64_t>& values) {
  return {Argument::kConstant, MakeConstant({static_cast<int>(values.size())}, values)};
}

Graph OpCase::graph() const {
  TestGraph g;
  std::vector<TensorId> ids;
  for (const auto& [role, tensor] : arguments) {
    if (role == Argument::kAbsent) {
      ids.push_back(kNone);
    } else if (role == Argument::kInput) {
      ids.push_back(g.Input(tensor.shape, tensor.type));
      g.graph().tensors[ids.back()].quantization = tensor.quantization;
    } else {
      ids.push_back(g.Constant(tensor));
      if (role == Argument::kParameter) g.graph().parameters.push_back({"parameter", ids.back()});
    }
  }
  const std::vector<TensorId> results = g.Ops(op, ids, outputs, attributes);
  if (!output_quantization.scales.empty()) {
    g.graph().tensors[results[0]].quantization =
        std::make_shared<Quantization>(output_quantization);
  }
  return g.Finish(results);
}

std::vector<Tensor> OpCase::inputs() const {
  std::vector<Tensor> tensors;
  for (const Argument& argument : arguments) {
    if (argument.role == Argument::kInput) tensors.push_back(argument.tensor);
  }
  return tensors;
}

void ExpectForward(const OpCase& test, const std::vector<Expected>& outputs) {
  SCOPED_TRACE(NameOf(test));
  ExpectOutputs(test, outputs);
  ExpectBatchEqualsSingles(test.graph(), test.inputs());
  ExpectSoundAxisRule(test);
  OpCase folding = test;
  for (Argument& argument : folding.arguments) {
    if (argument.role != Argument::kAbsent) argument.role = Argument::kConstant;
  }
  SCOPED_TRACE("folded");
  ExpectOutputs(folding, outputs);
}

void ExpectOp(const OpCase& test, const std::vector<Expected>& outputs) {
  ExpectForward(test, outputs);
  SCOPED_TRACE(NameOf(test));
  ExpectSoundGradients(test.graph(), test.inputs());
}

void ExpectRefusal(const OpCase& test, const std::string& text) {
  EXPECT_ERROR(RunGraph(test.graph(), test.inputs()), text) << NameOf(test);
}

std::vector<std::vector<double>> GradientsOfSum(const OpCase& test) {
  const std::vector<Tensor> inputs = test.inputs();
  std::vector<std::vector<double>> gradients(inputs.size());
  const auto run = [&]() -> Status {
    RONDO_ASSIGN(const Graph graph, Specialize(test.graph(), Float32Ops()));
    RONDO_ASSIGN(const Program program,
                 CompileWithBackward(graph, Float32Ops(), Float32Backward,
                                     {.output_count = 1, .input_gradients = true}));
    RONDO_ASSIGN(const Arena arena, Arena::Allocate(program.shared_bytes() + program.local_bytes));
    Executor executor(program, {arena.data(), arena.data() + program.shared_bytes()});
    for (int i = 0; i < std::ssize(inputs); ++i) executor.BindInput(i, inputs[i].data.data());
    for (const Phase phase : {Phase::kSetup, Phase::kUpdate, Phase::kForward})
      RONDO_TRY(executor.Run(phase));
    const ProgramPort& output = program.outputs[0];
    std::fill_n(executor.At<float>(output.gradient), output.shape.size(), 1.0F);
    RONDO_TRY(executor.Run(Phase::kBackward));
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const float* gradient = executor.At<float>(program.inputs[i].gradient);
      gradients[i].assign(gradient, gradient + inputs[i].shape.size());
    }
    return {};
  };
  EXPECT_OK(run());
  return gradients;
}

}  // namespace rondo::testing
