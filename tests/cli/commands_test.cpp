// The program as a user runs it.
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <cmath>
#include <cstdlib>

#include "cli/bench/timing.h"
#include "cli/files/npy.h"
#include "cli/files/safetensors.h"
#include "numeric/element.h"
#include "reference/accuracy.h"
#include "support/files.h"

namespace warpkiln::cli {
namespace {

using files::Array;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

struct Outcome {
  int status;
  std::string out;
  std::string errors;
};

/// Each test has a folder of its own, which starts with q.npy, k.npy, v.npy and in.safetensors.
class Commands : public testing::Test {
 protected:
  Commands() {
    for (const auto& [name, array] : files::NamedArrays{{"q", &q}, {"k", &k}, {"v", &v}}) {
      write(name + ".npy", files::npy_header(*array).append(array->bytes()));
    }
    std::string together = files::safetensors_header({{"q", &q}, {"k", &k}, {"v", &v}});
    write("in.safetensors", together.append(q.bytes()).append(k.bytes()).append(v.bytes()));
  }

  static Array waves(std::int64_t length, int seed) {
    Array array = Array::zeros(DType::f32, {1, length, 4, 64});
    for (int index = 0; index < length * 4 * 64; ++index) {
      numeric::store(array.data.data(), index, DType::f32, std::sin(index * index + seed));
    }
    return array;
  }

  [[nodiscard]] std::string path(const std::string& name) const { return folder_.path() + "/" + name; }
  [[nodiscard]] std::string read(const std::string& name) const { return read_file(path(name)).value(); }
  void write(const std::string& name, std::string_view bytes) const { EXPECT_TRUE(publish_file(path(name), bytes)); }

  /// `script` is for the shell, where `warpkiln` is the program that was built.
  [[nodiscard]] Outcome run(const std::string& script) const {
    const TemporaryFolder logs;
    setenv("PROGRAM", WARPKILN_COMMAND, 1);
    setenv("SOURCE", WARPKILN_SOURCE_FOLDER, 1);
    setenv("FOLDER", folder_.path().c_str(), 1);
    setenv("LOGS", logs.path().c_str(), 1);
    const std::string whole =
        R"(warpkiln() { "$PROGRAM" "$@"; }; cd "$FOLDER"; exec >"$LOGS/1" 2>"$LOGS/2"; )" + script;
    const int status = std::system(whole.c_str());
    return {WEXITSTATUS(status), read_file(logs.path() + "/1").value(), read_file(logs.path() + "/2").value()};
  }

  /// Expects success, and returns the standard output.
  std::string output_of(const std::string& script) const {
    const Outcome outcome = run(script);
    EXPECT_EQ(outcome.status, 0) << script << "\n" << outcome.out << outcome.errors;
    return outcome.out;
  }

  void expect_failure(int status, const std::string& script, const std::string& message) const {
    const std::vector<std::string> before = list_folder(folder_.path());
    const Outcome outcome = run(script);
    EXPECT_EQ(outcome.status, status) << script;
    EXPECT_THAT(outcome.errors, HasSubstr(message)) << script;
    EXPECT_EQ(list_folder(folder_.path()), before) << script;
  }

  const Array q = waves(4, 1);
  const Array k = waves(4, 2);
  const Array v = waves(4, 3);

