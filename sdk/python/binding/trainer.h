// What the module's Examples and Trainer hold.

#ifndef RONDO_SDK_PYTHON_BINDING_TRAINER_H_
#define RONDO_SDK_PYTHON_BINDING_TRAINER_H_

#include <memory>
#include <vector>

#include "binding/options.h"

namespace rondo::python {

// Made for one call of the package, so no two threads share one.
struct HeldExamples {
  HeldExamples(std::vector<View> arrays, Examples read)
      : views(std::move(arrays)), examples(std::move(read)) {}
  HeldExamples(const HeldExamples&) = delete;

  std::vector<View> views;
  Examples examples;
};

struct HeldTrainer {
  InUse Use(bool reads = false) { return {mark, "trainer", reads}; }

  std::shared_ptr<Workers> workers;
  Trainer trainer;
  InUse::Mark mark;
};

nb::dict RecordOf(const Progress& progress);

// `on_progress` gets "start", "step" or "epoch" and a record, and returns whether to go on. If it
// or a signal raises, the fit ends where it can be resumed, and the result has the exception.
nb::dict FitTrainer(HeldTrainer& held, const HeldExamples& examples, nb::dict options,
                    nb::callable on_progress);

}  // namespace rondo::python

#endif  // RONDO_SDK_PYTHON_BINDING_TRAINER_H_
