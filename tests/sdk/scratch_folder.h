// Runs a test in an empty folder of its own.

#ifndef RONDO_TESTS_SDK_SCRATCH_FOLDER_H_
#define RONDO_TESTS_SDK_SCRATCH_FOLDER_H_

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>
#include <string>

#include "tests/sdk/models.h"

namespace rondo::testing {

class ScratchFolder : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    std::filesystem::current_path(folder_);
  }
  void TearDown() override {
    std::filesystem::current_path(home_);
    std::filesystem::remove_all(folder_);
  }

  static void Write(const std::string& name, const std::string& text) {
    std::ofstream(name, std::ios::binary) << text;
  }
  static std::string Read(const std::string& name) {
    std::ostringstream text;
    text << std::ifstream(name, std::ios::binary).rdbuf();
    return text.str();
  }
  static std::set<std::string> Names() {
    std::set<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator("."))
      names.insert(entry.path().filename());
    return names;
  }

 private:
  std::filesystem::path home_ = std::filesystem::current_path();
  std::string folder_ = ::testing::TempDir() + "rondo_sdk_XXXXXX";
};

}  // namespace rondo::testing

#endif  // RONDO_TESTS_SDK_SCRATCH_FOLDER_H_
