// RUN: raddle-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{a role needs from 1 to 1024 warp groups}}
#role = #aref.role<groups = 0>

// -----

// expected-error @below {{a role needs from 1 to 1024 warp groups}}
#role = #aref.role<groups = 1025>

// -----

// expected-error @below {{both a stage and an order, or neither}}
#place = #aref.place<stage = 0>

// -----

// expected-error @below {{the last stage is 7}}
#place = #aref.place<stage = 8, order = 0>

// -----

// expected-error @below {{a place with a turn needs a role, a stage and an order}}
#place = #aref.place<role = 0, turn = 0>

// -----

// expected-error @below {{a ring needs from 1 to 1024 slots}}
#place = #aref.place<depth = 0>

// -----

// expected-error @below {{a ring needs from 1 to 1024 slots}}
#place = #aref.place<depth = 1025>

// -----

// expected-error @below {{aref.place must be an #aref.place}}
func.func private @place_kind() attributes {aref.place = 1}

// -----

// expected-error @below {{a list of one or more #aref.role}}
func.func private @no_roles() attributes {aref.roles = []}

// -----

// expected-error @below {{a list of one or more #aref.role}}
func.func private @role_kind() attributes {aref.roles = [1]}

// -----

// expected-error @below {{unknown attribute "aref.stage"}}
func.func private @unknown() attributes {aref.stage = 1}

// -----

func.func @region_count() {
  // expected-error @below {{one region for each}}
  aref.parallel [#aref.role<groups = 1>] {}, {}
  return
}

// -----

func.func @role_arguments() {
  // expected-error @below {{has a role with arguments}}
  aref.parallel [#aref.role<groups = 1>] { ^bb0(%i: index): }
  return
}

// -----

func.func @nested() {
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    // expected-error @below {{cannot be inside a role}}
    aref.parallel [#aref.role<groups = 1>] {}
  }, {}
  return
}

// -----

func.func @ring_alone() {
  // expected-error @below {{in the same block as one aref.parallel}}
  %ring = aref.create from 0 to [0] depth 1 : !aref.ring
  return
}

// -----

func.func @unknown_producer() {
  // expected-error @below {{one or more distinct roles below 1}}
  %ring = aref.create from 1 to [0] depth 1 : !aref.ring
  aref.parallel [#aref.role<groups = 1>] {}
  return
}

// -----

func.func @negative_consumer() {
  // expected-error @below {{one or more distinct roles below 1}}
  %ring = aref.create from 0 to [-1] depth 1 : !aref.ring
  aref.parallel [#aref.role<groups = 1>] {}
  return
}

// -----

func.func @repeated_consumer() {
  // expected-error @below {{one or more distinct roles below 1}}
  %ring = aref.create from 0 to [0, 0] depth 1 : !aref.ring
  aref.parallel [#aref.role<groups = 1>] {}
  return
}

// -----

func.func @no_consumer() {
  // expected-error @below {{one or more distinct roles below 1}}
  %ring = aref.create from 0 to [] depth 1 : !aref.ring
  aref.parallel [#aref.role<groups = 1>] {}
  return
}

// -----

func.func @no_slots() {
  // expected-error @below {{minimum value is 1}}
  %ring = aref.create from 0 to [0] depth 0 : !aref.ring
  aref.parallel [#aref.role<groups = 1>] {}
  return
}

// -----

func.func @unknown_turn() {
  // expected-error @below {{one or more distinct roles below 1}}
  aref.turns among [1]
  aref.parallel [#aref.role<groups = 1>] {}
  return
}

// -----

func.func @put_by_consumer() {
  %ring = aref.create from 1 to [0] depth 1 : !aref.ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    // expected-error @below {{must be in a role that is the ring's producer}}
    aref.put %ring : !aref.ring {}
  }, {}
  return
}

// -----

func.func @put_payload() {
  %ring = aref.create from 0 to [1] depth 1 : !aref.ring<f32>
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    // expected-error @below {{must yield the ring's payload}}
    aref.put %ring : !aref.ring<f32> {}
  }, {}
  return
}

// -----

func.func @put_unknown_ring(%ring: !aref.ring) {
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    // expected-error @below {{needs the result of aref.create itself}}
    aref.put %ring : !aref.ring {}
  }, {}
  return
}

// -----

func.func @yield_alone() {
  // expected-error @below {{expects parent op 'aref.put'}}
  aref.yield
}

// -----

func.func @get_by_producer() {
  %ring = aref.create from 0 to [1] depth 1 : !aref.ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    // expected-error @below {{a consumer of the ring}}
    aref.get %ring : !aref.ring
  }, {}
  return
}

// -----

func.func @get_payload() {
  %ring = aref.create from 1 to [0] depth 1 : !aref.ring<f32>
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    // expected-error @below {{the values are the ring's payload}}
    "aref.get"(%ring) : (!aref.ring<f32>) -> (!aref.borrow, i32)
  }, {}
  return
}

// -----

func.func @get_unknown_ring(%ring: !aref.ring) {
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    // expected-error @below {{needs the result of aref.create itself}}
    aref.get %ring : !aref.ring
  }, {}
  return
}

// -----

func.func @get_outside_roles() {
  %ring = aref.create from 0 to [0] depth 1 : !aref.ring
  // expected-error @below {{a consumer of the ring}}
  aref.get %ring : !aref.ring
  aref.parallel [#aref.role<groups = 1>] {}
  return
}

// -----

func.func @consumed_by_producer(%borrow: !aref.borrow) {
  %ring = aref.create from 0 to [1] depth 1 : !aref.ring
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    // expected-error @below {{a consumer of the ring}}
    aref.consumed %ring, %borrow : !aref.ring
  }, {}
  return
}

// -----

func.func @take_by_outsider() {
  %turns = aref.turns among [1]
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    // expected-error @below {{in the rotation}}
    aref.take_turn %turns
  }, {}
  return
}

// -----

func.func @pass_by_outsider() {
  %turns = aref.turns among [1]
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    // expected-error @below {{in the rotation}}
    aref.pass_turn %turns
  }, {}
  return
}

// -----

func.func @unknown_rotation(%turns: !aref.turns) {
  aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>] {
    // expected-error @below {{needs the result of aref.turns itself}}
    aref.take_turn %turns
  }, {}
  return
}
