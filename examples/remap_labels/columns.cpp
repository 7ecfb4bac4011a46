#include <algorithm>

#include <strings.h>

#include "columns.hpp"
#include "notation.hpp"

namespace {

using cells = std::vector<std::string>;

constexpr std::size_t none = -1;
constexpr const char* advice = "; choose with --label-column and --value-column";

std::string listed(const cells& names) {
  std::string list;
  for (std::size_t i = 0; i < names.size(); ++i) {
    list += (i == 0 ? "" : ", ") + std::to_string(i + 1);
    if (!names[i].empty()) list += " " + in_quotes(names[i]);
  }
  return list;
}

/// One of the two columns to find: its default name, and the user's choice if there is one.
struct column_spec {
  std::string word;
  std::string chosen;

  [[nodiscard]] bool matches_name(const std::string& name) const {
    const auto is = [&](const std::string& other) {
      return strcasecmp(trim_cell(name).c_str(), trim_cell(other).c_str()) == 0;
    };
    return chosen.empty() ? is(word) || is(word + "s") : is(chosen);
  }

  [[nodiscard]] std::size_t find(const cells& names, std::size_t line) const {
    std::size_t found = none;
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (!matches_name(names[i])) continue;
      if (found != none)
        throw table_error(line, "two columns are called " + in_quotes(names[i]) + advice);
      found = i;
    }
    if (found != none || chosen.empty()) return found;
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (chosen == std::to_string(i + 1)) return i;
    }
    throw table_error(line, "--" + word + "-column is " + in_quotes(chosen) +
                                ", but the columns are " + listed(names));
  }
};

/// Data begins with the first number, except in a header such as "label,2023,2024", or the ",0,1"
/// that pandas writes for columns without names.
bool is_data(const record& each, const record& last, const column_spec& label) {
  const cells& row = each.cells;
  bool is_numbering = row.size() > 1 && row[0].empty() && !last.cells[0].empty();
  for (std::size_t i = 1; i < row.size(); ++i) is_numbering &= row[i] == std::to_string(i - 1);
  const std::string& name = row[row[0].empty() ? 1 : 0];
  const bool names_labels = label.matches_name(name) && !looks_numeric(name);
  return !each.is_comment && !is_numbering && !names_labels &&
         std::any_of(row.begin(), row.end(), looks_numeric);
}

/// The names that `above` gives to the columns of `first`, or none if it can only be a title.
cells names_in(const record& above, const record& first, char separator) {
  cells names = above.cells;
  if (names.size() < 2 || (first.cells[0].empty() && names.size() < first.width())) return {};
  // R's write.table has no name for its row names. Between commas, a decimal comma looks the same.
  const bool may_be_from_r = !above.is_comment && (first.starts_quoted || separator != ',');
  if (may_be_from_r && names.size() + 1 == first.width()) names.insert(names.begin(), "");
  if (names[0] == "Unnamed: 0") names[0].clear();  // An index that pandas has read back.
  const bool may_be_prose = above.is_comment || separator == ' ';
  return may_be_prose && names.size() != first.cells.size() ? cells{} : names;
}

/// pandas numbers its rows from 0, and R from "1". Any other index may well hold the labels.
bool is_row_index(const std::vector<record>& data) {
  std::size_t next = data[0].starts_quoted && data[0].cells[0] == "1" ? 1 : 0;
  return std::all_of(data.begin(), data.end(),
                     [&](const record& each) { return each.cells[0] == std::to_string(next++); });
}

/// Chooses columns by name or by flag, and the rest by position if that is unambiguous.
layout choose_columns(const cells& names, const std::vector<record>& data,
                      const column_spec& labels, const column_spec& values) {
  const std::size_t line = data[0].line;
  std::size_t label = labels.find(names, line);
  std::size_t value = values.find(names, line);
  if (label == value) {  // A flag overrules the other column's name.
    if (labels.chosen.empty()) label = none;
    if (values.chosen.empty()) value = none;
  }
  const std::size_t needed = (label == none ? 1 : 0) + (value == none ? 1 : 0);
  if (needed == 0) return {names, label, value};

  std::vector<std::size_t> others;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const auto fills = [&](const record& each) {
      return i < each.width() && !each.cells[i].empty();
    };
    if (i != label && i != value && std::any_of(data.begin(), data.end(), fills))
      others.push_back(i);
  }
  const bool has_index = others.size() > needed && others[0] == 0 && names[0].empty() &&
                         !names[others[1]].empty() && (label != none || is_row_index(data));
  if (has_index) others.erase(others.begin());
  if (others.size() != needed) {
    throw table_error(line, "expected a label and a value, but found " +
                                std::to_string(others.size() + 2 - needed) + " column(s) of data" +
                                (others.size() < needed ? "" : " among " + listed(names) + advice));
  }
  if (label == none) label = others.front();
  if (value == none) value = others.back();
  // "area,label" has its labels second, but "id,label" gives each id a new label.
  if (label > value && labels.chosen.empty() && values.chosen.empty()) {
    throw table_error(line,
                      "the labels could be in either of the columns " + listed(names) + advice);
  }
  return {names, label, value};
}

}  // namespace

layout find_layout(std::vector<record>& records, char separator, const table_format& format) {
  const column_spec labels{"label", format.label_column};
  const column_spec values{"value", format.value_column};
  const auto first = std::find_if(records.begin(), records.end(), [&](const record& each) {
    return is_data(each, records.back(), labels);
  });
  if (first == records.end()) throw table_error(1, "there is no row with a label and a value");

  const std::vector<record> preamble(records.begin(), first);

  // The header is the last row above the data, unless an earlier one has more of the names sought.
  const auto count_matches = [&](const cells& row) {
    return std::count_if(row.begin(), row.end(), [&](const std::string& name) {
      return labels.matches_name(name) || values.matches_name(name);
    });
  };
  cells names(first->cells.size());
  for (const record& above : preamble) {
    const cells found = names_in(above, *first, separator);
    if (!found.empty() && count_matches(found) >= count_matches(names)) names = found;
  }

  // Files that were joined repeat their header.
  const auto is_not_data = [&](const record& each) {
    return each.is_comment ||
           std::any_of(preamble.begin(), preamble.end(), [&](const record& above) {
             return !above.is_comment && above.cells == each.cells;
           });
  };
  records.erase(std::remove_if(records.begin(), records.end(), is_not_data), records.end());
  return choose_columns(names, records, labels, values);
}
