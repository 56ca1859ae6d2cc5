// Quantising, converting, checking gradients and timing.

#include "binding/options.h"
#include "rondo/benchmark.h"
#include "rondo/convert.h"
#include "rondo/gradcheck.h"

namespace rondo::python {
namespace {

QuantizeOptions ReadQuantizeOptions(const Fields& fields, std::vector<View>& views) {
  constexpr const char* kTypes[] = {"float16", "int8"};
  QuantizeOptions options{
      .type = Choose("quantize", fields["quantize"], kTypes) == 0 ? DType::kFloat16 : DType::kInt8,
      .data = ReadDataOptions(fields, views)};
  fields.Read("calibration", options.calibration);
  return options;
}

nb::dict DescribeQuantized(const QuantizeReport& report) {
  return Record({{"weight_tensors", report.weight_tensors},
                 {"integer_layers", report.integer_layers},
                 {"float_ops", TupleOf(report.float_ops)},
                 {"largest_error", report.largest_error},
                 {"mean_error", report.mean_error},
                 {"notes", TupleOf(report.notes)}});
}

nb::tuple QuantizeModel(const Model& model, nb::dict given) {
  std::vector<View> views;
  const QuantizeOptions options = ReadQuantizeOptions(Fields(std::move(given)), views);
  const QuantizeReport report = WithoutGil([&] { return Quantize(model, options); });
  return nb::make_tuple(report.model, DescribeQuantized(report));
}

// The source is a model or a path.
nb::dict ConvertSource(nb::handle source, nb::dict given) {
  constexpr const char* kForms[] = {"loop", "unrolled", "conv"};
  const Fields fields(std::move(given));
  std::vector<View> views;
  ConvertOptions options{.load = ReadLoadOptions(fields)};
  fields.Read("lower_gru", options.lower_gru, kForms, static_cast<int>(RecurrentForm::kLoop));
  if (!fields["quantize"].is_none()) options.quantize = ReadQuantizeOptions(fields, views);
  std::string output;
  fields.Read("output", output);
  std::string path;
  const Model* const model = nb::isinstance<Model>(source) ? nb::cast<Model*>(source) : nullptr;
  if (model == nullptr) Convert("source", source, path);
  const ConvertReport report = WithoutGil([&] {
    return model != nullptr ? ConvertModel(*model, output, options)
                            : ConvertFile(path, output, options);
  });
  const nb::object quantized =
      report.quantized ? nb::object(DescribeQuantized(*report.quantized)) : nb::none();
  return Record({{"bytes", report.bytes},
                 {"source_bytes", report.source_bytes},
                 {"shapes_checked", report.shapes_checked},
                 {"difference", report.difference},
                 {"quantization", quantized},
                 {"notes", TupleOf(report.notes)}});
}

nb::tuple CheckModelGradients(const Model& model, nb::dict given) {
  const Fields fields(std::move(given));
  GradcheckOptions options{.poll = LongCall::Poll};
  fields.Read("samples", options.samples);
  fields.Read("seed", options.seed);
  fields.Read("trainable", options.trainable);
  fields.Read("state", options.state);
  const GradcheckReport report = WithoutGil([&] { return Gradcheck(model, options); });
  return TupleOf(report.gradients, [](const CheckedGradient& one) {
    return Record({{"name", one.name},
                   {"largest", one.largest},
                   {"float64_error", one.float64_error},
                   {"float32_error", one.float32_error},
                   {"ok", one.ok}});
  });
}

nb::dict TimeModel(const Model& model, nb::dict given) {
  constexpr const char* kModes[] = {"infer", "step", "train"};
  const Fields fields(std::move(given));
  const std::unique_ptr<Workers> workers = ReadWorkers(fields);
  BenchmarkOptions options{.workers = workers.get(), .poll = LongCall::Poll};
  fields.Read("mode", options.mode, kModes);
  fields.Read("batch_size", options.batch_size);
  fields.Read("seconds", options.seconds);
  fields.Read("memory_budget", options.memory_budget);
  fields.Read("state", options.state);
  fields.Read("calls", options.calls);
  options.precision = ReadPrecision(fields);
  const BenchmarkReport report = WithoutGil([&] { return Benchmark(model, options); });
  return Record({{"min_us", report.min_us},
                 {"median_us", report.median_us},
                 {"calls", report.calls},
                 {"arena_bytes", report.arena_bytes},
                 {"isa", report.isa}});
}

}  // namespace

void BindTools(nb::module_& module) {
  module.def("quantize", QuantizeModel);
  module.def("convert", ConvertSource);
  module.def("gradcheck", CheckModelGradients);
  module.def("benchmark", TimeModel);
}

}  // namespace rondo::python
