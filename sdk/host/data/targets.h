// Labels and other targets: matching them to samples, and giving them the form that a loss takes.

#ifndef RONDO_SDK_HOST_DATA_TARGETS_H_
#define RONDO_SDK_HOST_DATA_TARGETS_H_

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "loaders/csv/cell.h"
#include "rondo/trainer_options.h"
#include "sdk/host/data/samples.h"

namespace rondo {

// An output of the model, for one sample, with its loss.
struct OutputSpec {
  Loss loss = Loss::kAuto;
  Shape shape;  // Any classes come last. With a loss graph, it is the shape of the target.
  DType graph_type = DType::kFloat32;  // Of a loss graph's target.
  bool last_call = false;              // It is that of the last of a sample's calls.

  bool is_regression() const { return loss >= Loss::kMse && loss != Loss::kCtc; }
  // Whether each of its rows has a target class.
  bool has_classes() const {
    return loss == Loss::kSparseCrossEntropy || loss == Loss::kCrossEntropy;
  }
};

// Whether a file has a target for each row of a log.
bool LabelsEachRow(const DataFile& targets, const Samples& input);
// Whether it does, and the output has a value for each step too.
bool LabelsEachStep(const DataFile& targets, const Samples& input, const OutputSpec& output);

// The loss that suits these targets. `natural` has the one that the model's ending suggests, and
// `named_classes` tells whether the user has given names to classes.
Result<Loss> ChooseLoss(const DataFile& targets, const Samples& input, const OutputSpec& natural,
                        bool named_classes);

class Targets {
 public:
  // One target for each sample of `input`, whose windows have been cut.
  static Result<Targets> Match(DataFile file, const Samples& input, const OutputSpec& output,
                               const std::vector<std::string>& classes);

  // Of one sample's target, as Trainer::targets() describes it.
  DType type() const;
  std::size_t size() const;
  // For CTC, makes that size larger than the file's.
  void PadLabels(std::size_t size) { padded_labels_ = size; }

  // Fills `out` with that, or names the value that cannot be a target.
  // Unless `steps` is 0, targets from that step on are padding: they may be anything, and become 0.
  Status Read(std::size_t sample, int steps, std::span<std::byte> out) const;

 private:
  Targets(Samples samples, const OutputSpec& output, ClassIndex classes, bool indexed)
      : samples_(std::move(samples)),
        output_(output),
        classes_(std::move(classes)),
        indexed_(indexed) {}

  // This element's place among the classes if they are numbers, and otherwise the element itself.
  Result<double> LookUp(const Elements& part, std::size_t index) const;
  // The class of the label that starts at this element, an index or a one-hot row; or -1 for none.
  Result<int> ClassAt(const Elements& part, std::size_t index) const;
  Status ReadCtcLabels(const Elements& part, std::size_t sample, int steps,
                       std::span<std::byte> out) const;

  Samples samples_;
  OutputSpec output_;
  ClassIndex classes_;
  bool indexed_;  // The file has a class index where the output has a row of classes.
  std::size_t padded_labels_ = 0;
};

}  // namespace rondo

#endif  // RONDO_SDK_HOST_DATA_TARGETS_H_
