rondo_library(base)
target_include_directories(rondo_base PUBLIC include)
target_compile_features(rondo_base PUBLIC cxx_std_20)
target_link_options(rondo_base INTERFACE LINKER:--gc-sections)
