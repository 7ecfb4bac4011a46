#include <cstdio>

#include "boundary.cuh"

namespace {

// A fixed array, so that reporting a lack of memory needs none.
thread_local char last_error[512];

cubby_status report(cubby_status status, const char* message) {
  std::snprintf(last_error, sizeof last_error, "%s", message);
  return status;
}

}  // namespace

cubby_status c_api::report_exception() noexcept {
  try {
    throw;
  } catch (const cubby::invalid_argument& failure) {
    return report(CUBBY_INVALID_ARGUMENT, failure.what());
  } catch (const cubby::out_of_memory& failure) {
    return report(CUBBY_OUT_OF_MEMORY, failure.what());
  } catch (const std::bad_alloc&) {
    return report(CUBBY_OUT_OF_MEMORY, "cubby: out of host memory");
  } catch (const cubby::capacity_error& failure) {
    return report(CUBBY_CAPACITY_ERROR, failure.what());
  } catch (const cubby::capture_error& failure) {
    return report(CUBBY_CAPTURE_ERROR, failure.what());
  } catch (const cubby::no_device& failure) {
    return report(CUBBY_NO_DEVICE, failure.what());
  } catch (const cubby::cuda_error& failure) {
    return report(CUBBY_CUDA_ERROR, failure.what());
  } catch (const std::exception& failure) {
    return report(CUBBY_OTHER_ERROR, failure.what());
  } catch (...) {
    return report(CUBBY_OTHER_ERROR, "cubby: an unknown exception");
  }
}

int cubby_version() { return CUBBY_VERSION; }
int cubby_device_available() { return cubby::device_available() ? 1 : 0; }
const char* cubby_last_error() { return last_error; }
