#include "sdk/host/data/calls.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/shape_math.h"
#include "rondo/runner.h"
#include "sdk/host/data/call_samples.h"
#include "sdk/training/calls_runner.h"

namespace rondo {
namespace {

constexpr int kCallsAtOnce = 8;
constexpr std::size_t kPieceBytes = 1
                                    << 18;  // Of inputs and outputs, unless those calls need more.

Result<CallData> SamplesAsCalls(DataFile file, const TensorInfo& info, SampleSpec spec,
                                const StoredArray& labels, const Reading& reading) {
  // Left to itself, a log is one long sample, or in a stream, a step per call.
  spec = spec.Facing(file, reading);
  if (spec.LeavesStepsOpen(file, reading)) {
    RONDO_ASSIGN(spec, spec.Spanning(file));
    if (const std::size_t gaps = std::exchange(file.pauses.rows, {}).size(); gaps > 0) {
      reading.notes.push_back(Format(
          "%s: read as one sample, though its times have %s; `input_shape` cuts it into windows",
          file.path.c_str(), CountOf(gaps, "gap").c_str()));
    }
  }
  RONDO_ASSIGN(Samples samples, FindSamples(std::move(file), spec, reading));
  samples.quantizes = samples.file.sound && TakesReals(info);
  if (samples.steps > 0) {
    if (reading.stream && (!samples.file.sound || spec.TakesAnySteps(reading))) {
      samples.steps = samples.shape[spec.time_axis()] = 1;
      samples.channels_first = {};
    }
    const bool labelled = labels.size() == samples.file.values.rows();
    RONDO_TRY(CutWindows(samples, labelled ? labels : StoredArray(), reading));
  }
  const bool leading_is_open = (info.dynamic_axes & 1) != 0 && !reading.stream;
  if (samples.size > 1 && spec.batch_axis != 0 && (spec.samples_per_call > 1 || leading_is_open)) {
    return InvalidArgument(
        "%s: its %zu samples come first, but input '%s' has its batch elsewhere; give a .npy file "
        "in the model's layout, %s",
        samples.file.path.c_str(), samples.size, info.name.c_str(), info.shape.ToString().c_str());
  }
  const Shape call =
      spec.batch_axis < 0 ? samples.shape : WithAxis(samples.shape, spec.batch_axis, 1);
  std::vector<std::int64_t> dims(call.begin(), call.end());
  if (dims.empty()) dims.push_back(1);
  dims[0] *= static_cast<std::int64_t>(samples.size);
  return CallData{std::move(samples), std::move(dims)};
}

Result<std::vector<CallData>> SamplesOfCalls(const Model& model, std::vector<DataFile> files,
                                             const Reading& reading) {
  RONDO_ASSIGN(const std::vector<SampleSpec> specs, SampleSpecsOf(model));
  std::vector<CallData> inputs;
  for (std::size_t i = 0; i < files.size(); ++i) {
    RONDO_TRY(files[i].CheckNumbers(/*allow_infinity=*/true));
    RONDO_ASSIGN(Samples samples, FindCallSamples(std::move(files[i]), specs[i], reading,
                                                  i == 0 ? nullptr : &inputs[0].samples));
    samples.quantizes = samples.file.sound && TakesReals(model.inputs()[i]);
    if (samples.steps > 0) RONDO_TRY(CutWindows(samples, StoredArray(), reading));
    const Samples& first = i == 0 ? samples : inputs[0].samples;
    if (!samples.shared && samples.size != first.size) {
      return InvalidArgument("%s has %zu samples, but %s has %zu", samples.file.path.c_str(),
                             samples.size, first.file.path.c_str(), first.size);
    }
    inputs.push_back({std::move(samples)});
  }
  return inputs;
}

// A way to read the leading dimension of the data.
enum class Leading {
  kAllInOne,    // A dynamic one is a single call's.
  kWholeCalls,  // It is a multiple of the model's.
  kOneEach,     // It counts the calls.
};

struct CallPlan {
  Runner runner;
  std::size_t calls;
  std::vector<int> stacking_axes;  // For each output, the axis along which the calls' are joined.
  // The samples that the last call lacks for a fixed batch. If there are any, samples come first in
  // every input and output.
  std::size_t fillers = 0;
};

int AtOnce(std::size_t calls) {
  return static_cast<int>(std::min<std::size_t>(calls, kCallsAtOnce));
}

Result<CallPlan> PlanCalls(const Model& model, std::vector<Shape> shapes, std::size_t calls,
                           const CallOptions& how) {
  RunnerOptions options{std::move(shapes), AtOnce(calls)};
  if (how.state) options.state = "auto";
  options.precision = how.precision;
  RONDO_ASSIGN(Runner runner, how.stream ? Runner::PrepareStream(model, options)
                                         : Runner::Prepare(model, options));
  return CallPlan{std::move(runner), calls, std::vector<int>(model.outputs().size())};
}

// A call of this runner takes all the calls of a sample, or of a fixed batch of samples.
Result<CallPlan> PlanBySample(const Model& model, std::span<const CallData> inputs,
                              Precision precision) {
  RONDO_ASSIGN(const Signature signature, model.signature());
  const Samples& first = inputs[0].samples;
  std::vector<Shape> shapes;
  for (const CallData& input : inputs) shapes.push_back(input.samples.shape);
  const std::size_t filled = RoundUp(first.size, signature.samples_per_call);
  const std::size_t runs = filled / signature.samples_per_call;
  RONDO_ASSIGN(Runner runner,
               PrepareOverCalls(model, std::move(shapes), 0, AtOnce(runs), precision));
  return CallPlan{std::move(runner), runs, std::vector<int>(model.outputs().size()),
                  filled - first.size};
}

Result<CallPlan> PlanByLeading(const Model& model, std::span<const CallData> inputs,
                               Leading leading, const CallOptions& options) {
  std::vector<Shape> shapes;
  std::int64_t calls = 1;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const TensorInfo& info = model.inputs()[i];
    if (inputs[i].samples.shared) {
      shapes.push_back(info.shape);
      continue;
    }
    std::vector<std::int64_t> dims = inputs[i].shape;
    const auto misfit = [&] {
      return InvalidArgument(
          "the data for input '%s' has shape %s, but the model takes %s%s", info.name.c_str(),
          DimsToString(inputs[i].shape).c_str(), info.shape.ToString().c_str(),
          i == 0 ? ", or a multiple of its leading dimension"
                 : Format(" for each of %d calls", static_cast<int>(calls)).c_str());
    };
    std::int64_t own_calls = 1;
    if (info.shape.rank() == 0 && dims.size() == 1) {
      own_calls = dims[0];
      dims.clear();
    }
    if (std::ssize(dims) != info.shape.rank()) return misfit();
    if (!dims.empty() && info.shape[0] > 0 &&
        !(leading == Leading::kAllInOne && (info.dynamic_axes & 1) != 0)) {
      // The first input counts the calls. Another may be a state with several rows per call.
      const bool one = leading == Leading::kOneEach && (i == 0 || dims[0] == calls);
      const int per_call = one ? 1 : info.shape[0];
      if (dims[0] % per_call != 0) return misfit();
      own_calls = dims[0] / per_call;
      dims[0] = per_call;
    }
    for (int axis = 1; axis < info.shape.rank(); ++axis) {
      if (dims[axis] != info.shape[axis] && ((info.dynamic_axes >> axis) & 1) == 0 &&
          !options.stream)
        return misfit();
    }
    if (own_calls == 0 || (i > 0 && own_calls != calls)) return misfit();
    calls = own_calls;
    RONDO_ASSIGN(shapes.emplace_back(), MakeShape(dims));
  }
  return PlanCalls(model, std::move(shapes), calls, options);
}

// A dynamic batch could take all of a log's windows in one call, but would hold each row as often
// as they overlap. This makes each a call, whose outputs are joined as the one call's would be.
std::optional<CallPlan> PlanByWindow(const Model& model, std::span<const CallData> inputs,
                                     const CallOptions& options) {
  const auto log = std::find_if(inputs.begin(), inputs.end(),
                                [](const CallData& input) { return input.samples.steps > 0; });
  if (log == inputs.end() || log->samples.size < 2) return std::nullopt;
  std::vector<Shape> of_one;
  std::vector<Shape> of_two;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    std::vector<std::int64_t> dims = inputs[i].shape;
    const int axis = inputs[i].batch_axis;
    if (axis < 0 || ((model.inputs()[i].dynamic_axes >> axis) & 1) == 0 ||
        dims[axis] != static_cast<std::int64_t>(log->samples.size))
      return std::nullopt;
    dims[axis] = 1;
    const Result<Shape> shape = MakeShape(dims);
    if (!shape.ok() || Product(*shape, 0, axis) != 1) return std::nullopt;
    of_one.push_back(*shape);
    of_two.emplace_back(*shape)[axis] = 2;
  }
  const Result<CallPlan> pair = PlanCalls(model, std::move(of_two), 1, options);
  Result<CallPlan> plan = PlanCalls(model, std::move(of_one), log->samples.size, options);
  if (!pair.ok() || !plan.ok()) return std::nullopt;
  for (std::size_t i = 0; i < model.outputs().size() && !options.any_output_stacks; ++i) {
    Shape doubled = plan->runner.outputs()[i].shape;
    const Shape& two = pair->runner.outputs()[i].shape;
    const auto axis = static_cast<int>(
        std::mismatch(doubled.begin(), doubled.end(), two.begin(), two.end()).first -
        doubled.begin());
    if (axis == doubled.rank()) return std::nullopt;
    doubled[axis] *= 2;
    if (doubled != two) return std::nullopt;
    plan->stacking_axes[i] = axis;
  }
  return *std::move(plan);
}

