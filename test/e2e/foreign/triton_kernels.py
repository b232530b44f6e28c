"""Triton kernels that between them use the instructions which Raddle emits."""

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.language.extra import libdevice
from triton.tools import ragged_tma


@triton.jit
def zeros_for(target):
    ROWS: tl.constexpr = target.block_shape[0]
    COLUMNS: tl.constexpr = target.block_shape[1]
    return tl.zeros((ROWS, COLUMNS), tl.float32)


@triton.jit
def load_tile(source, row, column, TRANSPOSED: tl.constexpr):
    return source.load([column, row]).T if TRANSPOSED else source.load([row, column])


@triton.jit
def tile_product(a, b, c, row, column, depth, TA: tl.constexpr, TB: tl.constexpr, WS: tl.constexpr):
    STEP: tl.constexpr = a.block_shape[0] if TA else a.block_shape[1]
    total = zeros_for(c)
    for k in tl.range(0, depth, STEP, warp_specialize=WS):
        total = tl.dot(load_tile(a, row, k, TA), load_tile(b, k, column, TB), total)
    c.store([row, column], total.to(c.dtype))


@triton.jit
def matmul_tma(a, b, c, depth, TA: tl.constexpr, TB: tl.constexpr):
    """With TA, `a` holds the transpose of the left operand; TB is the same for `b`."""
    row, column = tl.program_id(0) * c.block_shape[0], tl.program_id(1) * c.block_shape[1]
    tile_product(a, b, c, row, column, depth, TA, TB, False)


@triton.jit
def matmul_persistent(a, b, c, rows, columns, depth):
    across = tl.cdiv(columns, c.block_shape[1])
    tiles = across * tl.cdiv(rows, c.block_shape[0])
    for tile in range(tl.program_id(0), tiles, tl.num_programs(0)):
        row, column = tile // across * c.block_shape[0], tile % across * c.block_shape[1]
        tile_product(a, b, c, row, column, depth, False, False, False)


@triton.jit
def matmul_specialized(a, b, c, rows, columns, depth):
    """Triton specializes warps only with descriptors made on the device. `b` is transposed."""
    left = tl.make_tensor_descriptor(a, [rows, depth], [depth, 1], [128, 64])
    right = tl.make_tensor_descriptor(b, [columns, depth], [depth, 1], [128, 64])
    result = tl.make_tensor_descriptor(c, [rows, columns], [columns, 1], [128, 128])
    row, column = tl.program_id(0) * 128, tl.program_id(1) * 128
    tile_product(left, right, result, row, column, depth, False, True, True)


@triton.jit
def matmul_pointers(a, b, c, rows, columns, depth):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)[:, None]
    j = tl.program_id(1) * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, depth, 32):
        k = start + tl.arange(0, 32)
        left = tl.load(a + i * depth + k[None, :], (i < rows) & (k[None, :] < depth), 0.0)
        right = tl.load(b + k[:, None] * columns + j, (k[:, None] < depth) & (j < columns), 0.0)
        total = tl.dot(left, right, total)
    tl.store(c + i * columns + j, total, (i < rows) & (j < columns))


@gluon.jit
def stage(source, ROWS: gl.constexpr, COLUMNS: gl.constexpr, LAYOUT: gl.constexpr):
    blocked: gl.constexpr = gl.BlockedLayout([1, 8], [8, 4], [4, 1], [1, 0])
    i = gl.arange(0, ROWS, gl.SliceLayout(1, blocked))[:, None]
    j = gl.arange(0, COLUMNS, gl.SliceLayout(0, blocked))[None, :]
    tile = gl.load(source + i * COLUMNS + j)
    return gl.allocate_shared_memory(tile.dtype, [ROWS, COLUMNS], LAYOUT, tile)


@gluon.jit
def matmul_layouts(a, b, c, A: gl.constexpr, B: gl.constexpr):
    """[64, 64] @ [64, 128] from operands that ordinary stores put in the given layouts."""
    left, right = stage(a, 64, 64, A), stage(b, 64, 128, B)
    hopper.fence_async_shared()
    gl.thread_barrier()
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 128, 16])
    total = hopper.warpgroup_mma(left, right, gl.zeros([64, 128], gl.float32, layout))
    i = gl.arange(0, 64, gl.SliceLayout(1, layout))[:, None]
    j = gl.arange(0, 128, gl.SliceLayout(0, layout))[None, :]
    gl.store(c + i * 128 + j, total)


