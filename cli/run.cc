// rondo run

#include <cstdio>

#include "cli/command.h"
#include "cli/data_flags.h"
#include "cli/flags.h"
#include "cli/text.h"

DEFINE_string(input, "", "One data file per input, in the model's order");

namespace rondo::cli {
namespace {

// The command checks standard output once, at its end.
class StandardOutput final : public ByteSink {
 public:
  Status Write(std::span<const std::byte> bytes) override {
    std::fwrite(bytes.data(), 1, bytes.size(), stdout);
    return {};
  }
};

Status Run(const Arguments& arguments) {
  RONDO_ASSIGN(const Model model, LoadModelWithFlags(arguments[0]));
  if (FLAGS_input.empty() && !model.inputs().empty())
    return InvalidArgument("run needs --input, with a data file for each of the model's inputs");
  StandardOutput text;
  RunFilesOptions options{SplitPaths(FLAGS_input), Split(FLAGS_output, ','), &text, FLAGS_stream};
  options.state = FLAGS_state;
  options.calls = FLAGS_calls;
  RONDO_ASSIGN(options.precision, PrecisionFromFlags());
  RONDO_ASSIGN(options.data, DataOptionsFromFlags());
  RONDO_ASSIGN(const RunFilesReport report, RunFiles(model, options));
  PrintNotes(report.notes);
  return {};
}

}  // namespace

Command RunCommand() {
  return {"run",
          "Run a model on data",
          "MODEL --input=a.npy,b.npy [--output=y.npy,h.npy] [--stream] [--state=auto]",
          1,
          WithModelFlags({"input", "output", "stream", "state", "calls", "adapter", "precision"},
                         DataFlags()),
          Run};
}

}  // namespace rondo::cli
