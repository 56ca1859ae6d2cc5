// How often each class is the label, in the targets of one cross-entropy.

#ifndef RONDO_SDK_HOST_DATA_LABEL_CENSUS_H_
#define RONDO_SDK_HOST_DATA_LABEL_CENSUS_H_

#include <span>
#include <string>
#include <vector>

#include "sdk/host/data/targets.h"

namespace rondo {

class LabelCensus {
 public:
  // For any other loss it counts nothing.
  explicit LabelCensus(const OutputSpec& output);

  // One sample's target as the trainer gets it. Unless `steps` is 0, only so many steps count.
  void Add(std::span<const std::byte> target, int steps);
  // Refuses labels that are all -1, or in which -1 seems to be a class. Otherwise notes any.
  Status Check(const std::string& path, bool classes_are_settled,
               std::vector<std::string>& notes) const;

  // A probability counts as so much of a label.
  const std::vector<double>& counts() const { return counts_; }

 private:
  OutputSpec output_;
  std::vector<double> counts_;
  std::size_t labels_ = 0;
  std::size_t unlabelled_ = 0;  // Among those.
};

}  // namespace rondo

#endif  // RONDO_SDK_HOST_DATA_LABEL_CENSUS_H_
