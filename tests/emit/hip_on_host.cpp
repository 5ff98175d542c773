// Each thread is a fiber that runs until it needs its wave. Blocks run in turn, and a block's waves from one barrier to
// the next.
#include "emit/hip_on_host.h"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <deque>
#include <vector>

#include "emit/emit.h"
#include "emit/hip_thread.h"
#include "passes/pipeline.h"
#include "runtime/compiler.h"
#include "runtime/compiler_program.h"
#include "runtime/host_compiler.h"
#include "runtime/signature.h"
#include "sim/amd/fragments.h"
#include "sim/amd/transfer.h"
#include "sim/simulator.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::test {
namespace {

using sim::Fault;
using sim::amd::Chip;
using HostEntry = void (*)(HipThread*, void** arguments);

constexpr int poison = 0xFF;

/// A load of the tensor data mover, from the bits of its descriptor.
class MovedTile {
 public:
  MovedTile(const WaveRequest& request, std::span<char> lds) {
    const auto field = [](const void* group, int first, int last) {
      std::int64_t value = 0;
      for (int bit = last; bit >= first; --bit) {
        value = value << 1 | (static_cast<const std::uint8_t*>(group)[bit / 8] >> bit % 8 & 1);
      }
      return value;
    };
    const auto place = [&](int first, int last) { return field(request.first, first, last); };
    const auto shape = [&](int first, int last) { return field(request.second, first, last); };
    if (place(0, 31) != 1 || place(121, 127) != 2 << 5 || shape(0, 15) != 0 || shape(18, 19) != 0 ||
        shape(21, 21) != 0 || shape(32, 47) != 0 || shape(144, 159) != 0 || shape(208, 255) != 0) {
      throw Fault("the descriptor is not that of a plain load in two dimensions");
    }
    element_bytes_ = 1 << shape(16, 17);
    pieces_ = sim::amd::Transfer{.element_bytes = element_bytes_,
                                 .tile_rows = static_cast<int>(shape(128, 143)),
                                 .tile_columns = static_cast<int>(shape(112, 127)),
                                 .rows = shape(80, 111),
                                 .columns = shape(48, 79),
                                 .row_stride = shape(160, 207),
                                 .pad_every_bytes = 8 << shape(22, 24),
                                 .pad_bytes = static_cast<int>(shape(20, 20) * 4 * (shape(25, 31) + 1))}
                  .pieces();
    // The source has cut a host address down to 32 bits.
    const auto offset = static_cast<std::uint32_t>(place(32, 63) - std::bit_cast<std::int64_t>(lds.data()));
    if (pieces_.empty() || std::size_t{offset} + pieces_.back().destination + pieces_.back().bytes > lds.size()) {
      throw Fault("the tile does not lie within the LDS");
    }
    destination_ = &lds[offset];
    source_ = std::bit_cast<const char*>(place(64, 120));
    for (const auto& piece : pieces_) std::memset(destination_ + piece.destination, poison, piece.bytes);
  }

  /// Until then its place holds poison.
  void arrive() const {
    for (const auto& piece : pieces_) {
      std::memset(destination_ + piece.destination, 0, piece.bytes);
      if (!piece.zeros)
        std::memcpy(destination_ + piece.destination, source_ + piece.source * element_bytes_, piece.bytes);
    }
  }

 private:
  int element_bytes_;
  std::vector<sim::amd::Transfer::Piece> pieces_;
  char* destination_;
  const char* source_;
};

class HostWave {
 public:
  HostWave(const Chip& chip, std::span<char> lds) : requests(chip.lanes), chip_(&chip), lds_(lds) {}

