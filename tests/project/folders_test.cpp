// The rules that keep the compiler general, and the simulator independent of it.
#include <gtest/gtest.h>

#include <cctype>
#include <filesystem>
#include <map>
#include <set>
#include <sstream>
#include <string>

#include "support/files.h"

namespace warpkiln {
namespace {

using Names = std::set<std::string>;

/// What each folder of src/ may include. To that add `open_to_all`, and whatever those that it lists may include.
const std::map<std::string, Names> may_use{
    {"support", {}},
    {"numeric", {}},
    {"layout", {}},
    {"ir", {"layout"}},
    {"target", {"ir"}},
    {"lang", {"ir"}},
    {"passes", {"ir", "target"}},
    {"emit", {"ir", "target"}},
    {"sim", {"ir"}},
    {"runtime", {"passes", "emit", "sim"}},
    {"kernels", {"lang", "target"}},
    {"reference", {}},
    {"api", {"runtime", "kernels", "reference"}},
};
const Names open_to_all{"support", "numeric", "warpkiln"};
const Names know_attention{"kernels", "reference", "api"};

Names allowed_in(const std::string& folder) {
  Names allowed = open_to_all;
  allowed.insert(folder);
  for (const std::string& used : may_use.at(folder)) allowed.merge(allowed_in(used));
  // The simulator checks the compiler, and so shares none of its ideas of layouts and chips.
  if (folder == "sim") allowed.erase("layout");
  return allowed;
}

/// The text of each file under a folder of the project, by path.
std::map<std::string, std::string> files_under(const std::string& folder) {
  std::map<std::string, std::string> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(WARPKILN_SOURCE_FOLDER "/" + folder)) {
    if (entry.is_regular_file()) files[entry.path()] = read_file(entry.path()).value();
  }
  return files;
}

/// The first part of each path that is included in quotes.
Names included_folders(const std::string& text) {
  const std::string directive = "#include \"";
  Names folders;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(directive)) continue;
    line.erase(0, directive.size());
    folders.insert(line.find("..") == std::string::npos ? line.substr(0, line.find('/')) : line);
  }
  return folders;
}

/// In lower case, split at underscores and capitals too.
Names words_of(const std::string& text) {
  Names words;
  std::string word;
  unsigned char last = ' ';
  for (const unsigned char letter : text + " ") {
    if (std::isalpha(letter) == 0 || (std::isupper(letter) != 0 && std::islower(last) != 0)) {
      words.insert(word);
      word.clear();
    }
    if (std::isalpha(letter) != 0) word += static_cast<char>(std::tolower(letter));
    last = letter;
  }
  return words;
}

TEST(Folders, AreAllInTheTable) {
  for (const std::string& folder : list_folder(WARPKILN_SOURCE_FOLDER "/src"))
    EXPECT_TRUE(may_use.contains(folder)) << folder;
}

TEST(Folders, IncludeOnlyWhatTheTableAllows) {
  for (const auto& [folder, used] : may_use) {
    const Names allowed = allowed_in(folder);
    for (const auto& [path, text] : files_under("src/" + folder)) {
      for (const std::string& included : included_folders(text)) {
        EXPECT_TRUE(allowed.contains(included)) << path << " includes from " << included;
      }
    }
  }
}

TEST(Folders, PublicHeadersIncludeNothingPrivate) {
  for (const auto& [path, text] : files_under("include")) {
    for (const std::string& included : included_folders(text)) EXPECT_EQ(included, "warpkiln") << path;
  }
}

TEST(Folders, BelowTheKernelsKnowNothingOfAttention) {
  for (const auto& [folder, used] : may_use) {
    if (know_attention.contains(folder)) continue;
    for (const auto& [path, text] : files_under("src/" + folder)) {
      const Names words = words_of(text);
      for (const char* word : {"attention", "softmax", "causal", "heads", "alibi", "lse"}) {
        EXPECT_FALSE(words.contains(word)) << path << " says " << word;
      }
    }
  }
}

}  // namespace
}  // namespace warpkiln
