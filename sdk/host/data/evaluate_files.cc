#include <cmath>
#include <numeric>

#include "base/error.h"
#include "rondo/data_files.h"

namespace rondo {
namespace {

constexpr std::size_t kMaxTalliedClasses = 2048;

double ShareOf(std::size_t part, std::size_t whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : NAN;
}

// `confusion` is [count, count], with a row per true class.
std::vector<ClassResult> ResultsByClass(std::span<const std::uint32_t> confusion, std::size_t count,
                                        const std::vector<std::string>& names) {
  std::vector<ClassResult> classes;
  for (std::size_t i = 0; i < count; ++i) {
    const std::span<const std::uint32_t> row = confusion.subspan(i * count, count);
    const std::size_t support = std::accumulate(row.begin(), row.end(), std::size_t{0});
    std::size_t predicted = 0;
    for (std::size_t truth = 0; truth < count; ++truth) predicted += confusion[truth * count + i];
    classes.push_back({names.size() == count ? names[i] : "",
                       support,
                       ShareOf(row[i], predicted),
                       ShareOf(row[i], support),
                       {row.begin(), row.end()}});
  }
  return classes;
}

}  // namespace

Result<EvaluationReport> EvaluateFiles(const Model& model, const ExampleFiles& files,
                                       const TrainerOptions& options) {
  RONDO_ASSIGN(const Examples examples, Examples::Read(model, files, options));
  TrainerOptions frozen = examples.trainer_options();
  frozen.trainable = "none";
  RONDO_ASSIGN(Trainer trainer, Trainer::Prepare(model, frozen));
  std::size_t count = trainer.class_count();
  if (count > kMaxTalliedClasses) count = 0;
  std::vector<std::uint32_t> confusion(count * count);
  RONDO_ASSIGN(const Metrics metrics, trainer.Evaluate(examples.data(), confusion));
  if (!std::isfinite(metrics.loss))
    return Status(StatusCode::kNotFinite, "the model's outputs on this data are not finite");
  return EvaluationReport{metrics, trainer.loss(),
                          ResultsByClass(confusion, count, files.data.classes), examples.notes()};
}

}  // namespace rondo
