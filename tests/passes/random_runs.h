// Trying a property on random models. RONDO_SEEDS=1000 tries that many, and RONDO_SEEDS=1@417 just
// the one of that seed.

#ifndef RONDO_TESTS_PASSES_RANDOM_RUNS_H_
#define RONDO_TESTS_PASSES_RANDOM_RUNS_H_

#include <functional>
#include <optional>
#include <stdexcept>

#include "base/error.h"
#include "rondo/model.h"
#include "tests/passes/random_model.h"
#include "tests/support/checks.h"

namespace rondo::testing {

using Numbers = std::vector<float>;
using Arrays = std::vector<Numbers>;

// `check` gets a model and its seed, and returns whether the property said anything about that
// model. Models are drawn until it has for 24, which must be at least `least_share` of them.
// Without a format, TFLite and ONNX take turns.
void ForEachModel(double least_share, const std::function<bool(const RandomModel&, int)>& check,
                  std::optional<FileFormat> format = std::nullopt, bool looks_back = false);

// An error fails the present model, and the next is tried.
template <class T>
T ValueOf(Result<T> result, const char* what) {
  if (!result.ok()) throw std::runtime_error(Format("%s: %s", what, result.status().message()));
  return *std::move(result);
}

Model Loaded(const RandomModel& drawn, bool fuse);

// A part of an endless supply of samples and steps.
struct Window {
  int samples;
  int steps;
  int first_sample = 0;
  int first_step = 0;
};

// The example's sizes, or others on the dynamic axes.
Window WholeCall(const RandomModel& drawn, int seed);

// An element depends on the salt and on its sample, step and feature, whatever the layout.
Tensor DataFor(const Tensor& like, TimeAxis time, const Window& window, int salt);
std::vector<Tensor> InputsFor(const RandomModel& drawn, const Window& window,
                              bool samples_first = false);

// Runs a call per window, all in one Run and in an arena full of NaN.
Result<Arrays> RunWindows(const Model& model, const RandomModel& drawn,
                          const std::vector<Window>& windows, int batch_size = 1,
                          bool stream = false);
Arrays OutputsOf(const Model& model, const RandomModel& drawn, const Window& window);

// Relative to the largest value in each array, or to 1. NaN never passes.
void ExpectClose(const Arrays& actual, const Arrays& expected, const std::string& what,
                 float tolerance = 1e-4F);
// Relative to the largest value in each array however small that is, or, for one that cancels to
// its rounding, to a thousandth of the largest of all.
void ExpectSameGradients(const Arrays& actual, const Arrays& expected);

}  // namespace rondo::testing

#endif  // RONDO_TESTS_PASSES_RANDOM_RUNS_H_
