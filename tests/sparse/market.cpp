#include <clocale>
#include <complex>
#include <filesystem>
#include <fstream>
#include <thread>

#include <cuda_fp16.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cubby/sparse/matrix_market.cuh>

#include "sparse/reference.cuh"
#include "support/allocation.cuh"

namespace {

/// While it is set, it sees each file that is synced, and returns an error number or 0.
int (*on_sync)(const std::filesystem::path&) = nullptr;

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's name is reserved
extern "C" int fsync(int descriptor) {
  if (on_sync == nullptr) return static_cast<int>(syscall(SYS_fsync, descriptor));
  errno = on_sync(std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor)));
  return errno == 0 ? 0 : -1;
}

namespace {

namespace fs = std::filesystem;
using cubby::market_format;
using cubby::market_symmetry;
using cubby::parse_matrix_market;
using complex = std::complex<double>;
using plain = test::reference<double>;
using host = test::context<host_space>;

std::string file_of(const std::string& kind, const std::string& body) {
  return "%%MatrixMarket matrix " + kind + "\n" + body;
}
std::string general(const std::string& body) { return file_of("coordinate real general", body); }

bool reads_as(const std::string& text, const plain& expected) {
  return test::matches(host(), parse_matrix_market<double>(text), expected);
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

std::string utf16_of(const std::u16string& text, bool big_endian = false) {
  std::string bytes;
  for (const char16_t unit : u"\ufeff" + text) {
    bytes += static_cast<char>(big_endian ? unit / 256 : unit % 256);
    bytes += static_cast<char>(big_endian ? unit % 256 : unit / 256);
  }
  return bytes;
}

std::string text_of(const fs::path& path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

class scratch_folder {
 public:
  scratch_folder() { fs::create_directory(path_); }
  ~scratch_folder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }
  fs::path operator/(const std::string& name) const { return path_ / name; }

 private:
  fs::path path_ =
      fs::temp_directory_path() / ("cubby_test_" + std::to_string(std::random_device()()));
};

fs::path test_data(const char* folder) {
  const char* root = std::getenv("CUBBY_TEST_DATA");
  if (root == nullptr) SKIP("CUBBY_TEST_DATA is not set");
  return fs::path(root) / "matrices" / folder;
}

}  // namespace

TEST_CASE("a file as people save it reads like a clean one") {
  const std::string clean = general("% note\n2 3 3\n2 1 -250\n1 3 1.5\n1 1 0\n");
  const std::string utf16 = utf16_of({clean.begin(), clean.end()});
  const std::string variant = GENERATE_COPY(
      clean, "\xef\xbb\xbf" + clean, utf16, clean + "\x1a", "\n\n" + clean,
      clean.substr(0, clean.size() - 1), replaced(clean, "\n", "\r\n"), replaced(clean, "\n", "\r"),
      replaced(clean, "\n", " \n\t\n  "), replaced(clean, " ", "\t"),
      replaced(clean, " ", "\xc2\xa0"), replaced(clean, "matrix coo", "MATRIX Coo"),
      replaced(clean, "%%", "%"), replaced(clean, "-250", "-2.5D+02"),
      replaced(clean, "1.5", "+.15e1 % why"), replaced(clean, "\n1 3", "\n% middle\n1.0 3.000e+00"),
      replaced(clean, "real", "double"), replaced(clean, "real", "float"));
  CAPTURE(variant);
  CHECK(reads_as(variant, plain{3, {{{0, 0}, {2, 1.5}}, {{0, -250}}}}));
}

TEST_CASE("UTF-16 is read as the same text in UTF-8 would be") {
  const bool big_endian = GENERATE(false, true);
  const std::u16string head =
      u"%%MatrixMarket matrix coordinate real general\n% \u884c\U0001d538\n";
  const std::string text = utf16_of(head + u"1 1 1\n1\u00a01 5\n", big_endian);
  CHECK(reads_as(text, plain{1, {{{0, 5}}}}));
  CHECK(reads_as(text + "\x1a", plain{1, {{{0, 5}}}}));
  CHECK_ERROR(parse_matrix_market<double>(utf16_of(head + u"1 1 1\n1 1 5\xdc00", big_endian)),
              cubby::parse_error, "line 4: this is not valid UTF-16");
}

TEST_CASE("a header is read from text, whatever follows it") {
  const std::string text = file_of("coordinate complex hermitian", "% note\n3 3 2\nnot an entry");
  for (const std::string& bytes : {text, utf16_of({text.begin(), text.end()})}) {
    const cubby::market_header header = cubby::parse_matrix_market_header(bytes);
    CHECK(header.field == cubby::market_field::complex);
    CHECK(header.symmetry == market_symmetry::hermitian);
    CHECK(std::tuple(header.rows, header.cols, header.entries) == std::tuple(3U, 3U, 2U));
  }
  CHECK_ERROR(cubby::parse_matrix_market_header(general("2 x 1")), cubby::parse_error,
              "the text, line 2: the size line's column count");
}

TEST_CASE("the locale does not matter") {
  if (std::setlocale(LC_ALL, "de_DE.UTF-8") == nullptr)
    SKIP("the de_DE.UTF-8 locale is not installed");
  const scratch_folder folder;
  cubby::write_matrix_market(
      folder / "m.mtx", parse_matrix_market<double>(general("1 2 2\n1 1 1.5\n1 2 1.5D-400\n")));
  const auto values = host().get(cubby::read_matrix_market<double>(folder / "m.mtx").values());
  std::setlocale(LC_ALL, "C");
  CHECK(values == std::vector{1.5, 0.0});
}

TEST_CASE("each symmetry and format is expanded as the format defines") {
  CHECK(reads_as(file_of("coordinate integer symmetric", "2 2 2\n2 1 3\n2 2 4"),
                 plain{2, {{{1, 3}}, {{0, 3}, {1, 4}}}}));
  CHECK(reads_as(file_of("coordinate real skew-symmetric", "2 2 1\n1 2 3"),
                 plain{2, {{{1, 3}}, {{0, -3}}}}));
  CHECK(reads_as(file_of("coordinate pattern general", "1 2 3\n1 2\n1 1\n1 2"),
                 plain{2, {{{0, 1}, {1, 2}}}}));
  CHECK(reads_as(file_of("array real general", "2 2\n1\n2\n0\n4"),
                 plain{2, {{{0, 1}}, {{0, 2}, {1, 4}}}}));
  CHECK(reads_as(file_of("array real symmetric", "2 2\n1\n2\n3"),
                 plain{2, {{{0, 1}, {1, 2}}, {{0, 2}, {1, 3}}}}));
  CHECK(reads_as(file_of("array real skew-symmetric", "3 3\n1\n0\n3"),
                 plain{3, {{{1, -1}}, {{0, 1}, {2, -3}}, {{1, 3}}}}));
  CHECK(reads_as("%%MatrixMarket vector coordinate real general\n2 1\n2 5",
                 plain{1, {{}, {{0, 5}}}}));
  CHECK(reads_as(general("0 0 0"), plain{0, {}}));
  const auto hermitian =
      parse_matrix_market<complex>(file_of("coordinate complex hermitian", "2 2 1\n2 1 3 4"));
  CHECK(host().get(hermitian.values()) == std::vector<complex>{{3, -4}, {3, 4}});
}

TEST_CASE("a malformed or ambiguous file gives the line and the cause") {
  const std::pair<std::string, const char*> cases[] = {
      {"", "line 1: the file is empty"},
      {"1 1 1\n", "line 1: expected a banner"},
      {"\x1f\x8b\x08", "compressed"},
      {file_of("coordinate quaternion general", ""), "line 1: the banner's field is 'quaternion'"},
      {file_of("coordinate real", "1 1 0"), "symmetry is missing"},
      {general("% only\n"), "line 2: the file ends before its size line"},
      {general("2 -2 1\n"), "line 2: the size line's column count '-2'"},
      {general("2 2 3\n1 1 1\n2 2 1\n"), "line 4: the file ends after 2 of the 3"},
      {general("2 2 1000000000\n1 1 1\n"), "ends after 1 of the 1000000000"},
      {general("2 2 1\n1 1 1\n\n2 2 1\n"), "line 5: there are more entries than the 1"},
      {general("2 2 1\r\n\r\n3 1 1\r\n"), "line 4: the row is 3, outside 1 to 2"},
      {general("2 2 1\r1 0 1\r"), "line 3: the column is 0"},
      {general("2 2 2\n1 1\n2 2 1\n"), "line 3: the value is missing"},
      {general("2 2 1\n1 1 1 2\n"), "line 3: unexpected '2'"},
      {general("2 2 1\n1 1 1,5\n"), "has a comma"},
      {general("2 2 1\n1 1.5 1\n"), "not a whole number"},
      {general("2 2 1\n1 1 1e999\n"), "too large"},
      {file_of("coordinate complex general", "1 1 1\n1 1 1 0\n"), "complex values"},
      {file_of("coordinate real symmetric", "2 3 0\n"), "must be square"},
      {file_of("coordinate real symmetric", "2 2 2\n1 2 5\n2 1 5\n"),
       "line 4: (2, 1) and its mirror image"},
      {file_of("coordinate real skew-symmetric", "2 2 1\n2 2 5\n"),
       "line 3: a skew-symmetric matrix cannot"},
      {file_of("array real general", "0 4\n1\n"), "line 3: there are more entries"},
  };
  for (const auto& [text, cause] : cases)
    CHECK_ERROR(parse_matrix_market<double>(text), cubby::parse_error, cause);
  CHECK_ERROR(parse_matrix_market<int>(general("1 1 1\n1 1 2.5")), cubby::parse_error,
              "not a whole number");
  CHECK_ERROR(parse_matrix_market<__half>(general("1 1 1\n1 1 1e6")), cubby::parse_error,
              "too large");
  CHECK_ERROR(
      parse_matrix_market<u32>(file_of("coordinate integer skew-symmetric", "2 2 1\n2 1 5")),
      cubby::parse_error, "negative of 5");
  CHECK_ERROR(cubby::read_matrix_market<double>("absent.mtx"), cubby::io_error,
              "'absent.mtx': No such file");
  CHECK_ERROR(cubby::read_matrix_market<double>("."), cubby::io_error, "Is a directory");
}

TEST_CASE("duplicates whose sum the value type cannot hold are refused") {
  const auto twice = [](const std::string& value) {
    return general("2 2 3\n2 1 " + value + "\n2 1 " + value + "\n1 1 1\n");
  };
  const char* cause = "line 4: the sum of the entries at (2, 1) is too large";
  using cubby::parse_error;
  CHECK_ERROR(parse_matrix_market<int>(twice("2000000000")), parse_error, cause);
  CHECK_ERROR(parse_matrix_market<int>(twice("-2000000000")), parse_error, cause);
  CHECK_ERROR(parse_matrix_market<u32>(twice("3000000000")), parse_error, cause);
  CHECK_ERROR(parse_matrix_market<std::int8_t>(twice("64")), parse_error, cause);
  CHECK_ERROR(parse_matrix_market<long>(twice("5e18")), parse_error, cause);
  CHECK_ERROR(parse_matrix_market<__half>(twice("40000")), parse_error, cause);
  CHECK_ERROR(parse_matrix_market<float>(twice("-3e38")), parse_error, cause);
  CHECK_ERROR(parse_matrix_market<complex>(
                  file_of("coordinate complex general", "2 2 2\n2 1 inf 1e308\n2 1 1 1e308")),
              parse_error, cause);
  // The sum is the least integer, so only its mirror image overflows.
  CHECK_ERROR(parse_matrix_market<int>(file_of("coordinate integer skew-symmetric",
                                               "2 2 2\n2 1 -1073741824\n2 1 -1073741824\n")),
              parse_error, "line 4: the sum of the entries at (1, 2)");

  CHECK(parse_matrix_market<long>(twice("2000000000")).values()[1] == 4'000'000'000);
  CHECK(parse_matrix_market<std::int8_t>(twice("-64")).values()[1] == -128);
  CHECK(parse_matrix_market<float>(twice("inf")).values()[1] == INFINITY);
  CHECK(parse_matrix_market<int>(general("1 1 3\n1 1 2e9\n1 1 2e9\n1 1 -2e9")).values()[0] ==
        2'000'000'000);
}

TEST_CASE("an integer that is its own wrapped negative is not skew-symmetric") {
  const scratch_folder folder;
  const auto m = parse_matrix_market<int>(general("2 2 2\n1 2 -2147483648\n2 1 -2147483648"));
  CHECK_ERROR(
      cubby::write_matrix_market(folder / "m.mtx", m,
                                 {market_format::coordinate, market_symmetry::skew_symmetric}),
      cubby::invalid_argument, "not skew-symmetric at (0, 1)");
}

TEST_CASE("a written file is synced before it takes its name, and then its folder is") {
  const scratch_folder folder;
  const std::string text = general("1 1 1\n1 1 5\n");
  static std::vector<std::string> synced;
  synced.clear();
  on_sync = [](const fs::path& path) {
    synced.push_back(fs::is_directory(path) ? "m.mtx: " + text_of(path / "m.mtx")
                                            : path.filename().string() + ": " + text_of(path));
    return 0;
  };
  CHECK_NOTHROW(cubby::write_matrix_market(folder / "m.mtx", parse_matrix_market<double>(text)));
  CHECK(synced == std::vector{"m.mtx.part0: " + text, "m.mtx: " + text});

  on_sync = [](const fs::path&) { return EIO; };
  CHECK_ERROR(cubby::write_matrix_market(folder / "m.mtx", cubby::host_csr_matrix<double>(2, 2)),
              cubby::io_error, "Input/output error");
  on_sync = nullptr;
  CHECK(text_of(folder / "m.mtx") == text);
  CHECK(std::distance(fs::directory_iterator(folder / "."), {}) == 1);
}

TEST_CASE("absurd sizes are refused against an adjustable limit") {
  CHECK_ERROR(parse_matrix_market<double>(general("2000000000 2 0\n")), cubby::capacity_error,
              "max_dimension");
  CHECK_ERROR(parse_matrix_market<double>(file_of("array real general", "200000000 200000000\n")),
              cubby::capacity_error, "max_entries");
  cubby::market_read_options options;
  options.max_dimension = std::size_t{1} << 40;
  const std::string wide = general("1 3000000000 1\n1 3000000000 7\n");
  CHECK_ERROR(parse_matrix_market<double>(wide, options), cubby::capacity_error, "32-bit indices");
  CHECK(parse_matrix_market<double, long>(wide, options).column_indices()[0] == 2'999'999'999);
}

TEST_CASE("a short file that declares a huge matrix is refused before its rows are allocated") {
  const std::pair<std::string, const char*> cases[] = {
      {file_of("array real general", "1000000000000000 0"), "ends within its size line"},
      {general("1000000000000000 7 0"), "ends within its size line"},
      {file_of("array real general", "1000000000000000 1\n5"), "ends after 1 of"},
      {file_of("array real symmetric", "10000000 10000000\n5"), "ends after 1 of"},
      {general("1000000000000000 1 2\n1 1 5"), "ends after 1 of"},
      {file_of("coordinate pattern symmetric", "1000000000000000 1000000000000000 9"),
       "ends after 0 of"},
      {"%%MatrixMarket vector array real general\n1000000000000000", "ends after 0 of"}};
  // No machine could allocate these, so a reader that tried would throw out_of_memory.
  const cubby::market_read_options unlimited{~std::size_t{0}, ~std::size_t{0}};
  for (const auto& [text, cause] : cases)
    CHECK_ERROR((parse_matrix_market<double, long>(text, unlimited)), cubby::parse_error, cause);
  CHECK(reads_as(file_of("array real general", "2 0"), plain{0, {{}, {}}}));
}

TEST_CASE("a tall matrix with no columns survives a round trip") {
  const scratch_folder folder;
  const auto tall = parse_matrix_market<double>(general("2000000 0 0\n"));
  const auto format = GENERATE(cubby::market_format::coordinate, cubby::market_format::array);
  cubby::write_matrix_market(folder / "m.mtx", tall, {format});
  CHECK(cubby::read_matrix_market<double>(folder / "m.mtx").rows() == 2'000'000);
}

TEST_CASE("a large shuffled file with duplicates reads the same on any number of threads") {
  std::mt19937 random(3);
  plain expected{300, std::vector<std::map<long, double>>(20'000)};
  std::string text = general("20000 300 400000\r\n");
  for (int i = 0; i < 400'000; ++i) {
    const std::size_t row = i % 10 == 0 ? 7 : random() % 20'000;
    const auto column = static_cast<long>(random() % 300);
    expected.rows[row][column] += i;
    text += cubby::detail::message(row + 1, " ", column + 1, " ", i, "\r\n");
  }
  cubby::market_read_options options;
  options.threads = GENERATE(1, 5);
  CHECK(test::matches(host(), parse_matrix_market<double>(text, options), expected));
  CHECK_ERROR(parse_matrix_market<double>(
                  replaced(replaced(text, " 399999\r", " y\r"), " 100000\r", " x\r"), options),
              cubby::parse_error, "line 100003: the value 'x'");
}

TEMPLATE_TEST_CASE("every bit of a value survives a round trip", "", float, double, complex, long,
                   u8, __half) {
  const host on;
  const scratch_folder folder;
  std::mt19937_64 random(4);
  const auto any_value = [&](double) {
    // A clear exponent bit rules NaN out, whose payload text cannot carry. The last bit rules out
    // zero.
    const u64 clear = sizeof(TestType) == 2 ? 0x4000 : sizeof(TestType) == 4 ? 1 << 30 : 1ULL << 62;
    return cubby::detail::copy_bits<TestType>(
        std::array{(random() & ~clear) | 1, random() & ~clear});
  };
  const auto m =
      test::upload<cubby::host_csr_matrix<TestType>>(on, test::awkward_pair(7).first, any_value);
  cubby::write_matrix_market(folder / "m.mtx", m,
                             {GENERATE(market_format::coordinate, market_format::array)});
  CHECK(test::same_matrix(on, cubby::read_matrix_market<TestType>(folder / "m.mtx"), m));
}

TEST_CASE("a symmetry is written as one triangle, and only if the matrix has it") {
  const host on;
  const scratch_folder folder;
  const auto [kind, symmetry] =
      GENERATE(std::pair("symmetric", market_symmetry::symmetric),
               std::pair("skew-symmetric", market_symmetry::skew_symmetric),
               std::pair("hermitian", market_symmetry::hermitian));
  const auto m = parse_matrix_market<complex>(
      file_of(std::string("coordinate complex ") + kind, "900 900 2\n2 1 1 2\n900 2 -inf 0.1"));
  for (const market_format format : {market_format::array, market_format::coordinate}) {
    cubby::write_matrix_market(folder / "m.mtx", m, {format, symmetry});
    CHECK(test::same_matrix(on, cubby::read_matrix_market<complex>(folder / "m.mtx"), m));
  }
  const auto wrong = symmetry == market_symmetry::symmetric ? market_symmetry::hermitian
                                                            : market_symmetry::symmetric;
  CHECK_ERROR(cubby::write_matrix_market(folder / "m.mtx", m, {market_format::coordinate, wrong}),
              cubby::invalid_argument, "at (0, 1)");
  CHECK(cubby::read_matrix_market_header(folder / "m.mtx").entries == 2);

  cubby::write_matrix_market(folder / "m.mtx", m,
                             {market_format::coordinate, market_symmetry::symmetric, true});
  CHECK(on.get(cubby::read_matrix_market<int>(folder / "m.mtx").values()) ==
        std::vector{1, 1, 1, 1});
  CHECK_ERROR(cubby::write_matrix_market(folder / "absent/m.mtx", m), cubby::io_error,
              "cannot write");
  CHECK(std::distance(fs::directory_iterator(folder / "."), {}) == 1);
}

TEST_CASE("a file that is already open is written at its position, and not replaced") {
  const scratch_folder folder;
  const std::string text = general("1 1 1\n1 1 5\n");
  const int log = open((folder / "log").c_str(), O_WRONLY | O_CREAT | GENERATE(0, O_APPEND), 0600);
  fs::create_symlink("/dev/fd/" + std::to_string(log), folder / "link");
  REQUIRE(write(log, "before\n", 7) == 7);
  for (const fs::path& path : {fs::path("/dev/fd") / std::to_string(log),
                               fs::path("/proc/self/fd") / std::to_string(log), folder / "link"}) {
    cubby::write_matrix_market(path, parse_matrix_market<double>(text));
  }
  CHECK(write(log, "after\n", 6) == 6);
  close(log);
  CHECK(text_of(folder / "log") == "before\n" + text + text + text + "after\n");
  CHECK_ERROR(cubby::write_matrix_market("/dev/fd/", parse_matrix_market<double>(text)),
              cubby::io_error, "Is a directory");
}

TEST_CASE("a named pipe is written and read as a stream") {
  const scratch_folder folder;
  const auto matrix = parse_matrix_market<double>(general("1 2 1\n1 2 5\n"));
  REQUIRE(mkfifo((folder / "pipe").c_str(), 0600) == 0);
  std::thread writer([&] { cubby::write_matrix_market(folder / "pipe", matrix); });
  const auto read = cubby::read_matrix_market<double>(folder / "pipe");
  writer.join();
  CHECK(test::same_matrix(host(), read, matrix));
  CHECK(fs::is_fifo(folder / "pipe"));
}

TEST_CASE("writing through symbolic links keeps them, whether or not their target exists") {
  const scratch_folder folder;
  const std::string text = general("1 1 1\n1 1 5\n");
  fs::create_directory(folder / "data");
  fs::create_symlink("data/inner", folder / "outer");
  fs::create_symlink("m.mtx", folder / "data/inner");
  if (GENERATE(false, true)) std::ofstream(folder / "data/m.mtx") << "earlier";
  cubby::write_matrix_market(folder / "outer", parse_matrix_market<double>(text));
  CHECK(text_of(folder / "data/m.mtx") == text);
  CHECK(fs::read_symlink(folder / "outer") == "data/inner");

  fs::create_symlink("loop", folder / "loop");
  CHECK_ERROR(cubby::write_matrix_market(folder / "loop", parse_matrix_market<double>(text)),
              cubby::io_error, "symbolic links");
}

TEST_CASE("plain text is not written under the name of a compressed file") {
  const scratch_folder folder;
  const auto matrix = cubby::host_csr_matrix<double>::identity(2);
  for (const std::string suffix : {"gz", "GZ", "bz2", "xz", "zst", "zip", "lz4", "Z", "7z"}) {
    CHECK_ERROR(cubby::write_matrix_market(folder / ("m.mtx." + suffix), matrix), cubby::io_error,
                "compressed");
  }
  CHECK(fs::is_empty(folder / "."));
  fs::create_symlink("m.mtx.gz", folder / "link");
  CHECK_ERROR(cubby::write_matrix_market(folder / "link", matrix), cubby::io_error, "compressed");
  cubby::write_matrix_market(folder / "m.gz.mtx", matrix);
  CHECK(cubby::read_matrix_market_header(folder / "m.gz.mtx").entries == 2);
}

TEST_CASE("every format sample reads, and each symmetric one equals its expansion") {
  int samples = 0;
  int expansions = 0;
  for (const auto& file : fs::recursive_directory_iterator(test_data("format"))) {
    if (!file.is_regular_file()) continue;
    const std::string path = file.path();
    CAPTURE(path);
    ++samples;
    if (file.path().filename() == "matrix_coordinate_real_skew-symmetric.mtx") {
      CHECK_ERROR(cubby::read_matrix_market<complex>(path), cubby::parse_error,
                  "line 6: a skew-symmetric");
      continue;
    }
    const auto m = cubby::read_matrix_market<complex>(path);
    CHECK(validate(m).nnz() > 0);
    if (const std::string expansion = replaced(path, ".mtx", "_general.mtx");
        fs::exists(expansion)) {
      const auto difference = cubby::geam(1, m, -1, cubby::read_matrix_market<complex>(expansion));
      CHECK(host().get(difference.values()) == std::vector<complex>(m.nnz()));
      ++expansions;
    }
  }
  CHECK((samples >= 57 && expansions >= 8));
}

TEST_CASE("real matrices have their published entry counts") {
  const std::tuple<const char*, std::size_t, std::size_t> published[] = {
      {"bayer10", 94926, 189609},      {"bcsstk13", 83883, 83883}, {"west0479", 1910, 3786},
      {"adder_dcop_05", 11097, 14375}, {"young1c", 4089, 4089},    {"ca-GrQc", 28980, 28980},
      {"Ragusa16", 81, 126},           {"lp_ship04l", 6380, 0},    {"Franz6_id1959_aug", 48472, 0}};
  for (const auto& [name, nnz, with_transpose] : published) {
    const auto m =
        cubby::read_matrix_market<complex>(test_data("real") / (std::string(name) + ".mtx"));
    CHECK(m.nnz() == nnz);
    if (with_transpose != 0) CHECK(cubby::geam(1, m, 1, transposed(m)).nnz() == with_transpose);
  }
}

TEST_CASE("reading and writing survive each failed allocation") {
  struct saved_matrix {
    explicit saved_matrix(const host&) { std::ofstream(path) << general("2 2 2\n2 1 5\n1 2 7\n"); }
    [[nodiscard]] auto contents() const {
      const auto files = std::distance(fs::directory_iterator(folder / "."), {});
      return std::tuple(host().get(matrix.values()), fs::file_size(path), files);
    }

    scratch_folder folder;
    std::string path = folder / "a.mtx";
    cubby::host_csr_matrix<double> matrix = cubby::host_csr_matrix<double>::identity(3);
  };
  const test::allocation_check<host_space, saved_matrix> check;
  check("read", [](auto& s) { s.matrix = cubby::read_matrix_market<double>(s.path); });
  check("write", [](auto& s) { cubby::write_matrix_market(s.path, s.matrix); });
}
