// Worked values pin the host's evaluation, and that is then the oracle for the kernels.
#include "api/formula.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <limits>
#include <random>
#include <set>

#include "runtime/compile.h"
#include "support/launch.h"
#include "support/suite.h"
#include "warpkiln/warpkiln.h"

namespace warpkiln::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
using Position = std::function<Traced(const Traced& query, const Traced& key)>;

static_assert(!std::is_constructible_v<bool, Traced>);

constexpr int rows = 16, columns = 24, batch = 3, head = 5;
constexpr double infinity = std::numeric_limits<double>::infinity();

ScoreMod of_position(const Position& function) {
  return [&](Traced, Traced, Traced, Traced query, Traced key) { return cast(function(query, key), DType::f32); };
}

double value_at(const Position& function, int query, int key) {
  return api::on_host(of_position(function))(0, 0, 0, query, key);
}

/// Stores a tile for each function, one below the other.
ir::Kernel tabulate(const std::vector<ScoreMod>& functions) {
  return lang::build_kernel("tabulate", {.warps = 1}, [&] {
    const lang::Value query = lang::scalar_argument(DType::i32) + lang::row_numbers(rows);
    const lang::Value key = lang::scalar_argument(DType::i32) + lang::column_numbers(columns);
    const lang::Value score = (lang::row_numbers(rows) * columns + lang::column_numbers(columns) - 192) * 0.0625;
    const lang::GlobalTensor out = lang::tensor_argument(DType::f32, {ir::any_size, columns});
    for (int index = 0; index < length(functions); ++index) {
      const lang::Value tile = api::formula_of(functions[index])->declare()({score, batch, head, query, key});
      store(out, {index * rows, 0}, broadcast(tile, rows, columns));
    }
  });
}

std::vector<std::string> devices_and_interpreter() {
  std::vector<std::string> names = devices();
  names.emplace_back("interpreter");
  return names;
}

/// What the kernel leaves in its first array.
std::vector<double> run(const std::string& device, const ir::Kernel& kernel, const Launch& launch) {
  return (device == "interpreter" ? interpret(kernel, launch) : run_on(device, kernel, launch))[0].values();
}

/// A copy of a dense tensor.
Array array_of(const Tensor& tensor) {
  const auto* bytes = static_cast<const std::byte*>(tensor.data);
  const std::int64_t count = tensor.shape[0] * tensor.strides[0] * numeric::bytes(tensor.dtype);
  return {tensor.dtype, {bytes, bytes + count}, {nullptr, tensor.shape, tensor.strides}};
}

void expect_agreement(const std::string& device, const std::vector<ScoreMod>& functions, double tolerance,
                      int query = 0, int key = 0) {
  Launch launch{.arrays = {dense_matrix(DType::f32, rows * length(functions), columns)}, .scalars = {query, key}};
  for (const ScoreMod& function : functions) {
    for (const Tensor& tensor : api::arrays_of(function)) launch.arrays.push_back(array_of(tensor));
  }
  const std::vector<double> out = run(device, tabulate(functions), launch);
  for (int index = 0; index < length(functions); ++index) {
    const api::HostFunction oracle = api::on_host(functions[index]);
    for (int at = 0; at < rows * columns; ++at) {
      const double wanted =
          static_cast<float>(oracle((at - 192) * 0.0625, batch, head, query + at / columns, key + at % columns));
      const double got = out.at(index * rows * columns + at);
      if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
      ASSERT_NEAR(got, wanted, tolerance * std::max(std::abs(wanted), 1.0))
          << device << ", function " << index << ", element " << at;
    }
  }
}

template <typename Element, std::size_t count>
Tensor view(const std::array<Element, count>& elements, DType dtype,
            std::initializer_list<std::int64_t> shape = {count}) {
  return Tensor::dense(elements.data(), dtype, shape);
}

const std::array<std::int64_t, 6> offsets{2, -1, std::int64_t{1} << 32, 0, -7, 5};
const std::array<std::int32_t, 5> documents{0, 0, 1, 4, -2};
const std::array<double, 6> table{0.5, -1.5, 2.25, 3, -4, 8};
const std::array<std::uint16_t, 3> halves{0x3c00, 0xc100, 0x4248};
const std::array<std::uint8_t, 7> bytes{0, 1, 255, 0, 2, 128, 0};

