#include "autograd/check/gradient_check.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "autograd/backward.h"
#include "base/random.h"
#include "engine/arena.h"
#include "engine/executor.h"

namespace rondo {
namespace {

using Values = std::vector<double>;

Graph InFloat64(Graph graph) {
  for (Tensor& tensor : graph.tensors) {
    if (tensor.type != DType::kFloat32) continue;
    const Values wide(tensor.values<float>().begin(), tensor.values<float>().end());
    tensor.data = Bytes::Copy(std::as_bytes(std::span(wide)));
    tensor.type = DType::kFloat64;
  }
  return graph;
}

// The projection of a graph's outputs as a function of its variables: the parameters, then the
// real inputs.
template <class T>
class Projection {
 public:
  Status Prepare(const Graph& graph, OpSet ops, BackwardLookup backward,
                 const GradientCheckOptions& options) {
    options_ = &options;
    const int output_count = static_cast<int>(graph.main().outputs.size());
    RONDO_ASSIGN(
        program_,
        CompileWithBackward(graph, ops, backward,
                            {{options.calls, options.policy}, output_count, options.check_inputs}));
    const std::size_t bytes = SaturatingAdd(program_.shared_bytes(), program_.local_bytes);
    RONDO_ASSIGN(arena_, Arena::Allocate(bytes));
    std::memset(arena_.data(), 0xff, bytes);  // NaN, so that a read of stale memory shows.

    for (const Parameter& parameter : graph.parameters) {
      const auto values = graph.tensors[parameter.tensor].template values<T>();
      variables_.insert(variables_.end(), values.begin(), values.end());
    }
    for (std::size_t i = 0; i < program_.inputs.size(); ++i) {
      input_starts_.push_back(variables_.size());
      if (!IsReal(program_.inputs[i].type)) continue;
      const auto* values = reinterpret_cast<const float*>(options.inputs[i].data());
      variables_.insert(variables_.end(), values,
                        values + options.inputs[i].size() / sizeof(float));
    }
    gradients_.resize(variables_.size());
    executor_ = Executor(program_, {arena_.data(), arena_.data() + program_.shared_bytes(),
                                    variables_.data(), gradients_.data()});
    return executor_.Run(Phase::kSetup);
  }

  std::vector<T>& variables() { return variables_; }
  // The sum of the magnitudes of the latest value's terms, which bounds its rounding error.
  double magnitude() const { return magnitude_; }

  Result<double> Value(bool with_gradient = false) {
    if (options_->poll) RONDO_TRY(options_->poll());
    RONDO_TRY(executor_.Run(Phase::kUpdate));
    double value = 0;
    magnitude_ = 0;
    Random random(options_->seed);
    for (int first = 0; first < options_->calls; first += program_.max_calls) {
      BindInputs(first);
      RONDO_TRY(executor_.Run(Phase::kForward, program_.max_calls));
      for (int call = 0; call < program_.max_calls; ++call) {
        for (const ProgramPort& port : program_.outputs) value += Project(port, call, random);
      }
      if (with_gradient) RONDO_TRY(RunBackward(first));
    }
    return value;
  }

  Result<Values> Gradient() {
    RONDO_TRY(Value(true).status());
    return Values(gradients_.begin(), gradients_.end());
  }

 private:
  void BindInputs(int first_call) {
    for (int i = 0; i < std::ssize(program_.inputs); ++i) {
      const ProgramPort& port = program_.inputs[i];
      const auto* data =
          IsReal(port.type)
              ? reinterpret_cast<const std::byte*>(variables_.data() + input_starts_[i])
              : options_->inputs[i].data();
      executor_.BindInput(i, data + first_call * port.bytes);
    }
  }

  double Project(const ProgramPort& port, int call, Random& random) {
    if (!IsReal(port.type)) return 0;
    const T* values = executor_.At<T>(port.value, call);
    T* gradient = executor_.At<T>(port.gradient, call);
    double sum = 0;
    for (std::size_t i = 0, size = port.shape.size(); i < size; ++i) {
      const float weight = random.Uniform(-1, 1);
      sum += weight * static_cast<double>(values[i]);
      magnitude_ += std::abs(weight * static_cast<double>(values[i]));
      if (gradient != nullptr) gradient[i] += weight;
    }
    return sum;
  }

  Status RunBackward(int first_call) {
    RONDO_TRY(executor_.Run(Phase::kBackward, program_.max_calls));
    for (std::size_t i = 0; i < program_.inputs.size(); ++i) {
      const ProgramPort& port = program_.inputs[i];
      if (const T* gradient = executor_.At<T>(port.gradient)) {
        std::copy_n(gradient, port.shape.size() * program_.max_calls,
                    gradients_.data() + input_starts_[i] + first_call * port.shape.size());
      }
    }
    return {};
  }

