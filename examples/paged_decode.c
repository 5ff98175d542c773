// Decoding with a paged cache, as an inference engine does it. Each step appends one key and value to every sequence,
// and attends over what that sequence has. When one ends, another takes its place and its pages.
//
//     cc -std=c99 -Iinclude examples/paged_decode.c -Lbuild -lwarpkiln -lm -o paged_decode
//     LD_LIBRARY_PATH=build ./paged_decode [DEVICE]
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "warpkiln/warpkiln.h"

enum { BATCH = 3, HEADS = 4, KV_HEADS = 2, DIM = 32, STEPS = 24 };
enum { PAGE_SIZE = 4, MOST_PAGES = 5, PAGES = BATCH * MOST_PAGES, MOST_KEYS = MOST_PAGES * PAGE_SIZE };

static void check(wk_status status) {
  if (status == WK_OK) return;
  fprintf(stderr, "paged_decode: %s\n", wk_last_error());
  exit(1);
}

// An array on the host, and its twin on the device. An engine would point a wk_tensor at memory of its own.

struct Array {
  wk_tensor host, device;
  wk_buffer* buffer;
};

static struct Array make_array(const char* device, void* data, wk_dtype dtype, int rank, const int64_t* shape) {
  struct Array array = {.host = wk_dense(data, dtype, rank, shape)};
  array.device = array.host;
  check(wk_allocate(device, &array.device, &array.buffer));
  if (data != NULL) check(wk_copy(&array.host, &array.device, NULL));
  return array;
}

// What the host knows. The model is played by random numbers.

static float new_queries[BATCH][HEADS][DIM], new_keys[BATCH][KV_HEADS][DIM], new_values[BATCH][KV_HEADS][DIM];
static float results[BATCH][HEADS][DIM];
static int32_t old_lengths[BATCH], lengths[BATCH], page_table[BATCH][MOST_PAGES];
static int32_t free_pages[PAGES];
static int free_count;

static void fill_at_random(float* head) {
  for (int column = 0; column < DIM; ++column) head[column] = (float)(rand() % 4001 - 2000) / 1000;
}

static void grow_sequence(int sequence) {
  const int last_length = MOST_KEYS - 6 * sequence;
  if (lengths[sequence] == last_length) {
    for (int page = 0; page * PAGE_SIZE < last_length; ++page) free_pages[free_count++] = page_table[sequence][page];
    lengths[sequence] = 0;
  }
  const int position = old_lengths[sequence] = lengths[sequence]++;
  if (position % PAGE_SIZE == 0) page_table[sequence][position / PAGE_SIZE] = free_pages[--free_count];

  for (int head = 0; head < HEADS; ++head) fill_at_random(new_queries[sequence][head]);
  for (int head = 0; head < KV_HEADS; ++head) {
    fill_at_random(new_keys[sequence][head]);
    fill_at_random(new_values[sequence][head]);
  }
}

// What the device does.

struct Layer {
  const char* device;
  struct Array q, k, v, old_lengths, lengths, page_table;  // These change at each step.
  struct Array k_cache, v_cache, out, workspace;
};

static struct Layer make_layer(const char* device) {
  // Slots that no sequence has reached may hold anything.
  static float unused[PAGES * PAGE_SIZE * KV_HEADS * DIM];
  for (size_t index = 0; index < sizeof unused / sizeof unused[0]; ++index) unused[index] = NAN;

  const int64_t queries[] = {BATCH, 1, HEADS, DIM}, keys[] = {BATCH, 1, KV_HEADS, DIM};
  const int64_t cache[] = {PAGES, PAGE_SIZE, KV_HEADS, DIM}, table[] = {BATCH, MOST_PAGES};
  return (struct Layer){.device = device,
                        .q = make_array(device, new_queries, WK_F32, 4, queries),
                        .k = make_array(device, new_keys, WK_F32, 4, keys),
                        .v = make_array(device, new_values, WK_F32, 4, keys),
                        .old_lengths = make_array(device, old_lengths, WK_I32, 1, table),
                        .lengths = make_array(device, lengths, WK_I32, 1, table),
                        .page_table = make_array(device, page_table, WK_I32, 2, table),
                        .k_cache = make_array(device, unused, WK_F32, 4, cache),
                        .v_cache = make_array(device, unused, WK_F32, 4, cache),
                        .out = make_array(device, results, WK_F32, 4, queries)};
}

