enable_language(C)

# cubby_add_model(<name> <kind of library> <equations> <real> <form> [definitions ...])
function(cubby_add_model name kind equations real form)
  add_library(${name} ${kind} c/module.c)
  target_compile_definitions(${name} PRIVATE EQUATIONS="${equations}.inc" REAL=${real} FORM=${form} ${ARGN})
  # Each module's functions call each other, and not the linked model's of the same names.
  target_link_options(${name} PRIVATE -Wl,-Bsymbolic)
  set_target_properties(${name} PROPERTIES PREFIX "")
  set(models ${models} ${name} PARENT_SCOPE)
endfunction()

foreach(real float double)
  cubby_add_model(logistic_${real} MODULE logistic ${real} 25)
  cubby_add_model(robertson_${real} MODULE robertson ${real} 25)
  cubby_add_model(heat_${real} MODULE heat ${real} 25 GRID=7 THREADED)
endforeach()
cubby_add_model(logistic_30 MODULE logistic double 30)
cubby_add_model(logistic_34 MODULE logistic double 34)
cubby_add_model(switched MODULE switched double 34 HAS_MASS=0)
cubby_add_model(switched_with_mass MODULE switched double 34 HAS_MASS=1)
cubby_add_model(heat_large MODULE heat double 25 GRID=200)
cubby_add_model(linked_model STATIC robertson double 25)

add_library(exported_solver MODULE ../mixed/exported_solver.cpp)
target_link_libraries(exported_solver PRIVATE cubby::cubby)
set_target_properties(exported_solver PROPERTIES PREFIX "")
list(APPEND models exported_solver)

if(Python3_VERSION VERSION_GREATER_EQUAL 3.10)
  file(GLOB translator "${PROJECT_SOURCE_DIR}/bindings/python/src/cubby/diffsl/*.py")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS translate.py ${translator})
  execute_process(COMMAND "${Python3_EXECUTABLE}" -B "${CMAKE_CURRENT_SOURCE_DIR}/translate.py"
                  OUTPUT_VARIABLE structs COMMAND_ERROR_IS_FATAL ANY)
  file(CONFIGURE OUTPUT translated_models.cuh CONTENT "${structs}" @ONLY)
endif()

cubby_add_part_tests(model)
target_include_directories(model_tests PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/..")
target_link_libraries(model_tests PRIVATE linked_model)
target_compile_definitions(model_tests PRIVATE MODEL_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")
add_dependencies(model_tests ${models})

# Built by the C++ compiler alone. The test gives it models from the real DiffSL compiler.
add_executable(probe_model probe.cpp)
target_link_libraries(probe_model PRIVATE cubby::cubby)
cubby_add_pytest("model: the DiffSL compiler's models" model test_diffsl.py probe_model)
