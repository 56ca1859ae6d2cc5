// Checks that Rondo and the C++ peers agree on one workload, times them in turn, and prints JSON:
// the times, and the weights, data and results that bench/run.py needs for the other peers.

#include <cmath>
#include <iostream>
#include <nlohmann/json.hpp>
#include <optional>

#include "bench/engine.h"
#include "bench/roofline.h"
#include "bench/timing.h"
#include "kernels/core.h"
#include "kernels/dispatch.h"

namespace rondo::bench {
namespace {

using nlohmann::json;

constexpr int kCheckedCalls = 3;
constexpr float kTolerance = 1e-4F;
constexpr float kMixedTolerance = 1e-2F;
constexpr int kRounds = 16;

struct Entrant {
  std::string name;
  std::unique_ptr<Engine> engine;
  float tolerance = kTolerance;
  double least = INFINITY;
};

// Later calls depend on the state or the weights that earlier ones left.
std::vector<float> FirstResults(Engine& engine) {
  std::vector<float> results;
  for (int call = 0; call < kCheckedCalls; ++call) {
    for (const float value : engine.Call()) results.push_back(value);
  }
  return results;
}

json Compare(const Task& task, double seconds) {
  std::vector<Entrant> entrants;
  entrants.push_back({"Rondo", MakeRondo(task)});
  entrants.push_back({"Rondo, mixed", MakeRondo(task, /*mixed=*/true), kMixedTolerance});
  entrants.push_back({"plain Eigen", MakeEigen(task, /*tuned=*/false)});
  entrants.push_back({"tuned Eigen", MakeEigen(task, /*tuned=*/true)});
#ifdef RONDO_HAVE_ONEDNN
  entrants.push_back({"oneDNN", MakeOneDnn(task)});
#endif
  const std::vector<float> expected = FirstResults(*entrants[0].engine);
  const auto peers = std::span(entrants).subspan(1);
  for (const Entrant& peer : peers) {
    const std::vector<float> results = FirstResults(*peer.engine);
    if (!std::equal(results.begin(), results.end(), expected.begin(), expected.end(),
                    [&](float a, float b) { return std::abs(a - b) <= peer.tolerance; })) {
      throw std::runtime_error(peer.name + " gives " + json(results).dump() + ", but Rondo " +
                               json(expected).dump());
    }
  }

  json times;
  for (int round = 0; round < kRounds; ++round) {
    for (Entrant& entrant : entrants) {
      // A favour to the peers. Rondo sees to its own.
      std::optional<kernels::FlushDenormals> flush;
      if (!entrant.name.starts_with("Rondo")) flush.emplace();
      const double least = LeastTime(seconds / kRounds, [&] { entrant.engine->Call(); });
      times[entrant.name] = entrant.least = std::min(entrant.least, least);
    }
  }
  return {{"seconds", times}, {"results", expected}};
}

json Measure(const Workload& w, double seconds) {
  constexpr const char* kOperands[] = {"float32", "bfloat16", "int16"};
  json report = {{"isa", kernels::InstructionSet()},
                 {"mixed_operands", kOperands[static_cast<int>(kernels::FastestOperands())]},
                 {"compiler", __VERSION__},
                 {"steps", w.steps},
                 {"features", w.features},
                 {"units", w.units},
                 {"classes", w.classes},
                 {"checked_calls", kCheckedCalls},
                 {"tolerance", kTolerance},
                 {"learning_rate", kLearningRate}};
  report["versions"]["Eigen"] = EigenVersion();
#ifdef RONDO_HAVE_ONEDNN
  report["versions"]["oneDNN"] = OneDnnVersion();
#endif
  report["tasks"] = {{"infer", Compare({w, Mode::kInfer, 1}, seconds)},
                     {"step", Compare({w, Mode::kStep, 1}, seconds)},
                     {"train_1", Compare({w, Mode::kTrain, 1}, seconds)},
                     {"train_32", Compare({w, Mode::kTrain, kSamples}, seconds)}};
  report["flops_per_second"] = PeakFlopsPerSecond(seconds / 4);
  report["bytes_per_second"] =
      PeakBytesPerSecond(w.recurrent_weights.size() * sizeof(float), seconds / 4);
  report["arrays"] = {{"input_weights", w.input_weights},
                      {"recurrent_weights", w.recurrent_weights},
                      {"input_bias", w.input_bias},
                      {"recurrent_bias", w.recurrent_bias},
                      {"dense_weights", w.dense_weights},
                      {"dense_bias", w.dense_bias},
                      {"x", w.x},
                      {"labels", w.labels}};
  return report;
}

}  // namespace
}  // namespace rondo::bench

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("expected a workload's file and the seconds per timing");
  std::cout << rondo::bench::Measure(rondo::bench::Workload::Load(argv[1]), std::stod(argv[2]))
            << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << "compare: " << error.what() << '\n';
  return 1;
}