std::vector<ScoreMod> lookups() {
  return {
      of_position([](auto q, auto k) {
        return lookup(view(table, DType::f64, {2, 3}), {q - 4, k - 5});
      }),
      of_position(
          [](auto q, auto) { return lookup(view(offsets, DType::i64), {lookup(view(documents, DType::i32), {q})}); }),
      of_position(
          [](auto, auto k) { return lookup(view(halves, DType::f16), {lookup(view(offsets, DType::i64), {k})}); }),
      of_position([](auto q, auto k) {
        return lookup(view(halves, DType::bf16), {q - k}) + lookup(view(bytes, DType::u8), {k});
      }),
      of_position([](auto q, auto k) {
        return lookup(view(bytes, DType::boolean), {q}) ^ ~lookup(view(bytes, DType::boolean), {k});
      }),
      of_position([](auto q, auto) { return lookup(Tensor::dense(nullptr, DType::f32, {0}), {q}); }),
      [](Traced, Traced b, Traced h, Traced, Traced) {
        return lookup(view(halves, DType::f16), {h - b}) + lookup(view(table, DType::f64, {1}), {0}) +
               lookup(view(bytes, DType::boolean), {h}) + lookup(view(bytes, DType::u8), {h});
      },
  };
}

std::vector<ScoreMod> floats() {
  const auto of_score = [](const std::function<Traced(const Traced&)>& function) -> ScoreMod {
    return [&](Traced score, Traced, Traced, Traced, Traced) { return function(score); };
  };
  return {of_score([](auto x) { return exp(x); }),
          of_score([](auto x) { return log(x); }),
          of_score([](auto x) { return sqrt(x); }),
          of_score([](auto x) { return 30 * tanh(x / 30) + sigmoid(x); }),
          of_score([](auto x) { return sin(x * 64) + cos(x); }),
          of_score([](auto x) { return floor(x) * 64 + ceil(x) * 8 + round(x) + cast(x, DType::i32); }),
          of_score([](auto x) { return floor_divide(x, -0.75) + x % 1.5; }),
          of_score([](auto x) { return pow(x, -3) + pow(x, 2); }),
          of_score([](auto x) { return pow(x, 1.5) + pow(2, x); }),
          of_score([](auto x) { return minimum(log2(x), 1.0) + maximum(0.0, log2(4 - x)); }),
          of_score([](auto x) { return where(x > 0, cast(x * 33, DType::bf16), -infinity); }),
          of_position([](auto q, auto k) { return floor(sqrt(q * k)) + floor(q * 3.0 / (k + 1)); })};
}

/// The numbers lie on both sides of what 32 bits hold.
Traced random_integer(std::mt19937& random, int depth, const Traced& query, const Traced& key) {
  constexpr std::array<std::int64_t, 12> numbers{
      0, 1, -1, 2, 7, -3, 31, 64, 0x7fffffff, -0x80000000LL, 1LL << 40, std::numeric_limits<std::int64_t>::min()};
  if (depth == 0)
    return random() % 2 == 0 ? Traced(numbers.at(random() % numbers.size())) : random() % 2 == 0 ? query : key;
  const Traced a = random_integer(random, depth - 1, query, key);
  const Traced b = random_integer(random, static_cast<int>(random() % depth), query, key);
  const std::array choices{a + b,
                           a - b,
                           b - a,
                           a * b,
                           floor_divide(a, b),
                           a % b,
                           a & b,
                           a | b,
                           a ^ b,
                           a << b,
                           a >> b,
                           -a,
                           ~a,
                           abs(a),
                           minimum(a, b),
                           maximum(a, b),
                           where(a < b, a, -b),
                           cast(a, DType::i32),
                           cast(a <= b, DType::u8)};
  return choices.at(random() % choices.size());
}

std::vector<ScoreMod> random_integers(int count) {
  std::vector<ScoreMod> functions;
  for (int seed = 0; seed < count; ++seed) {
    std::mt19937 random(seed);
    // The remainder depends on every bit, and a float holds it exactly.
    functions.push_back(
        of_position([&](auto q, auto k) { return random_integer(random, 1 + seed % 4, q, k) % 1'000'003; }));
  }
  return functions;
}

