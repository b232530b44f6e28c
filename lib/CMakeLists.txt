raddle_add_subdirectories()
