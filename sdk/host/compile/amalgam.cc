#include "sdk/host/compile/amalgam.h"

#include <algorithm>
#include <map>
#include <optional>
#include <sstream>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"

namespace rondo::emit {
namespace {

using Truth = std::optional<bool>;                 // Nothing if the cross-compiler has to decide.
using Macros = std::map<std::string_view, Truth>;  // Nothing for one that is not defined.

std::string_view Trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

std::size_t FindOutsideParentheses(std::string_view text, std::string_view word) {
  for (std::size_t i = 0, depth = 0; i < text.size(); ++i) {
    depth += text[i] == '(' ? 1 : 0;
    depth -= text[i] == ')' ? 1 : 0;
    if (depth == 0 && text.substr(i).starts_with(word)) return i;
  }
  return text.npos;
}

// Of a preprocessor's condition.
Truth Evaluate(std::string_view condition, const Macros& macros) {
  condition = Trimmed(condition);
  for (const bool decisive : {true, false}) {
    const std::size_t at = FindOutsideParentheses(condition, decisive ? "||" : "&&");
    if (at == condition.npos) continue;
    const Truth left = Evaluate(condition.substr(0, at), macros);
    const Truth right = Evaluate(condition.substr(at + 2), macros);
    if (left == decisive || right == decisive) return decisive;
    return left && right ? left : Truth();
  }
  if (condition.starts_with('!')) {
    const Truth inner = Evaluate(condition.substr(1), macros);
    return inner ? Truth(!*inner) : inner;
  }
  const std::size_t open = condition.find('(');
  const bool wrapped = open != condition.npos && condition.find(')') + 1 == condition.size();
  const std::string_view inner =
      wrapped ? Trimmed(condition.substr(open + 1, condition.size() - open - 2)) : condition;
  if (wrapped && open == 0) return Evaluate(inner, macros);
  const auto known = macros.find(inner);
  if (known == macros.end()) return {};
  if (!wrapped) return known->second.value_or(false);
  return condition.starts_with("defined") ? Truth(known->second.has_value()) : Truth();
}

// Follows the conditionals of one file, and drops the directives that are settled.
class Conditionals {
 public:
  explicit Conditionals(const Macros& macros) : macros_(macros) {}

  // Whether the line stays. It may be reworded.
  bool Keeps(std::string& line) {
    const std::string_view text = std::string_view{line}.substr(0, line.find("//"));
    const std::string_view word = text.substr(0, text.find(' '));
    const std::string rest(text.substr(word.size()));
    if (word == "#if" || word == "#ifdef" || word == "#ifndef") {
      levels_.push_back({.settled = !live(), .live = false});
      return Enter(Evaluate(
          word == "#if" ? rest : (word == "#ifdef" ? "defined(" : "!defined(") + rest + ")",
          macros_));
    }
    if (word == "#elif") {
      if (!levels_.back().shown) line = "#if" + rest;
      return Enter(Evaluate(rest, macros_));
    }
    if (word == "#else") return Enter(true);
    if (word != "#endif") return live();
    const bool shown = levels_.back().shown;
    levels_.pop_back();
    return shown;
  }

 private:
  struct Level {
    bool settled = false;  // No later arm can be taken.
    bool live = true;
    bool shown = false;  // Its directives are in the result.
  };

  bool live() const { return levels_.back().live; }

  bool Enter(Truth truth) {
    Level& level = levels_.back();
    level.live = !level.settled && truth != false;
    level.shown |= level.live && !truth;
    level.settled |= truth == true;
    return level.live && level.shown;
  }

  const Macros& macros_;
  std::vector<Level> levels_ = {Level()};
};

bool StartsCompilerStatement(std::string_view line) {
  return line.starts_with("RONDO_DEFINE_OP(") ||
         (line.starts_with("template ") && !line.starts_with("template <"));
}

// Whether the line does more than frame or explain others.
bool IsCode(std::string_view line) {
  line = Trimmed(line);
  return !line.empty() && !line.starts_with("//") && !line.starts_with("namespace ") &&
         !line.starts_with("}  // namespace") && !line.starts_with("#if") &&
         !line.starts_with("#endif") && !(line.starts_with("#define ") && line.ends_with("_H_"));
}

class Amalgam {
 public:
  Amalgam(std::span<const SourceFile> files, const AmalgamOptions& options)
      : files_(files),
        training_(options.training),
        macros_{{"RONDO_COMPILER", false},
                {"RONDO_HIGHWAY", Truth()},
                {"RONDO_X86_TARGETS", false},
                {"RONDO_NEON_TARGET", false},
                {"RONDO_HIGHWAY_INTS", false},
                {"RONDO_SANITIZED", Truth()},
                {"RONDO_HAS_VECTORS", false},
                {"RONDO_TARGET_HAS_VECTORS", false},
                {"RONDO_QUANTIZED", options.quantized}} {}

