# Obtains the libraries that cubby's own programs use. None of this reaches a consumer.
include_guard(GLOBAL)
include(FetchContent)

# Unpacks a conda-forge package into `prefix`, if a conda tool is at hand.
function(cubby_unpack_conda package prefix)
  find_program(CUBBY_CONDA NAMES micromamba mamba conda)
  if(CUBBY_CONDA)
    message(STATUS "Getting ${package} from conda-forge")
    execute_process(COMMAND "${CUBBY_CONDA}" create --yes --quiet --no-deps --override-channels
                            --channel conda-forge --prefix "${prefix}" ${package})
  endif()
endfunction()

# Unpacks a Debian or Ubuntu package into `prefix`, which needs no root and leaves the system alone.
function(cubby_unpack_apt package prefix)
  find_program(CUBBY_APT apt-get)
  if(CUBBY_APT)
    message(STATUS "Getting ${package} with apt")
    set(work "${prefix}/apt")
    set(apt "${CUBBY_APT}" -qq -o "Dir::State::Lists=${work}" -o "Dir::Cache=${work}")
    file(MAKE_DIRECTORY "${work}/partial")
    execute_process(COMMAND ${apt} update)
    execute_process(COMMAND ${apt} download ${package} WORKING_DIRECTORY "${work}")
    file(GLOB archive "${work}/*.deb")
    if(archive)
      execute_process(COMMAND dpkg-deb --extract "${archive}" "${prefix}")
    endif()
    file(REMOVE_RECURSE "${work}")
  endif()
endfunction()

# cubby_obtain(<name> [VERSION <least>] [CONDA <package>] [APT <package>] GITHUB <repo> REF <ref>)
#
# Finds an installed copy, or else gets a packaged one, or else the sources, which sets
# <name>_SOURCES to their folder. Only a build with tests or CUBBY_FETCH_PACKAGES gets anything.
function(cubby_obtain name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "VERSION;CONDA;APT;GITHUB;REF" "")
  string(TOLOWER ${name} lower)
  set(prefix "${PROJECT_BINARY_DIR}/${lower}")
  list(APPEND CMAKE_PREFIX_PATH "${prefix}" "${prefix}/usr")
  list(APPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  find_package(${name} ${arg_VERSION} QUIET)
  if(NOT CUBBY_BUILD_TESTS AND NOT CUBBY_FETCH_PACKAGES)
    return()
  endif()

  foreach(source CONDA APT)
    if(NOT ${name}_FOUND AND arg_${source})
      cmake_language(CALL cubby_unpack_${source} ${arg_${source}} "${prefix}")
      find_package(${name} ${arg_VERSION} QUIET)
    endif()
  endforeach()

  if(NOT ${name}_FOUND)
    message(STATUS "Getting ${name} from GitHub")
    FetchContent_Declare(${name} SYSTEM URL https://github.com/${arg_GITHUB}/archive/${arg_REF}.tar.gz)
    set(CMAKE_COMPILE_WARNING_AS_ERROR OFF)
    FetchContent_MakeAvailable(${name})
    set(${name}_SOURCES "${${lower}_SOURCE_DIR}" PARENT_SCOPE)
  endif()
endfunction()
