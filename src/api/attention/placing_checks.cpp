#include <cmath>
#include <limits>

#include "api/attention/cache_checks.h"
#include "api/attention/placing.h"
#include "api/attention/shapes.h"
#include "api/strided_copy.h"
#include "support/error.h"

namespace warpkiln::api {
namespace {

class MoveChecks {
 public:
  explicit MoveChecks(const TokenMove& move) : move_(move) {}

  void run() {
    check_tokens();
    if (move_.starts) {
      check_array("cu_seqlens", *move_.starts);
      check_offsets("cu_seqlens", *move_.starts, source_.shape[2]);
      batch_ = move_.starts->shape[0] - 1;
    }
    if (move_.page_table) check_array("page_table", *move_.page_table);
    if (move_.to_cache) cache_.emplace(destination_, move_.page_table, batch_);
    if (move_.rotary) check_rotary(*move_.rotary);
    if (move_.scale) check_scale(*move_.scale);
    check_positions();
  }

 private:
  void check_array(std::string_view name, const Tensor& array) const {
    const Operand operand(name, array);
    check_on_host_or_with(operand, move_.source);
    if (array.location == destination_.location) check_apart(move_.destination, operand);
  }

  void check_tokens() const {
    for (const Operand& operand : {move_.source, move_.destination}) {
      if (!numeric::is_fp8(operand.tensor().dtype)) check_float(operand.name(), operand.tensor().dtype);
    }
    if (source_.shape[1] != destination_.shape[1] || source_.shape[3] != destination_.shape[3]) {
      fail<ArgumentError>("{} must have the heads and dim of {}, but their shapes are {} and {}", move_.source.name(),
                          move_.destination.name(), shape_text(move_.source.tensor()),
                          shape_text(move_.destination.tensor()));
    }
    check_same_location(move_.destination, move_.source);
    check_writable(move_.destination);
    check_apart(move_.destination, move_.source);
  }

  void check_rotary(const Rotary& rotary) const {
    const Operand cos(cos_name_, rotary.cos, 2, "[positions, pairs]");
    const Operand sin(move_.to_cache ? "rotary_sin" : "sin", rotary.sin, 2, "[positions, pairs]");
    check_float(cos_name_, rotary.cos.dtype);
    check_same_type(sin, cos);
    check_shape(sin, rotary.cos);
    for (const Operand& table : {cos, sin}) check_array(table.name(), table.tensor());
    require(2 * rotary.cos.shape[1] <= source_.shape[3],
            "{} may have a column for each of the {} pairs in a dim of {}, but has {}", cos_name_, source_.shape[3] / 2,
            source_.shape[3], rotary.cos.shape[1]);
  }

  void check_scale(const RealOrTensor& scale) const {
    const std::string_view name = move_.scale_name;
    if (!numeric::is_fp8(destination_.dtype)) {
      fail<TypeError>("{} is for a cache of e4m3 or e5m2, but {} is {}", name, move_.destination.name(),
                      numeric::name(destination_.dtype));
    }
    if (const double* number = std::get_if<double>(&scale)) {
      using Limits = std::numeric_limits<float>;
      return require(std::abs(*number) >= Limits::min() && std::abs(*number) <= Limits::max(),
                     "{} must be within f32's range and not 0, but is {}", name, *number);
    }
    const auto& scales = std::get<Tensor>(scale);
    check_array(name, scales);
    check_float(name, scales.dtype);
    if (scales.rank <= 2) {
      const auto shape = with_rank(scales, 2).shape;
      if ((shape[0] == 1 || shape[0] == batch_) && (shape[1] == 1 || shape[1] == source_.shape[1])) return;
    }
    fail<ArgumentError>("{0} must be a number or have the shape [{2}] or [{1}, {2}], but has {3}", name, batch_,
                        source_.shape[1], shape_text(scales));
  }

  void check_positions() const {
    const Tensor* array = std::get_if<Tensor>(&move_.positions);
    if (array != nullptr) check_array(positions_name_, *array);
    const bool of_each = array != nullptr && array->rank == 2 && !move_.to_cache && !move_.starts;
    if (of_each) {
      check_integers(positions_name_, *array);
      require((array->shape[0] == batch_ || array->shape[0] == 1) && array->shape[1] == source_.shape[2],
              "positions of every token must have the shape [{}, {}], but have {}", batch_, source_.shape[2],
              shape_text(*array));
    } else {
      check_integer_or_tensor(positions_name_, move_.positions, batch_);
    }

    const IntegerOrTensor starts = move_.starts ? IntegerOrTensor(*move_.starts) : std::int64_t{0};
    if (!is_on_host(move_.positions) || !is_on_host(starts)) return;
    for (std::int64_t sequence = 0; sequence < batch_; ++sequence) {
      const std::int64_t tokens =
          move_.starts ? integer_on_host(starts, sequence + 1) - integer_on_host(starts, sequence) : source_.shape[2];
      for (std::int64_t run = 0; run < (of_each ? tokens : 1); ++run) {
        check_run(sequence, integer_on_host(move_.positions, sequence, run), of_each ? 1 : tokens);
      }
    }
  }

  /// Of tokens at consecutive positions.
  void check_run(std::int64_t sequence, std::int64_t first, std::int64_t tokens) const {
    require(first >= 0, "{} must be 0 or more, but is {} for sequence {}", positions_name_, first, sequence);
    const auto check_fits = [&](std::string_view name, std::int64_t room) {
      require(tokens == 0 || first <= room - tokens,
              "{} has room for {} positions, but sequence {} needs {} from {} on", name, room, sequence, tokens, first);
    };
    if (move_.rotary) check_fits(cos_name_, move_.rotary->cos.shape[0]);
    if (!cache_) return;
    check_fits(move_.destination.name(), cache_->room());
    cache_->check_pages(sequence, first, first + tokens);
  }

  const TokenMove& move_;
  std::string_view positions_name_ = move_.to_cache ? "kv_lengths" : "positions";
  std::string_view cos_name_ = move_.to_cache ? "rotary_cos" : "cos";
  Tensor source_ = heads_first(move_.source.tensor(), move_.layout);
  Tensor destination_ = heads_first(move_.destination.tensor(), move_.layout);
  std::int64_t batch_ = source_.shape[0];
  std::optional<CacheChecks> cache_;
};

}  // namespace

void check_move(const TokenMove& move) { MoveChecks(move).run(); }

}  // namespace warpkiln::api
