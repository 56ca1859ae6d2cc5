#include <algorithm>
#include <optional>

#include "base/error.h"
#include "rondo/data_files.h"
#include "sdk/host/data/example_reader.h"
#include "sdk/state.h"

namespace rondo {
namespace {

Status CheckValidationFiles(const ExampleFiles& files) {
  if (files.validation_x.empty()) {
    return files.validation_y.empty() && files.validation_lengths.empty() &&
                   files.validation_sample_weights.empty()
               ? Status()
               : InvalidArgument("the validation data needs `validation_x`");
  }
  if (files.lengths.empty() == files.validation_lengths.empty()) return {};
  return InvalidArgument(
      "with `validation_x`, give both `lengths` and `validation_lengths`, or neither");
}

}  // namespace

struct Examples::Impl {
  TrainerOptions options;
  ExampleReader reader;
  ExampleReader validation_reader;
  std::optional<DataSet> data;
  std::optional<DataSet> validation;
  DataDigest digest;
  std::vector<std::string> notes;
};

Result<Examples> Examples::Read(const Model& model, const ExampleFiles& files,
                                const TrainerOptions& options) {
  RONDO_TRY(CheckValidationFiles(files));
  auto impl = std::make_unique<Impl>();
  impl->options = options;
  const Reading reading{files.data, options.stream, impl->notes, !options.state.empty(),
                        options.calls};
  RONDO_ASSIGN(const Model ports, WithStateVariables(model, options.state));
  ExampleReader& reader = impl->reader;
  RONDO_TRY(reader.Open(ports, files.x, files.y, files.lengths, reading, nullptr));
  RONDO_TRY(reader.OpenWeights(files.sample_weights, reading));
  RONDO_TRY(reader.Configure(model, reading, impl->options));
  RONDO_TRY(reader.Check(reading, impl->options, impl->digest));
  impl->data.emplace(reader.size(), reader);
  if (files.balance_classes) {
    if (!options.class_weights.empty())
      return InvalidArgument("give `class_weights` or `balance_classes`, not both");
    RONDO_ASSIGN(impl->options.class_weights, reader.BalancedWeights());
  }

  if (!files.validation_x.empty()) {
    ExampleReader& held_out = impl->validation_reader;
    RONDO_TRY(held_out.Open(ports, files.validation_x, files.validation_y, files.validation_lengths,
                            reading, &reader));
    RONDO_TRY(held_out.OpenWeights(files.validation_sample_weights, reading));
    RONDO_TRY(held_out.Check(reading, impl->options, impl->digest));
    impl->validation.emplace(held_out.size(), held_out);
  }
  impl->options.max_labels = std::max(reader.max_labels(), impl->validation_reader.max_labels());
  for (ExampleReader* each : {&reader, &impl->validation_reader})
    each->PadLabels(impl->options.max_labels);
  return Examples(std::move(impl));
}

Examples::Examples(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Examples::Examples(Examples&& other) noexcept = default;
Examples& Examples::operator=(Examples&& other) noexcept = default;
Examples::~Examples() = default;

const TrainerOptions& Examples::trainer_options() const { return impl_->options; }
const DataSet& Examples::data() const { return *impl_->data; }
const DataSet* Examples::validation() const {
  return impl_->validation ? &*impl_->validation : nullptr;
}
std::uint64_t Examples::data_id() const { return impl_->digest.value(); }
const std::vector<std::string>& Examples::notes() const { return impl_->notes; }

}  // namespace rondo
