// Building Circle files field by field, with none of the writer's code, so that the tests spell out
// the format's numbers themselves.

#ifndef RONDO_TESTS_CIRCLE_TEST_FILE_H_
#define RONDO_TESTS_CIRCLE_TEST_FILE_H_

#include <string>
#include <vector>

#include "engine/graph.h"
#include "rondo/status.h"

namespace rondo::testing {

struct TestFile {
  struct Field {
    int id;
    int bytes;  // 1 or 4
    int value;
  };
  struct Operator {
    int code;
    std::vector<int> inputs;
    std::vector<int> outputs;
    int options_kind = 0;
    std::vector<Field> options;
    std::string custom_name;
    int version = 1;
  };
  struct Subgraph {
    // Each returns the new tensor's index.
    int Add(Tensor tensor);
    int Input(const Shape& shape, DType type = DType::kFloat32);
    int Output(const Shape& shape = {}, DType type = DType::kFloat32);
    int State(const Shape& shape);

    std::vector<Tensor> tensors;
    std::vector<int> inputs;
    std::vector<int> outputs;
    std::vector<int> states;
    std::vector<Operator> operators;
  };

  Subgraph& main() { return subgraphs[0]; }
  Bytes Build() const;
  Result<Graph> Read() const;

  std::vector<Subgraph> subgraphs = std::vector<Subgraph>(1);
  std::vector<Metadata> metadata;
};

// Reads a file and runs the passes that make its graph canonical.
Result<Graph> Load(const Bytes& file, bool fuse = true);
// Infers shapes, then writes Circle.
Result<Bytes> Save(Graph graph);
// The code of each operator in a file's main subgraph.
std::vector<int> OperatorCodes(const Bytes& file);

}  // namespace rondo::testing

#endif  // RONDO_TESTS_CIRCLE_TEST_FILE_H_