  const SourceFile* Find(std::string_view path) const {
    const SourceFile* best = nullptr;
    const std::string rooted = "/" + std::string(path);
    for (const SourceFile& file : files_) {
      const std::string own = file.path;
      if (own == "base/include" + rooted || own == path) return &file;
      if (rooted.ends_with("/" + own) &&
          (best == nullptr || own.size() > std::string_view(best->path).size()))
        best = &file;
    }
    return best;
  }

  void Add(const SourceFile& file) {
    if (!seen_.insert(&file).second) return;
    std::string own = "\n// ---- " + std::string(file.path) + " ----\n";
    bool has_code = false;
    bool has_declarations = false;
    bool cutting = false;
    Conditionals conditionals(macros_);
    std::istringstream lines(file.text);
    for (std::string line; std::getline(lines, line);) {
      if (!conditionals.Keeps(line)) continue;
      if (line.starts_with("#define RONDO_KERNEL_FILE")) continue;
      if (cutting || StartsCompilerStatement(line)) {
        cutting = !line.ends_with(';');
      } else if (line.starts_with("#include ")) {
        // One that follows declarations may need them.
        if (has_declarations) text_ += std::exchange(own, {});
        Include(line, own);
      } else if (!line.empty() || !own.ends_with("\n\n")) {
        own += line + "\n";
        has_code |= IsCode(line);
        has_declarations |= IsCode(line) && line[0] != '#';
      }
    }
    if (!has_code) return;
    text_ += own;
    QueueDefinitions(file.path);
  }

  std::string Finish() && {
    for (std::size_t i = 0; i < queued_.size(); ++i) Add(*queued_[i]);
    return std::move(text_);
  }

 private:
  // What a file includes goes before it. The C++ library's headers are the caller's business.
  void Include(const std::string& line, std::string& own) {
    const std::size_t start = line.find_first_of("\"<");
    const std::string path =
        line.substr(start + 1, line.find_first_of("\">", start + 1) - start - 1);
    if (line[start] == '<') {
      if (path.ends_with(".h")) own += "}  // namespace\n" + line + "\nnamespace {\n";
    } else if (const SourceFile* file = Find(path)) {
      Add(*file);
    }
  }

  void QueueDefinitions(std::string_view header) {
    if (!header.ends_with(".h")) return;
    const std::string stem(header.substr(0, header.size() - 2));
    for (const SourceFile& file : files_) {
      const std::string path = file.path;
      if (!path.ends_with(".cc") || (path.ends_with("_backward.cc") && !training_)) continue;
      const std::string own_stem = path.substr(0, path.size() - 3);
      if (own_stem == stem ||
          (path.starts_with(stem + "_") && Find(own_stem + ".h") == nullptr &&
           std::string_view(file.text).find("\nRONDO_DEFINE_OP(") == std::string_view::npos))
        queued_.push_back(&file);
    }
  }

  std::span<const SourceFile> files_;
  bool training_;
  Macros macros_;
  std::set<const SourceFile*> seen_;
  std::vector<const SourceFile*> queued_;
  std::string text_;
};

}  // namespace

Result<std::string> Amalgamate(std::span<const SourceFile> files,
                               const std::set<std::string>& roots, const AmalgamOptions& options) {
  Amalgam amalgam(files, options);
  std::set<const SourceFile*> wanted;  // In their own order, whatever folder they were built in.
  for (const std::string& root : roots) {
    const SourceFile* file = amalgam.Find(root);
    if (file == nullptr)
      return Unsupported("the kernels of %s cannot go into firmware", root.c_str());
    wanted.insert(file);
  }
  if (const SourceFile* frame = amalgam.Find("engine/runtime/frame.h")) amalgam.Add(*frame);
  for (const SourceFile* file : wanted) amalgam.Add(*file);
  return "namespace {\n" + std::move(amalgam).Finish() + "\n}  // namespace\n";
}

}  // namespace rondo::emit
