// RUN: raddle-opt %examples/matmul.mlir -tilegpu-configure -tilegpu-map-grid | FileCheck %s
// RUN: raddle-opt %examples/matmul.mlir -tilegpu-configure=general -tilegpu-map-grid \
// RUN:   | FileCheck %s --check-prefix ALONE
// RUN: raddle-opt %examples/softmax.mlir -tilegpu-configure -tilegpu-map-grid \
// RUN:   | FileCheck %s --check-prefix PLAIN

// Blocks that can share a load form a cluster, and the one without a tile drops its stores.
// CHECK: tilegpu.cluster = 2
// CHECK: %[[FIRST:.*]], %[[STRIDE:.*]] = tilegpu.grid_stride %[[COUNT:.*]] persistent
// CHECK: scf.for %{{.*}} = %[[FIRST]] to %[[COUNT]] step %[[STRIDE]]
// CHECK: tilegpu.cluster_rank
// CHECK: scf.if
// CHECK-NEXT: tile.store

// Unaligned arrays cannot be multicast.
// ALONE: tilegpu.cluster = 1
// ALONE-NOT: cluster_rank

// With no dot there is no pipeline to keep full.
// PLAIN: tilegpu.grid_stride %{{[0-9]+$}}
