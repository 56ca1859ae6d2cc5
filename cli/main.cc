// The rondo command. Results go to standard output; progress and errors go to standard error.

#include <gflags/gflags.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <new>
#include <string_view>

#include "base/error.h"
#include "cli/command.h"
#include "cli/text.h"

namespace rondo::cli {
namespace {

void PrintOverview(const std::vector<Command>& commands, std::FILE* stream) {
  std::fprintf(stream,
               "Rondo runs and fine-tunes recurrent models from Circle, TFLite and ONNX "
               "files.\n\nusage: rondo COMMAND ...\n\n");
  for (const Command& command : commands)
    std::fprintf(stream, "  %-10s %s\n", command.name, command.summary);
  std::fprintf(stream, "\n'rondo COMMAND --help' lists a command's flags.\n");
}

void PrintHelp(const Command& command) {
  std::printf("%s.\n\nusage: rondo %s %s\n\n", command.summary, command.name, command.usage);
  for (const std::string& name : command.flags) {
    std::printf("  --%-18s %s\n", name.c_str(),
                gflags::GetCommandLineFlagInfoOrDie(name.c_str()).description.c_str());
  }
}

Status Execute(const Command& command, int argc, char** argv) {
  gflags::ParseCommandLineNonHelpFlags(&argc, &argv, /*remove_flags=*/true);
  std::vector<gflags::CommandLineFlagInfo> flags;
  gflags::GetAllFlags(&flags);
  for (const auto& flag : flags) {
    if (!flag.is_default &&
        std::count(command.flags.begin(), command.flags.end(), flag.name) == 0) {
      return InvalidArgument("%s does not take --%s; see 'rondo %s --help'", command.name,
                             flag.name.c_str(), command.name);
    }
  }
  const Arguments arguments(argv + 1, argv + argc);
  if (std::ssize(arguments) != command.argument_count) {
    return InvalidArgument("got %d arguments; usage: rondo %s %s", argc - 1, command.name,
                           command.usage);
  }
  try {
    RONDO_TRY(command.run(arguments));
  } catch (const std::bad_alloc&) {
    return OutOfMemory("out of memory");
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    return IoError("cannot write the results: %s", std::strerror(errno));
  return {};
}

int Main(int argc, char** argv) {
  // A file size limit should fail the write, as a full disk does, rather than end the process.
  std::signal(SIGXFSZ, SIG_IGN);
  const std::vector<Command> commands = {InspectCommand(), RunCommand(),     EvalCommand(),
                                         TrainCommand(),   ConvertCommand(), GradcheckCommand(),
                                         BenchCommand()};
  const auto is_help = [](std::string_view word) {
    return word == "--help" || word == "-help" || word == "-h";
  };
  const std::string name = argc > 1 ? argv[1] : "";
  if (name == "--version") return std::printf("rondo %s\n", RONDO_VERSION) < 0 ? 1 : 0;
  const auto command = std::find_if(commands.begin(), commands.end(),
                                    [&](const Command& c) { return name == c.name; });
  if (command == commands.end()) {
    const bool asked = is_help(name) || name == "help";
    if (!asked && !name.empty())
      std::fprintf(stderr, "rondo: there is no command '%s'\n\n", Printable(name).c_str());
    PrintOverview(commands, asked ? stdout : stderr);
    return asked ? 0 : 1;
  }
  if (std::any_of(argv + 2, argv + argc, is_help)) {
    PrintHelp(*command);
    return 0;
  }
  const Status status = Execute(*command, argc - 1, argv + 1);
  if (!status.ok()) std::fprintf(stderr, "rondo: %s\n", Printable(status.message()).c_str());
  return static_cast<int>(status.code());
}

}  // namespace
}  // namespace rondo::cli

int main(int argc, char** argv) { return rondo::cli::Main(argc, argv); }
