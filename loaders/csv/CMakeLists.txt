find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
find_library(UTF8PROC_LIBRARY NAMES libutf8proc.a utf8proc REQUIRED)
find_package(Iconv REQUIRED)

rondo_library(loaders_csv HOST USES rondo_loaders_npy)
target_include_directories(rondo_loaders_csv SYSTEM PRIVATE ${UTF8PROC_INCLUDE_DIR})
target_link_libraries(rondo_loaders_csv PRIVATE ${UTF8PROC_LIBRARY} Iconv::Iconv)
