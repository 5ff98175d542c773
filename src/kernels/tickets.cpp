#include "kernels/tickets.h"

#include <algorithm>

#include "kernels/argument_list.h"
#include "support/integers.h"

namespace warpkiln::kernels {
namespace {

using lang::Value;

/// A block retires after this many tickets, so that its list of them fits in 1 KiB of shared memory.
constexpr int most_turns = 255;

constexpr int drawn = 0;
constexpr int retired = 1;

}  // namespace

int Tickets::blocks_for(std::int64_t count, int resident) {
  check_tile_count(count);
  return static_cast<int>(std::min(count, round_up(divide_up(count, most_turns), resident)));
}

Tickets::Tickets(const lang::GlobalTensor& counters, const Value& count)
    : counters_(counters), count_(count), aside_(lang::local(most_turns + 1)) {}

void Tickets::first_round(const std::function<void(const Ticket&)>& locate, const lang::Body& work) {
  Ticket ticket{lang::block_index(), 0};
  locate(ticket);
  // With a block for each ticket the counters are left alone, whose round trips would show in a short call.
  const Value draws = count_ > lang::block_count();
  const auto work_and_draw = [&] {
    work();
    lang::once([&] {
      ticket = {count_, ticket.turn + 1};
      if_then(draws & (ticket.turn < most_turns),
              [&] { ticket.number = lang::block_count() + atomic_add(counters_, drawn, 1, lang::Order::relaxed); });
      locate({minimum(ticket.number, count_ - 1), ticket.turn});
    });
  };
  lang::while_loop([&] { return ticket.number < count_; }, work_and_draw);

  const auto retire = [&] {
    if_then(atomic_add(counters_, retired, 1) == lang::block_count() - 1, [&] {
      write(counters_, drawn, 0);
      write(counters_, retired, 0);
    });
  };
  lang::once([&] { if_then(draws, retire); });
}

void Tickets::put_aside(const Ticket& ticket) const {
  atomic_maximum(aside_, ticket.turn, ticket.number + 1);
  atomic_maximum(aside_, most_turns, ticket.turn + 1);
}

void Tickets::second_round(const std::function<void(const Ticket&)>& work) const {
  lang::sync();
  for_range(0, read(aside_, most_turns), [&](const Value& turn) {
    const Value number = read(aside_, turn) - 1;
    if_then(number >= 0, [&] { work({number, turn}); });
  });
}

}  // namespace warpkiln::kernels
