// Programs as constant tables in C++: their constants, parameters, operands and steps.

#ifndef RONDO_SDK_HOST_COMPILE_TABLES_H_
#define RONDO_SDK_HOST_COMPILE_TABLES_H_

#include <map>
#include <set>
#include <string>
#include <vector>

#include "engine/program.h"

namespace rondo::emit {

// What is equal is written once, across all the programs.
class Tables {
 public:
  // Runs the program's setup, whose results become one more constant. The next two then refer to
  // it.
  Status Use(const Program& program);
  // Each returns an expression. The first is for a span of steps.
  Result<std::string> AddSteps(Phase phase, const std::string& name);
  std::string AddOperand(const Operand& operand);

  // An array of `type`. `about` is a comment.
  std::string AddArray(const std::string& type, std::string_view layout,
                       std::span<const std::byte> data, const std::string& about);
  // The same for entries that are spelled already, and have `bytes` each on a 32-bit core.
  std::string AddList(const std::string& type, const std::string& name,
                      const std::vector<std::string>& entries, std::size_t bytes);

  // The definitions, to stand in namespace rondo. They end with kConstants.
  std::string Text() const;
  // The definitions of Known and Always, which also cover the constant that MakeKnown names.
  std::string Knowledge() const;
  void MakeKnown(const std::string& type, const std::string& name);

  const std::set<std::string>& files() const { return files_; }  // Those that define the kernels.
  const std::set<std::string>& kernels() const { return kernels_; }
  std::size_t bytes() const { return bytes_; }
  int most_inputs() const { return most_inputs_; }
  int most_operands() const { return most_operands_; }
  bool has_narrow_constants() const { return has_narrow_constants_; }

 private:
  std::string AddParams(const TypeSource& type, const void* params);
  std::string AddConstant(std::uint32_t base);

  const Program* program_ = nullptr;
  std::vector<std::byte> prepared_;
  std::map<std::uint32_t, std::string> bases_;  // Of the program in use.

  std::string arrays_;
  std::string steps_;
  std::map<std::pair<std::string, std::string>, std::string> array_names_;  // By type and bytes.
  std::map<std::string, std::size_t> constant_places_;
  std::vector<std::string> constants_;
  std::map<std::string, std::map<std::string, std::string>> params_;  // By type and value.
  std::set<std::string> files_;
  std::set<std::string> kernels_;
  std::size_t bytes_ = 0;
  int params_count_ = 0;
  int most_inputs_ = 1;
  int most_operands_ = 1;
  bool has_narrow_constants_ = false;
};

}  // namespace rondo::emit

#endif  // RONDO_SDK_HOST_COMPILE_TABLES_H_
