#include "sdk/host/data/label_census.h"

#include <algorithm>

#include "base/error.h"
#include "ops/loss/losses.h"
#include "sdk/training/labels.h"

namespace rondo {

LabelCensus::LabelCensus(const OutputSpec& output)
    : output_(output),
      counts_(ClassCount(output.loss, output.has_classes() ? output.shape.back() : 1)) {}

void LabelCensus::Add(std::span<const std::byte> target, int steps) {
  if (counts_.empty()) return;
  const bool sparse = output_.loss == Loss::kSparseCrossEntropy;
  const std::size_t columns = output_.has_classes() ? counts_.size() : 1;
  std::size_t rows = output_.shape.size() / columns;
  if (steps > 0) rows = std::min(rows, rows / output_.shape[0] * steps);
  const auto* const indices = reinterpret_cast<const std::int32_t*>(target.data());
  const auto* const values = reinterpret_cast<const float*>(target.data());
  labels_ += rows;
  for (std::size_t row = 0; row < rows; ++row) {
    if (sparse ? indices[row] == kUnlabelled : values[row * columns] == kUnlabelled) {
      ++unlabelled_;
    } else if (sparse) {
      ++counts_[indices[row]];
    } else if (output_.has_classes()) {
      for (std::size_t i = 0; i < columns; ++i) counts_[i] += values[row * columns + i];
    } else {
      counts_[0] += 1 - values[row];
      counts_[1] += values[row];
    }
  }
}

Status LabelCensus::Check(const std::string& path, bool classes_are_settled,
                          std::vector<std::string>& notes) const {
  if (unlabelled_ == 0) return {};
  if (unlabelled_ == labels_)
    return InvalidArgument("%s: every label is -1, which means unlabelled", path.c_str());
  // The two usual ways to number classes from -1.
  const bool signs = counts_.size() == 2 && counts_[0] == 0;
  const bool around_zero =
      counts_.size() == 3 && counts_[0] > 0 && counts_[1] > 0 && counts_[2] == 0;
  if ((signs || around_zero) && !classes_are_settled) {
    return InvalidArgument(
        "%s: the labels are %s, where -1 may be a class or mean unlabelled; set `classes` to %s "
        "for the first, or to %s for the second",
        path.c_str(), signs ? "-1 and 1" : "-1, 0 and 1", signs ? "-1,1" : "-1,0,1",
        signs ? "0,1" : "0,1,2");
  }
  notes.push_back(Format("%s: %zu of %zu labels are -1, which means unlabelled; they do not count",
                         path.c_str(), unlabelled_, labels_));
  return {};
}

}  // namespace rondo
