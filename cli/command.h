// What a command is. Only main.cpp includes the parser, which is slow to compile.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming): the parser's own name.
class App;
}

namespace warpkiln::cli {

enum class Status : std::uint8_t { done = 0, failed = 1, mistake = 2 };

struct Rules {
  bool required = false;
  std::vector<std::string> choices{};  ///< Empty if any value will do.
};

/// Binds a command's flags to its variables. `names` is as "-o,--output"; one with no dashes is positional.
class Flags {
 public:
  explicit Flags(CLI::App& app) : app_(&app) {}

  void add(const std::string& names, bool& value, const std::string& help);
  /// `Value` is `std::string`, `std::int64_t`, an optional of one of those or of `double`, or a vector of strings. What
  /// it holds now is the default.
  template <typename Value>
  void add(const std::string& names, Value& value, const std::string& help, const Rules& rules = {});

 private:
  CLI::App* app_;
};

/// Parses words that are not the program's own, for the flags that `declare` adds. Throws `ArgumentError`.
void parse_words(const std::vector<std::string>& words, const std::function<void(Flags&)>& declare);

class Command {
 public:
  virtual ~Command() = default;
  virtual void declare(Flags& flags) = 0;
  /// A command with a syntax of its own takes its words here, and returns true.
  virtual bool take_words(const std::vector<std::string>& /*words*/) { return false; }
  /// An `ArgumentError` is the user's mistake; any other exception is a failure.
  virtual Status run() = 0;
};

std::unique_ptr<Command> attention_command();
std::unique_ptr<Command> bench_command();
std::unique_ptr<Command> cache_command();
std::unique_ptr<Command> compile_command();
std::unique_ptr<Command> devices_command();
std::unique_ptr<Command> fmha_fwd_command();
std::unique_ptr<Command> fmha_matrix_command();
std::unique_ptr<Command> layout_command();
std::unique_ptr<Command> matmul_command();
std::unique_ptr<Command> opt_command();
std::unique_ptr<Command> tune_command();
std::unique_ptr<Command> warm_up_command();

}  // namespace warpkiln::cli
