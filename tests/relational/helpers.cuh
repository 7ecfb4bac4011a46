// Random key columns, with the same keys as ordinary C++ values for the standard library.
#pragma once

#include <map>
#include <optional>
#include <string>

#include <cubby/relational.cuh>

#include "support/test.cuh"

namespace test {

/// `hot` gives nine rows in ten one key.
enum class spread : u8 { even, hot, sorted, unique };

inline std::vector<u32> random_numbers(std::size_t rows, u32 distinct, spread kind, u32 seed) {
  std::mt19937 random(seed);
  std::vector<u32> numbers = sequence<u32>(rows);
  if (kind == spread::unique) {
    std::shuffle(numbers.begin(), numbers.end(), random);
    return numbers;
  }
  for (u32& number : numbers)
    number = kind == spread::hot && random() % 10 != 0 ? 0 : static_cast<u32>(random() % distinct);
  return kind == spread::sorted ? sorted(numbers) : numbers;
}

/// Empty for 0. Others have up to 45 bytes, zeros among them, and differ only near their ends.
inline std::string word_for(u32 number) {
  return number == 0
             ? ""
             : std::string(number % 5 * 9, number % 3 == 0 ? '\0' : 'x') + std::to_string(number);
}

template <class Offset, class Space>
struct string_buffers {
  /// The offsets start past 0, as those of a slice do.
  string_buffers(const context<Space>& on, const std::vector<std::string>& words) {
    std::vector<Offset> ends{3};
    std::vector<char> text(3, '#');
    for (const std::string& word : words) {
      text.insert(text.end(), word.begin(), word.end());
      ends.push_back(static_cast<Offset>(text.size()));
    }
    offsets = on.put(ends);
    bytes = on.put(text);
  }

  [[nodiscard]] auto column() const { return cubby::strings(offsets, bytes); }

  cubby::buffer<Offset, Space> offsets;
  cubby::buffer<char, Space> bytes;
};

template <class Space, class Strings>
std::vector<std::string> words_in(const context<Space>& on, const Strings& column) {
  const auto offsets = on.get(column.offsets);
  const auto bytes = on.get(column.bytes);
  std::vector<std::string> words;
  for (std::size_t i = 0; i + 1 < offsets.size(); ++i)
    words.emplace_back(bytes.begin() + offsets[i], bytes.begin() + offsets[i + 1]);
  return words;
}

// Each kind of key makes its columns from numbers, so that equal numbers give equal keys and others
// differ.

/// Small numbers become keys whose bits equal the table's sentinels.
template <class T, class Space>
struct integer_keys {
  using type = T;
  static bool is_null(u32) { return false; }

  integer_keys(const context<Space>& on, const std::vector<u32>& numbers)
      : values(on.put(mapped(numbers, [](u32 n) { return static_cast<T>(~T(n)); }))) {}
  [[nodiscard]] const auto& columns() const { return values; }

  cubby::buffer<T, Space> values;
};

template <class Space>
struct string_keys : string_buffers<std::int32_t, Space> {
  using type = cubby::string_key;
  static bool is_null(u32) { return false; }

  string_keys(const context<Space>& on, const std::vector<u32>& numbers)
      : string_buffers<std::int32_t, Space>(on, mapped(numbers, word_for)) {}
  [[nodiscard]] auto columns() const { return this->column(); }
};

/// The mask's first bit is 5.
inline std::vector<u8> mask_of(const std::vector<u32>& numbers, bool (*is_null)(u32)) {
  std::vector<u8> mask((numbers.size() + 12) / 8);
  for (std::size_t i = 0; i < numbers.size(); ++i)
    mask[(i + 5) / 8] |= (is_null(numbers[i]) ? 0 : 1) << (i + 5) % 8;
  return mask;
}

/// What lies under a null differs from row to row.
template <class Space>
struct nullable_keys {
  using type = int;
  static bool is_null(u32 number) { return number == 2; }

  nullable_keys(const context<Space>& on, const std::vector<u32>& numbers)
      : values(on.put(mapped(numbers,
                             [&, row = std::make_shared<int>()](u32 n) {
                               return is_null(n) ? ++*row : static_cast<int>(n);
                             }))),
        mask(on.put(mask_of(numbers, is_null))) {}
  [[nodiscard]] auto columns() const { return cubby::nullable(values, mask, 5); }

  cubby::buffer<int, Space> values;
  cubby::buffer<u8, Space> mask;
};

template <class Space>
struct mixed_keys {
  using type = cubby::composite_key<u8, cubby::string_key, double>;
  static bool is_null(u32 number) { return number == 4; }

  mixed_keys(const context<Space>& on, const std::vector<u32>& numbers)
      : low(on.put(mapped(numbers, [](u32 n) { return static_cast<u8>(n % 2); }))),
        middle(on, mapped(numbers, [](u32 n) { return word_for(n / 2 % 50); })),
        high(on.put(mapped(numbers, [](u32 n) { return static_cast<double>(n - n % 100); }))),
        mask(on.put(mask_of(numbers, is_null))) {}
  [[nodiscard]] auto columns() const {
    return cubby::key_columns(low, cubby::nullable(middle.column(), mask, 5), high);
  }

  cubby::buffer<u8, Space> low;
  string_buffers<std::int64_t, Space> middle;
  cubby::buffer<double, Space> high;
  cubby::buffer<u8, Space> mask;
};

/// Calls `check(numbers)` for small and large tables of each spread.
template <class Check>
void for_each_random_table(const Check& check) {
  u32 seed = 0;
  for (const std::size_t rows : {0, 1, 700, is_brief() ? 6000 : 40'000}) {
    for (const u32 distinct : {1, 9, 600, 30'000}) {
      const auto kind = static_cast<spread>((seed + seed / 4) % 4);
      CAPTURE(rows, distinct, kind, seed);
      const auto numbers = random_numbers(rows, distinct, kind, seed++);
      if (!is_brief() || rows > 700 || distinct == 600) check(numbers);
    }
  }
}

/// A key with a poor hash.
struct clashing_key {
  u32 number;
  float unused;

  CUBBY_HD bool operator==(const clashing_key& other) const { return number == other.number; }
};

}  // namespace test

template <>
struct cubby::hash<test::clashing_key> {
  CUBBY_HD u32 operator()(const test::clashing_key& key) const { return key.number % 200; }
};
