#include "rondo/adapt_files.h"

#include <optional>

#include "base/error.h"
#include "rondo/host.h"
#include "sdk/host/files.h"
#include "sdk/host/model_files.h"

namespace rondo {
namespace {

// All that the job reads. The model's own file comes first, or an empty name in its place.
std::vector<std::string> FilesRead(const Model& model, const AdaptFilesOptions& options) {
  std::vector<std::string> paths = FilesOf(model);
  if (paths.empty()) paths.emplace_back();
  const ExampleFiles& files = options.files;
  for (const auto* list :
       {&files.x, &files.y, &files.validation_x, &files.validation_y, &options.inputs})
    paths.insert(paths.end(), list->begin(), list->end());
  paths.insert(paths.end(), {files.lengths, files.validation_lengths, files.sample_weights,
                             files.validation_sample_weights});
  return paths;
}

Result<std::vector<std::byte>> EncodeFor(const Model& model, const std::string& path) {
  RONDO_ASSIGN(const FileFormat format, FormatFor(model, path));
  Result<std::vector<std::byte>> bytes = EncodeModel(model, format);
  RONDO_TRY(WithContext(bytes.status(), "%s", path.c_str()));
  return bytes;
}

}  // namespace

Result<AdaptFilesReport> AdaptFiles(const Model& model, const AdaptFilesOptions& options) {
  if (!options.adapter.empty() && options.adapt.trainer.rank == 0)
    return InvalidArgument("saving an adapter needs a `rank`");
  RONDO_ASSIGN(const Model grown, WithNewClasses(model, options.adapt.new_classes));
  std::vector<std::string> taken = FilesRead(model, options);
  std::optional<Destination> output;
  std::optional<Destination> adapter;
  if (!options.output.empty()) {
    RONDO_TRY(EncodeFor(grown, options.output).status());
    // An adapter is of no use once the model that it is for has been replaced.
    RONDO_ASSIGN(output, Destination::Claim(options.output, std::span(taken).subspan(
                                                                options.adapter.empty() ? 1 : 0)));
  }
  if (!options.adapter.empty()) {
    taken.push_back(options.output);
    RONDO_ASSIGN(adapter, Destination::Claim(options.adapter, taken));
  }

  RONDO_ASSIGN(const Examples examples,
               Examples::Read(grown, options.files, options.adapt.trainer));
  AdaptOptions settings = options.adapt;
  settings.trainer = examples.trainer_options();
  if (examples.validation() != nullptr) settings.keep = examples.validation();
  RONDO_ASSIGN(Adapted adapted, Adapt(model, examples.data(), settings));

  if (output) {
    RONDO_ASSIGN(const std::vector<std::byte> bytes, EncodeFor(adapted.model, options.output));
    RONDO_TRY(output->Write(bytes));
    RONDO_TRY(output->Sync());
  }
  if (adapter) RONDO_TRY(adapter->Replace(adapted.adapter));
  if (output) RONDO_TRY(output->Commit());
  return AdaptFilesReport{std::move(adapted), examples.notes()};
}

Result<Model> ApplyAdapterFile(const Model& shipped, const std::string& path) {
  RONDO_ASSIGN(const Bytes file, ReadFile(path));
  Result<Model> model = ApplyAdapter(shipped, file.view());
  RONDO_TRY(WithContext(model.status(), "%s", path.c_str()));
  return model;
}

}  // namespace rondo
