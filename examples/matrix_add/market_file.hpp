// A Matrix Market file, kept as text: its header decides the value type, and a pipe is read once.
#pragma once

#include <cubby/sparse/matrix_market.cuh>

#include "files.hpp"

struct bad_file : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class market_file {
 public:
  explicit market_file(const std::string& path) : file_(path), text_(file_.read_all()) {}

  [[nodiscard]] cubby::market_field field() const try {
    return cubby::parse_matrix_market_header(text_).field;
  } catch (const cubby::error& failure) {
    throw named(failure.what());
  }

  template <class T>
  [[nodiscard]] cubby::host_csr_matrix<T> matrix() const try {
    return cubby::parse_matrix_market<T>(text_);
  } catch (const cubby::error& failure) {
    throw named(failure.what());
  }

 private:
  /// cubby does not know the file's name, and calls it "the text".
  [[nodiscard]] bad_file named(std::string why) const {
    const std::string_view unnamed = "the text";
    const std::size_t at = why.find(unnamed);
    return bad_file{at == std::string::npos ? file_.name() + ": " + why
                                            : why.replace(at, unnamed.size(), file_.name())};
  }

  example::input_file file_;
  std::string text_;
};
