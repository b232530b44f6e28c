// Kernels whose layouts, descriptors, fragments and barrier protocol come from NVIDIA's libraries.

#include <cuda/ptx>
#include <cuda_pipeline_primitives.h>
#include <cute/tensor.hpp>
#include <cutlass/arch/barrier.h>
#include <cutlass/arch/reg_reconfig.h>
#include <cutlass/pipeline/sm90_pipeline.hpp>

using namespace cute;
namespace ptx = cuda::ptx;
using bf16 = cutlass::bfloat16_t;
using cutlass::arch::ClusterTransactionBarrier;
using cutlass::arch::NamedBarrier;
using GMMA::Major;

struct alignas(64) TensorMap {
  char bytes[128];
};
#define MAP const __grid_constant__ TensorMap

constexpr uint64_t noHint = static_cast<uint64_t>(TMA::CacheHintSm90::EVICT_NORMAL);

extern __shared__ __align__(1024) char sharedBytes[];

/// c[M, N] = a[M, K] @ b[N, K].T in tiles of 128x128x64, with one group that loads and two that
/// multiply. The two blocks of a cluster each load half of B's tile for both.
extern "C" __global__ void __cluster_dims__(2, 1, 1) __launch_bounds__(384, 1)
    gemm(MAP a, MAP b, MAP c, int depth) {
  constexpr int stages = 3;
  using Pipeline = cutlass::PipelineTmaAsync<stages>;
  using Atom = GMMA::Layout_K_SW128_Atom<bf16>;
  using Ring = decltype(tile_to_shape(Atom(), Shape<_128, _64, Int<stages>>()));
  using Result = decltype(tile_to_shape(Atom(), Shape<_128, _128>()));
  struct Storage {
    bf16 a[cosize_v<Ring>], b[cosize_v<Ring>], c[cosize_v<Result>];
    Pipeline::SharedStorage barriers;
  };
  auto &storage = *reinterpret_cast<Storage *>(sharedBytes);
  Tensor ringA = make_tensor(make_smem_ptr(storage.a), Ring());
  Tensor ringB = make_tensor(make_smem_ptr(storage.b), Ring());

  bool loads = threadIdx.x < 128;
  Pipeline::Params params;
  params.transaction_bytes = 2 * 128 * 64 * sizeof(bf16);
  params.role = loads ? Pipeline::ThreadCategory::Producer : Pipeline::ThreadCategory::Consumer;
  params.is_leader = loads;
  params.num_consumers = 256;
  Pipeline pipeline(storage.barriers, params, Shape<_2, _1, _1>());
  cluster_arrive_relaxed();
  cluster_wait();

  int row = blockIdx.x * 128, column = blockIdx.y * 128;
  if (loads) {
    cutlass::arch::warpgroup_reg_dealloc<40>();
    if (threadIdx.x >= 32 || !elect_one_sync())
      return;
    prefetch_tma_descriptor(reinterpret_cast<const TmaDescriptor *>(&a));
    auto state = cutlass::make_producer_start_state<Pipeline>();
    int half = block_rank_in_cluster() * 64;
    for (int k = 0; k < depth; k += 64, ++state) {
      pipeline.producer_acquire(state);
      uint64_t *full = pipeline.producer_get_barrier(state);
      SM90_TMA_LOAD::copy(&a, full, noHint, &ringA(0, 0, state.index()), k, row);
      SM90_TMA_LOAD_MULTICAST::copy(&b, full, 0b11, noHint, &ringB(half, 0, state.index()), k,
                                    column + half);
    }
    pipeline.producer_tail(state);
    return;
  }

  cutlass::arch::warpgroup_reg_alloc<232>();
  int thread = threadIdx.x - 128;
  auto mma = make_tiled_mma(SM90_64x128x16_F32BF16BF16_SS<Major::K, Major::K>(),
                            Layout<Shape<_2, _1, _1>>());
  auto mine = mma.get_slice(thread);
  Tensor left = mine.partition_fragment_A(ringA), right = mine.partition_fragment_B(ringB);
  Tensor total = partition_fragment_C(mma, Shape<_128, _128>());
  mma.accumulate_ = GMMA::ScaleOut::Zero;
  Pipeline::PipelineState state, released;
  for (int k = 0; k < depth; k += 64, ++state) {
    pipeline.consumer_wait(state, pipeline.consumer_try_wait(state));
    warpgroup_fence_operand(total);
    warpgroup_arrive();
    CUTE_UNROLL
    for (int step = 0; step < 4; ++step) {
      cute::gemm(mma, left(_, _, step, state.index()), right(_, _, step, state.index()), total);
      mma.accumulate_ = GMMA::ScaleOut::One;
    }
    warpgroup_commit_batch();
    warpgroup_wait<1>();
    warpgroup_fence_operand(total);
    if (k > 0) {
      pipeline.consumer_release(released);
      ++released;
    }
  }
  warpgroup_wait<0>();
  warpgroup_fence_operand(total);
  pipeline.consumer_release(released);

  Tensor rounded = make_tensor_like<bf16>(total);
  CUTE_UNROLL
  for (int i = 0; i < size(total); ++i)
    rounded(i) = bf16(total(i));
  Tensor result = make_tensor(make_smem_ptr(storage.c), Result());
  auto spread = make_tiled_copy_C(Copy_Atom<SM90_U32x4_STSM_N, bf16>(), mma);
  copy(spread, spread.get_slice(thread).retile_S(rounded),
       spread.get_slice(thread).partition_D(as_position_independent_swizzle_tensor(result)));
  tma_store_fence();
  NamedBarrier::sync(256, 0);
  if (thread == 0) {
    for (int part = 0; part < 128; part += 64) {
      SM90_TMA_STORE::copy(&c, &result(0, part), column + part, row);
      tma_store_arrive();
    }
    tma_store_wait<1>();
    tma_store_wait<0>();
  }
}

