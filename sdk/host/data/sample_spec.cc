#include "sdk/host/data/sample_spec.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/shape_math.h"
#include "sdk/model_access.h"
#include "sdk/training/sample_layout.h"

namespace rondo {

bool IsTable(const DataFile& file, const Reading& reading) {
  return file.format == DataFormat::kCsv || file.format == DataFormat::kWav ||
         (file.values.shape().size() == 2 && !file.is_folder && reading.options.stride);
}

SampleSpec SampleSpec::Facing(const DataFile& file, const Reading& reading) const {
  if (steps_last || !IsTable(file, reading)) return *this;
  const std::int64_t columns = file.values.shape()[1];
  const Shape channels = WithoutOnes(WithoutAxis(usual, usual.rank() - 1));
  SampleSpec spec = *this;
  spec.steps_last = channels.rank() == 1 && channels[0] == columns &&
                    (time_is_last || (file.sound && std::cmp_not_equal(columns, step_size())));
  return spec;
}

Result<SampleSpec> SampleSpec::Spanning(const DataFile& log) const {
  RONDO_ASSIGN(const Shape table, MakeShape(log.values.shape()));
  SampleSpec spec = *this;
  spec.usual[time_axis()] = table[0];
  spec.allowed = spec.usual;
  return spec;
}

int SampleSpec::time_axis() const {
  if (steps_last) return usual.rank() - 1;
  const int* found = std::find_if(allowed.begin(), allowed.end(), [](int dim) { return dim != 1; });
  return found == allowed.end() ? -1 : static_cast<int>(found - allowed.begin());
}

std::size_t SampleSpec::step_size() const {
  return steps_last ? Product(usual, 0, time_axis())
                    : Product(usual, time_axis() + 1, usual.rank());
}

bool SampleSpec::TakesAnySteps(const Reading& reading) const {
  const int time = time_axis();
  return time >= 0 && allowed[time] < 0 && !reading.options.input_shape_given;
}

bool SampleSpec::LeavesStepsOpen(const DataFile& file, const Reading& reading) const {
  return TakesAnySteps(reading) && !reading.stream && IsTable(file, reading) &&
         std::cmp_equal(file.values.shape()[1], step_size());
}

std::optional<Shape> FitShape(std::span<const std::int64_t> dims, const Shape& allowed) {
  const Result<Shape> shape = MakeShape(dims);
  const auto fits = [](int dim, int wanted) { return dim == wanted || wanted < 0; };
  if (!shape.ok() ||
      !std::equal(shape->begin(), shape->end(), allowed.begin(), allowed.end(), fits))
    return std::nullopt;
  return *shape;
}

Result<std::vector<SampleSpec>> SampleSpecsOf(const Model& model) {
  const Graph& graph = ModelAccess::GraphOf(model);
  RONDO_ASSIGN(const Signature signature, model.signature());
  const std::vector<Shape> allowed = SampleShapes(graph, signature, /*mark_dynamic=*/true);
  const std::vector<Shape> usual = SampleShapes(graph, signature);
  std::vector<SampleSpec> specs;
  for (std::size_t i = 0; i < usual.size(); ++i) {
    const PortSignature& port = signature.inputs[i];
    specs.push_back({allowed[i], usual[i], port.batch_axis, signature.samples_per_call,
                     port.time_axis > 0 && port.time_axis == model.inputs()[i].shape.rank() - 1});
  }
  return specs;
}

}  // namespace rondo
