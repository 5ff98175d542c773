#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <array>
#include <cstdio>
#include <exception>
#include <new>
#include <type_traits>

#include "cli/command.h"
#include "support/error.h"
#include "support/parse_number.h"

namespace warpkiln::cli {
namespace {

struct Listing {
  const char* name;
  const char* summary;
  std::unique_ptr<Command> (*make)();
};

constexpr std::array listings{
    Listing{"attention", "Run attention on tensors from files", attention_command},
    Listing{"matmul", "Multiply by mxfp4 weights, on tensors from files", matmul_command},
    Listing{"compile", "Show a kernel at any stage; needs no GPU", compile_command},
    Listing{"opt", "Parse IR, run passes on it, verify it and print it", opt_command},
    Listing{"layout", "Draw a layout, or a conversion with its cost", layout_command},
    Listing{"bench", "Time attention or the matmul, or race schedules against each other", bench_command},
    Listing{"tune", "Search for a shape's fastest schedule, and keep it for later calls", tune_command},
    Listing{"warm-up", "Compile the kernels of a list of calls into the cache, in parallel", warm_up_command},
    Listing{"fmha-fwd", "Run attention from the flags of Composable Kernel's tile_example_fmha_fwd", fmha_fwd_command},
    Listing{"fmha-matrix", "Check 1584 variants of fmha-fwd against fp64", fmha_matrix_command},
    Listing{"devices", "List the devices, and say why one is missing", devices_command},
    Listing{"cache", "Inspect or clear the cache of compiled kernels and tuned schedules", cache_command},
};

Status parse_and_run(int argc, char** argv) {
  CLI::App app("Fused attention and an mxfp4 matmul from a small tile compiler.", "warpkiln");
  app.set_version_flag("--version", "warpkiln " WARPKILN_VERSION);
  app.require_subcommand(0, 1);
  std::vector<std::unique_ptr<Command>> commands;
  for (const Listing& listing : listings) {
    Flags flags(*app.add_subcommand(listing.name, listing.summary));
    commands.emplace_back(listing.make())->declare(flags);
    const bool named = argc > 1 && std::string_view(argv[1]) == listing.name;
    if (named && commands.back()->take_words({argv + 2, argv + argc})) return commands.back()->run();
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? Status::done : Status::mistake;
  }
  for (std::size_t index = 0; index < listings.size(); ++index) {
    if (app.got_subcommand(listings[index].name)) return commands[index]->run();
  }
  fmt::print(stderr, "{}", app.help());
  return Status::mistake;
}

Status report(Status status, const char* message) {
  std::fflush(stdout);
  std::fprintf(stderr, "warpkiln: %s\n", message);
  return status;
}

Status run(int argc, char** argv) {
  try {
    const Status status = parse_and_run(argc, argv);
    return std::fflush(stdout) == 0 ? status : report(Status::failed, "cannot write to the standard output");
  } catch (const ArgumentError& error) {
    return report(Status::mistake, error.what());
  } catch (const std::bad_alloc&) {
    return report(Status::failed, "out of memory");
  } catch (const std::exception& error) {
    return report(Status::failed, error.what());
  }
}

/// Left to itself, the parser reads "010" as octal and clamps what is too large.
std::string read_decimal(std::string& text) {
  const auto value = parse_number<std::int64_t>(text);
  if (!value) return "must be an integer of 64 bits, but is " + text;
  text = std::to_string(*value);
  return {};
}

std::string refuse_empty(std::string& text) { return text.empty() ? "must be a number, but is empty" : ""; }

}  // namespace

void parse_words(const std::vector<std::string>& words, const std::function<void(Flags&)>& declare) {
  CLI::App app;
  app.set_help_flag();
  Flags flags(app);
  declare(flags);
  try {
    app.parse(std::vector(words.rbegin(), words.rend()));  // The parser takes them from the end.
  } catch (const CLI::ParseError& error) {
    throw ArgumentError(error.what());
  }
}

void Flags::add(const std::string& names, bool& value, const std::string& help) { app_->add_flag(names, value, help); }

template <typename Value>
void Flags::add(const std::string& names, Value& value, const std::string& help, const Rules& rules) {
  CLI::Option* option = app_->add_option(names, value, help)->required(rules.required);
  if (!rules.choices.empty()) option->check(CLI::IsMember(rules.choices));
  if constexpr (std::is_same_v<Value, std::int64_t> || std::is_same_v<Value, std::optional<std::int64_t>>) {
    option->transform(CLI::Validator(read_decimal, ""));
  }
  if constexpr (std::is_same_v<Value, std::optional<double>>) option->check(CLI::Validator(refuse_empty, ""));
  if constexpr (std::is_same_v<Value, std::string> || std::is_same_v<Value, std::int64_t>) {
    if (!rules.required) option->capture_default_str();
  }
}

template void Flags::add(const std::string&, std::string&, const std::string&, const Rules&);
template void Flags::add(const std::string&, std::int64_t&, const std::string&, const Rules&);
template void Flags::add(const std::string&, std::optional<std::string>&, const std::string&, const Rules&);
template void Flags::add(const std::string&, std::optional<std::int64_t>&, const std::string&, const Rules&);
template void Flags::add(const std::string&, std::optional<double>&, const std::string&, const Rules&);
template void Flags::add(const std::string&, std::vector<std::string>&, const std::string&, const Rules&);

}  // namespace warpkiln::cli

int main(int argc, char** argv) { return static_cast<int>(warpkiln::cli::run(argc, argv)); }
