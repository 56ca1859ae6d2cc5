// rondo eval

#include <cmath>
#include <cstdio>

#include "base/error.h"
#include "cli/command.h"
#include "cli/data.h"
#include "cli/flags.h"
#include "cli/json.h"
#include "cli/text.h"

namespace rondo::cli {
namespace {

constexpr int kMaxTallied = 2048;  // Classes in a confusion matrix.
constexpr int kMaxPrinted = 40;

class Confusion {
 public:
  // `names` is empty, or has one per class.
  Confusion(int classes, std::vector<std::string> names)
      : classes_(classes),
        names_(std::move(names)),
        counts_(static_cast<std::size_t>(classes) * classes) {}

  int classes() const { return classes_; }
  bool has_names() const { return std::ssize(names_) == classes_; }
  const std::string& name(int index) const { return names_[index]; }
  std::span<std::uint32_t> counts() { return counts_; }
  std::span<const std::uint32_t> row(int truth) const {
    return std::span(counts_).subspan(truth * classes_, classes_);
  }

  std::size_t Support(int truth) const {
    std::size_t sum = 0;
    for (const std::uint32_t count : row(truth)) sum += count;
    return sum;
  }
  // NaN for a class that is never predicted, and below, for one that never occurs.
  double Precision(int predicted) const {
    std::size_t sum = 0;
    for (int truth = 0; truth < classes_; ++truth) sum += row(truth)[predicted];
    return Ratio(row(predicted)[predicted], sum);
  }
  double Recall(int truth) const { return Ratio(row(truth)[truth], Support(truth)); }

 private:
  static double Ratio(std::size_t part, std::size_t whole) {
    return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : NAN;
  }

  int classes_;
  std::vector<std::string> names_;
  std::vector<std::uint32_t> counts_;
};

void PrintMetricsJson(const Metrics& metrics, Loss loss, const Confusion& confusion) {
  Json result = Json::Object()
                    .Set("samples", metrics.samples)
                    .Set("loss_name", NameOf(loss))
                    .Set("loss", metrics.loss);
  if (metrics.accuracy) result.Set("accuracy", *metrics.accuracy);
  Json classes = Json::Array();
  Json matrix = Json::Array();
  for (int i = 0; i < confusion.classes(); ++i) {
    Json entry = Json::Object()
                     .Set("support", confusion.Support(i))
                     .Set("precision", confusion.Precision(i))
                     .Set("recall", confusion.Recall(i));
    if (confusion.has_names()) entry.Set("name", confusion.name(i));
    classes.Add(entry);
    matrix.Add(Json::ArrayOf(confusion.row(i)));
  }
  if (confusion.classes() > 0) result.Set("classes", classes).Set("confusion", matrix);
  std::puts(result.Dump().c_str());
}

std::string Percent(double ratio) {
  return std::isnan(ratio) ? "-" : Format("%.1f%%", 100 * ratio);
}

void PrintMetrics(const Metrics& metrics, Loss loss, const Confusion& confusion) {
  std::printf("samples   %zu\nloss      %.5g (%s)\n", metrics.samples, metrics.loss, NameOf(loss));
  if (metrics.accuracy) std::printf("accuracy  %s\n", Percent(*metrics.accuracy).c_str());
  if (confusion.classes() == 0) return;
  std::printf("\nclass  support  precision  recall\n");
  int width = 3;
  for (int i = 0; i < confusion.classes(); ++i) {
    std::printf("%5d  %7zu  %9s  %6s%s\n", i, confusion.Support(i),
                Percent(confusion.Precision(i)).c_str(), Percent(confusion.Recall(i)).c_str(),
                confusion.has_names() ? ("  " + Printable(confusion.name(i))).c_str() : "");
    width = std::max(width, static_cast<int>(Format("%zu", confusion.Support(i)).size()) + 1);
  }
  if (confusion.classes() > kMaxPrinted) return;
  std::printf("\nConfusion matrix: a row per true class, a column per predicted one\n     ");
  for (int i = 0; i < confusion.classes(); ++i) std::printf(" %*d", width, i);
  for (int i = 0; i < confusion.classes(); ++i) {
    std::printf("\n%5d", i);
    for (const std::uint32_t count : confusion.row(i))
      std::printf(" %*s", width, count > 0 ? Format("%u", count).c_str() : ".");
  }
  std::putchar('\n');
}

Status Eval(const Arguments& arguments) {
  if (FLAGS_x.empty()) return InvalidArgument("eval needs samples: --x, with their targets in --y");
  RONDO_ASSIGN(const Model model, LoadModelWithFlags(arguments[0]));
  RONDO_ASSIGN(TrainerOptions options, TrainerOptionsFromFlags(model));
  options.trainable = "none";
  RONDO_ASSIGN(Examples examples, Examples::Read(model, FLAGS_x, FLAGS_y, FLAGS_lengths));
  RONDO_TRY(examples.Configure(model, options));
  RONDO_ASSIGN(Trainer trainer, Trainer::Prepare(model, options));
  RONDO_ASSIGN(const DataSet data, examples.For(trainer));
  Confusion confusion(trainer.class_count() <= kMaxTallied ? trainer.class_count() : 0,
                      examples.classes());
  RONDO_ASSIGN(const Metrics metrics, trainer.Evaluate(data, confusion.counts()));
  if (!std::isfinite(metrics.loss))
    return {StatusCode::kNotFinite, "the model's outputs on this data are not finite"};
  (FLAGS_json ? PrintMetricsJson : PrintMetrics)(metrics, trainer.loss(), confusion);
  return {};
}

}  // namespace

Command EvalCommand() {
  return {
      "eval",
      "Measure a model's loss and accuracy",
      "MODEL --x=X --y=Y [--json]",
      1,
      WithModelFlags({"x", "y", "loss", "json", "lengths", "stream", "batch_size"}, DataFlags()),
      Eval};
}

}  // namespace rondo::cli
