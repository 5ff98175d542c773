#include "cli/common_flags.h"
#include "cli/files/disk.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "support/error.h"

namespace warpkiln::cli {
namespace {

ir::Kernel parse_and_verify(std::string_view text) {
  ir::Kernel kernel = ir::parse(text);
  if (const std::optional<std::string> fault = ir::verify(kernel)) throw ArgumentError(*fault);
  return kernel;
}

class OptCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add("file", path_, "IR, as `warpkiln compile` prints it; - is the standard input", {.required = true});
    flags.add("--target", target_, "Whose passes to run", {.choices = target::names()});
    flags.add("--pass", passes_, "The passes to run, in order; all runs the rest of the pipeline");
    flags.add("-o,--output", output_, "A file to write, in place of the standard output");
    pass_flags_.declare(flags);
  }

  Status run() override {
    require(passes_.empty() || target_, "--pass needs --target");
    ir::Kernel kernel = files::parse_file(path_, parse_and_verify);
    if (target_) {
      const target::Target& target = target::named(*target_);
      const passes::RunOptions options = pass_flags_.options(target);
      for (const std::string& name : passes_) {
        if (name == "all") {
          passes::lower(kernel, target, ir::Level::lane, options);
        } else {
          passes::run_pass(name, kernel, target, options);
        }
      }
      pass_flags_.report_total();
    }
    write_text(output_, ir::print(kernel));
    return Status::done;
  }

 private:
  std::string path_;
  std::optional<std::string> target_;
  std::vector<std::string> passes_;
  std::string output_;
  PassFlags pass_flags_;
};

}  // namespace

std::unique_ptr<Command> opt_command() { return std::make_unique<OptCommand>(); }

}  // namespace warpkiln::cli
