// The C interface, in C99. Link with -lwarpkiln. From C++20 on, this header brings in the C++ interface too.
//
//     const wk_attention_options options = {.size = sizeof options, .causal = 1};
//     if (wk_attention(&q, &k, &v, &out, &options) != WK_OK) fprintf(stderr, "%s\n", wk_last_error());
//
// Each function does what its C++ namesake does, and the other headers say more of the options. Any thread may call at
// any time. No pointer is kept after a call returns, but for the data of tensors whose work is still queued.
//
// Each struct starts with its own size, and later versions only add fields at the end. A field that is zero or NULL has
// its default, and so do all of them where `options` is NULL.
#ifndef WARPKILN_WARPKILN_H
#define WARPKILN_WARPKILN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
// NOLINTBEGIN(readability-identifier-naming): C's types have the prefix.

typedef int32_t wk_status;
enum {
  WK_OK = 0,
  WK_ARGUMENT_ERROR = 1,  ///< The caller's mistake. Nothing was written.
  WK_TYPE_ERROR = 2,      ///< The same, in a tensor's type.
  WK_DEVICE_ERROR = 3,    ///< A device, its driver or its compiler is missing or has failed.
  WK_OUT_OF_MEMORY = 4,   ///< On the host.
  WK_INTERNAL_ERROR = 5   ///< A fault in warpkiln itself.
};

/// Why this thread's last failed call failed, or "" if none has. The text lasts until its next failure.
const char* wk_last_error(void);

/// The library's, as "0.1.0".
const char* wk_version(void);

// Tensors

typedef int32_t wk_dtype;
enum {
  WK_F32 = 1,
  WK_F16 = 2,
  WK_BF16 = 3,
  WK_E4M3 = 4,
  WK_E5M2 = 5,
  WK_E8M0 = 6,
  WK_F64 = 7,
  WK_U8 = 8,
  WK_I32 = 9,
  WK_I64 = 10,
  WK_BOOL = 11  ///< One byte.
};

typedef int32_t wk_memory;
enum { WK_HOST = 0, WK_CUDA = 1, WK_HIP = 2, WK_VULKAN = 3 };

enum { WK_MAX_RANK = 8 };

/// A view of memory that the caller owns.
typedef struct wk_tensor {
  size_t size;
  void* data;  ///< The element whose indices are all 0.
  wk_dtype dtype;
  int32_t rank;
  int64_t shape[WK_MAX_RANK];
  int64_t strides[WK_MAX_RANK];  ///< In elements. They may be negative, and in an input zero.
  wk_memory memory;
  int32_t gpu;  ///< Which one, unless the memory is the host's.
} wk_tensor;

/// A view of host memory that is row-major, with no gaps. It is in line so that the size is the caller's.
static inline wk_tensor wk_dense(const void* data, wk_dtype dtype, int32_t rank, const int64_t* shape) {
  // NOLINTBEGIN(google-readability-casting)
  wk_tensor tensor = {sizeof tensor, (void*)data, dtype, rank, {0}, {0}, WK_HOST, 0};
  uint64_t stride = 1;  // A shape that overflows is for the call to refuse.
  for (int32_t axis = rank <= WK_MAX_RANK ? rank : 0; axis > 0; --axis) {
    tensor.shape[axis - 1] = shape[axis - 1];
    tensor.strides[axis - 1] = (int64_t)stride;
    stride *= (uint64_t)shape[axis - 1];
  }
  // NOLINTEND(google-readability-casting)
  return tensor;
}

/// Memory on a device, for a program that has no allocator for it.
typedef struct wk_buffer wk_buffer;

/// Reads the type and shape of `tensor`, and makes it a dense view of a new buffer with undefined contents. For "cpu"
/// and the simulators that is host memory.
wk_status wk_allocate(const char* device, wk_tensor* tensor, wk_buffer** buffer);
/// NULL is allowed. On a GPU it waits for queued work.
void wk_free(wk_buffer* buffer);
/// Both have one shape and type. At most one is on a GPU, and that one is dense. The copy follows the work on `stream`,
/// and has finished when it returns.
wk_status wk_copy(const wk_tensor* from, const wk_tensor* to, void* stream);

