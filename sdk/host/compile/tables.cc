#include "sdk/host/compile/tables.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "engine/arena.h"
#include "engine/executor.h"
#include "sdk/host/compile/spelling.h"

namespace rondo::emit {
namespace {

// On a 32-bit core.
constexpr std::size_t kStepBytes = 36;
constexpr std::size_t kOperandBytes = 12;

constexpr const char* kBaseNames[] = {"kNullBase",      "kPreparedBase", "kPackedBase",
                                      "kLocalBase",     "kWeightsBase",  "kGradientsBase",
                                      "kOptimizerBase", "kProgressBase"};
static_assert(std::size(kBaseNames) == kFirstInputBase);
constexpr const char* kModeNames[] = {"kEach", "kAll", "kOnce"};

}  // namespace

Status Tables::Use(const Program& program) {
  if (!program.steps[static_cast<int>(Phase::kUpdate)].empty())
    return Unsupported("firmware cannot pack the weights that it trains");
  RONDO_ASSIGN(const Arena arena,
               Arena::Allocate(SaturatingAdd(program.shared_bytes(), program.local_bytes)));
  std::fill_n(arena.data(), program.prepared_bytes, std::byte{0});
  RONDO_TRY(
      Executor(program, {arena.data(), arena.data() + program.shared_bytes()}).Run(Phase::kSetup));
  prepared_.assign(arena.data(), arena.data() + program.prepared_bytes);
  program_ = &program;
  bases_.clear();
  most_inputs_ = std::max(most_inputs_, static_cast<int>(program.inputs.size()));
  return {};
}

std::string Tables::AddArray(const std::string& type, std::string_view layout,
                             std::span<const std::byte> data, const std::string& about) {
  // An empty operand still has an address.
  static constexpr std::byte kNothing[8] = {};
  if (data.empty()) data = std::span(kNothing).first(SizeOfLayout(layout));
  const auto [entry, is_new] = array_names_.try_emplace({type, SpellArray(layout, data)},
                                                        Format("kArray%zu", array_names_.size()));
  if (!is_new) return entry->second;
  // Vector kernels read narrow elements a word at a time, and packed bytes hold wider ones.
  arrays_ += "// " + about + "\nalignas(8) constexpr " + type + " " + entry->second +
             "[] = " + entry->first.second + ";\n";
  bytes_ += RoundUp(data.size(), 8);
  return entry->second;
}

std::string Tables::AddConstant(std::uint32_t base) {
  std::string array;
  if (base == kPreparedBase) {
    array = AddArray("uint8_t", "C", prepared_, "Worked out from the weights.");
  } else {
    const Constant& constant =
        program_->constants[base - kFirstInputBase - program_->inputs.size()];
    array = constant.entry != nullptr
                ? AddArray(NameIn(constant.entry->signature), constant.entry->layout,
                           constant.data.view(), "An op's table.")
                : AddArray(CTypeOf(constant.type), LayoutOf(constant.type), constant.data.view(),
                           Quoted(program_->labels.c_str() + constant.label));
  }
  const auto [place, is_new] = constant_places_.try_emplace(array, constants_.size());
  if (is_new) constants_.push_back(array);
  return Format("kFirstConstantBase + %zu", place->second);
}

std::string Tables::AddOperand(const Operand& operand) {
  if (operand.base == kNullBase) return "{}";
  const auto [known, is_new] = bases_.try_emplace(operand.base);
  if (is_new) {
    const bool constant =
        operand.base == kPreparedBase || operand.base >= kFirstInputBase + program_->inputs.size();
    known->second = constant ? AddConstant(operand.base)
                    : operand.base < kFirstInputBase
                        ? kBaseNames[operand.base]
                        : Format("kFirstInputBase + %u", operand.base - kFirstInputBase);
  }
  return Format("{%zu, %u, %s}", operand.offset, operand.call_stride, known->second.c_str());
}

std::string Tables::AddParams(const TypeSource& type, const void* params) {
  const std::string name = NameIn(type.signature);
  const std::string value = SpellValue(type.layout, static_cast<const std::byte*>(params));
  const auto [entry, is_new] = params_[name].try_emplace(value, Format("kParams%d", params_count_));
  if (!is_new) return entry->second;
  ++params_count_;
  steps_ += "constexpr " + name + " " + entry->second + " = " + value + ";\n";
  bytes_ += SizeOfLayout(type.layout);
  return entry->second;
}

std::string Tables::AddList(const std::string& type, const std::string& name,
                            const std::vector<std::string>& entries, std::size_t bytes) {
  if (entries.empty()) return "{}";
  steps_ +=
      "constexpr " + type + " " + name + "[] = {\n    " + Joined(entries, ",\n    ") + ",\n};\n\n";
  bytes_ += entries.size() * bytes;
  return name;
}

Result<std::string> Tables::AddSteps(Phase phase, const std::string& name) {
  for (const Constant& constant : program_->constants) {
    has_narrow_constants_ |= constant.entry == nullptr &&
                             (constant.type == DType::kInt8 || constant.type == DType::kFloat16);
  }
  const std::vector<Step>& steps = program_->steps[static_cast<int>(phase)];
  std::vector<std::string> operands;
  std::vector<std::string> entries;
  std::size_t first = 0;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const Step& step = steps[i];
    const auto& [routine, label] = program_->origins[static_cast<int>(phase)][i];
    const char* const about = program_->labels.c_str() + label;
    if (routine.signature == nullptr || *routine.params->layout == '\0')
      return Unsupported("%s: it has no kernel that can be compiled into firmware", about);
    const std::string kernel = NameIn(routine.signature);
    files_.insert(routine.file);
    kernels_.insert(kernel);
    most_operands_ = std::max(most_operands_, step.operand_count);

    std::vector<std::string> own;
    for (const Operand& operand : std::span(step.operands, step.operand_count))
      own.push_back(AddOperand(operand));
    if (!own.empty()) operands.push_back(Joined(own));
    entries.push_back(
        (*about != '\0' ? "// " + Quoted(about) + "\n    " : "") +
        Format("{%s, &%s, %s, %d, %d, %d, %d, CallMode::%s, %s, %d}", kernel.c_str(),
               AddParams(*routine.params, step.params).c_str(),
               own.empty() ? "nullptr" : Format("%sOperands + %zu", name.c_str(), first).c_str(),
               step.operand_count, step.input_count, step.output_count, step.buffer_count,
               kModeNames[static_cast<int>(step.mode)], step.flushes ? "true" : "false",
               step.rows));
    first += own.size();
  }
  AddList("Operand", name + "Operands", operands, 0);
  bytes_ += first * kOperandBytes;
  return AddList("Step", name, entries, kStepBytes);
}

std::string Tables::Text() const {
  return arrays_ + "\n" + steps_ + "constexpr const void* kConstants[] = {" +
         (constants_.empty() ? "nullptr" : Joined(constants_)) + "};\n";
}

void Tables::MakeKnown(const std::string& type, const std::string& name) {
  params_[type]["{"] = name;
}

std::string Tables::Knowledge() const {
  std::string known;
  std::string always;
  for (const auto& [type, values] : params_) {
    // A plain number's type may have another name on the target.
    if (!values.begin()->first.starts_with('{')) continue;
    const std::string start = "  if constexpr (std::is_same_v<Params, " + type + ">)\n    return ";
    if (values.size() == 1) known += start + values.begin()->second + ";\n";
    std::vector<std::string> tests;
    for (const auto& [value, name] : values) tests.push_back("Test()(" + name + ")");
    always += start + "std::bool_constant<" + Joined(tests, " && ") + ">();\n";
  }
  return "template <class Params>\ninline const Params& Known(const Params& params) {\n" + known +
         "  return params;\n}\n\ntemplate <class Params, class Test>\ninline bool Always(Test) "
         "{\n" +
         always + "  return false;\n}\n";
}

}  // namespace rondo::emit
