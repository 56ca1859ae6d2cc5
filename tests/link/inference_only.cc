// The least that a product does: runs a fused model. check_symbols.cmake looks at what it links.

#include <cstdio>
#include <vector>

#include "rondo/runner.h"

int main(int argc, char** argv) {
  alignas(16) static std::byte file[1 << 16];
  std::FILE* stream = argc == 2 ? std::fopen(argv[1], "rb") : nullptr;
  if (stream == nullptr) return 1;
  const rondo::Result<rondo::Model> model =
      rondo::Model::LoadFused({file, std::fread(file, 1, sizeof(file), stream)});
  std::fclose(stream);
  if (!model.ok()) return 2;
  rondo::Result<rondo::Runner> runner = rondo::Runner::Prepare(*model);
  if (!runner.ok()) return 3;
  const std::vector<float> x(runner->inputs()[0].shape.size(), 1);
  std::vector<float> y(runner->outputs()[0].shape.size());
  return runner->Run(x, y).ok() && y[0] > 0 ? 0 : 4;
}
