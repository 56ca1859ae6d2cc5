// The SDK's options from dicts, whose keys are the names of the command's flags.

#ifndef RONDO_SDK_PYTHON_BINDING_OPTIONS_H_
#define RONDO_SDK_PYTHON_BINDING_OPTIONS_H_

#include <memory>
#include <vector>

#include "binding/values.h"
#include "rondo/data_files.h"
#include "rondo/trainer.h"

namespace rondo::python {

LoadOptions ReadLoadOptions(const Fields& fields);

// "memory" maps names to arrays, or to the bytes of tables. `views` gets what keeps them in place.
DataOptions ReadDataOptions(const Fields& fields, std::vector<View>& views);
ExampleFiles ReadExampleFiles(const Fields& fields, std::vector<View>& views);

TrainerOptions ReadTrainerOptions(const Model& model, const Fields& fields);
FitOptions ReadFitOptions(const Model& model, const Fields& fields);
Precision ReadPrecision(const Fields& fields);
// Null for one thread.
std::unique_ptr<Workers> ReadWorkers(const Fields& fields);

std::string NameOfLoss(Loss loss);
nb::dict RecordOf(const Metrics& metrics);
nb::dict RecordOf(const TrainingPlan& plan);

// Each adds its part of the module.
void BindModel(nb::module_& module);
void BindRunner(nb::module_& module);
void BindTrainer(nb::module_& module);
void BindAdapt(nb::module_& module);
void BindFirmware(nb::module_& module);
void BindTools(nb::module_& module);

}  // namespace rondo::python

#endif  // RONDO_SDK_PYTHON_BINDING_OPTIONS_H_
