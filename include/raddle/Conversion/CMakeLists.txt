raddle_add_passes(TileGPUToNVVM NVVM)