@gluon.jit
def through_matrices(x, out, STAGED: gl.constexpr, RESTAGED: gl.constexpr):
    """Copies [64, 64] from one layout in shared memory to another, through a fragment."""
    fragment: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16])
    tile = stage(x, 64, 64, STAGED).load(fragment)
    blocked: gl.constexpr = gl.BlockedLayout([1, 1], [1, 32], [4, 1], [1, 0])
    tile = gl.allocate_shared_memory(tile.dtype, [64, 64], RESTAGED, tile).load(blocked)
    i = gl.arange(0, 64, gl.SliceLayout(1, blocked))[:, None]
    gl.store(out + i * 64 + gl.arange(0, 64, gl.SliceLayout(0, blocked))[None, :], tile)


@triton.jit
def attention(q, k, v, out, scale, WS: tl.constexpr):
    """Causal attention for one head. The second product takes A from registers."""
    ROWS: tl.constexpr = q.block_shape[0]
    KEYS: tl.constexpr = k.block_shape[0]
    first = tl.program_id(0) * ROWS
    queries, positions = q.load([first, 0]), first + tl.arange(0, ROWS)[:, None]
    largest = tl.full((ROWS,), float("-inf"), tl.float32)
    weight = tl.zeros((ROWS,), tl.float32)
    total = zeros_for(out)
    for start in tl.range(0, first + ROWS, KEYS, warp_specialize=WS):
        scores = tl.dot(queries, k.load([start, 0]).T) * scale
        scores = tl.where(start + tl.arange(0, KEYS)[None, :] <= positions, scores, float("-inf"))
        raised = tl.maximum(largest, tl.max(scores, 1))
        shrink, shares = tl.exp(largest - raised), tl.exp(scores - raised[:, None])
        total = tl.dot(shares.to(v.dtype), v.load([start, 0]), total * shrink[:, None])
        largest, weight = raised, weight * shrink + tl.sum(shares, 1)
    out.store([first, 0], (total / weight[:, None]).to(out.dtype))


@triton.jit
def maxsim(query, documents, scores, length, TOKENS: tl.constexpr, DEPTH: tl.constexpr):
    """A document's score is the sum, over the query's tokens, of their best product in it."""
    features = tl.arange(0, DEPTH)[None, :]
    tokens = tl.load(query + tl.arange(0, TOKENS)[:, None] * DEPTH + features)
    document = documents + tl.program_id(0) * length * DEPTH
    nearest = tl.full((TOKENS,), float("-inf"), tl.float32)
    for start in range(0, length, 64):
        rows = start + tl.arange(0, 64)[:, None]
        block = tl.load(document + rows * DEPTH + features, rows < length, 0.0)
        products = tl.where(length > rows.T, tl.dot(tokens, block.T), float("-inf"))
        nearest = tl.maximum(nearest, tl.max(products, 1))
    tl.store(scores + tl.program_id(0), tl.sum(nearest))


@triton.jit
def transpose(source, target):
    row, column = tl.program_id(0) * source.block_shape[0], tl.program_id(1) * source.block_shape[1]
    target.store([column, row], source.load([row, column]).T)


@triton.jit
def read_box(source, out, shift, RANK: tl.constexpr, SIZE: tl.constexpr):
    """Writes out, flattened, the box at (shift, ..., shift, 8)."""
    box = source.load([shift] * (RANK - 1) + [8])
    tl.store(out + tl.arange(0, SIZE), box.reshape(SIZE))


@triton.jit
def add_box(target, parts, RANK: tl.constexpr, SIZE: tl.constexpr):
    """Each block adds its row of `parts` to the box at (1, ..., 1, 8)."""
    part = tl.load(parts + tl.program_id(0) * SIZE + tl.arange(0, SIZE))
    target.atomic_add([1] * (RANK - 1) + [8], part.reshape(target.block_shape))


@triton.jit
def copy_ragged(source, target, whole, first, rows):
    """Copies the box that starts 8 rows into a batch, and writes out all that it loaded."""
    box = ragged_tma.load_ragged(source, first, rows, [8, 0])
    ragged_tma.store_ragged(target, first, rows, [8, 0], box + 1)
    tl.store(whole + tl.arange(0, box.numel), box.reshape(box.numel))


