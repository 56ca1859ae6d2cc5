// The subcommands of `rondo`.

#ifndef RONDO_CLI_COMMAND_H_
#define RONDO_CLI_COMMAND_H_

#include <string>
#include <vector>

#include "rondo/status.h"
#include "rondo/try.h"

namespace rondo::cli {

using Arguments = std::vector<std::string>;

struct Command {
  const char* name;
  const char* summary;
  const char* usage;  // What follows the name.
  int argument_count;
  // The flags that it takes, in the order of its help. gflags knows one list for all commands.
  std::vector<std::string> flags;
  Status (*run)(const Arguments& arguments);
};

Command InspectCommand();
Command RunCommand();
Command EvalCommand();
Command AdaptCommand();
Command TrainCommand();
Command ConvertCommand();
Command CompileCommand();
Command GradcheckCommand();
Command BenchCommand();

}  // namespace rondo::cli

#endif  // RONDO_CLI_COMMAND_H_
