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
  constexpr int kIndent = 23;
  constexpr std::size_t kRoom = 80 - kIndent;
  std::printf("%s.\n\nusage: rondo %s %s\n\n", command.summary, command.name, command.usage);
  for (const std::string& name : command.flags) {
    std::string text = gflags::GetCommandLineFlagInfoOrDie(name.c_str()).description;
    for (std::string head = "  --" + name; !text.empty(); head.clear()) {
      const std::size_t end = text.size() <= kRoom ? text.size() : text.rfind(' ', kRoom);
      std::printf("%-*s%s\n", kIndent, head.c_str(), text.substr(0, end).c_str());
      text.erase(0, std::min(end, text.size() - 1) + 1);
    }
  }
}

// Whether `word` is `name` with letters left out after the first, as lr is learning_rate.
bool Abbreviates(std::string_view word, std::string_view name) {
  std::size_t found = 0;
  for (const char c : name) found += found < word.size() && word[found] == c ? 1 : 0;
  return found == word.size() && name.starts_with(word.substr(0, 1)) && !word.empty();
}

Status RefuseFlag(const Command& command, const std::string& name) {
  std::string meant;
  for (const std::string& flag : command.flags) {
    if (Abbreviates(name, flag)) meant += (meant.empty() ? "--" : " or --") + flag;
  }
  const std::string advice =
      meant.empty() ? Format("see 'rondo %s --help'", command.name) : "did you mean " + meant + "?";
  return InvalidArgument("%s does not take --%s; %s", command.name, name.c_str(), advice.c_str());
}

// gflags has one list for all commands, and ends the program at a flag that is not on it. This goes
// through the words first, by its rules.
Status CheckWords(const Command& command, const Arguments& words) {
  const auto takes = [&](const std::string& name) {
    return std::count(command.flags.begin(), command.flags.end(), name) > 0;
  };
  for (std::size_t i = 0; i < words.size() && words[i] != "--"; ++i) {
    if (words[i].size() < 2 || words[i][0] != '-') continue;
    const std::string flag = words[i].substr(words[i][1] == '-' ? 2 : 1);
    std::string name = flag.substr(0, flag.find('='));
    std::replace(name.begin(), name.end(), '-', '_');
    if (name.starts_with("no") && takes(name.substr(2))) continue;
    if (!takes(name)) return RefuseFlag(command, name);
    if (name.size() < flag.size() || i + 1 == words.size()) continue;
    if (gflags::GetCommandLineFlagInfoOrDie(name.c_str()).type != "bool") {
      ++i;  // Its value.
    } else if (words[i + 1] == "true" || words[i + 1] == "false") {
      return InvalidArgument("write --%s=%s, with the equals sign", name.c_str(),
                             words[i + 1].c_str());
    }
  }
  return {};
}

Status Execute(const Command& command, int argc, char** argv) {
  RONDO_TRY(CheckWords(command, {argv + 1, argv + argc}));
  gflags::ParseCommandLineNonHelpFlags(&argc, &argv, /*remove_flags=*/true);
  const Arguments arguments(argv + 1, argv + argc);
  if (std::ssize(arguments) != command.argument_count) {
    return InvalidArgument("got %s; usage: rondo %s %s",
                           Counted(arguments.size(), "argument").c_str(), command.name,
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