@triton.jit
def softmax(x, out, length, SIZE: tl.constexpr):
    j = tl.arange(0, SIZE)
    values = tl.load(x + tl.program_id(0) * length + j, j < length, float("-inf"))
    shares = tl.exp(values - tl.max(values))
    tl.store(out + tl.program_id(0) * length + j, shares / tl.sum(shares), j < length)


@triton.jit
def sort_scan_count(x, ordered, running, counts, SIZE: tl.constexpr):
    i = tl.program_id(0) * SIZE + tl.arange(0, SIZE)
    values = tl.load(x + i)
    tl.store(ordered + i, tl.sort(values))
    tl.store(running + i, tl.cumsum(values))
    tl.atomic_add(counts + values % 16, 1)


@triton.jit
def integer_operations(x, y, out, SIZE: tl.constexpr):
    i = tl.arange(0, SIZE)
    a, b = tl.load(x + i), tl.load(y + i)
    results = (a + b, a - b, a * b, a // b, a % b, a >> (b & 15), a << (b & 15), tl.minimum(a, b))
    for row in tl.static_range(len(results)):
        tl.store(out + row * SIZE + i, results[row])


@triton.jit
def library_functions(x, out, SIZE: tl.constexpr):
    """NVIDIA's math library builds these from bit tricks, branches, tables and local memory."""
    i = tl.arange(0, SIZE)
    a = tl.load(x + i)
    results = (
        libdevice.exp(-a),
        libdevice.log(a),
        libdevice.tanh(a),
        libdevice.erf(a),
        libdevice.atan(a),
        libdevice.cbrt(a),
        libdevice.fmod(a, a * 0 + 0.75),
    )
    for row in tl.static_range(len(results)):
        tl.store(out + row * SIZE + i, results[row])


@triton.jit
def convert(x, out, SIZE: tl.constexpr):
    i = tl.arange(0, SIZE)
    tl.store(out + i, tl.load(x + i))


@triton.jit
def matmul_tiles(
    a, b, c, rows, columns, depth,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, TB: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """For chips without tensor maps. With TB, `b` holds the transpose of the right operand."""
    i = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    j = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), c.dtype.element_ty)
    for start in range(0, depth, BK):
        k = start + tl.arange(0, BK)
        left = tl.load(a + (i * depth + k[None, :]), (i < rows) & (k[None, :] < depth), 0.0)
        offsets = j * depth + k[:, None] if TB else k[:, None] * columns + j
        right = tl.load(b + offsets, (k[:, None] < depth) & (j < columns), 0.0)
        total = tl.dot(left, right, total, input_precision=PRECISION, out_dtype=total.dtype)
    tl.store(c + (i * columns + j), total, (i < rows) & (j < columns))


@triton.jit
def attention_pointers(q, k, v, out, scale, ROWS: tl.constexpr, KEYS: tl.constexpr):
    """Causal attention for one head of depth 64, in base 2."""
    i, d = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, 64)[None, :]
    queries = tl.load(q + (i * 64 + d))
    peak, mass = tl.full((ROWS, 1), -1e30, tl.float32), tl.zeros((ROWS, 1), tl.float32)
    mixed = tl.zeros((ROWS, 64), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * ROWS, KEYS):
        j = start + tl.arange(0, KEYS)[:, None]
        logits = tl.dot(queries, tl.load(k + (j * 64 + d)).T) * (scale * 1.4426950408889634)
        logits = tl.where(i >= j.T, logits, float("-inf"))
        higher = tl.maximum(peak, tl.max(logits, 1, keep_dims=True))
        decay, powers, peak = tl.exp2(peak - higher), tl.exp2(logits - higher), higher
        mass = mass * decay + tl.sum(powers, 1, keep_dims=True)
        mixed = tl.dot(powers.to(queries.dtype), tl.load(v + (j * 64 + d)), mixed * decay)
    tl.store(out + (i * 64 + d), mixed / mass)


@triton.jit
def sum_axes(x, by_row, by_column, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    i, j = tl.arange(0, ROWS), tl.arange(0, COLUMNS)
    tile = tl.load(x + i[:, None] * COLUMNS + j[None, :])
    tl.store(by_row + i, tl.sum(tile, 1))
    tl.store(by_column + j, tl.sum(tile, 0))


@triton.jit
def add_under_lock(lock, total, SIZE: tl.constexpr):
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    i = tl.arange(0, SIZE)
    tl.store(total + i, tl.load(total + i) + i)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)
