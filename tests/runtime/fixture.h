#pragma once

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "ir/builder.h"
#include "runtime/compile.h"
#include "runtime/device.h"
#include "support/files.h"
#include "support/process.h"
#include "warpkiln/error.h"

namespace warpkiln::testing {

/// marks[block_index] = value + constant.
inline ir::Kernel marking_kernel(int constant) {
  ir::Kernel kernel{.name = "mark", .attributes = {{"warps", std::int64_t{4}}}};
  const ir::Value marks = kernel.make_value({ir::Kind::tensor, DType::i32, {ir::any_size}});
  const ir::Value value = kernel.make_value(ir::scalar_type(DType::i32));
  kernel.body.arguments = {marks, value};
  ir::Builder builder(kernel, kernel.body);
  const ir::Value block = builder.value(ir::Opcode::block_index, ir::scalar_type(DType::i32));
  const ir::Block write = builder.region({}, [&](const ir::Values&) {
    builder.effect(ir::Opcode::write, {marks, block, builder.apply(ir::Opcode::add, value, constant)});
    return ir::Values{};
  });
  builder.values(ir::Opcode::once, {}, {}, {}, {write});
  return kernel;
}

inline const runtime::Executable& marking_executable(runtime::Device& device, int constant) {
  return device.executable(runtime::Key("mark", constant), [&] { return marking_kernel(constant); });
}

/// Whether a device that uses host memory gets the marks right.
inline bool marks_correctly(runtime::Device& device, int constant) {
  std::vector<std::int32_t> marks(6);
  const std::array<ir::Argument, 2> arguments{ir::TensorArgument{marks.data(), {6}, {1}}, std::int64_t{100}};
  marking_executable(device, constant).launch(5, arguments, nullptr);
  const int mark = 100 + constant;
  return marks == std::vector{mark, mark, mark, mark, mark, 0};
}

template <typename Exception>
auto throws(const std::string& part) {
  return ::testing::ThrowsMessage<Exception>(::testing::HasSubstr(part));
}

inline void in_threads(int count, const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) threads.emplace_back(work, index);
}

/// The child's exit status is what `work` returns. One that hangs is ended.
inline pid_t start_child(const std::function<int()>& work) {
  const pid_t child = fork();
  if (child != 0) return child;
  alarm(120);
  try {
    _exit(work());
  } catch (...) {
    _exit(99);
  }
}

inline int exit_status(pid_t child) {
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

inline void wait_for_file(const std::string& path) {
  for (int tries = 0; tries < 6000 && !file_status(path); ++tries) usleep(10000);
}

/// An empty cache, and an environment that is put back afterwards.
class RuntimeTest : public ::testing::Test {
 protected:
  RuntimeTest() {
    set("WARPKILN_CACHE_DIR", path("cache"));
    set("WARPKILN_CACHE_MEGABYTES", "");
  }

  ~RuntimeTest() override {
    for (; !saved_.empty(); saved_.pop_back()) {
      const auto& [name, value] = saved_.back();
      value ? setenv(name, value->c_str(), 1) : unsetenv(name);
    }
  }

  void set(const char* name, const std::string& value) {
    saved_.emplace_back(name, environment(name));
    setenv(name, value.c_str(), 1);
  }

  /// Makes the CPU's compiler a script that runs `before` first.
  void wrap_compiler(const std::string& before) {
    ASSERT_TRUE(publish_file(path("c++ $(wrapped)"), "#!/bin/sh\n" + before + "\nexec c++ \"$@\"\n"));
    chmod(path("c++ $(wrapped)").c_str(), S_IRWXU);
    set("WARPKILN_CXX", path("c++ $(wrapped)"));
  }

  /// Names a stand-in driver in `variable`, and returns its state, as new. Null if it was built without its header.
  template <typename State>
  State* use_stand_in(const char* variable, const char* library) {
    void* const find = dlsym(dlopen(library, RTLD_NOW), "stand_in");
    if (find == nullptr) return nullptr;
    set(variable, library);
    State* const state = reinterpret_cast<State* (*)()>(find)();
    std::destroy_at(state);
    return std::construct_at(state);
  }

  [[nodiscard]] std::string path(const std::string& name) const { return folder_.path() + "/" + name; }
  [[nodiscard]] std::int64_t compiles() const { return runtime::statistics().compiles - before_.compiles; }
  [[nodiscard]] std::int64_t disk_hits() const { return runtime::statistics().disk_hits - before_.disk_hits; }

 private:
  TemporaryFolder folder_;
  runtime::Statistics before_ = runtime::statistics();
  std::vector<std::pair<const char*, std::optional<std::string>>> saved_;
};

}  // namespace warpkiln::testing