// The last reading serves a stream with a fixed batch, and a file that calls its batch dynamic
// although its constants fix it.
Result<CallPlan> PlanRun(const Model& model, std::span<const CallData> inputs,
                         const CallOptions& options) {
  if (!options.stream) {
    if (options.state) return PlanBySample(model, inputs, options.precision);
    std::optional<CallPlan> plan = PlanByWindow(model, inputs, options);
    if (plan) return *std::move(plan);
  }
  Leading readings[] = {options.stream ? Leading::kOneEach : Leading::kAllInOne,
                        Leading::kWholeCalls};
  // A file that hands over its state means a call to be what it says.
  if (options.state && (model.inputs()[0].dynamic_axes & 1) == 0)
    std::swap(readings[0], readings[1]);
  Result<CallPlan> first = PlanByLeading(model, inputs, readings[0], options);
  if (first.ok()) return first;
  Result<CallPlan> second = PlanByLeading(model, inputs, readings[1], options);
  if (second.ok()) return second;
  if (options.stream && !inputs.empty() && inputs[0].samples.file.sound &&
      inputs[0].samples.steps == 1)
    return WithContext(first.status(), "with one sample per call, unless `input_shape` gives more");
  return first;
}

std::size_t BytesPerCall(const TensorInfo& info) { return info.shape.size() * SizeOf(info.type); }

