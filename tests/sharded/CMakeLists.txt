cubby_add_part_tests(sharded)

if(TARGET cubby::sharded)
  cubby_add_test_program(rank_tests sharded ranks.cu)
  target_link_libraries(rank_tests PRIVATE cubby::sharded Catch2::Catch2)
  target_compile_definitions(rank_tests PRIVATE $<$<BOOL:${MPI_CXX_FOUND}>:WITH_MPI>
                                                $<$<BOOL:${cubby_has_nccl}>:WITH_NCCL>)
endif()

# Open MPI's consent to more ranks than cores, and to root in a container. Other MPIs ignore it.
set(mpi_settings OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
                 OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 CUBBY_NUM_THREADS=1)
list(APPEND mpi_settings ASAN_OPTIONS=detect_leaks=0)  # Open MPI leaks.

function(cubby_add_mpi_test name ranks program)
  if(NOT MPI_CXX_FOUND)
    cubby_skip_test("sharded: ${name}" sharded "MPI")
    return()
  endif()
  add_test(NAME "sharded: ${name}" COMMAND "${MPIEXEC_EXECUTABLE}" ${MPIEXEC_NUMPROC_FLAG} ${ranks}
                                           $<TARGET_FILE:${program}> ${ARGN})
  cubby_add_to_part(sharded ${program})
  set_tests_properties("sharded: ${name}" PROPERTIES LABELS sharded SKIP_RETURN_CODE ${skipped}
                       PROCESSORS ${ranks} RESOURCE_LOCK mpi ENVIRONMENT "${mpi_settings}")
endfunction()

foreach(ranks 1 2 3 4)
  foreach(space host device)
    set(name "MPI on the ${space}, ${ranks} ranks")
    if(${space}_tests)
      cubby_add_mpi_test("${name}" ${ranks} rank_tests "MPI on the ${space}")
    elseif(space STREQUAL device)
      cubby_skip_device_test("sharded: ${name}" sharded)
    endif()
  endforeach()
endforeach()
if(CUBBY_BUILD_EXAMPLES)
  cubby_add_mpi_test("example sharded_count" 3 sharded_count)
endif()

if(NOT device_tests)
  cubby_skip_device_test("sharded: NCCL, 1 rank" sharded)
elseif(cubby_has_nccl)
  add_test(NAME "sharded: NCCL, 1 rank" COMMAND rank_tests NCCL)
  set_tests_properties("sharded: NCCL, 1 rank" PROPERTIES LABELS sharded SKIP_RETURN_CODE ${skipped})
else()
  cubby_skip_test("sharded: NCCL, 1 rank" sharded "NCCL")
endif()
