#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <filesystem>

#include "cli/files/disk.h"
#include "cli/files/npy.h"
#include "cli/files/safetensors.h"
#include "support/files.h"

namespace warpkiln::files {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::string npy(const std::string& header, const std::string& data = "", int version = 1) {
  return "\x93NUMPY" + little_endian(version, 2) + little_endian(header.size(), version == 1 ? 2 : 4) + header + data;
}

std::string npy_of(const std::string& descr, const std::string& shape, const std::string& data) {
  return npy(fmt::format("{{'descr': {}, 'fortran_order': False, 'shape': {}, }}\n", descr, shape), data);
}

std::string safetensors(const std::string& header, const std::string& data = "") {
  return little_endian(header.size(), 8) + header + data;
}

std::string entry(const std::string& name, const std::string& dtype, const std::string& shape, int begin, int end) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", name, dtype, shape, begin, end);
}

TEST(Npy, OrderAndByteOrderAreUndone) {
  for (const int version : {1, 2, 3}) {
    const Array array =
        read_npy(npy(R"({"shape":(2L,3L),"fortran_order":True,"descr":">f2"})", "AaDdBbEeCcFf", version));
    EXPECT_EQ(array.dtype, DType::f16);
    EXPECT_THAT(array.shape, ElementsAre(2, 3));
    EXPECT_EQ(array.bytes(), "aAbBcCdDeEfF");
  }
}

TEST(Npy, RawBytesNeedTheirTypeStated) {
  for (const char* descr : {"'<V2'", "'|V2'", "'<u2'"}) {
    EXPECT_EQ(read_npy(npy_of(descr, "()", "ab"), DType::bf16).dtype, DType::bf16);
    EXPECT_THAT([&] { read_npy(npy_of(descr, "()", "ab")); }, ThrowsMessage<TypeError>(HasSubstr("--dtype bf16")));
  }
  EXPECT_THAT([] { read_npy(npy_of("'<f2'", "()", "ab"), DType::bf16); },
              ThrowsMessage<TypeError>(HasSubstr("are f16, but --dtype says bf16")));
}

TEST(Npy, IsWrittenAsNumPyWritesIt) {
  const std::string text = "{'descr': '<f4', 'fortran_order': False, 'shape': (5,), }";
  EXPECT_EQ(npy_header(Array::zeros(DType::f32, {5})), npy(text + std::string(117 - text.size(), ' ') + "\n"));
}

TEST(Npy, FaultsAreNamed) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "not an .npy file"},
      {"\x93NUMPY\1", "cut short inside its header"},
      {npy("{}", "", 4), "version must be 1.0, 2.0 or 3.0, but is 4.0"},
      {"\x93NUMPY\2\0\xff\xff\xff\xff"s, "at most 100 MB"},
      {npy("{'descr': '<f4', 'shape': ()}", "abcd"), "lacks one"},
      {npy("{'shape': (), 'shape': ()}"), "repeated key \"shape\""},
      {npy("{'descr"), "a closed string"},
      {npy("{} \x1b"), R"(its end at "\x1b")"},
      {npy_of("'<f4'", "(2,)", "1234567"), "cut short: its header promises 8 bytes of data, but 7 follow"},
      {npy_of("'<f4'", "(2,)", "123456789"), "inconsistent"},
      {npy_of("'<f4'", "(-1,)", ""), "a length from 0"},
      {npy_of("'<f4'", "(99999999999999999999,)", ""), "a length from 0"},
      {npy_of("'<f4'", "(4294967296, 4294967296)", ""), "too many elements"},
      {npy_of("'<f4'", "(1, 1, 1, 1, 1, 1)", "abcd"), "at most 5 axes"},
      {npy_of("'|O'", "()", ""), "type \"|O\" is not supported"},
      {npy_of("[('a', '<f4')]", "()", "abcd"), "records"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT([&] { read_npy(each.first); }, ThrowsMessage<ArgumentError>(HasSubstr(each.second)));
  }
}