 private:
  TemporaryFolder folder_;
};

TEST_F(Commands, AttentionHonorsItsOptions) {
  const std::vector<std::pair<std::string, AttentionOptions>> cases{
      {"", {}},
      {"--causal --layout bhsd --scale -0.5", {.layout = TensorLayout::bhsd, .scale = -0.5, .causal = true}},
      {"--causal --q-offset -1 --align top_left", {.causal = true, .q_offset = -1}},
  };
  for (auto [flags, options] : cases) {
    output_of("warpkiln attention in.safetensors -o out.safetensors --return-lse " + flags);
    const std::string bytes = read("out.safetensors");
    const Array out = files::Safetensors(bytes).read("out");
    const Array lse = files::Safetensors(bytes).read("lse");
    options.lse = lse.tensor();
    EXPECT_TRUE(reference::check_attention(q.tensor(), k.tensor(), v.tensor(), out.tensor(), options).within_bounds)
        << flags;
  }
}

TEST_F(Commands, AttentionGivesOneResultFromEitherFormatOrAPipe) {
  output_of("warpkiln attention q.npy k.npy v.npy -o a.npy && cat in.safetensors | warpkiln attention - -o b.npy");
  EXPECT_EQ(read("a.npy"), read("b.npy"));
  EXPECT_EQ(files::read_npy(read("a.npy")).shape, q.shape);
}

TEST_F(Commands, TheDemoReportsDeviceErrorAndSpeed) {
  EXPECT_THAT(output_of(R"(warpkiln attention "$SOURCE"/demo/*.safetensors --causal --device best --check --time)"),
              ContainsRegex("device  .*error   against fp64: .*within bounds\nspeed   .*FLOP/s"));
}

TEST_F(Commands, MistakesExitWithTwoAndLeaveNoFile) {
  write("cut.npy", read("v.npy").substr(0, 200));
  write("short.npy", files::npy_header(waves(3, 0)).append(waves(3, 0).bytes()));
  const std::string attend = "warpkiln attention in.safetensors -o out.npy ";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"warpkiln", "Subcommands"},
      {"warpkiln attend", "attend"},
      {"warpkiln attention in.safetensors", "--output"},
      {"warpkiln attention absent.safetensors -o out.npy", "cannot read absent.safetensors"},
      {"warpkiln attention . -o out.npy", "cannot read ."},
      {"warpkiln attention q.npy -o out.npy", "three are needed"},
      {"warpkiln attention q.npy k.npy -o out.npy", "are 2 files"},
      {"warpkiln attention q.npy k.npy cut.npy -o out.npy", "cut.npy: it is cut short"},
      {"warpkiln attention q.npy k.npy short.npy -o out.npy", "v must have the length of k, 4, but has 3"},
      {"warpkiln attention q.npy k.npy v.npy -o ./k.npy", "must not be the input"},
      {"warpkiln attention in.safetensors -o absent/out.npy", "cannot write absent/out.npy"},
      {attend + "--return-lse", "needs a .safetensors output"},
      {attend + "--scale nan", "scale must be finite"},
      {attend + "--scale ''", "--scale"},
      {attend + "--q-offset 1.5", "--q-offset"},
      {attend + "--q-offset 99999999999999999999", "--q-offset"},
      {attend + "--layout sbhd", "--layout"},
      {attend + "--out-dtype int3", "--out-dtype must be"},
      {attend + "--out-dtype e2m1", "out must be f32, f16 or bf16"},
      {attend + "--device abacus", "abacus"},
      {attend + "--softcap 30", "--softcap is not supported"},
      {attend + "--window 8 0", "--window is not supported"},
      {attend + "--deterministic", "--deterministic is not supported"},
      {"warpkiln compile attention", "--target"},
      {"warpkiln compile attention --target sm_10", "sm_90a"},
      {"warpkiln compile attention --target cpu --dim 4294967360", "from 1 to 576"},
      {"warpkiln compile attention --target cpu --schedule colour=3", "colour"},
      {"warpkiln compile attention --target cpu --skip lunch -o out", "--skip must be a pass of cpu"},
      {"warpkiln opt q.npy -o out", "q.npy: "},
      {"warpkiln opt q.npy --pass simplify", "--pass needs --target"},
      {"warpkiln bench nothing-such", "no suite or case matches"},
      {"warpkiln bench backward", "backward pass is not supported"},
      {"warpkiln bench --heads 0", "heads must be from 1"},
      {"warpkiln bench prefill --dim 64", "not both"},
      {"warpkiln bench --cases q.npy", "q.npy: line 1"},
      {"warpkiln cache burn", "burn"},
  };
  for (const auto& [script, message] : cases) expect_failure(2, script, message);
}

TEST_F(Commands, FailuresExitWithOne) {
  expect_failure(1, "warpkiln attention in.safetensors -o out.npy --device cuda:99", "no ");

  // An output that cannot be finished leaves the old one as it was.
  output_of("warpkiln attention in.safetensors -o out.npy");
  const std::string old = read("out.npy");
  expect_failure(1, "trap '' XFSZ; ulimit -f 2; warpkiln attention in.safetensors -o out.npy --scale 2",
                 "cannot write");
  EXPECT_EQ(read("out.npy"), old);

  // These scores are finite in fp64 alone.
  const Outcome outcome = run("warpkiln attention in.safetensors --scale 1e300 --check");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, HasSubstr("OUT OF BOUNDS"));
}

TEST_F(Commands, OptCarriesOnFromAnyStageThatCompileShows) {
  const std::string compile = "warpkiln compile attention --target sm_90a --dim 64 --causal --emit ";
  const std::string tile = output_of(compile + "tile");
  EXPECT_EQ(output_of(compile + "tile | warpkiln opt -"), tile);
  EXPECT_EQ(output_of(compile + "async -o async.ir && warpkiln opt async.ir --target sm_90a --pass all"),
            output_of(compile + "lane"));
  EXPECT_THAT(output_of(compile + "source"), HasSubstr("wgmma"));
  expect_failure(2, "warpkiln opt async.ir --target sm_90a --pass lunch", "lunch");
}

TEST_F(Commands, CompileShowsItsWorkApartFromItsOutput) {
  const Outcome outcome =
      run("warpkiln compile attention --target sm_90a --emit tile --schedule keys=64 --explain --time-passes "
          "--dump-after simplify");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.errors, ContainsRegex("schedule: .*keys=64.*because: .* ms  simplify.*after simplify.* in all"));
  EXPECT_THAT(outcome.out, Not(HasSubstr("simplify")));
}

TEST_F(Commands, CacheListsWhatWasCompiledAndClearsIt) {
  const std::string private_cache = "export WARPKILN_CACHE_DIR=\"$FOLDER/cache\"; ";
  EXPECT_THAT(output_of(private_cache + "warpkiln attention in.safetensors -o out.npy && warpkiln cache"),
              HasSubstr("kernels  1\n"));
  EXPECT_THAT(output_of(private_cache + "warpkiln cache list"), HasSubstr("attention"));
  EXPECT_THAT(output_of(private_cache + "warpkiln cache clear && warpkiln cache"), HasSubstr("kernels  0\n"));
}