// Attention

typedef int32_t wk_layout;
enum { WK_BSHD = 0, WK_BHSD = 1 };

typedef int32_t wk_align;
enum { WK_BOTTOM_RIGHT = 0, WK_TOP_LEFT = 1 };

/// Where 0 is a value like any other, a number is given by a pointer to it on the host. An option that may be a number
/// or a tensor has a field for each, of which at most one is set.
typedef struct wk_attention_options {
  size_t size;
  const char* device;          ///< By default, where the data is.
  void* stream;                ///< A cudaStream_t or hipStream_t.
  const wk_tensor* workspace;  ///< One axis of at least `wk_workspace_bytes`, where q is.
  const wk_tensor* lse;        ///< Receives f32 [batch, heads, queries], or [heads, tokens] if q is ragged.

  wk_layout layout;
  wk_align align;
  int32_t causal;
  int32_t batch_invariant;
  const double* scale;  ///< By default 1 / sqrt(dim).
  const int64_t* q_offset;
  const wk_tensor* q_offset_tensor;
  const int64_t* window_left;  ///< Inclusive. By default there is no bound.
  const int64_t* window_right;
  int64_t sink_tokens;

  const wk_tensor* sink_logits;
  double softcap;
  const wk_tensor* bias;
  const wk_tensor* mask;
  const wk_tensor* alibi_slopes;
  double dropout;
  int64_t seed;
  const wk_tensor* seed_tensor;

  const double* q_scale;  ///< For fp8 inputs.
  const double* k_scale;
  const double* v_scale;
  const wk_tensor* q_scale_tensor;
  const wk_tensor* k_scale_tensor;
  const wk_tensor* v_scale_tensor;

  const wk_tensor* cu_seqlens_q;
  const wk_tensor* cu_seqlens_k;
  const wk_tensor* kv_lengths;
  const wk_tensor* page_table;  ///< With it, k and v are [pages, page_size, kv_heads, dim].
  int64_t splits;               ///< By default, enough to keep the device busy.
  int64_t deterministic;        ///< Unless 0, gradients repeat bit for bit. The forward pass always does.
} wk_attention_options;

/// out = softmax(scale q k^T) v. With tensors on a GPU it returns once the work is queued.
wk_status wk_attention(const wk_tensor* q, const wk_tensor* k, const wk_tensor* v, const wk_tensor* out,
                       const wk_attention_options* options);
wk_status wk_workspace_bytes(const wk_tensor* q, const wk_tensor* k, const wk_tensor* v, const wk_tensor* out,
                             const wk_attention_options* options, int64_t* bytes);

typedef struct wk_merge_options {
  size_t size;
  const char* device;
  void* stream;
  wk_layout layout;
  int32_t reserved;  ///< Must be 0.
} wk_merge_options;

/// From the same queries' results over two sets of keys, their result over both.
wk_status wk_merge_attention(const wk_tensor* out_a, const wk_tensor* lse_a, const wk_tensor* out_b,
                             const wk_tensor* lse_b, const wk_tensor* out, const wk_tensor* lse,
                             const wk_merge_options* options);

/// Each receives the gradient of the input that it is named for, and is not worked out if NULL.
typedef struct wk_attention_gradients {
  size_t size;
  const wk_tensor* q;
  const wk_tensor* k;
  const wk_tensor* v;
  const wk_tensor* bias;
  const wk_tensor* sink_logits;
} wk_attention_gradients;

/// `out`, `lse` and `options` are those of the forward call, but for the workspace. `d_lse` may be NULL.
wk_status wk_attention_backward(const wk_tensor* d_out, const wk_tensor* q, const wk_tensor* k, const wk_tensor* v,
                                const wk_tensor* out, const wk_tensor* lse, const wk_attention_gradients* gradients,
                                const wk_attention_options* options, const wk_tensor* d_lse);
wk_status wk_backward_workspace_bytes(const wk_tensor* d_out, const wk_tensor* q, const wk_tensor* k,
                                      const wk_tensor* v, const wk_tensor* out, const wk_tensor* lse,
                                      const wk_attention_gradients* gradients, const wk_attention_options* options,
                                      const wk_tensor* d_lse, int64_t* bytes);