/// Where CuTe puts byte `index` of a box, under the swizzle that the driver calls `mode`.
__device__ int swizzled(int index, int mode) {
  return mode == 0   ? index
         : mode == 1 ? Swizzle<1, 4, 3>::apply(index)
         : mode == 2 ? Swizzle<2, 4, 3>::apply(index)
                     : Swizzle<3, 4, 3>::apply(index);
}

/// Calls `issue` with an array of the coordinates (inner, 1, ..., 1).
template <typename Issue>
__device__ void atCorner(int rank, int inner, Issue issue) {
  for_each(make_range<1, 6>(), [&](auto length) {
    int corner[decltype(length)::value];
    for (int &coordinate : corner)
      coordinate = 1;
    corner[0] = inner;
    if (rank == length)
      issue(corner);
  });
}

/// One block multicasts a box, and each of the two writes out what it got, byte by byte.
extern "C" __global__ void __cluster_dims__(2, 1, 1)
    loadBox(MAP source, char *out, int rank, int mode, int bytes, int inner) {
  auto *full = reinterpret_cast<ClusterTransactionBarrier *>(sharedBytes + bytes);
  if (threadIdx.x == 0) {
    full->init(1);
    cutlass::arch::fence_barrier_init();
    full->arrive_and_expect_tx(bytes);
  }
  __cluster_barrier_arrive();
  __cluster_barrier_wait();
  if (threadIdx.x == 0 && block_rank_in_cluster() == 1)
    atCorner(rank, inner, [&](const auto &corner) {
      ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, sharedBytes, &source, corner,
                                reinterpret_cast<uint64_t *>(full), uint16_t{0b11});
    });
  full->wait(0);
  for (int i = threadIdx.x; i < bytes; i += blockDim.x)
    out[blockIdx.x * bytes + i] = sharedBytes[swizzled(i, mode)];
  __cluster_barrier_arrive_relaxed();
  __cluster_barrier_wait();
}

