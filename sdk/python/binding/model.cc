// Loading, describing and saving a model, and running and evaluating it on whole data sets.

#include <algorithm>

#include "binding/options.h"
#include "rondo/host.h"
#include "rondo/inspect.h"

namespace rondo::python {
namespace {

Model LoadFromPath(nb::handle given, nb::dict options) {
  std::string path;
  Convert("path", given, path);
  const LoadOptions load = ReadLoadOptions(Fields(std::move(options)));
  return WithoutGil([&] { return LoadModel(path, load); });
}

Model LoadFromBytes(nb::handle file, nb::dict options) {
  const View view(file);
  const LoadOptions load = ReadLoadOptions(Fields(std::move(options)));
  return WithoutGil([&] { return LoadModelBytes(view.bytes(), load); });
}

void SaveToPath(const Model& model, nb::handle given) {
  std::string path;
  Convert("path", given, path);
  WithoutGil([&] { return SaveModel(model, path); });
}

nb::dict DescribePorts(const Model& model) {
  const Signature signature = Take(model.signature());
  const auto describe = [](const PortSignature& port) {
    const auto or_none = [](int index) { return index < 0 ? std::nullopt : std::optional(index); };
    return Record({{"batch_axis", or_none(port.batch_axis)},
                   {"time_axis", or_none(port.time_axis)},
                   {"state_partner", or_none(port.state_partner)}});
  };
  return Record({{"inputs", TupleOf(model.inputs())},
                 {"outputs", TupleOf(model.outputs())},
                 {"optional_inputs", TupleOf(model.optional_inputs())},
                 {"parameters", TupleOf(model.parameters())},
                 {"input_axes", TupleOf(signature.inputs, describe)},
                 {"output_axes", TupleOf(signature.outputs, describe)}});
}

nb::dict DescribeOps(const OpCounts& counts) {
  nb::dict ops;
  for (const auto& [name, count] : counts) ops[ToPython(name)] = count;
  return ops;
}

nb::dict DescribeInspection(const InspectReport& report) {
  std::optional<std::size_t> inference;
  std::optional<std::size_t> training;
  std::vector<std::string> notes = report.notes;
  if (report.inference_bytes.ok()) {
    inference = *report.inference_bytes;
  } else {
    notes.push_back(std::string("it cannot run: ") + report.inference_bytes.status().message());
  }
  if (report.training.ok()) {
    training = report.training->arena_bytes;
  } else {
    notes.push_back(std::string("it cannot train: ") + report.training.status().message());
  }
  return Record({{"format", report.format},
                 {"ops", DescribeOps(report.ops)},
                 {"ops_before_fusion", DescribeOps(report.ops_before_fusion)},
                 {"weight_count", report.weight_count},
                 {"variables", TupleOf(report.variables)},
                 {"file_tensors", TupleOf(report.file_tensors)},
                 {"holders", TupleOf(report.holders, [](const auto& all) { return TupleOf(all); })},
                 {"inference_bytes", inference},
                 {"training_bytes", training},
                 {"doubts", TupleOf(report.signature.doubts)},
                 {"notes", TupleOf(notes)}});
}

nb::dict InspectPath(nb::handle given, nb::dict options) {
  std::string path;
  Convert("path", given, path);
  const LoadOptions load = ReadLoadOptions(Fields(std::move(options)));
  const InspectReport report = WithoutGil([&] { return InspectFile(path, load); });
  nb::dict record = DescribeInspection(report);
  record["model"] = report.model;
  return record;
}

nb::dict RunOnSources(const Model& model, nb::dict given) {
  const Fields fields(std::move(given));
  std::vector<View> views;
  RunFilesOptions options{.data = ReadDataOptions(fields, views)};
  fields.Read("input", options.input);
  fields.Read("output", options.output);
  fields.Read("stream", options.stream);
  fields.Read("state", options.state);
  fields.Read("calls", options.calls);
  options.precision = ReadPrecision(fields);
  const RunFilesReport report = WithoutGil([&] { return RunFiles(model, options); });
  const auto to_array = [](const OutputArray& output) {
    nb::object array = ArrayMaker(output.type, TupleOf(output.shape))();
    std::copy(output.bytes.begin(), output.bytes.end(), View(array, true).bytes().data());
    return array;
  };
  return Record({{"outputs", TupleOf(report.outputs, to_array)}, {"notes", TupleOf(report.notes)}});
}

nb::dict EvaluateOnSources(const Model& model, nb::dict data, nb::dict given) {
  std::vector<View> views;
  const ExampleFiles files = ReadExampleFiles(Fields(std::move(data)), views);
  const TrainerOptions options = ReadTrainerOptions(model, Fields(std::move(given)));
  const EvaluationReport report = WithoutGil([&] { return EvaluateFiles(model, files, options); });
  const auto row = [](const ClassResult& one) { return TupleOf(one.predictions); };
  return Record({{"metrics", RecordOf(report.metrics)},
                 {"loss_name", NameOfLoss(report.loss)},
                 {"confusion", TupleOf(report.classes, row)},
                 {"notes", TupleOf(report.notes)}});
}

}  // namespace

void BindModel(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def("save", SaveToPath)
      .def(
          "to_bytes",
          [](const Model& model) { return BytesOf(WithoutGil([&] { return ModelBytes(model); })); })
      .def("ports", DescribePorts)
      .def("read_parameter",
           [](const Model& model, nb::handle given, nb::handle values) {
             std::string name;
             Convert("name", given, name);
             Take(model.ReadParameter(name, View(values, true).elements<float>()));
           })
      .def("inspect",
           [](const Model& model) {
             return DescribeInspection(WithoutGil([&] { return Inspect(model); }));
           })
      .def("list_graph", [](const Model& model) { return ToPython(ListGraph(model)); })
      .def("draw_graph", [](const Model& model) { return ToPython(DrawGraph(model)); })
      .def("run", RunOnSources)
      .def("evaluate", EvaluateOnSources);
  module.def("load", LoadFromPath);
  module.def("load_bytes", LoadFromBytes);
  module.def("inspect_file", InspectPath);
}

}  // namespace rondo::python