// The cache

typedef struct wk_append_options {
  size_t size;
  const char* device;
  void* stream;
  wk_layout layout;
  int32_t interleaved;   ///< Whether rotary pairs are neighbouring columns.
  const wk_tensor* cos;  ///< [positions, pairs]. With these two, keys are rotated by their positions in the cache.
  const wk_tensor* sin;

  int64_t kv_lengths;  ///< How many keys each sequence has before the call.
  const wk_tensor* kv_lengths_tensor;
  const wk_tensor* page_table;
  const wk_tensor* cu_seqlens;

  const double* k_scale;  ///< For an fp8 cache.
  const double* v_scale;
  const wk_tensor* k_scale_tensor;
  const wk_tensor* v_scale_tensor;
} wk_append_options;

/// Writes k and v after what each sequence has. Where the values are a view of the keys, `v_cache` and `v` are NULL.
wk_status wk_append_to_cache(const wk_tensor* k_cache, const wk_tensor* v_cache, const wk_tensor* k, const wk_tensor* v,
                             const wk_append_options* options);

typedef struct wk_rotate_options {
  size_t size;
  const char* device;
  void* stream;
  wk_layout layout;
  int32_t interleaved;
  int64_t positions;  ///< Of each sequence's first token.
  const wk_tensor* positions_tensor;
  const wk_tensor* cu_seqlens;
} wk_rotate_options;

/// Rotary embedding of x into `out`.
wk_status wk_rotate(const wk_tensor* x, const wk_tensor* out, const wk_tensor* cos, const wk_tensor* sin,
                    const wk_rotate_options* options);

// The mxfp4 matmul

typedef struct wk_matmul_options {
  size_t size;
  const char* device;
  void* stream;
  const wk_tensor* workspace;  ///< One axis of at least `wk_matmul_workspace_bytes`, where x is.

  const double* x_scale;  ///< By default 1.
  const wk_tensor* x_scale_tensor;
  const wk_tensor* bias;
  const wk_tensor* group_offsets;
} wk_matmul_options;

/// out = x_scale (x W^T) + bias
wk_status wk_scaled_matmul(const wk_tensor* x, const wk_tensor* weights, const wk_tensor* scales, const wk_tensor* out,
                           const wk_matmul_options* options);
wk_status wk_matmul_workspace_bytes(const wk_tensor* x, const wk_tensor* weights, const wk_tensor* scales,
                                    const wk_tensor* out, const wk_matmul_options* options, int64_t* bytes);

/// On the host.
wk_status wk_quantize_mxfp4(const wk_tensor* w, const wk_tensor* weights, const wk_tensor* scales);
wk_status wk_dequantize_mxfp4(const wk_tensor* weights, const wk_tensor* scales, const wk_tensor* w);

// Devices and compiling

/// The names that `device` takes on this machine, with NULL after the last. The list lasts until this thread asks
/// again.
wk_status wk_devices(const char* const** names);

typedef struct wk_statistics {
  size_t size;
  int64_t compiles;  ///< Kernels that this process has compiled.
} wk_statistics;

/// Fills as much as `statistics->size` covers.
wk_status wk_stats(wk_statistics* statistics);

typedef struct wk_warm_up_options {
  size_t size;
  const char* gpu;          ///< As "sm_90a" or "gfx942", to compile for a GPU that this machine need not have.
  int32_t multiprocessors;  ///< That GPU's.
  int32_t threads;          ///< By default, one for each processor.
} wk_warm_up_options;

/// Runs `calls(context)`, whose calls to warpkiln on this thread launch nothing and leave their outputs undefined. Then
/// it compiles their kernels in parallel. If `calls` returns anything but WK_OK, so does this, and nothing is compiled.
/// `kernels`, unless NULL, receives how many they need.
wk_status wk_warm_up(wk_status (*calls)(void* context), void* context, const wk_warm_up_options* options,
                     int32_t* kernels);

// NOLINTEND(readability-identifier-naming)
#ifdef __cplusplus
}
#if __cplusplus >= 202002L
#include "warpkiln/cpp.h"  // IWYU pragma: export
#endif
#endif

#endif
