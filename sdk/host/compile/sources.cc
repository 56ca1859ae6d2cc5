#include "sdk/host/compile/sources.h"

#include "base/error.h"
#include "sdk/host/compile/amalgam.h"
#include "sdk/host/compile/description.h"
#include "sdk/host/compile/interface.h"
#include "sdk/host/compile/spelling.h"

namespace rondo::emit {
namespace {

constexpr const char* kTargetNames[] = {"any little-endian core", "a Cortex-M4", "a Cortex-M55"};
constexpr const char* kTargetFlags[] = {
    "", "-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16",
    "-mcpu=cortex-m55 -mthumb -mfloat-abi=hard"};

// All that the runtime may use of the C++ library. None of it allocates or throws.
constexpr const char* kRuntimeStart = R"(
#include <stdint.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <climits>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <iterator>
#include <limits>
#include <numbers>
#include <numeric>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

static_assert(std::endian::native == std::endian::little);

// A model uses only some of each file.
#pragma GCC diagnostic ignored "-Wunused-function"
#pragma GCC diagnostic ignored "-Wunused-variable"
#pragma GCC diagnostic ignored "-Wunused-const-variable"
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
#ifdef __clang__
#pragma GCC diagnostic ignored "-Wundefined-internal"
#pragma GCC diagnostic ignored "-Wunneeded-internal-declaration"
#endif

// The compiler has checked the program, and a failed assertion would link printf.
#undef assert
#define assert(condition) static_cast<void>(sizeof(condition))

#define RONDO_COMPILER 0
)";

constexpr const char* kTablesStart = R"(
namespace {
namespace rondo {

using firmware::kFirstConstantBase;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

// A value of whichever enum it initialises.
struct Enum {
  template <class T>
  constexpr operator T() const {
    return static_cast<T>(number);
  }
  int number;
};

)";

constexpr const char* kBuildFile = R"(
# add_subdirectory() on this folder gives a static library for each model in it, with the model's
# name. The flags for the core are your toolchain file's: each model's header names them.

cmake_minimum_required(VERSION 3.16)
project(rondo_models LANGUAGES CXX)

file(GLOB runtimes RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *_rondo_runtime.h)
foreach(runtime ${runtimes})
  string(REGEX REPLACE "_rondo_runtime.h$" "" name ${runtime})
  set(target ${name})
  if(name MATCHES "^(all|clean|depend|edit_cache|help|install|package|rebuild_cache|test)$")
    set(target ${name}_model) # CMake has taken the name.
  endif()
  add_library(${target} STATIC ${name}.cc)
  target_include_directories(${target} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_features(${target} PRIVATE cxx_std_20)
  target_compile_options(
    ${target} PRIVATE -O2 -fno-exceptions -fno-rtti -ffunction-sections -fdata-sections)
endforeach()
)";

std::string FirstLine(const char* comment) {
  return Format("%s %s, of Rondo " RONDO_VERSION ". Compile again rather than edit it.\n", comment,
                std::string(kBanner).c_str());
}

std::string HeaderOf(const Interface& interface, const FirmwareOptions& options) {
  const auto target = static_cast<int>(options.target);
  const std::string flags = kTargetFlags[target];
  return Format(
             "//\n// A model%s for %s. It uses no heap and no global state.\n"
             "// Build %s.cc as C++20 with -O2 -fno-exceptions%s%s.\n",
             options.training ? " and its training," : ",", kTargetNames[target],
             options.name.c_str(), flags.empty() ? "" : "\n// ", flags.c_str()) +
         Named(
             "\n#ifndef NET_RONDO_H_\n#define NET_RONDO_H_\n\n#include <stddef.h>\n"
             "#include <stdint.h>\n\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n" +
                 interface.declarations +
                 "\n#ifdef __cplusplus\n}\n#endif\n\n#endif  // NET_RONDO_H_\n",
             options.name);
}

Result<std::string> RuntimeOf(const FirmwarePlan& plan, const Tables& tables) {
  std::set<std::string> roots = tables.files();
  roots.insert("sdk/firmware/machine.h");
  if (plan.training) roots.insert({"sdk/firmware/learner.h", "sdk/firmware/checkpoints.h"});
  if (plan.adapting) roots.insert("sdk/firmware/adaptation.h");
  const AmalgamOptions options{plan.training.has_value(), tables.has_narrow_constants()};
  RONDO_ASSIGN(const std::string text, Amalgamate(RuntimeFiles(), roots, options));
  return std::string("//\n// The parts of Rondo's runtime that this model needs.\n") +
         kRuntimeStart +
         Format(
             "#define RONDO_OPS \",%s,\"\n#define RONDO_QUANTIZED %d\n"
             "#define RONDO_MOST_INPUTS %d\n#define RONDO_MOST_OPERANDS %d\n\n",
             Joined({plan.ops.begin(), plan.ops.end()}, ",").c_str(), options.quantized ? 1 : 0,
             tables.most_inputs(), tables.most_operands()) +
         text;
}

// Fitted to eight models of the corpus and the benchmark on a Cortex-M4, where it is within a
// third.
std::size_t EstimateCode(const FirmwarePlan& plan, const Tables& tables) {
  const bool recurs =
      plan.ops.contains("GRU") || plan.ops.contains("LSTM") || plan.ops.contains("RNN");
  const std::size_t kernels = tables.kernels().size();
  const std::size_t narrow = tables.has_narrow_constants() ? 2048 : 0;
  if (!plan.training) return 512 + 768 * kernels + (recurs ? 2048 : 0) + narrow;
  return 4096 + 384 * kernels + (recurs ? 8192 : 0) + narrow + (plan.adapting ? 12288 : 0);
}

}  // namespace

Result<std::vector<GeneratedFile>> GenerateSources(const Model& model,
                                                   const FirmwareOptions& options,
                                                   FirmwareReport& report) {
  RONDO_ASSIGN(const FirmwarePlan plan, PlanFirmware(model, options));
  CheckpointPattern pattern;
  if (plan.training) {
    RONDO_ASSIGN(pattern, PatternOfCheckpoints(model, plan, options.page_bytes));
    report.trainable_weights = plan.training->program.weight_count;
    report.checkpoint_bytes = pattern.slot_bytes;
    report.stretch = plan.training->stretch;
  }
  Tables tables;
  RONDO_ASSIGN(const std::string description,
               DescribePlan(plan, pattern, options.page_bytes, tables));
  RONDO_ASSIGN(const std::string runtime, RuntimeOf(plan, tables));
  report.constant_bytes = tables.bytes();
  report.code_bytes = EstimateCode(plan, tables);
  report.arena_bytes = plan.layout.arena_bytes;
  report.stack_bytes = plan.layout.stack_bytes;

  const Interface interface = InterfaceOf(plan, options, report);
  const char* const name = options.name.c_str();
  const std::string banner = FirstLine("//");
  return std::vector<GeneratedFile>{
      {options.name + ".h", banner + HeaderOf(interface, options)},
      {options.name + ".cc",
       banner +
           Format("\n#include \"%s.h\"\n\n#include \"%s_rondo_runtime.h\"\n#include "
                  "\"%s_rondo_tables.h\"\n\n"
                  "using namespace rondo;\nusing namespace rondo::firmware;\n",
                  name, name, name) +
           Named(interface.definitions, options.name)},
      {options.name + "_rondo_runtime.h", banner + runtime},
      {options.name + "_rondo_tables.h", banner + "//\n// The model's weights and its program.\n" +
                                             kTablesStart + tables.Text() + "\n" + description +
                                             "\n" + tables.Knowledge() +
                                             "\n}  // namespace rondo\n}  // namespace\n"},
      {"CMakeLists.txt", FirstLine("#") + "#" + kBuildFile}};
}

}  // namespace rondo::emit
