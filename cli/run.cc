// rondo run

#include "cli/run.h"

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <optional>

#include "base/error.h"
#include "base/shape_math.h"
#include "cli/arrays.h"
#include "cli/command.h"
#include "cli/data.h"
#include "cli/flags.h"
#include "cli/text.h"
#include "loaders/npy/npy.h"
#include "rondo/host.h"
#include "sdk/host/files.h"

DEFINE_string(input, "", "One data file per input, in the model's order");

namespace rondo::cli {
namespace {

constexpr int kCallsAtOnce = 8;

// A way to read the leading dimension of the data.
enum class Leading {
  kAllInOne,    // A dynamic one is a single call's.
  kWholeCalls,  // It is a multiple of the model's.
  kOneEach,     // It counts the calls.
};

struct Prepared {
  Runner runner;
  std::size_t calls;
};

Result<Prepared> PrepareFor(const Model& model, const std::vector<Array>& inputs, Leading leading) {
  RunnerOptions options;
  std::int64_t calls = 1;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const TensorInfo& info = model.inputs()[i];
    std::vector<std::int64_t> dims = inputs[i].shape;
    const auto misfit = [&] {
      return InvalidArgument(
          "the data for input '%s' has shape %s, but the model takes %s%s", info.name.c_str(),
          DimsToString(inputs[i].shape).c_str(), info.shape.ToString().c_str(),
          i == 0 ? ", or a multiple of its leading dimension"
                 : Format(" for each of %d calls", static_cast<int>(calls)).c_str());
    };
    std::int64_t own_calls = 1;
    if (info.shape.rank() == 0 && dims.size() == 1) {
      own_calls = dims[0];
      dims.clear();
    }
    if (std::ssize(dims) != info.shape.rank()) return misfit();
    if (!dims.empty() && info.shape[0] > 0 &&
        !(leading == Leading::kAllInOne && (info.dynamic_axes & 1) != 0)) {
      // The first input counts the calls. Another may be a state with several rows per call.
      const bool one = leading == Leading::kOneEach && (i == 0 || dims[0] == calls);
      const int per_call = one ? 1 : info.shape[0];
      if (dims[0] % per_call != 0) return misfit();
      own_calls = dims[0] / per_call;
      dims[0] = per_call;
    }
    for (int axis = 1; axis < info.shape.rank(); ++axis) {
      if (dims[axis] != info.shape[axis] && ((info.dynamic_axes >> axis) & 1) == 0 && !FLAGS_stream)
        return misfit();
    }
    if (own_calls == 0 || (i > 0 && own_calls != calls)) return misfit();
    calls = own_calls;
    RONDO_ASSIGN(options.input_shapes.emplace_back(), MakeShape(dims));
  }
  options.batch_size = static_cast<int>(std::min<std::int64_t>(calls, kCallsAtOnce));
  RONDO_ASSIGN(Runner runner, FLAGS_stream ? Runner::PrepareStream(model, options)
                                           : Runner::Prepare(model, options));
  return Prepared{std::move(runner), static_cast<std::size_t>(calls)};
}

// The second reading serves a stream with a fixed batch, and a file that calls its batch dynamic
// although its constants fix it.
Result<Prepared> Prepare(const Model& model, const std::vector<Array>& inputs) {
  Result<Prepared> first =
      PrepareFor(model, inputs, FLAGS_stream ? Leading::kOneEach : Leading::kAllInOne);
  if (first.ok()) return first;
  Result<Prepared> second = PrepareFor(model, inputs, Leading::kWholeCalls);
  return second.ok() ? std::move(second) : std::move(first);
}

// A row per index of the leading dimension. `write` gets the text in pieces.
template <class Write>
Status WriteTable(const Array& output, char separator, Write write) {
  constexpr std::size_t kPieceBytes = 1 << 16;
  const std::size_t columns =
      output.shape.empty() || output.size() == 0 ? 1 : output.size() / output.shape[0];
  std::string piece;
  for (std::size_t i = 0; i < output.size(); ++i) {
    char text[32];
    char* end = output.type == DType::kFloat32
                    ? std::to_chars(text, std::end(text), static_cast<float>(output[i])).ptr
                    : text + std::snprintf(text, sizeof(text), "%.17g", output[i]);
    piece.append(text, end) += (i + 1) % columns == 0 ? '\n' : separator;
    if (piece.size() < kPieceBytes && i + 1 < output.size()) continue;
    RONDO_TRY(write(std::as_bytes(std::span(piece))));
    piece.clear();
  }
  return {};
}

// With an empty line between outputs. The command checks standard output once, at its end.
Status PrintOutputs(const std::vector<Array>& outputs) {
  for (const Array& output : outputs) {
    if (&output != outputs.data()) std::putchar('\n');
    RONDO_TRY(WriteTable(output, ',', [](std::span<const std::byte> text) {
      std::fwrite(text.data(), 1, text.size(), stdout);
      return Status();
    }));
  }
  return {};
}

Status WriteOutput(const Array& output, Destination& file) {
  const std::string extension = ExtensionOf(file.path());
  if (extension == ".csv" || extension == ".tsv") {
    return WriteTable(output, extension == ".csv" ? ',' : '\t',
                      [&](std::span<const std::byte> text) { return file.Write(text); });
  }
  RONDO_TRY(file.Write(NpyHeader(output.type, output.shape)));
  return file.Write(output.data.view());
}

// No file is replaced until all are on the disk.
Status WriteOutputs(const std::vector<Array>& outputs,
                    std::vector<std::optional<Destination>>& files) {
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (!files[i]) continue;
    RONDO_TRY(WriteOutput(outputs[i], *files[i]));
    RONDO_TRY(files[i]->Sync());
  }
  for (std::optional<Destination>& file : files) RONDO_TRY(file ? file->Commit() : Status());
  return {};
}

