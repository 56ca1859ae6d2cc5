#include "loaders/circle/reader.h"

#include <bit>
#include <cmath>

#include "tests/circle/test_file.h"
#include "tests/support/checks.h"

namespace rondo::testing {
namespace {

constexpr int kAdd = 0;
constexpr int kCustom = 32;
constexpr int kWhile = 119;

Tensor Floats(const Shape& shape, const std::vector<float>& values) {
  return MakeConstant(shape, values);
}

TestFile Doubler() {
  TestFile file;
  const int x = file.main().Input({2});
  file.main().operators = {{kAdd, {x, x}, {file.main().Output()}}};
  return file;
}

void ExpectOutput(const TestFile& file, const std::vector<Tensor>& inputs, const Shape& shape,
                  const std::vector<double>& expected) {
  const Result<Graph> graph = file.Read();
  ASSERT_OK(graph);
  const Result<std::vector<Tensor>> outputs = RunGraph(*graph, inputs);
  ASSERT_OK(outputs);
  ExpectValues((*outputs)[0], shape, expected, 1e-5);
}

TEST(CircleReader, SaysWhyBytesAreNoModel) {
  const Bytes file = Doubler().Build();
  EXPECT_TRUE(IsCircleOrTflite(file.view()));
  EXPECT_ERROR(ReadCircle({}), "empty");
  EXPECT_ERROR(ReadCircle(Bytes::Copy(file.view().first(5))), "truncated");
  EXPECT_ERROR(ReadCircle(Bytes::Copy(file.view().first(file.size() / 2))), "truncated");
  EXPECT_ERROR(ReadCircle(ReadSourceFile("CMakeLists.txt")), "not a Circle or TFLite model");
}

TEST(CircleReader, ListsEveryUnsupportedOperator) {
  TestFile file = Doubler();
  file.main().operators.push_back({27, {0}, {}});
  file.main().operators.push_back({.code = kCustom, .custom_name = "FlexErfc"});
  file.main().operators.push_back({132, {0}, {}});
  file.main().operators.push_back({999, {0}, {}});
  EXPECT_ERROR(file.Read(), "SVDF, CUSTOM FlexErfc, CONV_3D, builtin operator 999");
}

TEST(CircleReader, RefusesGraphsThatContradictThemselves) {
  const auto with = [](const TestFile::Operator& op) {
    TestFile file = Doubler();
    file.main().Add({.shape = {2}});
    file.main().Add({.shape = {3}, .data = Floats({2}, {1, 2}).data});
    file.main().operators.push_back(op);
    return file.Read();
  };
  EXPECT_ERROR(with({kAdd, {0, 9}, {2}}), "tensor 9 does not exist");
  EXPECT_ERROR(with({kAdd, {0, 0}, {1}}), "written twice");
  EXPECT_ERROR(with({kAdd, {0, 2}, {2}}), "no earlier writer");
  EXPECT_ERROR(with({kAdd, {0, 3}, {2}}), "its buffer has 8 bytes");
  EXPECT_ERROR(with({kAdd, {0, 0}, {2}, 21}), "options are damaged");
  EXPECT_ERROR(with({kAdd, {0, 0}, {2}, 11, {{0, 1, 5}}}), "activation 5");
  EXPECT_ERROR(with({kWhile, {0}, {2}, 93}), "subgraph 0 calls itself");
  EXPECT_ERROR(with({kWhile, {0}, {2}, 93, {{0, 4, 7}}}), "subgraph 7 does not exist");
  EXPECT_ERROR(with({.code = kCustom, .custom_name = "Rondo.GRU", .version = 3}), "update Rondo");
}

TEST(CircleReader, StopsSubgraphsThatMultiply) {
  TestFile file;
  file.subgraphs.resize(16);
  for (int i = 0; i < 16; ++i) {
    TestFile::Subgraph& subgraph = file.subgraphs[i];
    const int x = subgraph.Input({}, DType::kBool);
    subgraph.outputs = {x};
    for (int copy = 0; copy < 4 && i < 15; ++copy) {
      subgraph.operators.push_back(
          {kWhile, {x}, {subgraph.Add({})}, 93, {{0, 4, i + 1}, {1, 4, i + 1}}});
    }
  }
  EXPECT_ERROR(file.Read(), "unfolds to far more");
}

TEST(CircleReader, ConstantsPointIntoAnAlignedFileAndAreCopiedFromAnother) {
  TestFile file = Doubler();
  file.main().operators[0].inputs[1] = file.main().Add(Floats({2}, {10, 20}));
  const Bytes bytes = file.Build();
  for (const int offset : {0, 1}) {
    std::vector<std::byte> memory(offset);
    memory.insert(memory.end(), bytes.view().begin(), bytes.view().end());
    const Result<Graph> graph = ReadCircle(Bytes(std::span(memory).subspan(offset)));
    ASSERT_OK(graph);
    const Tensor& constant = graph->tensors[graph->main().nodes[0].inputs[1]];
    ExpectValues(constant, {2}, {10, 20});
    const std::byte* data = constant.data.data();
    EXPECT_EQ(data > memory.data() && data < memory.data() + memory.size(), offset == 0);
  }
}

TEST(CircleReader, SurvivesCorruption) {
  Random random(1);
  int refused = 0;
  for (const char* name : {"circle/flex_dynamic_batch.tflite", "circle/stateful_gru.tflite",
                           "circle/builtin_lstm.tflite", "frozen/custom_ops_v1.circle"}) {
    const Bytes file = ReadSourceFile(std::string("tests/data/") + name);
    ASSERT_OK(ReadCircle(file));
    for (int trial = 0; trial < 300; ++trial) {
      std::vector<std::byte> bytes(file.view().begin(), file.view().end());
      for (int i = 0; i < 3; ++i) {
        bytes[random.Below(bytes.size())] = static_cast<std::byte>(random.Below(256));
      }
      refused += ReadCircle(Bytes::Own(std::move(bytes))).ok() ? 0 : 1;
    }
  }
  EXPECT_GT(refused, 100);
}

TEST(CircleReader, SpellsOutOperatorsThatItHasNoOpFor) {
  const Tensor x = Floats({2, 2}, {3, -4, 0, 2});
  const Tensor ones = Floats({2, 2}, {1, 1, 1, 1});
  const auto ints = [](const std::vector<int>& values) {
    return MakeConstant({static_cast<int>(values.size())}, values);
  };
  Tensor codes = MakeConstant<std::int8_t>({1, 2}, {2, -6});
  codes.quantization = std::make_shared<Quantization>(Quantization{{0.5F}});
  const struct {
    TestFile::Operator op;
    std::vector<Tensor> inputs;
    Shape shape;
    std::vector<double> expected;
  } cases[] = {
      {{106}, {x, x, ones}, {2, 2}, {7, -7, 1, 5}},  // ADD_N
      {{93}, {x}, {2, 2}, {0, 0, 0, 0}},             // ZEROS_LIKE
      {{110}, {x}, {}, {2}},                         // RANK
      {{7}, {ints({1}), x}, {1, 2}, {0, 2}},         // EMBEDDING_LOOKUP
      {{9}, {x, codes}, {2, 1}, {15, -6}},           // FULLY_CONNECTED on int8 weights
      {{kAdd, {}, {}, 11, {{0, 1, 2}}}, {x, ones}, {2, 2}, {1, -1, 1, 1}},
      {{64},  // SELECT
       {MakeConstant(DType::kBool, {2}, MakeConstant<std::uint8_t>({2}, {1, 0}).data), x, ones},
       {2, 2},
       {3, -4, 1, 1}},
      {{85, {}, {}, 61, {{0, 4, -1}}},  // ONE_HOT
       {ints({2, 0}), MakeConstant<int>({}, {3}), Floats({}, {5}), Floats({}, {1})},
       {2, 3},
       {1, 1, 5, 5, 1, 1}},
      {{100, {}, {}, 77, {{0, 1, 1}}},  // MIRROR_PAD, symmetric
       {x, MakeConstant<int>({2, 2}, {0, 0, 1, 0})},
       {2, 3},
       {3, 3, -4, 0, 0, 2}},
      {{-6, {}, {}, 250, {{0, 4, std::bit_cast<int>(3.5F)}}},  // RMS_NORM
       {Floats({1, 1, 2}, {3, -4}), Floats({2}, {1, 2})},
       {1, 1, 2},
       {0.75, -2}},
      {{12, {}, {}, 5, {{0, 1, 1}, {1, 4, 1}, {2, 4, 1}, {3, 4, 2}, {4, 4, 1}}},  // L2_POOL_2D
       {Floats({1, 1, 2, 1}, {1, 7})},
       {1, 1, 1, 1},
       {5}},
  };
  for (const auto& test : cases) {
    SCOPED_TRACE(test.op.code);
    TestFile file;
    TestFile::Operator& op = file.main().operators.emplace_back(test.op);
    for (const Tensor& input : test.inputs) op.inputs.push_back(file.main().Add(input));
    op.outputs = {file.main().Output()};
    ExpectOutput(file, {}, test.shape, test.expected);
  }
}

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

// With one feature and one unit, no shape can tell W from U.
TEST(CircleReader, EachGruFormHasItsOwnOperandOrder) {
  const std::vector<float> w = {0.5F, -0.3F, 0.8F};
  const std::vector<float> u = {-0.7F, 0.2F, 0.4F};
  const std::vector<float> b = {0.1F, 0.6F, -0.2F};
  const std::vector<float> c = {0.3F, -0.5F, 0.9F};
  double h = 0.25;
  for (const double x : {1.0, -2.0}) {
    const double z = Sigmoid(w[0] * x + b[0] + u[0] * h + c[0]);
    const double r = Sigmoid(w[1] * x + b[1] + u[1] * h + c[1]);
    h = z * h + (1 - z) * std::tanh(w[2] * x + b[2] + r * (u[2] * h + c[2]));
  }
  enum : int { kX, kW, kU, kB, kC, kState, kSteps, kY };
  const std::pair<TestFile::Operator, Shape> forms[] = {
      {{-5, {kX, kW, kB, kU, kC, kState}, {kY}, 251}, {1, 1, 1}},
      {{kCustom, {kX, kU, kW, kC, kB, kState, kSteps}, {kY}, 0, {}, "CircleGru"}, {1, 1, 1}},
      {{kCustom, {kX, kU, kW, kC, kB, kState, kSteps}, {kY}, 0, {}, "CUSTOM_GRU"}, {1, 1, 1}},
      {{kCustom, {kX, kW, kU, kB, kC, kState}, {kY}, 0, {}, "custom_gru"}, {1, 1}}};
  for (const auto& [op, shape] : forms) {
    TestFile file;
    file.main().Input({2, 1, 1});
    for (const Tensor& constant :
         {Floats({3, 1}, w), Floats({3, 1}, u), Floats({3}, b), Floats({3}, c),
          Floats({1, 1}, {0.25}), MakeConstant<int>({}, {2})}) {
      file.main().Add(constant);
    }
    file.main().Output();
    file.main().operators = {op};
    ExpectOutput(file, {Floats({2, 1, 1}, {1, -2})}, shape, {h});
  }
}

TEST(CircleReader, TellsTheGruMatricesApartByShapeWhereItCan) {
  Random random(2);
  TestFile file;
  TestFile::Subgraph& main = file.main();
  const int x = main.Input({3, 1, 2});
  const int w = main.Add(RandomTensor(random, {12, 2}));
  const int u = main.Add(RandomTensor(random, {12, 4}));
  const int unset_bias = main.Add({.shape = {12}});
  const int state = main.Add(RandomTensor(random, {1, 4}));
  main.operators = {{-5, {x, w, -1, u, unset_bias, state}, {main.Output()}}};
  const Result<Graph> usual = file.Read();
  std::swap(main.operators[0].inputs[1], main.operators[0].inputs[3]);
  const Result<Graph> swapped = file.Read();
  ASSERT_OK(usual);
  ASSERT_OK(swapped);
  ExpectSameOutputs(*swapped, *usual);

  main.tensors[x].shape = {1, 3, 2};
  EXPECT_ERROR(file.Read(), "[steps, batch, features]");
}

TEST(CircleReader, ReadsABidirectionalRnn) {
  TestFile file;
  TestFile::Subgraph& main = file.main();
  std::vector<int> inputs = {main.Input({1, 3, 1})};
  for (const float feedback : {0.5F, 2.0F}) {
    for (const Tensor& tensor :
         {Floats({1, 1}, {1}), Floats({1, 1}, {feedback}), Floats({1}, {1})}) {
      inputs.push_back(main.Add(tensor));
    }
    inputs.push_back(main.State({1, 1}));
  }
  main.operators = {{46, inputs, {main.Output()}, 70, {{1, 1, 1}, {2, 1, 1}}}};
  ExpectOutput(file, {Floats({1, 3, 1}, {1, -3, 2})}, {1, 3, 2}, {2, 10, 0, 4, 3, 3});
  EXPECT_EQ(file.Read()->variables.size(), 2);
}

TEST(CircleReader, ReadsOneStepOfAnLstmWithoutAnInputGate) {
  TestFile file;
  TestFile::Subgraph& main = file.main();
  std::vector<int> inputs(24, -1);
  inputs[0] = main.Input({1, 1});
  for (const int gate : {1, 2, 3}) {
    inputs[1 + gate] = main.Add(Floats({1, 1}, {0.25F * static_cast<float>(gate)}));
    inputs[5 + gate] = main.Add(Floats({1, 1}, {1}));
    inputs[12 + gate] = main.Add(Floats({1}, {0.5F}));
  }
  inputs[10] = inputs[11] = main.Add(Floats({1}, {-2}));
  inputs[18] = main.State({1, 1});
  inputs[19] = main.State({1, 1});
  main.operators = {{16, inputs, {main.Output()}, 14, {{0, 1, 4}}}};
  const double cell = (1 - Sigmoid(0.75)) * std::tanh(1.0);
  ExpectOutput(file, {Floats({1, 1}, {1})}, {1, 1}, {Sigmoid(1.25 - 2 * cell) * std::tanh(cell)});

  main.operators[0].inputs[16] = inputs[2];
  EXPECT_ERROR(file.Read(), "projection");
}

TEST(CircleReader, KeepsWhatTheFileSaysBesideTheGraph) {
  const Result<Graph> flex =
      ReadCircle(ReadSourceFile("tests/data/circle/flex_dynamic_batch.tflite"));
  ASSERT_OK(flex);
  EXPECT_EQ(flex->file.format, FileFormat::kTflite);
  EXPECT_EQ(flex->file.signature_key, "serving_default");
  EXPECT_EQ(flex->file.outputs[0].signature_name, "output_0");
  EXPECT_EQ(flex->tensors[flex->main().inputs[0]].dynamic_axes, 1);
  EXPECT_EQ(CountOps(*flex, OpCode::kListSet), 1);

  const Result<Graph> stateful =
      ReadCircle(ReadSourceFile("tests/data/circle/stateful_gru.tflite"));
  ASSERT_OK(stateful);
  ASSERT_EQ(stateful->variables.size(), 1);
  EXPECT_EQ(stateful->variables[0].name, "gru/Variable");
  ExpectValues(stateful->variables[0].initial, {1, 6}, {0, 0, 0, 0, 0, 0});

  TestFile file = Doubler();
  file.metadata = {{"ONE_op_table", Floats({}, {1}).data}, {"labels", Floats({}, {2}).data}};
  const Result<Graph> labelled = file.Read();
  ASSERT_OK(labelled);
  ASSERT_EQ(labelled->file.metadata.size(), 1);
  EXPECT_EQ(labelled->file.metadata[0].name, "labels");
}

}  // namespace
}  // namespace rondo::testing
