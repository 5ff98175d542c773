// A user's kernels, through the public headers alone.
#include "warpkiln/kernel.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "warpkiln/cpp.h"

namespace warpkiln::lang {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;
using testing::ThrowsMessage;

/// The error starts with this line of this file, and names no other.
template <typename Exception = ArgumentError>
auto is_refused(const std::string& words, int line = __builtin_LINE()) {
  const std::string place = std::string(__FILE__) + ":" + std::to_string(line) + ": ";
  return ThrowsMessage<Exception>(AllOf(StartsWith(place), Not(HasSubstr(place + __FILE__)), HasSubstr(words)));
}

struct Floats {
  Floats(int height, int width, float first = 0)
      : rows(height), columns(width), data(static_cast<std::size_t>(rows) * columns) {
    std::iota(data.begin(), data.end(), first);
  }
  [[nodiscard]] Tensor view() const { return Tensor::dense(data.data(), DType::f32, {rows, columns}); }

  int rows, columns;
  std::vector<float> data;
};

GlobalTensor matrix(DType dtype = DType::f32) { return tensor_argument(dtype, {any_size, any_size}); }

/// y = factor x, for the first 16 columns.
Kernel scaling() {
  return {"scaling", {.warps = 1}, [] {
            const GlobalTensor x = matrix();
            const GlobalTensor y = matrix();
            const Value row = block_index() * 16;
            store(y, {row, 0}, load(x, {row, 0}, 16, 16, ring(1)) * scalar_argument(DType::f32));
          }};
}

void build(const Body& program) { const Kernel kernel("test", {}, program); }

class Launches : public testing::TestWithParam<std::string> {};

TEST_P(Launches, TakeAnyStridesAndLeaveTheRestAlone) {
  const Kernel kernel = scaling();
  for (const int columns : {20, 19}) {
    const Floats x(20, columns);
    const Floats y(20, columns, 1000);
    kernel.launch(2, {x.view(), y.view(), 2}, {.device = GetParam()});
    for (int at = 0; at < 20 * columns; ++at) ASSERT_EQ(y.data[at], at % columns < 16 ? 2 * at : 1000 + at) << at;
  }
  const Floats x(4, 4);
  const Floats y(4, 4);
  Tensor turned = x.view();
  turned.strides = {1, 4};
  kernel.launch(1, {turned, y.view(), 0.5}, {.device = GetParam()});
  EXPECT_THAT(std::span(y.data).first(4), ElementsAre(0, 2, 4, 6));
  kernel.launch(1, {Floats(0, 4).view(), y.view(), 1}, {.device = GetParam()});
  EXPECT_THAT(y.data, Each(0));
}

TEST_P(Launches, LoadAlignedRowsFromAnyColumn) {
  const Kernel kernel("shifted", {.warps = 1}, [] {
    const GlobalTensor x = matrix();
    const GlobalTensor y = matrix();
    store(y, {0, 0}, load(x, {0, scalar_argument(DType::i32)}, 16, 16, ring(1)));
  });
  const Floats x(1, 8);
  const Floats y(1, 8);
  kernel.launch(1, {x.view(), y.view(), 3}, {.device = GetParam()});
  EXPECT_THAT(y.data, ElementsAre(3, 4, 5, 6, 7, 0, 0, 0));
}

TEST_P(Launches, TakeScalesAsTheirBytes) {
  const Kernel kernel("codes", {.warps = 1}, [] {
    const GlobalTensor scales = matrix(DType::u8);
    store(matrix(), {0, 0}, load(scales, {0, 0}, 1, 2));
  });
  const std::vector<std::uint8_t> codes{127, 255};
  const Floats y(1, 2);
  kernel.launch(1, {Tensor::dense(codes.data(), DType::e8m0, {1, 2}), y.view()}, {.device = GetParam()});
  EXPECT_THAT(y.data, ElementsAre(127, 255));
}

TEST_P(Launches, FindTheirRows) {
  const Kernel kernel("embedding", {.warps = 1}, [] {
    const GlobalTensor table = matrix();
    const GlobalTensor ids = tensor_argument(DType::i32, {any_size});
    const auto find = [&](const Coordinates& row) { return Coordinates{gather(ids, {row[0]})}; };
    store(matrix(), {0, 0}, load(table, {{0, 0}, find}, 8, 2));
  });
  const Floats table(4, 2);
  const std::vector<int> ids{3, 9, 1};
  const Floats y(3, 2);
  kernel.launch(1, {table.view(), Tensor::dense(ids.data(), DType::i32, {3}), y.view()}, {.device = GetParam()});
  EXPECT_THAT(y.data, ElementsAre(6, 7, 0, 0, 2, 3));
}

/// The 8 elements of a row, given a row that counts from -3 and the scalars 0 and 2^32.
std::vector<std::int64_t> row_of(const std::function<Value(const Value& x, const Value& zero, const Value& big)>& row) {
  const Kernel kernel("row", {.warps = 1}, [&] {
    const GlobalTensor out = matrix(DType::i64);
    const Value zero = scalar_argument(DType::i32);
    store(out, {0, 0}, broadcast(row(column_numbers(8) - 3, zero, scalar_argument(DType::i64)), 1, 8));
  });
  std::vector<std::int64_t> out(8);
  kernel.launch(1, {Tensor::dense(out.data(), DType::i64, {1, 8}), 0, std::int64_t{1} << 32}, {.device = "sim:sm_80"});
  return out;
}

#define ROW(...)                                                                                                      \
  row_of([]([[maybe_unused]] const Value& x, [[maybe_unused]] const Value& zero, [[maybe_unused]] const Value& big) { \
    return __VA_ARGS__;                                                                                               \
  })

TEST(UsersKernel, NeverNarrowsAnInteger) {
  EXPECT_THAT(ROW(x < big), Each(1));
  EXPECT_THAT(ROW(x * big / std::int64_t{1 << 30}), ElementsAre(-12, -8, -4, 0, 4, 8, 12, 16));
  EXPECT_THAT(ROW(where(x < 2, x < 0, 7)), ElementsAre(1, 1, 1, 0, 0, 7, 7, 7));
  EXPECT_THAT(ROW((x > 0) == 2), Each(0));
  EXPECT_THAT(ROW(x & 0xFFFFFFFEU), ElementsAre(0xFFFFFFFC, 0xFFFFFFFE, 0xFFFFFFFE, 0, 0, 2, 2, 4));
  EXPECT_THAT(ROW(tanh(x * 65536)), ElementsAre(-1, -1, -1, 0, 1, 1, 1, 1));
  EXPECT_THAT(ROW(sqrt(x * x)), ElementsAre(3, 2, 1, 0, 1, 2, 3, 4));
  EXPECT_THAT(ROW(~x), ElementsAre(2, 1, 0, -1, -2, -3, -4, -5));
}

TEST(UsersKernel, ReducesBooleans) {
  EXPECT_THAT(ROW(row_sums(x > 0)), Each(4));
  EXPECT_THAT(ROW(where(row_maxima(x > 3), 5, 6)), Each(5));
  EXPECT_THAT(ROW(where(reduce(x > -3, Combine::minimum, 1) | false, 5, 6)), Each(6));
}

TEST(UsersKernel, DividesAndShiftsByAnything) {
  EXPECT_THAT(ROW(7 / x), ElementsAre(-2, -3, -7, 0, 7, 3, 2, 1));
  EXPECT_THAT(ROW(7 % x), ElementsAre(1, 1, 0, 0, 0, 1, 1, 3));
  EXPECT_THAT(ROW(INT32_MIN / (zero - 1)), Each(INT32_MIN));
  EXPECT_THAT(ROW(3 << x * 10), ElementsAre(0, 0, 0, 3, 3 << 10, 3 << 20, -(1 << 30), 0));
  EXPECT_THAT(ROW(-4096 >> x * 10), ElementsAre(-1, -1, -1, -4096, -4, -1, -1, -1));
}

INSTANTIATE_TEST_SUITE_P(, Launches, testing::Values("cpu", "sim:sm_90a", "sim:sm_80", "sim:gfx1250"),
                         [](const auto& device) { return device.param.substr(device.param.find(':') + 1); });

/// Whether the compiler counts on aligned rows, if the tile starts at that column.
bool proves_aligned(const std::function<Value(const Value& unknown)>& column) {
  const Kernel kernel("test", {}, [&] { store(matrix(), {0, column(block_index())}, full(8, 8, 1)); });
  return kernel.show(Stage::tile, "sm_80").find("align 4") != std::string::npos;
}

TEST(UsersKernel, CountsOnAlignmentOnlyWhereEveryColumnKeepsIt) {
  const auto looped = [](int first, int step) {
    return [=](const Value& n) {
      Value column = first;
      Value lagging = 0;
      for_range(0, n, [&](const Value&) {
        lagging = column;
        column += step;
      });
      return lagging;
    };
  };
  const auto branched = [](int other) {
    return [=](const Value& n) {
      Value column = 8;
      if_then(n > 1, [&] { column = other; });
      return column;
    };
  };
  EXPECT_TRUE(proves_aligned([](const Value& n) { return n * 2 * 6 - 4; }));
  EXPECT_TRUE(proves_aligned([](const Value& n) { return where(n > 0, n << 2, n & -8) % 64; }));
  EXPECT_TRUE(proves_aligned(looped(4, 8)));
  EXPECT_TRUE(proves_aligned(branched(4)));
  EXPECT_FALSE(proves_aligned([](const Value& n) { return n * 6; }));
  EXPECT_FALSE(proves_aligned([](const Value& n) { return n * 8 / 4; }));
  EXPECT_FALSE(proves_aligned([](const Value& n) { return n * 8 % 6; }));
  EXPECT_FALSE(proves_aligned([](const Value& n) { return minimum(n * 8, 2); }));
  EXPECT_FALSE(proves_aligned([](const Value& n) { return convert(n * 4.25, DType::i32); }));
  EXPECT_FALSE(proves_aligned(looped(4, 2)));
  EXPECT_FALSE(proves_aligned(looped(2, 4)));
  EXPECT_FALSE(proves_aligned(branched(6)));
}

TEST(UsersKernel, NotOfANumberAsksWhetherItIsZero) {
  const Floats y(1, 4);
  const Kernel kernel("test", {}, [] { store(matrix(), {0, 0}, !column_numbers(4)); });
  kernel.launch(1, {y.view()}, {.device = "sim:sm_80"});
  EXPECT_THAT(y.data, ElementsAre(1, 0, 0, 0));
}

TEST(UsersKernel, IsCompiledOnceHoweverOftenItIsBuilt) {
  const Floats x(4, 4);
  const auto run = [&] {
    const Floats y(4, 4);
    scaling().launch(1, {x.view(), y.view(), 3}, {.device = "sim:sm_86"});
    EXPECT_EQ(y.data[5], 15);
  };
  const std::int64_t before = stats().compiles;
  std::thread other(run);
  run();
  other.join();
  EXPECT_EQ(stats().compiles, before + 1);
}

TEST(UsersKernel, ShowsEachStage) {
  const Kernel kernel = scaling();
  EXPECT_THAT(kernel.show(Stage::tile, "sm_80"), StartsWith("tile kernel"));
  EXPECT_THAT(kernel.show(Stage::async, "sim:sm_80"), HasSubstr("= receive"));
  EXPECT_THAT(kernel.show(Stage::lane, "gfx942"), HasSubstr("thread_index"));
  EXPECT_THAT(kernel.show(Stage::source, "sm_80"), HasSubstr("cp.async"));
  EXPECT_THAT([&] { return kernel.show(Stage::tile, "sm_1"); }, ThrowsMessage<ArgumentError>(HasSubstr("sm_90a")));
}

TEST(UsersKernel, NameStaysText) {
  const Floats y(1, 1);
  Kernel("main", {}, [] { store(matrix(), {0, 0}, full(1, 1, 7)); }).launch(1, {y.view()});
  EXPECT_EQ(y.data[0], 7);
  EXPECT_THAT([] { Kernel("f(){}//", {}, [] {}); }, is_refused("must be an identifier"));
}

// Each case keeps to one line, which is the one that its error must name.
// clang-format off
TEST(UsersMistake, InAProgramNamesItsLine) {
  const auto in = [](const Body& program) { return [=] { build(program); }; };
  EXPECT_THAT(in([] { full(8, 8, 0) + full(8, 16, 0); }), is_refused("does not broadcast"));
  EXPECT_THAT(in([] { Value sum = full(8, 8, 0); sum -= full(16, 8, 0); }), is_refused("does not broadcast"));
  EXPECT_THAT(in([] { dot(full(8, 16, 0), full(8, 16, 0)); }), is_refused("dot needs tiles [M,K] and [K,N]"));
  EXPECT_THAT(in([] { full(8, 8, 0) % 2; }), is_refused("remainder: the op is for integers"));
  EXPECT_THAT(in([] { full(8, 8, -INFINITY, DType::i32); }), is_refused("a tile of i32 cannot hold -inf"));
  EXPECT_THAT(in([] { full(8, 8, 0x1p63, DType::i64); }), is_refused("cannot hold"));
  EXPECT_THAT(in([] { full(8, 8, 0.5, DType::boolean); }), is_refused("cannot hold 0.5"));
  EXPECT_THAT(in([] { full(8, 8, 256, DType::u8); }), is_refused("cannot hold 256"));
  EXPECT_THAT(in([] { load(matrix(DType::f64), {{0, 0}}, 8, 8); }), is_refused<TypeError>("no values of f64"));
  EXPECT_THAT(in([] { dot(full(8, 8, 0), full(8, 8, 0), 0); }), is_refused("accumulator must be a tile"));
  EXPECT_THAT(in([] { if_then(1, [] {}); }), is_refused("if_then needs a scalar boolean, but got i32"));
  EXPECT_THAT(in([] { auto x = matrix(); if_then(true, [&] { x = {}; }); }), is_refused("assigned inside"));
  EXPECT_THAT(in([] { Value x = 0; for_range(0, 2, [&](const Value&) { x = Value(); }); }), is_refused("left unset"));
  EXPECT_THAT(in([] { for_range(0, 2, {}); }), is_refused("needs a body"));
  EXPECT_THAT([] { Kernel("test", {}, {}); }, is_refused("needs a program"));
  EXPECT_THAT(in([] { exp(Value()); }), is_refused("before it was set"));
  EXPECT_THAT(in([] { full(12, 8, 0); }), is_refused("multiples of 8, but one is 12"));
  EXPECT_THAT(in([] { full(-8, 8, 0); }), is_refused("from 1 to 4096"));
  EXPECT_THAT(in([] { load(matrix(), {0}, 8, 8); }), is_refused("needs as many coordinates"));
  EXPECT_THAT(in([] { load(matrix(), {0, 0.5}, 8, 8); }), is_refused("must be a scalar i32"));
  EXPECT_THAT(in([] { return matrix().size(2); }), is_refused("axis must be from 0 to 1"));
  EXPECT_THAT(in([] { const auto x = matrix(); store(x, {0, 0}, load(x, {0, 0}, 8, 8)); }), is_refused("does both"));
  EXPECT_THAT(in([] { if_then(full(8, 8, 0) > 0, [] {}); }), is_refused("write `where`"));
  EXPECT_THAT(in([] { for_range(0, 2, [](const Value&) { ring(1); }); }), is_refused("outermost"));
  EXPECT_THAT(in([] { tensor_argument(DType::e2m1, {8, 8}); }), is_refused<TypeError>("as its bytes"));
  EXPECT_THAT(in([] { scalar_argument(DType::f16); }), is_refused<TypeError>("i32, i64, f32 or bool"));
  EXPECT_THAT([] { block_index(); }, is_refused("only in a kernel's program"));
  EXPECT_THAT([] { Kernel("test", {.warps = 0}, [] {}); }, is_refused("warps must be from 1"));

  std::optional<GlobalTensor> stale;
  build([&] { stale = matrix(); });
  EXPECT_THAT(in([&] { matrix(); load(*stale, {0, 0}, 8, 8); }), is_refused("of another kernel"));
}

TEST(UsersMistake, InALaunchNamesItsLine) {
  const Kernel kernel = scaling();
  const Floats storage(8, 4);
  const Tensor x = Tensor::dense(storage.data.data(), DType::f32, {4, 4});
  const Tensor y = Tensor::dense(&storage.data[16], DType::f32, {4, 4});
  const Tensor flat = Tensor::dense(x.data, DType::f32, {16});
  const Tensor halves = Tensor::dense(x.data, DType::f16, {4, 4});
  EXPECT_THAT([&] { kernel.launch(1, {x, y}); }, is_refused("takes 3 arguments, but got 2"));
  EXPECT_THAT([&] { kernel.launch(-1, {x, y, 1}); }, is_refused("must not be negative"));
  EXPECT_THAT([&] { kernel.launch(1, {x, 1, 1}); }, is_refused<TypeError>("argument 1 must be a tensor"));
  EXPECT_THAT([&] { kernel.launch(1, {x, y, x}); }, is_refused<TypeError>("argument 2 must be a scalar f32"));
  EXPECT_THAT([&] { kernel.launch(1, {halves, y, 1}); }, is_refused<TypeError>("must be f32, but is f16"));
  EXPECT_THAT([&] { kernel.launch(1, {flat, y, 1}); }, is_refused("the shape [any, any], but has [16]"));
  EXPECT_THAT([&] { kernel.launch(1, {x, x, 1}); }, is_refused("must not overlap argument 0"));
  EXPECT_THAT([&] { kernel.launch(1, {x, y, 1}, {.device = "tpu"}); }, is_refused("tpu"));
  EXPECT_EQ(storage.data, Floats(8, 4).data);

  const Kernel counted("counted", {}, [] { scalar_argument(DType::i32); });
  EXPECT_THAT([&] { counted.launch(1, {0.5}); }, is_refused<TypeError>("but is a real number"));
  EXPECT_THAT([&] { counted.launch(1, {std::int64_t{1} << 31}); }, is_refused("must fit its type"));
}
// clang-format on

TEST(UsersMistake, InABodyNamesItsOwnLineAndThatOfALoopNamesTheLoop) {
  const auto in_the_body = [] {
    for_range(0, 2, [](const Value& index) {
      const Value tile = full(8, 8, 0);
      dot(tile, index);
    });
  };
  EXPECT_THAT([&] { build(in_the_body); }, is_refused("dot needs tiles", __LINE__ - 3));
  const auto of_the_loop = [] {
    Value total = 0;
    const auto body = [&](const Value&) { total += 0.5; };
    for_range(0, 2, body);
  };
  EXPECT_THAT([&] { build(of_the_loop); }, is_refused("must keep its type", __LINE__ - 2));
}

TEST(UsersMistake, InAScheduleNamesTheLoadOrElseTheKernel) {
  const auto product = [](int depth, int side) {
    const GlobalTensor x = matrix(DType::f16);
    const Ring slots = ring(depth);
    const Value a = load(x, {0, 0}, side, side, slots);
    store(matrix(), {0, 0}, dot(a, load(x, {side, 0}, side, side, slots)));
  };
  const Kernel shallow("shallow", {}, [&] { product(1, 64); });
  EXPECT_THAT([&] { return shallow.show(Stage::lane, "sm_80"); }, is_refused("must hold 2 tiles", __LINE__ - 4));
  const Kernel deep("deep", {}, [&] { product(40, 64); });
  EXPECT_THAT([&] { return deep.show(Stage::lane, "sm_80"); }, is_refused("bytes of shared memory", __LINE__ - 1));
}

TEST(UsersMistake, ThatTheSimulatorFindsNamesItsLine) {
  const Kernel racing("racing", {}, [] { store(matrix(), {0, 0}, full(8, 8, 0) + block_index()); });
  const std::string line = "kernel_test.cpp:" + std::to_string(__LINE__ - 1);
  const Floats y(8, 8);
  const auto launch = [&] { racing.launch(2, {y.view()}, {.device = "sim:sm_80"}); };
  EXPECT_THAT(launch, ThrowsMessage<DeviceError>(AllOf(HasSubstr("race"), HasSubstr(line))));
}

}  // namespace
}  // namespace warpkiln::lang
