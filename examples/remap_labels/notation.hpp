// Numbers as spreadsheets write them, with either decimal mark and with separated thousands.
#pragma once

#include "number.hpp"

inline char other_mark(char mark) { return mark == '.' ? ',' : '.'; }

/// Strips blanks, quotes, and the ' or = with which a spreadsheet marks a cell as text.
std::string trim_cell(std::string cell);

/// Whether a cell is written like a number, and so is data even if it turns out to be bad data.
bool looks_numeric(const std::string& cell);

/// The decimal mark that a cell implies: '.', ',' or 0 if it does not tell, as with 7 or 1,250.
char implied_mark(const std::string& cell, bool is_label);

std::optional<example::number> parse_cell(const std::string& cell, char decimal_mark);