  /// Does what all the lanes have asked for. Returns whether they can go on without the other waves.
  bool serve() {
    const WaveRequest& first = requests[0];
    for (const WaveRequest& other : requests) {
      if (other.kind != first.kind) throw Fault("the lanes of a wave have parted at a builtin");
    }
    if (first.chip != nullptr && first.chip != chip_->name) fail<Fault>("the builtin is {}'s", first.chip);
    switch (first.kind) {
      case WaveRequest::end: return false;
      case WaveRequest::barrier:
        if (first.number == 0) throw Fault("s_barrier has no fence before it");
        return false;
      case WaveRequest::gather: gather(); break;
      case WaveRequest::multiply: multiply(); break;
      case WaveRequest::transpose: transpose(); break;
      case WaveRequest::tensor_load: moving_.emplace_back(first, lds_); break;
      case WaveRequest::tensor_wait:
        for (; length(moving_) > first.number; moving_.pop_front()) moving_.front().arrive();
    }
    return true;
  }

  std::vector<WaveRequest> requests;  ///< By lane.

 private:
  /// The lanes' vectors, as the simulator's registers would hold them.
  template <typename Pointer>
  [[nodiscard]] std::vector<sim::Element> collect(Pointer WaveRequest::*vector, DType type, int count) const {
    std::vector<sim::Element> elements;
    for (int element = 0; element < count; ++element) {
      for (const WaveRequest& request : requests) elements.push_back(sim::read_element(request.*vector, element, type));
    }
    return elements;
  }

  void hand_out(const std::vector<sim::Element>& elements, DType type) const {
    for (int at = 0; at < length(elements); ++at) {
      sim::write_element(requests[at % chip_->lanes].result, at / chip_->lanes, type, elements[at]);
    }
  }

  /// A wave of 32 ignores the sixth bit of a lane's number.
  void gather() const {
    std::array<unsigned, 64> words{};
    for (int lane = 0; lane < length(words); ++lane)
      words[lane] = *static_cast<const unsigned*>(requests[lane % chip_->lanes].first);
    for (const WaveRequest& request : requests) std::memcpy(request.result, words.data(), sizeof words);
  }

  void multiply() const {
    const DType type = requests[0].number != 0 ? DType::bf16 : DType::f16;
    std::vector<sim::Element> sums = collect(&WaveRequest::result, DType::f32, chip_->sum_elements());
    sim::amd::multiply_fragments(*chip_, type, collect(&WaveRequest::first, type, chip_->operand_elements),
                                 collect(&WaveRequest::second, type, chip_->operand_elements), sums, sums);
    hand_out(sums, DType::f32);
  }

  void transpose() const {
    std::vector<sim::Element> elements = collect(&WaveRequest::result, DType::f16, 8);
    sim::amd::transpose_fragment(elements);
    hand_out(elements, DType::f16);
  }

  const Chip* chip_;
  std::span<char> lds_;
  std::deque<MovedTile> moving_;
};

class HostLaunch final : public HipThread {
 public:
  HostLaunch(const Chip& chip, const runtime::Signature& signature, HostEntry entry, void** arguments, int blocks)
      : chip_(&chip),
        entry_(entry),
        arguments_(arguments),
        memory_(signature.shared_bytes),
        fibers_(signature.threads) {
    grid_size = blocks * signature.threads;
    lds = memory_.data();
  }

  void run_block(int number) {
    block = number;
    running = this;
    std::fill(memory_.begin(), memory_.end(), static_cast<char>(poison));
    for (Fiber& fiber : fibers_) fiber.restart();
    waves_.assign(fibers_.size() / chip_->lanes, HostWave(*chip_, memory_));
    const auto has_ended = [](const HostWave& wave) { return wave.requests[0].kind == WaveRequest::end; };
    do {
      for (int wave = 0; wave < length(waves_); ++wave) run_wave(wave);
    } while (std::none_of(waves_.begin(), waves_.end(), has_ended));
    if (!std::all_of(waves_.begin(), waves_.end(), has_ended))
      throw Fault("one wave ends while another is at a barrier");
  }

  void meet(const WaveRequest& request) override {
    waves_[index / chip_->lanes].requests[index % chip_->lanes] = request;
    swapcontext(&fibers_[index].context, &scheduler_);
  }

 private:
  struct Fiber {
    /// Unoptimized code has a place for each of its values. Pages that stay untouched cost nothing.
    static constexpr std::size_t stack_bytes = std::size_t{1} << 20U;