TEST(Formula, HasPythonsIntegers) {
  EXPECT_EQ(value_at([](auto q, auto k) { return floor_divide(-q, k); }, 7, 2), -4);
  EXPECT_EQ(value_at([](auto q, auto k) { return -q % k; }, 7, 3), 2);
  EXPECT_EQ(value_at([](auto q, auto k) { return q % -k; }, 7, 3), -2);
  EXPECT_EQ(value_at([](auto q, auto k) { return floor_divide(q, k) + q % k; }, 7, 0), 0);
  EXPECT_EQ(value_at([](auto q, auto k) { return q * k >> 32; }, 1 << 20, 1 << 20), 256);
  EXPECT_EQ(value_at([](auto q, auto k) { return pow(-q, k); }, 3, 5), -243);
  EXPECT_EQ(value_at([](auto q, auto k) { return pow(-q, k); }, 1, 129), -1);
  EXPECT_EQ(value_at([](auto q, auto k) { return pow(q, -k); }, 2, 3), 0.125);
  EXPECT_EQ(value_at([](auto q, auto k) { return (q < k) + (q != k) + !q; }, 1, 2), 2);
}

TEST(Formula, LooksUpFromEitherEndAndGivesZeroOutside) {
  const Position at = [](auto q, auto k) { return lookup(view(table, DType::f64, {2, 3}), {q, -k}); };
  EXPECT_EQ(value_at(at, 1, 1), 8);
  EXPECT_EQ(value_at(at, 0, 3), 0.5);
  EXPECT_EQ(value_at(at, 1, 4), 0);
  EXPECT_EQ(value_at(at, 2, 0), 0);
}

TEST(Formula, IsOneObjectWhateverItsArraysHold) {
  const auto adding = [](const Tensor& array, int number) {
    return of_position([&](auto q, auto k) {
      lookup(view(halves, DType::f16), {k});  // Unused.
      return lookup(array, {q}) + lookup(array, {q + 1}) * number;
    });
  };
  const ScoreMod first = adding(view(bytes, DType::u8), 1);
  EXPECT_EQ(api::formula_of(first), api::formula_of(adding(view(documents, DType::u8), 1)));
  EXPECT_NE(api::formula_of(first), api::formula_of(adding(view(bytes, DType::u8), 2)));
  EXPECT_NE(api::formula_of(first), api::formula_of(adding(view(documents, DType::i32), 1)));
  EXPECT_EQ(api::arrays_of(first).size(), 1);
  EXPECT_TRUE(api::formula_of(first)->reads(kernels::Formula::Input::query));
  EXPECT_FALSE(api::formula_of(first)->reads(kernels::Formula::Input::key));
  EXPECT_EQ(api::formula_of(MaskMod()), nullptr);
}

TEST(Formula, KeepsToSmallShapesAndNarrowIntegers) {
  const ir::Kernel kernel = tabulate({of_position([](auto q, auto k) {
    return (q - k < 1024) & (floor_divide(q, 48) == lookup(view(documents, DType::i32), {k % 5}));
  })});
  std::set<ir::Shape> shapes;
  ir::walk(kernel.body, [&](const ir::Op& op) {
    if (op.code == ir::Opcode::gather || op.code == ir::Opcode::divide) shapes.insert(kernel.type(op.result()).shape);
  });
  EXPECT_EQ(shapes, (std::set<ir::Shape>{{rows, 1}, {1, columns}}));
  for (const ir::Type& type : kernel.types) EXPECT_NE(type.element, DType::i64);
}

