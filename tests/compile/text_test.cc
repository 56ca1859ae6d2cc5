#include "engine/layout.h"
#include "ops/registry.h"
#include "sdk/host/compile/amalgam.h"
#include "sdk/host/compile/spelling.h"
#include "tests/compile/compiled_model.h"

namespace rondo::testing {
namespace {

struct Nothing {};
struct Inner : Nothing {
  std::int8_t small;
  float real;
};
struct Outer {
  bool flag;
  std::array<Inner, 2> pair;
  DType type;
  Nothing nothing;
  std::int64_t large;
};
struct WithPointer {
  int size;
  const int* data;
};

TEST(Spelling, WritesAValueFieldByField) {
  const Outer value = {true,
                       {{{{}, -3, 0.1F}, {{}, 4, -std::numeric_limits<float>::infinity()}}},
                       DType::kInt8,
                       {},
                       INT64_MIN};
  EXPECT_EQ(emit::SpellValue(kLayoutOf<Outer>.data(), reinterpret_cast<const std::byte*>(&value)),
            "{true, {{{{}, -3, 0.1F}, {{}, 4, -kInfinity}}}, Enum{4}, {}, INT64_MIN}");
  EXPECT_EQ(emit::SizeOfLayout(kLayoutOf<Outer>.data()), sizeof(Outer));
  EXPECT_STREQ(kLayoutOf<WithPointer>.data(), "");
  EXPECT_STREQ(kLayoutOf<Shape>.data(), "");
  EXPECT_EQ(emit::NameIn(SignatureWith<Outer>()), "testing::Outer");
}

TEST(Amalgam, CutsWhatIsSettledAndFollowsIncludes) {
  constexpr emit::SourceFile kFiles[] = {
      {"a.h", "int a();\n"},
      {"a.cc", "int a() { return 1; }\ntemplate void f<\n    float>();\n"},
      {"a_backward.cc", "int back;\n"},
      {"rule.h", "#if RONDO_COMPILER\nint rule;\n#endif\n"},
      {"rule.cc", "int rule_body;\n"},
      {"op.cc",
       "#include <vector>\n#include \"a.h\"\n#include \"rule.h\"\n#include \"absent.h\"\n"
       "#if RONDO_COMPILER && X\nint cut;\n#elif X || RONDO_X86_TARGETS\nint open;\n"
       "#elif !defined(RONDO_HIGHWAY)\nint last;\n#else\nint never;\n#endif\n"
       "#ifndef RONDO_QUANTIZED\nint defined_twice;\n#endif\nRONDO_DEFINE_OP(A, A);\n"}};
  EXPECT_EQ(
      Must(emit::Amalgamate(kFiles, {"/anywhere/op.cc"}, {})),
      "namespace {\n\n// ---- a.h ----\nint a();\n\n// ---- op.cc ----\n"
      "#if X || RONDO_X86_TARGETS\nint open;\n#elif !defined(RONDO_HIGHWAY)\nint last;\n#endif\n"
      "\n// ---- a.cc ----\nint a() { return 1; }\n\n}  // namespace\n");
  EXPECT_THAT(Must(emit::Amalgamate(kFiles, {"op.cc"}, {.training = true})),
              ::testing::HasSubstr("int back;"));
  EXPECT_ERROR(emit::Amalgamate(kFiles, {"other.cc"}, {}), "other.cc");
}

TEST_F(CompiledModels, EveryOpHasPlainParamsAndSourceThatNeedsNoCompiler) {
  Must(CompileFirmware(Classifier(kSteps), "out"));
  std::string text = Read("out/net_rondo_runtime.h");
  text.erase(text.find("#define RONDO_OPS"));
  text += "#define RONDO_QUANTIZED 1\n";
  text += "#define RONDO_MOST_INPUTS 1\n#define RONDO_MOST_OPERANDS 1\n";
  std::set<std::string> files = {"sdk/firmware/learner.h", "sdk/firmware/checkpoints.h",
                                 "engine/runtime/accumulate.h"};
  for (int op = 0; op < static_cast<int>(OpCode::kCount); ++op) {
    const OpEntry& entry = Float32Ops()[static_cast<OpCode>(op)];
    if (entry.def == nullptr) continue;
    EXPECT_STRNE(entry.def->forward.params->layout, "") << entry.name;
    files.insert(entry.def->forward.file);
  }
  text += Must(emit::Amalgamate(emit::RuntimeFiles(), files, {true, true}));
  for (const char* word : {"std::vector", "std::string ", "malloc", "Result<", "PrepareContext&"})
    EXPECT_EQ(text.find(word), std::string::npos) << text.substr(text.find(word), 200);
  Write(
      "all.cc",
      text + "namespace { template <class P, class T> bool rondo::Always(T) { return false; } }\n");
  EXPECT_TRUE(Compiles("-std=c++20 -fno-exceptions -fno-rtti -fsyntax-only -w all.cc"));
}

}  // namespace
}  // namespace rondo::testing