// Like Samples::Read, but `out` ends in `fillers` copies of the last sample. Zeros might be no
// valid input.
Status ReadAndFill(const Samples& samples, std::size_t first, const TensorInfo& info,
                   std::size_t fillers, std::span<std::byte> out) {
  const std::size_t bytes = samples.shape.size() * SizeOf(info.type);
  const std::size_t given = out.size() - (samples.shared ? 0 : fillers * bytes);
  RONDO_TRY(samples.Read(first, info, out.first(given)));
  for (std::size_t i = given; i < out.size(); ++i) out[i] = out[i - bytes];
  return {};
}

// One output of all calls: [outer, calls, inner]. It is handed over piece by piece, unless `outer`
// is above 1 or it has to wait for its turn.
class StackedOutput {
 public:
  StackedOutput(const CallPlan& plan, std::size_t index, std::size_t calls_per_piece,
                const CallOptions& options, const OutputTaker& take)
      : info_(plan.runner.outputs()[index]),
        index_(index),
        calls_(plan.calls),
        outer_(Product(info_.shape, 0, plan.stacking_axes[index])),
        shape_(info_.shape.begin(), info_.shape.end()),
        skipped_(index < options.skipped.size() && options.skipped[index]),
        waits_(outer_ > 1 || (options.in_order && index > 0) || info_.shape.size() == 0),
        take_(take),
        piece_(calls_per_piece * BytesPerCall(info_)),
        held_(waits_ && !skipped_ ? calls_ * BytesPerCall(info_) : 0) {
    if (shape_.empty() && calls_ != 1) shape_.push_back(1);
    if (!shape_.empty()) shape_[plan.stacking_axes[index]] *= static_cast<std::int64_t>(calls_);
    if (plan.fillers > 0) {
      shape_[0] -= static_cast<std::int64_t>(plan.fillers);
      filler_bytes_ = plan.fillers * BytesPerCall(info_) / info_.shape[0];
    }
  }

  Buffer Room(std::size_t calls) { return {info_.type, piece_.data(), calls * info_.shape.size()}; }

  // Takes the calls from `first` on that the runner has left in Room.
  Status Add(std::size_t first, std::size_t calls) {
    if (!skipped_ && !waits_) {
      const std::size_t dropped = first + calls == calls_ ? filler_bytes_ : 0;
      return take_(index_, {info_.type, shape_, first * info_.shape.size(),
                            std::span(piece_).first(calls * BytesPerCall(info_) - dropped)});
    }
    for (std::size_t i = 0; !held_.empty() && i < calls * outer_; ++i) {
      const std::size_t inner = BytesPerCall(info_) / outer_;
      std::copy_n(&piece_[i * inner], inner,
                  &held_[(i % outer_ * calls_ + first + i / outer_) * inner]);
    }
    return {};
  }

  Status Finish() const {
    if (!waits_ || skipped_) return {};
    return take_(index_,
                 {info_.type, shape_, 0, std::span(held_).first(held_.size() - filler_bytes_)});
  }