TEST(Safetensors, NothingNeedBeAlignedOrPadded) {
  std::string header = "{" + entry("three", "U8", "[3]", 0, 3) + "," + entry("wide", "F32", "[]", 3, 7) + "," +
                       entry("nibbles", "F4", "[2,32]", 7, 39) + "," + entry("scales", "F8_E8M0", "[1]", 39, 40) + "," +
                       entry("none", "I16", "[0,9]", 3, 3) + R"(,"__metadata__":{"a":"b"}})";
  for (int padding = 0; padding < 3; ++padding, header += ' ') {
    const std::string bytes = safetensors(header, "abcWIDE" + std::string(32, 'n') + "s");
    const Safetensors file(bytes);
    EXPECT_EQ(file.read("wide").bytes(), "WIDE");
    EXPECT_THAT(file.read("nibbles"), testing::FieldsAre(DType::e2m1, ElementsAre(2, 32), testing::SizeIs(32)));
    EXPECT_THAT(file.read("scales"), testing::FieldsAre(DType::e8m0, ElementsAre(1), ElementsAre('s')));
    EXPECT_THAT([&] { return file.read("none"); }, ThrowsMessage<TypeError>(HasSubstr("I16 is not supported")));
    EXPECT_THAT([&] { return file.read("q"); }, ThrowsMessage<ArgumentError>(HasSubstr("no tensor named \"q\"")));
  }
}

TEST(Safetensors, FaultsAreNamed) {
  const std::string a = entry("a", "U8", "[2]", 0, 2);
  const auto only = [](const std::string& entries, const std::string& data = "") {
    return safetensors("{" + entries + "}", data);
  };
  const std::vector<std::pair<std::string, std::string>> cases{
      {"1234567", "only 7 bytes"},
      {little_endian(100'000'001, 8), "limit of 100 MB"},
      {little_endian(3, 8) + "{}", "cut short inside its header"},
      {safetensors("{]"), "not valid JSON"},
      {safetensors("{\"\xff\":1}"), "not valid JSON"},
      {safetensors("[]"), "must be a JSON object"},
      {safetensors(std::string(100000, '[')), "nest at most"},
      {only(a + "," + a, "ab"), "repeats the name \"a\""},
      {only(R"("a":1)"), "tensor \"a\": it must have a dtype"},
      {only(entry("a", "F7", "[]", 0, 1), "a"), "dtype \"F7\" is unknown"},
      {only(entry("a", "U8", "[-1]", 0, 1), "a"), "shape must hold integers"},
      {only(entry("a", "U8", "[1.0]", 0, 1), "a"), "shape must hold integers"},
      {only(entry("a", "U8", "[4294967296,4294967296]", 0, 0)), "too many elements"},
      {only(entry("a", "F4", "[3]", 0, 2), "ab"), "whole bytes"},
      {only(entry("a", "F32", "[2]", 0, 4), "abcd"), "take 8 bytes, but its data_offsets are [0, 4]"},
      {only(a + "," + entry("b", "U8", "[2]", 1, 3), "abc"), "\"b\" starts at byte 1 instead of 2"},
      {only(a + "," + entry("b", "U8", "[2]", 3, 5), "abcde"), "\"b\" starts at byte 3 instead of 2"},
      {only(a, "a"), "cut short"},
      {only(a, "abc"), "inconsistent"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT([&] { return Safetensors(each.first); }, ThrowsMessage<ArgumentError>(HasSubstr(each.second)));
  }
}

TEST(Disk, AReplacedFileKeepsItsLinkAndItsMode) {
  const TemporaryFolder folder;
  const std::string real = folder.path() + "/real";
  const std::string link = folder.path() + "/link";
  write_whole(real, {"old"});
  ASSERT_EQ(chmod(real.c_str(), 0640), 0);
  std::filesystem::create_symlink("real", link);
  write_whole(link, {"n", "", "ew"});
  EXPECT_EQ(InputFile(real).bytes(), "new");
  EXPECT_EQ(std::filesystem::status(real).permissions(), std::filesystem::perms{0640});
  EXPECT_THAT(list_folder(folder.path()), ElementsAre("link", "real"));
}

}  // namespace
}  // namespace warpkiln::files
