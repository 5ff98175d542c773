#include "runtime/program.h"

#include <fmt/core.h>

#include <atomic>
#include <cstring>
#include <optional>
#include <type_traits>
#include <utility>

#include "emit/emit.h"
#include "ir/text.h"
#include "passes/pipeline.h"
#include "support/error.h"
#include "support/process.h"
#include "support/version.h"

namespace warpkiln::runtime {
namespace {

std::atomic<std::int64_t> compiles{0};
std::atomic<std::int64_t> disk_hits{0};
std::atomic<std::int64_t> failed_writes{0};

// Only a build of the same sources ever reads an entry, so the bytes of a signature mean the same.
static_assert(std::has_unique_object_representations_v<Signature>);

std::string flatten(const Program& program) {
  return std::string(reinterpret_cast<const char*>(&program.signature), sizeof(Signature)) + program.binary;
}

std::optional<Program> unflatten(const std::optional<std::string>& bytes) {
  if (!bytes || bytes->size() < sizeof(Signature)) return std::nullopt;
  Program program{.binary = bytes->substr(sizeof(Signature)), .is_on_disk = true};
  std::memcpy(&program.signature, bytes->data(), sizeof(Signature));
  ++disk_hits;
  return program;
}

const char* source_ending(target::Language language) {
  switch (language) {
    case target::Language::cuda: return ".cu";
    case target::Language::hip: return ".hip";
    case target::Language::glsl: return ".comp";
    default: return ".cpp";
  }
}

}  // namespace

ProgramSource::ProgramSource(const target::Target& target, std::string architecture,
                             const std::function<std::unique_ptr<Compiler>()>& find_compiler)
    : target_(&target), architecture_(std::move(architecture)) {
  try {
    check_compilers_are_allowed();
    compiler_ = find_compiler();
  } catch (const DeviceError& error) {
    missing_compiler_ = error.what();
  }
}

bool ProgramSource::is_barren() const {
  return compiler_ == nullptr && !has_cached_label(fmt::format("-{}-", target_->name));
}

std::string ProgramSource::caveat() const {
  if (is_barren()) throw DeviceError(missing_compiler_);
  return compiler_ != nullptr ? "" : fmt::format("only cached kernels ({})", missing_compiler_);
}

// The key holds the passes' input and not their output, so that a hit need not run them.
CacheSlot ProgramSource::slot_of(const ir::Kernel& kernel) const {
  return {fmt::format("{}-{}", kernel.name, target_->name),
          fmt::format("{}\n{}\n{}", source_digest, architecture_, ir::print(kernel)),
          compiler_ != nullptr ? compiler_->identity() : ""};
}

std::optional<Program> ProgramSource::cached_in(const CacheSlot& slot) const {
  return unflatten(compiler_ != nullptr ? slot.read() : slot.read_from_any_maker());
}

Program ProgramSource::obtain(ir::Kernel kernel) const {
  const CacheSlot slot = slot_of(kernel);
  if (std::optional<Program> found = cached_in(slot)) return *std::move(found);
  if (compiler_ == nullptr) {
    fail<DeviceError>(
        "this variant of {} for {} is not among the kernels that this user can read in \"{}\", and cannot be compiled: "
        "{}",
        kernel.name, target_->name, cache_folder(), missing_compiler_);
  }
  const FileLock lock = slot.lock();
  if (std::optional<Program> found = cached_in(slot)) return *std::move(found);

  passes::lower(kernel, *target_);
  const std::string source = emit::source(kernel, *target_);
  Program program{signature_of(kernel), compiler_->compile(source).bytes};
  count_compile();
  program.is_on_disk = slot.write(flatten(program), source, source_ending(target_->language));
  if (!program.is_on_disk) ++failed_writes;
  return program;
}

void check_compilers_are_allowed() {
  if (environment_integer("WARPKILN_COMPILE", 0, 1) == 0) throw DeviceError("no compiler: WARPKILN_COMPILE is 0");
}

void count_compile() { ++compiles; }

Statistics statistics() { return {compiles, disk_hits, failed_writes}; }

}  // namespace warpkiln::runtime
