// Blackwell kernels whose layouts, descriptors and barrier protocol come from NVIDIA's libraries.

#include <cuda/ptx>
#include <cute/arch/tmem_allocator_sm100.hpp>
#include <cute/tensor.hpp>
#include <cutlass/arch/barrier.h>
#include <cutlass/detail/sm100_blockscaled_layout.hpp>
#include <cutlass/pipeline/sm100_pipeline.hpp>

using namespace cute;
using bf16 = cutlass::bfloat16_t;
using cutlass::arch::ClusterBarrier;
using UMMA::Major;

struct alignas(64) TensorMap {
  char bytes[128];
};
#define MAP const __grid_constant__ TensorMap

extern __shared__ __align__(1024) char sharedBytes[];

template <int Blocks>
using Allocator = conditional_t<Blocks == 1, TMEM::Allocator1Sm, TMEM::Allocator2Sm>;

template <typename Element, typename Extents>
__device__ auto rowMajor(Element *data, Extents extents) {
  return make_tensor(make_gmem_ptr(data), extents, LayoutRight());
}

template <typename Load, bool Waits, typename Held, typename Out>
__device__ void writeOut(Held held, Out out) {
  auto spread = make_tmem_copy(Load(), held);
  auto mine = spread.get_slice(threadIdx.x % 128);
  Tensor values = make_tensor<typename Held::value_type>(shape(mine.partition_D(out)));
  copy(spread, mine.partition_S(held), values);
  if constexpr (Waits)
    cutlass::arch::fence_view_async_tmem_load();
  copy(values, mine.partition_D(out));
}

template <typename Fragment, typename Staged>
__device__ auto copyScales(Staged staged, uint32_t address) {
  using Copy = SM100_UTCCP_4x32dp128bit_2cta;
  Tensor held = make_tensor<Fragment>(shape(staged));
  held.data() = address;
  Tensor to = make_tensor(held.data(), filter_zeros(held.layout()));
  auto spread = make_utccp_copy(Copy(), to);
  Tensor from =
      spread.get_slice(0).partition_S(make_tensor(staged.data(), filter_zeros(staged.layout())));
  if (elect_one_sync())
    copy(spread, get_utccp_smem_desc_tensor<Copy>(from), spread.get_slice(0).partition_D(to));
  return held;
}

/// c = a @ b.T in one tile, 128 bytes deep. With a `Store`, A goes through tensor memory. With
/// scales, each block has 128 rows, and the four scales of each row follow the operand.
template <typename Operation, typename AtomA, typename AtomB, typename Load, typename Store = void,
          bool IsScaled = false>
