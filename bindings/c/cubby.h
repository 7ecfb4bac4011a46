/* A C99 interface to cubby's hash map, geam and embedding store.
 *
 * A call that can fail returns a status. If that is not CUBBY_OK, cubby_last_error says why, and
 * nothing has changed unless it is CUBBY_CUDA_ERROR. Calls return with their results ready.
 *
 * Fill a configuration with its _defaults function first, and then set the members that you need.
 * An array may be null if it is empty. `stream` is a cudaStream_t; CUBBY_HOST ignores it. */
#ifndef CUBBY_H
#define CUBBY_H

/* NOLINTBEGIN(modernize-use-using, performance-enum-size) */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Enumerations are passed as int32_t, so that any value is one that cubby can check. */
typedef int32_t cubby_status;
enum {
  CUBBY_OK,
  CUBBY_INVALID_ARGUMENT,
  CUBBY_OUT_OF_MEMORY,
  CUBBY_CAPACITY_ERROR,
  CUBBY_CAPTURE_ERROR,
  CUBBY_NO_DEVICE,
  CUBBY_CUDA_ERROR,
  CUBBY_OTHER_ERROR
};

/* CUBBY_DEVICE is the current GPU. */
typedef int32_t cubby_space;
enum { CUBBY_DEVICE, CUBBY_HOST };

typedef int32_t cubby_type;
enum { CUBBY_FLOAT32, CUBBY_FLOAT64, CUBBY_FLOAT16, CUBBY_BFLOAT16 };

/* 10000 * major + 100 * minor + patch. */
int cubby_version(void);
int cubby_device_available(void);

/* The message of this thread's latest failure, valid until its next; "" if it has had none. */
const char* cubby_last_error(void);

/* ---- Hash map. Keys and values are 4 or 8 bytes, and any bits are legal. On the device, arrays
 * are device or pinned memory. Lookups may run together; any other call needs the map to itself. */

typedef struct cubby_map cubby_map;

typedef struct cubby_map_config {
  size_t struct_size;
  cubby_space space;       /* CUBBY_DEVICE */
  size_t key_bytes;        /* 8 */
  size_t value_bytes;      /* 8 */
  size_t expected_entries; /* 0; the map grows as needed */
  double max_load;         /* 0.5 */
} cubby_map_config;

void cubby_map_config_defaults(cubby_map_config* config);
cubby_status cubby_map_create(const cubby_map_config* config, cubby_map** map);
/* Each destroy function accepts null. */
void cubby_map_destroy(cubby_map* map);

/* An existing key keeps its value, or takes the last new one. `added` and `removed` may be null. */
cubby_status cubby_map_insert(cubby_map* map, const void* keys, const void* values, size_t count,
                              size_t* added, void* stream);
cubby_status cubby_map_insert_or_assign(cubby_map* map, const void* keys, const void* values,
                                        size_t count, size_t* added, void* stream);
cubby_status cubby_map_erase(cubby_map* map, const void* keys, size_t count, size_t* removed,
                             void* stream);
/* `missing` points to one value in host memory. `found` may be null. */
cubby_status cubby_map_lookup(const cubby_map* map, const void* keys, size_t count, void* values,
                              uint8_t* found, const void* missing, void* stream);
cubby_status cubby_map_size(const cubby_map* map, size_t* size, void* stream);
cubby_status cubby_map_clear(cubby_map* map, void* stream);

/* ---- Sparse sums. */

/* Arrays that someone else owns. They are checked, and each row's columns must strictly ascend. */
typedef struct cubby_csr {
  cubby_space space;
  cubby_type type;    /* CUBBY_FLOAT32 or CUBBY_FLOAT64 */
  int32_t index_base; /* 0 or 1 */
  size_t rows, cols, nnz;
  const int32_t* row_offsets;
  const int32_t* column_indices;
  const void* values;
} cubby_csr;

typedef struct cubby_matrix cubby_matrix;

/* Makes alpha A + beta B, zero-based, in the operands' space. */
cubby_status cubby_geam(double alpha, const cubby_csr* a, double beta, const cubby_csr* b,
                        cubby_matrix** sum, void* stream);
/* The arrays are valid until the matrix is destroyed. Finish any work on them before that. */
cubby_status cubby_matrix_view(const cubby_matrix* matrix, cubby_csr* view);
void cubby_matrix_destroy(cubby_matrix* matrix);

/* ---- Embedding store. On the device, arrays may be in any memory. Any calls may run together. */

typedef struct cubby_store cubby_store;

typedef struct cubby_store_config {
  size_t struct_size;
  cubby_space space;       /* CUBBY_DEVICE */
  cubby_type type;         /* CUBBY_FLOAT32; or CUBBY_FLOAT16, CUBBY_BFLOAT16 */
  size_t width;            /* Must be set. */
  size_t device_bytes;     /* Must be set: bounds the rows and the index on the device. */
  size_t expected_rows;    /* 0 */
  size_t cache_rows;       /* Rows on the device. 0: as many as the budget allows */
  size_t threads;          /* 0: one a core, up to 16 */
  const void* default_row; /* Null: zeros. In host memory; it is copied. */
} cubby_store_config;

/* The keys of a batch, by the tier that had them. `cache` is the device's memory. */
typedef struct cubby_store_hits {
  uint64_t missing, cache, host;
} cubby_store_hits;

void cubby_store_config_defaults(cubby_store_config* config);
cubby_status cubby_store_create(const cubby_store_config* config, cubby_store** store);
void cubby_store_destroy(cubby_store* store);

/* `rows` holds `count` packed rows of `width` elements, which must be the store's width. The last
 * of a repeated key wins, or with accumulate they add up. Update and accumulate skip unknown keys.
 */
cubby_status cubby_store_insert(cubby_store* store, const int64_t* keys, size_t count,
                                const void* rows, size_t width, void* stream);
cubby_status cubby_store_update(cubby_store* store, const int64_t* keys, size_t count,
                                const void* rows, size_t width, void* stream);
cubby_status cubby_store_accumulate(cubby_store* store, const int64_t* keys, size_t count,
                                    const void* rows, size_t width, void* stream);
cubby_status cubby_store_erase(cubby_store* store, const int64_t* keys, size_t count, void* stream);
cubby_status cubby_store_prefetch(cubby_store* store, const int64_t* keys, size_t count,
                                  void* stream);
/* `found` and `hits` may be null. */
cubby_status cubby_store_lookup(const cubby_store* store, const int64_t* keys, size_t count,
                                void* rows, size_t width, uint8_t* found, cubby_store_hits* hits,
                                void* stream);
cubby_status cubby_store_size(const cubby_store* store, size_t* size);
cubby_status cubby_store_clear(cubby_store* store, void* stream);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-use-using, performance-enum-size) */

#endif
