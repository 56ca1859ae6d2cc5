// Generates docs/ops.md from the registry and the loaders, and checks that the page is current.
// With RONDO_UPDATE_DOCS set, it rewrites the page.

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "engine/compiler.h"
#include "engine/specialize.h"
#include "loaders/circle/coverage.h"
#include "loaders/onnx/reader.h"
#include "ops/registry.h"
#include "tests/support/checks.h"

namespace rondo::testing {
namespace {

constexpr const char* kIntroduction = R"(# Ops

This page is generated from the registry by `tests/cli/op_table_test.cc`.

Loaders translate files onto these ops, and `rondo inspect` shows them by these names. A model with
ops that cannot be translated gets one error that lists them all. *Types* are those that the op
takes for its data; `q8` is quantised int8, which [some compute on in float](quantization.md#running-integer-models).
In a file format, *builtin* is a standard operator and *custom* a [versioned one of ours](formats.md).
An op without either is lowered on saving, or else refused by name.

| Op | Types | Gradient | TFLite | Circle |
| --- | --- | --- | --- | --- |
)";

std::shared_ptr<const Quantization> SomeQuantization() {
  return std::make_shared<Quantization>(Quantization{{1.0F / 128}, {0}});
}

// Whether the op compiles with data of this type, on any of the operand lists that ops have.
bool Takes(OpCode op, DType type) {
  TestGraph g;
  const auto data = [&](const Shape& shape, bool constant = false) {
    std::vector<std::byte> bytes(shape.size() * SizeOf(type), std::byte{1});
    const TensorId id =
        constant ? g.Constant(MakeConstant(type, shape, Bytes::Own(bytes))) : g.Input(shape, type);
    if (type == DType::kInt8) g.graph().tensors[id].quantization = SomeQuantization();
    return id;
  };
  const auto zeros = [&](const Shape& shape) {
    return g.Constant(MakeConstant(shape, std::vector<int>(shape.size())));
  };
  const TensorId x = data({1, 2, 2, 2});
  const TensorId scalar = data({}, true);
  const TensorId ones = g.Ints({1, 1, 1, 1});
  const int rows = GateCount(op);
  const std::vector<std::vector<TensorId>> lists = {
      {x},
      {x, x},
      {g.Input({}, DType::kBool), x, x},
      {x, g.Ints({-1})},
      {x, zeros({1})},
      {x, g.Ints({0, 1, 2, 3})},
      {x, ones},
      {x, zeros({4}), ones},
      {x, zeros({4}), ones, ones},
      {x, zeros({4, 2})},
      {x, g.Ints({1, 1}), zeros({2, 2})},
      {x, x, zeros({4})},
      {x, zeros({1, 1}), x},
      {x, data({2, 2}, true)},
      {x, data({1, 1, 1, 2}, true)},
      {data({1, 2, 2}), g.Int(1)},
      {ones, scalar},
      {scalar, scalar, scalar},
      {x, data({1, 1, 1, 2}, true), kNone, g.Ints({1, 2, 2, 1})},
      {data({1, 1, 2}), data({rows, 2}, true), data({rows, 1}, true)}};
  return std::any_of(lists.begin(), lists.end(), [&](const std::vector<TensorId>& inputs) {
    const TensorId y = g.graph().AddTensor();
    const bool quantises = op == OpCode::kQuantize;
    if (type == DType::kInt8 || quantises) g.graph().tensors[y].quantization = SomeQuantization();
    Graph graph = g.Finish({y});
    graph.main().nodes = {
        {op, inputs, {y}, quantises ? TypeAttributes{DType::kInt8} : Attributes()}};
    const Result<Graph> specialised = Specialize(graph, Float32Ops());
    return specialised.ok() && CompileForward(*specialised, Float32Ops(), {}).ok();
  });
}

std::string RowOf(OpCode op) {
  std::string types;
  for (const DType type :
       {DType::kFloat32, DType::kInt32, DType::kInt64, DType::kBool, DType::kInt8}) {
    if (Takes(op, type))
      types +=
          Format("%s%s", types.empty() ? "" : ", ", type == DType::kInt8 ? "q8" : NameOf(type));
  }
  const bool control = Float32Ops()[op].def == nullptr;
  EXPECT_TRUE(control || !types.empty()) << "no operand list suits " << NameOf(op);
  const CircleCoverage coverage = CoverageInCircle(op);
  const char* const circle = coverage.circle_builtin
                                 ? (coverage.custom ? "builtin, custom" : "builtin")
                             : coverage.custom ? "custom"
                                               : "";
  const char* const gradient = op == OpCode::kWhile             ? "if its course is known"
                               : control || Float32Backward(op) ? "yes"
                                                                : "";
  return Format("| `%s` | %s | %s | %s | %s |\n", NameOf(op), control ? "any" : types.c_str(),
                gradient, coverage.tflite_builtin ? "builtin" : "", circle);
}

TEST(OpTableTest, ThePageIsCurrent) {
  std::vector<std::string> rows;
  for (int code = 0; code < static_cast<int>(OpCode::kCount); ++code) {
    const auto op = static_cast<OpCode>(code);
    const bool in_no_model = op == OpCode::kView || (op >= OpCode::kLoss && op <= OpCode::kLowRank);
    if (KindOf(op) != OpKind::kTransient && !in_no_model) rows.push_back(RowOf(op));
  }
  std::sort(rows.begin(), rows.end());
  std::string page = kIntroduction;
  for (const std::string& row : rows) page += row;
  page +=
      "\n## ONNX\n\nThese op types are translated onto the ops above, as [ONNX](onnx.md) "
      "describes.\n\n";
  std::string line;
  for (const std::string_view name : ReadableOnnxOps()) {
    if (line.size() + name.size() > 96) page += std::exchange(line, "") + "\n";
    line += Format("%s`%s`", line.empty() ? "" : " ", std::string(name).c_str());
  }
  page += line + "\n";

  if (std::getenv("RONDO_UPDATE_DOCS") != nullptr) std::ofstream(RONDO_DOCS "/ops.md") << page;
  const Bytes current = ReadSourceFile("docs/ops.md");
  EXPECT_EQ(std::string(reinterpret_cast<const char*>(current.data()), current.size()), page)
      << "run this test with RONDO_UPDATE_DOCS=1";
}

}  // namespace
}  // namespace rondo::testing
