#include <algorithm>
#include <charconv>
#include <filesystem>
#include <optional>
#include <utility>

#include "base/error.h"
#include "loaders/npy/npy.h"
#include "loaders/wav/wav.h"
#include "passes/stream/stream.h"
#include "rondo/data_files.h"
#include "rondo/host.h"
#include "sdk/host/data/calls.h"
#include "sdk/host/files.h"
#include "sdk/model_access.h"
#include "sdk/state.h"
#include "sdk/training/checkpoint.h"

namespace rondo {
namespace {

// A row per index of the leading dimension.
Status WriteAsTable(const Elements& part, char separator, ByteSink& sink) {
  constexpr std::size_t kTextBytes = 1 << 16;
  const std::size_t columns = part.shape.empty() ? 1 : SizeOfShape(part.shape.subspan(1));
  std::string text;
  for (std::size_t i = part.first, end = part.end(); i < end; ++i) {
    char digits[32];
    const std::to_chars_result written =
        part.type == DType::kFloat32
            ? std::to_chars(digits, std::end(digits), static_cast<float>(part[i]))
            : std::to_chars(digits, std::end(digits), part[i], std::chars_format::general, 17);
    text.append(digits, written.ptr) += (i + 1) % columns == 0 ? '\n' : separator;
    if (text.size() < kTextBytes && i + 1 < end) continue;
    RONDO_TRY(sink.Write(std::as_bytes(std::span(text))));
    text.clear();
  }
  return {};
}

// The channels are along one of the output's last two axes. There are as many as it has values for
// each instant of the input, to the nearest, since a model may trim its window; or else the
// input's. `steps` is 1 unless the channels come first.
ChannelsFirst ChannelsOfOutput(std::span<const std::int64_t> shape, const CallData& input) {
  const std::size_t given = input.samples.file.sound->channels;
  const std::size_t instants = SizeOfShape(input.shape) / given;
  for (const std::size_t channels : {(SizeOfShape(shape) + instants / 2) / instants, given}) {
    if (channels < 2) continue;
    if (shape.size() > 1 && std::cmp_equal(shape.back(), channels)) return {channels};
    if (shape.size() > 2 && std::cmp_equal(shape[shape.size() - 2], channels))
      return {channels, static_cast<std::size_t>(shape.back())};
  }
  return {};
}

Status WriteAsSound(const Elements& part, std::span<const CallData> inputs, Destination& file) {
  if (inputs.empty() || !inputs[0].samples.file.sound)
    return InvalidArgument("a sound takes its rate from the first input, which is no WAV file");
  if (part.type != DType::kFloat32)
    return InvalidArgument("the output is %s, and only float32 is written as sound",
                           NameOf(part.type));
  const ChannelsFirst layout = ChannelsOfOutput(part.shape, inputs[0]);
  if (part.first == 0) {
    RONDO_ASSIGN(const std::vector<std::byte> header,
                 WavHeader(SizeOfShape(part.shape), static_cast<int>(layout.channels),
                           inputs[0].samples.file.sound->rate));
    RONDO_TRY(file.Write(header));
  }
  if (!layout) return file.Write(part.bytes);
  std::vector<float> instants(part.end() - part.first);  // A part has whole calls.
  for (std::size_t i = 0; i < instants.size(); ++i)
    instants[layout.PlaceOf(i)] = static_cast<float>(part[part.first + i]);
  return file.Write(std::as_bytes(std::span(instants)));
}

Status WriteAsNamed(const Elements& part, std::span<const CallData> inputs, Destination& file) {
  const std::string extension = ExtensionOf(file.path());
  if (extension == ".wav")
    return WithContext(WriteAsSound(part, inputs, file), "%s", file.path().c_str());
  if (extension == ".csv" || extension == ".tsv")
    return WriteAsTable(part, extension == ".csv" ? ',' : '\t', file);
  if (part.first == 0) RONDO_TRY(file.Write(NpyHeader(part.type, part.shape)));
  return file.Write(part.bytes);
}

Status AppendToArray(const Elements& part, OutputArray& array) {
  if (part.first == 0) array = {part.type, {part.shape.begin(), part.shape.end()}};
  array.bytes.insert(array.bytes.end(), part.bytes.begin(), part.bytes.end());
  return {};
}

// Results never take the place of trained weights.
Status RefuseToLoseWeights(const Destination& file) {
  if (!file.replaces()) return {};
  const std::string extension = ExtensionOf(file.path());
  const Result<Bytes> old = MapFile(file.path());
  const bool is_checkpoint = old.ok() && StartsLikeCheckpoint(old->view());
  if (!is_checkpoint && extension != ".circle" && extension != ".onnx" && extension != ".tflite")
    return {};
  return InvalidArgument("%s: a %s is not replaced by a run's output; name another file",
                         file.path().c_str(), is_checkpoint ? "checkpoint" : "model");
}

Result<std::vector<std::optional<Destination>>> ClaimOutputs(const Model& model,
                                                             const RunFilesOptions& options) {
  const std::vector<std::string>& paths = options.output;
  if (!paths.empty() && paths.size() != model.outputs().size()) {
    return InvalidArgument("`output` names %s, but the model has %s; an empty name skips one",
                           CountOf(paths.size(), "file").c_str(),
                           CountOf(model.outputs().size(), "output").c_str());
  }
  std::vector<std::string> taken = FilesOf(model);
  taken.insert(taken.end(), options.input.begin(), options.input.end());
  std::vector<std::optional<Destination>> files(paths.size());
  for (std::size_t i = 0; i < paths.size(); ++i) {
    if (paths[i].empty()) continue;
    RONDO_ASSIGN(files[i], Destination::Claim(paths[i], taken));
    RONDO_TRY(RefuseToLoseWeights(*files[i]));
    taken.push_back(paths[i]);
  }
  return files;
}

}  // namespace

Result<RunFilesReport> RunFiles(const Model& loaded, const RunFilesOptions& options) {
  const auto extra = static_cast<int>(std::ssize(options.input) - std::ssize(loaded.inputs()));
  const bool state = !options.state.empty();
  const bool feeds_optional = !state && extra > 0 && !loaded.optional_inputs().empty();
  RONDO_ASSIGN(const Model model, feeds_optional ? loaded.WithOptionalInputs(extra)
                                                 : WithStateVariables(loaded, options.state));
  if (options.calls != 0 && (!state || options.stream))
    return InvalidArgument("`calls` cuts data into samples for `state` without `stream`");
  if (options.stream) RONDO_TRY(RefuseStateInputs(ModelAccess::GraphOf(model)));
  RONDO_ASSIGN(std::vector<std::optional<Destination>> files, ClaimOutputs(model, options));
  RunFilesReport report;
  RONDO_ASSIGN(const std::vector<CallData> inputs,
               ReadInputs(model, options.input,
                          {options.data, options.stream, report.notes, state, options.calls}));

  // Outputs may share a pipe, or have a reader that takes one pipe after the other.
  const auto is_pipe = [](const std::string& path) {
    std::error_code ignored;
    return std::filesystem::is_fifo(path, ignored);
  };
  CallOptions calls{.stream = options.stream, .state = state, .precision = options.precision};
  const bool in_memory = files.empty() && options.text == nullptr;
  if (in_memory) report.outputs.resize(model.outputs().size());
  calls.in_order = (files.empty() && !in_memory) ||
                   std::count_if(options.output.begin(), options.output.end(), is_pipe) > 1;
  for (const std::optional<Destination>& file : files) calls.skipped.push_back(!file);
  const auto write = [&](std::size_t output, const Elements& part) {
    if (in_memory) return AppendToArray(part, report.outputs[output]);
    if (!files.empty()) return WriteAsNamed(part, inputs, *files[output]);
    if (output > 0) RONDO_TRY(options.text->Write(std::as_bytes(std::span("\n", 1))));
    return WriteAsTable(part, ',', *options.text);
  };
  RONDO_TRY(RunOnData(model, inputs, calls, write));

  for (std::optional<Destination>& file : files) RONDO_TRY(file ? file->Sync() : Status());
  for (std::optional<Destination>& file : files) RONDO_TRY(file ? file->Commit() : Status());
  return report;
}

}  // namespace rondo
