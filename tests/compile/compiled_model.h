// Compiles models in a folder of the test's own, builds them with the real compiler and loads them.

#ifndef RONDO_TESTS_COMPILE_COMPILED_MODEL_H_
#define RONDO_TESTS_COMPILE_COMPILED_MODEL_H_

#include <dlfcn.h>

#include "rondo/compile.h"
#include "rondo/host.h"
#include "tests/sdk/scratch_folder.h"

namespace rondo::testing {

class CompiledModels : public ScratchFolder {
 protected:
  void TearDown() override {
    if (library_ != nullptr) dlclose(library_);
    ScratchFolder::TearDown();
  }

  static bool Compiles(const std::string& arguments) {
    const std::string command = RONDO_CXX " -Wall -Wextra -Wshadow -Werror " + arguments;
    return std::system(command.c_str()) == 0;
  }

  // One program of all the sources.
  void Build(const std::string& sources = "out/*.cc") {
    const std::string library = std::filesystem::absolute("models.so");
    ASSERT_TRUE(Compiles("-std=c++20 -fno-exceptions -fno-rtti -shared -fPIC -Wl,--no-undefined " +
                         sources + " -o " + library));
    library_ = dlopen(library.c_str(), RTLD_NOW);
    ASSERT_NE(library_, nullptr);
  }

  template <class Returned = int, class... Arguments>
  Returned Call(const char* function, Arguments... arguments) const {
    void* const address = dlsym(library_, function);
    if (address == nullptr) throw std::runtime_error(function);
    return reinterpret_cast<Returned (*)(Arguments...)>(address)(arguments...);
  }

  // An arena that was full of NaN before it was initialised.
  std::vector<char> Start(const FirmwareReport& report, const char* init = "net_init") const {
    std::vector<char> arena(report.arena_bytes, -1);
    Call<void>(init, arena.data());
    return arena;
  }

  Floats RunOnce(std::vector<char>& arena, const float* x, std::size_t size = kClasses,
                 const char* run = "net_run") const {
    Floats y(size);
    EXPECT_EQ(Call(run, arena.data(), x, y.data()), 0);
    return y;
  }

 private:
  void* library_ = nullptr;
};

inline constexpr int kWindow = kSteps * kFeatures;

inline Floats RunOnWorkstation(const Model& model, const Floats& x) {
  Runner runner = Must(Runner::Prepare(model));
  return RunAll(runner, {x.begin(), x.begin() + kWindow});
}

}  // namespace rondo::testing

#endif  // RONDO_TESTS_COMPILE_COMPILED_MODEL_H_
