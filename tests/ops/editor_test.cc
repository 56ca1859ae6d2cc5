#include "ops/graph/editor.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace rondo {
namespace {

using ::testing::ElementsAre;

// y = exp(x) + neg(x)
class Editing : public ::testing::Test {
 protected:
  Editing() {
    Emitter emit(graph_, graph_.main().nodes);
    graph_.main().inputs = {x_};
    exp_ = emit.Op(OpCode::kExp, {x_});
    neg_ = emit.Op(OpCode::kNeg, {x_});
    graph_.main().outputs = {emit.Op(OpCode::kAdd, {exp_, neg_})};
  }

  std::vector<std::string> Listing(int block = 0) const {
    std::vector<std::string> names;
    for (const Node& node : graph_.blocks[block].nodes) names.emplace_back(NameOf(node.op));
    return names;
  }

  Graph graph_;
  TensorId x_ = graph_.AddTensor();
  TensorId exp_ = kNone;
  TensorId neg_ = kNone;
};

TEST_F(Editing, LinksKnowWritersAndReaders) {
  const Links links(graph_);
  const std::vector<Node>& nodes = graph_.main().nodes;
  EXPECT_EQ(links.writer(neg_), &nodes[1]);
  EXPECT_EQ(links.writer(neg_, OpCode::kExp), nullptr);
  EXPECT_EQ(links.writer(x_), nullptr);
  EXPECT_EQ(links.writer(kNone), nullptr);
  EXPECT_THAT(links.readers(x_), ElementsAre(nodes.data(), &nodes[1]));
  EXPECT_EQ(links.sole_reader(x_), nullptr);
  EXPECT_EQ(links.sole_reader(exp_), &nodes[2]);
  EXPECT_EQ(links.use_count(graph_.main().outputs[0]), 1);
}

TEST_F(Editing, ANewNodeTakesOverATensorInItsPlace) {
  Editor editor(graph_);
  editor.EmitAt(*editor.writer(exp_));
  editor.Add({OpCode::kSin, {editor.Op(OpCode::kAbs, {x_})}, {exp_}});
  EXPECT_TRUE(editor.has_edits());
  EXPECT_EQ(editor.writer(exp_)->op, OpCode::kSin);
  EXPECT_THAT(Listing(), ElementsAre("EXP", "NEG", "ADD"));
  editor.Commit();
  EXPECT_THAT(Listing(), ElementsAre("ABS", "SIN", "NEG", "ADD"));
}

TEST_F(Editing, ANodeKeepsTheOutputsThatAreNotTakenOver) {
  graph_.main().nodes[0] = {OpCode::kUnpack, {x_}, {exp_, neg_}};
  graph_.main().nodes.erase(graph_.main().nodes.begin() + 1);
  Editor editor(graph_);
  editor.Add({OpCode::kSin, {x_}, {neg_}});
  editor.Commit();
  EXPECT_THAT(Listing(), ElementsAre("SIN", "UNPACK", "ADD"));
  EXPECT_THAT(graph_.main().nodes[1].outputs, ElementsAre(exp_, kNone));
}

TEST_F(Editing, WhatIsEmittedAndNotUsedIsNoEdit) {
  Editor editor(graph_);
  editor.EmitAtEnd(0).Op(OpCode::kAbs, {x_});
  EXPECT_FALSE(editor.has_edits());
  editor.Commit();
  EXPECT_THAT(Listing(), ElementsAre("EXP", "NEG", "ADD"));
}

TEST_F(Editing, ANodeMovesBehindItsInputs) {
  Editor editor(graph_);
  editor.Replace(exp_, editor.EmitAt(*editor.writer(exp_)).Op(OpCode::kAbs, {neg_}));
  editor.Commit();
  EXPECT_THAT(Listing(), ElementsAre("NEG", "ABS", "ADD"));
}

TEST_F(Editing, APreviewFindsACycleAndWhatDies) {
  Editor editor(graph_);
  editor.Replace(exp_, graph_.main().outputs[0]);
  EXPECT_FALSE(editor.Preview().has_value());
  editor.Discard();
  EXPECT_FALSE(editor.has_edits());
  editor.Replace(exp_, x_);
  const std::vector<bool> needed = editor.Preview().value_or(std::vector<bool>());
  EXPECT_THAT(needed, ElementsAre(true, false, true, true));
}

TEST_F(Editing, EachBlockKeepsItsOwnNodes) {
  Block& inner = graph_.blocks.emplace_back();
  inner.inputs = inner.outputs = {graph_.AddTensor()};
  Editor editor(graph_);
  inner.outputs = {editor.EmitAtEnd(1).Op(OpCode::kAbs, inner.inputs)};
  editor.Commit();
  EXPECT_THAT(Listing(0), ElementsAre("EXP", "NEG", "ADD"));
  EXPECT_THAT(Listing(1), ElementsAre("ABS"));
}

// Recursion would overflow the stack here, and quadratic work would take minutes.
TEST_F(Editing, ALongChainOfReplacementsCollapses) {
  Emitter emit(graph_, graph_.main().nodes);
  TensorId last = x_;
  for (int i = 0; i < 100000; ++i) {
    last = emit.Op(OpCode::kAbs, {last});
    graph_.main().outputs.push_back(last);
  }
  Editor editor(graph_);
  for (const Node& node : graph_.main().nodes) {
    if (node.op == OpCode::kAbs) editor.Replace(node.outputs[0], node.inputs[0]);
  }
  editor.Commit();
  EXPECT_THAT(Listing(), ElementsAre("EXP", "NEG", "ADD"));
  EXPECT_EQ(graph_.main().outputs.back(), x_);
}

}  // namespace
}  // namespace rondo