__device__ void multiply(const void *a, const void *b, void *c) {
  auto mma = make_tiled_mma(Operation());
  using Mma = decltype(mma);
  using A = typename Mma::ValTypeA;
  using B = typename Mma::ValTypeB;
  constexpr int blocks = size(typename Mma::AtomThrID());
  auto m = tile_size<0>(mma);
  auto n = tile_size<1>(mma);
  Int<128 / sizeof(A)> k;
  struct Storage {
    alignas(1024) A a[128 * 128 / sizeof(A)];
    alignas(1024) B b[128 * 128 / sizeof(B)];
    cutlass::float_ue8m0_t scales[2][512];
    ClusterBarrier done;
    uint32_t base;
  };
  auto &storage = *reinterpret_cast<Storage *>(sharedBytes);
  auto mine = mma.get_slice(block_rank_in_cluster());
  Tensor fromA = mine.partition_A(rowMajor(static_cast<const A *>(a), make_shape(m, k)));
  Tensor fromB = mine.partition_B(rowMajor(static_cast<const B *>(b), make_shape(n, k)));
  Tensor out =
      mine.partition_C(rowMajor(static_cast<typename Mma::ValTypeC *>(c), make_shape(m, n)));
  Tensor stagedA =
      make_tensor(make_smem_ptr(storage.a),
                  UMMA::tile_to_mma_shape(AtomA(), partition_shape_A(mma, make_shape(m, k))));
  Tensor stagedB =
      make_tensor(make_smem_ptr(storage.b),
                  UMMA::tile_to_mma_shape(AtomB(), partition_shape_B(mma, make_shape(n, k))));
  CUTE_NO_UNROLL
  for (int i = threadIdx.x; i < size(stagedA); i += 128)
    stagedA(i) = fromA(i);
  CUTE_NO_UNROLL
  for (int i = threadIdx.x; i < size(stagedB); i += 128)
    stagedB(i) = fromB(i);
  using Scales = cutlass::detail::Sm1xxBlockScaledConfig<32>;
  auto stageScales = [&](auto *to, auto layout, const void *from) {
    Tensor staged = make_tensor(make_smem_ptr(to), layout);
    for (int step = 0; step < 4; ++step)
      staged(make_coord(threadIdx.x, 0), 0, step) =
          static_cast<const cutlass::float_ue8m0_t *>(from)[threadIdx.x * 4 + step];
    return staged;
  };
  auto scales = [&] {
    if constexpr (IsScaled)
      return make_tuple(
          stageScales(storage.scales[0], Scales::deduce_smem_layoutSFA(mma, make_shape(m, n, k)),
                      static_cast<const A *>(a) + m * k + 512 * block_rank_in_cluster()),
          stageScales(storage.scales[1], Scales::deduce_smem_layoutSFB(mma, make_shape(m, n, k)),
                      static_cast<const B *>(b) + n * k));
    else
      return 0;
  }();
  if (threadIdx.x == 0)
    storage.done.init(1);
  if (threadIdx.x < 32)
    Allocator<blocks>().allocate(256, &storage.base);
  cutlass::arch::fence_view_async_shared();
  cluster_sync();

  Tensor left = mine.make_fragment_A(stagedA);
  Tensor right = mine.make_fragment_B(stagedB);
  Tensor total = mine.make_fragment_C(out);
  total.data() = storage.base;
  if constexpr (!is_void_v<Store>) {
    left.data() = storage.base + 128;
    auto spread = make_tmem_copy(Store(), left);
    auto part = spread.get_slice(threadIdx.x);
    Tensor values = make_tensor<A>(shape(part.partition_S(fromA)));
    copy(part.partition_S(fromA), values);
    copy(spread, values, part.partition_D(left));
    cutlass::arch::fence_view_async_tmem_store();
    cluster_sync();
  }
  if (threadIdx.x < 32 && block_rank_in_cluster() == 0) {
    if constexpr (IsScaled) {
      Tensor down = copyScales<typename Mma::FrgTypeSFA>(get<0>(scales), storage.base + 128);
      Tensor across = copyScales<typename Mma::FrgTypeSFB>(get<1>(scales), storage.base + 144);
      CUTE_UNROLL
      for (int step = 0; step < 4; ++step)
        gemm(mma.with(UMMA::ScaleOut(step > 0), down(_, _, step), across(_, _, step)),
             left(_, _, step), right(_, _, step), total);
    } else {
      CUTE_UNROLL
      for (int step = 0; step < 4; ++step) {
        mma.accumulate_ = UMMA::ScaleOut(step > 0);
        gemm(mma, left(_, _, step), right(_, _, step), total);
      }
    }
    auto *done = reinterpret_cast<uint64_t *>(&storage.done);
    if constexpr (blocks == 1 && is_void_v<Store>)
      cutlass::arch::umma_arrive(done);
    else if constexpr (blocks == 1)
      cutlass::arch::umma_arrive_multicast(done, 1);
    else
      cutlass::arch::umma_arrive_multicast_2x1SM(done, 0b11);
  }
  storage.done.wait(0);
  writeOut<Load, false>(total, out);
  cluster_sync();
  if (threadIdx.x < 32)
    Allocator<blocks>().free(storage.base, 256);
}

#define KERNEL(NAME, ...)                                                                          \
  extern "C" __global__ void NAME(const void *a, const void *b, void *c) {                         \
    multiply<__VA_ARGS__>(a, b, c);                                                                \
  }

using namespace UMMA;
using f16 = half_t;
using tf32 = tfloat32_t;
using Plain = Layout_K_SW128_Atom<bf16>;
constexpr Major K = Major::K, MN = Major::MN;

KERNEL(halves, SM100_MMA_F16BF16_SS<f16, f16, f16, 64, 32, MN, K>, Layout_MN_SW64_Atom<f16>,
       Layout_K_INTER_Atom<f16>, SM100_TMEM_LOAD_16dp128b2x_16b)
KERNEL(words, SM100_MMA_TF32_SS<tf32, tf32, float, 64, 64, MN, MN>, Layout_MN_SW128_32B_Atom<tf32>,
       Layout_MN_SW128_32B_Atom<tf32>, SM100_TMEM_LOAD_16dp64b2x)
KERNEL(bytes, SM100_MMA_S8_SS<int8_t, uint8_t, int32_t, 128, 64, MN, MN>,
       Layout_MN_INTER_Atom<int8_t>, Layout_MN_SW32_Atom<uint8_t>, SM100_TMEM_LOAD_16dp32b2x)
KERNEL(held, SM100_MMA_F16BF16_TS<bf16, bf16, float, 128, 32, K, K>, Plain, Plain,
       SM100_TMEM_LOAD_16dp256b2x, SM100_TMEM_STORE_32dp32b8x)
KERNEL(heldLow, SM100_MMA_F16BF16_TS<bf16, bf16, float, 64, 24, K, K>, Plain, Plain,
       SM100_TMEM_LOAD_16dp256b1x, SM100_TMEM_STORE_16dp256b1x)
KERNEL(pairLow, SM100_MMA_F16BF16_2x1SM_SS<bf16, bf16, float, 128, 64, K, MN>, Plain,
       Layout_MN_SW64_Atom<bf16>, SM100_TMEM_LOAD_32dp32b4x)
KERNEL(pairHeld, SM100_MMA_F16BF16_2x1SM_TS<bf16, bf16, float, 256, 32, K, K>, Plain, Plain,
       SM100_TMEM_LOAD_32dp32b4x, SM100_TMEM_STORE_32dp32b8x)
