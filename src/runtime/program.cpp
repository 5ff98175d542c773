#include "runtime/program.h"

#include <fmt/core.h>

#include <atomic>
#include <cstring>
#include <optional>
#include <type_traits>

#include "emit/emit.h"
#include "ir/text.h"
#include "passes/pipeline.h"
#include "runtime/cache_slot.h"
#include "support/process.h"

namespace warpkiln::runtime {
namespace {

std::atomic<std::int64_t> compiles{0};
std::atomic<std::int64_t> disk_hits{0};

// Only the build that wrote an entry ever reads it, so the bytes of a signature mean the same.
static_assert(std::has_unique_object_representations_v<Signature>);

std::string flatten(const Program& program) {
  return std::string(reinterpret_cast<const char*>(&program.signature), sizeof(Signature)) + program.binary;
}

std::optional<Program> read_program(const CacheSlot& slot) {
  const std::optional<std::string> bytes = slot.read();
  if (!bytes || bytes->size() < sizeof(Signature)) return std::nullopt;
  Program program{.binary = bytes->substr(sizeof(Signature))};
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

Program obtain_program(ir::Kernel kernel, const target::Target& target, const Compiler& compiler) {
  // The key holds the passes' input and not their output, so that a hit need not run them.
  const CacheSlot slot(fmt::format("{}-{}", kernel.name, target.name),
                       fmt::format("{}\n{}\n{}", own_build_identity(), compiler.identity(), ir::print(kernel)));
  if (std::optional<Program> cached = read_program(slot)) return *std::move(cached);
  const FileLock lock = slot.lock();
  if (std::optional<Program> cached = read_program(slot)) return *std::move(cached);

  passes::lower(kernel, target);
  const std::string source = emit::source(kernel, target);
  Program program{signature_of(kernel), compiler.compile(source).bytes};
  count_compile();
  slot.write(flatten(program), source, source_ending(target.language));
  return program;
}

void count_compile() { ++compiles; }

Statistics statistics() { return {compiles, disk_hits}; }

}  // namespace warpkiln::runtime