 private:
  const TensorInfo& info_;
  std::size_t index_;
  std::size_t calls_;
  std::size_t outer_;
  std::vector<std::int64_t> shape_;
  std::size_t filler_bytes_ = 0;
  bool skipped_;
  bool waits_;
  const OutputTaker& take_;
  std::vector<std::byte> piece_;
  std::vector<std::byte> held_;
};

}  // namespace

Result<std::vector<CallData>> ReadInputs(const Model& model, std::span<const std::string> paths,
                                         const Reading& reading) {
  RONDO_ASSIGN(const std::vector<DataFile> files,
               ReadInputFiles(model, paths, reading.TableOptions(), reading, /*reals=*/false));
  if (reading.state && !reading.stream) return SamplesOfCalls(model, files, reading);
  std::vector<SampleSpec> specs;  // Arrays need none, and some models have none.
  std::vector<CallData> inputs;
  for (std::size_t i = 0; i < files.size(); ++i) {
    const DataFile& file = files[i];
    const TensorInfo& info = model.inputs()[i];
    RONDO_TRY(file.CheckNumbers(/*allow_infinity=*/true));
    if (reading.state && i > 0 && file.values.size() == info.shape.size()) {
      inputs.push_back({{.file = file, .shape = info.shape, .size = 1, .shared = true}});
      continue;
    }
    if (file.format == DataFormat::kNpy && !file.sound && !file.is_folder &&
        (std::ssize(file.values.shape()) == info.shape.rank() || info.shape.rank() == 0)) {
      inputs.push_back({{file, {}, file.values.size()}, file.values.shape()});
      continue;
    }
    if (specs.empty()) {
      RONDO_ASSIGN(specs, SampleSpecsOf(model));
    }
    RONDO_ASSIGN(inputs.emplace_back(),
                 SamplesAsCalls(file, info, specs[i], files[0].labels, reading));
  }
  for (std::size_t i = 0; i < specs.size(); ++i) {
    if (std::ssize(inputs[i].shape) == model.inputs()[i].shape.rank())
      inputs[i].batch_axis = specs[i].batch_axis;
  }
  return inputs;
}

Status RunOnData(const Model& model, std::span<const CallData> inputs, const CallOptions& options,
                 const OutputTaker& take) {
  RONDO_ASSIGN(CallPlan plan, PlanRun(model, inputs, options));
  const std::span<const TensorInfo> infos = plan.runner.inputs();
  std::size_t call_bytes = 1;
  for (const TensorInfo& info : infos) call_bytes += BytesPerCall(info);
  for (const TensorInfo& info : plan.runner.outputs()) call_bytes += BytesPerCall(info);
  const std::size_t per_piece =
      std::min(plan.calls, RoundUp(kPieceBytes / call_bytes + 1, kCallsAtOnce));

  std::vector<std::vector<std::byte>> pieces;
  for (const TensorInfo& info : infos) pieces.emplace_back(per_piece * BytesPerCall(info));
  std::vector<StackedOutput> outputs;
  for (std::size_t i = 0; i < model.outputs().size(); ++i)
    outputs.emplace_back(plan, i, per_piece, options, take);

  std::vector<ConstBuffer> in(infos.size());
  std::vector<Buffer> out(outputs.size());
  for (std::size_t first = 0; first < plan.calls; first += per_piece) {
    const std::size_t calls = std::min(per_piece, plan.calls - first);
    const std::size_t fillers = first + calls == plan.calls ? plan.fillers : 0;
    for (std::size_t i = 0; i < infos.size(); ++i) {
      const std::size_t size = infos[i].shape.size();
      RONDO_TRY(ReadAndFill(inputs[i].samples, first * size, infos[i], fillers,
                            std::span(pieces[i]).first(calls * BytesPerCall(infos[i]))));
      in[i] = {infos[i].type, pieces[i].data(), calls * size};
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) out[i] = outputs[i].Room(calls);
    RONDO_TRY(plan.runner.Run(in, out));
    for (StackedOutput& output : outputs) RONDO_TRY(output.Add(first, calls));
  }
  for (const StackedOutput& output : outputs) RONDO_TRY(output.Finish());
  return {};
}

Result<std::vector<Array>> RunOnData(const Model& model, std::span<const CallData> inputs,
                                     const CallOptions& options) {
  std::vector<Array> arrays(model.outputs().size());
  std::vector<std::vector<std::byte>> bytes(arrays.size());
  RONDO_TRY(RunOnData(model, inputs, options, [&](std::size_t output, const Elements& part) {
    arrays[output] = {part.type, {part.shape.begin(), part.shape.end()}};
    bytes[output].insert(bytes[output].end(), part.bytes.begin(), part.bytes.end());
    return Status();
  }));
  for (std::size_t i = 0; i < arrays.size(); ++i) arrays[i].data = Bytes::Own(std::move(bytes[i]));
  return arrays;
}

}  // namespace rondo
