/* Looks 16 keys up in a store of 1,000 rows whose first 256 fit the device. */
#include <stdio.h>
#include <stdlib.h>

#include "cubby.h"

enum { row_count = 1000, width = 32, batch = 256, hot = 250, queries = 16 };

static void check(cubby_status status) {
  if (status == CUBBY_OK) return;
  fprintf(stderr, "error %d: %s\n", (int)status, cubby_last_error());
  exit(EXIT_FAILURE);
}

int main(void) {
  static int64_t keys[row_count];
  static float rows[row_count][width];
  for (int i = 0; i < row_count; ++i) {
    keys[i] = i;
    for (int j = 0; j < width; ++j) rows[i][j] = (float)i * 0.01F;
  }

  cubby_store_config config;
  cubby_store_config_defaults(&config);
  config.space = cubby_device_available() ? CUBBY_DEVICE : CUBBY_HOST;
  config.width = width;
  config.device_bytes = 4000000;
  config.cache_rows = batch; /* Otherwise every row would fit. */
  cubby_store* store = NULL;
  check(cubby_store_create(&config, &store));
  for (int first = 0; first < row_count; first += batch) {
    const size_t count = row_count - first < batch ? row_count - first : batch;
    check(cubby_store_insert(store, keys + first, count, rows + first, width, NULL));
  }
  /* This keeps a key that is seen once from taking their places. */
  check(cubby_store_prefetch(store, keys, hot, NULL));

  float found[queries][width];
  cubby_store_hits hits;
  for (int i = 0; i < queries; ++i) keys[i] = 62 * i;
  check(cubby_store_lookup(store, keys, queries, found, width, NULL, &hits, NULL));
  cubby_store_destroy(store);

  int wrong = 0;
  for (int i = 0; i < queries * width; ++i)
    wrong += found[i / width][i % width] != rows[keys[i / width]][0];
  printf("cubby %d on the %s: %d wrong values, %.2f%% from the device, %.2f%% from the host\n",
         cubby_version(), config.space == CUBBY_DEVICE ? "GPU" : "CPU", wrong,
         100.0 * (double)hits.cache / queries, 100.0 * (double)hits.host / queries);
  return wrong == 0 && hits.cache == 5 && hits.host == 11 ? EXIT_SUCCESS : EXIT_FAILURE;
}
