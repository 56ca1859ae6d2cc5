// Adapting to an owner, and applying the adapter that comes of it.

#include "binding/options.h"
#include "rondo/adapt_files.h"

namespace rondo::python {
namespace {

nb::dict DescribeAdapted(const Adapted& adapted) {
  constexpr const char* kOutcomes[] = {"adapted", "nothing_to_gain", "too_few_examples",
                                       "no_evidence", "lost_in_rounding"};
  const AdaptReport& report = adapted.report;
  const nb::object adapter =
      adapted.adapter.empty() ? nb::none() : nb::object(BytesOf(adapted.adapter));
  return Record({{"outcome", std::string(kOutcomes[static_cast<int>(report.outcome)])},
                 {"share", report.share},
                 {"loss_before", report.loss_before},
                 {"loss_after", report.loss_after},
                 {"accuracy_before", report.accuracy_before},
                 {"accuracy_after", report.accuracy_after},
                 {"examples", report.examples},
                 {"doubted", report.doubted},
                 {"classes", report.classes},
                 {"classes_shown", report.classes_shown},
                 {"folds", report.folds},
                 {"steps", report.steps},
                 {"arena_bytes", report.arena_bytes},
                 {"adapter", adapter}});
}

nb::tuple AdaptModel(const Model& model, nb::dict data, nb::dict given) {
  const Fields fields(std::move(given));
  std::vector<View> views;
  const std::unique_ptr<Workers> workers = ReadWorkers(fields);
  AdaptFilesOptions options{.files = ReadExampleFiles(Fields(std::move(data)), views),
                            .adapt = {.trainer = ReadTrainerOptions(model, fields)}};
  options.adapt.trainer.workers = workers.get();
  fields.Read("seed", options.adapt.seed);
  fields.Read("new_classes", options.adapt.new_classes);
  fields.Read("output", options.output);
  fields.Read("save_adapter", options.adapter);
  fields.Read("loss_files", options.inputs);
  const AdaptFilesReport report = WithoutGil([&] { return AdaptFiles(model, options); });
  return nb::make_tuple(report.adapted.model, DescribeAdapted(report.adapted),
                        TupleOf(report.notes));
}

// From bytes or from a path.
Model WithAdapter(const Model& shipped, nb::handle adapter) {
  if (nb::isinstance<nb::bytes>(adapter)) {
    const View view(adapter);
    return WithoutGil([&] { return ApplyAdapter(shipped, view.bytes()); });
  }
  std::string path;
  Convert("adapter", adapter, path);
  return WithoutGil([&] { return ApplyAdapterFile(shipped, path); });
}

}  // namespace

void BindAdapt(nb::module_& module) {
  module.def("adapt", AdaptModel);
  module.def("apply_adapter", WithAdapter);
}

}  // namespace rondo::python
