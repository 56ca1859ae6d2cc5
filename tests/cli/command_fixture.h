// Runs the command in a folder of the test's own.

#ifndef RONDO_TESTS_CLI_COMMAND_FIXTURE_H_
#define RONDO_TESTS_CLI_COMMAND_FIXTURE_H_

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "tests/support/checks.h"

namespace rondo::testing {

class CommandFixture : public ::testing::Test {
 protected:
  struct Outcome {
    int status;  // 128 and up for a signal.
    std::string out;
    std::string err;
  };

  void SetUp() override {
    folder_ = ::testing::TempDir() + "rondo_command_XXXXXX";
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::string PathOf(const std::string& name) const { return folder_ + "/" + name; }
  void Write(const std::string& name, const std::string& bytes) const {
    std::ofstream(PathOf(name), std::ios::binary) << bytes;
  }
  bool Exists(const std::string& name) const { return std::filesystem::exists(PathOf(name)); }
  std::string Read(const std::string& name) const {
    std::ostringstream text;
    text << std::ifstream(PathOf(name), std::ios::binary).rdbuf();
    return text.str();
  }

  // Files cannot grow beyond `file_limit`, as on a full disk.
  pid_t Start(const std::string& arguments, rlim_t file_limit = RLIM_INFINITY) const {
    const std::string line =
        "cd '" + folder_ + "' && exec '" RONDO_COMMAND "' " + arguments + " >out 2>err";
    const pid_t child = fork();
    if (child == 0) {
      const rlimit limit = {file_limit, file_limit};
      setrlimit(RLIMIT_FSIZE, &limit);
      execl("/bin/sh", "sh", "-c", line.c_str(), nullptr);
      _exit(127);
    }
    return child;
  }
  Outcome Finish(pid_t child) const {
    int status = 0;
    waitpid(child, &status, 0);
    EXPECT_THAT(Read("err"), ::testing::Not(::testing::HasSubstr("Sanitizer")));
    return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), Read("out"),
            Read("err")};
  }
  std::string Succeed(const std::string& arguments) const {
    const Outcome outcome = Finish(Start(arguments));
    EXPECT_EQ(outcome.status, 0) << arguments << "\n" << outcome.err;
    return outcome.out;
  }
  void ExpectRefusal(const std::string& arguments, const std::string& cause,
                     rlim_t file_limit = RLIM_INFINITY) const {
    const Outcome outcome = Finish(Start(arguments, file_limit));
    EXPECT_TRUE(outcome.status >= 1 && outcome.status <= 127)
        << arguments << " gave " << outcome.status;
    EXPECT_THAT(outcome.err, ::testing::HasSubstr(cause)) << arguments;
  }

 private:
  std::string folder_;
};

}  // namespace rondo::testing

#endif  // RONDO_TESTS_CLI_COMMAND_FIXTURE_H_
