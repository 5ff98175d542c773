#include <charconv>

#include "cli/common_flags.h"
#include "cli/layout/names.h"
#include "cli/layout/panels.h"
#include "numeric/dtype.h"
#include "support/error.h"

namespace warpkiln::cli {
namespace {

layout::Point read_shape(const std::string& text) {
  layout::Point extents{};
  const char* end = text.data() + text.size();
  const char* next = std::from_chars(text.data(), end, extents[0]).ptr;
  if (next != end && *next == 'x') next = std::from_chars(next + 1, end, extents[1]).ptr;
  require(next == end && extents[0] > 0 && extents[1] > 0, "--shape must be like 64x128, not \"{}\"", text);
  return extents;
}

class LayoutCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add("layout", from_,
              "One of " + layout_names() + ", with .T for its transpose; or a layout as the IR writes it",
              {.required = true});
    flags.add("to", to_, "A second layout, to plan the conversion to");
    flags.add("--shape", shape_, "Rows and columns, as 64x128; by default the least that fit");
    flags.add("--dtype", dtype_, "The elements' type", {.choices = {"f32", "f16", "bf16", "e4m3", "e5m2"}});
    flags.add("--svg", svg_, "Write SVG in place of text; an output named *.svg implies it");
    flags.add("-o,--output", output_, "A file to write, in place of the standard output");
  }

  Status run() override {
    const int bits = numeric::bits(numeric::dtype_named(dtype_).value_or(DType::f16));
    std::vector<std::string> texts{from_};
    if (to_) texts.push_back(*to_);
    const auto layouts = read_layouts(texts, shape_ ? std::optional(read_shape(*shape_)) : std::nullopt, bits);

    Picture picture{draw_layout(to_ ? "from" : "layout", layouts[0], bits)};
    if (to_) {
      picture.push_back(draw_layout("to", layouts[1], bits));
      for (Panel& panel : draw_conversion(layouts[0], layouts[1], bits)) picture.push_back(std::move(panel));
    }
    write_text(output_, svg_ || output_.ends_with(".svg") ? as_svg(picture) : as_text(picture));
    return Status::done;
  }

 private:
  std::string from_;
  std::optional<std::string> to_;
  std::optional<std::string> shape_;
  std::string dtype_ = "f16";
  bool svg_ = false;
  std::string output_;
};

}  // namespace

std::unique_ptr<Command> layout_command() { return std::make_unique<LayoutCommand>(); }

}  // namespace warpkiln::cli