  const GradientCheckOptions* options_ = nullptr;
  Program program_;
  Arena arena_;
  Executor executor_;
  std::vector<T> variables_;
  std::vector<T> gradients_;
  std::vector<std::size_t> input_starts_;
  double magnitude_ = 0;
};

// A maximum that NaN wins.
double Worse(double a, double b) { return a >= b || std::isnan(a) ? a : b; }

double LargestMagnitude(std::span<const double> values) {
  double largest = 0;
  for (const double value : values) largest = Worse(largest, std::abs(value));
  return largest;
}

// How far `slope` is from the central difference along `direction`, which moves the variables from
// `start` on, discounted where rounding alone could explain it. A step that straddles a kink, such
// as a ReLU's, says nothing about the slope, so a mismatch is tried again with shorter steps.
Result<double> DifferenceError(Projection<double>& function, std::size_t start,
                               const Values& direction, double slope, double allowed) {
  double* const variables = function.variables().data() + start;
  const Values original(variables, variables + direction.size());
  double best = std::numeric_limits<double>::quiet_NaN();
  for (const double step : {1e-5, 1e-6, 1e-7, 1e-8}) {
    double difference = 0;
    for (const double sign : {1.0, -1.0}) {
      for (std::size_t i = 0; i < direction.size(); ++i)
        variables[i] = original[i] + sign * step * direction[i];
      RONDO_ASSIGN(const double value, function.Value());
      difference += sign * value;
    }
    const double rounding =
        4 * std::numeric_limits<double>::epsilon() * function.magnitude() / step;
    best =
        std::fmin(best, std::abs(difference / (2 * step) - slope) * allowed / (allowed + rounding));
    if (best <= allowed) break;
  }
  std::copy(original.begin(), original.end(), variables);
  return best;
}

Result<double> Float64Error(Projection<double>& function, std::size_t start,
                            std::span<const double> gradient, double scale, int samples,
                            Random& random) {
  const double allowed = kFloat64Tolerance * scale;
  const bool all = std::ssize(gradient) <= samples;
  double error = 0;
  for (int sample = 0; sample < (all ? std::ssize(gradient) : samples); ++sample) {
    const std::size_t index = all ? sample : random.Below(gradient.size());
    RONDO_ASSIGN(const double miss,
                 DifferenceError(function, start + index, {1.0}, gradient[index], allowed));
    error = Worse(error, miss);
  }
  // In a random direction, errors that share the gradient's signs nearly cancel. So the second one
  // takes those signs.
  for (int round = 0; round < (all ? 0 : 2); ++round) {
    Values direction(gradient.size());
    double slope = 0;
    for (std::size_t i = 0; i < direction.size(); ++i) {
      direction[i] = random.Uniform(-1, 1) / std::sqrt(static_cast<double>(direction.size()));
      if (round == 1) direction[i] = std::copysign(direction[i], gradient[i]);
      slope += direction[i] * gradient[i];
    }
    RONDO_ASSIGN(const double miss, DifferenceError(function, start, direction, slope, allowed));
    error = Worse(error, miss);
  }
  return error / scale;
}

}  // namespace

Result<std::vector<GradientReport>> CheckGradients(const Graph& graph, const GradientCheckOps& ops,
                                                   const GradientCheckOptions& options) {
  Projection<float> narrow;
  RONDO_TRY(narrow.Prepare(graph, ops.float32, ops.float32_backward, options));
  RONDO_ASSIGN(const Values tuned, narrow.Gradient());
  Projection<double> wide;
  RONDO_TRY(wide.Prepare(InFloat64(graph), ops.float64, ops.float64_backward, options));
  RONDO_ASSIGN(const Values exact, wide.Gradient());

  // A gradient that cancels to nothing, as a bias's does before a normalisation, still carries the
  // rounding of its terms. It is measured against a share of the largest gradient instead.
  const double least_scale = std::max(1e-3 * LargestMagnitude(exact), 1e-6);
  Random random(options.seed + 1);
  std::vector<GradientReport> reports;
  std::size_t start = 0;
  const auto check = [&](const std::string& name, std::size_t size) -> Status {
    const auto gradient = std::span(exact).subspan(start, size);
    GradientReport report{name, LargestMagnitude(gradient)};
    const double scale = std::max(report.largest, least_scale);
    RONDO_ASSIGN(report.float64_error,
                 Float64Error(wide, start, gradient, scale, options.samples, random));
    for (std::size_t i = start; i < start + size; ++i) {
      report.float32_error = Worse(report.float32_error, std::abs(tuned[i] - exact[i]) / scale);
    }
    reports.push_back(std::move(report));
    start += size;
    return {};
  };
  for (const Parameter& parameter : graph.parameters)
    RONDO_TRY(check(parameter.name, graph.tensors[parameter.tensor].shape.size()));
  for (const TensorId id : graph.main().inputs) {
    const Tensor& input = graph.tensors[id];
    if (options.check_inputs && IsReal(input.type))
      RONDO_TRY(check(input.name, input.shape.size() * options.calls));
  }
  return reports;
}

}  // namespace rondo
