// RUN: raddle-opt %s -split-input-file -verify-diagnostics -tilegpu-allocate | FileCheck %s

// CHECK: tilegpu.shared_bytes = 2072
// CHECK-NEXT: tilegpu.alloc 24 align 8 at 2048
// CHECK-NEXT: tilegpu.alloc 2048 align 1024 at 0
func.func @no_gaps() attributes {tilegpu.target = "sm_90a"} {
  %a = tilegpu.alloc 24 align 8
  %b = tilegpu.alloc 2048 align 1024
  return
}

// -----

func.func @too_much() attributes {tilegpu.target = "sm_90a"} {
  // expected-error @below {{ends 8 bytes past the 232448 bytes of shared memory}}
  %a = tilegpu.alloc 232456 align 8
  return
}