/// Lays out a box byte by byte, and stores it.
extern "C" __global__ void storeBox(MAP target, const char *in, int rank, int mode, int bytes,
                                    int inner) {
  auto *written = reinterpret_cast<cutlass::arch::ClusterBarrier *>(sharedBytes + bytes);
  if (threadIdx.x == 0)
    written->init(blockDim.x);
  __syncthreads();
  for (int i = threadIdx.x; i < bytes; i += blockDim.x)
    sharedBytes[swizzled(i, mode)] = in[i];
  ptx::fence_proxy_async();
  written->arrive();
  if (threadIdx.x > 0)
    return;
  written->wait(0);
  atCorner(rank, inner, [&](const auto &corner) {
    ptx::cp_async_bulk_tensor(ptx::space_global, ptx::space_shared, &target, corner, sharedBytes);
  });
  ptx::cp_async_bulk_commit_group();
  ptx::cp_async_bulk_wait_group(ptx::n32_t<0>());
}

/// Each thread stages 16, 8 and 4 bytes with cp.async, and has the last `zeros` of each cleared.
extern "C" __global__ void stagePieces(const char *in, char *out, int zeros) {
  int first = 32 * threadIdx.x;
  auto start = [&](int offset, int size) {
    __pipeline_memcpy_async(sharedBytes + first + offset, in + first + offset, size, zeros);
    __pipeline_commit();
  };
  auto finish = [&](int offset, int size) {
    for (int i = first + offset; i < first + offset + size; ++i)
      out[i] = sharedBytes[i];
  };
  start(0, 16);
  start(16, 8);
  start(24, 4);
  __pipeline_wait_prior(2);
  finish(0, 16);
  __pipeline_wait_prior(0);
  finish(16, 12);
}

/// The first warp stages 16 bytes a thread, and hands them to the second without waiting for them.
extern "C" __global__ void handOver(const uint4 *in, uint4 *out) {
  using cutlass::arch::ClusterBarrier;
  auto *staged = reinterpret_cast<uint4 *>(sharedBytes);
  auto *full = reinterpret_cast<uint64_t *>(staged + 32);
  if (threadIdx.x == 0)
    ClusterBarrier::init(full, 32);
  __syncthreads();
  if (threadIdx.x < 32) {
    __pipeline_memcpy_async(staged + threadIdx.x, in + threadIdx.x, 16);
    cutlass::arch::cpasync_barrier_arrive(full);
    ClusterBarrier::arrive(full);
    __pipeline_commit();
    __pipeline_wait_prior(0);
  } else {
    ClusterBarrier::wait(full, 0);
    out[threadIdx.x - 32] = staged[63 - threadIdx.x];
  }
}

/// Copies COUNT 8x8 matrices with stmatrix to `stored`, and with ldmatrix to `loaded`. CuTe's
/// layouts, which count bits, say which row a lane points at and which elements it holds.
template <typename Store, typename Load, int COUNT>
__device__ void copyMatrices(const short *in, short *stored, short *loaded) {
  using Out = Copy_Traits<Store>;
  using In = Copy_Traits<Load>;
  auto *shared = reinterpret_cast<short *>(sharedBytes);
  auto rowAt = [&](int bit) -> auto & {
    return *reinterpret_cast<cute::uint128_t *>(shared + bit / 16);
  };
  int lane = threadIdx.x;
  short held[2 * COUNT];
  uint32_t registers[COUNT];
  for (int i = 0; i < 2 * COUNT; ++i)
    held[i] = in[typename Out::SrcLayout()(lane, 16 * i) / 16];
  memcpy(registers, held, sizeof held);
  cute::apply(make_seq<COUNT>(), [&](auto... i) {
    Store::copy(registers[i]..., rowAt(typename Out::DstLayout()(lane, 0)));
  });
  __syncwarp();
  for (int i = lane; i < 64 * COUNT; i += 32) {
    stored[i] = shared[i];
    shared[i] = -in[i];
  }
  __syncwarp();
  cute::apply(make_seq<COUNT>(), [&](auto... i) {
    Load::copy(rowAt(typename In::SrcLayout()(lane, 0)), registers[i]...);
  });
  memcpy(held, registers, sizeof held);
  for (int i = 0; i < 2 * COUNT; ++i)
    loaded[typename In::DstLayout()(lane, 16 * i) / 16] = -held[i];
}

