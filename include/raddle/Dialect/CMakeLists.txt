raddle_add_dialect(Tile)
raddle_tablegen(Tile/IR/TileDialect.td Tile/IR/TileEnums enum)
raddle_tablegen(Tile/IR/TileDialect.td Tile/IR/TileInterfaces op-interface)

raddle_add_dialect(Aref)
raddle_tablegen(Aref/IR/ArefDialect.td Aref/IR/ArefTypes typedef)

raddle_add_dialect(TileGPU)
raddle_tablegen(TileGPU/IR/TileGPUEnums.td TileGPU/IR/TileGPUEnums enum)
raddle_tablegen(TileGPU/IR/TileGPUDialect.td TileGPU/IR/TileGPUTypes typedef
                -typedefs-dialect=tilegpu)
raddle_add_passes(Tile/Transforms Tile)
raddle_add_passes(TileGPU/Transforms TileGPU)
raddle_add_passes(Aref/Transforms Aref)
