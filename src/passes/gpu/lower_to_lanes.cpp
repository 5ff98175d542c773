// This file lowers control flow and roles, and hands each other op to its part in lanes/.
#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <tuple>
#include <utility>

#include "passes/gpu/lanes/dots.h"
#include "passes/gpu/lanes/early_start.h"
#include "passes/gpu/lanes/global_memory.h"
#include "passes/gpu/lanes/registers.h"
#include "passes/gpu/lanes/rings.h"
#include "passes/gpu/lanes/shared_memory.h"
#include "passes/gpu/lanes/shelf.h"
#include "passes/gpu/lanes/unpack.h"
#include "passes/gpu/lanes/wave_dots.h"
#include "passes/gpu/relay.h"
#include "passes/passes.h"
#include "passes/queries.h"
#include "passes/scatter.h"
#include "support/error.h"
#include "support/integers.h"
#include "target/fragments.h"

namespace warpkiln::passes {
namespace {

using namespace ir;
using namespace lanes;

std::vector<const Op*> roles_of(const Kernel& kernel) {
  std::vector<const Op*> roles;
  for (const Op& op : kernel.body.ops) {
    if (op.code == Opcode::role) roles.push_back(&op);
  }
  return roles;
}

Rings::Warps count_warps(const Kernel& kernel) {
  const int warps = kernel.attributes.count("warps");
  const std::vector<const Op*> roles = roles_of(kernel);
  if (roles.empty()) return {warps, 0, warps, warps};
  const int producers = roles.front()->attributes.count("warps");
  const int helpers = roles.size() == 3 ? roles[1]->attributes.count("warps") : 0;  // They relay, or only post.
  return {producers, helpers, warps, producers + helpers + warps};
}

/// Whether the op is a loop around a loop of such dots.
bool is_outer_loop(const Op& op, Opcode dot) {
  const auto is_dot = [dot](const Op& at) { return at.code == dot; };
  return is_loop(op) &&
         any_within(op, [&](const Op& at) { return &at != &op && is_loop(at) && any_within(at, is_dot); });
}

class KernelLowering {
 public:
  KernelLowering(const Kernel& source, const target::Target& target, Kernel& lowered)
      : lowering_(source, target, lowered), definitions_(definitions(source)), warps_(count_warps(source)) {}

  void run() {
    const Kernel& source = lowering_.source;
    const std::vector<const Op*> roles = roles_of(source);
    const Index thread = lowering_.index(lowering_.value(Opcode::thread_index, scalar_type(DType::i32)));
    const int lanes = lowering_.target.lanes;
    const int warps = warps_.readers + (roles.empty() ? 0 : roles.back()->attributes.count("first_warp"));
    lowering_.team = {thread, lowering_.index(lowering_.uniform(thread / lanes)), thread % lanes, warps};

    lower_program(source.body);
    if (roles.empty()) {
      drain();
    } else {
      lower_roles(roles);
    }
    lowering_.finish(warps);
  }

 private:
  /// One chain of branches, since only there does the assembler give each role its own number of registers. Roles that
  /// share a warpgroup part only once it has its number.
  void lower_roles(std::span<const Op* const> roles) {
    const auto later = std::find_if(roles.begin() + 1, roles.end(), [](const Op* role) {
      return role->attributes.count("first_warp") % target::warps_in_group == 0;
    });
    const auto these_roles = [&] {
      const Attributes& first = roles[0]->attributes;
      if (first.has("registers")) {
        lowering_.effect(Opcode::set_registers, {},
                         {{"count", first.count("registers")}, {"grow", first.count("first_warp") == 0 ? 0 : 1}});
      }
      lower_side_by_side({roles.begin(), later});
      return Values{};
    };
    const auto later_roles = [&] {
      lower_roles({later, roles.end()});
      return Values{};
    };
    if (later == roles.end()) {
      these_roles();
    } else {
      lowering_.if_else(lowering_.team.warp < (*later)->attributes.count("first_warp"), these_roles, later_roles);
    }
  }

