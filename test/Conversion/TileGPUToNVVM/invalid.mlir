// RUN: raddle-opt %s -split-input-file -verify-diagnostics -convert-tilegpu-to-nvvm

func.func @layout_of_another_role() attributes {tilegpu.target = "sm_90a"} {
  aref.parallel [#aref.role<groups = 2>] {
    // expected-error @below {{layouts cover exactly the threads of its role}}
    %x = tile.iota : tensor<128xi32, #tilegpu.registers<1, [lane 32:0, warp 4:0]>>
  }
  return
}

// -----

!line = tensor<128xi32, #tilegpu.registers<1, [lane 32:0, warp 4:0]>>

func.func @reduction_across_warps() attributes {tilegpu.target = "sm_90a"} {
  aref.parallel [#aref.role<groups = 1>] {
    %x = tile.iota : !line
    // expected-error @below {{use tilegpu.partial_reduce first}}
    %sum = tile.reduce sum %x along 0
        : !line -> tensor<i32, #tilegpu.registers<0, [lane 32, warp 4]>>
  }
  return
}

// -----

func.func @no_instruction(%x: f64) attributes {tilegpu.target = "sm_90a"} {
  aref.parallel [#aref.role<groups = 1>] {
    // expected-error @below {{'math.exp' op is not available on 'f64'}}
    %y = math.exp %x : f64
  }
  return
}

// -----

func.func @too_early() attributes {tilegpu.target = "sm_90a"} {
  // expected-error @below {{must be lowered by an earlier pass}}
  %turns = aref.turns among [0]
  aref.parallel [#aref.role<groups = 1>] {
    aref.take_turn %turns
  }
  return
}