KERNEL(pairScaled,
       SM100_MMA_MXF8F6F4_2x1SM_SS<float_e4m3_t, float_e4m3_t, float, cutlass::float_ue8m0_t, 256,
                                   128, K, K>,
       Layout_K_SW128_Atom<float_e4m3_t>, Layout_K_SW128_Atom<float_e4m3_t>,
       SM100_TMEM_LOAD_32dp32b16x, void, true)

/// c[256, 64] = a @ b.T by a pair of blocks, on CUTLASS's pipeline. Warp 4 loads, and warp 5 of the
/// even block multiplies. It has the fences and waits that CUTLASS leaves out. B has barriers of its
/// own, at which each block announces its half.
extern "C" __global__ void pairGemm(MAP a, MAP b, float *c, int depth) {
  constexpr int stages = 2;
  constexpr uint64_t noHint = static_cast<uint64_t>(TMA::CacheHintSm100::EVICT_NORMAL);
  using Pair = Shape<_2, _1, _1>;
  using Pipeline = cutlass::PipelineTmaUmmaAsync<stages, Pair, Pair>;
  struct Storage {
    bf16 a[stages][128 * 64], b[stages][32 * 64];
    Pipeline::SharedStorage barriers;
    ClusterBarrier done;
    cutlass::arch::ClusterTransactionBarrier halves[stages];
    uint32_t base;
  };
  auto &storage = *reinterpret_cast<Storage *>(sharedBytes);
  int warp = threadIdx.x / 32, rank = block_rank_in_cluster();
  Pipeline::Params params;
  params.transaction_bytes = 2 * sizeof storage.a / stages;
  params.role = warp == 4 ? Pipeline::ThreadCategory::Producer : Pipeline::ThreadCategory::Consumer;
  params.is_leader = warp == 4 && rank == 0;
  Pipeline pipeline(storage.barriers, params, Pair());
  if (threadIdx.x == 0) {
    storage.done.init(1);
    for (auto &barrier : storage.halves)
      barrier.init(2);
    cutlass::arch::fence_barrier_init();
  }
  if (warp == 5) {
    Allocator<2>().allocate(64, &storage.base);
    Allocator<2>().release_allocation_lock();
  }
  cluster_sync();

  auto mma = make_tiled_mma(SM100_MMA_F16BF16_2x1SM_SS<bf16, bf16, float, 256, 64, K, K>());
  auto mine = mma.get_slice(rank);
  Tensor out = mine.partition_C(rowMajor(c, Shape<_256, _64>()));
  Tensor total = mine.make_fragment_C(out);
  total.data() = storage.base;
  if (warp == 4 && elect_one_sync()) {
    auto state = cutlass::make_producer_start_state<Pipeline>();
    for (int k = 0; k < depth; k += 64, ++state) {
      pipeline.producer_acquire(state);
      uint64_t *full = pipeline.producer_get_barrier(state);
      SM100_TMA_2SM_LOAD::copy(&a, full, noHint, storage.a[state.index()], k, rank * 128);
      auto &halves = storage.halves[state.index()];
      halves.arrive_and_expect_tx(sizeof storage.b / stages, 0, true);
      SM100_TMA_2SM_LOAD_MULTICAST::copy(&b, reinterpret_cast<uint64_t *>(&halves), 1 << rank,
                                         noHint, storage.b[state.index()], k, rank * 32);
    }
    pipeline.producer_tail(state);
  } else if (warp == 5 && rank == 0) {
    Pipeline::PipelineState state;
    mma.accumulate_ = ScaleOut::Zero;
    for (int k = 0; k < depth; k += 64, ++state) {
      pipeline.consumer_wait(state);
      storage.halves[state.index()].wait(state.phase());
      Tensor left = mine.make_fragment_A(
          make_tensor(make_smem_ptr(storage.a[state.index()]),
                      tile_to_mma_shape(Plain(), partition_shape_A(mma, Shape<_256, _64>()))));
      Tensor right = mine.make_fragment_B(
          make_tensor(make_smem_ptr(storage.b[state.index()]),
                      tile_to_mma_shape(Plain(), partition_shape_B(mma, Shape<_64, _64>()))));
      CUTE_UNROLL
      for (int step = 0; step < 4; ++step) {
        gemm(mma, left(_, _, step), right(_, _, step), total);
        mma.accumulate_ = ScaleOut::One;
      }
      pipeline.consumer_release(state);
    }
    cutlass::arch::umma_arrive_multicast_2x1SM(reinterpret_cast<uint64_t *>(&storage.done), 0b11);
  } else if (warp < 4) {
    storage.done.wait(0);
    cuda::ptx::tcgen05_fence_after_thread_sync();
    writeOut<SM100_TMEM_LOAD_32dp32b16x, true>(total, out);
    cuda::ptx::tcgen05_fence_before_thread_sync();
  }
  __syncwarp();
  cluster_sync();
  if (warp == 5)
    Allocator<2>().free(storage.base, 64);
}