  void lower_side_by_side(std::span<const Op* const> roles) {
    if (roles.empty()) return;
    const Op& role = *roles[0];
    const PlaceInTeam block = lowering_.team;
    const int first = role.attributes.count("first_warp");
    const int warps = role.attributes.count("warps");
    const PlaceInTeam own{block.thread - first * lowering_.target.lanes, block.warp - first, block.lane, warps};
    const auto this_role = [&] {
      lowering_.team = own;
      if (any_within(role, [](const Op& op) { return op.code == Opcode::take_turn; })) {
        // The last warpgroup gives the first its first turn.
        lowering_.if_then(group().is(groups() - 1), [&] { signal_turn(Opcode::arrive_threads, lowering_.index(0)); });
      }
      lower_program(role.regions[0]);
      drain();
      lowering_.team = block;
      return Values{};
    };
    const auto later_roles = [&] {
      lower_side_by_side(roles.subspan(1));
      return Values{};
    };
    lowering_.if_else(first + warps == block.warps ? lowering_.integer(1, DType::boolean) : own.warp < warps, this_role,
                      later_roles);
  }

  void drain() {
    stores_.drain();
    rings_.drain();
  }

  [[nodiscard]] int groups() const { return lowering_.team.warps / target::warps_in_group; }
  [[nodiscard]] Index group() const { return lowering_.team.warp / target::warps_in_group; }

  void signal_turn(Opcode code, Index whose) {
    lowering_.effect(code, {whose + int{first_turn}},
                     {{"threads", 2 * target::warps_in_group * lowering_.target.lanes}});
  }

  /// All that a team does.
  void lower_program(const Block& program) {
    const LaunchWaits waits = place_waits(lowering_, program);
    waiting_ops_.insert(waits.before.begin(), waits.before.end());
    for (const Op& op : program.ops) {
      if (op.code == Opcode::once && admits_late()) admitting_op_ = &op;
    }
    lower_block(program);
    if (waits.at_the_end) await_launches(false);
  }

  [[nodiscard]] bool admits_late() const {
    return starts_early(lowering_) && lowering_.source.attributes.has("next_late");
  }

  void await_launches(bool admits) {
    lowering_.effect(Opcode::await_launches, {},
                     admits_late() && !admits ? Attributes{{"holds_next", 1}} : Attributes{});
  }

  /// Returns what the block yields.
  Values lower_block(const Block& block) {
    for (const Op& op : block.ops) {
      if (op.code == Opcode::yield) return lowering_[op.operands];
      lowering_.set_line(op.line);
      if (waiting_ops_.contains(&op) || &op == admitting_op_) await_launches(&op == admitting_op_);
      at_line(op.line, [&] { lower(op); });
    }
    return {};
  }

  Values lower_in_one_thread(const Block& block) {
    in_one_thread_ = true;
    Values yielded = lower_block(block);
    in_one_thread_ = false;
    return yielded;
  }

