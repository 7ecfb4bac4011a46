/* One module of the model in EQUATIONS, for REAL, in the interface's FORM. With THREADED it shares
 * its loops and meets at a barrier. */
#include <sched.h>
#include <stddef.h>
#include <stdint.h>

typedef REAL real;
#define API

/* Until set_constants has run, the model starts from a wrong state. */
static real constant = 1000;
uint32_t chosen_model;
#define MODEL_OFFSET (constant + (real)chosen_model)

void set_constants(uint32_t tid, uint32_t nt) {
  (void)nt;
  if (tid == 0) constant -= 1000;
}

#ifdef THREADED
static uint32_t arrivals;

void barrier_init(void) { arrivals = 0; }

/* Each function has at most one barrier, so a missing barrier_init would let threads run past it.
 */
static void barrier(uint32_t nt) {
  __atomic_add_fetch(&arrivals, 1, __ATOMIC_ACQ_REL);
  while (__atomic_load_n(&arrivals, __ATOMIC_ACQUIRE) < nt) sched_yield();
}
#define BARRIER(nt) barrier(nt)
#else
#define BARRIER(nt) (void)(nt)
#endif

/* clang-format off */
#include "rows.inc"
#include EQUATIONS
#include "interface.inc"