TEST(Formula, SaysWhatToWriteInstead) {
  const auto expect_refused = [](const Position& function, const std::string& message) {
    EXPECT_THAT([&] { of_position(function); }, ThrowsMessage<ArgumentError>(HasSubstr(message)));
  };
  expect_refused([](auto q, auto k) { return q / k; }, "write floor_divide");
  expect_refused([](auto q, auto) { return q & 0.5; }, "& takes integers or booleans");
  expect_refused([](auto q, auto) { return lookup(view(table, DType::f64), {q, q}); }, "needs 1 indices");
  expect_refused([](auto q, auto) { return lookup(view(table, DType::f64), {q * 0.5}); }, "must be an integer");
  expect_refused([](auto q, auto) { return lookup(view(bytes, DType::e4m3), {q}); }, "an array of e4m3");
  const auto sum_of = [](int count, const std::function<Traced(const Traced&, int)>& term) -> Position {
    return [=](Traced sum, const Traced& key) {
      for (int index = 0; index < count; ++index) sum += term(key, index);
      return sum;
    };
  };
  EXPECT_EQ(value_at(sum_of(10'000, [](auto k, int) { return k; }), 1, 2), 20'001);
  expect_refused(sum_of(10'001, [](auto k, int) { return k; }), "10,000 operations");
  expect_refused(sum_of(13, [](auto k, int size) { return lookup(view(table, DType::u8, {size}), {k}); }), "12 arrays");

  Traced kept = 0;
  of_position([&](auto q, auto) { return kept = q; });
  expect_refused([&](auto q, auto) { return q + kept; }, "kept from another function");
  EXPECT_THAT([&] { kept + 1; }, ThrowsMessage<ArgumentError>(HasSubstr("only while")));
  EXPECT_THAT([] { MaskMod([](Traced, Traced, Traced q, Traced) { return q; }); },
              ThrowsMessage<TypeError>(HasSubstr("must give a boolean")));
}

TEST(Formula, IntegersMeanTheSameIn32Bits) {
  const std::vector<ScoreMod> functions = random_integers(600);
  constexpr int last = std::numeric_limits<int>::max();
  expect_agreement("interpreter", functions, 0);
  expect_agreement("interpreter", functions, 0, last - rows, 20);
  expect_agreement("interpreter", functions, 0, 0, last - columns);
}

std::vector<ScoreMod> of_every_kind() {
  std::vector<ScoreMod> all = lookups();
  for (const std::vector<ScoreMod>& more : {floats(), random_integers(12)})
    all.insert(all.end(), more.begin(), more.end());
  return all;
}

TEST(Formula, MeansTheSameOnEveryDevice) {
  for (const std::string& device : devices_and_interpreter()) {
    // A Vulkan driver for CPUs takes minutes over so long a shader.
    if (is_full_run() || !device.starts_with("vulkan")) expect_agreement(device, of_every_kind(), 2e-6);
  }
}

/// Loads a tile that sticks out of the tensor, whose rows are aligned or not.
ir::Kernel load_bytes() {
  return lang::build_kernel("load_bytes", {.warps = 1}, [] {
    const lang::GlobalTensor out = lang::tensor_argument(DType::f32, {rows, 32});
    const lang::Value flags =
        load(lang::tensor_argument(DType::boolean, {ir::any_size, ir::any_size}, 16), {0, 0}, rows, 32);
    const lang::Value loose = load(lang::tensor_argument(DType::boolean, {ir::any_size, ir::any_size}), {0, 0}, 1, 32);
    const lang::Value small =
        load(lang::tensor_argument(DType::u8, {ir::any_size, ir::any_size}, 16), {0, 0}, rows, 32);
    store(out, {0, 0}, where(flags & !loose, convert(small, DType::i32), -1));
  });
}

TEST(Formula, MasksLoadAsTilesOfBytes) {
  Launch launch{.arrays = {dense_matrix(DType::f32, rows, 32), dense_matrix(DType::u8, 9, 16),
                           dense_matrix(DType::u8, 1, 5), dense_matrix(DType::u8, 9, 16)}};
  std::vector<double> wanted(std::size_t{rows} * 32, -1);
  launch.arrays[2].set(3, 2);
  for (int at = 0; at < 9 * 16; ++at) {
    launch.arrays[1].set(at, at % 3 * 127);
    launch.arrays[3].set(at, 255 - at);
    if (at % 3 != 0 && at % 16 != 3) wanted[at / 16 * 32 + at % 16] = 255 - at;
  }
  for (const std::string& device : devices_and_interpreter())
    EXPECT_EQ(run(device, load_bytes(), launch), wanted) << device;
}

TEST(Formula, CompilesForCuda) {
  const target::Target& target = target::named("sm_90a");
  if (const std::string reason = runtime::missing_compiler(target); !reason.empty()) GTEST_SKIP() << reason;
  EXPECT_FALSE(runtime::compile(tabulate(of_every_kind()), target).bytes.empty());
  EXPECT_FALSE(runtime::compile(load_bytes(), target).bytes.empty());
}

TEST(Formula, NeverFaultsWherePositionsWrapAround) {
  Launch launch{.arrays = {dense_matrix(DType::f32, rows, columns), array_of(view(documents, DType::i32))},
                .scalars = {std::numeric_limits<int>::max() - 2, 0}};
  const ScoreMod function = of_position(
      [](auto q, auto k) { return lookup(view(documents, DType::i32), {floor_divide(q, k) + (k == 0) * 9}); });
  EXPECT_THAT(run_on("sim:sm_80", tabulate({function}), launch)[0].values(), testing::Each(0));
}

}  // namespace
}  // namespace warpkiln::test
