// The rondo command. Results go to standard output; progress and errors go to standard error.

#include <gflags/gflags.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <new>
#include <string_view>

#include "cli/command.h"
#include "cli/text.h"

DEFINE_string(lr, "", "What other tools call the learning rate. No command takes it");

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
  constexpr int kIndent = 23;
  constexpr std::size_t kRoom = 80 - kIndent;
  std::printf("%s.\n\nusage: rondo %s %s\n\n", command.summary, command.name, command.usage);
  for (const std::string& name : command.flags) {
    std::string text = gflags::GetCommandLineFlagInfoOrDie(name.c_str()).description;
    std::string head = "  --" + name;
    if (head.size() >= kIndent) {
      std::printf("%s\n", head.c_str());
      head.clear();
    }
    for (; !text.empty(); head.clear()) {
      const std::size_t end = text.size() <= kRoom ? text.size() : text.rfind(' ', kRoom);
      std::printf("%-*s%s\n", kIndent, head.c_str(), text.substr(0, end).c_str());
      text.erase(0, std::min(end, text.size() - 1) + 1);
    }
  }
}

// gflags has one list of flags for all commands.
Status CheckFlagsBelongTo(const Command& command) {
  std::vector<gflags::CommandLineFlagInfo> flags;
  gflags::GetAllFlags(&flags);
  for (const gflags::CommandLineFlagInfo& flag : flags) {
    if (flag.is_default || std::count(command.flags.begin(), command.flags.end(), flag.name) > 0)
      continue;
    const std::string advice = flag.name == "lr" ? "did you mean --learning_rate?"
                                                 : Format("see 'rondo %s --help'", command.name);
    return InvalidArgument("%s does not take --%s; %s", command.name, flag.name.c_str(),
                           advice.c_str());
  }
  return {};
}

Status RefuseArguments(const Command& command, const Arguments& words, std::size_t count) {
  for (std::size_t i = 1; i < words.size(); ++i) {
    if ((words[i] == "true" || words[i] == "false") && words[i - 1].starts_with('-')) {
      return InvalidArgument("write %s=%s, with the equals sign", words[i - 1].c_str(),
                             words[i].c_str());
    }
  }
  return InvalidArgument("got %s; usage: rondo %s %s", Counted(count, "argument").c_str(),
                         command.name, command.usage);
}

Status Execute(const Command& command, int argc, char** argv) {
  const Arguments words(argv + 1, argv + argc);
  // At a flag that no command takes, or a malformed value, this names it and exits with 1.
  gflags::ParseCommandLineNonHelpFlags(&argc, &argv, /*remove_flags=*/true);
  RONDO_TRY(CheckFlagsBelongTo(command));
  const Arguments arguments(argv + 1, argv + argc);
  if (std::ssize(arguments) != command.argument_count)
    return RefuseArguments(command, words, arguments.size());
  try {
    RONDO_TRY(command.run(arguments));
  } catch (const std::bad_alloc&) {
    return {StatusCode::kOutOfMemory, "out of memory"};
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    return {StatusCode::kIoError, Format("cannot write the results: %s", std::strerror(errno))};
  return {};
}

int Main(int argc, char** argv) {
  // A file size limit should fail the write, as a full disk does, rather than end the process.
  std::signal(SIGXFSZ, SIG_IGN);
  const std::vector<Command> commands = {InspectCommand(), RunCommand(),       EvalCommand(),
                                         AdaptCommand(),   TrainCommand(),     ConvertCommand(),
                                         CompileCommand(), GradcheckCommand(), BenchCommand()};
  const auto is_help = [](std::string_view word) {
    return word == "--help" || word == "-help" || word == "-h";
  };
  // 'rondo help train' is 'rondo train --help'.
  const bool asked = argc > 1 && (is_help(argv[1]) || std::string_view(argv[1]) == "help");
  const int name_at = asked ? 2 : 1;
  const std::string name = argc > name_at ? argv[name_at] : "";
  if (name == "--version") return std::printf("rondo %s\n", RONDO_VERSION) < 0 ? 1 : 0;
  const auto command = std::find_if(commands.begin(), commands.end(),
                                    [&](const Command& c) { return name == c.name; });
  if (command == commands.end()) {
    if (!asked && !name.empty())
      std::fprintf(stderr, "rondo: there is no command '%s'\n\n", Printable(name).c_str());
    PrintOverview(commands, asked ? stdout : stderr);
    return asked ? 0 : 1;
  }
  if (asked || std::any_of(argv + 2, argv + argc, is_help)) {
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