  void lower(const Op& op) {
    Lowering& lowering = lowering_;
    if (is_scatter(lowering.source, op)) return lower_scatter(lowering, op);
    switch (op.code) {
      case Opcode::role: return;
      case Opcode::iota: return lowering.define(op.result(), lower_iota(lowering, op));
      case Opcode::broadcast: return lowering.define(op.result(), lower_broadcast(lowering, op));
      case Opcode::reduce: return lowering.define(op.result(), lower_reduce(lowering, op));
      case Opcode::convert_layout: return lowering.define(op.result(), lower_convert_layout(lowering, op));
      case Opcode::unpack: return lowering.define(op.result(), lower_unpack(lowering, op));
      case Opcode::transpose: return lower_transpose(op);
      case Opcode::load:
        return lowering.define(op.result(), load_in_layout(lowering, op, lowering.layout_of(op.result())));
      case Opcode::gather: return lowering.define(op.result(), lower_gather(lowering, op));
      case Opcode::store: return op.attributes.has("staged") ? stores_.store(op) : lower_store(lowering, op);
      case Opcode::prefetch: return lower_prefetch(lowering, op);
      case Opcode::shelve: return shelf_.shelve(op);
      case Opcode::unshelve: return shelf_.unshelve(op);
      case Opcode::to_shared: return lower_to_shared(op);
      case Opcode::from_shared:
        return lowering.define(op.result(), read_shared(lowering, lowering.shared_tiles.at(op.operands[0]),
                                                        lowering.layout_of(op.result())));
      case Opcode::dot: return lowering.define(op.result(), multiply(op));
      case Opcode::preread: return wave_dots_.preread(op);
      case Opcode::start_dot: return dots_.start(op);
      case Opcode::await: return dots_.await(op);
      case Opcode::ring: return rings_.declare(op);
      case Opcode::fill: return is_relay(op) ? rings_.relay(op) : rings_.fill(op);
      case Opcode::deposit: return rings_.deposit(op);
      case Opcode::receive: return rings_.receive(op);
      case Opcode::release: return rings_.release(op);
      case Opcode::post: return rings_.post(op, [&] { return lower_in_one_thread(op.regions[0]); });
      case Opcode::collect: return rings_.collect(op);
      case Opcode::once: return lowering.in_one_thread([&] { lower_in_one_thread(op.regions[0]); });
      case Opcode::take_turn: return signal_turn(Opcode::sync_threads, group());
      case Opcode::pass_turn: return signal_turn(Opcode::arrive_threads, (group() + 1) % groups());
      case Opcode::sync: return lower_sync(op);
      case Opcode::local: return lower_local(op);
      case Opcode::if_any: return lower_alike(op, Opcode::if_else, {any_in_warp(lowering, lowering[op.operands[0]])});
      case Opcode::read: return lower_read(op);
      case Opcode::for_range: return lower_for_range(op);
      default: break;
    }
    if (const auto compared = compare_with_iota(lowering, op, definitions_))
      return lowering.define(op.result(), *compared);
    lower_alike(op, op.code, lowering_[op.operands]);
  }

  /// To hoist addresses out of a loop around an inner loop gains nothing, and costs spills. So the lane and the warp go
  /// through a shuffle that changes neither.
  void forget_place() {
    PlaceInTeam& team = lowering_.team;
    const int lanes = lowering_.target.lanes;
    const Index thread =
        lowering_.index(lowering_.value(Opcode::shuffle, scalar_type(DType::i32), {team.thread, team.lane}));
    team = {thread, lowering_.index(lowering_.uniform(thread / lanes)), thread % lanes, team.warps};
  }

  /// The same op on vectors.
  void lower_alike(const Op& op, Opcode code, Values operands) {
    std::vector<Block> regions;
    for (const Block& region : op.regions) {
      regions.push_back(lowering_.region(lane_types(region.arguments), [&](const Values& arguments) {
        lowering_.define(region.arguments, arguments);
        const PlaceInTeam outside = lowering_.team;
        if (lowering_.target.hoists_addresses && is_outer_loop(op, Opcode::dot)) forget_place();
        Values yielded = lower_block(region);
        lowering_.team = outside;
        return yielded;
      }));
    }
    lowering_.define(op.results, lowering_.values(code, lane_types(op.results), std::move(operands), op.attributes,
                                                  std::move(regions)));
  }

  Value multiply(const Op& op) {
    const bool by_waves =
        lowering_.target.matrix_unit == target::MatrixUnit::wave && op.attributes.count("matrix_unit") != 0;
    return by_waves ? wave_dots_.multiply(op) : lower_dot(lowering_, op);
  }

  /// The kernel's own `sync` orders global memory too. One for a ring must not, or it would wait for the loads in
  /// flight.
  void lower_sync(const Op& op) {
    lowering_.meet(whole_block, warps_.all);
    if (!op.attributes.has("for_slots")) lowering_.block().ops.back().attributes.set("global", 1);
  }

