// A runner for arrays of exactly one set of types and shapes. This is the path whose overhead
// counts: it reads the arrays where they are, and allocates only the outputs.

#include "rondo/runner.h"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "binding/options.h"

namespace rondo::python {
namespace {

// On the bits, so that it vectorises.
bool HasNan(const ConstBuffer& buffer) {
  if (buffer.type != DType::kFloat32) return false;
  const auto* values = static_cast<const float*>(buffer.data);
  std::int32_t found = 0;
  for (std::size_t i = 0; i < buffer.size; ++i)
    found |= 0x7f800000 - (std::bit_cast<std::int32_t>(values[i]) & 0x7fffffff);
  return found < 0;
}

class ArrayRunner {
 public:
  // The arrays have `calls` calls, stacked along their first axis.
  ArrayRunner(Runner runner, int calls) : runner_(std::move(runner)) {
    const auto stacked = [calls](const TensorInfo& info) {
      std::vector<Py_ssize_t> dims(info.shape.begin(), info.shape.end());
      if (dims.empty() && calls != 1) dims.push_back(1);
      if (!dims.empty()) dims[0] *= calls;
      return dims;
    };
    for (const TensorInfo& info : runner_.inputs()) input_shapes_.push_back(stacked(info));
    for (const TensorInfo& info : runner_.outputs())
      makers_.emplace_back(info.type, TupleOf(stacked(info)));
    views_.reserve(input_shapes_.size() + makers_.size());
    inputs_.resize(input_shapes_.size());
    outputs_.resize(makers_.size());
  }

  ArrayRunner(const ArrayRunner&) = delete;

  // An array, or a tuple of them. None if the inputs are not as prepared or hold a NaN, or if
  // another thread is here.
  nb::object TryRun(const nb::tuple& inputs) {
    if (mark_.depth > 0 || inputs.size() != inputs_.size()) return nb::none();
    const InUse in_use(mark_, "runner");
    const struct Release {
      ~Release() { views.clear(); }
      std::vector<View>& views;
    } release{views_};
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (!OpenInput(i, inputs[i])) return nb::none();
    }
    if (makers_.size() == 1) {
      nb::object output = MakeOutput(0);
      Run();
      return output;
    }
    nb::list outputs;
    for (std::size_t i = 0; i < makers_.size(); ++i) outputs.append(MakeOutput(i));
    Run();
    return nb::tuple(outputs);
  }

  nb::dict Ports() const {
    return Record({{"inputs", TupleOf(runner_.inputs())}, {"states", TupleOf(runner_.states())}});
  }
  void Reset() {
    const InUse in_use(mark_, "stream");
    runner_.ResetState();
  }
  void ReadState(int index, nb::handle values) {
    const InUse in_use(mark_, "stream");
    Take(runner_.ReadState(index, View(values, true).buffer()));
  }
  void WriteState(int index, nb::handle values) {
    const InUse in_use(mark_, "stream");
    Take(runner_.WriteState(index, View(values).const_buffer()));
  }

 private:
  bool OpenInput(std::size_t index, nb::handle array) {
    View& view = views_.emplace_back();
    const DType type = runner_.inputs()[index].type;
    // A subclass, such as a masked array, may mean something else by its memory.
    if (!array.type().is(ndarray_) || !view.TryOpen(array) || view.type() != type) return false;
    const std::span<const Py_ssize_t> shape = view.shape();
    if (!std::equal(shape.begin(), shape.end(), input_shapes_[index].begin(),
                    input_shapes_[index].end()) ||
        reinterpret_cast<std::uintptr_t>(view.bytes().data()) % SizeOf(type) != 0)
      return false;
    inputs_[index] = view.const_buffer();
    return !HasNan(inputs_[index]);
  }

  nb::object MakeOutput(std::size_t index) {
    nb::object array = makers_[index]();
    outputs_[index] = views_.emplace_back(array, true).buffer();
    return array;
  }

  // A thread that gives up the GIL may wait milliseconds to get it back, so a short call keeps it.
  // Every so many calls one is timed, since a branch or a loop can change their length.
  void Run() {
    constexpr auto kShort = std::chrono::microseconds(50);
    constexpr int kUntimedCalls = 64;
    if (untimed_calls_ > 0) {
      --untimed_calls_;
      return Take(runner_.Run(inputs_, outputs_));
    }
    Status status;
    const auto run_and_time = [&] {
      const auto start = std::chrono::steady_clock::now();
      status = runner_.Run(inputs_, outputs_);
      is_short_ = std::chrono::steady_clock::now() - start < kShort;
    };
    if (is_short_) {
      run_and_time();
    } else {
      const Unlocked unlocked;
      run_and_time();
    }
    if (is_short_) untimed_calls_ = kUntimedCalls;
    Take(status);
  }

  Runner runner_;
  std::vector<std::vector<Py_ssize_t>> input_shapes_;
  std::vector<ArrayMaker> makers_;
  nb::object ndarray_ = nb::module_::import_("numpy").attr("ndarray");
  // Of the call in hand.
  std::vector<View> views_;
  std::vector<ConstBuffer> inputs_;
  std::vector<Buffer> outputs_;
  InUse::Mark mark_;
  bool is_short_ = false;
  int untimed_calls_ = 0;
};

ArrayRunner* PrepareArrayRunner(const Model& model, nb::dict given) {
  const Fields fields(std::move(given));
  RunnerOptions options;
  bool stream = false;
  int calls = 1;
  fields.Read("input_shape", options.input_shapes);
  fields.Read("batch_size", options.batch_size);
  fields.Read("state", options.state);
  fields.Read("stream", stream);
  fields.Read("calls", calls);
  options.precision = ReadPrecision(fields);
  Runner runner = WithoutGil([&] {
    return stream ? Runner::PrepareStream(model, options) : Runner::Prepare(model, options);
  });
  return new ArrayRunner(std::move(runner), calls);
}

}  // namespace

void BindRunner(nb::module_& module) {
  nb::class_<ArrayRunner>(module, "Runner")
      .def("try_run", &ArrayRunner::TryRun)
      .def("ports", &ArrayRunner::Ports)
      .def("reset", &ArrayRunner::Reset)
      .def("read_state", &ArrayRunner::ReadState)
      .def("write_state", &ArrayRunner::WriteState);
  module.def("prepare_runner", PrepareArrayRunner, nb::rv_policy::take_ownership);
}

}  // namespace rondo::python
