// The command line of embedding_redis.
#pragma once

#include "redis.hpp"

/// Exits after --help or a mistake.
redis::settings read_options(int argc, char** argv);
