#include "ir/source_line.h"

#include "warpkiln/error.h"

namespace warpkiln::ir {
namespace {

struct NamesItsLine {};

template <typename Exception>
struct AtLine : Exception, NamesItsLine {
  AtLine(const std::string& line, const Exception& error) : Exception(line + ": " + error.what()) {}
};

}  // namespace

void rethrow_at(const SourceLine& line) {
  if (!line) throw;
  try {
    throw;
  } catch (const NamesItsLine&) {
    throw;
  } catch (const TypeError& error) {
    throw AtLine<TypeError>(*line, error);
  } catch (const ArgumentError& error) {
    throw AtLine<ArgumentError>(*line, error);
  }
}

}  // namespace warpkiln::ir
