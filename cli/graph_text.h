// A canonical graph as a listing and as a drawing.

#ifndef RONDO_CLI_GRAPH_TEXT_H_
#define RONDO_CLI_GRAPH_TEXT_H_

#include <string>

#include "engine/graph.h"

namespace rondo::cli {

// "float32[?,60,3]", with ? for a dynamic axis.
std::string TypeText(DType type, const Shape& shape, unsigned dynamic_axes);

// A line per node, with the blocks of loops and branches indented under theirs.
std::string ListGraph(const Graph& graph);

// In Graphviz's DOT language.
std::string DrawGraph(const Graph& graph);

}  // namespace rondo::cli

#endif  // RONDO_CLI_GRAPH_TEXT_H_
