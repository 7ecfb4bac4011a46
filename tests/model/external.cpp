#include "model/helpers.cuh"

using namespace test;
using model = cubby::external_model<double>;

namespace {

double start_of(const model& logistic) {
  std::vector<double> u(1);
  cubby::model_instance(logistic, std::vector{1.0, 1.0, 0.25}).initial_state(u);
  return u[0];
}

}  // namespace

TEST_CASE("a model binds from the program, from a library and from a table") {
  const model library = load<double>("robertson");
  for (const model& each : {model::linked(), library, model::from_symbols(library.symbols())}) {
    CHECK(each.form() == 25);
    CHECK(each.symbols().size() == 24);
    CHECK(each.has("rhs_srgrad"));
    CHECK_FALSE(each.has("barrier_init"));
    const cubby::model_dimensions size = each.dimensions();
    CHECK(std::vector{size.states, size.inputs, size.outputs, size.stops} ==
          std::vector{3U, 3U, 2U, 1U});
    std::vector<double> f(3);
    cubby::model_instance(each, std::vector{1.0, 2.0, 3.0})
        .evaluate(0, std::vector{1.0, 2.0, 4.0}, f);
    CHECK(f == std::vector{15.0, -27.0, -6.0});
  }
  const auto heat = load<double>("heat");
  CHECK(heat.symbols().size() == 25);
}

TEST_CASE("a library's constants are set once, and it stays loaded while it is used") {
  auto first = std::make_unique<model>(load<double>("logistic"));
  const model from_table = model::from_symbols(first->symbols());
  CHECK(start_of(load<double>("logistic")) == 0.25);
  first.reset();
  CHECK(start_of(from_table) == 0.25);
}

TEST_CASE("the later forms are recognised, and called with their own signatures") {
  for (const int form : {30, 34}) {
    const auto path = model_path("logistic_" + std::to_string(form));
    const model later = model::from_library(path, {1, false, /*model_index=*/3});
    CHECK(later.form() == form);
    CHECK(later.dimensions().has_reset);
    CHECK(later.functions().get_dims == nullptr);
    CHECK(later.functions().set_inputs_rgrad_indexed != nullptr);
    CHECK(start_of(later) == 3.25);
    CHECK_ERROR(model::from_library(path), cubby::invalid_argument, "in use with model_index 3");

    auto symbols = later.symbols();
    symbols.erase("reset");
    CHECK_ERROR(model::from_symbols(symbols), cubby::invalid_argument, "are missing: reset");
  }
}

TEST_CASE("a module that cannot be used is an error that says why") {
  using cubby::invalid_argument;
  const model good = load<double>("logistic");
  auto symbols = good.symbols();
  symbols.erase("rhs");
  symbols["set_u0"] = nullptr;
  symbols.erase("rhs_rgrad");
  CHECK_ERROR(model::from_symbols(symbols), invalid_argument, "are missing: set_u0, rhs");
  CHECK_ERROR(model::from_library("libm.so.6"), invalid_argument, "set_constants, set_inputs");
  CHECK_ERROR(model::from_library(model_path("absent")), cubby::io_error, "No such file");
  CHECK_ERROR(model::from_library(""), cubby::io_error, "the path is empty");
  CHECK_ERROR(model::from_library(__FILE__), cubby::io_error, "external.cpp");

  CHECK_ERROR(model::from_library(model_path("heat_float")), invalid_argument,
              "for float, not double");
  CHECK_ERROR(cubby::external_model<float>::from_library(model_path("heat_double")),
              invalid_argument, "for double, not float");
  CHECK_ERROR(load<double>("logistic", 2), invalid_argument, "only a threaded build");
  CHECK_ERROR(load<double>("heat", 0), invalid_argument, "threads must be from 1");
}

TEST_CASE("a library in the working directory loads by its bare name") {
  const auto before = std::filesystem::current_path();
  std::filesystem::current_path(MODEL_FOLDER);
  CHECK(model::from_library("heat_double.so").dimensions().states == 49);
  std::filesystem::current_path(before);
}

TEMPLATE_TEST_CASE("the functions that no instance calls are bound with their types", "", float,
                   double) {
  using T = TestType;
  using values = std::vector<T>;
  const auto heat = load<T>("heat");
  const auto robertson = load<T>("robertson");
  const auto logistic = load<T>("logistic");
  const auto id_of = [](const auto& each) {
    values id(each.dimensions().states, 7);
    each.functions().set_id(id.data());
    return id;
  };
  CHECK(id_of(robertson) == values{1, 1, 0});
  CHECK(id_of(logistic) == values{7});
  CHECK(id_of(heat) == values(49, 0));

  for (const auto& each : {heat, robertson, logistic}) {
    const values p{1, 2, 3};
    const values data(each.dimensions().data);
    values ddata = data;
    values dp{10, 20, 30};
    each.functions().set_inputs_grad(p.data(), p.data(), data.data(), ddata.data());
    each.functions().set_inputs_rgrad(p.data(), dp.data(), data.data(), ddata.data());
    CHECK(dp == values{11, 22, 33});
    CHECK(ddata == data);
  }
}
