#include <gtest/gtest.h>

#include "fuzz/properties.h"
#include "support/files.h"

namespace warpkiln::fuzz {
namespace {

/// A file whose name starts with "bad" must be refused, and any other accepted. Cut short, it may go either way.
void replay(const std::string& corpus, bool (*check)(std::string_view)) {
  const std::string folder = WARPKILN_SOURCE_FOLDER "/tests/fuzz/corpus/" + corpus;
  const std::vector<std::string> names = list_folder(folder);
  ASSERT_FALSE(names.empty());
  for (const std::string& name : names) {
    SCOPED_TRACE(name);
    const std::string input = read_file(folder + "/" + name).value();
    EXPECT_EQ(check(input), !name.starts_with("bad"));
    for (std::size_t size = 0; size < input.size(); size += 1 + input.size() / 100) {
      EXPECT_NO_THROW(check(input.substr(0, size))) << "cut to " << size << " bytes";
    }
  }
}

TEST(Corpus, Npy) { replay("npy", check_npy); }
TEST(Corpus, Safetensors) { replay("safetensors", check_safetensors); }
TEST(Corpus, Ir) { replay("ir", check_ir); }

}  // namespace
}  // namespace warpkiln::fuzz
