#include "ir/opcode.h"

#include <array>
#include <cstddef>

namespace warpkiln::ir {
namespace {

constexpr unsigned tile = 1, async = 2, lane = 4, every = tile | async | lane;

struct Entry {
  Opcode code;
  OpInfo info;
};

constexpr std::array table{
    Entry{Opcode::constant, {"constant", every, Effect::none}},
    Entry{Opcode::add, {"add", every, Effect::elementwise}},
    Entry{Opcode::subtract, {"subtract", every, Effect::elementwise}},
    Entry{Opcode::multiply, {"multiply", every, Effect::elementwise}},
    Entry{Opcode::divide, {"divide", every, Effect::elementwise}},
    Entry{Opcode::remainder, {"remainder", every, Effect::elementwise}},
    Entry{Opcode::minimum, {"minimum", every, Effect::elementwise}},
    Entry{Opcode::maximum, {"maximum", every, Effect::elementwise}},
    Entry{Opcode::bit_and, {"bit_and", every, Effect::elementwise}},
    Entry{Opcode::bit_or, {"bit_or", every, Effect::elementwise}},
    Entry{Opcode::bit_xor, {"bit_xor", every, Effect::elementwise}},
    Entry{Opcode::shift_left, {"shift_left", every, Effect::elementwise}},
    Entry{Opcode::shift_right, {"shift_right", every, Effect::elementwise}},
    Entry{Opcode::negate, {"negate", every, Effect::elementwise}},
    Entry{Opcode::absolute, {"absolute", every, Effect::elementwise}},
    Entry{Opcode::exp2, {"exp2", every, Effect::elementwise}},
    Entry{Opcode::log2, {"log2", every, Effect::elementwise}},
    Entry{Opcode::tanh, {"tanh", every, Effect::elementwise}},
    Entry{Opcode::multiply_add, {"multiply_add", every, Effect::elementwise}},
    Entry{Opcode::less, {"less", every, Effect::elementwise}},
    Entry{Opcode::less_equal, {"less_equal", every, Effect::elementwise}},
    Entry{Opcode::equal, {"equal", every, Effect::elementwise}},
    Entry{Opcode::not_equal, {"not_equal", every, Effect::elementwise}},
    Entry{Opcode::select, {"select", every, Effect::elementwise}},
    Entry{Opcode::convert, {"convert", every, Effect::elementwise}},
    Entry{Opcode::round_to, {"round_to", every, Effect::elementwise}},
    Entry{Opcode::block_index, {"block_index", every, Effect::none}},
    Entry{Opcode::block_count, {"block_count", every, Effect::none}},
    Entry{Opcode::size, {"size", every, Effect::none}},
    Entry{Opcode::stride, {"stride", every, Effect::none}},
    Entry{Opcode::for_range, {"for_range", every, Effect::regions}},
    Entry{Opcode::while_loop, {"while_loop", every, Effect::regions}},
    Entry{Opcode::if_else, {"if_else", every, Effect::regions}},
    Entry{Opcode::if_any, {"if_any", tile | async, Effect::regions}},
    Entry{Opcode::once, {"once", tile | async, Effect::regions}},
    Entry{Opcode::yield, {"yield", every, Effect::writes}},
    Entry{Opcode::local, {"local", tile | async, Effect::reads}},
    Entry{Opcode::read, {"read", every, Effect::reads}},
    Entry{Opcode::write, {"write", every, Effect::writes}},
    Entry{Opcode::atomic_add, {"atomic_add", every, Effect::writes}},
    Entry{Opcode::atomic_maximum, {"atomic_maximum", every, Effect::writes}},
    Entry{Opcode::sync, {"sync", tile | async, Effect::writes}},
    Entry{Opcode::iota, {"iota", tile | async, Effect::none}},
    Entry{Opcode::broadcast, {"broadcast", every, Effect::none}},
    Entry{Opcode::reduce, {"reduce", tile | async, Effect::none}},
    Entry{Opcode::transpose, {"transpose", tile | async, Effect::none}},
    Entry{Opcode::dot, {"dot", tile | async, Effect::none}},
    Entry{Opcode::scaled_dot, {"scaled_dot", tile, Effect::none}},
    Entry{Opcode::unpack, {"unpack", tile | async, Effect::none}},
    Entry{Opcode::ring, {"ring", tile | async, Effect::reads}},
    Entry{Opcode::load, {"load", tile | async, Effect::reads}},
    Entry{Opcode::gather, {"gather", tile | async, Effect::none}},
    Entry{Opcode::in_registers, {"in_registers", tile | async, Effect::none}},
    Entry{Opcode::shelve, {"shelve", tile | async, Effect::writes}},
    Entry{Opcode::unshelve, {"unshelve", tile | async, Effect::reads}},
    Entry{Opcode::store, {"store", tile | async, Effect::writes}},
    Entry{Opcode::prefetch, {"prefetch", every, Effect::writes}},
    Entry{Opcode::convert_layout, {"convert_layout", async, Effect::none}},
    Entry{Opcode::to_shared, {"to_shared", async, Effect::writes}},
    Entry{Opcode::from_shared, {"from_shared", async, Effect::reads}},
    Entry{Opcode::start_dot, {"start_dot", async, Effect::writes}},
    Entry{Opcode::await, {"await", async, Effect::writes}},
    Entry{Opcode::fill, {"fill", async, Effect::writes}},
    Entry{Opcode::deposit, {"deposit", async, Effect::writes}},
    Entry{Opcode::receive, {"receive", async, Effect::writes}},
    Entry{Opcode::preread, {"preread", async, Effect::writes}},
    Entry{Opcode::release, {"release", async, Effect::writes}},
    Entry{Opcode::post, {"post", async, Effect::writes}},
    Entry{Opcode::collect, {"collect", async, Effect::writes}},
    Entry{Opcode::take_turn, {"take_turn", async, Effect::writes}},
    Entry{Opcode::pass_turn, {"pass_turn", async, Effect::writes}},
    Entry{Opcode::role, {"role", async, Effect::writes}},
    Entry{Opcode::thread_index, {"thread_index", lane, Effect::none}},
    Entry{Opcode::allocate, {"allocate", lane, Effect::reads}},
    Entry{Opcode::pick, {"pick", lane, Effect::none}},
    Entry{Opcode::bitcast, {"bitcast", lane, Effect::none}},
    Entry{Opcode::look_up, {"look_up", lane, Effect::none}},
    Entry{Opcode::shuffle, {"shuffle", lane, Effect::reads}},
    Entry{Opcode::vote_any, {"vote_any", lane, Effect::reads}},
    Entry{Opcode::elect, {"elect", lane, Effect::reads}},
    Entry{Opcode::sync_warp, {"sync_warp", lane, Effect::writes}},
    Entry{Opcode::sync_threads, {"sync_threads", lane, Effect::writes}},
    Entry{Opcode::arrive_threads, {"arrive_threads", lane, Effect::writes}},
    Entry{Opcode::permute_bytes, {"permute_bytes", lane, Effect::none}},
    Entry{Opcode::await_launches, {"await_launches", lane, Effect::writes}},
    Entry{Opcode::set_registers, {"set_registers", lane, Effect::writes}},
    Entry{Opcode::barrier_init, {"barrier_init", lane, Effect::writes}},
    Entry{Opcode::barrier_arrive, {"barrier_arrive", lane, Effect::writes}},
    Entry{Opcode::barrier_wait, {"barrier_wait", lane, Effect::writes}},
    Entry{Opcode::fence_proxy, {"fence_proxy", lane, Effect::writes}},
    Entry{Opcode::shared_address, {"shared_address", lane, Effect::none}},
    Entry{Opcode::tensor_map, {"tensor_map", lane, Effect::none}},
    Entry{Opcode::tensor_load, {"tensor_load", lane, Effect::writes}},
    Entry{Opcode::tensor_store, {"tensor_store", lane, Effect::writes}},
    Entry{Opcode::tensor_store_commit, {"tensor_store_commit", lane, Effect::writes}},
    Entry{Opcode::tensor_store_wait, {"tensor_store_wait", lane, Effect::writes}},
    Entry{Opcode::copy_async, {"copy_async", lane, Effect::writes}},
    Entry{Opcode::copy_commit, {"copy_commit", async | lane, Effect::writes}},
    Entry{Opcode::copy_wait, {"copy_wait", async | lane, Effect::writes}},
    Entry{Opcode::load_matrix, {"load_matrix", lane, Effect::reads}},
    Entry{Opcode::store_matrix, {"store_matrix", lane, Effect::writes}},
    Entry{Opcode::mma, {"mma", lane, Effect::reads}},
    Entry{Opcode::wgmma_fence, {"wgmma_fence", lane, Effect::writes}},
    Entry{Opcode::wgmma, {"wgmma", lane, Effect::writes}},
    Entry{Opcode::wgmma_commit, {"wgmma_commit", lane, Effect::writes}},
    Entry{Opcode::wgmma_wait, {"wgmma_wait", lane, Effect::writes}},
    Entry{Opcode::exchange, {"exchange", lane, Effect::reads}},
    Entry{Opcode::wave_mma, {"wave_mma", lane, Effect::reads}},
    Entry{Opcode::load_transposed, {"load_transposed", lane, Effect::reads}},
    Entry{Opcode::mover_load, {"mover_load", lane, Effect::writes}},
    Entry{Opcode::mover_wait, {"mover_wait", async | lane, Effect::writes}},
    Entry{Opcode::keep_order, {"keep_order", lane, Effect::writes}},
    Entry{Opcode::cooperative_load, {"cooperative_load", lane, Effect::reads}},
    Entry{Opcode::cooperative_multiply, {"cooperative_multiply", lane, Effect::reads}},
    Entry{Opcode::cooperative_convert, {"cooperative_convert", lane, Effect::reads}},
};

constexpr bool in_order_of_opcodes() {
  for (std::size_t index = 0; index < table.size(); ++index) {
    if (static_cast<std::size_t>(table[index].code) != index) return false;
  }
  return true;
}
static_assert(in_order_of_opcodes());

}  // namespace

const OpInfo& info(Opcode code) { return table.at(static_cast<std::size_t>(code)).info; }

std::optional<Opcode> opcode_named(std::string_view name) {
  for (const Entry& entry : table) {
    if (entry.info.name == name) return entry.code;
  }
  return std::nullopt;
}

}  // namespace warpkiln::ir
