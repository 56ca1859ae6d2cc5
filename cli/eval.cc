// rondo eval

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "cli/command.h"
#include "cli/data_flags.h"
#include "cli/flags.h"
#include "cli/json.h"
#include "cli/text.h"

namespace rondo::cli {
namespace {

constexpr std::size_t kMaxPrinted = 40;  // Classes in a confusion matrix.

void PrintMetricsJson(const EvaluationReport& report) {
  Json result = Json::Object()
                    .Set("samples", report.metrics.samples)
                    .Set("loss_name", NameOf(report.loss))
                    .Set("loss", report.metrics.loss);
  if (report.metrics.accuracy) result.Set("accuracy", *report.metrics.accuracy);
  Json classes = Json::Array();
  Json matrix = Json::Array();
  for (const ClassResult& one : report.classes) {
    Json entry = Json::Object()
                     .Set("support", one.support)
                     .Set("precision", one.precision)
                     .Set("recall", one.recall);
    if (!one.name.empty()) entry.Set("name", one.name);
    classes.Add(entry);
    matrix.Add(Json::ArrayOf(one.predictions));
  }
  if (!report.classes.empty()) result.Set("classes", classes).Set("confusion", matrix);
  std::puts(result.Dump().c_str());
}

std::string Percent(double ratio) {
  return std::isnan(ratio) ? "-" : Format("%.1f%%", 100 * ratio);
}

void PrintMetrics(const EvaluationReport& report) {
  const Metrics& metrics = report.metrics;
  const std::vector<ClassResult>& classes = report.classes;
  std::printf("samples   %zu\nloss      %.5g (%s)\n", metrics.samples, metrics.loss,
              NameOf(report.loss));
  if (metrics.accuracy) std::printf("accuracy  %s\n", Percent(*metrics.accuracy).c_str());
  if (classes.empty()) return;
  std::printf("\nclass  support  precision  recall\n");
  int width = 3;
  for (std::size_t i = 0; i < classes.size(); ++i) {
    const ClassResult& one = classes[i];
    std::printf("%5zu  %7zu  %9s  %6s%s%s\n", i, one.support, Percent(one.precision).c_str(),
                Percent(one.recall).c_str(), one.name.empty() ? "" : "  ",
                Printable(one.name).c_str());
    width = std::max(width, static_cast<int>(std::to_string(one.support).size()) + 1);
  }
  if (classes.size() > kMaxPrinted) return;
  std::printf("\nConfusion matrix: a row per true class, a column per predicted one\n     ");
  for (std::size_t i = 0; i < classes.size(); ++i) std::printf(" %*zu", width, i);
  for (std::size_t i = 0; i < classes.size(); ++i) {
    std::printf("\n%5zu", i);
    for (const std::uint32_t count : classes[i].predictions)
      std::printf(" %*s", width, count > 0 ? std::to_string(count).c_str() : ".");
  }
  std::putchar('\n');
}

Status Eval(const Arguments& arguments) {
  if (FLAGS_x.empty()) return InvalidArgument("eval needs samples: --x, with their targets in --y");
  RONDO_ASSIGN(const Model model, LoadModelWithFlags(arguments[0]));
  RONDO_ASSIGN(const TrainerOptions options, TrainerOptionsFromFlags(model));
  RONDO_ASSIGN(const ExampleFiles files, ExampleFilesFromFlags());
  RONDO_ASSIGN(const EvaluationReport report, EvaluateFiles(model, files, options));
  PrintNotes(report.notes);
  (FLAGS_json ? PrintMetricsJson : PrintMetrics)(report);
  return {};
}

}  // namespace

Command EvalCommand() {
  return {"eval",
          "Measure a model's loss and accuracy",
          "MODEL --x=X --y=Y [--json]",
          1,
          WithModelFlags(
              {"x", "y", "adapter", "loss", "class_weights", "sample_weights", "label_smoothing",
               "json", "lengths", "stream", "state", "calls", "batch_size"},
              DataFlags()),
          Eval};
}

}  // namespace rondo::cli
