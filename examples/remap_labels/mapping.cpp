#include <algorithm>

#include <cubby/core/files.cuh>

#include "files.hpp"
#include "mapping.hpp"

namespace {

dtype choose_type(const std::vector<table_row>& rows, const options& chosen, dtype label_type) {
  for (const dtype type : {label_type, {'i', 8}, {'u', 8}}) {
    const auto holds = [&](const table_row& row) { return type.encode(row.value).has_value(); };
    if (chosen.fill && !type.encode(*chosen.fill)) continue;
    if (std::all_of(rows.begin(), rows.end(), holds)) return type;
  }
  return {'f', 8};
}

mapping encode_rows(std::vector<table_row> rows, const options& chosen, dtype label_type) {
  const auto cannot_occur = [&](const table_row& row) {
    if (!row.label.fits(64, row.label.value < 0)) {
      throw table_error(row.line,
                        "the label " + in_quotes(row.label.text) + " is not a whole number");
    }
    return !label_type.encode(row.label);  // Label 300 is not label 44 of an 8-bit image.
  };
  rows.erase(std::remove_if(rows.begin(), rows.end(), cannot_occur), rows.end());

  const dtype type = chosen.type ? *chosen.type : choose_type(rows, chosen, label_type);
  mapping table{type, {}, chosen.fill ? type.encode(*chosen.fill) : std::nullopt};
  if (chosen.fill && !table.fill) {
    throw std::runtime_error("--missing " + chosen.fill->text + " does not fit " + type.name());
  }
  for (const auto& [line, label, value] : rows) {
    const auto word = type.encode(value);
    if (!word) throw table_error(line, in_quotes(value.text) + " does not fit " + type.name());
    if (table.values.emplace(label_type.encode(label).value_or(0), *word).first->second != *word) {
      throw table_error(line, "label " + label.text + " already has another value");
    }
  }
  return table;
}

}  // namespace

mapping read_mapping(const options& chosen, dtype label_type) {
  example::input_file file(chosen.table);
  const std::string text = cubby::decode_text(file.name(), file.read_all());
  try {
    return encode_rows(parse_table(text, chosen.format), chosen, label_type);
  } catch (const table_error& failure) {
    throw std::runtime_error(file.name() + ", " + failure.what());
  }
}