static wk_attention_options options_of(const struct Layer* layer) {
  return (wk_attention_options){.size = sizeof(wk_attention_options),
                                .device = layer->device,
                                .kv_lengths = &layer->lengths.device,
                                .page_table = &layer->page_table.device};
}

static void add_workspace(struct Layer* layer) {
  const wk_attention_options options = options_of(layer);
  int64_t bytes = 0;
  check(wk_workspace_bytes(&layer->q.device, &layer->k_cache.device, &layer->v_cache.device, &layer->out.device,
                           &options, &bytes));
  layer->workspace = make_array(layer->device, NULL, WK_U8, 1, &bytes);
}

/// It only launches kernels, which read the lengths and the table on the device. So a graph of it serves every step.
static wk_status decode(void* context) {
  const struct Layer* layer = context;
  const wk_append_options where = {.size = sizeof where,
                                   .device = layer->device,
                                   .kv_lengths_tensor = &layer->old_lengths.device,
                                   .page_table = &layer->page_table.device};
  const wk_status status =
      wk_append_to_cache(&layer->k_cache.device, &layer->v_cache.device, &layer->k.device, &layer->v.device, &where);
  if (status != WK_OK) return status;
  wk_attention_options options = options_of(layer);
  options.workspace = &layer->workspace.device;
  return wk_attention(&layer->q.device, &layer->k_cache.device, &layer->v_cache.device, &layer->out.device, &options);
}

// The same without pages, to check it.

static float all_keys[BATCH][MOST_KEYS][KV_HEADS][DIM], all_values[BATCH][MOST_KEYS][KV_HEADS][DIM];

static int count_wrong_results(int sequence) {
  memcpy(all_keys[sequence][old_lengths[sequence]], new_keys[sequence], sizeof new_keys[0]);
  memcpy(all_values[sequence][old_lengths[sequence]], new_values[sequence], sizeof new_values[0]);
  int wrong = 0;
  for (int head = 0; head < HEADS; ++head) {
    const int kv_head = head / (HEADS / KV_HEADS);
    double total = 0, sums[DIM] = {0};
    for (int key = 0; key < lengths[sequence]; ++key) {
      double score = 0;
      for (int column = 0; column < DIM; ++column) {
        score += (double)new_queries[sequence][head][column] * all_keys[sequence][key][kv_head][column];
      }
      const double weight = exp(score / sqrt(DIM));
      total += weight;
      for (int column = 0; column < DIM; ++column) sums[column] += weight * all_values[sequence][key][kv_head][column];
    }
    for (int column = 0; column < DIM; ++column) {
      wrong += !(fabs(results[sequence][head][column] - sums[column] / total) < 1e-5);
    }
  }
  return wrong;
}

static int64_t compiles(void) {
  wk_statistics statistics = {.size = sizeof statistics};
  check(wk_stats(&statistics));
  return statistics.compiles;
}

int main(int argc, char** argv) {
  for (; free_count < PAGES; ++free_count) free_pages[free_count] = free_count;
  struct Layer layer = make_layer(argc > 1 ? argv[1] : "cpu");
  add_workspace(&layer);
  int32_t kernels = 0;
  check(wk_warm_up(decode, &layer, NULL, &kernels));
  const int64_t warm = compiles();

  const struct Array* const inputs[] = {&layer.q,       &layer.k,          &layer.v, &layer.old_lengths,
                                        &layer.lengths, &layer.page_table, NULL};
  int wrong = 0;
  for (int step = 0; step < STEPS; ++step) {
    for (int sequence = 0; sequence < BATCH; ++sequence) grow_sequence(sequence);
    for (int index = 0; inputs[index] != NULL; ++index)
      check(wk_copy(&inputs[index]->host, &inputs[index]->device, NULL));
    check(decode(&layer));
    check(wk_copy(&layer.out.device, &layer.out.host, NULL));
    for (int sequence = 0; sequence < BATCH; ++sequence) wrong += count_wrong_results(sequence);
  }
  const int late = (int)(compiles() - warm);
  printf("%d steps on %s with %d kernels: %d compiled late, %d wrong results\n", STEPS, layer.device, (int)kernels,
         late, wrong);

  for (int index = 0; inputs[index] != NULL; ++index) wk_free(inputs[index]->buffer);
  wk_free(layer.k_cache.buffer);
  wk_free(layer.v_cache.buffer);
  wk_free(layer.out.buffer);
  wk_free(layer.workspace.buffer);
  return wrong == 0 && late == 0 ? 0 : 1;
}