TEST_F(Commands, DevicesListsTheMissingToo) {
  EXPECT_THAT(output_of("warpkiln devices"),
              testing::AllOf(HasSubstr("cpu"), HasSubstr("cuda"), HasSubstr("sim:sm_80")));
}

TEST_F(Commands, BenchReportsAFailedScheduleAndGoesOn) {
  write("cases.csv",
        "suite,name,batch,seq_q,seq_k,heads,kv_heads,dim,dim_v,dtype,mask,options\n"
        "mine,a,1,8,8,1,1,64,64,f16,none,\nmine,b,1,8,9,1,1,64,64,f16,none,\nmine,c,1,8,9,1,1,64,64,f16,none,bias=1\n");
  const Outcome outcome =
      run("warpkiln bench mine --cases cases.csv --dtype bf16 --device sim:sm_90a --rounds 1 --schedule k_depth=16 "
          "default");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out,
              ContainsRegex("mine/a bf16 +failed +[0-9.]+\\*.*mine/b bf16 +failed +[0-9.]+\\*.*geometric mean"));
  EXPECT_THAT(outcome.errors, HasSubstr("skipping mine/c"));
  EXPECT_THAT(output_of("warpkiln bench --list 'd128-s4k-*'"), testing::MatchesRegex("(prefill/d128-s4k-[^\n]*\n){2}"));
}

TEST_F(Commands, LayoutDrawsEachElementsPlace) {
  EXPECT_EQ(output_of("warpkiln layout 'registers (0,1), lanes (1,0) (0,0)'"),
            "layout: 2 x 2\n"
            "  registers (0,1), lanes (1,0) (0,0)\n"
            "  each cell is lane:register, the first of 2 copies\n"
            "      0   1\n"
            "0 | 0:0 0:1\n"
            "1 | 1:0 1:1\n");
  EXPECT_THAT(output_of("warpkiln layout b-operand"), ContainsRegex("\n 9 \\|  0:3  4:3  8:3"));
  EXPECT_THAT(output_of("warpkiln layout swizzle-128"), ContainsRegex("\n1 \\|  72  73 "));
}

TEST_F(Commands, LayoutShowsWhatAConversionCosts) {
  EXPECT_THAT(output_of("warpkiln layout accumulator a-operand"), HasSubstr("nothing to do"));
  EXPECT_THAT(output_of("warpkiln layout accumulator a-operand --dtype e4m3"), HasSubstr("shuffles 4, selects 8"));
  EXPECT_THAT(output_of("warpkiln layout accumulator row-major --shape 16x64"), HasSubstr("bank conflicts 112"));
  output_of("warpkiln layout accumulator accumulator.T --shape 32x32 -o staged.svg");
  EXPECT_THAT(read("staged.svg"), ContainsRegex("^<svg .*staging: 32 x 32.*</svg>\n$"));
  EXPECT_THAT(output_of("warpkiln layout accumulator wide-store --svg"), HasSubstr("lane &#38; 1"));
}

TEST_F(Commands, LayoutRefusesWhatItCannotDraw) {
  expect_failure(2, "warpkiln layout spiral -o out.svg", "the names are accumulator, ");
  expect_failure(2, "warpkiln layout 'lanes (0,1'", "column 11: expected `)`");
  expect_failure(2, "warpkiln layout 'lanes (0,2)'", "the bases leave holes in the atom");
  expect_failure(2, "warpkiln layout accumulator --shape 16", "--shape must be like 64x128");
  expect_failure(2, "warpkiln layout accumulator --shape 20x8", "cannot be 20 x 8, but can be 32 x 8");
  expect_failure(2, "warpkiln layout accumulator --shape 1024x8", "at most 512 x 512");
  expect_failure(2, "warpkiln layout accumulator b-operand --shape 32x8", "the same lanes and warps");
  expect_failure(2, "warpkiln layout row-major swizzle-32", "must be of registers");
}

TEST_F(Commands, BenchTimesFirstCalls) {
  EXPECT_THAT(output_of("warpkiln bench --latency --seq 8 --heads 1 --dim 64 --device sim:sm_90a"),
              ContainsRegex("first call .*s; from the disk cache .*s; warm .*s\n"));
}

TEST(Bench, CountsOnlyVisiblePairs) {
  const Tensor q = Tensor::dense(nullptr, DType::f16, {2, 3, 5, 16});
  const Tensor v = Tensor::dense(nullptr, DType::f16, {2, 4, 1, 8});
  const double per_pair = 2 * 2 * 5 * (16 + 8);
  EXPECT_EQ(bench::attention_operations(q, v, {}), per_pair * 12);
  EXPECT_EQ(bench::attention_operations(q, v, {.causal = true}), per_pair * (2 + 3 + 4));
}

}  // namespace
}  // namespace warpkiln::cli