Status Run(const Arguments& arguments) {
  RONDO_ASSIGN(const Model model, LoadModelWithFlags(arguments[0]));
  const std::vector<std::string> paths = Split(FLAGS_output, ',');
  if (!paths.empty() && paths.size() != model.outputs().size()) {
    return InvalidArgument("--output names %s, but the model has %s; an empty name skips one",
                           Counted(paths.size(), "file").c_str(),
                           Counted(model.outputs().size(), "output").c_str());
  }
  if (FLAGS_input.empty() && !model.inputs().empty())
    return InvalidArgument("run needs --input, with a data file for each of the model's inputs");
  std::vector<std::string> taken = FilesOf(model);
  for (const std::string& path : SplitPaths(FLAGS_input)) taken.push_back(path);
  std::vector<std::optional<Destination>> files(paths.size());
  for (std::size_t i = 0; i < paths.size(); ++i) {
    if (paths[i].empty()) continue;
    RONDO_ASSIGN(files[i], Destination::Claim(paths[i], taken));
    taken.push_back(paths[i]);
  }
  RONDO_ASSIGN(const std::vector<Array> inputs, ReadInputs(model, FLAGS_input));
  RONDO_ASSIGN(const std::vector<Array> outputs, RunOnData(model, inputs));
  return paths.empty() ? PrintOutputs(outputs) : WriteOutputs(outputs, files);
}

}  // namespace

Result<std::vector<Array>> RunOnData(const Model& model, const std::vector<Array>& inputs) {
  RONDO_ASSIGN(Prepared prepared, Prepare(model, inputs));
  return RunCalls(prepared.runner, inputs, prepared.calls);
}

Command RunCommand() {
  return {"run",
          "Run a model on data",
          "MODEL --input=a.npy,b.npy [--output=y.npy,h.npy] [--stream]",
          1,
          WithModelFlags({"input", "output", "stream"}, DataFlags()),
          Run};
}

}  // namespace rondo::cli