#define COPY_MATRICES(COUNT, VECTOR, ORDER)                                                        \
  extern "C" __global__ void copy##COUNT##ORDER(const short *in, short *stored, short *loaded) {   \
    copyMatrices<SM90_##VECTOR##_STSM_##ORDER, SM75_##VECTOR##_LDSM_##ORDER, COUNT>(in, stored,    \
                                                                                    loaded);       \
  }
COPY_MATRICES(1, U32x1, N)
COPY_MATRICES(2, U32x2, N)
COPY_MATRICES(4, U32x4, N)
COPY_MATRICES(1, U16x2, T)
COPY_MATRICES(2, U16x4, T)
COPY_MATRICES(4, U16x8, T)

/// c[64, N] = a[64, 32] @ b[N, 32].T, where B is the first N rows of a wider MN-major tile.
template <typename Instruction, typename Atom>
__device__ void multiplyPart(const bf16 *a, const bf16 *b, float *c) {
  using Traits = MMA_Traits<Instruction>;
  constexpr int columns = size<1>(typename Traits::Shape_MNK());
  auto *shared = reinterpret_cast<bf16 *>(sharedBytes);
  Tensor left = make_tensor(make_smem_ptr(shared),
                            tile_to_shape(GMMA::Layout_K_SW64_Atom<bf16>(), Shape<_64, _32>()));
  Tensor right =
      make_tensor(make_smem_ptr(shared + 64 * 32), tile_to_shape(Atom(), Shape<_128, _32>()));
  for (int i = threadIdx.x; i < 64 * 32; i += 128)
    left(i / 32, i % 32) = a[i];
  for (int i = threadIdx.x; i < columns * 32; i += 128)
    right(i / 32, i % 32) = b[i];
  tma_store_fence();
  __syncthreads();

  float total[columns / 2] = {};
  warpgroup_arrive();
  CUTE_UNROLL
  for (int step = 0; step < 2; ++step) {
    uint64_t x = GMMA::make_gmma_desc<Major::K>(local_tile(left, Shape<_64, _16>(), step));
    uint64_t y = GMMA::make_gmma_desc<Major::MN>(local_tile(right, Shape<_128, _16>(), step));
    cute::apply(make_seq<columns / 2>(), [&](auto... i) { Instruction::fma(x, y, total[i]...); });
  }
  warpgroup_commit_batch();
  warpgroup_wait<0>();
  CUTE_UNROLL
  for (int i = 0; i < columns / 2; ++i) {
    warpgroup_fence_operand(total[i]);
    int place = typename Traits::CLayout()(threadIdx.x, i);
    c[place % 64 * columns + place / 64] = total[i];
  }
}

#define MULTIPLY_PART(N, SWIZZLE)                                                                  \
  extern "C" __global__ void multiply##N(const bf16 *a, const bf16 *b, float *c) {                 \
    multiplyPart<SM90_64x##N##x16_F32BF16BF16_SS<Major::K, Major::MN>,                             \
                 GMMA::Layout_MN_##SWIZZLE##_Atom<bf16>>(a, b, c);                                 \
  }
MULTIPLY_PART(8, SW32)
MULTIPLY_PART(16, SW64)
MULTIPLY_PART(96, SW128)

/// Lays out `ROWS` rows of 128 bytes as `Atom` says, and describes each quarter of K.
template <int ROWS, typename Atom, typename Word>
__device__ void stageRows(const Word *from, Word *shared, uint64_t (&descriptors)[4]) {
  constexpr int depth = 128 / sizeof(Word);
  Tensor tile =
      make_tensor(make_smem_ptr(shared), tile_to_shape(Atom(), Shape<Int<ROWS>, Int<depth>>()));
  for (int i = threadIdx.x; i < ROWS * depth; i += 128)
    tile(i / depth, i % depth) = from[i];
  for (int step = 0; step < 4; ++step)
    descriptors[step] =
        GMMA::make_gmma_desc<Major::K>(local_tile(tile, Shape<Int<ROWS>, Int<depth / 4>>(), step));
}