    void restart() {
      getcontext(&context);
      context.uc_stack = {.ss_sp = stack.get(), .ss_size = stack_bytes};
      makecontext(&context, run_thread, 0);
    }

    ucontext_t context{};
    std::unique_ptr<char[]> stack = std::make_unique_for_overwrite<char[]>(stack_bytes);
  };

  static void run_thread() {
    running->entry_(running, running->arguments_);
    running->meet({WaveRequest::end});
  }

  void run_wave(int wave) {
    do {
      for (int lane = 0; lane < chip_->lanes; ++lane) {
        index = wave * chip_->lanes + lane;
        swapcontext(&scheduler_, &fibers_[index].context);
      }
    } while (waves_[wave].serve());
  }

  static inline HostLaunch* running = nullptr;

  const Chip* chip_;
  HostEntry entry_;
  void** arguments_;
  std::vector<char> memory_;
  std::vector<Fiber> fibers_;
  std::vector<HostWave> waves_;
  ucontext_t scheduler_{};
};

/// Only the declaration of the LDS changes: all the fibers must see one array.
HostEntry compile_for_host(std::string source, const ir::Kernel& kernel) {
  const std::string declaration = fmt::format("__attribute__((shared, aligned(16))) char shared[{}];",
                                              std::max(kernel.attributes.count("shared_bytes"), 1));
  const std::size_t at = source.find(declaration);
  ensure(at != std::string::npos, "the source lacks `{}`", declaration);
  source.replace(at, declaration.size(), "char* const shared = host::thread->lds;");
  source += fmt::format(R"(extern "C" void run_on_host(warpkiln::test::HipThread* thread, void** arguments) {{
    host::thread = thread;
    host::call(kernel::{}, arguments);
  }})",
                        kernel.name);
  // Without -Bsymbolic, a kernel with the name of a function in the C library would call that.
  constexpr std::array flags{"-std=c++20",     "-O0",      "-w",         "-fPIC", "-shared", "-nostdlib",
                             "-Wl,-Bsymbolic", "-include", HIP_BUILTINS, "-lgcc", "-lm",     "-lc"};
  HostEntry entry = nullptr;
  const runtime::CompilerProgram clang{"C++", runtime::find_hip_clang(), "kernel.cpp"};
  runtime::load_host_binary(clang.run(source, flags).bytes).bind(entry, "run_on_host");
  return entry;
}

class HostExecutable final : public runtime::Executable {
 public:
  HostExecutable(const ir::Kernel& kernel, const std::string& source)
      : chip_(&sim::amd::chip_named(kernel.attributes.text("chip"))),
        signature_(runtime::signature_of(kernel)),
        entry_(compile_for_host(source, kernel)) {}

  void launch(int blocks, std::span<const ir::Argument> arguments, runtime::Stream /*stream*/) const override {
    runtime::PackedArguments packed(signature_, arguments);
    HostLaunch launch(*chip_, signature_, entry_, packed.pointers(), blocks);
    for (int block = 0; block < blocks; ++block) launch.run_block(block);
  }

 private:
  const Chip* chip_;
  runtime::Signature signature_;
  HostEntry entry_;
};

class HostDevice final : public runtime::Device {
 public:
  HostDevice(Properties properties, SourceEdit edit) : Device(std::move(properties)), edit_(std::move(edit)) {}

 private:
  std::unique_ptr<const runtime::Executable> load(ir::Kernel kernel) override {
    passes::lower(kernel, target());
    const std::string source = emit::source(kernel, target());
    return std::make_unique<HostExecutable>(kernel, edit_ ? edit_(source) : source);
  }

  SourceEdit edit_;
};

}  // namespace

std::unique_ptr<runtime::Device> make_hip_on_host(const target::Target& target, SourceEdit edit) {
  return std::make_unique<HostDevice>(
      runtime::Device::Properties{.name = "host:" + target.name,
                                  .target = &target,
                                  .cores = runtime::device_named("sim:" + target.name).cores()},
      std::move(edit));
}

}  // namespace warpkiln::test
