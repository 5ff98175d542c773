// The program as a user runs it.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <cmath>
#include <cstdlib>
#include <set>

#include "cli/bench/cases.h"
#include "cli/files/npy.h"
#include "cli/files/safetensors.h"
#include "cli/words.h"
#include "kernels/attention/schedule.h"
#include "numeric/element.h"
#include "reference/accuracy.h"
#include "runtime/device.h"
#include "runtime/tuning.h"
#include "support/files.h"
#include "support/process.h"

namespace warpkiln::cli {
namespace {

using files::Array;
using testing::AllOf;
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
      {"--causal --layout bhsd --scale -0.5 --deterministic",
       {.layout = TensorLayout::bhsd, .scale = -0.5, .causal = true}},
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

TEST_F(Commands, AttentionTakesArraysFromItsInputFromFilesAndFromFlags) {
  Array packed = waves(8, 4);
  packed.shape = {8, 4, 64};
  Array mask = Array::zeros(DType::boolean, {5});
  mask.data = {1, 0, 1, 1, 1};
  Array bias = waves(1, 5);
  bias.shape = {16, 16};
  std::string file = files::safetensors_header({{"q", &packed}, {"k", &packed}, {"v", &packed}, {"mask", &mask}});
  write("packed.safetensors",
        file.append(packed.bytes()).append(packed.bytes()).append(packed.bytes()).append(mask.bytes()));
  write("bias.npy", files::npy_header(bias).append(bias.bytes()));
  output_of(
      "warpkiln attention packed.safetensors -o out.npy --cu-seqlens-q 0,3,8 --cu-seqlens-k 0,4,7 --bias bias.npy "
      "--window 1 none --sink-tokens 1 --softcap 2 --dropout 0.25 --seed 7 --q-offset 1,0 --alibi-slopes 1,.5,.25,0 "
      "--sink-logits 0,1,2,3 --mask mask --device sim:sm_80 --check");

  const std::array<std::int32_t, 8> integers{0, 3, 8, 0, 4, 7, 1, 0};
  const std::array<float, 8> reals{1, 0.5, 0.25, 0, 0, 1, 2, 3};
  const AttentionOptions options{.q_offset = Tensor::dense(&integers[6], DType::i32, {2}),
                                 .window = {.left = 1},
                                 .sink_tokens = 1,
                                 .sink_logits = Tensor::dense(&reals[4], DType::f32, {4}),
                                 .softcap = 2,
                                 .bias = bias.tensor(),
                                 .mask = mask.tensor(),
                                 .alibi_slopes = Tensor::dense(reals.data(), DType::f32, {4}),
                                 .dropout = 0.25,
                                 .seed = 7,
                                 .cu_seqlens_q = Tensor::dense(integers.data(), DType::i32, {3}),
                                 .cu_seqlens_k = Tensor::dense(&integers[3], DType::i32, {3})};
  const Tensor input = packed.tensor();
  EXPECT_TRUE(reference::check_attention(input, input, input, files::read_npy(read("out.npy")).tensor(), options)
                  .within_bounds);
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
      {attend + "--scale 1e39", "scale must be within f32's range"},
      {attend + "--scale nan", "scale must be finite"},
      {attend + "--scale ''", "--scale"},
      {attend + "--q-offset 1.5", "--q-offset"},
      {attend + "--q-offset 99999999999999999999", "--q-offset"},
      {attend + "--layout sbhd", "--layout"},
      {attend + "--out-dtype int3", "--out-dtype must be"},
      {attend + "--out-dtype e2m1", "out must be f32, f16 or bf16"},
      {attend + "--device abacus", "abacus"},
      {attend + "--softcap 0", "softcap must be positive"},
      {attend + "--window 8", "--window must be LEFT,RIGHT"},
      {attend + "--window=-3,0", "left bound must be 0 or more"},
      {attend + "--bias absent", "--bias must be an .npy file, a tensor of the input file"},
      {attend + "--mask q.npy", "mask must be boolean"},
      {attend + "--alibi-slopes 1,2", "alibi_slopes must have the shape [4]"},
      {"warpkiln fmha-fwd -colour=3", "there is no flag"},
      {"warpkiln fmha-fwd -b 2", "-key=value"},
      {"warpkiln fmha-fwd -mask=b:1", "-mask must be"},
      {"warpkiln fmha-fwd -bias=e:3", "-bias must be"},
      {"warpkiln fmha-fwd -s=9 -logits_soft_cap=nan", "softcap must be"},
      {"warpkiln fmha-fwd -s=-1", "-s must be from 1"},
      {"warpkiln fmha-fwd -h_k=3", "multiple of -h_k"},
      {"warpkiln fmha-fwd -prec=mxfp8", "is not supported"},
      {"warpkiln fmha-fwd -qscale=pt", "needs fp8 inputs"},
      {"warpkiln fmha-fwd -page_block_size=128 -cache_batch_idx=1", "-cache_batch_idx needs"},
      {"warpkiln fmha-fwd -s=9 -s_knew=10", "-s_knew must be from -1 to the 9 keys"},
      {"warpkiln fmha-fwd -pack_gqa=x", "-pack_gqa must be one of"},
      {"warpkiln fmha-fwd -mode=1 -s=9 -s_kpad=8", "only 8 rows"},
      {"warpkiln bench --options colour=3", "an option must be"},
      {"warpkiln tune --most 0", "--most must be"},
      {attend + "--splits 129", "splits must be from 1 to 128"},
      {"warpkiln compile attention", "--target"},
      {"warpkiln compile attention --target sm_10", "sm_90a"},
      {"warpkiln compile attention --target cpu --dim 4294967360", "from 1 to 576"},
      {"warpkiln compile attention --target cpu --schedule colour=3", "colour"},
      {"warpkiln compile attention --target cpu --skip lunch -o out", "--skip must be a pass of cpu"},
      {"warpkiln opt q.npy -o out", "q.npy: "},
      {"warpkiln opt q.npy --pass simplify", "--pass needs --target"},
      {"warpkiln bench nothing-such", "no suite or case matches"},
      {"warpkiln bench backward prefill", "runs apart from the others"},
      {"warpkiln tune backward", "tune is for the forward pass"},
      {"warpkiln compile attention --target cpu --gradient bias", "needs --bias"},
      {"warpkiln compile attention --target cpu --gradient q --dtype e4m3", "in the backward pass"},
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
  const Outcome outcome = run("warpkiln attention in.safetensors --scale 3e38 --check");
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

TEST_F(Commands, CompileAndBenchTakeTheBackwardPass) {
  EXPECT_THAT(output_of("warpkiln compile attention --target sm_90a --gradient kv --emit tile"),
              HasSubstr("key_sweep"));
  EXPECT_THAT(
      output_of("warpkiln bench --backward --device sim:sm_80 --batch 1 --heads 1 --seq-q 20 --dim 16 --rounds 1"),
      ContainsRegex("backward/.* bf16 .*FLOP/s"));
  EXPECT_THAT(output_of("warpkiln bench --backward --device sim:sm_90a --batch 1 --heads 1 --seq-q 20 --dim 16 "
                        "--rounds 1 --schedule qkv: v:depth=1"),
              ContainsRegex("0. .*FLOP/s.*1. .*FLOP/s"));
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
  write(
      "cases.csv",
      "suite,name,batch,seq_q,seq_k,heads,kv_heads,dim,dim_v,dtype,mask,options\n"
      "mine,a,1,8,8,1,1,64,64,f16,none,\nmine,b,1,8,9,1,1,64,64,f16,none,\nmine,c,1,8,9,1,1,64,64,f16,none,pages=1\n");
  const Outcome outcome =
      run("warpkiln bench mine --cases cases.csv --dtype bf16 --device sim:sm_90a --rounds 1 --schedule k_depth=16 "
          "default");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out,
              ContainsRegex("mine/a bf16 +failed +[0-9.]+\\*.*mine/b bf16 +failed +[0-9.]+\\*.*geometric mean"));
  EXPECT_THAT(outcome.errors, HasSubstr("skipping mine/c"));
  EXPECT_THAT(output_of("warpkiln bench --list 'd128-s4k-*'"), testing::MatchesRegex("(prefill/d128-s4k-[^\n]*\n){2}"));
  EXPECT_THAT(output_of("warpkiln bench --list --seq 77"), HasSubstr("77"));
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

TEST_F(Commands, BenchRunsEveryOption) {
  for (const std::string options :
       {"window=20 sink_tokens=4 softcap=30 alibi dropout=0.1 bias", "prefix=9 document=30"}) {
    EXPECT_THAT(output_of("warpkiln bench --batch 2 --seq 64 --heads 1 --dim 16 --causal --device sim:sm_80 --rounds 1 "
                          "--ragged --options '" +
                          options + "'"),
                Not(HasSubstr("failed")));
  }
}

TEST_F(Commands, WarmUpNamesTheLineOfAMistake) {
  const auto of = [](const std::string& line) { return "printf '# mine\\n" + line + "\\n' | warpkiln warm-up - "; };
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"", "it lists no call"},
      {"attention --colour", "line 2: The following argument was not expected: --colour"},
      {"attention --dim {64,600}", "line 2: the dim of q must be from 1 to 576, but is 600"},
      {"attention --heads 3 --kv-heads 2", "--heads must be a multiple of --kv-heads"},
      {"attention --batch 2000000000 --seq-q 2000000", "q must "},
      {"attention --append", "--append needs --kv-lengths"},
      {"matmul --m {1..4", "braces must close"},
      {"matmul --m {4..1}", "a range must rise"},
      {"matmul --m {1...4}", "a range must be FIRST..LAST"},
      {"matmul --m {1..9223372036854775807}", "at most 10000 lines"},
  };
  for (const auto& [line, message] : mistakes) expect_failure(2, of(line) + "--device cpu", message);
  expect_failure(2, of("matmul") + "--device sim:sm_80", "kept on disk");
  expect_failure(2, of("matmul") + "--device cpu --gpu sm_80", "both are given");
  expect_failure(2, of("matmul") + "--gpu sm_80", "multiprocessors must be");
}

TEST_F(Commands, ALatentCacheHasAKernelOfItsOwn) {
  const std::string compile = "warpkiln compile attention --target sm_90a --emit tile --explain --seq-q 1 --seq-k 99 ";
  EXPECT_THAT(run(compile + "--dim 576 --dim-v 512 --latent").errors, HasSubstr("v_depth=0"));
  EXPECT_THAT(run(compile + "--dim 576 --dim-v 512").errors, HasSubstr("v_depth=2"));
  expect_failure(2, "warpkiln compile attention --target sm_90a --dim 64 --dim-v 128 --latent", "--latent needs");
}

using CommandKernels = Commands;

TEST_F(CommandKernels, WarmUpLeavesTheCExampleNothingToCompile) {
  const std::string script =
      "export WARPKILN_CACHE_DIR=\"$FOLDER/cache\"; "
      "echo attention --dtype f32 --dim 32 --batch 3 --heads 4 --kv-heads 2 --seq-q 1 --seq-k 20 --page-size 4 "
      "--kv-lengths --append | warpkiln warm-up - --device cpu && WARPKILN_COMPILE=0 '" WARPKILN_EXAMPLE "' 2>&1";
  EXPECT_THAT(output_of(script), AllOf(HasSubstr("0 wrong results"), Not(HasSubstr("interpreter"))));
}

TEST(Words, BracesStandForEachChoice) {
  EXPECT_THAT(expand_braces("a{,b} {8..20..8}{1..1}."), testing::ElementsAre("a 81.", "a 161.", "ab 81.", "ab 161."));
  EXPECT_THAT(words_in(" a\t b\r"), testing::ElementsAre("a", "b"));
}

TEST_F(Commands, TuneStoresAScheduleThatLaterCallsUse) {
  const std::string cache = "export WARPKILN_CACHE_DIR=\"$FOLDER/cache\"; ";
  const std::string explain = cache + "warpkiln compile attention --target sm_80 --dim 16 --emit tile --explain ";
  const auto is_tuned = [&](const std::string& flags) {
    const Outcome outcome = run(explain + flags);
    EXPECT_EQ(outcome.status, 0) << outcome.errors;
    return outcome.errors.find("warpkiln tune") != std::string::npos;
  };
  EXPECT_THAT(output_of(cache + "warpkiln tune --seq 24 --heads 1 --dim 16 --device sim:sm_80 --most 2"),
              HasSubstr("stored in"));
  EXPECT_TRUE(is_tuned("--seq-q 32"));
  EXPECT_FALSE(is_tuned("--seq-q 33"));
  EXPECT_FALSE(is_tuned("--seq-q 32 --causal"));

  // A schedule that no table would choose shows that calls read the file.
  const std::optional<std::string> usual_cache = environment("WARPKILN_CACHE_DIR");
  setenv("WARPKILN_CACHE_DIR", path("cache").c_str(), 1);
  runtime::Tuning tuning = runtime::read_tunings().at(0);
  tuning.choice = kernels::describe(kernels::amend({}, tuning.choice + " keys=48"));
  runtime::store_tuning(tuning);
  usual_cache ? setenv("WARPKILN_CACHE_DIR", usual_cache->c_str(), 1) : unsetenv("WARPKILN_CACHE_DIR");
  EXPECT_THAT(
      output_of(cache + "warpkiln fmha-fwd -device=sim:sm_80 -prec=bf16 -b=1 -h=1 -s=20 -d=16 -kname=1 -repeat=1"),
      ContainsRegex("keys=48.*valid:y"));
  EXPECT_THAT(output_of(cache + "warpkiln cache list"), ContainsRegex("^tuned for bf16 [^\n]*keys=48[^\n]*\n$"));

  const std::string whole = read("cache/tuning-v1.txt");
  for (const std::string& damaged :
       {whole.substr(0, whole.size() / 2), std::string(whole).replace(whole.find("=48"), 3, "=32")}) {
    write("cache/tuning-v1.txt", damaged);
    EXPECT_FALSE(is_tuned("--seq-q 32"));
  }
  write("cache/tuning-v1.txt", "\xff\t\t\n" + whole);
  EXPECT_TRUE(is_tuned("--seq-q 32"));
  EXPECT_THAT(output_of(cache + "warpkiln cache clear && warpkiln cache"), HasSubstr("tuned    0\n"));
}

TEST_F(Commands, FmhaFwdPrintsItsLine) {
  const std::string small = "warpkiln fmha-fwd -device=sim:sm_80 -h=3 -d=16 -warmup=0 -repeat=1 ";
  EXPECT_THAT(output_of(small + "-s=9 -s_k=20 -mask=b:4,1,2 -bias=a:1 -lse=1 -p_drop=0.2 -drop_prefs=1 -operm=0"),
              testing::MatchesRegex(
                  R"(\[fp16\|batch\|bhsd-bshd\] b:2, h:3/3, s:9/20, d:16/16, scale_s:0.25, bias:alibi\[1\], )"
                  R"(p_drop:0.2, lse:1, qscale:n, mask:b\(4:1\), v:r, [0-9.]+ ms, [0-9.]+ TFlops, [0-9.]+ GB/s, )"
                  "valid:y\n"));
  EXPECT_THAT(
      output_of(small + "-mode=1 -s=9,3 -s_k=20,0 -s_kpad=24 -s_qpad=9 -mask=xb:5 -bias=e:1 -iperm=0 -vlayout=c"),
      ContainsRegex(R"(group\|bshd-bhsd.* s:9/20\(24\),.* mask:b\(2:2\), v:c, .*valid:y)"));
  EXPECT_THAT(output_of(small + "-s=9 -q_eff_lens=4 -kv_eff_lens=9,5 -mask=2 -init=ui -json=1"), HasSubstr("valid:y"));
  EXPECT_THAT(read("fmha_fwd.json"), HasSubstr("\"valid\": true"));
  EXPECT_THAT(output_of(small + "-mode=1 -s=9 -s_kpad=9 -v=0"), HasSubstr("s:9/9(9),"));
  EXPECT_THAT(output_of(small + "-s=9 -s_k=0 -v=0"), Not(HasSubstr("valid")));
  EXPECT_THAT(output_of(small + "-b=2 -s=40 -prec=fp8 -qscale=ph -init=3"),
              testing::ContainsRegex("qscale:ph.*valid:y"));
  for (const std::string cache : {"-page_block_size=7 -num_splits=3 -s_knew=9 -rotary_dim=8 -mask=b",
                                  "-cache_batch_idx=1 -s_knew=-1 -rotary_dim=16 -rotary_interleaved=0 -pack_gqa=0",
                                  "-mode=1 -page_block_size=16 -num_splits=0"}) {
    EXPECT_THAT(output_of(fmt::format("{} -h_k=1 -s=3 -s_k=100 -init=nf {}", small, cache)), HasSubstr("valid:y"));
  }
  EXPECT_THAT(output_of("warpkiln fmha-fwd '-?'"), HasSubstr("-vlayout=r"));
}

TEST_F(Commands, TheMatrixHasEveryCaseAndItsSampleEveryPair) {
  const auto pairs_in = [](const std::string& cases) {
    std::set<std::pair<std::string_view, std::string_view>> pairs;
    for (const std::string_view line : split(cases, '\n')) {
      for (const std::string_view first : split(line, ' ')) {
        for (const std::string_view second : split(line, ' ')) pairs.emplace(first.substr(0, 12), second.substr(0, 12));
      }
    }
    return pairs.size();
  };
  EXPECT_EQ(output_of("warpkiln fmha-matrix --list | sort -u | grep -c ."), "1584\n");
  EXPECT_EQ(pairs_in(output_of("warpkiln fmha-matrix --list --sample")),
            pairs_in(output_of("warpkiln fmha-matrix --list")));
}

TEST_F(Commands, TheMatrixSamplePassesOnTheCpuAndTheSimulatedGpus) {
  EXPECT_THAT(output_of("warpkiln fmha-matrix --sample --device sim:sm_90a sim:sm_80 cpu"), HasSubstr("cases passed"));
}

TEST_F(Commands, TheMatrixSamplePassesOnTheSimulatedAmdChips) {
  EXPECT_THAT(output_of("warpkiln fmha-matrix --sample --with='-b=2 -h=2 -h_k=1 -s=33 -s_k=140' "
                        "--device sim:gfx1100 sim:gfx1201 sim:gfx942 sim:gfx1250"),
              HasSubstr("cases passed"));
}

TEST_F(Commands, TheMatrixSamplePassesOnAGpu) {
  if (runtime::best_device().uses_host_memory()) GTEST_SKIP() << "there is no GPU";
  EXPECT_THAT(output_of("warpkiln fmha-matrix --sample --device cuda"), HasSubstr("cases passed"));
}

TEST(Bench, CountsOnlyVisiblePairs) {
  const auto pairs = [](bool causal, const std::string& options) {
    const bench::Case shape{
        .batch = 2, .seq_q = 5, .seq_k = 5, .heads = 3, .dim = 16, .dim_v = 8, .causal = causal, .options = options};
    return shape.operations() / (2 * 2 * 3 * (16 + 8));
  };
  EXPECT_EQ(pairs(false, "bias"), 25);
  EXPECT_EQ(pairs(true, ""), 1 + 2 + 3 + 4 + 5);
  EXPECT_EQ(pairs(true, "window=2"), 1 + 2 + 2 + 2 + 2);
  EXPECT_EQ(pairs(true, "window=2 sink_tokens=2"), 1 + 2 + 3 + 4 + 4);
  EXPECT_EQ(pairs(true, "prefix=3"), 3 + 3 + 3 + 4 + 5);
  EXPECT_EQ(pairs(true, "document=3"), 1 + 2 + 3 + 1 + 2);
  const Tensor rows = Tensor::dense(nullptr, DType::f16, {2, 5, 3, 16});
  EXPECT_EQ(reference::visible_pairs(rows, rows, {.window = {1, 0}, .sink_tokens = 2}), 2 * 3 * 14);
}

}  // namespace
}  // namespace warpkiln::cli