template <int ROWS, typename Word>
__device__ __noinline__ void stageRows(int mode, const Word *from, Word *shared,
                                       uint64_t (&descriptors)[4]) {
  if (mode == 0)
    stageRows<ROWS, GMMA::Layout_K_INTER_Atom<Word>>(from, shared, descriptors);
  else if (mode == 1)
    stageRows<ROWS, GMMA::Layout_K_SW32_Atom<Word>>(from, shared, descriptors);
  else if (mode == 2)
    stageRows<ROWS, GMMA::Layout_K_SW64_Atom<Word>>(from, shared, descriptors);
  else
    stageRows<ROWS, GMMA::Layout_K_SW128_Atom<Word>>(from, shared, descriptors);
}

/// c[0] = c[1] = a[64, K] @ b[16, K].T with 128 bytes of K, and A in shared memory or registers.
template <typename Shared, typename Held, typename Word, typename Sum>
__device__ void multiplyRows(const Word *a, const Word *b, Sum *c, int mode) {
  using Traits = MMA_Traits<Held>;
  constexpr int depth = 128 / sizeof(Word);
  auto *shared = reinterpret_cast<Word *>(sharedBytes);
  uint64_t left[4], right[4];
  stageRows<64>(mode, a, shared, left);
  stageRows<16>(mode, b, shared + 64 * depth, right);
  tma_store_fence();
  __syncthreads();

  Sum first[8] = {}, second[8] = {};
#pragma unroll 1
  for (int step = 0; step < 4; ++step) {
    Word held[depth / 8];
    for (int i = 0; i < depth / 8; ++i) {
      int place = typename Traits::ALayout()(threadIdx.x, i);
      held[i] = a[place % 64 * depth + step * depth / 4 + place / 64];
    }
    uint32_t r[4];
    memcpy(r, held, sizeof r);
    for (uint32_t &word : r)
      warpgroup_fence_operand(word);
    warpgroup_arrive();
    cute::apply(make_seq<8>(), [&](auto... i) {
      Shared::fma(left[step], right[step], first[i]...);
      Held::fma(r[0], r[1], r[2], r[3], right[step], second[i]...);
    });
    warpgroup_commit_batch();
    warpgroup_wait<0>();
  }
  for (int i = 0; i < 8; ++i) {
    warpgroup_fence_operand(first[i]);
    warpgroup_fence_operand(second[i]);
    int place = typename Traits::CLayout()(threadIdx.x, i);
    c[place % 64 * 16 + place / 64] = first[i];
    c[(64 + place % 64) * 16 + place / 64] = second[i];
  }
}

#define MULTIPLY_ROWS(TYPES, DEPTH, WORD, SUM, SCALES)                                             \
  extern "C" __global__ void multiply##TYPES(const WORD *a, const WORD *b, SUM *c, int mode) {     \
    multiplyRows<SM90_64x16x##DEPTH##_##TYPES##_SS_TN SCALES,                                      \
                 SM90_64x16x##DEPTH##_##TYPES##_RS_TN SCALES>(a, b, c, mode);                      \
  }
MULTIPLY_ROWS(F32TF32TF32, 8, uint32_t, float, <>)
MULTIPLY_ROWS(F32E4M3E4M3, 32, uint8_t, float, <>)
MULTIPLY_ROWS(F32E4M3E5M2, 32, uint8_t, float, <>)
MULTIPLY_ROWS(F32E5M2E4M3, 32, uint8_t, float, <>)
MULTIPLY_ROWS(F32E5M2E5M2, 32, uint8_t, float, <>)
MULTIPLY_ROWS(S32S8S8, 32, uint8_t, uint32_t, )
MULTIPLY_ROWS(S32S8U8, 32, uint8_t, uint32_t, )
MULTIPLY_ROWS(S32U8S8, 32, uint8_t, uint32_t, )
MULTIPLY_ROWS(S32U8U8, 32, uint8_t, uint32_t, )