  void lower_transpose(const Op& op) {
    if (lowering_.source.type(op.result()).is_tile()) return lowering_.define(op.result(), lowering_[op.operands[0]]);
    SharedTile view = lowering_.shared_tiles.at(op.operands[0]);
    view.layout = &lowering_.layout_of(op.result());
    lowering_.shared_tiles[op.result()] = view;
  }

  /// Ops that name the same `buffer` share it.
  void lower_to_shared(const Op& op) {
    const Type& type = lowering_.source.type(op.result());
    const int elements = layout::footprint(*type.layout);
    Value own;
    Value& buffer =
        op.attributes.has("buffer") ? common_buffers_[{op.attributes.count("buffer"), type.element, elements}] : own;
    if (!buffer) buffer = lowering_.allocate_shared(type.element, elements, swizzle_alignment_bytes);
    const SharedTile tile{buffer, lowering_.index(0), {}, type.layout.get()};
    const bool for_engines = lowering_.target.matrix_unit == target::MatrixUnit::warpgroup;
    publish(lowering_, tile, lowering_[op.operands[0]], lowering_.layout_of(op.operands[0]), for_engines);
    lowering_.shared_tiles[op.result()] = tile;
  }

  void lower_local(const Op& op) {
    const Type& type = lowering_.source.type(op.result());
    const Value buffer = lowering_.allocate_shared(type.element, type.count(), numeric::bytes(type.element));
    Builder& prologue = lowering_.prologue();
    const Index thread(prologue, prologue.value(Opcode::thread_index, scalar_type(DType::i32)));
    const int threads = warps_.readers * lowering_.target.lanes;
    for (int first = 0; first < type.count(); first += threads) {
      prologue.if_then(thread < std::min(threads, type.count() - first), [&] {
        prologue.effect(Opcode::write, {buffer, thread + first, prologue.constant(scalar_type(type.element), 0)});
      });
    }
    lowering_.define(op.result(), buffer);
  }

  /// If an outer loop's end comes from memory, the assembler keeps the rings' positions in each lane's own registers,
  /// and moves every descriptor from there. A vote on the loop's test persuades it that the lanes agree.
  void lower_for_range(const Op& op) {
    lower_alike(op, op.code, lowering_[op.operands]);
    const Op* end = definitions_[op.operands[1].id];
    if (end != nullptr && end->code == Opcode::read && is_outer_loop(op, Opcode::start_dot))
      lowering_.block().ops.back().attributes.set("voted", 1);
  }

  void lower_read(const Op& op) {
    lower_alike(op, op.code, lowering_[op.operands]);
    // It may steer a loop around matrix instructions, which the assembler must know that all lanes take together.
    if (!in_one_thread_ && lowering_.source.type(op.result()).element == DType::i32) {
      lowering_.define(op.result(), lowering_.uniform(lowering_[op.result()]));
    }
  }

  [[nodiscard]] std::vector<Type> lane_types(const Values& values) const {
    std::vector<Type> types;
    types.reserve(values.size());
    for (const Value value : values) types.push_back(lowering_.lane_type(value));
    return types;
  }

  Lowering lowering_;
  std::vector<const Op*> definitions_;
  Rings::Warps warps_;
  Rings rings_{lowering_, warps_};
  StartedDots dots_{lowering_};
  WaveDots wave_dots_{lowering_};
  StagedStores stores_{lowering_};
  Shelf shelf_{lowering_};
  std::map<std::tuple<int, DType, int>, Value> common_buffers_;
  std::set<const Op*> waiting_ops_;  ///< For the kernel before.
  const Op* admitting_op_ = nullptr;
  bool in_one_thread_ = false;
};

}  // namespace

bool lower_to_lanes(Kernel& kernel, const target::Target& target) {
  Kernel lowered{.name = kernel.name, .level = Level::lane, .attributes = kernel.attributes};
  if (target.language == target::Language::hip) lowered.attributes.set("chip", target.name);
  KernelLowering(kernel, target, lowered).run();
  kernel = std::move(lowered);
  return true;
}

}  // namespace warpkiln::passes
